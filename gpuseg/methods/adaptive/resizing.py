"""Find masks at another size than the images have."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch, count_valid
from ...core.solution import Assessment
from ...kernels.language import Array
from ...operations.resampling import average, nearest
from ..masking import FillMasks


def resized_cost(cost: Callable[[Batch], int], shape: tuple[int, int], batch: Batch) -> int:
    """Bytes for a pixel of the input, which may be far smaller than `shape`."""
    other = replace(batch, shape=shape)
    return cost(batch) + cost(other) * other.size // batch.size


def resized(mark: FillMasks, shape: tuple[int, int]) -> FillMasks:
    def mark_resized(
        backend: Backend, batch: Batch, images: slice, limit: int, masks: Array
    ) -> Assessment | None:
        xp, n = backend.xp, len(masks)
        piece = batch.load(backend, images)
        pixels = piece.pixels.reshape(*masks.shape, -1)
        if batch.dtype.kind == "b":
            pixels = pixels * np.uint8(255)
        keep: tuple[Array, ...] = ()
        if piece.valid is not None:
            # A pixel counts only if all that it covers is valid.
            valid = piece.valid.reshape(*masks.shape, 1)
            keep = (average(backend, valid.view(np.uint8), shape, np.dtype(np.float32))[..., 0] > 0.999,)
            pixels = xp.where(valid, pixels, pixels.dtype.type(0))
        pixels = average(backend, pixels, shape, pixels.dtype)
        small = replace(batch, pixels=pixels, masks=keep, shape=(n, *shape), dtype=pixels.dtype, solid=None)
        found = xp.empty(small.shape, bool)
        verdict = mark(backend, small, slice(0, n), max(limit, small.size), found)
        found = nearest(backend, found, masks.shape[1:])
        chunking.store(backend, masks, found if piece.valid is None else found & valid[..., 0])
        if not verdict:
            return None
        # The scene is the same share of the valid pixels at either size.
        share = verdict.scene_pixels / count_valid(backend, keep[0] if keep else None, n, small.size).clip(1)
        pixels = np.rint(share.clip(max=1) * count_valid(backend, piece.valid, n, batch.size))
        return verdict._replace(scene_pixels=pixels.astype(np.int64))

    return mark_resized
