"""Statistics of (n, size) samples, a row for each image, in which NaN is invalid."""

from typing import Any, NamedTuple

import numpy as np

TINY = 1e-12


def ramp(value: Any, start: float, end: float) -> Any:
    """Soft evidence: 0 up to `start`, and 1 from `end`, which may be the lower."""
    return np.fmin(np.fmax((value - start) / (end - start), 0), 1)


def mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Over the last axis; 0 where nothing has weight. Values of no weight may be NaN."""
    return (np.where(weights > 0, values, 0) * weights).sum(-1) / np.maximum(weights.sum(-1), TINY)


class Classes(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    share: np.ndarray  # of the upper class


class Ranked:
    """Each row in ascending order. A row with no valid value reads as zeros."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = np.sort(values.reshape(len(values), -1))
        self.counts = np.full(len(values), self.values.shape[1])
        self.rows = np.arange(len(values))
        if np.isnan(self.values[:, -1]).any():
            invalid = np.isnan(self.values)
            self.counts -= invalid.sum(1)
            self.values[invalid] = 0

    def at(self, share: Any) -> np.ndarray:
        """A quantile; `share` may differ by the row."""
        return self.values[self.rows, (share * (self.counts - 0.5)).astype(np.intp)]

    def steps(self, count: int) -> np.ndarray:
        """(n, count) quantiles at equal steps, which stand for the whole of each row."""
        places = (np.arange(0.5, count) / count * self.counts[:, None]).astype(np.intp)
        return self.values[self.rows[:, None], places].astype(np.float64)


def two_means(ascending: np.ndarray) -> Classes:
    """The two classes with the least error, of (n, size) ascending values that are all valid."""
    size, rows = ascending.shape[1], np.arange(len(ascending))
    sums, below = ascending.cumsum(1), np.arange(1, size)
    lower, upper = sums[:, :-1] / below, (sums[:, -1:] - sums[:, :-1]) / below[::-1]
    best = ((upper - lower) ** 2 * (below * below[::-1])).argmax(1)
    return Classes(lower[rows, best], upper[rows, best], 1 - (best + 1) / size)
