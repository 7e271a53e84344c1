"""Quantiles, resizing and enlarged masks, which several methods build on, against NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from gpuseg.backends import backend_named, choose
from gpuseg.operations.contrast import ContrastStretch, quantiles
from gpuseg.operations.resampling import average, bilinear_mask, nearest

SHARES = 0.0, 0.001, 0.25, 0.5, 0.999, 1.0


@pytest.fixture
def backend(device):
    chosen = backend_named(choose(device, 0, "grey").device)
    with chosen.current():
        yield chosen


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_quantiles_are_numpys_at_any_sign_and_scale(backend, dtype):
    planes = (noise(3, 2, 17, 18) * 10 ** (8 * noise(3, 2, 17, 18)[::-1])).astype(dtype)
    planes[1] = np.rint(noise(2, 17, 18))
    valid = noise(3, 17, 18) > -1
    valid[2] = False
    found = backend.get(quantiles(backend, backend.put(planes), backend.put(valid), SHARES))
    for image in 0, 1:
        assert_array_equal(
            found[image], np.quantile(planes[image][:, valid[image]], SHARES, method="nearest")
        )
    assert not found[2].any()


@pytest.mark.parametrize(("size", "median"), [(2, 0), (4, 2), (6, 2)])
def test_a_rank_halfway_goes_to_the_even_side(backend, size, median):
    planes = backend.put(np.arange(size, dtype=np.float32).reshape(1, 1, 1, size))
    assert backend.get(quantiles(backend, planes, None, (0.5,))) == median


def test_a_stretch_between_equal_quantiles_takes_the_valid_extremes(backend):
    planes, valid = np.full((2, 1, 30, 80), 5, np.float32), np.ones((2, 30, 80), bool)
    planes[:, 0, 0, 0], valid[:, 0, 0] = 99, False
    planes[0, 0, 7, 7] = 3
    stretch = ContrastStretch(backend, backend.put(planes), backend.put(valid))
    assert backend.get(stretch.is_uniform).tolist() == [False, True]
    assert backend.get(stretch.limits).tolist() == [[3, 5], [5, 5]]


@pytest.mark.parametrize("shape", [(3, 4), (7, 10), (9, 23), (1, 1)])
@pytest.mark.parametrize(("dtype", "error"), [("u2", 0.51), ("f4", 0.01)])
def test_average_is_the_mean_of_the_area_covered(backend, shape, dtype, error):
    pixels = np.random.default_rng(0).integers(0, 65536, (2, 7, 10, 3)).astype(dtype)
    fine = pixels.repeat(shape[0], 1).repeat(shape[1], 2).reshape(2, shape[0], 7, shape[1], 10, 3)
    found = backend.get(average(backend, backend.put(pixels), shape, pixels.dtype))
    assert_allclose(found, fine.mean((2, 4), float), rtol=1e-6, atol=error)


@pytest.mark.parametrize("value", [0.1, 3e38])
def test_average_keeps_an_even_area_exactly(backend, value):
    pixels = np.full((1, 11, 13, 1), value, np.float32)
    assert (backend.get(average(backend, backend.put(pixels), (3, 7), pixels.dtype)) == pixels.max()).all()


@pytest.mark.parametrize(("size", "count"), [(6, 9), (10, 3), (14, 1001), (6000, 3000), (5, 5)])
def test_nearest_takes_the_pixel_under_each_centre(backend, size, count):
    masks = noise(1, 2, size) > 0
    under = (2 * np.arange(count) + 1) * size // (2 * count)
    assert_array_equal(backend.get(nearest(backend, backend.put(masks), (2, count))), masks[..., under])


def test_enlarged_masks_follow_the_interpolated_planes(backend):
    planes = (0.5 + ndimage.gaussian_filter(noise(1, 5, 40), (0, 2, 4))).astype(np.float32)
    fine = ndimage.zoom(planes, (1, 3, 7), order=1, mode="nearest", grid_mode=True)
    within = noise(*fine.shape) > -1
    masks = bilinear_mask(backend, backend.put(planes), fine.shape[1:], backend.put(within))
    assert 0.1 < (fine > 0.5).mean() < 0.9
    assert_array_equal(backend.get(masks), (fine > 0.5) & within)
