"""K-means and fuzzy c-means of colours, for one chunk of images.

Passes over all the pixels are the main cost, so a fit gets as near as it can on samples first:

1. It takes the best of several k-means++ fits, or *restarts*, to a sample of 4,096 pixels.
2. For a large image, it iterates on a *subsample* of evenly spaced pixels.
3. It iterates on the whole image, until the centres converge.

Centres are in the units of the features that `encoding.py` makes. A `report` is the record of each image's
progress that `kernels.fit_report` describes.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece, Pieces
from ...core.caching import cached_property
from ...kernels.colour import fcm, features, kmeans, seeding
from ...kernels.colour_spaces import BLUE_WEIGHT, RED_WEIGHT
from ...kernels.fit_report import (
    CONVERGED,
    N_CLUSTERS,
    N_ITER,
    NEEDS_CENTRES,
    REPORT_ROWS,
    RUNNING,
    STATE,
    STOPPED,
)
from ...kernels.fuzzy.memberships import membership_constants
from ...kernels.language import Array, count_parts
from . import auto_k
from .encoding import Encoding, FeatureFormat
from .options import FEW_CLUSTERS, ClusteringOptions

DEFAULT_MAX_ITER = 300
SUBSAMPLE_STEP = 11  # the subsample takes one pixel in so many,
MAX_SUBSAMPLE_PIXELS = 1 << 21  # or fewer, so that it has about this many at most
LARGE_IMAGE_PIXELS = 1 << 22  # above this, the subsample saves time even for a fit that needs few passes
N_RESTARTS = 6
N_AUTO_K_RESTARTS = 2  # for each k that k="auto" tries
# With many classes, the spread within those that have a centre outweighs the last few that lack one, and
# k-means++ misses them. So *far* restarts draw pixels by the 2nd, 4th, 8th and 16th power of their error.
N_FAR_RESTARTS = 4
# The default tolerances, as shares of the root mean square distance from pixel to centre. That of K-means is
# also multiplied by the square root of k, since the distance shrinks as k grows.
KMEANS_TOL, FCM_TOL = 0.003, 0.001


class SampleFit(NamedTuple):
    """The clusters of the samples of n images, on the host."""

    centres: np.ndarray  # (n, k, channels) int32
    n_clusters: np.ndarray  # (n,), as floats
    rms_error: np.ndarray  # (n,): the root mean square distance from pixel to centre


@cache
def _seeded_random_numbers() -> tuple[np.ndarray, np.ndarray]:
    """Uniform variates for `draw_sample`, and reciprocals of exponential variates for `fit_sample`.

    They come from `RandomState` because NumPy promises that its stream will never change.
    """
    uniform = np.random.RandomState(0).random_sample(3 * seeding.SAMPLE_SIZE)
    return uniform[: seeding.SAMPLE_SIZE], (-1 / np.log(uniform[seeding.SAMPLE_SIZE :])).astype(np.float32)


@cache
def _random_factors(n_far_restarts: int) -> np.ndarray:
    """The `random_factors` of `fit_sample`. The root of a row has the effect of squaring the errors."""
    rows = [_seeded_random_numbers()[1]]
    for _ in range(n_far_restarts):
        rows.append(np.sqrt(rows[-1]))
    return np.stack(rows)


def _n_far_restarts(k: int) -> int:
    return N_FAR_RESTARTS if k > FEW_CLUSTERS else 0


def _format_constants(feature_format: FeatureFormat) -> dict[str, int]:
    packed, channels, first_channel = feature_format
    return {"PACKED": packed, "CHANNELS": channels, "FIRST_CHANNEL": first_channel}


def best_of_restarts(
    backend: Backend,
    feature_format: FeatureFormat,
    sample: Array,
    k: int,
    n_restarts: int,
    n_far_restarts: int = 0,
) -> SampleFit:
    """Fit K-means several times to each image's `sample` of features, and keep the one with least error."""
    xp, (n, _, size), channels = backend.xp, sample.shape, feature_format.channels
    n_restarts += n_far_restarts
    centres = xp.zeros((n, n_restarts, k, channels), np.int32)
    outcomes = xp.empty((n, n_restarts, 2))
    kernel, _ = backend.colour_pass(seeding.fit_sample, n, size, k, channels, feature_format.packed)
    backend.launch(
        kernel,
        (n, n_restarts),
        sample=sample,
        random_factors=backend.put(_random_factors(n_far_restarts)),
        errors=xp.empty((n, n_restarts, size), np.float32),
        sums=xp.empty((n, n_restarts, k, channels + 1), np.int64),
        centres=centres,
        outcomes=outcomes,
        **_format_constants(feature_format),
    )
    outcomes = backend.get(outcomes)
    counts, errors = outcomes[..., seeding.CLUSTER_COUNT], outcomes[..., seeding.RMS_ERROR]
    best = np.arange(n), errors.argmin(1)
    return SampleFit(backend.get(centres)[best], counts[best], errors[best])


def label_nearest(
    backend: Backend,
    feature_format: FeatureFormat,
    features: Array,
    centres: Array,
    n_clusters: Array,
    labels: Array,
) -> None:
    """Fill (n, size) `labels` with the number of each pixel's nearest centre. Arrays are on the device."""
    n, size = labels.shape
    kernel, part_size = backend.colour_pass(
        kmeans.label_colours, n, size, centres.shape[1], feature_format.channels, feature_format.packed
    )
    backend.launch(
        kernel,
        (n, count_parts(size, part_size)),
        features=features,
        part_size=part_size,
        centres=centres,
        n_clusters=n_clusters,
        labels=labels,
        **_format_constants(feature_format),
    )


class ColourFit:
    """The colour clusters of n images. `GreyFit` has the same interface.

    Attributes
    ----------
    pieces : the images as features, ready for `label`.
    prepare : turns any other piece of these images into features.
    target_k : (n,), on the host: the number of clusters that each image should get.
    centres : (n, k, channels) colours on the device, darkest first, as the user gets them.
    colours : the same on the host, but with L even if the colour space is "ab".
    n_clusters, n_iter, converged : (n,), on the device.

    Those from `centres` on exist after `fit` or `use_model`.
    """

    @staticmethod
    def cost(batch: Batch, options: ClusteringOptions) -> int:
        """The working memory of a fit, in bytes for each pixel."""
        stored = batch.working_dtype.itemsize * (batch.channels + batch.alpha)
        encoded = 4 if batch.channels == 3 and batch.dtype == np.uint8 else 4 * batch.channels
        n_restarts = N_RESTARTS + _n_far_restarts(options.max_clusters)
        sample = max(min(batch.size, seeding.SAMPLE_SIZE), features.TILE) * (encoded + 4 * n_restarts)
        centres_and_sums = 12 * n_restarts * options.max_clusters * (batch.channels + 1)
        return stored + encoded + 1 + (sample + centres_and_sums) // batch.size

    def __init__(
        self,
        backend: Backend,
        batch: Batch,
        options: ClusteringOptions,
        images: slice,
        limit: int,
        wide: bool = False,
    ) -> None:
        """`limit` is the most pixels in a piece. `wide` keeps 8-bit RGB from being packed."""
        self.backend, self.options = backend, options
        piece_size = limit
        if batch.size > limit:
            # An image in several pieces is encoded again in every pass, and small pieces reuse their memory.
            # A device for which it is costly to wait gets larger ones. A piece holds a whole row if it can.
            preferred = LARGE_IMAGE_PIXELS * backend.iterations_per_sync**2
            piece_size = min(limit, max(preferred, batch.shape[-1]))
        self._pixel_pieces = pieces = batch.pieces(backend, images, piece_size)
        self.encoding = Encoding(backend, batch, options.color_space, pieces, wide)
        self.prepare = self.encoding.encode
        self.target_k = np.full(pieces.n, options.max_clusters)
        self.pieces: Pieces = pieces.map(self.prepare)

    def fit(self, init: np.ndarray | None) -> None:
        """Find the clusters, from the (n, k, channels) colours `init` if they are given."""
        options, n, size, k = self.options, self.pieces.n, self.pieces.size, self.options.max_clusters
        is_fuzzy = options.fuzziness is not None
        self._max_iter = options.iteration_limit(DEFAULT_MAX_ITER)
        report, rms_error = np.zeros((REPORT_ROWS, n), np.int64), np.zeros(n)
        if options.auto_k:
            sample = self._draw_sample()
            centres, report[N_CLUSTERS], rms_error = self._choose_k(sample)
        elif init is None or is_fuzzy:
            sample = self._draw_sample()
            centres, report[N_CLUSTERS], rms_error = best_of_restarts(
                self.backend, self.encoding.format, sample.pixels, k, N_RESTARTS, _n_far_restarts(k)
            )
        else:
            centres, report[N_CLUSTERS] = self.encoding.to_centres(init), k
        report[STATE] = np.where(report[N_CLUSTERS] < self.target_k, NEEDS_CENTRES, RUNNING)
        self._add_missing_centres(centres, report)
        if init is not None:
            # Fuzzy clusters never become empty, so the iterations would not show that an image has fewer than
            # k colours. The steps above do, and such an image keeps the centres that they found.
            has_k_colours = report[N_CLUSTERS, :, None, None] == k
            centres = np.where(has_k_colours, self.encoding.to_centres(init), centres)

        tols = self._tolerances(rms_error)
        if init is None and is_fuzzy and size > seeding.SAMPLE_SIZE:
            centres = self._warm_start_on_subsample(sample, centres, report, tols)
        is_costly = k > 3 or is_fuzzy or size > LARGE_IMAGE_PIXELS
        if init is None and is_costly and size > 2 * SUBSAMPLE_STEP * seeding.SAMPLE_SIZE:
            centres = self._warm_start_on_subsample(self._subsample, centres, report, tols / 2)
        self._sort_and_store(*self._iterate(self.pieces, centres, report, tols, self._max_iter))

    def use_model(self, colours: np.ndarray) -> None:
        """Give every image a model's (k, channels) colours, in place of a fit."""
        n, padded = self.pieces.n, np.minimum(np.arange(self.options.max_clusters), len(colours) - 1)
        self.colours = np.tile(colours[padded], (n, 1, 1))
        report = np.zeros((REPORT_ROWS, n), np.int64)
        report[N_CLUSTERS], report[STATE] = len(colours), CONVERGED
        self._store(self.encoding.to_centres(self.colours), report)

    def move_centres(self, colours: np.ndarray) -> None:
        """Replace the centres by these, which are like the attribute `colours` but in any order."""
        self._sort_and_store(self.encoding.to_centres(colours), self._report)

    def label(self, piece: Piece, labels: Array) -> None:
        """Fill (n, size) `labels` for a prepared piece."""
        label_nearest(
            self.backend, self.encoding.format, piece.pixels, self._encoded_centres, self.n_clusters, labels
        )

    def _tolerances(self, rms_error: np.ndarray) -> np.ndarray:
        """For each image, the largest move of a centre that counts as none."""
        if self.options.tol is not None:
            return self.options.tol * self.encoding.zoom
        if self.options.fuzziness is None:  # with `init` no sample is fitted, so the error and this are 0
            return rms_error * KMEANS_TOL * np.sqrt(self.target_k)
        float32_noise = 1e-3 if self.encoding.packed else 1.0  # at the magnitude of the features
        return np.maximum(rms_error * FCM_TOL, float32_noise)

    def _draw_sample(self) -> Piece:
        """The features of up to SAMPLE_SIZE pixels from all over each image."""
        n, image_size = self.pieces.n, self.pieces.size
        if image_size <= seeding.SAMPLE_SIZE:
            return next(iter(self.pieces))
        sample = self.encoding.blank(n, seeding.SAMPLE_SIZE)
        jitter = self.backend.put(_seeded_random_numbers()[0])
        pieces: Iterable[Piece] = self.pieces
        if image_size > LARGE_IMAGE_PIXELS:  # the subsample is needed anyway, and this saves a pass
            pieces, image_size = [self._subsample], self._subsample.size
        for piece in pieces:
            self.backend.launch(
                features.draw_sample,
                (n, 1),
                features=piece.pixels,
                piece_offset=np.int64(piece.offset),
                piece_size=piece.size,
                image_size=np.int64(image_size),
                jitter=jitter,
                sample=sample,
                PACKED=self.encoding.packed,
            )
        return Piece(sample, None, 0, seeding.SAMPLE_SIZE)

    @cached_property
    def _subsample(self) -> Piece:
        """The features of evenly spaced pixels. They are the same however the image is split into pieces."""
        # The step is odd, so that its pixels are unlikely to line up in columns.
        step = max(SUBSAMPLE_STEP, self.pieces.size // MAX_SUBSAMPLE_PIXELS | 1)
        size = count_parts(self.pieces.size, step)
        subsample = self.encoding.blank(self.pieces.n, size)
        if self.pieces.count == 1:  # a single piece is kept, so it is encoded already
            (piece,) = self.pieces
            subsample[..., :size] = piece.pixels[..., : piece.size : step]
            return Piece(subsample, None, 0, size)
        for piece in self._pixel_pieces:  # pick the pixels first, so that only those are encoded
            picked, first = slice(-piece.offset % step, piece.size, step), -(-piece.offset // step)
            if count := len(range(piece.size)[picked]):
                valid = None if piece.valid is None else piece.valid[:, picked]
                encoded = self.prepare(Piece(self.backend.put(piece.pixels[:, picked]), valid, 0, count))
                subsample[..., first : first + count] = encoded.pixels[..., :count]
        return Piece(subsample, None, 0, size)

    def _choose_k(self, sample: Piece) -> SampleFit:
        """Set `target_k` to the number of clusters that suits each sample, and return the fits at that k."""
        n, n_tried, encoding = self.pieces.n, auto_k.MAX_TRIED_K, self.encoding
        centres = np.zeros((n_tried, n, n_tried, encoding.channels), np.int32)
        n_clusters, errors = np.empty((2, n_tried, n))
        for i in range(n_tried):
            centres[i, :, : i + 1], n_clusters[i], errors[i] = best_of_restarts(
                self.backend, encoding.format, sample.pixels, i + 1, N_AUTO_K_RESTARTS
            )
        self.target_k = auto_k.choose_k(errors.T**2)
        best = self.target_k - 1, np.arange(n)
        return SampleFit(centres[best][:, : auto_k.MAX_K].copy(), n_clusters[best], errors[best])

    def _warm_start_on_subsample(
        self, subsample: Piece, centres: np.ndarray, report: np.ndarray, tols: np.ndarray
    ) -> np.ndarray:
        """The centres after they have converged on a few of the pixels, where iterations are cheap.

        An image keeps its `centres` if one of them loses all its pixels there.
        """
        report = report.copy()
        # The subsample may lack the rare colours that `_add_missing_centres` found, and would pull those
        # centres away.
        report[STATE] = np.where(self._has_added_centres | (report[N_CLUSTERS] < 2), STOPPED, RUNNING)
        moved, report = self._iterate(
            subsample, centres.copy(), report, tols, DEFAULT_MAX_ITER, replace_empty=False
        )
        return np.where(report[STATE, :, None, None] == NEEDS_CENTRES, centres, moved)

    def _add_missing_centres(self, centres: np.ndarray, report: np.ndarray) -> None:
        """Give each image that NEEDS_CENTRES new ones, on its farthest pixels. Both arrays change in place.

        An image gets one in each round, until it has its `target_k` or there is no other colour left.
        """
        self._has_added_centres = np.zeros(self.pieces.n, bool)
        min_distance = seeding.MIN_SQUARED_GAP if self.encoding.packed else 1
        while (lacking := np.flatnonzero(report[STATE] == NEEDS_CENTRES)).size:
            colours, distances = self._farthest_pixels(centres, report, lacking)
            is_new = distances >= min_distance
            extended = lacking[is_new]
            centres[extended, report[N_CLUSTERS, extended]] = colours[is_new]
            report[N_CLUSTERS, extended] += 1
            self._has_added_centres[extended] = True
            done = lacking[~is_new | (report[N_CLUSTERS, lacking] == self.target_k[lacking])]
            report[STATE, done] = np.where(report[N_ITER, done] < self._max_iter, RUNNING, STOPPED)
            report[STATE, report[N_CLUSTERS] == 0] = CONVERGED  # such an image has no valid pixel

    def _farthest_pixels(
        self, centres: np.ndarray, report: np.ndarray, images: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For these images: the features of the pixel farthest from its centre, and its squared distance."""
        backend, n, channels = self.backend, self.pieces.n, self.encoding.channels
        by_piece = []
        for piece in self.pieces:
            kernel, part_size = backend.colour_pass(
                kmeans.find_farthest, n, piece.size, 1, channels, self.encoding.packed
            )
            grid = n, count_parts(piece.size, part_size)
            by_part = backend.xp.zeros((*grid, channels + 1), np.int64)
            backend.launch(
                kernel,
                grid,
                features=piece.pixels,
                part_size=part_size,
                centres=backend.put(centres, np.int32),
                report=backend.put(report),
                farthest=by_part,
                **_format_constants(self.encoding.format),
            )
            by_piece.append(backend.get(by_part)[images])
        candidates = np.concatenate(by_piece, 1)
        farthest = candidates[np.arange(len(images)), candidates[..., channels].argmax(1)]
        return farthest[:, :channels], farthest[:, channels]

    def _iterate(
        self,
        pieces: Pieces | Piece,
        centres: np.ndarray,
        report: np.ndarray,
        tols: np.ndarray,
        max_iter: int,
        replace_empty: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sum the clusters and move their centres, until no image is RUNNING. Returns centres and report.

        The kernels skip images that have finished, so several iterations can be launched between two looks
        at the report.
        """
        backend, is_hard = self.backend, self.options.fuzziness is None
        if is_hard:
            update, device_centres = kmeans.update_centres, backend.put(np.rint(centres), np.int32)
        else:
            update, device_centres = fcm.update_fuzzy_centres, backend.put(centres, np.float32)
        device_report, device_tols = backend.put(report), backend.put(tols)
        is_whole = isinstance(pieces, Piece) or pieces.count == 1
        in_one_launch = is_hard and is_whole and pieces.size <= backend.max_converge_pixels
        each_piece: Iterable[Piece] = [pieces] if isinstance(pieces, Piece) else pieces
        while (report[STATE] == RUNNING).any():
            if in_one_launch:
                (piece,), constants = each_piece, _format_constants(self.encoding.format)
                backend.converge_colours(
                    piece.pixels, device_centres, device_report, device_tols, max_iter, **constants
                )
            else:
                for _ in range(backend.iterations_per_sync if self.pieces.count == 1 else 1):
                    sums = [self._sum_clusters(piece, device_centres, device_report) for piece in each_piece]
                    backend.launch(
                        update,
                        (self.pieces.n, 1),
                        sums=sums[0] if len(sums) == 1 else backend.xp.concatenate(sums, 1),
                        centres=device_centres,
                        report=device_report,
                        tols=device_tols,
                        max_iter=max_iter,
                        CHANNELS=self.encoding.channels,
                    )
            report = backend.get(device_report)
            if replace_empty and (report[STATE] == NEEDS_CENTRES).any():
                centres = backend.get(device_centres)
                self._add_missing_centres(centres, report)
                device_centres, device_report = backend.put(centres), backend.put(report)
        return backend.get(device_centres), report

    def _sum_clusters(self, piece: Piece, centres: Array, report: Array) -> Array:
        """The (n, parts, k, channels + 1) sums of one piece, for one iteration. All is on the device."""
        backend, m, (n, k, channels) = self.backend, self.options.fuzziness, centres.shape
        packed, _, first_channel = self.encoding.format
        kernel, part_size = backend.colour_pass(
            kmeans.sum_clusters if m is None else fcm.sum_fuzzy_clusters, n, piece.size, k, channels, packed
        )
        grid = n, count_parts(piece.size, part_size)
        sums = backend.xp.empty((*grid, k, channels + 1), np.int64 if m is None else backend.sum_type)
        if m is None:
            backend.launch(
                kernel,
                grid,
                features=piece.pixels,
                part_size=part_size,
                centres=centres,
                report=report,
                sums=sums,
                PACKED=packed,
                CHANNELS=channels,
                FIRST_CHANNEL=first_channel,
            )
        else:
            backend.launch(
                kernel,
                grid,
                features=piece.pixels,
                part_size=part_size,
                centres=centres,
                report=report,
                sums=sums,
                m=m,
                PACKED=packed,
                **membership_constants(
                    np.float32, m_is_two=m == 2, channels=channels, first_channel=first_channel
                ),
            )
        return sums

    def _sort_and_store(self, centres: np.ndarray, report: np.ndarray) -> None:
        """Order the centres by lightness. If an image has fewer than k, its lightest is repeated."""
        encoding, n_clusters = self.encoding, report[N_CLUSTERS]
        centres, clusters = np.rint(centres), np.arange(self.options.max_clusters)
        if encoding.lab:
            lightness = centres[..., 0]
        elif encoding.is_rgb:
            lightness = (centres * [RED_WEIGHT, 1 - RED_WEIGHT - BLUE_WEIGHT, BLUE_WEIGHT]).sum(-1)
        else:
            lightness = centres.sum(-1)
        order = np.where(clusters < n_clusters[:, None], lightness, np.inf).argsort(1, kind="stable")
        images = np.arange(len(n_clusters))[:, None]
        centres = centres[images, order[images, np.minimum(clusters, n_clusters[:, None] - 1)]]
        self.colours = encoding.to_colours(centres) * (n_clusters > 0)[:, None, None]
        self._store(centres, report)

    def _store(self, centres: np.ndarray, report: np.ndarray) -> None:
        """Set the attributes that are on the device. `colours` must be set already."""
        put, self._report = self.backend.put, report
        self._encoded_centres = put(np.rint(centres), np.int32)
        self.centres = put(self.colours[..., self.encoding.format.first_channel :])
        self.n_clusters, self.n_iter = put(report[N_CLUSTERS]), put(report[N_ITER])
        self.converged = put(report[STATE] == CONVERGED)
