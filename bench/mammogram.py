"""Quality and speed of `gpuseg.mammogram`, against the paper's pipeline and against chance.

    python -m bench.mammogram DATA [--device cuda]

DATA holds `breast/{images,masks,pectoral}` at 0.25 mm a pixel, and `mias/images` at 0.2 mm with
`mias/truth.csv` (film, class, x, y, radius; y from the top). The paper is that of Saravanan et al., which
docs/methods.md cites. A film is one mammogram, and a mark is a place that is reported as a possible lesion.
"""

import argparse
import csv
import os
import statistics
import time
import tracemalloc
from pathlib import Path

import numpy as np
from scipy import ndimage

import gpuseg
from gpuseg.backends import backend_named, choose
from gpuseg.methods.mammogram.lesions import MAX_MARKS

# For each kind of mark, the classes of the MIAS data set that it should find.
KINDS = {"calcifications": ("CALC",), "masses": ("CIRC", "SPIC", "MISC")}
FALSE_MARKS = 1, 2, 4  # The mean numbers of false marks per film at which detections are counted.
DRAWS = 50  # The result of chance is the mean over this many sets of random marks.

Circles = list[tuple[float, float, float]]


def films_in(folder: Path) -> dict[str, np.ndarray]:
    return {path.stem: gpuseg.read(path).pixels for path in sorted(folder.iterdir())}


def dice(mask: np.ndarray, truth: np.ndarray) -> float:
    """The Dice score, leaving out the pixels at which the truth is 128."""
    mask, truth = mask & (truth != 128), truth > 128
    total = mask.sum() + truth.sum()
    return 2 * (mask & truth).sum() / total if total else 1.0


def outlines(folder: Path, device: str) -> None:
    """Print the Dice scores of the breast and pectoral masks."""
    films = films_in(folder / "images")
    results = gpuseg.mammogram(list(films.values()), 0.25, device=device)
    papers = gpuseg.mammogram(list(films.values()), 0.25, method="threshold", device=device)
    print(f"| Dice on {len(films)} films | Mean | Worst | The paper's threshold | All of the film |")
    print("|---" * 5 + "|")
    for name, truths in ("breast", films_in(folder / "masks")), ("pectoral", films_in(folder / "pectoral")):
        ours = [
            dice(getattr(result, name), truths[film]) for film, result in zip(films, results, strict=True)
        ]
        paper = np.mean([dice(result.mask, truths[film]) for film, result in zip(films, papers, strict=True)])
        chance = np.mean([dice(np.ones(truth.shape, bool), truth) for truth in truths.values()])
        print(f"| {name} | {np.mean(ours):.3f} | {min(ours):.3f} | {paper:.3f} | {chance:.3f} |")


def lesions(path: Path, classes: tuple[str, ...]) -> tuple[dict[str, Circles], set[str]]:
    """The lesions of each film as circles (x, y, radius), and the films with a lesion that has no circle."""
    circles: dict[str, Circles] = {}
    unscorable = set()
    with path.open(newline="") as stream:
        for row in csv.DictReader(stream):
            if row["class"] in classes and row["x"]:
                circles.setdefault(row["film"], []).append(
                    (float(row["x"]), float(row["y"]), float(row["radius"]))
                )
            elif row["class"] in classes:
                unscorable.add(row["film"])
    return circles, unscorable


def count_detected(marks: dict[str, np.ndarray], circles: dict[str, Circles]) -> list[int]:
    """For each of `FALSE_MARKS`, the number of lesions that have a mark inside their circle.

    `marks` holds (n, 3) rows of x, y and score for each film. Only marks above a threshold on the score
    count. It is the same for all films, and is the lowest that allows that many false marks per film.
    """
    hits, false = [], []
    for film, film_marks in marks.items():
        film_marks = film_marks[~np.isnan(film_marks[:, 2])]
        inside = [
            np.hypot(film_marks[:, 0] - x, film_marks[:, 1] - y) <= radius
            for x, y, radius in circles.get(film, [])
        ]
        hits += [film_marks[one, 2].max(initial=-np.inf) for one in inside]
        false += list(film_marks[~np.any([np.zeros(len(film_marks), bool), *inside], 0), 2])
    false = sorted(false, reverse=True) + [-np.inf] * (max(FALSE_MARKS) * len(marks) + 1)
    return [int(sum(hit > false[rate * len(marks)] for hit in hits)) for rate in FALSE_MARKS]


def region_marks(mask: np.ndarray) -> np.ndarray:
    """Marks for the paper's pipeline, which gives only a mask: its regions' centroids, scored by area."""
    parts = ndimage.label(mask)[0]
    y, x = np.nonzero(parts)
    areas, across, down = (np.bincount(parts[y, x], weights)[1:] for weights in (None, x, y))
    return np.stack([across / areas, down / areas, areas], 1)[np.argsort(-areas)[:MAX_MARKS]]


def random_marks(tissue: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Marks with random scores, at places drawn from the (n, 2) x and y coordinates in `tissue`."""
    return (
        np.column_stack([random.choice(tissue, MAX_MARKS), random.random(MAX_MARKS)])
        if len(tissue)
        else np.empty((0, 3))
    )


def detections(folder: Path, device: str) -> None:
    """Print how many lesions gpuseg, the paper's pipeline and chance each detect."""
    films = films_in(folder / "images")
    results = dict(zip(films, gpuseg.mammogram(list(films.values()), 0.2, device=device), strict=True))
    thresholds = gpuseg.mammogram(list(films.values()), 0.2, method="threshold", device=device)
    papers = {
        "The paper's K-means": {film: region_marks(result.mask) for film, result in results.items()},
        "The paper's threshold": {
            film: region_marks(r.mask) for film, r in zip(films, thresholds, strict=True)
        },
    }
    tissue = {film: np.argwhere((r.breast & ~r.pectoral)[::4, ::4].T) * 4 for film, r in results.items()}
    random = np.random.default_rng(0)
    print(f"\n| Found at {FALSE_MARKS} false marks a film | gpuseg | {' | '.join(papers)} | Chance |")
    print("|---" * 5 + "|")
    for kind, classes in KINDS.items():
        circles, unscorable = lesions(folder / "truth.csv", classes)
        scored = [film for film in films if film not in unscorable]
        ours = {film: getattr(result, kind) for film, result in results.items()}
        counts = [
            count_detected({film: marks[film] for film in scored}, circles)
            for marks in (ours, *papers.values())
        ]
        draws = [
            count_detected({film: random_marks(tissue[film], random) for film in scored}, circles)
            for _ in range(DRAWS)
        ]
        cells = [", ".join(map(str, row)) for row in (*counts, np.mean(draws, 0).round(1))]
        total = sum(len(circles.get(film, ())) for film in scored)
        print(f"| {total} {kind} on {len(scored)} films | {' | '.join(cells)} |")


def speed(folder: Path, device: str) -> None:
    backend = backend_named(choose(device, 0, "grey").device)
    films = np.stack(list(films_in(folder / "images").values()))
    on_cpu = backend.name == "cpu"
    if on_cpu:
        os.environ["GPUSEG_THREADS"] = "1"
    batch = backend.put(films[np.arange(32 if on_cpu else 512) % len(films)])
    clock, times = time.process_time if on_cpu else time.perf_counter, []
    for _ in range(4):
        began = clock()
        backend.get(gpuseg.mammogram(batch, 0.2, device=device).masses)
        times.append(clock() - began)
    where = "one CPU thread" if on_cpu else f"{backend.name}, resident"
    print(f"\n{len(batch) / statistics.median(times[1:]):.0f} films of {films.shape[1:]} a second on {where}")

    large = np.resize(ndimage.zoom(films[0], (4, 3.25), order=1), (4096, 3328)).astype(np.uint16) * 16
    tracemalloc.start()
    gpuseg.mammogram(large, 0.05, device="cpu")
    print(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB of arrays for one 4096 x 3328 film on the CPU")
    tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    outlines(options.data / "breast", options.device)
    detections(options.data / "mias", options.device)
    speed(options.data / "mias", options.device)


if __name__ == "__main__":
    main()
