"""The threshold, or two-means, of float images, by repeated passes over their pixels.

It starts and iterates as `kernels.grey.kmeans.lloyd` does, but needs no table, and so no sorting.
"""

from collections.abc import Iterable

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece, Pieces
from ...core.value_range import overall_extremes
from ...kernels import floats
from ...kernels.fit_report import HAS_CONVERGED, N_CLUSTERS, N_ITER, REPORT_ROWS
from ...kernels.grey import two_means
from ...kernels.grey.missed_classes import NEEDS_TABLE, OUTLIER_RARITY
from ...kernels.grey.two_means import COUNT_ABOVE, SUM_ABOVE, SUM_BELOW
from ...kernels.language import Array, count_parts
from .options import ClusteringOptions

DEFAULT_MAX_PASSES = 10_000
MAX_MAGNITUDE = 1e200  # the sums of larger values might overflow
RELATIVE_ROUNDING = 1e-12  # the most that rounding is taken to have changed a mean


def fit_by_passes(
    backend: Backend, batch: Batch, options: ClusteringOptions, grey_pieces: Pieces
) -> tuple[Array, Array] | None:
    """The (n, 2) centres and the fit's report, on the device. None if a value exceeds MAX_MAGNITUDE."""
    n = grey_pieces.n
    # Pieces that are only views of the input cost nothing to keep from one pass to the next.
    pieces = list(grey_pieces) if _pieces_are_views(backend, batch) else grey_pieces
    low, high = overall_extremes(backend, ((piece.pixels, piece.valid) for piece in pieces))
    if (low < -MAX_MAGNITUDE).any() or (high > MAX_MAGNITUDE).any():
        return None
    n_clusters = (low <= high).astype(np.int64) + (low < high)  # 0 without a valid pixel, and 1 if flat
    extremes = np.where(n_clusters[:, None] > 0, np.c_[low, high], 0)
    low, high = extremes.T

    sums = _sum_both_sides(backend, pieces, np.full(n, -two_means.MAX_THRESHOLD))  # every pixel is above it
    total, n_valid = sums[:, SUM_ABOVE], sums[:, COUNT_ABOVE]
    if options.name == "threshold":
        centres = (total / n_valid.clip(1))[:, None].repeat(2, 1)
    else:
        centres = low[:, None] + np.array([0.25, 0.75]) * (high - low)[:, None]
    centres = np.where(n_clusters[:, None] == 2, centres, extremes)

    moving, n_iter = n_clusters == 2, (n_clusters < 2).astype(np.int64)
    has_outliers = np.zeros(n, bool)
    while moving.any() and n_iter.max(where=moving, initial=0) < options.iteration_limit(DEFAULT_MAX_PASSES):
        # Clipping leaves a pixel on each side. An infinite threshold makes the kernel skip its image.
        thresholds = (centres[:, 0] / 2 + centres[:, 1] / 2).clip(low, np.nextafter(high, -np.inf))
        sums = _sum_both_sides(backend, pieces, np.where(moving, thresholds, np.inf))
        counts = np.c_[n_valid - sums[:, COUNT_ABOVE], sums[:, COUNT_ABOVE]].clip(1)
        moved = np.where(moving[:, None], sums[:, SUM_BELOW : SUM_ABOVE + 1] / counts, centres)
        n_iter += moving
        has_outliers = np.where(moving, OUTLIER_RARITY * counts.min(1) < n_valid, has_outliers)
        moving, centres = abs(moved - centres).max(1) > (options.tol or 0), moved

    # If all of a cluster's pixels are equal, its centre must be exactly their value, despite rounding.
    rounding = RELATIVE_ROUNDING * np.minimum(abs(extremes), 1e3 * (high - low)[:, None])
    centres = np.where(
        abs(centres - extremes) <= rounding, extremes, centres.clip(low[:, None], high[:, None])
    )
    report = np.empty((REPORT_ROWS, n), np.int64)
    report[N_CLUSTERS], report[N_ITER], report[HAS_CONVERGED] = n_clusters, n_iter, ~moving
    if options.name != "threshold":
        report[HAS_CONVERGED, has_outliers] = NEEDS_TABLE
    return backend.put(centres), backend.put(report)


def _pieces_are_views(backend: Backend, batch: Batch) -> bool:
    pixels = batch.pixels
    return (
        backend.owns(pixels)
        and pixels.flags.c_contiguous
        and pixels.dtype == batch.working_dtype
        and pixels.shape[-1] == 1
        and not batch.masks
    )


def _sum_both_sides(backend: Backend, pieces: Iterable[Piece], thresholds: np.ndarray) -> np.ndarray:
    """One pass. It returns (n, 3) on the host, with the columns of the kernel `sum_both_sides`."""
    n = len(thresholds)
    total, device_thresholds = np.zeros((n, 3)), backend.put(thresholds)
    for piece in pieces:
        grid = n, count_parts(piece.size)
        sums = backend.xp.zeros((*grid, 3))
        backend.launch(
            two_means.sum_both_sides,
            grid,
            pixels=piece.pixels,
            valid=piece.pixels if piece.valid is None else piece.valid,  # it is read only if MASKED
            thresholds=device_thresholds,
            sums=sums,
            MASKED=piece.valid is not None,
            **floats.summation_constants(piece.pixels.dtype, backend.sum_type),
        )
        total += backend.get(sums).sum(1)
    return total
