"""Turn stored values into real ones with a slope and an intercept, as DICOM and NIfTI ask."""

from typing import Any

import numpy as np


def rescale(
    stored: np.ndarray, limits: np.ndarray, slope: Any, intercept: Any
) -> tuple[np.ndarray, np.ndarray]:
    """`stored * slope + intercept`, and the same of `limits`, the range of what could have been stored.

    The type of the result depends on `limits` and not on the values, so all parts of a file get the same.
    """
    slope, intercept = np.asarray(slope, float), np.asarray(intercept, float)
    if (slope == 1).all() and not intercept.any():
        return stored, limits
    limits = (limits * slope + intercept).ravel()
    dtype: type = np.float32 if stored.itemsize < 4 else np.float64
    if stored.dtype.kind != "f" and not (slope % 1).any() and not (intercept % 1).any():
        # Whole numbers stay integers, because the methods are faster on a histogram of integers.
        dtype = next((t for t in (np.int16, np.int32) if np.abs(limits).max() <= np.iinfo(t).max), np.float64)
    return stored.astype(dtype) * slope.astype(dtype) + intercept.astype(dtype), limits.astype(dtype)
