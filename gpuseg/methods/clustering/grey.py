"""Threshold, K-means and FCM of grey levels, for one chunk of images."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece
from ...core.chunking import MAX_UNCUT_PIXELS
from ...kernels import colour_spaces
from ...kernels.grey import fcm, kmeans, optimal
from ...kernels.grey.kmeans import CONVERGED, FOUND, STEPS
from ...kernels.language import Array, count_parts
from . import auto_k, tables, two_means
from .options import ClusteringOptions

HARD_STEPS = 100_000  # K-means on levels always settles; this only bounds a fault
FUZZY_STEPS = 10_000
COARSE = 512  # levels that are enough to choose k from
LEVELS_PER_CLUSTER, MOST_COARSE = 32, 2048  # and that are enough to tell separate classes apart


def to_grey(backend: Backend, batch: Batch, piece: Piece) -> Piece:
    """(n, size) levels: the luminance of RGB, and the mean of any other channels."""
    xp, pixels = backend.xp, piece.pixels
    n, size, stored = pixels.shape
    if stored == 1:
        return piece._replace(pixels=pixels.reshape(n, size))
    dtype = pixels.dtype if batch.small_integers or pixels.dtype.kind == "f" else np.dtype(np.float64)
    if batch.channels == 3:
        grey = xp.empty((n, size), dtype)
        constants = {"PIXEL_STRIDE": stored, "SMALL_INTEGERS": batch.small_integers, "pixel_type": dtype.type}
        backend.run(colour_spaces.to_grey, (n, count_parts(size)), pixels.reshape(n, -1), grey, **constants)
        return piece._replace(pixels=grey)
    with np.errstate(all="ignore"):  # pixels that are not finite are invalid anyway
        total = pixels[..., 0].astype(np.int32 if batch.small_integers else np.float64)
        for c in range(1, batch.channels):
            total += pixels[..., c]
        mean = (
            (total + batch.channels // 2) // batch.channels
            if batch.small_integers
            else total / batch.channels
        )
    return piece._replace(pixels=mean.astype(dtype))


def fuzzy_constants(m: float) -> dict[str, object]:
    return {"real": np.float64, "SQUARE": m == 2, "TINY": 1e-250, "HUGE": 1e300}


def _best_start(backend: Backend, options: ClusteringOptions, table: tables.Table, report: Array) -> Array:
    """Centres by dynamic programming, whose number goes in `report`.

    Unless `init` or `k` asked for them, they are kept only where the levels fall into separate classes.
    """
    xp, n = backend.xp, len(table.sizes)
    coarse = COARSE if options.auto_k else min(LEVELS_PER_CLUSTER * options.max_clusters, MOST_COARSE)

    def partition(table: tables.Table, k: int) -> tuple[Array, Array]:
        size = table.values.shape[1] if table.values.shape[1] <= coarse else int(table.sizes.max())
        starts, errors = xp.empty((n, k, size + 1), np.int32), xp.zeros((n, k))
        backend.run(optimal.partition, (n, 1), *table[1:], xp.empty((n, 4, size + 1)), starts, errors)
        return starts, errors

    report[FOUND] = options.max_clusters
    source = table
    if options.auto_k or not options.optimal:
        source = tables.empty(backend, n, min(coarse, table.values.shape[1]), xp.empty(n, np.int64))
        backend.run(optimal.coarsen, (n, 1), *table, *source)
    if options.auto_k:
        starts, errors = partition(source, auto_k.MAX_TRIED_K)
        report[FOUND] = backend.put(auto_k.choose(backend.get(errors)), np.int64)
    if options.optimal:
        source, starts = table, partition(table, options.max_clusters)[0]
    elif not options.auto_k:
        starts = partition(source, options.max_clusters)[0]
    centres = xp.zeros((n, options.max_clusters))
    backend.run(optimal.trace, (n, 1), *source, starts, report, centres)
    if not options.auto_k and not options.optimal:
        levels = table.values, table.counts, table.sizes, source.sizes
        backend.run(kmeans.space_unless_separate, (n, 1), *levels, centres)
    return centres


def fit_table(
    backend: Backend, options: ClusteringOptions, table: tables.Table, start: np.ndarray | None
) -> "GreyClusters":
    centres, report = solve(backend, options, table, start)
    return GreyClusters(centres, *report)


class GreyClusters(NamedTuple):
    centres: Array
    n_clusters: Array
    n_iter: Array
    converged: Array


def solve(
    backend: Backend, options: ClusteringOptions, table: tables.Table, start: np.ndarray | None, used: int = 0
) -> tuple[Array, Array]:
    """The centres, and the report of `rules.grey_kmeans`. `used` iterations have been spent already."""
    xp, n = backend.xp, len(table.sizes)
    report = xp.empty((3, n), np.int64)
    if start is None and (options.auto_k or options.optimal):
        mode, centres = kmeans.SOME, _best_start(backend, options, table, report)
    elif start is None and options.max_clusters > kmeans.FEW_CLUSTERS:
        mode, centres = kmeans.GIVEN, _best_start(backend, options, table, report)
    elif start is None:
        mode = kmeans.MEAN if options.name == "threshold" else kmeans.SPACED
        centres = xp.empty((n, options.max_clusters))
    elif options.auto_k:  # going on from an earlier solution, whose k stands: its top centre repeats
        mode, centres = kmeans.SOME, backend.put(start)
        report[FOUND] = backend.put(1 + (start[:, 1:] > start[:, :-1]).sum(1), np.int64)
    else:
        mode, centres = kmeans.GIVEN, backend.put(np.sort(start))
    if options.fuzziness is None:
        steps = options.iteration_limit(HARD_STEPS) - used
        backend.run(kmeans.lloyd, (n, 1), *table, centres, report, mode, steps, options.tol or 0.0)
        return centres, report
    # From given centres, or else from K-means.
    backend.run(kmeans.lloyd, (n, 1), *table, centres, report, mode, HARD_STEPS * (start is None), 0.0)
    state = centres.reshape(n, -1, 1), xp.empty((n, 4, options.max_clusters, 2)), report
    limits = options.iteration_limit(FUZZY_STEPS), -1.0 if options.tol is None else options.tol
    backend.run(
        fcm.fuzzy_lloyd,
        (n, 1),
        *table,
        *state,
        options.fuzziness,
        *limits,
        **fuzzy_constants(options.fuzziness),
    )
    return centres, report


class GreyFit:
    """`centres` is (n, k), ascending; `found`, `steps` and `converged` are (n,). All are on the device."""

    @staticmethod
    def cost(batch: Batch, options: ClusteringOptions) -> int:
        size, search = batch.working_dtype.itemsize, (32 + 4 * options.max_clusters) * options.optimal
        if options.max_clusters > kmeans.FEW_CLUSTERS:
            levels = min(MOST_COARSE, LEVELS_PER_CLUSTER * options.max_clusters, 256**size)
            start = (56 + 4 * options.max_clusters) * levels // batch.size
        else:
            start = 0
        if tables.is_counted(batch.working_dtype, batch.size):
            return size * (batch.channels + batch.alpha) + 1 + (28 + search) * 256**size // batch.size + start
        if two_means.suits(batch, options):
            return size * (batch.channels + batch.alpha) + 2
        return size * (batch.channels + batch.alpha + 3) + 32 + search + start

    def __init__(
        self, backend: Backend, batch: Batch, options: ClusteringOptions, images: slice, limit: int
    ) -> None:
        self.backend, self.batch, self.options = backend, batch, options
        self.counted = tables.is_counted(batch.working_dtype, batch.size)
        self.prepare = partial(to_grey, backend, batch)  # a method would be a cycle that holds the pixels
        # Sorting in pieces may settle on a neighbouring fixed point, so all devices cut at the same size.
        self.pieces = batch.pieces(
            backend, images, limit if self.counted else min(limit, MAX_UNCUT_PIXELS)
        ).map(self.prepare)

    def fit(self, start: np.ndarray | None) -> None:
        if outcome := two_means.shortcut(self.backend, self.batch, self.options, self.pieces):
            self.centres, (self.found, self.steps, self.converged) = outcome
        elif self.counted:
            self._solve(tables.from_histograms(self.backend, self.pieces), start)
        elif self.pieces.count == 1:
            self._solve(tables.by_sorting(self.backend, next(iter(self.pieces))), start)
        else:
            self._solve_thinned(start)

    def adopt(self, centres: np.ndarray) -> None:
        """Take a model's centres for every image."""
        n, places = self.pieces.n, np.minimum(np.arange(self.options.max_clusters), len(centres) - 1)
        self.centres = self.backend.put(np.tile(centres[places], (n, 1)))
        self.found, self.steps, self.converged = self.backend.put(
            np.tile([[len(centres)], [0], [1]], n), np.int64
        )

    @property
    def colours(self) -> np.ndarray:
        return self.backend.get(self.centres)[..., None]

    def move(self, colours: np.ndarray) -> None:
        """Put the centres elsewhere. They are as `colours` gives them."""
        live = np.arange(self.options.max_clusters) < self.backend.get(self.found)[:, None].clip(1)
        ascending = np.sort(np.where(live, colours[..., 0], np.inf))
        self.centres = self.backend.put(np.maximum.accumulate(np.where(live, ascending, -np.inf), 1))

    def _solve(self, table: tables.Table, start: np.ndarray | None, used: int = 0) -> None:
        self.centres, report = solve(self.backend, self.options, table, start, used)
        self.found, self.steps, self.converged = report[FOUND], report[STEPS], report[CONVERGED]

    def _solve_thinned(self, start: np.ndarray | None) -> None:
        """Solve on a thinned table, and again with all levels near the cuts, until the cuts stay there."""
        cuts, used = np.empty(0), 0
        while True:
            table, kept = tables.thinned(self.backend, self.pieces, cuts)
            self._solve(table, start, used)
            used += int(self.steps[0])
            start = self.backend.get(self.centres)
            cuts = start[0, :-1] / 2 + start[0, 1:] / 2
            exact = ((kept[:, 0] <= cuts) & (cuts < kept[:, 1])).all()
            if (
                exact
                or self.options.fuzziness is not None
                or used >= self.options.iteration_limit(HARD_STEPS)
            ):
                self.steps[0] = used
                return

    def label(self, piece: Piece, labels: Array) -> None:
        self.backend.label_levels(piece.pixels, self.centres, self.found, labels)
