"""Split images at a threshold that is known beforehand, so that nothing has to be fitted."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.banded import BandedSolution, solve_with_fallback
from ...core.batch import Batch, Piece
from ...core.caching import cached_property
from ...core.solution import Assessment, Band, Solution
from ...kernels.language import Array
from ..mask_solution import sum_inside
from .grey import to_grey

# A number for all the images of a batch, or (n,) on the host for the images of an index.
Thresholds = float | np.ndarray


def split_at(
    batch: Batch,
    at: Thresholds,
    backend: Backend,
    device: str,
    *,
    method: str,
    dark: bool = False,
    assessment: Assessment | None = None,
) -> Solution:
    """The foreground is above `at` or, if it is `dark`, at or below it. `assessment` is (n,), on the host."""
    solution: Solution
    if batch.on_demand:
        solution = solve_with_fallback(partial(_solve_in_bands, batch, at, dark, method), backend, device)
    else:
        solution = fixed = _FixedSolution(batch, method, at, dark)
        chunking.run(backend, [chunking.BatchJob(batch, _cost(batch), fixed.fill)], device)
    solution.threshold = _per_image(batch, np.full(batch.count, at, np.float64))
    if assessment:
        found, doubt, rival, scene_pixels = assessment
        solution.assessment = Assessment(
            found.reshape(batch.leading_shape),
            _per_image(batch, doubt),
            rival.reshape(batch.leading_shape),
            _per_image(batch, scene_pixels),
        )
    return solution


class _FixedSolution(Solution):
    """Label 1 is above the threshold. The centres, which are the means on either side, cost another pass."""

    colours = None
    color_space = "gray"

    def __init__(self, batch: Batch, method: str, at: Thresholds, dark: bool) -> None:
        super().__init__(batch, method)
        self._at, self._dark, xp = at, dark, batch.input_backend.xp
        with batch.input_backend.current():
            self._above = xp.empty((batch.count, batch.size), bool)
            self._mask = xp.empty_like(self._above) if dark else self._above
        self.labels = self._above.view(np.uint8).reshape(batch.user_shape)
        self.mask = self._mask.reshape(batch.user_shape)
        self.n_iter = _per_image(batch, np.zeros(batch.count, np.int64))
        self.converged = _per_image(batch, np.ones(batch.count, bool))

    def fill(self, backend: Backend, images: slice, limit: int) -> None:
        at = self._at[images] if isinstance(self._at, np.ndarray) else self._at
        for piece in self.batch.pieces(backend, images, limit):
            where = images, slice(piece.offset, piece.offset + piece.size)
            with chunking.output_buffer(backend, self._above[where]) as above:
                _is_above(backend, self.batch, piece, at, above)
            if self._dark:
                chunking.store(backend, self._mask[where], _rest(above, piece))

    @cached_property
    def _sums(self) -> np.ndarray:
        """(n, 2, 2): for each side of the threshold, the sum of its grey levels and their number."""
        batch, sums = self.batch, np.zeros((self.batch.count, 2, 2))

        def add_up(backend: Backend, images: slice, limit: int) -> None:
            sums[images] = 0  # A chunk is run again if the device runs out of memory.
            for piece in batch.pieces(backend, images, limit):
                grey = piece._replace(pixels=to_grey(backend, batch, piece).pixels[..., None])
                above = backend.put(self._above[images, piece.offset : piece.offset + piece.size])
                for label, side in enumerate((_rest(above, piece), above)):
                    sums[images, label] += sum_inside(backend, grey, side, 1)

        chunking.run(batch.input_backend, [chunking.BatchJob(batch, _cost(batch), add_up)])
        return sums

    @cached_property
    def centers(self) -> Array:  # type: ignore[override]
        totals, counts = self._sums.transpose(2, 0, 1)
        means = np.nan_to_num(totals / counts.clip(1))
        return _per_image(self.batch, np.where(counts > 0, means, means[:, ::-1]))

    @cached_property
    def k(self) -> Array:  # type: ignore[override]
        return _per_image(self.batch, (self._sums[..., 1] > 0).sum(1))


def _solve_in_bands(
    batch: Batch, at: Thresholds, dark: bool, method: str, backend: Backend
) -> BandedSolution:
    def bands() -> Iterator[Band]:
        width = batch.shape[1]
        with backend.current():
            pieces = batch.pieces(backend, slice(0, 1), chunking.max_piece_size(batch))
        for piece in chunking.iterate_on(backend, pieces):
            with backend.current():
                above = _is_above(backend, batch, piece, at)
                labels = backend.get(above).reshape(-1, width)
                mask = backend.get(_rest(above, piece)).reshape(-1, width) if dark else labels
            yield piece.offset // width, labels.view(np.uint8), mask

    return BandedSolution(batch, method, make_bands=bands, k=2, n_iter=0, converged=True)


def _is_above(
    backend: Backend, batch: Batch, piece: Piece, at: Thresholds, out: Array | None = None
) -> Array:
    """(n, size): the valid pixels whose grey level is above the threshold."""
    xp, grey = backend.xp, to_grey(backend, batch, piece).pixels
    above = xp.empty(grey.shape, bool) if out is None else out
    if isinstance(at, np.ndarray):
        xp.greater(grey, backend.put(at[:, None].astype(grey.dtype)), out=above)
    elif grey.dtype.kind != "f" and at < np.iinfo(grey.dtype).min:
        above.fill(True)
    else:
        xp.greater(grey, _in_type(at, grey.dtype, is_index=batch.is_index), out=above)
    if piece.valid is not None:
        above &= piece.valid
    return above


def _in_type(at: float, dtype: np.dtype[Any], *, is_index: bool) -> Any:
    """The highest value of this type that is not above `at`. Comparing with it is then exact.

    An index is itself rounded, so `at` is rounded likewise: a ratio of just 0.3 is not above 0.3.
    """
    if dtype.kind != "f":
        return dtype.type(min(math.floor(at), np.iinfo(dtype).max))
    with np.errstate(over="ignore"):
        nearest = dtype.type(at)
    return np.nextafter(nearest, dtype.type(-np.inf)) if float(nearest) > at and not is_index else nearest


def _rest(above: Array, piece: Piece) -> Array:
    return ~above if piece.valid is None else above ^ piece.valid


def _cost(batch: Batch) -> int:
    """The working memory, in bytes for each pixel."""
    return batch.image_bytes // batch.size + 3 + 16 * (batch.channels > 1)


def _per_image(batch: Batch, values: np.ndarray) -> Array:
    """(n, ...) values from the host, on the input's device and in the batch's shape."""
    with batch.input_backend.current():
        return batch.input_backend.put(values).reshape(batch.leading_shape + values.shape[1:])
