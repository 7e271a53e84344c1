"""A mask seen as two clusters: the pixels inside it and those outside. They are measured when asked for."""

from functools import cached_property

import numpy as np

from ..backends.base import Backend
from ..core import chunking
from ..core.batch import Batch
from ..core.lab import to_lab
from ..core.solution import Assessment, Solution
from ..core.value_range import black_and_span
from ..kernels import floats
from ..kernels.language import Array, count_parts
from ..kernels.operations import masked_sums

_NO_IMAGES = Assessment(
    found=np.empty(0, str), doubt=np.empty(0), rival=np.empty(0, str), scene_pixels=np.empty(0, np.int64)
)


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
        found, doubt, rival, scene_pixels = map(np.concatenate, zip(_NO_IMAGES, *chunks, strict=True))
        shape = self.batch.leading_shape
        return Assessment(
            found.reshape(shape), self._put(doubt), rival.reshape(shape), self._put(scene_pixels)
        )

    def _put(self, values: np.ndarray) -> Array:
        """(n, ...) values of the host, in the batch's shape and on the input's device."""
        backend = self.batch.input_backend
        with backend.current():
            return backend.put(values).reshape(self.batch.leading_shape + values.shape[1:])

    @cached_property
    def _classes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each image's two centres, darker first; how many have pixels; whether the object is the darker."""
        batch = self.batch
        sums = np.zeros((batch.count, 2, batch.channels + 1))
        black, white = np.zeros(batch.count), np.ones(batch.count)
        masks = self.mask.reshape(batch.count, batch.size)

        def job(backend: Backend, images: slice, limit: int) -> None:
            pieces, sums[images] = batch.pieces(backend, images, limit), 0
            for piece in pieces:
                inside = backend.put(masks[images, piece.offset : piece.offset + piece.size])
                outside = ~inside if piece.valid is None else piece.valid & ~inside
                for side, marked in enumerate((outside, inside)):
                    parts = backend.xp.empty((pieces.n, count_parts(piece.size), batch.channels + 1))
                    args = piece.pixels.reshape(pieces.n, -1), marked, parts
                    constants = {"PIXEL_STRIDE": piece.pixels.shape[2], "CHANNELS": batch.channels}
                    constants |= floats.summation_constants(piece.pixels.dtype, backend.sum_type)
                    backend.run(masked_sums.add_marked, parts.shape[:2], *args, **constants)
                    sums[images, side] += backend.get(parts).sum(1)
            if batch.channels == 3:
                black[images], white[images] = black_and_span(backend, batch, pieces)

        chunking.run(
            batch.input_backend, [chunking.BatchJob(batch, batch.dtype.itemsize * batch.channels + 3, job)]
        )
        present = sums[..., -1:] > 0
        means = np.nan_to_num(sums[..., :-1] / np.maximum(sums[..., -1:], 1))
        means = np.where(present, means, means[:, ::-1])
        if batch.channels == 3:
            means = to_lab((means - black[:, None, None]) / white[:, None, None])
        lightness = means[..., 0] if batch.channels == 3 else means.sum(-1)
        darker = lightness[:, 1] < lightness[:, 0]
        return np.where(darker[:, None, None], means[:, ::-1], means), present.sum((1, 2)), darker

    @cached_property
    def colours(self) -> np.ndarray | None:  # type: ignore[override]
        batch = self.batch
        return (
            None if batch.channels == 1 else self._classes[0].reshape(*batch.leading_shape, 2, batch.channels)
        )

    @cached_property
    def centers(self) -> Array:  # type: ignore[override]
        return self._put(self._classes[0][..., 0] if self.batch.channels == 1 else self._classes[0])

    @cached_property
    def k(self) -> Array:  # type: ignore[override]
        return self._put(self._classes[1])

    @cached_property
    def n_iter(self) -> Array:  # type: ignore[override]
        return self._put(np.full(self.batch.count, self._n_iter))

    @cached_property
    def converged(self) -> Array:  # type: ignore[override]
        return self._put(np.ones(self.batch.count, bool))

    @cached_property
    def labels(self) -> Array:  # type: ignore[override]
        batch, (_, found, darker) = self.batch, self._classes
        with batch.input_backend.current():
            lighter = self.mask.reshape(batch.count, batch.size) ^ batch.input_backend.put(darker[:, None])
            lighter &= batch.input_backend.put(found[:, None] == 2)
            if darker.any():
                _clear_invalid(batch, lighter)
            return lighter.view(np.uint8).reshape(batch.shape)


def _clear_invalid(batch: Batch, masks: Array) -> None:
    """Make (count, size) masks on the batch's device False wherever a pixel is invalid."""

    def job(backend: Backend, images: slice, limit: int) -> None:
        for piece in batch.pieces(backend, images, limit):
            if piece.valid is not None:
                masks[images, piece.offset : piece.offset + piece.size] &= piece.valid

    if not batch.all_valid:
        chunking.run(
            batch.input_backend,
            [chunking.BatchJob(batch, 2 * batch.dtype.itemsize * batch.channels + 2, job)],
        )
