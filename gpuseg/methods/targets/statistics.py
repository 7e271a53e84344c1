"""Statistics of sampled values. Arrays have a row for each image, and NaN marks an invalid value.

Samples are small, so the number of NumPy calls decides the time, and not the number of values. Hence the
helpers here that stand in for NumPy's slower functions.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...core.caching import cached_property

TINY = 1e-12  # added to a denominator that may be 0


def ramp(value: Any, start: float, end: float) -> Any:
    """A soft comparison: 0 at `start`, 1 at `end`, linear between them and constant beyond. NaN gives 0.

    If `end` is below `start`, the ramp falls, and so tests for a small value.
    """
    is_lone = isinstance(value, np.ndarray) and value.shape == (1,)
    # NumPy's scalars give the same bits as its arrays, in a fraction of the time.
    share = ((value[0] if is_lone else value) - start) / (end - start)
    if is_lone:
        return np.array([share if 0 < share < 1 else int(share >= 1)], share.dtype)
    return np.fmin(np.fmax(share, 0), 1)


def clamp(values: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """`values.clip(low, high)`, which takes longer on a few values."""
    return np.minimum(np.maximum(values, low), high)


def has_any(values: np.ndarray) -> bool:
    """`values.any()`, which takes longer on a few values."""
    return bool(np.count_nonzero(values))


def steps_along_rows(values: np.ndarray) -> np.ndarray:
    """The absolute differences between neighbours on the last axis."""
    return abs(values[..., 1:] - values[..., :-1])


def edges_of(grids: np.ndarray) -> np.ndarray:
    """The (n, 4 * side) top, bottom, left and right edges of (n, side, side) grids."""
    return np.concatenate([grids[:, 0], grids[:, -1], grids[:, :, 0], grids[:, :, -1]], 1)


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean over the last axis; 0 where nothing has weight. Values that have no weight may be NaN."""
    if weights.dtype != bool:
        terms = np.where(weights > 0, values, 0) * weights
    else:
        terms = values & weights if values.dtype == bool else np.where(weights, values, 0)
    return terms.sum(-1) / np.maximum(weights.sum(-1), TINY)


def valid_quantile(values: np.ndarray, q: float = 0.5) -> float:
    """A quantile, by default the median, of all the valid values of one array; NaN if there are none."""
    valid = np.sort(values[values == values])
    return float(valid[int(q * (len(valid) - 0.5))]) if len(valid) else np.nan


class SortedRows:
    """The (n, ...) values of each image, sorted once so that any number of quantiles can be read.

    `values` is (n, size), and `counts` says how many are valid in each row. Invalid ones come last and read
    as zeros, so every quantile of a row that has no valid value is 0.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.values = values.copy().reshape(len(values), -1)
        self.values.sort()
        self._shared_count: int | None = self.values.shape[1]  # None if the rows' counts may differ
        if has_any(np.isnan(self.values[:, -1])):
            invalid = np.isnan(self.values)
            self.counts = self.values.shape[1] - invalid.sum(1)
            self.values[invalid] = 0
            self._shared_count = int(self.counts[0]) if len(values) == 1 else None

    @cached_property
    def counts(self) -> np.ndarray:
        return np.full(len(self.values), self.values.shape[1])

    @cached_property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.values))

    def quantile(self, q: float | np.ndarray) -> np.ndarray:
        """The (n,) quantiles, without interpolation. `q` may differ from row to row."""
        if self._shared_count is not None and not isinstance(q, np.ndarray):
            return self.values[:, int(q * (self._shared_count - 0.5))].copy()
        return self.values[self.rows, (q * (self.counts - 0.5)).astype(np.intp)]

    def share_below(self, limits: np.ndarray) -> np.ndarray:
        """The share of each row's valid values that lie below its one of the (..., n) `limits`."""
        below = (self.values < limits[..., None].astype(self.values.dtype)).sum(-1)
        if self._shared_count == self.values.shape[1]:
            return below / self._shared_count
        invalid = self.values.shape[1] - self.counts
        return (below - invalid * (limits > 0)) / np.maximum(self.counts, 1)

    def even_quantiles(self, count: int) -> np.ndarray:
        """(n, count) evenly spaced quantiles: a small stand-in for each row that has no invalid values."""
        if self._shared_count is not None:
            return self.values.take(_even_places(count, self._shared_count), 1).astype(np.float64)
        places = np.array([_even_places(count, n_valid) for n_valid in self.counts.tolist()])
        return self.values[self.rows[:, None], places].astype(np.float64)


@lru_cache
def _even_places(count: int, n_valid: int) -> np.ndarray:
    return (np.arange(0.5, count) / count * n_valid).astype(np.intp)


class TwoClasses(NamedTuple):
    lower_mean: np.ndarray
    upper_mean: np.ndarray
    upper_share: np.ndarray


def otsu_classes(ascending: np.ndarray) -> TwoClasses:
    """Split each row of (n, size) ascending, valid values where the between-class variance is greatest.

    This is the criterion of Otsu (1979), and also the exact solution of two-means in one dimension.
    """
    size, rows = ascending.shape[1], np.arange(len(ascending))
    sums, below, above = ascending.cumsum(1), np.arange(1.0, size), np.arange(size - 1.0, 0, -1)
    lower, upper = sums[:, :-1] / below, (sums[:, -1:] - sums[:, :-1]) / above
    best = ((upper - lower) ** 2 * (below * above)).argmax(1)
    return TwoClasses(lower[rows, best], upper[rows, best], 1 - (best + 1) / size)


class ClassSeparation(NamedTuple):
    gap: np.ndarray  # between the means of the two classes
    separability: np.ndarray  # the gap over the standard deviation within them; 2.7 for Gaussian noise
    upper_share: np.ndarray


def class_separation(values: np.ndarray) -> ClassSeparation:
    """How clearly each image's values fall into the two classes of `otsu_classes`."""
    quantiles = SortedRows(values).even_quantiles(256)
    lower, upper, share = otsu_classes(quantiles)
    gap = upper - lower
    size = quantiles.shape[1]
    variance = ((quantiles - quantiles.sum(1, keepdims=True) / size) ** 2).sum(1) / size
    within_variance = np.maximum(variance - share * (1 - share) * gap**2, TINY)
    return ClassSeparation(gap, gap / np.sqrt(within_variance + 1), share)
