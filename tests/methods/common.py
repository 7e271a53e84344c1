"""Small seeded images, and the assertions that several files share."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg

FIELDS = "labels", "mask", "centers", "k", "n_iter", "converged"
RED, GREEN, BLUE = (200, 40, 30), (60, 170, 50), (20, 30, 110)
METHODS = {
    "threshold": gpuseg.threshold,
    "kmeans": partial(gpuseg.kmeans, k=3),
    "fcm": partial(gpuseg.fcm, k=3),
}
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def greys(seed=0, shape=(14, 15), dtype=np.uint8):
    """Noise around three grey levels. Floats run from 0 to 1; integers fill their type, up to 32 bits."""
    rng = np.random.default_rng(seed)
    levels = rng.normal(rng.choice([0.2, 0.5, 0.8], shape), 0.08).clip(0, 1)
    return in_type(levels, dtype)


def colours(seed=0, shape=(14, 15), dtype=np.uint8):
    rng = np.random.default_rng(seed)
    return in_type(rng.normal(rng.choice([RED, GREEN, BLUE], shape), 14).clip(0, 255) / 255, dtype)


def in_type(unit, dtype):
    """Scale values from 0 to 1 to the range of `dtype`."""
    if np.dtype(dtype).kind == "f":
        return unit.astype(dtype)
    low, high = max(np.iinfo(dtype).min, -(2**31)), min(np.iinfo(dtype).max, 2**32 - 1)
    return np.rint(low + unit * (high - low)).astype(dtype)


def assert_same(result, expected):
    for name in FIELDS:
        assert_array_equal(getattr(result, name), getattr(expected, name), name, strict=True)


def assert_fixed_point(image, result):
    """Grey K-means has converged: each pixel has its nearest centre, which is the mean of its pixels."""
    levels, centres = image.astype(np.longdouble), result.centers
    assert result.converged and (centres[1:] > centres[:-1]).all()
    thresholds = centres[:-1].astype(np.longdouble) / 2 + centres[1:] / 2
    assert_array_equal(result.labels, np.searchsorted(thresholds, levels))
    # Dividing first keeps the sum finite for the largest floats.
    means = [float((levels[result.labels == j] / 2**30).mean()) * 2**30 for j in range(len(centres))]
    assert_allclose(centres, means, rtol=1e-10)
