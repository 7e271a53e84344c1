"""Summarise grey pixels as tables of their distinct levels: by a histogram if possible, else by sorting."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Piece, Pieces
from ...kernels.definition import WARP
from ...kernels.grey import tables
from ...kernels.language import Array, count_parts

MIN_16_BIT_HISTOGRAM_PIXELS = 1 << 13  # sorting fewer pixels is quicker than reading 65,536 bins
MIN_SEGMENT_LENGTH = 256  # the levels that one lane sums in `accumulate_sums`
MAX_THINNED_LEVELS = 1 << 20  # about so many are kept of an image that is sorted in several pieces


class LevelTable(NamedTuple):
    """The tables of n images, on the device. `kernels.grey.tables` defines the columns."""

    levels: Array  # (n, capacity) float64
    cum_counts: Array  # (n, capacity + 1) int64
    cum_sums: Array  # (n, capacity + 1) float64
    n_levels: Array  # (n,) int64


def suits_histogram(dtype: np.dtype[Any], size: int) -> bool:
    """Whether a histogram is the quicker way to the table of `size` pixels of this type."""
    return dtype.kind != "f" and (
        dtype.itemsize == 1 or (dtype.itemsize == 2 and size >= MIN_16_BIT_HISTOGRAM_PIXELS)
    )


def allocate(backend: Backend, n: int, capacity: int) -> LevelTable:
    """Uninitialised tables, each with room for `capacity` levels."""
    xp = backend.xp
    return LevelTable(
        levels=xp.empty((n, capacity)),
        cum_counts=xp.empty((n, capacity + 1), np.int64),
        cum_sums=xp.empty((n, capacity + 1)),
        n_levels=xp.empty(n, np.int64),
    )


def _tabulate(backend: Backend, source: Array, min_level: int, n_valid: Array | None) -> LevelTable:
    """The tables of histograms or, if `n_valid` says how much of each row counts, of sorted pixels."""
    n, length = source.shape
    table, part_size = allocate(backend, n, length), backend.table_span(length)
    grid = n, count_parts(length, part_size)
    reading = {
        "source": source,
        "min_level": min_level,
        "part_size": part_size,
        "n_valid": table.n_levels if n_valid is None else n_valid,  # for histograms it is never read
        "part_totals": backend.xp.empty((*grid, 3), np.int64),
        "SORTED": n_valid is not None,
    }
    if part_size < length:
        backend.launch(tables.total_parts, grid, **reading)
    backend.launch(
        tables.tabulate,
        grid,
        levels=table.levels,
        cum_counts=table.cum_counts,
        cum_sums=table.cum_sums,
        n_levels=table.n_levels,
        **reading,
    )
    return table


def _fill_cum_sums(backend: Backend, table: LevelTable) -> LevelTable:
    n, capacity = table.levels.shape
    segment_length = max(MIN_SEGMENT_LENGTH, math.isqrt(capacity))
    n_segments = count_parts(capacity, segment_length)
    segment_sums = backend.xp.empty((n, 2, n_segments))
    stages = [(tables.SCAN_SEGMENTS, count_parts(n_segments, WARP))]
    if n_segments > 1:
        stages += (tables.SCAN_SEGMENT_SUMS, 1), (tables.ADD_SEGMENT_OFFSETS, n_segments)
    for stage, parts in stages:
        backend.launch(
            tables.accumulate_sums,
            (n, parts),
            levels=table.levels,
            cum_counts=table.cum_counts,
            cum_sums=table.cum_sums,
            n_levels=table.n_levels,
            segment_length=segment_length,
            segment_sums=segment_sums,
            stage=stage,
        )
    return table


def from_histograms(backend: Backend, pieces: Pieces) -> LevelTable:
    """The tables of 8- or 16-bit grey images, whose pieces are (n, size)."""
    total: Array = None
    for piece in pieces:
        counts = backend.count_levels(piece.pixels.view(f"u{piece.pixels.itemsize}"), piece.valid)
        total = counts if total is None else total.astype(np.int64, copy=False) + counts
    min_level = -(total.shape[1] // 2) if piece.pixels.dtype.kind == "i" else 0
    return _tabulate(backend, total, min_level, None)


def by_sorting(backend: Backend, piece: Piece) -> LevelTable:
    """The tables of one (n, size) piece of any type."""
    xp, pixels = backend.xp, piece.pixels
    if piece.valid is None:
        n_valid = xp.full(len(pixels), piece.size, np.int64)
        pixels = pixels.copy()
    else:  # invalid pixels are made to sort last
        n_valid = piece.valid.sum(1, dtype=np.int64)
        highest = np.inf if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        pixels = xp.where(piece.valid, pixels, pixels.dtype.type(highest))
    return _fill_cum_sums(backend, _tabulate(backend, backend.sort_rows(pixels), 0, n_valid))


def thinned(backend: Backend, pieces: Pieces, thresholds: np.ndarray) -> tuple[LevelTable, np.ndarray]:
    """A table of bounded length, for one image that is too large to sort at once.

    Each piece is sorted, and runs of its levels are merged at their mean, except around `thresholds`.

    It also returns a (low, high) row for each threshold: the range around it in which no levels were merged.
    Clusters that meet within those ranges have their true sizes and means. If there are no thresholds, the
    one row is NaN if any levels at all were merged.
    """
    budget = max(MAX_THINNED_LEVELS // pieces.count, 1 << 12)  # levels from each piece
    exact_ranges = np.tile([-np.inf, np.inf], (max(1, len(thresholds)), 1))
    exact_low, exact_high = exact_ranges.T  # these are views
    means, counts = [np.empty(0)], [np.empty(0)]
    for piece in pieces:
        table = by_sorting(backend, piece)
        size = int(table.n_levels[0])
        levels = backend.get(table.levels[0, :size])
        cum_counts = backend.get(table.cum_counts[0, : size + 1])
        cum_sums = backend.get(table.cum_sums[0, : size + 1])
        edges = np.arange(size + 1)  # the level at which each run starts
        if size > budget:
            # Half the budget goes to the levels around the thresholds, a quarter to runs of equal width, and
            # a quarter to runs of equally many levels. The outermost levels may be outliers, and stay single.
            radius = budget // 4 // len(exact_ranges)
            near = np.searchsorted(levels, thresholds, "right")[:, None] + np.arange(-radius, radius + 1)
            fractions = np.linspace(0, 1, budget // 4)
            by_value = np.searchsorted(levels, levels[0] * (1 - fractions) + levels[-1] * fractions)
            by_rank = (fractions * size).astype(np.int64)
            edges = np.unique(np.r_[near.ravel(), by_value, by_rank, edges[:256], edges[-256:]].clip(0, size))
            if len(thresholds):
                first, last = near[:, 0], near[:, -1] - 1
                low = np.where(first > 0, levels[first.clip(0)], -np.inf)
                high = np.where(last < size, levels[last.clip(max=size - 1)], np.inf)
                exact_low[:], exact_high[:] = np.maximum(exact_low, low), np.minimum(exact_high, high)
            else:
                exact_ranges[:] = np.nan
        counts.append(np.diff(cum_counts[edges]))
        mean = np.diff(cum_sums[edges]) / counts[-1] / tables.SUM_SCALE
        means.append(mean.clip(levels[edges[:-1]], levels[edges[1:] - 1]))
    distinct, inverse = np.unique(np.concatenate(means), return_inverse=True)
    return from_levels(backend, distinct, np.bincount(inverse, np.concatenate(counts))), exact_ranges


def from_levels(backend: Backend, levels: np.ndarray, counts: np.ndarray) -> LevelTable:
    """The table of one image that has these ascending levels, with so many pixels each."""
    table = LevelTable(  # with one spare place, so that no array is empty
        levels=backend.put(np.r_[levels, 0.0][None]),
        cum_counts=backend.put(np.r_[0, np.cumsum(counts), 0][None], np.int64),
        cum_sums=backend.xp.empty((1, len(levels) + 2)),
        n_levels=backend.put(np.array([len(levels)], np.int64)),
    )
    return _fill_cum_sums(backend, table)
