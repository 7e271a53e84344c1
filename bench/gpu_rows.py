"""The rows of the GPU's table. The most important come first, because time may run out.

To add one, yield a `Row` from `goals` or `extras`. Listing the rows must not use the GPU. Images are called
resident when they are in the GPU's memory before the timing starts.
"""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

import gpuseg

from . import gpu_peers, inputs, models, scenes
from .grey import METHODS
from .harness import Bench, Row

MAX_PEER_IMAGES = 256  # A peer's float32 copies and temporary arrays must fit on the GPU too.
COLOUR_FITS = {"K-means": "kmeans", "FCM": "fcm"}
Call = Callable[[Any], Any]


class BenchBatch:
    """`count` square images, which repeat the pictures that `draw(side)` gives."""

    def __init__(self, bench: Bench, draw: Callable[[int], np.ndarray], count: int, side: int) -> None:
        self.bench, self.draw = bench, draw
        self.count, self.side = bench.size(count, side)
        self.count = min(self.count, count)
        self.pixels = self.count * self.side**2

    def __str__(self) -> str:
        return f"{self.count} x {self.side}²"

    @cached_property
    def distinct_images(self) -> np.ndarray:
        return self.draw(self.side)[: self.count]

    def resident(self) -> Any:
        import cupy

        # Only memory copies are used here, because each of CuPy's own kernels takes a second to compile.
        distinct_images = cupy.asarray(self.distinct_images)
        images = cupy.empty((self.count, *distinct_images.shape[1:]), distinct_images.dtype)
        for first in range(0, self.count, len(distinct_images)):
            images[first : first + len(distinct_images)] = distinct_images
        return images

    def seconds(self, call: Call) -> float:
        return self.bench.timed(partial(call, self.resident()))[0]

    def rate(self, call: Call, work: float | None = None) -> Callable[[], float]:
        """A function that measures pixels per second, or units of `work` per second, on resident images."""
        return cache(lambda: (work or self.pixels) / self.seconds(call))

    def copy_rate(self, passes: int) -> Callable[[], float]:
        """The rate that memory bandwidth allows to a method that reads or writes each byte `passes` times.

        The bandwidth is measured with a plain copy, which makes two passes: one read and one write.
        """
        return self.rate(lambda images: images.copy(), self.pixels * 2 / passes)


def grey_fit(method: str) -> Call:
    return partial(METHODS[method], device="cuda")


def eight_bit_rows(bench: Bench, *methods: str) -> Iterator[Row]:
    batch = BenchBatch(bench, scenes.grey, 1024, 1024)
    bandwidth_limit = batch.copy_rate(3)  # Fitting reads the pixels; labelling reads them and writes.
    for method in methods:
        rate = batch.rate(grey_fit(method))
        yield Row(f"8-bit grey {method}, {batch}", rate, "copy bandwidth", bandwidth_limit, 0.8)


def sixteen_bit_rows(bench: Bench, method: str) -> Iterator[Row]:
    eight_bits = BenchBatch(bench, scenes.grey, 1024, 1024).rate(grey_fit(method))
    for levels, draw in (
        ("12 bits used", partial(scenes.grey, bits=12)),
        ("full range", partial(scenes.grey, bits=16)),
        ("uniform noise", scenes.noise),
    ):
        batch = BenchBatch(bench, draw, 1024, 1024)
        rate = batch.rate(grey_fit(method))
        yield Row(f"16-bit grey {method}, {levels}, {batch}", rate, "gpuseg at 8 bits", eight_bits, 1 / 4)


def float_row(bench: Bench, method: str, target: float | None = None) -> Row:
    batch = BenchBatch(bench, scenes.floats, 256, 1024)
    return Row(f"Float grey {method}, {batch}", batch.rate(grey_fit(method)), target=target)


def host_row(bench: Bench, method: str) -> Row:
    batch = BenchBatch(bench, scenes.grey, 1024, 1024)

    def rate() -> float:
        return bench.rate(
            batch.pixels, partial(grey_fit(method), inputs.repeated(batch.distinct_images, batch.count))
        )

    return Row(f"NumPy in and out, 8-bit grey {method}, {batch}", rate, target=10e9)


def iteration_row(bench: Bench, title: str, k: int, target: float | None = None) -> Row:
    batch = BenchBatch(bench, scenes.mottle, 512, 474)

    @cache
    def rate() -> float:
        # Grey centres are a poor start, so the fit does not converge before `max_iter`.
        start = np.linspace([35, 0, 0], [70, 0, 0], k)
        fit = partial(getattr(gpuseg, COLOUR_FITS[title]), batch.resident(), k, init=start, tol=0)
        return bench.iteration_rate(batch.side**2, lambda limit: fit(max_iter=limit).n_iter.get().sum())

    return Row(f"Colour {title} k={k}, {batch}", rate, target=target, unit="px·it/s")


def with_peer(bench: Bench, row: Row, k: int, name: str, peer: Callable[..., Any], target: float) -> Row:
    """Add a peer to an `iteration_row`. The peer's iterations are timed on the same pictures."""
    batch = BenchBatch(bench, scenes.mottle, MAX_PEER_IMAGES, 474)

    def rate() -> float:
        import cupy

        cupy.get_default_memory_pool().free_all_blocks()
        points = inputs.repeated(
            batch.distinct_images.reshape(len(batch.distinct_images), -1, 3).astype(np.float32), batch.count
        )
        start = np.linspace([80] * 3, [170] * 3, k, dtype=np.float32)
        return bench.iteration_rate(batch.side**2, peer(points, inputs.repeated(start[None], batch.count)))

    return row._replace(peer=name, theirs=rate, target=target)


def jax_row(bench: Bench, row: Row, k: int, fuzzy: bool) -> Row:
    return with_peer(bench, row, k, "fused JAX", partial(gpu_peers.fused_jax, fuzzy=fuzzy), 4)


def one_image_row(bench: Bench, k: int) -> Row:
    batch = BenchBatch(bench, scenes.colour, 1, 1024)

    def milliseconds() -> float:
        return 1e3 * batch.seconds(lambda images: gpuseg.kmeans(images[0], k).labels)

    return Row(f"One colour image, K-means k={k}, {batch.side}²", milliseconds, target=2, unit="ms")


def metric_row(name: str, batch: BenchBatch) -> Row:
    def rate() -> float:
        others = batch.resident()
        return batch.rate(lambda images: getattr(gpuseg.metrics, name)(images, others))()

    return Row(f"`metrics.{name}`, {batch}", rate, "copy bandwidth", batch.copy_rate(2), 0.5)


def clean_row(bench: Bench, **options: Any) -> Row:
    batch = BenchBatch(bench, scenes.masks, 256, 1024)
    rate = batch.rate(lambda masks: gpuseg.clean(masks, **options))
    return Row(f"`clean` with {', '.join(options)}, {batch}", rate, target=20e9)


def images_row(name: str, batch: BenchBatch, call: Call, target: float | None, unit: str = "images/s") -> Row:
    return Row(f"{name}, {batch}", batch.rate(call, batch.count), target=target, unit=unit)


def adaptive(images: Any) -> Any:
    return gpuseg.adaptive_kmeans(images).mask


def segment_row(bench: Bench, find: str, kind: str, draw: Callable[[int], np.ndarray]) -> Row:
    batch = BenchBatch(bench, draw, 256, 1024)
    rate = batch.rate(lambda images: gpuseg.segment(images, find).mask)
    return Row(f"`segment`, {find}, {kind}, {batch}", rate)


def classifier_row(bench: Bench, kind: str, draw: Callable[[int], np.ndarray]) -> Row:
    batch = BenchBatch(bench, draw, 256, 1024)
    rate = batch.rate(lambda images: models.classifier(draw).predict(images).mask)
    return Row(f"A classifier fitted to examples, {kind}, {batch}", rate, target=10e9)


def goals(bench: Bench) -> Iterator[Row]:
    """One or two rows for each speed goal. Those with many kernels to compile come last."""
    kmeans, fcm = iteration_row(bench, "K-means", 7, 300e9), iteration_row(bench, "FCM", 7, 100e9)
    yield from eight_bit_rows(bench, "threshold", "K-means k=7")
    yield from (kmeans, fcm, one_image_row(bench, 7))
    yield from sixteen_bit_rows(bench, "threshold")
    yield float_row(bench, "K-means k=7", 20e9)
    yield host_row(bench, "threshold")
    yield metric_row("dice", BenchBatch(bench, scenes.masks, 1024, 1024))
    yield metric_row("mse", BenchBatch(bench, scenes.grey, 1024, 1024))
    yield clean_row(bench, fill_holes=True, min_size=64, keep_largest=True)
    yield from (jax_row(bench, kmeans, 7, False), jax_row(bench, fcm, 7, True))
    yield from (classifier_row(bench, "colour", scenes.colour), classifier_row(bench, "grey", scenes.grey))
    photos = BenchBatch(bench, scenes.colour, 1024, 474)
    yield images_row("Colour adaptive", photos, adaptive, 20_000)
    yield images_row("Subject", photos, lambda images: gpuseg.subject(images).mask, 2_000)
    films = BenchBatch(bench, scenes.films, 256, 1024)
    yield images_row("Mammograms at 0.2 mm", films, lambda x: gpuseg.mammogram(x, 0.2), 1_000, "films/s")
    yield segment_row(bench, "auto", "colour", scenes.field)


def extras(bench: Bench) -> Iterator[Row]:
    """Further rows, which are measured if time is left after the goals."""
    yield from eight_bit_rows(bench, "K-means k=2", "FCM k=7")
    yield from sixteen_bit_rows(bench, "K-means k=7")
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
    photos = BenchBatch(bench, scenes.colour, 512, 474)
    for title, name in COLOUR_FITS.items():
        yield jax_row(bench, iteration_row(bench, title, 2), 2, title == "FCM")
        whole_fits = photos.rate(lambda images, name=name: getattr(gpuseg, name)(images, 7).labels)
        yield Row(f"Colour {title} k=7, whole fits from RGB, {photos}", whole_fits)
    batch, few = BenchBatch(bench, scenes.grey, 512, 1024), BenchBatch(bench, scenes.grey, 64, 1024)
    sauvola, isodata = few.rate(gpu_peers.cucim_sauvola), few.rate(gpu_peers.cucim_isodata)
    yield Row(f"Grey adaptive, {batch}", batch.rate(adaptive), "cuCIM Sauvola", sauvola, 10)
    yield Row(f"8-bit grey threshold, {batch}", batch.rate(grey_fit("threshold")), "cuCIM", isodata, 200)
    yield with_peer(bench, iteration_row(bench, "K-means", 7), 7, "flash-kmeans", gpu_peers.flash_kmeans, 50)


def rows(bench: Bench) -> list[Row]:
    return [row for row in (*goals(bench), *extras(bench)) if bench.options.rows.search(row.name)]
