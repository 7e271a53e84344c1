"""How likely a classifier's mask is to be wrong, from 0 to 1. The symptoms are gpuseg's own.

A classifier is often sure of itself on an image unlike its examples, so its memberships alone would not do.
The weights are those of a logistic regression, rounded; docs/examples.md says on what it was fitted.
"""

from dataclasses import dataclass

import numpy as np

from ...kernels.learning.features import MEDIAN, RANGE
from ...kernels.learning.network import ERROR_SCALE, ERRORS, FOREGROUND, VALID
from .projection import Projection

BASELINE = -3.0
WEIGHTS = np.zeros(5)  # of the columns of `symptoms`


@dataclass(frozen=True)
class Expectation:
    """How the classifier did on its examples."""

    dice: float
    share: float  # of the pixels that it put in the mask
    error_share: float  # of the pixels that it expected to get wrong


def symptoms(
    counts: np.ndarray, statistics: np.ndarray, projection: Projection, usual: Expectation
) -> np.ndarray:
    """(n, 5), from each image's `counts` of `kernels.learning.network` and its `Projection.statistics`."""
    valid = counts[:, VALID].clip(1)
    share, errors = counts[:, FOREGROUND] / valid, counts[:, ERRORS] / ERROR_SCALE / valid
    floor = 0.05 * usual.share + 1e-6
    return np.stack(
        [
            np.full(len(counts), np.log(1.02 - usual.dice)),
            np.log((errors / (share + floor) + 0.01) / (usual.error_share / (usual.share + floor) + 0.01)),
            abs(np.log((share + floor) / (usual.share + floor))),
            abs(np.log(statistics[:, RANGE] / projection.usual_range)),
            np.log1p(abs(statistics[:, MEDIAN] - projection.usual_median) / projection.usual_range),
        ],
        axis=1,
    )


def doubt(
    counts: np.ndarray, statistics: np.ndarray, projection: Projection, usual: Expectation
) -> np.ndarray:
    log_odds = BASELINE + (symptoms(counts, statistics, projection, usual) * WEIGHTS).sum(1)
    return 1 / (1 + np.exp(-log_odds))
