"""The GPU backend: the passes over pixels for which a GPU has kernels of its own."""

import cupy
import numpy as np

from ..rules.team import Array, parts_of
from . import cuda_levels, cuda_objects, cuda_scores
from .cuda_device import CudaDevice


class Cuda(CudaDevice):
    def count_levels(self, pixels: Array, valid: Array | None) -> Array:
        n, size = pixels.shape
        counts = cupy.zeros((n, 256**pixels.itemsize), np.uint32)
        # A team clears and folds 32 kB of bins, so parts are as large as still fills the GPU.
        grid = n, min(parts_of(size), parts_of(4096, n))
        if valid is None and pixels.itemsize == 1 and size >= 8:
            self.run(cuda_levels.count_bytes, grid, *_as_words(pixels), size, counts)
        else:
            masked = valid is not None
            self.run(
                cuda_levels.count_window, grid, pixels, valid if masked else pixels, counts, MASKED=masked
            )
        return counts

    def count_overlap(
        self, ours: Array, theirs: Array, valid: Array | None, ignore: float | None, banded: bool
    ) -> Array:
        return cuda_scores.count_overlap(self, ours, theirs, valid, ignore, banded)

    def sum_errors(
        self, original: Array, image: Array, valid: Array | None, normalized: bool, ranged: bool
    ) -> Array:
        return cuda_scores.sum_errors(self, original, image, valid, normalized, ranged)

    def clean(
        self, masks: Array, valid: Array | None, fill: bool, least: int, largest: bool, corners: bool
    ) -> Array:
        return cuda_objects.clean(self, masks, valid, fill, least, largest, corners)

    def label_levels(self, pixels: Array, centres: Array, found: Array, labels: Array) -> None:
        n, size = pixels.shape
        if pixels.dtype != np.uint8 or size < 8:
            super().label_levels(pixels, centres, found, labels)
            return
        out = labels if labels.data.ptr % 8 == 0 else cupy.empty_like(labels)
        grid = n, parts_of(size)
        self.run(cuda_levels.label_bytes, grid, *_as_words(pixels), size, centres, found, *_as_words(out))
        if out is not labels:
            labels[...] = out


def _as_words(pixels: Array) -> tuple[Array, Array]:
    """Bytes, flat, and the same memory as whole 64-bit words."""
    flat = pixels.reshape(-1)
    if flat.data.ptr % 8:
        flat = flat.copy()
    return flat, flat[: flat.size // 8 * 8].view(np.uint64)
