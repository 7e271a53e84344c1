"""Choose the number of clusters for k="auto", from how the error falls as k grows. The rule is gpuseg's own.

Splitting a smooth spread of grey levels more finely lowers the squared error as k^-2, and that of colours
more slowly. Only a k that separates real classes lowers it faster. Such a k is a *knee* of the error curve.
"""

import numpy as np

MAX_K = 8
MAX_TRIED_K = MAX_K + 1  # a knee shows only in comparison with the next k
KNEE_EXPONENT = 3.0  # at a knee, the error falls faster than k to the minus this
PENALTY_EXPONENT = 2.2  # a little faster than a smooth spread's error falls
# Errors below this share of the variance count as equal. It is detail of about 1/200 of the range, such as
# rounding.
NEGLIGIBLE_ERROR = 3e-4


def choose_k(errors: np.ndarray) -> np.ndarray:
    """Each image's k, from its (n, MAX_TRIED_K) least squared errors with 1, 2, 3, ... clusters.

    It is the larger of two. One is the last knee: a k at which the error falls faster than k^-3, and twice as
    fast as at the next k. The other is the k with the least error * k^2.2. Most photographs have no knee.
    """
    log_k = np.log(np.arange(1, MAX_TRIED_K + 1))
    with np.errstate(all="ignore"):
        relative = np.nan_to_num(errors / errors[:, :1], posinf=0).clip(0, 1)
    log_error = np.log(np.minimum.accumulate(relative, 1) + NEGLIGIBLE_ERROR)
    slopes = -np.diff(log_error) / np.diff(log_k)
    is_knee = (slopes[:, :-1] > KNEE_EXPONENT) & (slopes[:, :-1] > 2 * slopes[:, 1:])
    least_penalised = (log_error + PENALTY_EXPONENT * log_k)[:, 1:-1].argmin(1) + 2
    return np.maximum(least_penalised, np.where(is_knee, np.arange(2, MAX_TRIED_K), 0).max(1))
