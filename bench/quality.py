"""Mean Dice of gpuseg, with its defaults, beside peers that are told which side is the object.

DATA holds a folder for each set, with `images/` and `masks/`: 255 object, 0 background, 128 not scored.
"""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from skimage import color, filters, util

import gpuseg
from gpuseg.runs.compare import PAPER_STEPS
from gpuseg.runs.inputs.discover import discover
from gpuseg.runs.inputs.pairing import pair_up
from gpuseg.runs.inputs.truth import Marking, Reader
from gpuseg.runs.methods import function_of
from gpuseg.runs.scoring import GOOD, score


def grey(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def rgb(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 3 else color.gray2rgb(image)


def split(image: np.ndarray, threshold: Callable[[np.ndarray], Any], bright: bool) -> np.ndarray:
    return (image > threshold(image)) == bright


def grabcut(image: np.ndarray) -> np.ndarray:
    """Three iterations from a rectangle 4% inside the frame."""
    height, width = image.shape[:2]
    x, y = max(1, round(0.04 * width)), max(1, round(0.04 * height))
    mask, models = np.zeros((height, width), np.uint8), np.zeros((2, 1, 65))
    cv2.setRNGSeed(0)
    frame = x, y, width - 2 * x, height - 2 * y
    cv2.grabCut(util.img_as_ubyte(rgb(image)), mask, frame, *models, 3, cv2.GC_INIT_WITH_RECT)
    return np.isin(mask, (cv2.GC_FGD, cv2.GC_PR_FGD))


def sauvola(image: np.ndarray) -> np.ndarray:
    return filters.threshold_sauvola(image, 51)


def thresholds(bright: bool) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    def peer(threshold: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], np.ndarray]:
        return lambda image: split(grey(image), threshold, bright)

    second = {"mean threshold": peer(filters.threshold_mean)} if bright else {"Sauvola": peer(sauvola)}
    return {"Otsu": peer(filters.threshold_otsu), **second}


GREEN = {"Otsu on a*": lambda image: split(color.rgb2lab(rgb(image))[..., 1], filters.threshold_otsu, False)}


class Set(NamedTuple):
    name: str
    method: str
    target: float
    peers: dict[str, Callable[[np.ndarray], np.ndarray]]


SETS = (
    Set("documents", "adaptive", 0.89, thresholds(bright=False)),
    Set("diary", "adaptive", 0.78, thresholds(bright=False)),
    Set("nuclei", "adaptive", 0.90, thresholds(bright=True)),
    Set("nuclei-uneven", "adaptive", 0.82, thresholds(bright=True)),
    Set("nuclei-16bit", "adaptive", 0.86, thresholds(bright=True)),
    Set("carrots", "adaptive", 0.94, GREEN),
    Set("weeds", "adaptive", 0.955, GREEN),
    Set("plants", "subject", 0.90, {"GrabCut": grabcut}),
    Set("flowers", "subject", 0.96, {"GrabCut": grabcut}),
)


def examples(folder: Path, scale: float) -> Iterator[tuple[str, gpuseg.Picture, Marking]]:
    images, masks = (discover([str(folder / name)]) for name in ("images", "masks"))
    reader = Reader([each.path for each in masks.sources], "auto")
    for image, mask, error in pair_up(images, masks):
        if not (image and mask):
            raise SystemExit(f"{(image or mask).path}: {error}")
        picture, truth = gpuseg.read(image.path), reader.read(mask.path)
        if scale != 1:
            size = [max(1, round(side * scale)) for side in picture.shape[::-1]]
            smooth = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR

            def resized(mask: np.ndarray | None, size: list[int] = size, how: int = smooth) -> Any:
                return (
                    None if mask is None else cv2.resize(mask * np.uint8(255), size, interpolation=how) > 127
                )

            pixels = cv2.resize(picture.pixels, size, interpolation=smooth)
            picture = replace(picture, pixels=pixels, valid=resized(picture.valid))
            truth = truth._replace(inside=resized(truth.inside), scored=resized(truth.scored))
        yield Path(image.path).name, picture, truth


def measure(each: Set, options: argparse.Namespace) -> list[str]:
    method, settings = ("adaptive", PAPER_STEPS) if options.paper else (each.method, {})
    peers = {} if options.no_peers else each.peers
    ours, theirs = [], {name: [] for name in peers}
    for name, picture, truth in examples(options.data / each.name, options.scale):
        mask = function_of(method)(picture, **settings, device=options.device).mask
        ours.append((score(mask, truth)["dice"], name))
        for peer, run in peers.items():
            theirs[peer].append(score(run(picture.pixels), truth)["dice"])
    dice = np.array([value for value, _ in ours])
    return [
        "the paper's steps" if options.paper else method,
        each.name,
        str(len(dice)),
        f"{dice.mean():.3f}",
        f"{np.mean(dice > GOOD):.0%}",
        "" if options.paper else f"{each.target}: {'met' if dice.mean() >= each.target else 'MISSED'}",
        ", ".join(f"{peer} {np.mean(values):.3f}" for peer, values in theirs.items()),
        "{:.3f} ({})".format(*min(ours)),
    ]


def factor(text: str) -> float:
    above, _, below = text.removesuffix("x").partition("/")
    if not (0 < float(above) < np.inf and 0 < float(below or 1) < np.inf):
        raise argparse.ArgumentTypeError(f"must be above 0, got {text}")
    return float(above) / float(below or 1)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA")
    add("sets", nargs="?", default="", type=re.compile, help="only sets whose name matches this pattern")
    add("--paper", action="store_true", help="run the paper's literal steps in place of the defaults")
    add("--scale", type=factor, default=1.0, help="resize images and truth first, such as by 1/4 or 4")
    add("--no-peers", action="store_true", help="leave out the peers, which take most of the time")
    add("--device", default="auto")
    options = parser.parse_args(argv)
    chosen = [each for each in SETS if options.sets.search(each.name)]
    present = [each for each in chosen if (options.data / each.name).is_dir()]
    if not present:
        parser.error(f"{options.data} holds no chosen set of {', '.join(each.name for each in SETS)}")
    print(f"gpuseg {gpuseg.__version__}, images at {options.scale:g} times their size.\n")
    print(
        f"| Method | Set | Images | Mean Dice | Above {GOOD} | Target | Peers | Worst image |\n"
        + "|---" * 8
        + "|"
    )
    for each in present:
        print(f"| {' | '.join(measure(each, options))} |", flush=True)
    if absent := [each.name for each in chosen if each not in present]:
        print(f"\nNot in {options.data}: {', '.join(absent)}.")


if __name__ == "__main__":
    main()
