"""How likely a learned model's mask is to be wrong, from 0 to 1. The symptoms are gpuseg's own.

A classifier is often sure of itself on an image unlike its examples, so its memberships alone would not do.
The weights are those of a logistic regression, rounded. The baseline leans towards doubt, since a wrong mask
that passes costs more than a right one that is looked at.
"""

import numpy as np

from ...core.solution import Assessment
from ...kernels.learning.features import MEDIAN
from ...kernels.learning.network import ERROR_SCALE, ERRORS, FOREGROUND, VALID
from .projection import Projection

BASELINE = -0.2
WEIGHTS = {"uncertainty": 1.0, "share": 3.0, "median": 2.0}


def symptoms(
    counts: np.ndarray, statistics: np.ndarray, projection: Projection, usual_shares: tuple[float, float]
) -> dict[str, np.ndarray]:
    """From each image's `counts` of `kernels.learning.network`, and its `Projection.statistics`."""
    valid = counts[:, VALID].clip(1)
    share, errors = counts[:, FOREGROUND] / valid, counts[:, ERRORS] / ERROR_SCALE / valid
    floor = 0.05 * usual_shares[1] + 1e-4  # so that an empty mask has a logarithm
    return {
        # The pixels that the memberships expect to be wrong, beside the size of the mask.
        "uncertainty": np.log(errors / (share + floor) + 0.01),
        # How far the mask's size, and the image's brightness, lie from those of the examples.
        "share": abs(np.log((share + floor) / (share.clip(*usual_shares) + floor))),
        "median": np.log1p(abs(statistics[:, MEDIAN] - projection.usual_median) / projection.usual_range),
    }


def of_classifier(
    counts: np.ndarray, statistics: np.ndarray, projection: Projection, usual_shares: tuple[float, float]
) -> np.ndarray:
    found = symptoms(counts, statistics, projection, usual_shares)
    return 1 / (1 + np.exp(-BASELINE - sum(WEIGHTS[name] * found[name] for name in WEIGHTS)))


def bounded(assessment: Assessment, expected_dice: float) -> Assessment:
    """A model that failed on its own examples is doubted everywhere: by at least 0.5 at a Dice of 0.5."""
    least = np.interp(expected_dice, (0.35, 0.65), (1, 0))
    return assessment._replace(doubt=np.asarray(np.maximum(assessment.doubt, least)))
