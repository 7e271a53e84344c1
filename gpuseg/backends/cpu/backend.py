"""NumPy arrays, and Numba kernels on a pool of threads."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from ...kernels.definition import Constants, Kernel
from ...kernels.language import Array, count_parts
from .. import threads
from ..base import Backend, T
from . import histogram, layout, objects, scores
from . import two_means as cpu_two_means
from .compiler import compiled

WORTH_SHARING = 1 << 20  # bytes; below this, waking another thread costs more than it saves
CHUNK_BYTES = 1 << 22  # working memory of one thread's chunk: it stays in cache between passes


class Cpu(Backend):
    name = "cpu"
    xp = np
    sum_type = np.float64
    iterations_per_sync = 1

    def _execute(
        self, kernel: Kernel, grid: tuple[int, int], args: tuple[Any, ...], constants: Constants
    ) -> None:
        drive = compiled(kernel, constants)
        tasks, parts = grid[0] * grid[1], grid[1]
        large = tasks > 1 and max([getattr(arg, "nbytes", 0) for arg in args]) >= WORTH_SHARING
        shares = min(tasks, threads.available()) if large else 1
        if shares <= 1:
            drive(0, tasks, parts, *args)
            return
        shares = min(tasks, 4 * shares)  # more shares than threads, in case some are slow
        threads.for_each(
            lambda i: drive(tasks * i // shares, tasks * (i + 1) // shares, parts, *args), range(shares)
        )

    def count_levels(self, pixels: Array, valid: Array | None) -> Array:
        n, size = pixels.shape
        parts = max(1, min(threads.available() // n, size >> 19))
        counts = np.zeros((n, parts, 256**pixels.itemsize), np.uint32)
        if valid is not None:
            self.run(histogram.count_valid, (n, parts), pixels, valid, counts)
        elif pixels.itemsize == 1:
            self.run(histogram.count_bytes, (n, parts), pixels, counts)
        else:
            self.run(histogram.count_shorts, (n, parts), pixels, counts)
        return counts[:, 0] if parts == 1 else counts.sum(1, dtype=np.uint32)

    def two_means(self, pixels: Array, from_mean: bool) -> tuple[Array, Array] | None:
        n, size = pixels.shape
        if pixels.dtype != np.uint8 or size > cpu_two_means.MOST_PIXELS:
            return None
        centres, report = np.empty((n, 2)), np.empty((3, n), np.int64)
        self.run(cpu_two_means.settle, (n, 1), pixels, from_mean, centres, report)
        return centres, report

    def count_overlap(
        self, ours: Array, theirs: Array, valid: Array | None, ignore: float | None, banded: bool
    ) -> Array:
        return scores.count_overlap(ours, theirs, valid, ignore, banded)

    def sum_errors(
        self, original: Array, image: Array, valid: Array | None, normalized: bool, ranged: bool
    ) -> Array:
        return scores.sum_errors(original, image, valid, normalized, ranged)

    def clean(
        self, masks: Array, valid: Array | None, fill: bool, least: int, largest: bool, corners: bool
    ) -> Array:
        return objects.clean(masks, valid, fill, least, largest, corners)

    def chunk_pixels(self, cost: int, resident: bool) -> int:
        return CHUNK_BYTES // cost

    def for_each_chunk(self, job: Callable[[T], object], chunks: Sequence[T], resident: bool) -> None:
        # Only the caller's thread knows the stream on which data on a GPU is being made.
        if not resident and len(chunks) > 1 and 2 * len(chunks) > threads.available():
            threads.for_each(job, chunks)
        else:  # too few to fill the cores: each kernel spreads itself
            for chunk in chunks:
                job(chunk)

    def current(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def put(self, array: Array, dtype: Any = None) -> Array:
        if (
            array.nbytes > WORTH_SHARING // 4
            and array.ndim == 4
            and array.shape[3] == 3
            and array.dtype == dtype
        ):
            array = self._interleaved(array)
        array = np.ascontiguousarray(array, dtype or array.dtype.newbyteorder("="))
        return array if array.flags.aligned else array.copy()

    def _interleaved(self, images: Array) -> Array:
        n, planes, backwards = len(images), images.transpose(0, 3, 1, 2), images[..., ::-1]
        if planes.flags.c_contiguous:
            kernel, source = layout.from_planes, planes.reshape(n, 3, -1)
        elif backwards.flags.c_contiguous:
            kernel, source = layout.from_backwards, backwards.reshape(n, -1)
        else:
            return images
        out = np.empty(images.shape, images.dtype)
        self.run(kernel, (n, count_parts(images[0].size // 3)), source, out.reshape(n, -1))
        return out

    def get(self, array: Array) -> np.ndarray:
        return array

    def store(self, target: Array, array: Array) -> None:
        target[...] = array
