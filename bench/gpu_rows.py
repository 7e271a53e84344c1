"""The rows of the GPU's table, the most valuable first, since time may run out.

To add one, yield a `Row` from `goals` or `extras`. Listing the rows must not touch the GPU.
"""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

import gpuseg

from . import gpu_peers, inputs, scenes
from .grey import METHODS
from .harness import Bench, Row

PEER_IMAGES = 256  # the most that a peer is given: its float32 copies and temporaries must fit too
COLOUR_FITS = {"K-means": "kmeans", "FCM": "fcm"}
Call = Callable[[Any], Any]


class Batch:
    """`count` square images, which repeat the pictures that `draw(side)` gives."""

    def __init__(self, bench: Bench, draw: Callable[[int], np.ndarray], count: int, side: int) -> None:
        self.bench, self.draw = bench, draw
        self.count, self.side = bench.size(count, side)
        self.count = min(self.count, count)
        self.pixels = self.count * self.side**2

    def __str__(self) -> str:
        return f"{self.count} x {self.side}²"

    @cached_property
    def cycle(self) -> np.ndarray:
        return self.draw(self.side)[: self.count]

    def resident(self) -> Any:
        import cupy

        # Plain copies, since each of CuPy's own kernels takes a second to compile.
        cycle = cupy.asarray(self.cycle)
        images = cupy.empty((self.count, *cycle.shape[1:]), cycle.dtype)
        for first in range(0, self.count, len(cycle)):
            images[first : first + len(cycle)] = cycle
        return images

    def seconds(self, call: Call) -> float:
        return self.bench.timed(partial(call, self.resident()))[0]

    def rate(self, call: Call, work: float | None = None) -> Callable[[], float]:
        """Pixels a second, or other `work`, on resident images. It is measured when first asked for."""
        return cache(lambda: (work or self.pixels) / self.seconds(call))

    def copy_rate(self, moved: int) -> Callable[[], float]:
        """The rate at copy bandwidth, if `moved` bytes are read or written for each byte of the batch."""
        return self.rate(lambda images: images.copy(), self.pixels * 2 / moved)


def grey_fit(method: str) -> Call:
    return partial(METHODS[method], device="cuda")


def byte_rows(bench: Bench, *methods: str) -> Iterator[Row]:
    batch = Batch(bench, scenes.grey, 1024, 1024)
    allowed = batch.copy_rate(3)  # a fit and its labels must read twice and write once
    for method in methods:
        rate = batch.rate(grey_fit(method))
        yield Row(f"8-bit grey {method}, {batch}", rate, "copy bandwidth", allowed, 0.8)


def wide_rows(bench: Bench, method: str) -> Iterator[Row]:
    narrow = Batch(bench, scenes.grey, 1024, 1024).rate(grey_fit(method))
    for levels, draw in (
        ("12 bits used", partial(scenes.grey, bits=12)),
        ("full range", partial(scenes.grey, bits=16)),
        ("uniform noise", scenes.noise),
    ):
        batch = Batch(bench, draw, 1024, 1024)
        rate = batch.rate(grey_fit(method))
        yield Row(f"16-bit grey {method}, {levels}, {batch}", rate, "gpuseg at 8 bits", narrow, 1 / 4)


def float_row(bench: Bench, method: str, target: float | None = None) -> Row:
    batch = Batch(bench, scenes.floats, 256, 1024)
    return Row(f"Float grey {method}, {batch}", batch.rate(grey_fit(method)), target=target)


def host_row(bench: Bench, method: str) -> Row:
    batch = Batch(bench, scenes.grey, 1024, 1024)

    def rate() -> float:
        return bench.rate(batch.pixels, partial(grey_fit(method), inputs.repeated(batch.cycle, batch.count)))

    return Row(f"NumPy in and out, 8-bit grey {method}, {batch}", rate, target=10e9)


def iteration_row(bench: Bench, title: str, k: int, target: float | None = None) -> Row:
    batch = Batch(bench, scenes.mottle, 512, 474)

    @cache
    def rate() -> float:
        # Greys are a poor start, so the fit runs for as long as it is allowed to.
        start = np.linspace([35, 0, 0], [70, 0, 0], k)
        fit = partial(getattr(gpuseg, COLOUR_FITS[title]), batch.resident(), k, init=start, tol=0)
        return bench.iteration_rate(batch.side**2, lambda limit: fit(max_iter=limit).n_iter.get().sum())

    return Row(f"Colour {title} k={k}, {batch}", rate, target=target, unit="px·it/s")


def beside(bench: Bench, row: Row, k: int, name: str, peer: Callable[..., Any], target: float) -> Row:
    """An `iteration_row` beside a peer's iterations on the same pictures."""
    batch = Batch(bench, scenes.mottle, PEER_IMAGES, 474)

    def rate() -> float:
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()
        points = inputs.repeated(batch.cycle.reshape(len(batch.cycle), -1, 3).astype(np.float32), batch.count)
        start = np.linspace([80] * 3, [170] * 3, k, dtype=np.float32)
        return bench.iteration_rate(batch.side**2, peer(points, inputs.repeated(start[None], batch.count)))

    return row._replace(peer=name, theirs=rate, target=target)


def jax_row(bench: Bench, row: Row, k: int, fuzzy: bool) -> Row:
    return beside(bench, row, k, "fused JAX", partial(gpu_peers.fused_jax, fuzzy=fuzzy), 4)


def one_image_row(bench: Bench, k: int) -> Row:
    batch = Batch(bench, scenes.colour, 1, 1024)

    def milliseconds() -> float:
        return 1e3 * batch.seconds(lambda images: gpuseg.kmeans(images[0], k).labels)

    return Row(f"One colour image, K-means k={k}, {batch.side}²", milliseconds, target=2, unit="ms")


def metric_row(name: str, batch: Batch) -> Row:
    def rate() -> float:
        others = batch.resident()
        return batch.rate(lambda images: getattr(gpuseg.metrics, name)(images, others))()

    return Row(f"`metrics.{name}`, {batch}", rate, "copy bandwidth", batch.copy_rate(2), 0.5)


def clean_row(bench: Bench, **options: Any) -> Row:
    batch = Batch(bench, scenes.masks, 256, 1024)
    rate = batch.rate(lambda masks: gpuseg.clean(masks, **options))
    return Row(f"`clean` with {', '.join(options)}, {batch}", rate, target=20e9)


def images_row(name: str, batch: Batch, call: Call, target: float | None, unit: str = "images/s") -> Row:
    return Row(f"{name}, {batch}", batch.rate(call, batch.count), target=target, unit=unit)


def adaptive(images: Any) -> Any:
    return gpuseg.adaptive_kmeans(images).mask


def segment_row(bench: Bench, find: str, kind: str, draw: Callable[[int], np.ndarray]) -> Row:
    batch = Batch(bench, draw, 256, 1024)
    rate = batch.rate(lambda images: gpuseg.segment(images, find).mask)
    return Row(f"`segment`, {find}, {kind}, {batch}", rate)


def goals(bench: Bench) -> Iterator[Row]:
    """One or two rows for each goal. Those with many kernels to compile come last."""
    kmeans, fcm = iteration_row(bench, "K-means", 7, 300e9), iteration_row(bench, "FCM", 7, 100e9)
    yield from byte_rows(bench, "threshold", "K-means k=7")
    yield from (kmeans, fcm, one_image_row(bench, 7))
    yield from wide_rows(bench, "threshold")
    yield float_row(bench, "K-means k=7", 20e9)
    yield host_row(bench, "threshold")
    yield metric_row("dice", Batch(bench, scenes.masks, 1024, 1024))
    yield metric_row("mse", Batch(bench, scenes.grey, 1024, 1024))
    yield clean_row(bench, fill_holes=True, min_size=64, keep_largest=True)
    yield from (jax_row(bench, kmeans, 7, False), jax_row(bench, fcm, 7, True))
    photos = Batch(bench, scenes.colour, 1024, 474)
    yield images_row("Colour adaptive", photos, adaptive, 20_000)
    yield images_row("Subject", photos, lambda images: gpuseg.subject(images).mask, 2_000)
    films = Batch(bench, scenes.films, 256, 1024)
    yield images_row("Mammograms at 0.2 mm", films, lambda x: gpuseg.mammogram(x, 0.2), 1_000, "films/s")
    yield segment_row(bench, "auto", "colour", scenes.field)


def extras(bench: Bench) -> Iterator[Row]:
    yield from byte_rows(bench, "K-means k=2", "FCM k=7")
    yield from wide_rows(bench, "K-means k=7")
    yield from (float_row(bench, "threshold"), host_row(bench, "K-means k=7"), one_image_row(bench, 2))
    yield clean_row(bench, min_size=64)
    yield segment_row(bench, "vegetation", "colour", scenes.field)
    for find, draw in (
        ("auto", scenes.cells),
        ("cells", scenes.cells),
        ("particles", scenes.grey),
        ("ink", scenes.strokes),
        ("lines", scenes.strokes),
    ):
        yield segment_row(bench, find, "grey", draw)
    photos = Batch(bench, scenes.colour, 512, 474)
    for title, name in COLOUR_FITS.items():
        yield jax_row(bench, iteration_row(bench, title, 2), 2, title == "FCM")
        whole = photos.rate(lambda images, name=name: getattr(gpuseg, name)(images, 7).labels)
        yield Row(f"Colour {title} k=7, whole fits from RGB, {photos}", whole)
    batch, few = Batch(bench, scenes.grey, 512, 1024), Batch(bench, scenes.grey, 64, 1024)
    sauvola, isodata = few.rate(gpu_peers.cucim_sauvola), few.rate(gpu_peers.cucim_isodata)
    yield Row(f"Grey adaptive, {batch}", batch.rate(adaptive), "cuCIM Sauvola", sauvola, 10)
    yield Row(f"8-bit grey threshold, {batch}", batch.rate(grey_fit("threshold")), "cuCIM", isodata, 200)
    yield beside(bench, iteration_row(bench, "K-means", 7), 7, "flash-kmeans", gpu_peers.flash_kmeans, 50)


def rows(bench: Bench) -> list[Row]:
    return [row for row in (*goals(bench), *extras(bench)) if bench.options.rows.search(row.name)]
