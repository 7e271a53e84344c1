"""From files to masks: a whole run against its decoding and encoding alone, and against an OpenCV script.

The script gets as many threads as gpuseg. The row of peak memory writes 100,000 files, so it runs only when a
pattern that matches it is given, such as `memory`.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg import files
from gpuseg.methods.clustering.options import ThresholdOptions
from gpuseg.runs.jobs.job import Job
from gpuseg.runs.jobs.segment import SegmentPipeline
from gpuseg.runs.loop import run

from . import inputs
from .harness import Bench, Row


def noisy(count: int, side: int) -> np.ndarray:
    """Pictures whose masks have many tiny objects and holes, which is the worst case for clean-up."""
    noise = np.random.default_rng(0).normal(0, 35, (count, side, side))
    return (inputs.grey(count, side) + noise).clip(0, 255).astype(np.uint8)


# For each kind of folder: the function that makes its pictures, their suffix, their number and their side.
KINDS: dict[str, Any] = {
    "grey PNG": (inputs.grey, ".png", 1024, 1024),
    "noisy PNG": (noisy, ".png", 256, 1024),
    "colour JPEG": (inputs.colour, ".jpg", 1024, 1024),
    "thumbnail PNG": (inputs.grey, ".png", 20_000, 64),
}


@cache
def folder(root: Path, kind: str, number: int, side: int) -> list[Path]:
    make, suffix = KINDS[kind][:2]
    home = Path(tempfile.mkdtemp(dir=root))
    paths = [home / f"{i:06}{suffix}" for i in range(number)]
    for path, image in zip(paths, make(inputs.N_PICTURES, side), strict=False):
        files.write_picture(path, image)
    for i in range(inputs.N_PICTURES, number):
        shutil.copyfile(paths[i % inputs.N_PICTURES], paths[i])
    return paths


def ours(bench: Bench, paths: list[Path], out: Path, **more: Any) -> None:
    job = Job(out=out, pipeline=SegmentPipeline(segmenter=ThresholdOptions(), **more))
    assert run(job, [str(paths[0].parent)]).segmented == len(paths)


def cleaned(bench: Bench, paths: list[Path], out: Path) -> None:
    ours(bench, paths, out, fill_holes=True, min_size=20)


@cache
def known_mask(path: Path) -> np.ndarray:
    import gpuseg

    return gpuseg.threshold(files.read(path)).mask


def codecs(bench: Bench, paths: list[Path], out: Path) -> None:
    """Read each file and write a mask that is already known. No run can be faster than this."""
    masks = [known_mask(path) for path in paths[: inputs.N_PICTURES]]

    def one(i: int) -> None:
        files.read(paths[i])
        files.write_mask(f"{out}/{i}.png", masks[i % inputs.N_PICTURES])

    bench.map_on_threads(one, range(len(paths)))


def opencv(bench: Bench, paths: list[Path], out: Path) -> None:
    import cv2

    def one(path: Path) -> None:
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        cv2.imwrite(f"{out}/{path.stem}.png", cv2.threshold(image, 0, 255, cv2.THRESH_OTSU)[1])

    cv2.setNumThreads(1)
    bench.map_on_threads(one, paths)


def peak_memory(paths: list[Path], out: Path, *options: str) -> str:
    """Run the command, and describe its peak resident memory with and without its worker processes."""
    import psutil

    call = ["segment", str(paths[0].parent), "-o", str(out), "--method", "threshold", "-q", *options]
    process, own, total = (
        psutil.Popen([sys.executable, "-m", "gpuseg", *call], stdout=subprocess.DEVNULL),
        0,
        0,
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [each.memory_info().rss for each in (process, *process.children())]
            own, total = max(own, sizes[0]), max(total, sum(sizes))
        time.sleep(0.02)
    return f"{len(paths):,} files: {own / 1e6:.0f} MB, {total / 1e6:.0f} MB with worker processes"


def rows(bench: Bench, root: Path) -> Iterator[Row]:
    @cache
    def rate(variant: Callable[..., None], kind: str, number: int, side: int) -> float:
        paths, run_number = folder(root, kind, number, side), count()
        with tempfile.TemporaryDirectory(dir=root) as scratch:

            def call() -> None:
                (out := Path(scratch, str(next(run_number)))).mkdir()
                variant(bench, paths, out)

            return bench.rate(number * side * side, call)

    for kind, (_, _, *full) in KINDS.items():
        number, side = bench.size(*full)
        name = f"Threshold, {number:,} x {side}² {kind} files"
        mine, codecs_alone, peer = (
            partial(rate, variant, kind, number, side) for variant in (ours, codecs, opencv)
        )
        yield Row(name, mine, "decoding and encoding alone", codecs_alone, 0.85)
        yield Row(name, mine, "OpenCV read, Otsu, write", peer, 1.2)
        with_clean_up = partial(rate, cleaned, kind, number, side)
        yield Row(
            f"{name}, holes filled and specks dropped", with_clean_up, "the same without clean-up", mine, 0.5
        )
    if bench.options.rows.pattern:
        few, many = bench.size(1000, 64), bench.size(100_000, 64)

        def note() -> str:
            folders = (folder(root, "thumbnail PNG", *size) for size in (few, many))
            return "; ".join(peak_memory(paths, root / f"out{i}") for i, paths in enumerate(folders))

        yield Row("Peak resident memory, thumbnails", partial(rate, ours, "thumbnail PNG", *many), note=note)


if __name__ == "__main__":
    bench = Bench(__doc__)
    with tempfile.TemporaryDirectory() as root:
        bench.report(rows(bench, Path(root)), ["opencv-python-headless", "imagecodecs"])
