"""The speed of `segment` on the CPU: each target, named and guessed; `ink` against Doxa; the first run."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
from skimage import data

import gpuseg

from . import inputs, scenes
from .harness import Bench, Row
from .mask_peers import doxa_sauvola

SIZES = (1, 1024), (16, 1024), (1, 256)  # (batch length, side). Only the 1024² images have a goal.
PAPER_TINT = np.array([1, 0.96, 0.85])  # RGB factors that turn the grey page into a colour one.


def page(side: int) -> np.ndarray:
    """A page of text, extended by mirroring. Enlarging it would make the strokes unrealistically wide."""
    return np.pad(data.page(), (0, side), "symmetric")[:side, :side].copy()


# For each target and kind of image, a function that makes a picture with a given side.
PICTURES: dict[tuple[str, str], Callable[[int], np.ndarray]] = {
    ("vegetation", "colour"): lambda side: scenes.field(side)[0],
    ("ink", "grey"): page,
    ("ink", "colour"): lambda side: (page(side)[..., None] * PAPER_TINT).astype(np.uint8),
    ("cells", "grey"): lambda side: scenes.cells(side)[0],
    ("cells", "colour"): partial(inputs.picture, "hubble_deep_field.jpg", "RGB"),
    ("stain", "colour"): partial(inputs.picture, "ihc.png", "RGB"),
    ("particles", "grey"): partial(inputs.picture, "coins.png", "L"),
    ("lines", "grey"): lambda side: scenes.strokes(side)[0],
    ("lines", "colour"): partial(inputs.picture, "retina.jpg", "RGB"),
    ("red", "colour"): lambda side: scenes.fruit(side)[0],
    ("subject", "colour"): partial(inputs.picture, "coffee.png", "RGB"),
}


@lru_cache(1)
def pictures(kind: tuple[str, str], count: int, side: int) -> np.ndarray:
    picture = PICTURES[kind](side)
    return picture if count == 1 else inputs.repeated(picture[None], count)


def target_rows(bench: Bench, root: str) -> Iterator[Row]:
    def ours(find: str, kind: tuple[str, str], count: int, side: int) -> float:
        images = pictures(kind, count, side)
        return bench.rate(count * side**2, lambda: gpuseg.segment(images, find, device="cpu").mask)

    @cache
    def theirs(kind: tuple[str, str], count: int, side: int) -> float:
        np.save(file := f"{root}/images.npy", pictures(kind, count, side))
        script = Path(__file__).with_name("baseline.py")
        call = [sys.executable, "-P", script, bench.options.baseline, file, str(bench.options.repeats)]
        return count * side**2 / float(subprocess.check_output(call))

    def guessed(kind: tuple[str, str], count: int, side: int) -> str:
        return f"finds {np.ravel(gpuseg.segment(pictures(kind, count, side), device='cpu').found)[0]}"

    for (count, full), kind, auto in product(SIZES, PICTURES, (False, True)):
        length, side = bench.size(count, full)
        case, find = (kind, min(count, length), side), "auto" if auto else kind[0]
        name = f"{'auto on ' * auto}{kind[0]}, {kind[1]}, {case[1]} x {side}²"
        row = Row(name, partial(ours, find, *case), note=partial(guessed, *case) if auto else str)
        if bench.options.baseline:
            goal = None if full < 1024 else 0.5 if auto else 1
            row = row._replace(peer="the baseline's adaptive", theirs=partial(theirs, *case), target=goal)
        yield row


def doxa_row(bench: Bench) -> Row:
    # doxapy 0.9 corrupts the heap on images of 32 pixels a side or less, so --shrink stops well above that.
    side = max(bench.size(1, 1024)[1], 128)

    def ours() -> float:
        with mock.patch.dict(os.environ, GPUSEG_THREADS="1"):
            return bench.rate(
                side**2, partial(lambda image: gpuseg.segment(image, "ink", device="cpu").mask, page(side))
            )

    def theirs() -> float:
        return bench.rate(side**2, partial(doxa_sauvola, page(side)))

    return Row(f"ink on one thread, grey, 1 x {side}²", ours, "Doxa's Sauvola", theirs, 3)


def first_run_row(root: str) -> Row:
    """Time the command with an empty kernel cache, so that the time includes compiling."""

    def command(*words: str) -> None:
        empty_cache = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=root)}
        subprocess.run(
            [sys.executable, "-m", "gpuseg", *words], check=True, capture_output=True, env=empty_cache
        )

    def milliseconds() -> float:
        command("samples", f"{root}/samples")
        began = time.perf_counter()
        command("segment", f"{root}/samples", "-o", f"{root}/out", "--device", "cpu")
        return 1e3 * (time.perf_counter() - began)

    return Row("First run ever of `gpuseg segment` on the samples", milliseconds, target=15_000, unit="ms")


def checkout(text: str) -> Path:
    if not Path(text, "gpuseg", "__init__.py").is_file():
        raise argparse.ArgumentTypeError(f"must be a folder that holds the gpuseg package, got {text}")
    return Path(text).resolve()


def main(argv: Sequence[str] | None = None) -> None:
    about = "a checkout of 0.1.0, whose `adaptive_kmeans` is timed on the same pictures"
    bench = Bench(__doc__, argv, {"--baseline": {"type": checkout, "metavar": "PATH", "help": about}})
    with tempfile.TemporaryDirectory() as root:
        bench.report([*target_rows(bench, root), doxa_row(bench), first_run_row(root)], ("doxapy",))


if __name__ == "__main__":
    main()
