"""The GPU backend: the passes over pixels for which a GPU has kernels of its own."""

from collections.abc import Mapping
from typing import Any

import cupy
import numpy as np

from ...kernels.definition import Kernel
from ...kernels.language import PART_SIZE, Array, count_parts
from . import colours, levels, objects, scores, sorting
from .device import CudaDevice
from .words import as_words

LONG_ROW = 1 << 19  # pixels that are worth a sort of their own, for which the host waits
TABLE_SPAN, MOST_TABLE_PARTS = 2048, 1024


class Cuda(CudaDevice):
    sum_type = np.float32
    part_size = 4096

    def sort_rows(self, values: Array) -> Array:
        # CuPy sorts by radix only what has a single axis, and anything else by comparison.
        n, size = values.shape
        if n == 1 or size >= LONG_ROW:
            for row in values:
                row.sort()
            return values
        if values.itemsize == 8:  # too wide to share a key with their row, so their ranks stand in
            ascending = cupy.sort(values.ravel())
            return ascending[self.sort_rows(cupy.searchsorted(ascending, values).astype(np.int32))]
        floats = values.dtype.kind == "f"
        bits, keys = values.view(np.int32) if floats else values, cupy.empty((n, size), np.int64)
        grid = n, count_parts(size, self.part_size)
        self.run(sorting.to_keys, grid, bits, size, keys, FLOAT=floats)
        keys.reshape(-1).sort()
        self.run(sorting.from_keys, grid, keys, size, bits, FLOAT=floats, pixel_type=bits.dtype.type)
        return values

    def table_span(self, size: int) -> int:
        return count_parts(size, MOST_TABLE_PARTS * TABLE_SPAN) * TABLE_SPAN

    def colour_pass(
        self, kernel: Kernel, n: int, size: int, k: int, constants: Mapping[str, Any]
    ) -> tuple[int, Mapping[str, Any]]:
        span, own = colours.plan(kernel, n, size, k, constants["CHANNELS"], constants["PACKED"])
        return span, {**constants, **own}

    def count_levels(self, pixels: Array, valid: Array | None) -> Array:
        n, size = pixels.shape
        counts = cupy.zeros((n, 256**pixels.itemsize), np.uint32)
        # A team clears and folds over 32 kB of bins, so parts are as large as still fills the GPU.
        grid = (
            n,
            min(
                count_parts(size, PART_SIZE * pixels.itemsize**2), count_parts(4096 // pixels.itemsize**2, n)
            ),
        )
        if valid is None and pixels.itemsize == 1 and size >= 8:
            self.run(levels.count_bytes, grid, *as_words(pixels), size, counts)
        else:
            masked, flat = valid is not None, pixels.reshape(-1)
            by_words = not masked and size >= 8
            args = flat, as_words(pixels)[1] if by_words else flat, size, valid if masked else pixels
            self.run(levels.count_windows, grid, *args, counts, MASKED=masked, WORDS=by_words)
        return counts

    def count_overlap(
        self, ours: Array, theirs: Array, valid: Array | None, ignore: float | None, banded: bool
    ) -> Array:
        return scores.count_overlap(self, ours, theirs, valid, ignore, banded)

    def sum_errors(
        self, original: Array, image: Array, valid: Array | None, normalized: bool, ranged: bool
    ) -> Array:
        return scores.sum_errors(self, original, image, valid, normalized, ranged)

    def clean(
        self, masks: Array, valid: Array | None, fill: bool, least: int, largest: bool, corners: bool
    ) -> Array:
        return objects.clean(self, masks, valid, fill, least, largest, corners)

    def label_levels(self, pixels: Array, centres: Array, found: Array, labels: Array) -> None:
        n, size = pixels.shape
        if pixels.dtype != np.uint8 or size < 8:
            super().label_levels(pixels, centres, found, labels)
            return
        out = labels if labels.data.ptr % 8 == 0 else cupy.empty_like(labels)
        grid = n, count_parts(size)
        self.run(levels.label_bytes, grid, *as_words(pixels), size, centres, found, *as_words(out))
        if out is not labels:
            labels[...] = out
