"""Summarise grey pixels as tables of levels: by counting narrow integers, and by sorting the rest."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Piece, Pieces
from ...kernels.definition import WARP
from ...kernels.grey import tables
from ...kernels.language import Array, count_parts

SORT_BELOW = 1 << 13  # 16-bit pixels so few are sorted sooner than 65,536 bins are read
SHORTEST_SEGMENT = 256  # levels whose totals one lane sums up
THINNED = 1 << 20  # levels kept of an image that is sorted in several pieces


class Table(NamedTuple):
    """See `rules.tables`."""

    values: Array
    counts: Array
    totals: Array
    sizes: Array


def is_counted(dtype: np.dtype[Any], size: int) -> bool:
    return dtype.kind != "f" and (dtype.itemsize == 1 or (dtype.itemsize == 2 and size >= SORT_BELOW))


def empty(backend: Backend, n: int, most: int, sizes: Array) -> Table:
    xp = backend.xp
    return Table(xp.empty((n, most)), xp.empty((n, most + 1), np.int64), xp.empty((n, most + 1)), sizes)


def _tabulate(backend: Backend, source: Array, lowest: int, lengths: Array | None) -> Table:
    """The table of histograms or, given how many of each row are valid, of sorted pixels."""
    xp, (n, most) = backend.xp, source.shape
    table, span = empty(backend, n, most, xp.empty(n, np.int64)), backend.table_span(most)
    shares = xp.empty((n, count_parts(most, span), 3), np.int64)
    args = source, lowest, span, table.sizes if lengths is None else lengths, shares
    if span < most:
        backend.run(tables.sum_up, shares.shape[:2], *args, SORTED=lengths is not None)
    backend.run(tables.tabulate, shares.shape[:2], *args, *table, SORTED=lengths is not None)
    return table


def _total_up(backend: Backend, table: Table) -> Table:
    n, most = table.values.shape
    length = max(SHORTEST_SEGMENT, math.isqrt(most))
    segments = count_parts(most, length)
    ends = backend.xp.empty((n, 2, segments))
    stages = (tables.RUN, count_parts(segments, WARP)), (tables.CHAIN, 1), (tables.SHIFT, segments)
    for stage, parts in stages if segments > 1 else stages[:1]:
        backend.run(tables.total_up, (n, parts), *table, length, ends, stage)
    return table


def from_histograms(backend: Backend, pieces: Pieces) -> Table:
    total: Any = None
    for piece in pieces:
        counts = backend.count_levels(piece.pixels.view(f"u{piece.pixels.itemsize}"), piece.valid)
        total = counts if total is None else total.astype(np.int64, copy=False) + counts
    lowest = -(total.shape[1] // 2) if piece.pixels.dtype.kind == "i" else 0
    return _tabulate(backend, total, lowest, None)


def by_sorting(backend: Backend, piece: Piece) -> Table:
    xp, pixels = backend.xp, piece.pixels
    if piece.valid is None:
        sizes = xp.full(len(pixels), piece.size, np.int64)
        pixels = pixels.copy()
    else:
        sizes = piece.valid.sum(1, dtype=np.int64)
        last = np.inf if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max
        pixels = xp.where(piece.valid, pixels, pixels.dtype.type(last))
    return _total_up(backend, _tabulate(backend, backend.sort_rows(pixels), 0, sizes))


def thinned(backend: Backend, pieces: Pieces, cuts: np.ndarray) -> tuple[Table, np.ndarray]:
    """One bounded table for an image too large to sort at once.

    Runs of levels are merged at their mean, except around `cuts`. Also returns, for each cut, the range in
    which every level was kept: clusters that part there have their true sizes and means.
    """
    budget = max(THINNED // pieces.count, 1 << 12)
    kept = np.tile([-np.inf, np.inf], (max(1, len(cuts)), 1))
    means, weights = [np.empty(0)], [np.empty(0)]
    for piece in pieces:
        table = by_sorting(backend, piece)
        size = int(table.sizes[0])
        values, counts, totals = (backend.get(column[0, : size + 1]) for column in table[:3])
        values = values[:size]
        edges = np.arange(size + 1)
        if size > budget:
            reach = budget // 4 // len(kept)
            near = np.searchsorted(values, cuts, "right")[:, None] + np.arange(-reach, reach + 1)
            share = np.linspace(0, 1, budget // 4)
            by_value = np.searchsorted(values, values[0] * (1 - share) + values[-1] * share)
            by_rank = (share * size).astype(np.int64)
            edges = np.unique(np.r_[near.ravel(), by_value, by_rank, edges[:256], edges[-256:]].clip(0, size))
            if len(cuts):
                low, high = near[:, 0], near[:, -1] - 1
                kept[:, 0] = np.maximum(kept[:, 0], np.where(low > 0, values[low.clip(0)], -np.inf))
                kept[:, 1] = np.minimum(
                    kept[:, 1], np.where(high < size, values[high.clip(max=size - 1)], np.inf)
                )
            else:
                kept[:] = np.nan
        weights.append(np.diff(counts[edges]))
        mean = np.diff(totals[edges]) / weights[-1] / tables.SHRINK
        means.append(mean.clip(values[edges[:-1]], values[edges[1:] - 1]))
    levels, which = np.unique(np.concatenate(means), return_inverse=True)
    return from_levels(backend, levels, np.bincount(which, np.concatenate(weights))), kept


def from_levels(backend: Backend, levels: np.ndarray, weights: np.ndarray) -> Table:
    """The table of one problem with these ascending levels."""
    table = Table(
        backend.put(np.r_[levels, 0.0][None]),
        backend.put(np.r_[0, np.cumsum(weights), 0][None], np.int64),
        backend.xp.empty((1, len(levels) + 2)),
        backend.put(np.array([len(levels)], np.int64)),
    )
    return _total_up(backend, table)
