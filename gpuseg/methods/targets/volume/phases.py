"""Split a volume's values into two *phases*, such as pore and solid, at one threshold.

The threshold lies halfway between the phases' medians, as in the iterative selection of Ridler and Calvard
(1978), which uses means. It is started from several places, since a rare phase is only a local optimum. The
*separation* is the distance from the threshold to the commoner phase, in that phase's standard deviations.
"""

import math
from collections.abc import Iterator
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from ....backends import backend_named
from ....backends.base import Backend
from ....core.caching import cached_property
from ....kernels.language import Array
from .sample import PlaneSample, smoothed

SIGMAS = (0, 0.45, 0.6, 0.8, 1.1, 1.5, 2)  # the smoothing that is tried, in pixels
MIN_SEPARATION = 2  # Noise alone, or an even slope, splits with less.
_LEAN_PER_SIGMA = 0.12
_SURVEY_SIGMA = 2  # at which the phases are first sought
_MAX_POINTS, _MAX_TREND_POINTS = 1 << 20, 1 << 14
_STARTS = (0.75, 0.9, 0.99, 0.999, 0.9999, 1)  # quantiles, halfway to which a threshold starts
# The share of the rarer phase that may be single pixels or holes in a clean split, and in any split.
_FEW_SPECKS, _MANY_SPECKS = 0.01, 0.25
_SOFT_EDGES = 0.3  # the sensitivity from which edges count as blurred
_WORTHWHILE = 1.1  # More smoothing, or a trend, must raise the separation by this factor.
_MIN_PART = 0.2  # A phase with less than this share of the survey's points is not the same phase.
_MAX_OUTER = 0.6  # the share of the darkest and the brightest of three phases, taken together
_MARGIN = 0.15  # of the contrast; how far the threshold is moved to see what depends on it


class Split(NamedTuple):
    side: int  # 1 if the rarer phase is the higher, and else -1
    threshold: float
    clearance: float  # from the threshold to the commoner phase's median
    share: float  # of the rarer phase
    separation: float
    specks: float  # as a share of the rarer phase
    sensitivity: float  # the values within `_MARGIN` of the threshold, as a share of the rarer phase

    @property
    def is_speckled(self) -> bool:
        """Where edges are soft, no real object is as small as a pixel, so far fewer specks are allowed."""
        return self.specks > (_FEW_SPECKS / 8 if self.sensitivity > _SOFT_EDGES else _FEW_SPECKS)


class Trend(NamedTuple):
    """The slow change of the commoner phase, from uneven light or beam hardening, as a quadratic."""

    across: np.ndarray  # (H, W)
    along: np.ndarray  # (Z,)


class Phases(NamedTuple):
    sigma: float
    trend: Trend | None
    split: Split
    is_clean: bool  # whether noise is unlikely to reach the threshold anywhere in the volume
    other_share: float = 0  # that of a third phase on the other side of the commoner one

    def excess(self, backend: Backend, values: Array, inside: Array | None, positions: np.ndarray) -> Array:
        """How far the values of the planes at these positions lie above the threshold."""
        excess = smoothed(backend, values, inside, self.sigma) - np.float32(self.split.threshold)
        if self.trend:
            excess -= backend.put(self.trend.across)
            excess -= backend.put(self.trend.along[positions, None, None])
        return excess


class _Points:
    """Values on a grid within the sample, which has every `step`th row and column."""

    def __init__(self, sample: PlaneSample, inside: np.ndarray, sigma: float) -> None:
        self._planes = smoothed(backend_named("cpu"), sample.values, inside, sigma)
        # Smoothing dims the edges of small objects, so their own level lies beyond their median.
        self.lean = _LEAN_PER_SIGMA * min(sigma, 2)
        self.step = math.ceil(math.sqrt(inside.size / _MAX_POINTS))
        self.chosen = inside[:, :: self.step, :: self.step]
        self._takes_all = self.chosen.all()
        self.values = self.of(self._planes[:, :: self.step, :: self.step])

    def of(self, grid: np.ndarray) -> np.ndarray:
        """The values at the points, from those on the whole grid."""
        return grid.ravel() if self._takes_all else grid[self.chosen]

    @cached_property
    def _to_neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The steps from each point to the lowest and to the highest of its neighbours."""
        padded, step = np.pad(self._planes, ((0, 0), (1, 1), (1, 1)), "edge"), self.step
        if not np.isfinite(padded).all():
            np.nan_to_num(padded, copy=False)
        before, here, after = slice(0, -2, step), slice(1, -1, step), slice(2, None, step)
        around = (
            padded[:, before, here],
            padded[:, after, here],
            padded[:, here, before],
            padded[:, here, after],
        )
        lowest, highest = (self.of(reduce(extreme, around)) for extreme in (np.minimum, np.maximum))
        return lowest - self.values, highest - self.values

    def splits(self, trend: np.ndarray | float = 0) -> list[Split]:
        """The distinct splits of the values less a trend, with the largest rarer phase first."""
        values = self.values - trend
        ordered, found = np.sort(values), []
        splits = [_measure(ordered, threshold) for threshold in set(_thresholds(ordered, self.lean))]
        for split in (_without_third_phase(ordered, each, splits) for each in splits):
            if split.separation >= MIN_SEPARATION:
                threshold, (to_lowest, to_highest) = split.threshold, self._to_neighbours
                above = values > threshold
                alone = (above & (values + to_highest <= threshold)) | (
                    ~above & (values + to_lowest > threshold)
                )
                found.append(split._replace(specks=np.count_nonzero(alone) / (split.share * len(values))))
        return sorted((each for each in found if each.specks <= _MANY_SPECKS), key=lambda each: -each.share)


def _thresholds(ordered: np.ndarray, lean: float = 0) -> Iterator[float]:
    """The thresholds at which the iteration ends, from each of its starts.

    The level of a very rare phase is its quantile 0.5 + `lean`, counted from the threshold.
    """
    n = len(ordered)

    @cache  # Different starts soon meet, and some go round in a cycle.
    def iterate(threshold: float) -> tuple[int, float]:
        """How many values are not above a threshold, and the next threshold."""
        cut = int(ordered.searchsorted(np.float32(threshold), "right"))
        if cut in (0, n):
            return cut, threshold
        excess = 2 * cut / n - 1  # of the lower phase over the higher
        low = ordered[int(cut * (0.5 + lean * min(excess, 0)))]
        high = ordered[cut + int((n - cut) * (0.5 + lean * max(excess, 0)))]
        return cut, (float(low) + float(high)) / 2

    for start in (*_STARTS, *(1 - each for each in _STARTS)) if n else ():
        threshold = (float(ordered[n // 2]) + float(ordered[round(start * (n - 1))])) / 2
        cut = 0
        for _ in range(100):
            before, (cut, threshold) = cut, iterate(threshold)
            if cut in (0, n, before):
                break
        if 0 < cut < n and ordered[0] <= np.float32(threshold) < ordered[-1]:
            yield threshold


def _measure(ordered: np.ndarray, threshold: float) -> Split:
    n, cut = len(ordered), int(np.searchsorted(ordered, np.float32(threshold), "right"))
    side = 1 if cut >= n / 2 else -1
    low, high = float(ordered[cut // 2]), float(ordered[(cut + n) // 2])
    # The spread is taken on the far side, which has no blurred edges. A sixth lies beyond one deviation.
    spread = low - float(ordered[cut // 6]) if side > 0 else float(ordered[n - 1 - (n - cut) // 6]) - high
    contrast, n_rare = high - low, min(cut, n - cut)
    near = np.searchsorted(ordered, (threshold + np.array([-1, 1]) * _MARGIN * contrast).astype(np.float32))
    clearance = abs(threshold - (low if side > 0 else high))
    separation = clearance / max(spread, contrast / 1000)
    return Split(side, threshold, clearance, n_rare / n, separation, 0, float(near[1] - near[0]) / n_rare)


def _without_third_phase(ordered: np.ndarray, split: Split, splits: list[Split]) -> Split:
    """A phase on the far side of the commoner one is no part of that one's spread."""
    opposite = [each for each in splits if each.side != split.side and each.share + split.share < _MAX_OUTER]
    if not opposite:
        return split
    n_third = round(max(each.share for each in opposite) * len(ordered))
    two = ordered[n_third:] if split.side > 0 else ordered[: len(ordered) - n_third]
    return split._replace(separation=max(split.separation, _measure(two, split.threshold).separation))


def _fit_trend(sample: PlaneSample, points: _Points) -> Trend:
    """By least squares on the commoner phase, or else on what lies near the last fit."""
    some = np.random.default_rng(0).integers(len(points.values), size=_MAX_TREND_POINTS)
    z, y, x = (np.linspace(-1, 1, n) for n in (sample.depth, *sample.values.shape[1:]))
    plane, row, column = np.unravel_index(np.flatnonzero(points.chosen)[some], points.chosen.shape)
    zs, ys, xs = z[sample.positions[plane]], y[row * points.step], x[column * points.step]
    terms = np.stack([np.ones(len(some)), ys, xs, ys * ys, xs * xs, ys * xs, zs, zs * zs])
    residuals = values = points.values[some]
    for _ in range(5):
        ordered = np.sort(residuals.astype(np.float32))
        splits = [_measure(ordered, threshold) for threshold in set(_thresholds(ordered))]
        if splits := [each for each in splits if each.separation >= MIN_SEPARATION and each.share > 0.05]:
            split = max(splits, key=lambda each: each.share)
            keep = (residuals > split.threshold) != (split.side > 0)
        else:
            deviations = abs(residuals - np.median(residuals))
            keep = deviations <= 3 * np.median(deviations)
        # `einsum` keeps BLAS from starting its threads, which on a busy machine cost far more than this sum.
        kept = terms * keep
        normal, moments = np.einsum("in,jn", kept, terms), np.einsum("in,n", kept, values)
        weights = np.linalg.lstsq(normal, moments, rcond=1e-12)[0]
        residuals = values - np.einsum("i,in", weights, terms)
    y = y[:, None]
    across = weights[1] * y + weights[2] * x + weights[3] * y * y + weights[4] * x * x + weights[5] * y * x
    return Trend(across.astype(np.float32), (weights[6] * z + weights[7] * z * z).astype(np.float32))


def find_phases(sample: PlaneSample, inside: np.ndarray, side: int | None = None) -> Phases | None:
    """The phases among the sample's pixels `inside`; None if there is only one.

    If there are three, a rarer one on this `side` of the commonest is preferred, and otherwise the larger.
    """
    surveyed = _Points(sample, inside, _SURVEY_SIGMA)
    if not len(surveyed.values):
        return None
    fit_trend = cache(partial(_fit_trend, sample, surveyed))  # Clean phases need no trend.
    # Among N normal values, the highest lies about sqrt(2 ln N) deviations above the mean.
    enough = math.sqrt(2 * math.log(sample.depth * sample.batch.size + 1)) + 0.3

    def candidates(points: _Points, sigma: float, trend: Trend | None) -> Iterator[Phases]:
        if trend:
            across = trend.across[:: points.step, :: points.step]
            splits = points.splits(points.of(across + trend.along[sample.positions, None, None]))
        else:
            splits = points.splits()
        for split in sorted(splits, key=lambda each: each.side != side):
            other = max((each.share for each in splits if each.side != split.side), default=0)
            yield Phases(sigma, trend, split, split.separation >= enough and not split.is_speckled, other)

    def best_of(points: _Points, sigma: float, like: Phases | None) -> Phases | None:
        flat = next((each for each in candidates(points, sigma, None) if _is_like(each, like)), None)
        if flat and flat.is_clean:
            return flat
        bent = next((each for each in candidates(points, sigma, fit_trend()) if _is_like(each, like)), None)
        return bent if bent and (not flat or _is_better(bent, flat)) else flat

    # With little smoothing, only a few dense inclusions may stand out from the noise, and not yet the pores.
    survey = best_of(surveyed, _SURVEY_SIGMA, None)
    best = None
    for sigma in SIGMAS:
        phases = best_of(
            surveyed if sigma == _SURVEY_SIGMA else _Points(sample, inside, sigma), sigma, survey
        )
        if phases and (phases.is_clean or not best or _is_better(phases, best)):
            best = phases
        # What is left is texture, which smoothing does not remove.
        if best and (best.is_clean or (sigma > 1.6 * max(best.sigma, 0.45) and not best.split.is_speckled)):
            break
    return best and best._replace(other_share=max(best.other_share, survey.other_share if survey else 0))


def _is_like(phases: Phases, survey: Phases | None) -> bool:
    if survey is None:  # Shot noise of a few photons has steps that pass for phases, until it is blurred.
        return phases.sigma == _SURVEY_SIGMA or phases.is_clean
    own, surveyed = phases.split, survey.split
    return own.share >= surveyed.share * (_MIN_PART if own.side == surveyed.side else 0.9)


def _is_better(phases: Phases, other: Phases) -> bool:
    is_less_speckled = other.split.is_speckled and other.split.specks > 2 * phases.split.specks
    return is_less_speckled or phases.split.separation > _WORTHWHILE * other.split.separation
