"""`adaptive_kmeans(resize=...)`: find the masks in resized images, and return them at the input's size."""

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


def cost_at_size(cost: Callable[[Batch], int], shape: tuple[int, int], batch: Batch) -> int:
    """The working memory of `at_size`, in bytes for a pixel of the input, which may be far smaller."""
    resized = replace(batch, shape=shape)
    return cost(batch) + cost(resized) * resized.size // batch.size


def at_size(fill_masks: FillMasks, shape: tuple[int, int]) -> FillMasks:
    """Wrap a method so that it sees the images resized to `shape`, and its masks are resized back."""

    def fill_resized(
        backend: Backend, batch: Batch, images: slice, limit: int, masks: Array
    ) -> Assessment | None:
        xp, n = backend.xp, len(masks)
        piece = batch.load(backend, images)
        pixels = piece.pixels.reshape(*masks.shape, -1)
        if batch.dtype.kind == "b":
            pixels = pixels * np.uint8(255)
        resized_valid = None
        if piece.valid is not None:
            # A resized pixel is valid only if all the pixels that it covers are.
            valid = piece.valid.reshape(*masks.shape, 1)
            resized_valid = (
                average(backend, valid.view(np.uint8), shape, np.dtype(np.float32))[..., 0] > 0.999
            )
            pixels = xp.where(valid, pixels, pixels.dtype.type(0))
        pixels = average(backend, pixels, shape, pixels.dtype)
        validity = () if resized_valid is None else (resized_valid,)
        resized = replace(
            batch, pixels=pixels, masks=validity, shape=(n, *shape), dtype=pixels.dtype, solid=None
        )
        results = xp.empty(resized.shape, bool)
        assessment = fill_masks(backend, resized, slice(0, n), max(limit, resized.size), results)
        results = nearest(backend, results, masks.shape[1:])
        chunking.store(backend, masks, results if piece.valid is None else results & valid[..., 0])
        if not assessment:
            return None
        # The scene is the same share of the valid pixels at either size.
        share = assessment.scene_pixels / count_valid(backend, resized_valid, n, resized.size).clip(1)
        scene_pixels = np.rint(share.clip(max=1) * count_valid(backend, piece.valid, n, batch.size))
        return assessment._replace(scene_pixels=scene_pixels.astype(np.int64))

    return fill_resized
