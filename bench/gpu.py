"""gpuseg on the GPU beside copy bandwidth, cuCIM, flash-kmeans and JAX, on resident data unless stated."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import cupy
import numpy as np

import gpuseg
from gpuseg.backends import choice

from . import gpu_peers, inputs
from .grey import METHODS, relative_rows
from .harness import Bench, Row
from .inputs import CYCLE

PEER_IMAGES = 256  # the most that a peer is given: its float32 copies and temporaries must fit too


def grey_rows(bench: Bench) -> Iterator[Row]:
    count, side = bench.size(1024, 1024)
    shape = f"{count} x {side}²"

    def resident(bits: int) -> Any:
        return cupy.asarray(inputs.grey(count, side, bits))

    @cache
    def ours(method: str, bits: int) -> float:
        images = resident(bits)
        return bench.rate(images.size, lambda: METHODS[method](images, "cuda"))

    @cache
    def bandwidth() -> float:
        # A copy moves 2 bytes a pixel. A fit and its labels must move 3: two reads and a write.
        images = resident(8)
        return bench.rate(images.size, images.copy) * 2 / 3

    @cache
    def cucim() -> float:
        images = resident(8)[:PEER_IMAGES]
        return bench.rate(images.size, lambda: gpu_peers.cucim_masks(images))

    def from_host(method: str) -> float:
        images = inputs.grey(count, side, 8)
        return bench.rate(images.size, lambda: METHODS[method](images, "cuda"))

    for method in ("threshold", "K-means k=2", "K-means k=7"):
        name, rate = f"8-bit grey {method}, {shape}", partial(ours, method, 8)
        yield Row(name, rate, "what copy bandwidth allows", bandwidth, 0.75)
        yield Row(name, rate, "cuCIM isodata, in a loop", cucim, 200)
    yield from relative_rows(ours, shape)
    for method in ("threshold", "K-means k=7"):
        yield Row(f"NumPy in and out, 8-bit grey {method}, {shape}", partial(from_host, method), target=10e9)


def colour_rows(bench: Bench) -> Iterator[Row]:
    count, side = bench.size(512, 474)
    shape = f"{count} x {side}²"
    points = np.stack([inputs.lab(image) for image in inputs.colour(CYCLE, side)])

    @cache
    def starts(k: int) -> np.ndarray:
        return inputs.repeated(np.stack([inputs.start(each, k) for each in points]), count)

    @cache
    def ours(method: Any, k: int) -> float:
        fit = partial(method, cupy.asarray(inputs.colour(count, side)), k, init=starts(k), tol=0)
        return bench.iteration_rate(side**2, lambda max_iter: fit(max_iter=max_iter).n_iter.sum())

    def theirs(peer: Callable[..., gpu_peers.Fit], k: int) -> float:
        cupy.get_default_memory_pool().free_all_blocks()
        start = starts(k)[:PEER_IMAGES]
        return bench.iteration_rate(side**2, peer(inputs.repeated(points, len(start)), start))

    def whole(method: Any, k: int) -> float:
        images = cupy.asarray(inputs.colour(count, side))
        return bench.rate(count * side**2, lambda: method(images, k).labels)

    for title, method, name, peer, target in (
        ("K-means", gpuseg.kmeans, "flash-kmeans", gpu_peers.flash_kmeans, 50),
        ("K-means", gpuseg.kmeans, "fused JAX", partial(gpu_peers.fused_jax, fuzzy=False), 4),
        ("FCM", gpuseg.fcm, "fused JAX", partial(gpu_peers.fused_jax, fuzzy=True), 4),
    ):
        for k in (2, 7):
            row = f"Colour {title} k={k} per iteration, {shape}"
            yield Row(row, partial(ours, method, k), name, partial(theirs, peer, k), target, "px·it/s")
    for title, method in ("K-means", gpuseg.kmeans), ("FCM", gpuseg.fcm):
        for k in (2, 7):
            yield Row(f"Colour {title} k={k} from RGB, {shape}", partial(whole, method, k))


def main(argv: Sequence[str] | None = None) -> None:
    bench = Bench(__doc__, argv)
    try:
        choice.choose("cuda", 0, "grey")
    except choice.DeviceError as error:
        raise SystemExit(str(error)) from error
    bench.sync = lambda: cupy.cuda.runtime.deviceSynchronize()
    peers = "cucim-cu12", "cucim-cu13", "flash-kmeans", "torch", "jax"
    bench.report([*grey_rows(bench), *colour_rows(bench)], peers)


if __name__ == "__main__":
    main()
