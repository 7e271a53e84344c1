"""Statistics of sampled values. Arrays have a row for each image, and NaN marks an invalid value."""

from typing import Any, NamedTuple

import numpy as np

TINY = 1e-12  # added to a denominator that may be 0


def ramp(value: Any, start: float, end: float) -> Any:
    """A soft comparison: 0 at `start`, 1 at `end`, linear between them and constant beyond. NaN gives 0.

    If `end` is below `start`, the ramp falls, and so tests for a small value.
    """
    return np.fmin(np.fmax((value - start) / (end - start), 0), 1)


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
        self.values = np.sort(values.reshape(len(values), -1))
        self.counts = np.full(len(values), self.values.shape[1])
        self.rows = np.arange(len(values))
        if np.isnan(self.values[:, -1]).any():
            invalid = np.isnan(self.values)
            self.counts -= invalid.sum(1)
            self.values[invalid] = 0

    def quantile(self, q: float | np.ndarray) -> np.ndarray:
        """The (n,) quantiles, without interpolation. `q` may differ from row to row."""
        return self.values[self.rows, (q * (self.counts - 0.5)).astype(np.intp)]

    def share_below(self, limits: np.ndarray) -> np.ndarray:
        """The share of each row's valid values that lie below its one of the (n,) `limits`."""
        below = np.count_nonzero(self.values < limits[:, None].astype(self.values.dtype), axis=1)
        invalid = self.values.shape[1] - self.counts
        return (below - invalid * (limits > 0)) / np.maximum(self.counts, 1)

    def even_quantiles(self, count: int) -> np.ndarray:
        """(n, count) evenly spaced quantiles: a small stand-in for each row that has no invalid values."""
        places = (np.arange(0.5, count) / count * self.counts[:, None]).astype(np.intp)
        return self.values[self.rows[:, None], places].astype(np.float64)


class TwoClasses(NamedTuple):
    lower_mean: np.ndarray
    upper_mean: np.ndarray
    upper_share: np.ndarray


def otsu_classes(ascending: np.ndarray) -> TwoClasses:
    """Split each row of (n, size) ascending, valid values where the between-class variance is greatest.

    This is the criterion of Otsu (1979), and also the exact solution of two-means in one dimension.
    """
    size, rows = ascending.shape[1], np.arange(len(ascending))
    sums, below = ascending.cumsum(1), np.arange(1, size)
    lower, upper = sums[:, :-1] / below, (sums[:, -1:] - sums[:, :-1]) / below[::-1]
    best = ((upper - lower) ** 2 * (below * below[::-1])).argmax(1)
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
    within_variance = np.maximum(quantiles.var(1) - share * (1 - share) * gap**2, TINY)
    return ClassSeparation(gap, gap / np.sqrt(within_variance + 1), share)
