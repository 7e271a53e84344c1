"""`enhance` and `smooth`, against SciPy and plain formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import gpuseg

pytestmark = pytest.mark.filterwarnings("error")


def noise(*shape):
    return np.random.default_rng(0).random(shape)


def gaussian(pixels, sigma, axes=(-2, -1)):
    return ndimage.gaussian_filter(pixels.astype(float), sigma, mode="nearest", truncate=3, axes=axes)


@pytest.mark.parametrize(("shape", "sigma"), [((2, 5, 9), 1.3), ((1, 1), 2), ((3, 2), 6), ((2, 1100), 0.7)])
def test_smooth_is_scipys_gaussian(device, shape, sigma):
    pixels = noise(*shape).astype(np.float32)
    assert_allclose(gpuseg.smooth(pixels, sigma, device=device), gaussian(pixels, sigma), atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("u1", 0), (">i2", -100), ("i4", 10**9), ("f8", 1e12), ("f2", 0)]
)
def test_smooth_keeps_type_and_precision(dtype, offset):
    pixels = (noise(9, 11) * 255 + offset).astype(dtype)
    smooth = gpuseg.smooth(pixels, 1.5)
    assert smooth.dtype == pixels.dtype.newbyteorder("=")
    assert_allclose(smooth, gaussian(pixels, 1.5), rtol=0, atol=0.501)
    assert_array_equal(gpuseg.smooth(pixels, 0), pixels)


def test_channels_are_smoothed_apart_wherever_they_are():
    pixels = noise(2, 5, 6, 7)
    assert_allclose(gpuseg.smooth(pixels, 1, channel_axis=1), gaussian(pixels, 1), atol=1e-6)
    first, second = gpuseg.smooth([noise(5, 6, 3), noise(5, 6, 3)], 1)
    assert_allclose([first, second], [gaussian(noise(5, 6, 3), 1, (0, 1))] * 2, atol=1e-6)


def test_invalid_pixels_stay_and_do_not_bleed(device):
    valid = noise(5, 6) > 0.3
    pixels = np.where(valid, 40, 255).astype(np.uint8)
    floats, rgba = np.where(valid, 40, np.nan), np.dstack([pixels] * 3 + [valid * pixels])
    picture, masked = gpuseg.Picture(pixels, valid=valid, pixel_size=(1, 2)), np.ma.array(pixels, mask=~valid)
    for results in (
        gpuseg.smooth([floats, rgba, picture, masked], 1, device=device),
        gpuseg.enhance([floats, rgba, picture, masked], device=device),
    ):
        for result, expected in zip(results, (floats, rgba, pixels, pixels), strict=True):
            assert_array_equal(np.asarray(result), expected)
        assert results[2].valid is valid and results[2].pixel_size == (1, 2)
        assert_array_equal(results[3].mask, ~valid)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("i2", 32767), ("f4", 1)])
def test_enhance_fills_the_range_in_spite_of_a_hot_pixel(device, dtype, white):
    pixels = (40 + 60 * noise(2, 50, 50)).astype(int)
    expected = (pixels - 40) / 59 * white
    pixels[0, 0, 0], expected[0, 0, 0] = 250, white
    result = gpuseg.enhance(pixels.astype(dtype), device=device)
    assert result.dtype == dtype
    assert_allclose(result, expected, atol=0.51 if white > 1 else 1e-6)


def test_enhance_keeps_a_lone_object_and_a_pictures_peak():
    pixels = np.full((400, 400), 100, np.uint16)
    pixels[1, 1] = 110
    assert_array_equal(gpuseg.enhance(gpuseg.Picture(pixels, peak=4095)).pixels, (pixels == 110) * 4095)
    assert_array_equal(gpuseg.enhance(pixels == 110), (pixels == 110) * 255)


def test_gpu_arrays_stay_there(cuda):
    pixels = (noise(4, 5, 3) * 99).astype(np.uint8)
    result = gpuseg.smooth(gpuseg.enhance(cuda.asarray(pixels)), 1)
    assert_array_equal(result.get(), gpuseg.smooth(gpuseg.enhance(pixels), 1))


@pytest.mark.parametrize("sigma", [-1, np.nan, 1e6])
def test_a_bad_sigma_is_named(sigma):
    with pytest.raises(ValueError, match=f"sigma must be .*got {sigma}"):
        gpuseg.smooth(noise(4, 4), sigma)
