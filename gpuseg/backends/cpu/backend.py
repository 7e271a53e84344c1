"""The `Backend` whose arrays are NumPy's, and whose kernels are compiled by Numba and run on threads."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ...kernels.definition import Constants, Kernel
from ...kernels.fit_report import REPORT_ROWS
from ...kernels.language import PART_SIZE, Array, count_parts
from .. import threads
from ..base import Backend, T
from . import colours, components, histogram, interleave, metric_sums
from . import two_means as cpu_two_means
from .compiler import compiled

MIN_PARALLEL_BYTES = 1 << 20  # For smaller arrays, waking another thread costs more than it saves.
MIN_INTERLEAVE_BYTES = 1 << 18  # Smaller images are left to NumPy to put in RGB order.
MIN_HISTOGRAM_PART_PIXELS = 1 << 19  # Each part needs a histogram of its own, so parts must not be small.
CHUNK_BYTES = 1 << 22  # the working memory of one thread's chunk, which should stay in cache between passes
RANGES_PER_THREAD = 4  # A launch is split more finely than the threads need, in case some ranges are slow.


class Cpu(Backend):
    name = "cpu"
    xp = np
    sum_type = np.float64
    iterations_per_sync = 1
    gains_from_cache = True
    max_two_means_pixels = cpu_two_means.MAX_PIXELS
    max_converge_pixels = colours.MAX_CONVERGE_PIXELS

    def _execute(
        self, kernel: Kernel, grid: tuple[int, int], args: tuple[Any, ...], constants: Constants
    ) -> None:
        run_tasks = compiled(kernel, constants)
        tasks, parts = grid[0] * grid[1], grid[1]
        large = tasks > 1 and max([getattr(arg, "nbytes", 0) for arg in args]) >= MIN_PARALLEL_BYTES
        n_threads = min(tasks, threads.available()) if large else 1
        if n_threads <= 1:
            run_tasks(0, tasks, parts, *args)
            return
        ranges = min(tasks, RANGES_PER_THREAD * n_threads)
        threads.for_each(
            lambda i: run_tasks(tasks * i // ranges, tasks * (i + 1) // ranges, parts, *args), range(ranges)
        )

    def count_levels(self, pixels: Array, valid: Array | None) -> Array:
        n, size = pixels.shape
        parts = max(1, min(threads.available() // n, size // MIN_HISTOGRAM_PART_PIXELS))
        counts = np.zeros((n, parts, 256**pixels.itemsize), np.uint32)
        if valid is not None:
            self.launch(histogram.histogram_masked, (n, parts), pixels=pixels, valid=valid, counts=counts)
        elif pixels.itemsize == 1:
            self.launch(histogram.histogram_uint8, (n, parts), pixels=pixels, counts=counts)
        else:
            self.launch(histogram.histogram_uint16, (n, parts), pixels=pixels, counts=counts)
        return counts[:, 0] if parts == 1 else counts.sum(1, dtype=np.uint32)

    def two_means(self, pixels: Array, from_mean: bool) -> tuple[Array, Array]:
        n = len(pixels)
        centres, report = np.empty((n, 2)), np.empty((REPORT_ROWS, n), np.int64)
        self.launch(
            cpu_two_means.two_means_of_bytes,
            (n, 1),
            pixels=pixels,
            from_mean=from_mean,
            centres=centres,
            report=report,
        )
        return centres, report

    def colour_pass(
        self, kernel: Kernel, n: int, size: int, k: int, channels: int, packed: bool
    ) -> tuple[Kernel, int]:
        return colours.variant_for(kernel, packed), PART_SIZE

    def colour_encoder(self, kernel: Kernel) -> Kernel:
        return kernel.variant(encode_lab=colours.encode_lab_in_halves)

    def converge_colours(
        self, features: Array, centres: Array, report: Array, tols: Array, max_iter: int, **constants: Any
    ) -> None:
        n, k, channels = centres.shape
        self.launch(
            colours.variant_for(colours.converge, constants["PACKED"]),
            (n, 1),
            features=features,
            centres=centres,
            report=report,
            sums=np.empty((n, 1, k, channels + 1), np.int64),
            tols=tols,
            max_iter=max_iter,
            **constants,
        )

    def count_overlap(
        self, predicted: Array, truth: Array, valid: Array | None, ignore: float | None, trimap: bool
    ) -> Array:
        return metric_sums.count_overlap(predicted, truth, valid, ignore, trimap)

    def sum_errors(
        self, original: Array, image: Array, valid: Array | None, normalized: bool, with_peak: bool
    ) -> Array:
        return metric_sums.sum_errors(original, image, valid, normalized, with_peak)

    def clean(
        self,
        masks: Array,
        valid: Array | None,
        fill_holes: bool,
        min_size: int,
        keep_largest: bool,
        diagonal: bool,
    ) -> Array:
        return components.clean(masks, valid, fill_holes, min_size, keep_largest, diagonal)

    def chunk_pixels(self, bytes_per_pixel: int, resident: bool) -> int:
        return CHUNK_BYTES // bytes_per_pixel

    def for_each_chunk(self, function: Callable[[T], object], chunks: Sequence[T], resident: bool) -> None:
        # Data on a GPU must be fetched by the caller's thread, since only it knows the stream that makes it.
        if not resident and len(chunks) > 1 and 2 * len(chunks) > threads.available():
            threads.for_each(function, chunks)
        else:  # The chunks take turns, and each launch is spread over the threads instead.
            for chunk in chunks:
                function(chunk)

    def current(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def put(self, array: Array, dtype: Any = None) -> Array:
        if (
            array.nbytes > MIN_INTERLEAVE_BYTES
            and array.ndim == 4
            and array.shape[3] == 3
            and array.dtype == dtype
        ):
            array = self._interleaved(array)
        array = np.ascontiguousarray(array, dtype or array.dtype.newbyteorder("="))
        return array if array.flags.aligned else array.copy()

    def _interleaved(self, images: Array) -> Array:
        """A contiguous copy of (n, H, W, 3) images that are a view of planar or BGR data; else `images`."""
        n, planes, bgr = len(images), images.transpose(0, 3, 1, 2), images[..., ::-1]
        if planes.flags.c_contiguous:
            kernel, source = interleave.interleave_planes, planes.reshape(n, 3, -1)
        elif bgr.flags.c_contiguous:
            kernel, source = interleave.bgr_to_rgb, bgr.reshape(n, -1)
        else:
            return images
        out = np.empty(images.shape, images.dtype)
        self.launch(kernel, (n, count_parts(images[0].size // 3)), source=source, out=out.reshape(n, -1))
        return out

    def get(self, array: Array) -> np.ndarray:
        return array

    def store(self, target: Array, array: Array) -> None:
        target[...] = array
