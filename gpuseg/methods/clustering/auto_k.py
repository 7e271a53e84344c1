"""Choose the number of clusters from how the error falls with it."""

import numpy as np

MAX_K = 8
MAX_TRIED_K = MAX_K + 1  # a knee shows only from the step after it
# Cutting a smooth spread of greys finer lowers the error as k^-2, and of colours more slowly. Only real
# classes do better.
SMOOTH, KNEE = 2.2, 3.0
NEGLIGIBLE = 3e-4  # of the variance: detail of about 1/200 of the range, such as rounding


def choose(errors: np.ndarray) -> np.ndarray:
    """From each image's least error for 1 to `MAX_TRIED_K` clusters.

    The last k at which the error falls faster than k^-3, and twice as fast as after it. With no such knee,
    as in most photographs, the k with the least error * k^2.2.
    """
    log_k = np.log(np.arange(1, MAX_TRIED_K + 1))
    with np.errstate(all="ignore"):
        shares = np.nan_to_num(errors / errors[:, :1], posinf=0).clip(0, 1)
    logs = np.log(np.minimum.accumulate(shares, 1) + NEGLIGIBLE)
    falls = -np.diff(logs) / np.diff(log_k)
    knees = (falls[:, :-1] > KNEE) & (falls[:, :-1] > 2 * falls[:, 1:])
    smooth = (logs + SMOOTH * log_k)[:, 1:-1].argmin(1) + 2
    return np.maximum(smooth, np.where(knees, np.arange(2, MAX_TRIED_K), 0).max(1))
