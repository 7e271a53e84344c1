"""The solution of a method that gives only a mask.

A `Segmentation` also offers labels and centres. For those, the background and the foreground count as two
clusters, whose means are measured when they are first asked for.
"""

from typing import NamedTuple

import numpy as np

from ..backends.base import Backend
from ..core import chunking
from ..core.batch import Batch, Piece
from ..core.caching import cached_property
from ..core.lab import to_lab
from ..core.solution import Assessment, Solution
from ..core.value_range import black_and_span
from ..kernels import floats
from ..kernels.language import Array, count_parts
from ..kernels.operations import masked_sums

# Put before the chunks' assessments, so that a batch of no images concatenates to the right types.
_EMPTY_ASSESSMENT = Assessment(
    found=np.empty(0, str), doubt=np.empty(0), rival=np.empty(0, str), scene_pixels=np.empty(0, np.int64)
)


class _MaskClusters(NamedTuple):
    """The background and the foreground of n images as two clusters, on the host."""

    centres: np.ndarray  # (n, 2, C): the darker first; in Lab for RGB. An empty cluster copies the other.
    n_clusters: np.ndarray  # (n,): how many of the two have pixels
    dark_foreground: np.ndarray  # bool (n,): whether the foreground is the darker


class MaskSolution(Solution):
    """It starts empty. The method fills `flat_masks`, and if it `assesses` them, `assessments` too."""

    def __init__(self, batch: Batch, method: str, n_iter: int, assesses: bool) -> None:
        super().__init__(batch, method)
        with batch.input_backend.current():
            self.mask = batch.input_backend.xp.empty(batch.shape, bool)
        self.assessments: dict[int, Assessment] = {}  # of each chunk, by the number of its first image
        self._n_iter, self._assesses = n_iter, assesses

    @property
    def flat_masks(self) -> Array:
        """`mask` as (n, H, W)."""
        return self.mask.reshape(self.batch.count, *self.batch.shape[-2:])

    @cached_property
    def assessment(self) -> Assessment | None:  # type: ignore[override]
        if not self._assesses:
            return None
        chunks = [self.assessments[first] for first in sorted(self.assessments)]
        found, doubt, rival, scene_pixels = map(np.concatenate, zip(_EMPTY_ASSESSMENT, *chunks, strict=True))
        shape = self.batch.leading_shape
        return Assessment(
            found.reshape(shape), self._put(doubt), rival.reshape(shape), self._put(scene_pixels)
        )

    def find_scene(self, batch: Batch, image: int) -> np.ndarray | None:
        # Few results are asked for their scenes, so those are found again rather than kept with every one.
        from .targets.scene import Scene

        return Scene(batch, slice(image, image + 1)).mask(slice(0, batch.shape[-2]))

    def _put(self, values: np.ndarray) -> Array:
        """Move (n, ...) values from the host to the input's device, and give them the batch's shape."""
        backend = self.batch.input_backend
        with backend.current():
            return backend.put(values).reshape(self.batch.leading_shape + values.shape[1:])

    @cached_property
    def _clusters(self) -> _MaskClusters:
        return _measure_clusters(self.batch, self.mask.reshape(self.batch.count, self.batch.size))

    @cached_property
    def colours(self) -> np.ndarray | None:  # type: ignore[override]
        if self.batch.channels == 1:
            return None
        return self._clusters.centres.reshape(*self.batch.leading_shape, 2, self.batch.channels)

    @cached_property
    def centers(self) -> Array:  # type: ignore[override]
        centres = self._clusters.centres
        return self._put(centres[..., 0] if self.batch.channels == 1 else centres)

    @cached_property
    def k(self) -> Array:  # type: ignore[override]
        return self._put(self._clusters.n_clusters)

    @cached_property
    def n_iter(self) -> Array:  # type: ignore[override]
        return self._put(np.full(self.batch.count, self._n_iter))

    @cached_property
    def converged(self) -> Array:  # type: ignore[override]
        return self._put(np.ones(self.batch.count, bool))

    @cached_property
    def labels(self) -> Array:  # type: ignore[override]
        batch, backend, clusters = self.batch, self.batch.input_backend, self._clusters
        with backend.current():
            masks = self.mask.reshape(batch.count, batch.size)
            is_lighter = masks ^ backend.put(clusters.dark_foreground[:, None])
            is_lighter &= backend.put(clusters.n_clusters[:, None] == 2)
            if clusters.dark_foreground.any():  # Inverting a mask has made its invalid pixels true.
                _clear_invalid(batch, is_lighter)
            return is_lighter.view(np.uint8).reshape(batch.shape)


def _measure_clusters(batch: Batch, masks: Array) -> _MaskClusters:
    """`masks` is (n, size), on the input's device."""
    # For the background and the foreground: the sum of each channel, and then the number of pixels.
    sums = np.zeros((batch.count, 2, batch.channels + 1))
    black, span = np.zeros(batch.count), np.ones(batch.count)

    def sum_chunk(backend: Backend, chunk: slice, max_pixels: int) -> None:
        pieces = batch.pieces(backend, chunk, max_pixels)
        sums[chunk] = 0  # A chunk is run again if the device runs out of memory.
        for piece in pieces:
            foreground = backend.put(masks[chunk, piece.offset : piece.offset + piece.size])
            background = ~foreground if piece.valid is None else piece.valid & ~foreground
            for cluster, mask in enumerate((background, foreground)):
                sums[chunk, cluster] += sum_inside(backend, piece, mask, batch.channels)
        if batch.is_rgb:
            black[chunk], span[chunk] = black_and_span(backend, batch, pieces)

    bytes_per_pixel = batch.dtype.itemsize * batch.channels + 3
    chunking.run(batch.input_backend, [chunking.BatchJob(batch, bytes_per_pixel, sum_chunk)])
    channel_sums, counts = sums[..., :-1], sums[..., -1:]
    has_pixels = counts > 0
    means = np.nan_to_num(channel_sums / np.maximum(counts, 1))
    means = np.where(has_pixels, means, means[:, ::-1])
    if batch.is_rgb:
        means = to_lab((means - black[:, None, None]) / span[:, None, None])
    lightness = means[..., 0] if batch.is_rgb else means.sum(-1)
    dark_foreground = lightness[:, 1] < lightness[:, 0]
    centres = np.where(dark_foreground[:, None, None], means[:, ::-1], means)
    return _MaskClusters(centres, has_pixels.sum((1, 2)), dark_foreground)


def sum_inside(backend: Backend, piece: Piece, mask: Array, channels: int) -> np.ndarray:
    """(n, channels + 1) on the host: the sums and the number of a piece's pixels inside an (n, size) mask."""
    n = len(mask)
    part_sums = backend.xp.empty((n, count_parts(piece.size), channels + 1))
    backend.launch(
        masked_sums.sum_inside_mask,
        part_sums.shape[:2],
        pixels=piece.pixels.reshape(n, -1),
        mask=mask,
        sums=part_sums,
        PIXEL_STRIDE=piece.pixels.shape[2],
        CHANNELS=channels,
        **floats.summation_constants(piece.pixels.dtype, backend.sum_type),
    )
    return backend.get(part_sums).sum(1)


def _clear_invalid(batch: Batch, masks: Array) -> None:
    """Make (n, size) masks on the input's device False wherever a pixel is invalid."""

    def clear_chunk(backend: Backend, chunk: slice, max_pixels: int) -> None:
        for piece in batch.pieces(backend, chunk, max_pixels):
            if piece.valid is not None:
                masks[chunk, piece.offset : piece.offset + piece.size] &= piece.valid

    if not batch.all_valid:
        bytes_per_pixel = 2 * batch.dtype.itemsize * batch.channels + 2
        chunking.run(batch.input_backend, [chunking.BatchJob(batch, bytes_per_pixel, clear_chunk)])
