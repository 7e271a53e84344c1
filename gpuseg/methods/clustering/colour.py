"""K-means and FCM of colours, for one chunk of images."""

from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece, Pieces
from ...kernels.colour import fcm, features, kmeans, seeding
from ...kernels.colour.kmeans import CONVERGED, FOUND, MOVING, SHORT, STATE, STEPS, STOPPED
from ...kernels.colour_spaces import BLUE_WEIGHT, RED_WEIGHT
from ...kernels.grey.kmeans import FEW_CLUSTERS
from ...kernels.language import Array, count_parts
from . import auto_k
from .encoding import Encoding, FeatureFormat
from .options import ClusteringOptions

STEPS_ALLOWED = 300
THINNING, MOST_THINNED = 11, 1 << 21  # a rehearsal takes one pixel in so many, and at most about so many
SLOW_PASSES = 1 << 22  # pixels from which even a fit of few passes gains by one
TRIES, SURVEY_TRIES = 6, 2  # starts on the sample; for each k when k is being chosen
# With many classes, the spread within those that have a centre outweighs the last few that lack one, and
# k-means++ misses them. So further tries draw pixels by the 2nd, 4th, 8th and 16th power of their error.
FAR_TRIES = 4
# Of the root mean square distance from pixel to centre. For K-means, times the root of k, which shrinks it.
HARD_TOL, FUZZY_TOL = 0.003, 0.001


@cache
def _fixed_luck() -> tuple[np.ndarray, np.ndarray]:
    """Uniform variates, and reciprocals of exponential ones. RandomState's stream never changes."""
    uniform = np.random.RandomState(0).random_sample(3 * seeding.SAMPLE)
    return uniform[: seeding.SAMPLE], (-1 / np.log(uniform[seeding.SAMPLE :])).astype(np.float32)


@cache
def _draw_weights(far_tries: int) -> np.ndarray:
    """The luck of `seeding.draw`, then its repeated roots, each of which squares the weight of an error."""
    rows = [_fixed_luck()[1]]
    for _ in range(far_tries):
        rows.append(np.sqrt(rows[-1]))
    return np.stack(rows)


def _far_tries(k: int) -> int:
    return FAR_TRIES if k > FEW_CLUSTERS else 0


def fuzzy_constants(encoding: Encoding, m: float) -> dict[str, object]:
    width = 256 if encoding.channels <= 32 else 32  # a tile has to fit in scratch
    return encoding.constants | {"WIDTH": width, "POINTS": width * encoding.channels, "SQUARE": m == 2}


def best_of_restarts(
    backend: Backend, feature_format: FeatureFormat, sample: Array, k: int, tries: int, far_tries: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each image's centres, their number and their error, from the best of several fits to its features."""
    constants = dict(zip(("PACKED", "CHANNELS", "FIRST"), feature_format, strict=True))
    xp, n, channels = backend.xp, len(sample), constants["CHANNELS"]
    tries += far_tries
    centres, outcome = xp.zeros((n, tries, k, channels), np.int32), xp.empty((n, tries, 2))
    errors = xp.empty((n, tries, sample.shape[2]), np.float32)
    sums = xp.empty((n, tries, k, channels + 1), np.int64)
    args = sample, backend.put(_draw_weights(far_tries)), errors, sums, centres, outcome
    _, tuned = backend.colour_pass(seeding.try_start, n, sample.shape[2], k, constants)
    backend.run(seeding.try_start, (n, tries), *args, **tuned)
    outcome = backend.get(outcome)
    best = np.arange(n), outcome[..., 1].argmin(1)
    return backend.get(centres)[best], outcome[best][:, 0], outcome[best][:, 1]


def label_nearest(
    backend: Backend,
    feature_format: FeatureFormat,
    features: Array,
    centres: Array,
    found: Array,
    labels: Array,
) -> None:
    """Fill (n, size) `labels` with the number of each pixel's nearest centre."""
    constants = dict(zip(("PACKED", "CHANNELS", "FIRST"), feature_format, strict=True))
    n, size = labels.shape
    span, tuned = backend.colour_pass(kmeans.label, n, size, centres.shape[1], constants)
    backend.run(kmeans.label, (n, count_parts(size, span)), features, span, centres, found, labels, **tuned)


class ColourFit:
    """`centres` is (n, k, channels), darkest first, and `colours` is the same on the host, with L kept."""

    @staticmethod
    def cost(batch: Batch, options: ClusteringOptions) -> int:
        stored = batch.working_dtype.itemsize * (batch.channels + batch.alpha)
        encoded = 4 if batch.channels == 3 and batch.dtype == np.uint8 else 4 * batch.channels
        tries = TRIES + _far_tries(options.max_clusters)
        sample = max(min(batch.size, seeding.SAMPLE), features.TILE) * (encoded + 4 * tries)
        return (
            stored
            + encoded
            + 1
            + (sample + 12 * tries * options.max_clusters * (batch.channels + 1)) // batch.size
        )

    def __init__(
        self,
        backend: Backend,
        batch: Batch,
        options: ClusteringOptions,
        images: slice,
        limit: int,
        wide: bool = False,
    ) -> None:
        self.backend, self.options = backend, options
        # An image that has to be cut is encoded anew in each pass, and small bands reuse their memory.
        band = limit if batch.size <= limit else min(limit, SLOW_PASSES * backend.iterations_per_sync**2)
        self._pixels = pieces = batch.pieces(backend, images, max(band, min(limit, batch.shape[-1])))
        self.encoding = Encoding(backend, batch, options.color_space, pieces, wide)
        self.prepare = self.encoding.encode
        self.wanted = np.full(pieces.n, options.max_clusters)
        self.pieces: Pieces = pieces.map(self.prepare)

    def _run(self, kernel: Any, grid: tuple[int, int], *args: Any) -> None:
        self.backend.run(kernel, grid, *args, **self.encoding.constants)

    def fit(self, start: np.ndarray | None) -> None:
        options, n = self.options, self.pieces.n
        self.max_iter = options.iteration_limit(STEPS_ALLOWED)
        report, error = np.zeros((3, n), np.int64), np.zeros(n)
        if options.auto_k:
            sample = self._sample()
            centres, report[FOUND], error = self._choose_k(sample)
        elif start is None or options.fuzziness is not None:
            sample = self._sample()
            centres, report[FOUND], error = best_of_restarts(
                self.backend,
                self.encoding.format,
                sample.pixels,
                options.max_clusters,
                TRIES,
                _far_tries(options.max_clusters),
            )
        else:
            centres, report[FOUND] = self.encoding.to_centres(start), options.max_clusters
        report[STATE] = np.where(report[FOUND] < self.wanted, SHORT, MOVING)
        self._refill(centres, report)
        if start is not None:  # fuzzy clusters never empty, so an image short of colours keeps those it has
            enough = report[FOUND, :, None, None] == options.max_clusters
            centres = np.where(enough, self.encoding.to_centres(start), centres)

        if options.tol is not None:
            tols = options.tol * self.encoding.zoom
        elif options.fuzziness is None:
            tols = error * HARD_TOL * np.sqrt(self.wanted)  # from given centres, 0
        else:
            noise = 1e-3 if self.encoding.packed else 1.0  # of float32 at the features' size
            tols = np.maximum(error * FUZZY_TOL, noise)
        if start is None and options.fuzziness is not None and self.pieces.size > seeding.SAMPLE:
            centres = self._rehearse(sample, centres, report, tols)
        many = options.max_clusters > 3 or options.fuzziness is not None or self.pieces.size > SLOW_PASSES
        if start is None and many and self.pieces.size > 2 * THINNING * seeding.SAMPLE:
            centres = self._rehearse(self._thinned, centres, report, tols / 2)
        self._finish(*self._iterate(self.pieces, centres, report, tols, self.max_iter))

    def _rehearse(
        self, sample: Piece, centres: np.ndarray, report: np.ndarray, tols: np.ndarray
    ) -> np.ndarray:
        """Centres that have settled on a sample, where passes are cheap. Few passes over all then remain."""
        report = report.copy()
        # A sample may lack the colours that `_refill` found, and would pull those centres away.
        report[STATE] = np.where(self._refilled | (report[FOUND] < 2), STOPPED, MOVING)
        moved, report = self._iterate([sample], centres.copy(), report, tols, STEPS_ALLOWED, refill=False)
        return np.where(report[STATE, :, None, None] == SHORT, centres, moved)

    @cached_property
    def _thinned(self) -> Piece:
        """Pixels at equal steps, however the image was cut."""
        step = max(THINNING, self.pieces.size // MOST_THINNED | 1)
        size = count_parts(self.pieces.size, step)
        sample = self.encoding.blank(self.pieces.n, size)
        if self.pieces.count == 1:  # its features are at hand
            (piece,) = self.pieces
            sample[..., :size] = piece.pixels[..., : piece.size : step]
            return Piece(sample, None, 0, size)
        for piece in self._pixels:  # thin first, and encode only what is left
            chosen, first = slice(-piece.offset % step, piece.size, step), -(-piece.offset // step)
            if count := len(range(piece.size)[chosen]):
                valid = None if piece.valid is None else piece.valid[:, chosen]
                thin = self.prepare(Piece(self.backend.put(piece.pixels[:, chosen]), valid, 0, count))
                sample[..., first : first + count] = thin.pixels[..., :count]
        return Piece(sample, None, 0, size)

    def adopt(self, colours: np.ndarray) -> None:
        """Take a model's centres for every image."""
        n, places = self.pieces.n, np.minimum(np.arange(self.options.max_clusters), len(colours) - 1)
        self.colours = np.tile(colours[places], (n, 1, 1))
        self._publish(self.encoding.to_centres(self.colours), np.tile([[len(colours)], [0], [CONVERGED]], n))

    def move(self, colours: np.ndarray) -> None:
        """Put the centres elsewhere."""
        self._finish(self.encoding.to_centres(colours), self._report)

    def _choose_k(self, sample: Piece) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `best_of_restarts`, at the number of clusters that suits each sample."""
        n, encoding = self.pieces.n, self.encoding
        centres = np.zeros((auto_k.MAX_TRIED_K, n, auto_k.MAX_TRIED_K, encoding.channels), np.int32)
        found, errors = np.empty((2, auto_k.MAX_TRIED_K, n))
        for i in range(auto_k.MAX_TRIED_K):
            tried = best_of_restarts(encoding.backend, encoding.format, sample.pixels, i + 1, SURVEY_TRIES)
            centres[i, :, : i + 1], found[i], errors[i] = tried
        self.wanted = auto_k.choose(errors.T**2)
        best = self.wanted - 1, np.arange(n)
        return centres[best][:, : auto_k.MAX_K].copy(), found[best], errors[best]

    def _sample(self) -> Piece:
        n, total = self.pieces.n, self.pieces.size
        if total <= seeding.SAMPLE:
            return next(iter(self.pieces))
        sample, jitter = self.encoding.blank(n, seeding.SAMPLE), self.backend.put(_fixed_luck()[0])
        pieces: Iterable[Piece] = self.pieces
        if total > SLOW_PASSES:
            pieces, total = [self._thinned], self._thinned.size
        for piece in pieces:
            where = np.int64(piece.offset), piece.size, np.int64(total)
            self._run(features.draw_sample, (n, 1), piece.pixels, *where, jitter, sample)
        return Piece(sample, None, 0, seeding.SAMPLE)

    def _refill(self, centres: np.ndarray, report: np.ndarray) -> None:
        """Give each SHORT image new centres, on its farthest pixels, until it has k or no other colour."""
        backend, n, kernel = self.backend, self.pieces.n, kmeans.find_farthest
        self._refilled = np.zeros(n, bool)
        while (short := np.flatnonzero(report[STATE] == SHORT)).size:
            parts = []
            for piece in self.pieces:
                span, tuned = backend.colour_pass(kernel, n, piece.size, 1, self.encoding.constants)
                part = backend.xp.zeros(
                    (n, count_parts(piece.size, span), self.encoding.channels + 1), np.int64
                )
                state = backend.put(centres, np.int32), backend.put(report)
                backend.run(kernel, part.shape[:2], piece.pixels, span, *state, part, **tuned)
                parts.append(backend.get(part)[short])
            candidates = np.concatenate(parts, 1)
            farthest = candidates[np.arange(len(short)), candidates[..., -1].argmax(1)]
            new = farthest[:, -1] >= (seeding.APART if self.encoding.packed else 1)
            centres[short[new], report[FOUND, short[new]]] = farthest[new, :-1]
            report[FOUND, short[new]] += 1
            self._refilled[short[new]] = True
            done = short[~new | (report[FOUND, short] == self.wanted[short])]
            report[STATE, done] = np.where(report[STEPS, done] < self.max_iter, MOVING, STOPPED)
            report[STATE, report[FOUND] == 0] = CONVERGED

    def _iterate(
        self,
        pieces: Iterable[Piece],
        centres: np.ndarray,
        report: np.ndarray,
        tols: np.ndarray,
        max_iter: int,
        refill: bool = True,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Alternate summing and moving centres. Images that have settled are skipped by the kernels."""
        backend, xp, m = self.backend, self.backend.xp, self.options.fuzziness
        n, k, channels = centres.shape
        extra: tuple[float, ...]
        constants: Mapping[str, object]
        if m is None:
            add_up, update, extra = kmeans.add_up, kmeans.update, ()
            constants, centres = self.encoding.constants, np.rint(centres)
        else:
            add_up, update, extra = fcm.add_up_fuzzy, fcm.update_fuzzy, (m,)
            constants = fuzzy_constants(self.encoding, m)
        centre_type, sum_type = (np.int32, np.int64) if m is None else (np.float32, backend.sum_type)
        moving, state, limits = backend.put(centres, centre_type), backend.put(report), backend.put(tols)
        while (report[STATE] == MOVING).any():
            for _ in range(backend.iterations_per_sync if self.pieces.count == 1 else 1):
                parts = []
                for piece in pieces:
                    span, tuned = backend.colour_pass(add_up, n, piece.size, k, constants)
                    parts.append(xp.empty((n, count_parts(piece.size, span), k, channels + 1), sum_type))
                    args = piece.pixels, span, moving, state, parts[-1], *extra
                    backend.run(add_up, parts[-1].shape[:2], *args, **tuned)
                sums = parts[0] if len(parts) == 1 else xp.concatenate(parts, 1)
                self._run(update, (n, 1), sums, moving, state, limits, max_iter)
            report = backend.get(state)
            if refill and (report[STATE] == SHORT).any():
                centres = backend.get(moving)
                self._refill(centres, report)
                moving, state = backend.put(centres), backend.put(report)
        return backend.get(moving), report

    def _finish(self, centres: np.ndarray, report: np.ndarray) -> None:
        """Order the centres by lightness, and repeat the lightest in the places that are left."""
        encoding, found = self.encoding, report[FOUND]
        centres, places = np.rint(centres), np.arange(self.options.max_clusters)
        if encoding.lab:
            lightness = centres[..., 0]
        elif encoding.channels == 3:
            lightness = (centres * [RED_WEIGHT, 1 - RED_WEIGHT - BLUE_WEIGHT, BLUE_WEIGHT]).sum(-1)
        else:
            lightness = centres.sum(-1)
        order = np.where(places < found[:, None], lightness, np.inf).argsort(1, kind="stable")
        rows = np.arange(len(found))[:, None]
        centres = centres[rows, order[rows, np.minimum(places, found[:, None] - 1)]]
        self.colours = encoding.to_colours(centres) * (found > 0)[:, None, None]
        self._publish(centres, report)

    def _publish(self, centres: np.ndarray, report: np.ndarray) -> None:
        put, self._report = self.backend.put, report
        self._centres, self.centres = (
            put(np.rint(centres), np.int32),
            put(self.colours[..., self.encoding.first :]),
        )
        self.found, self.steps = put(report[FOUND]), put(report[STEPS])
        self.converged = put(report[STATE] == CONVERGED)

    def label(self, piece: Piece, labels: Array) -> None:
        label_nearest(self.backend, self.encoding.format, piece.pixels, self._centres, self.found, labels)
