"""The threshold, or two-means, by passes over the pixels, where that is quicker than making a table."""

from collections.abc import Iterable

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece, Pieces
from ...core.value_range import overall_extremes
from ...kernels import floats
from ...kernels.grey import two_means
from ...kernels.language import Array, count_parts
from . import tables
from .options import ClusteringOptions

FROM_PIXELS = 1 << 16
MOST_PASSES = 10_000
ROUNDING = 1e-12


def _is_plain(options: ClusteringOptions) -> bool:
    """Two hard clusters, from the usual start."""
    return (
        options.max_clusters == 2
        and options.fuzziness is None
        and options.initial_centres is None
        and not options.optimal
    )


def suits(batch: Batch, options: ClusteringOptions) -> bool:
    return _is_plain(options) and batch.dtype.kind == "f" and batch.size >= FROM_PIXELS


def shortcut(
    backend: Backend, batch: Batch, options: ClusteringOptions, pieces: Pieces
) -> tuple[Array, Array] | None:
    """The centres and the report, on the device; None if these pieces need a table."""
    if suits(batch, options):
        # Pieces that are mere views of the input cost nothing to keep from pass to pass.
        pixels = batch.pixels
        views = backend.owns(pixels) and pixels.flags.c_contiguous and pixels.dtype == batch.working_dtype
        keep = views and pixels.shape[-1] == 1 and not batch.masks
        outcome = _of_floats(backend, options, list(pieces) if keep else pieces, pieces.n)
        return outcome and (backend.put(outcome[0]), backend.put(outcome[1]))
    to_the_end = _is_plain(options) and not (options.max_iter or options.tol)
    if to_the_end and pieces.count == 1 and tables.is_counted(batch.working_dtype, batch.size):
        (piece,) = pieces
        if piece.valid is None:
            return backend.two_means(piece.pixels, options.name == "threshold")
    return None


def _of_floats(
    backend: Backend, options: ClusteringOptions, pieces: Iterable[Piece], n: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The centres and the report, as from a table. None if values are so vast that only a table will do."""

    def sides(cuts: np.ndarray) -> np.ndarray:
        total, on_device = np.zeros((n, 3)), backend.put(cuts)
        for piece in pieces:
            sums, masked = backend.xp.zeros((n, count_parts(piece.size), 3)), piece.valid is not None
            args = piece.pixels, piece.valid if masked else piece.pixels, on_device, sums
            constants = floats.summation_constants(piece.pixels.dtype, backend.sum_type)
            backend.run(two_means.add_sides, sums.shape[:2], *args, MASKED=masked, **constants)
            total += backend.get(sums).sum(1)
        return total

    low, high = overall_extremes(backend, ((piece.pixels, piece.valid) for piece in pieces))
    if (low < -1e200).any() or (high > 1e200).any():
        return None
    found = (low <= high).astype(np.int64) + (low < high)
    ends = np.where(found[:, None] > 0, np.c_[low, high], 0)
    low, high = ends.T
    _, total, size = sides(np.full(n, -two_means.FAR)).T
    if options.name == "threshold":
        centres = (total / size.clip(1))[:, None].repeat(2, 1)
    else:
        centres = low[:, None] + np.array([0.25, 0.75]) * (high - low)[:, None]
    centres = np.where(found[:, None] == 2, centres, ends)
    moving, steps = found == 2, (found < 2).astype(np.int64)
    while moving.any() and steps.max(where=moving, initial=0) < options.iteration_limit(MOST_PASSES):
        cuts = (centres[:, 0] / 2 + centres[:, 1] / 2).clip(low, np.nextafter(high, -np.inf))
        sums = sides(np.where(moving, cuts, np.inf))
        moved = np.where(moving[:, None], sums[:, :2] / np.c_[size - sums[:, 2], sums[:, 2]].clip(1), centres)
        steps += moving
        moving, centres = abs(moved - centres).max(1) > (options.tol or 0), moved
    # Rounding must not take the mean of equal values off them.
    rounded = abs(centres - ends) <= ROUNDING * np.minimum(abs(ends), 1e3 * (high - low)[:, None])
    return np.where(rounded, ends, centres.clip(low[:, None], high[:, None])), np.stack(
        [found, steps, ~moving]
    )
