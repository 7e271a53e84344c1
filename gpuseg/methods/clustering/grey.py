"""The threshold, K-means and fuzzy c-means of grey levels, for one chunk of images.

Most fits run on a table of an image's distinct levels, which `tables.py` makes. `GreyFit.fit` lists the
routes from pixels to clusters. A `report` is the record of a fit that `kernels.fit_report` describes.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece
from ...core.chunking import MAX_UNCUT_PIXELS
from ...kernels import colour_spaces
from ...kernels.fit_report import HAS_CONVERGED, N_CLUSTERS, N_ITER, REPORT_ROWS
from ...kernels.fuzzy.memberships import membership_constants
from ...kernels.grey import fcm, kmeans, optimal
from ...kernels.grey.missed_classes import NEEDS_TABLE
from ...kernels.language import Array, count_parts
from . import auto_k, tables, two_means
from .options import FEW_CLUSTERS, ClusteringOptions
from .tables import LevelTable

KMEANS_MAX_ITER = 100_000  # K-means on levels always converges, so this only keeps a bug from hanging
FCM_MAX_ITER = 10_000
MIN_FLOAT_PASS_PIXELS = 1 << 16  # two-means of fewer floats is quicker by sorting than by passes
# The length of the coarse table on which initial centres are found.
AUTO_K_COARSE_LEVELS = 512  # enough to choose k
COARSE_LEVELS_PER_CLUSTER, MAX_COARSE_LEVELS = 32, 2048  # enough to tell separate classes apart


class GreyClusters(NamedTuple):
    """The clusters of n images, on the device."""

    centres: Array  # (n, k), ascending; an image with fewer than k clusters repeats its top centre
    n_clusters: Array  # (n,) int64, like the next two
    n_iter: Array
    converged: Array

    @classmethod
    def from_report(cls, centres: Array, report: Array) -> "GreyClusters":
        return cls(centres, report[N_CLUSTERS], report[N_ITER], report[HAS_CONVERGED])


def to_grey(backend: Backend, batch: Batch, piece: Piece) -> Piece:
    """The piece as (n, size) grey levels: the luminance of RGB, or the mean of any other channels."""
    xp, pixels = backend.xp, piece.pixels
    n, size, pixel_stride = pixels.shape
    if pixel_stride == 1:
        return piece._replace(pixels=pixels.reshape(n, size))
    dtype = pixels.dtype if batch.small_integers or pixels.dtype.kind == "f" else np.dtype(np.float64)
    if batch.is_rgb:
        grey = xp.empty((n, size), dtype)
        backend.launch(
            colour_spaces.rgb_to_luminance,
            (n, count_parts(size)),
            pixels=pixels.reshape(n, -1),
            out=grey,
            PIXEL_STRIDE=pixel_stride,
            SMALL_INTEGERS=batch.small_integers,
            pixel_type=dtype.type,
        )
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


def _table_keywords(table: LevelTable) -> dict[str, Array]:
    """The four parameters by which a kernel takes a table."""
    levels, cum_counts, cum_sums, n_levels = table
    return {"levels": levels, "cum_counts": cum_counts, "cum_sums": cum_sums, "n_levels": n_levels}


def _coarse_length(options: ClusteringOptions) -> int:
    if options.auto_k:
        return AUTO_K_COARSE_LEVELS
    return min(COARSE_LEVELS_PER_CLUSTER * options.max_clusters, MAX_COARSE_LEVELS)


def _coarsened(backend: Backend, table: LevelTable, max_levels: int) -> LevelTable:
    n, capacity = table.levels.shape
    coarse = tables.allocate(backend, n, min(max_levels, capacity))
    backend.launch(
        optimal.coarsen_table,
        (n, 1),
        **_table_keywords(table),
        coarse_levels=coarse.levels,
        coarse_cum_counts=coarse.cum_counts,
        coarse_cum_sums=coarse.cum_sums,
        n_coarse_levels=coarse.n_levels,
    )
    return coarse


def _partition(backend: Backend, table: LevelTable, k: int, coarse_length: int) -> tuple[Array, Array]:
    """The `starts` and `errors` of the kernel `partition_levels`, for up to k clusters."""
    xp, (n, length) = backend.xp, table.levels.shape
    if length > coarse_length:  # only then is the memory saved worth a wait for the device
        length = int(table.n_levels.max())
    starts, errors = xp.empty((n, k, length + 1), np.int32), xp.zeros((n, k))
    backend.launch(
        optimal.partition_levels,
        (n, 1),
        cum_counts=table.cum_counts,
        cum_sums=table.cum_sums,
        n_levels=table.n_levels,
        work=xp.empty((n, optimal.WORK_ROWS, length + 1)),
        starts=starts,
        errors=errors,
    )
    return starts, errors


def _centres_by_partition(
    backend: Backend, options: ClusteringOptions, table: LevelTable, report: Array
) -> Array:
    """Initial centres from dynamic programming. Their number is written to `report`.

    For init="optimal" the whole table is partitioned, and otherwise a coarse copy. If only a large k called
    for this, an image keeps the centres only if its levels fall into separate classes.
    """
    n, k, coarse_length = len(table.n_levels), options.max_clusters, _coarse_length(options)
    report[N_CLUSTERS] = k
    partitioned = table
    if options.auto_k or not options.optimal:
        partitioned = _coarsened(backend, table, coarse_length)
    if options.auto_k:
        starts, errors = _partition(backend, partitioned, auto_k.MAX_TRIED_K, coarse_length)
        report[N_CLUSTERS] = backend.put(auto_k.choose_k(backend.get(errors)), np.int64)
    if options.optimal:
        partitioned = table
    if options.optimal or not options.auto_k:
        starts, _ = _partition(backend, partitioned, k, coarse_length)
    centres = backend.xp.zeros((n, k))
    backend.launch(
        optimal.backtrack_centres,
        (n, 1),
        **_table_keywords(partitioned),
        starts=starts,
        report=report,
        centres=centres,
    )
    if not options.auto_k and not options.optimal:
        backend.launch(
            kmeans.space_unless_separate,
            (n, 1),
            levels=table.levels,
            cum_counts=table.cum_counts,
            n_levels=table.n_levels,
            n_coarse_levels=partitioned.n_levels,
            centres=centres,
        )
    return centres


def fit_table(
    backend: Backend,
    options: ClusteringOptions,
    table: LevelTable,
    init: np.ndarray | None,
    n_iter_spent: int = 0,
) -> GreyClusters:
    """Cluster the levels of each table, from the (n, k) centres `init` if they are given.

    `n_iter_spent` iterations of K-means have been run already, and count towards `max_iter`.
    """
    xp, n, k, m = backend.xp, len(table.n_levels), options.max_clusters, options.fuzziness
    report = xp.empty((REPORT_ROWS, n), np.int64)
    if init is None and (options.auto_k or options.optimal):
        init_mode, centres = kmeans.INIT_GIVEN_COUNT, _centres_by_partition(backend, options, table, report)
    elif init is None and k > FEW_CLUSTERS:
        init_mode, centres = kmeans.INIT_GIVEN, _centres_by_partition(backend, options, table, report)
    elif init is None:
        init_mode = kmeans.INIT_MEAN if options.name == "threshold" else kmeans.INIT_SPACED
        centres = xp.empty((n, k))
    elif options.auto_k:  # `init` is an earlier result, and its distinct centres give the k that was chosen
        init_mode, centres = kmeans.INIT_GIVEN_COUNT, backend.put(init)
        report[N_CLUSTERS] = backend.put(1 + (init[:, 1:] > init[:, :-1]).sum(1), np.int64)
    else:
        init_mode, centres = kmeans.INIT_GIVEN, backend.put(np.sort(init))

    if m is None:
        max_iter, tol = options.iteration_limit(KMEANS_MAX_ITER) - n_iter_spent, options.tol or 0.0
    else:  # fuzzy c-means starts from K-means or, if there is an `init`, from exactly that
        max_iter, tol = KMEANS_MAX_ITER if init is None else 0, 0.0
    backend.launch(
        kmeans.lloyd,
        (n, 1),
        **_table_keywords(table),
        centres=centres,
        report=report,
        init=init_mode,
        max_iter=max_iter,
        tol=tol,
    )
    if m is not None:
        backend.launch(
            fcm.fuzzy_lloyd,
            (n, 1),
            **_table_keywords(table),
            centres=centres.reshape(n, -1, 1),
            work=xp.empty((n, fcm.WORK_LAYERS, k, 2)),
            report=report,
            m=m,
            max_iter=options.iteration_limit(FCM_MAX_ITER),
            tol=-1.0 if options.tol is None else options.tol,
            **membership_constants(np.float64, m_is_two=m == 2),
        )
    return GreyClusters.from_report(centres, report)


def _is_plain_two_means(options: ClusteringOptions) -> bool:
    """Whether the options ask for two hard clusters, from the usual start."""
    return (
        options.max_clusters == 2
        and options.fuzziness is None
        and options.initial_centres is None
        and not options.optimal
    )


def _suits_float_passes(batch: Batch, options: ClusteringOptions) -> bool:
    return batch.dtype.kind == "f" and batch.size >= MIN_FLOAT_PASS_PIXELS and _is_plain_two_means(options)


class GreyFit:
    """The grey clusters of n images. `ColourFit` has the same interface.

    Attributes
    ----------
    pieces : the images as grey levels, ready for `label`.
    prepare : turns any other piece of these images into grey levels.
    centres, n_clusters, n_iter, converged : as in `GreyClusters`. They exist after `fit` or `use_model`.
    """

    @staticmethod
    def cost(batch: Batch, options: ClusteringOptions) -> int:
        """The working memory of a fit, in bytes for each pixel."""
        itemsize, k = batch.working_dtype.itemsize, options.max_clusters
        stored = itemsize * (batch.channels + batch.alpha)
        optimal_per_level = (32 + 4 * k) * options.optimal
        coarse = 0
        if k > FEW_CLUSTERS:
            coarse = (56 + 4 * k) * min(_coarse_length(options), 256**itemsize) // batch.size
        if tables.suits_histogram(batch.working_dtype, batch.size):
            return stored + 1 + (28 + optimal_per_level) * 256**itemsize // batch.size + coarse
        if _suits_float_passes(batch, options):
            return stored + 2
        return stored + 3 * itemsize + 32 + optimal_per_level + coarse  # every pixel may be a level

    def __init__(
        self, backend: Backend, batch: Batch, options: ClusteringOptions, images: slice, limit: int
    ) -> None:
        """`limit` is the most pixels in a piece."""
        self.backend, self.batch, self.options = backend, batch, options
        self._suits_histogram = tables.suits_histogram(batch.working_dtype, batch.size)
        # As a method, this would make a reference cycle through `pieces`, and keep the pixels in memory.
        self.prepare = partial(to_grey, backend, batch)
        if not self._suits_histogram:
            # An image that is sorted in pieces may converge to a neighbouring fixed point. So that devices
            # agree, they all split images at the same size.
            limit = min(limit, MAX_UNCUT_PIXELS)
        self.pieces = batch.pieces(backend, images, limit).map(self.prepare)

    def fit(self, init: np.ndarray | None) -> None:
        """Find the clusters, from the (n, k) centres `init` if they are given.

        It takes the first of five routes that applies. All find a fixed point of the same iteration.
        """
        clusters = self._fit_by_passes()
        if clusters is None:
            clusters = self._fit_by_table(init)
        elif self.options.name != "threshold" and (again := clusters.converged == NEEDS_TABLE).any():
            # The other images keep their fits, which a table would round differently.
            for kept, new in zip(clusters, self._fit_by_table(init), strict=True):
                kept[again] = new[again]
        self.centres, self.n_clusters, self.n_iter, self.converged = clusters

    def _fit_by_passes(self) -> GreyClusters | None:
        """The first two routes, if one applies."""
        backend, batch, options, pieces = self.backend, self.batch, self.options, self.pieces

        # 1. Two-means of many floats, by passes over the pixels. It needs so few that sorting would cost
        # more. It declines values whose sums might overflow, which a table can hold.
        if _suits_float_passes(batch, options) and (
            outcome := two_means.fit_by_passes(backend, batch, options, pieces)
        ):
            return GreyClusters.from_report(*outcome)

        # 2. Two-means of bytes, by passes, on a device where a histogram costs more than all the passes.
        # That kernel takes whole images with no invalid pixels, and always runs until it converges.
        if (
            batch.working_dtype == np.uint8
            and batch.size <= backend.max_two_means_pixels
            and pieces.count == 1
            and _is_plain_two_means(options)
            and not (options.max_iter or options.tol)
        ):
            (piece,) = pieces
            if piece.valid is None:
                centres, report = backend.two_means(piece.pixels, from_mean=options.name == "threshold")
                return GreyClusters.from_report(centres, report)
        return None

    def _fit_by_table(self, init: np.ndarray | None) -> GreyClusters:
        backend, options, pieces = self.backend, self.options, self.pieces

        # 3. A table from a histogram. It takes one pass over 8- or 16-bit images of any size.
        if self._suits_histogram:
            return fit_table(backend, options, tables.from_histograms(backend, pieces), init)

        # 4. A table from sorting, for other pixels, if the whole image is in one piece.
        if pieces.count == 1:
            return fit_table(backend, options, tables.by_sorting(backend, next(iter(pieces))), init)

        # 5. Tables of bounded length, for an image that is too large to sort at once.
        return self._fit_thinned_tables(init)

    def _fit_thinned_tables(self, init: np.ndarray | None) -> GreyClusters:
        """Fit one image's thinned table, and then another that has every level near the thresholds found.

        That is repeated until the thresholds stay where no levels were merged, which makes the result exact.
        Fuzzy c-means has no such thresholds, and takes the first fit.
        """
        options, thresholds, n_iter = self.options, np.empty(0), 0
        while True:
            table, exact_ranges = tables.thinned(self.backend, self.pieces, thresholds)
            clusters = fit_table(self.backend, options, table, init, n_iter)
            n_iter += int(clusters.n_iter[0])
            init = self.backend.get(clusters.centres)
            thresholds = init[0, :-1] / 2 + init[0, 1:] / 2
            low, high = exact_ranges.T
            is_exact = ((low <= thresholds) & (thresholds < high)).all()
            if (
                is_exact
                or options.fuzziness is not None
                or n_iter >= options.iteration_limit(KMEANS_MAX_ITER)
            ):
                clusters.n_iter[0] = n_iter
                return clusters

    def use_model(self, centres: np.ndarray) -> None:
        """Give every image a model's (k,) centres, in place of a fit."""
        n, padded = self.pieces.n, np.minimum(np.arange(self.options.max_clusters), len(centres) - 1)
        report = np.zeros((REPORT_ROWS, n), np.int64)
        report[N_CLUSTERS], report[HAS_CONVERGED] = len(centres), True
        self.centres, self.n_clusters, self.n_iter, self.converged = GreyClusters.from_report(
            self.backend.put(np.tile(centres[padded], (n, 1))), self.backend.put(report)
        )

    @property
    def colours(self) -> np.ndarray:
        """The centres on the host, as (n, k, 1)."""
        return self.backend.get(self.centres)[..., None]

    def move_centres(self, colours: np.ndarray) -> None:
        """Replace the centres by these, which are like the attribute `colours` but in any order."""
        in_use = np.arange(self.options.max_clusters) < self.backend.get(self.n_clusters)[:, None].clip(1)
        ascending = np.sort(np.where(in_use, colours[..., 0], np.inf))
        # The running maximum repeats the top centre in the places that are not in use.
        self.centres = self.backend.put(np.maximum.accumulate(np.where(in_use, ascending, -np.inf), 1))

    def label(self, piece: Piece, labels: Array) -> None:
        """Fill (n, size) `labels` for a prepared piece."""
        self.backend.label_levels(piece.pixels, self.centres, self.n_clusters, labels)
