"""`threshold(at=...)`."""

import numpy as np
import pytest

import gpuseg


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("?", [0, 1]),
        ("u1", [0, 1, 100, 255]),
        (">i2", [-32768, -501, -500, -499, 0, 32767]),
        ("i8", [-(2**63), -1, 2**53, 2**53 + 1, 2**53 + 2]),
        ("u8", [0, 2**64 - 1]),
        ("f2", [-500, 0.1, 0.7, 65504]),
        ("f4", [-3e38, 0.1, 0.7, 3e38]),
        ("f8", [-500, 0.1, 0.7, 1e300]),
    ],
)
def test_the_comparison_is_exact(dtype, values, device):
    image = np.array([values], dtype)
    for at in (-1e300, -500.5, -500, -0.5, 0, 0.1, 0.7, 255, 2**53 + 1, 1e300):
        result = gpuseg.threshold(image, at=at, device=device)
        assert result.mask[0].tolist() == [value > at for value in image[0].tolist()], at
        assert result.threshold == float(at)


def test_invalid_pixels_are_on_neither_side(device):
    image, roi = np.array([[1, 3, np.nan, 8, 10, 2, 9]]), np.array([[1, 1, 1, 1, 1, 0, 0]])
    dark = gpuseg.threshold(image, at=3, foreground="dark", roi=roi, device=device)
    assert dark.mask[0].tolist() == [1, 1, 0, 0, 0, 0, 0]
    assert dark.labels[0].tolist() == [0, 0, 0, 1, 1, 0, 0]
    assert (dark.centers.tolist(), dark.k, dark.n_iter, dark.foreground_share) == ([2, 9], 2, 0, 0.5)


@pytest.mark.parametrize("volume", [False, True])
def test_a_flat_image_is_all_on_one_side(volume):
    stack = np.uint8([[[9] * 5] * 2, [[1] * 5] * 2])
    result = gpuseg.threshold(stack, at=5, volume=volume)
    np.testing.assert_array_equal(result.mask, stack > 5)
    np.testing.assert_array_equal(result.quantized(), stack)
    assert result.k.tolist() == (2 if volume else [1, 1])


def test_rgb_is_split_on_its_luminance():
    image = np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)
    fitted = gpuseg.threshold(image)
    np.testing.assert_array_equal(gpuseg.threshold(image, at=fitted.threshold).mask, fitted.mask)


@pytest.mark.parametrize(
    "keywords", [{"init": 3}, {"max_iter": 1}, {"tol": 0}, {"foreground": "auto"}, {"at": np.nan}]
)
def test_what_does_not_suit_a_fixed_threshold_is_refused(keywords):
    with pytest.raises(ValueError, match=r"^at (does not go with|must be a finite number,)"):
        gpuseg.threshold([[1, 2]], **{"at": 1} | keywords)
