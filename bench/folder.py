"""From files to masks: the command against an OpenCV script, as whole processes with their start-up.

The script gets as many threads as gpuseg. The row of peak memory writes 100,000 files, so it runs only when a
pattern that matches it is given, such as `memory`.
"""

import compileall
import os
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
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import ExifTags, Image

from gpuseg import files
from gpuseg.methods.clustering.options import ThresholdOptions
from gpuseg.runs.jobs.job import Job
from gpuseg.runs.jobs.segment import SegmentPipeline
from gpuseg.runs.loop import run

from . import inputs
from .harness import Bench, Row

OPENCV_SCRIPT = """
import os, sys
from concurrent.futures import ThreadPoolExecutor
import cv2

source, out, threads = sys.argv[1:]
cv2.setNumThreads(1)

def one(name):
    image = cv2.imread(f"{source}/{name}", cv2.IMREAD_GRAYSCALE)
    assert cv2.imwrite(f"{out}/{name[:-4]}.png", cv2.threshold(image, 0, 255, cv2.THRESH_OTSU)[1])

with ThreadPoolExecutor(int(threads)) as pool:
    list(pool.map(one, os.listdir(source)))
"""


def noisy(count: int, side: int) -> np.ndarray:
    """Pictures whose masks have many tiny objects and holes, which is the worst case for clean-up."""
    noise = np.random.default_rng(0).normal(0, 35, (count, side, side))
    return (inputs.grey(count, side) + noise).clip(0, 255).astype(np.uint8)


def photographs(count: int, side: int) -> np.ndarray:
    """Enlarged pictures are smoother than a camera's, and would decode too quickly without some grain."""
    grain = np.random.default_rng(0).integers(-5, 6, (count, side, side, 1), np.int16)
    return (inputs.colour(count, side) + grain).clip(0, 255).astype(np.uint8)


def write_as_camera(path: Path, image: np.ndarray) -> None:
    """Three files in four are stored on their side."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6 if int(path.stem) % 4 else 1
    Image.fromarray(image).save(path, quality=92, exif=exif)


def write_with_pillow(path: Path, image: np.ndarray) -> None:
    Image.fromarray(image).save(path)


class Kind(NamedTuple):
    """A kind of folder."""

    make: Callable[[int, int], np.ndarray]
    suffix: str
    write: Callable[[Path, np.ndarray], object]
    number: int
    side: int
    target: float  # The least ratio to the OpenCV script.


KINDS = {
    "uncompressed TIFF": Kind(inputs.grey, ".tif", tifffile.imwrite, 4000, 1024, 2.5),
    "grey PNG": Kind(inputs.grey, ".png", write_with_pillow, 2000, 1024, 2),
    "noisy PNG": Kind(noisy, ".png", write_with_pillow, 500, 1024, 1),
    "colour JPEG": Kind(inputs.colour, ".jpg", files.write_picture, 2000, 1024, 1),
    "camera JPEG": Kind(photographs, ".jpg", write_as_camera, 200, 2828, 1.2),
    "thumbnail PNG": Kind(inputs.grey, ".png", write_with_pillow, 40_000, 64, 1),
}


@cache
def folder(root: Path, name: str, number: int, side: int) -> list[Path]:
    kind, home = KINDS[name], Path(tempfile.mkdtemp(dir=root))
    paths = [home / f"{i:06}{kind.suffix}" for i in range(number)]
    for path, image in zip(paths, kind.make(inputs.N_PICTURES, side), strict=False):
        kind.write(path, image)
    for i in range(inputs.N_PICTURES, number):
        shutil.copyfile(paths[i % inputs.N_PICTURES], paths[i])
    return paths


def ours(bench: Bench, paths: list[Path], out: Path, **more: Any) -> None:
    """A run in this process."""
    job = Job(out=out, pipeline=SegmentPipeline(segmenter=ThresholdOptions(), **more))
    assert run(job, [str(paths[0].parent)]).segmented == len(paths)


def command_line(paths: list[Path], out: Path, *options: str) -> list[str]:
    arguments = ["segment", str(paths[0].parent), "-o", str(out), "--method", "threshold", "-q", *options]
    return [sys.executable, "-m", "gpuseg", *arguments]


def command(bench: Bench, paths: list[Path], out: Path) -> None:
    subprocess.run(command_line(paths, out), check=True, stdout=subprocess.DEVNULL)


def opencv(bench: Bench, paths: list[Path], out: Path) -> None:
    import cv2  # noqa: F401  # The row is skipped, and does not fail, where OpenCV is missing.

    script = [sys.executable, "-c", OPENCV_SCRIPT, str(paths[0].parent), str(out), str(bench.threads)]
    subprocess.run(script, check=True)


def serial_share(bench: Bench, paths: list[Path], out: Path) -> str:
    """The share of a run's CPU time that only one thread can spend.

    That thread finds the inputs, plans the run, and writes the journal, the tables and the report.
    """

    def cpu_seconds() -> float:
        return sum(os.times()[:4])  # These include the worker processes.

    ours(bench, paths, out / "warm-up")
    all_before, own_before = cpu_seconds(), time.thread_time()
    ours(bench, paths, out / "timed")
    own = time.thread_time() - own_before
    share = own / max(cpu_seconds() - all_before, own)
    return f"serial share {share:.1%}, {own / len(paths) * 1e6:.0f} µs a file"


def peak_memory(paths: list[Path], out: Path, *options: str) -> str:
    """Run the command, and describe its peak resident memory with and without its worker processes."""
    import psutil

    process = psutil.Popen(command_line(paths, out, *options), stdout=subprocess.DEVNULL)
    own = total = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [each.memory_info().rss for each in (process, *process.children())]
            own, total = max(own, sizes[0]), max(total, sum(sizes))
        time.sleep(0.02)
    return f"{len(paths):,} files: {own / 1e6:.0f} MB, {total / 1e6:.0f} MB with worker processes"


def rows(bench: Bench, root: Path) -> Iterator[Row]:
    def rate(variant: Callable[..., None], name: str, number: int, side: int) -> float:
        paths, run_number = folder(root, name, number, side), count()
        with tempfile.TemporaryDirectory(dir=root) as scratch:

            def call() -> None:
                (out := Path(scratch, str(next(run_number)))).mkdir()
                variant(bench, paths, out)

            return bench.rate(number * side * side, call)

    def serial(name: str, number: int, side: int) -> str:
        with tempfile.TemporaryDirectory(dir=root) as scratch:
            return serial_share(bench, folder(root, name, number, side), Path(scratch))

    for name, kind in KINDS.items():
        size = number, side = bench.size(kind.number, kind.side)
        yield Row(
            f"{number:,} x {side}² {name} files",
            partial(rate, command, name, *size),
            "OpenCV read, Otsu, write",
            partial(rate, opencv, name, *size),
            kind.target,
            note=partial(serial, name, *size),
        )
    if bench.options.rows.pattern:
        few, many = bench.size(1000, 64), bench.size(100_000, 64)

        def note() -> str:
            folders = (folder(root, "thumbnail PNG", *size) for size in (few, many))
            return "; ".join(peak_memory(paths, root / f"out{i}") for i, paths in enumerate(folders))

        yield Row("Peak resident memory, thumbnails", partial(rate, ours, "thumbnail PNG", *many), note=note)


if __name__ == "__main__":
    bench = Bench(__doc__)
    compileall.compile_dir(Path(files.__file__).parents[1], quiet=2)  # as pip does, and has done for the peer
    with tempfile.TemporaryDirectory() as root:
        bench.report(rows(bench, Path(root)), ["opencv-python-headless", "imagecodecs"])
