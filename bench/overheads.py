"""Costs other than throughput: start-up, one small call, the slower options, and growth with image size."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import resources
from typing import Any
from unittest import mock

import numpy as np

import gpuseg
from gpuseg.backends import selection
from gpuseg.backends.cpu import backend as cpu_backend

from . import inputs, models, scenes
from .harness import Bench, hardware

Line = tuple[str, Callable[[], str], str]  # A description, a function that measures, and the target.
PHOTO = str(resources.files("skimage") / "data" / "coffee.png")
SMALL_SIDE, N_CALLS = 16, 200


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


@contextmanager
def kernel_times() -> Iterator[list[float]]:
    """A list that gets the seconds of each run of a CPU kernel, with Numba's unpacking of its arguments."""
    times: list[float] = []
    compiled = cpu_backend.compiled

    @cache
    def with_timer(*key: Any) -> Callable[..., None]:
        run_tasks = compiled(*key)

        def timed(*args: Any) -> None:
            began = time.perf_counter()
            run_tasks(*args)
            times.append(time.perf_counter() - began)

        return timed

    with mock.patch.object(cpu_backend, "compiled", with_timer):
        yield times


def small_calls(put: Callable[[np.ndarray], Any]) -> dict[str, Callable[[], Any]]:
    """Every public call, on one image that `put` brings to a device. A model is fitted when first called."""
    grey, colour = put(inputs.grey(1, SMALL_SIDE)[0]), put(inputs.colour(1, SMALL_SIDE)[0])
    mask = grey > grey.mean()
    clusters = cache(lambda: gpuseg.fit(inputs.grey(1, SMALL_SIDE), device="cpu"))
    found = {
        f"`{name}`, {kind}": lambda name=name, image=image: getattr(gpuseg, name)(image).mask
        for name in ("threshold", "kmeans", "fcm", "adaptive_kmeans", "subject", "segment")
        for kind, image in (("grey", grey), ("colour", colour))
    }
    for image, targets in (grey, "ink cells particles lines"), (colour, "vegetation stain red"):
        for find in targets.split():
            found[f'`segment(find="{find}")`'] = lambda find=find, x=image: gpuseg.segment(x, find).mask
    return found | {
        "`predict` of clusters": lambda: clusters().predict(grey).mask,
        "`predict` of a classifier": lambda: models.classifier(scenes.grey).predict(grey).mask,
        "`smooth`": lambda: gpuseg.smooth(grey, 1),
        "`enhance`": lambda: gpuseg.enhance(grey),
        "`clean`": lambda: gpuseg.clean(mask, fill_holes=True, min_size=4),
        "`regions`": lambda: gpuseg.regions(mask, grey),
        "`split`": lambda: gpuseg.split(mask),
        "`metrics.dice`": lambda: gpuseg.metrics.dice(mask, mask),
        "`metrics.psnr`": lambda: gpuseg.metrics.psnr(grey, grey[::-1]),
    }


def calls(bench: Bench) -> Iterator[Line]:
    """Each time is the least of many, since whatever disturbs so short a call only lengthens it."""
    repeats = range(max(N_CALLS // bench.options.shrink, 2))

    def milliseconds(call: Callable[[], Any]) -> float:
        began = time.perf_counter()
        call()
        bench.sync()
        return 1e3 * (time.perf_counter() - began)

    def overhead(call: Callable[[], Any]) -> str:
        whole, in_kernels = min(milliseconds(call) for _ in repeats), []
        with kernel_times() as times:
            for _ in repeats:
                times.clear()
                call()
                in_kernels.append(1e3 * sum(times))
        return f"{whole - min(in_kernels):.3f} ms, of {whole:.3f} ms"

    def whole_time(call: Callable[[], Any]) -> str:
        return f"{min(milliseconds(call) for _ in repeats):.3f} ms"

    image = f"one {SMALL_SIDE} x {SMALL_SIDE} image"
    for name, call in small_calls(np.asarray).items():
        yield f"{name}, {image}, CPU: time outside the kernels", partial(overhead, call), "0.1 ms"
    if selection.choose("auto", 1e15, "grey").device != "cpu":
        import cupy

        bench.sync = cupy.cuda.runtime.deviceSynchronize
        for name, call in small_calls(cupy.asarray).items():
            yield f"{name}, {image}, GPU: the whole call", partial(whole_time, call), "0.3 ms"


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
