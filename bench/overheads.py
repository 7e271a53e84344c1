"""Costs other than throughput: start-up, one small call, the slower options, and growth with image size."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from importlib import resources
from typing import Any

import numpy as np

import gpuseg
from gpuseg.backends import selection

from . import inputs
from .harness import Bench, hardware

Line = tuple[str, Callable[[], str], str]  # A description, a function that measures, and the target.
PHOTO = str(resources.files("skimage") / "data" / "coffee.png")


def start_up(bench: Bench, root: str) -> Iterator[Line]:
    def python(*args: str, **environment: str) -> None:
        subprocess.run([sys.executable, *args], check=True, capture_output=True, env=os.environ | environment)

    def segment(*options: str, **environment: str) -> None:
        python("-m", "gpuseg", "segment", PHOTO, "-o", tempfile.mkdtemp(dir=root), *options, **environment)

    def seconds(call: Callable[..., None], *args: str) -> Callable[[], str]:
        return lambda: f"{bench.timed(partial(call, *args))[0]:.2f} s"

    def first_run(method: str) -> str:
        began = time.perf_counter()
        segment("--method", method, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=root))
        return f"{time.perf_counter() - began:.1f} s"

    yield "`import gpuseg`", seconds(python, "-c", "import gpuseg"), "0.3 s"
    yield "`gpuseg --help`", seconds(python, "-m", "gpuseg", "--help"), "0.3 s"
    yield "One photograph from file to mask", seconds(segment), "the next row"
    imports = "import sklearn.cluster, skimage.io, skimage.color"
    yield f"`{imports}`", seconds(python, "-c", imports), ""
    for method in ("threshold", "kmeans", "fcm", "adaptive", "subject"):
        yield f"First run ever of `{method}` on a colour photograph", partial(first_run, method), "10 s"


def calls(bench: Bench) -> Iterator[Line]:
    def time_per_call(method: Any, image: Any) -> str:
        n_calls = 200
        seconds = bench.timed(lambda: [method(image).mask for _ in range(n_calls)])[0]
        return f"{1e3 * seconds / n_calls:.3f} ms"

    grey, colour = inputs.grey(1, 16)[0], inputs.colour(1, 16)[0]
    methods = [
        ("threshold", grey),
        ("kmeans", grey),
        ("fcm", grey),
        ("kmeans", colour),
        ("adaptive_kmeans", grey),
    ]
    for name, image in methods:
        kind = f"`{name}` of one 16 x 16 {'colour' if image.ndim == 3 else 'grey'} image"
        yield f"{kind}, CPU", partial(time_per_call, getattr(gpuseg, name), image), "0.2 ms"
        if selection.choose("auto", 1e15, "grey").device != "cpu":
            import cupy

            bench.sync = cupy.cuda.runtime.deviceSynchronize
            yield f"{kind}, GPU", partial(time_per_call, getattr(gpuseg, name), cupy.asarray(image)), "0.3 ms"


def options(bench: Bench) -> Iterator[Line]:
    def ratio(call: Callable[[], Any], plain: Callable[[], Any]) -> Callable[[], str]:
        return lambda: f"{bench.timed(call)[0] / bench.timed(plain)[0]:.2f}x"

    count, side = bench.size(32, 1024)
    grey, colour = inputs.grey(count, side), inputs.colour(*bench.size(32, 474))
    floats = grey + np.random.default_rng(0).random(grey.shape, np.float32)
    kmeans, fcm = partial(gpuseg.kmeans, device="cpu"), partial(gpuseg.fcm, device="cpu")
    for k in (7, 32):
        optimal = ratio(partial(kmeans, grey, k, init="optimal"), partial(kmeans, grey, k))
        yield f'`init="optimal"` over the ordinary fit, 1 MP grey, k = {k}', optimal, "2x"
    for name, images in (("1 MP grey", grey), ("474² colour", colour)):
        yield (
            f'`k="auto"` over k = 2, {name}',
            ratio(partial(kmeans, images, "auto"), partial(kmeans, images)),
            "10x",
        )
    spatial = ratio(partial(fcm, grey, 3, spatial=2), partial(fcm, floats, 3))
    yield "`spatial=2` over FCM of float pixels, 1 MP grey, k = 3", spatial, "5x"


def growth(bench: Bench) -> Iterator[Line]:
    def tenfold(method: Any, make: Any) -> str:
        figures = []
        for side in (bench.size(1, 2000)[1], bench.size(1, 6325)[1]):
            call = partial(method, make(1, side)[0], device="cpu")
            seconds = bench.timed(call)[0]
            tracemalloc.start()
            call()
            figures.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        return "{:.1f}x the time, {:.1f}x the memory".format(*np.divide(figures[1], figures[0]))

    for name in ("threshold", "kmeans", "fcm", "adaptive_kmeans", "subject"):
        make = inputs.grey if name in ("threshold", "adaptive_kmeans") else inputs.colour
        yield (
            f"`{name}`, {make.__name__}, 40 MP over 4 MP",
            partial(tenfold, getattr(gpuseg, name), make),
            "about 10x",
        )


if __name__ == "__main__":
    bench = Bench(__doc__)
    print(f"{'; '.join(hardware([]))}.\n\n| What | Measured | At most |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as root:
        for what, measure, target in (*start_up(bench, root), *calls(bench), *options(bench), *growth(bench)):
            if bench.options.rows.search(what):
                print(f"| {what} | {measure()} | {target} |", flush=True)
