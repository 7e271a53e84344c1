"""Images that other libraries get wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg

from .common import assert_fixed_point, colours, every_method, greys

FLAT = {
    "black": np.zeros((5, 6), np.uint8),
    "white": np.full((5, 6), 255, np.uint8),
    "half": np.full((5, 6), 0.5, np.float32),
    "one pixel": np.ones((1, 1), np.uint8),
    "colour": np.full((5, 6, 3), (9, 200, 70), np.uint8),
    "float colour": np.full((5, 6, 3), 0.5, np.float32),
}


@every_method
@pytest.mark.parametrize("name", FLAT)
def test_a_flat_image_has_an_empty_mask(device, method, name):
    for foreground in ("bright", "dark", "center", "auto", "white"):
        result = method(FLAT[name], foreground=foreground, device=device)
        assert not result.mask.any() and not result.labels.any()
        assert result.k == 1 and result.converged and np.isfinite(result.centers).all()
    if FLAT[name].ndim == 2:
        assert (result.centers == result.threshold).all() and result.threshold == FLAT[name][0, 0]


@every_method
@pytest.mark.parametrize(
    "pair",
    [
        np.array([17, 18], np.uint8),
        np.array([254, 255], np.uint8),
        np.array([-32768, -32767], np.int16),
        np.array([False, True]),
        np.array([2**53 - 1, 2**53], np.uint64),
        np.array([1, np.nextafter(np.float32(1), 2)], np.float32),
        np.array([np.nextafter(1, 0), 1]),
        np.array([1, np.nextafter(1, 2)]),
        np.array([0, 5e-324]),
        np.array([5e-324, 1e-323]),
        np.array([-1, 1]) * np.finfo(float).max,
    ],
    ids=str,
)
def test_any_two_values_split(device, method, pair):
    truth = np.eye(5, 6, dtype=bool)
    image = pair[truth.astype(int)]
    result = method(image, device=device)
    assert_array_equal(result.mask, truth)
    assert_array_equal(result.labels, truth)
    assert_array_equal(image > result.threshold, truth)
    assert result.k == 2 and set(result.centers.tolist()) == set(pair.tolist())


@pytest.mark.parametrize("method", [gpuseg.kmeans, gpuseg.fcm])
@pytest.mark.parametrize("space", ["lab", "rgb"])
def test_the_nearest_two_colours_split(device, method, space):
    truth = np.eye(5, 6, dtype=bool)
    image = np.array([(3, 250, 17), (3, 250, 18)], np.uint8)[truth.astype(int)]
    result = method(image, 3, color_space=space, device=device)
    assert_array_equal(result.mask, truth)
    assert result.k == 2 and np.isfinite(result.centers).all()


@pytest.mark.large
@every_method
def test_one_white_pixel_among_2_to_the_25(device, method):
    image = np.zeros((1 << 12, 1 << 13), np.uint8)
    image[4000, 77] = 255
    result = method(image, device=device)
    assert result.threshold == 127.5 and result.mask[4000, 77] and np.count_nonzero(result.mask) == 1


@pytest.mark.large
@pytest.mark.parametrize("method", [gpuseg.kmeans, gpuseg.fcm])
def test_one_red_pixel_that_no_sample_holds(device, method):
    image = np.zeros((500, 600, 3), np.uint8)
    image[333, 77, 0] = 255
    assert np.argwhere(method(image, device=device).mask).tolist() == [[333, 77]]


@pytest.mark.large
@pytest.mark.parametrize("method", [gpuseg.threshold, gpuseg.kmeans, gpuseg.fcm])
def test_float32_sums_do_not_drift(device, method):
    image = np.full((2048, 2048), 51, np.float32)
    image[:, 700:] = 201
    assert method(image, device=device).centers.tolist() == [51, 201]


@every_method
@pytest.mark.parametrize("make", [greys, colours])
def test_no_valid_pixel(device, method, make):
    nowhere = np.zeros((14, 15), bool)
    for foreground in ("bright", "dark", "auto", "black"):
        for image, roi in [(make(), nowhere), (make(dtype="f4") * np.float32("nan"), None)]:
            result = method(image, roi=roi, foreground=foreground, device=device)
            assert result.k == 0 and not result.mask.any() and not result.labels.any()
            assert np.isfinite(result.centers).all() and np.isfinite(result.threshold or 0)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_huge_fill_value_is_one_cluster_and_leaves_the_others_exact(device, dtype, sign):
    image = greys(dtype=dtype)
    image[:2] = sign * np.finfo(dtype).max
    others = slice(1, None) if sign < 0 else slice(3)
    assert_fixed_point(image, gpuseg.kmeans(image, 4, device=device))
    assert_array_equal(gpuseg.threshold(image, device=device).mask[:, 0], (np.arange(14) < 2) == (sign > 0))
    for m in (2, 1.5):
        result = gpuseg.fcm(image, 4, m, device=device)
        assert_allclose(result.centers[others], gpuseg.fcm(image[2:], 3, m, device="cpu").centers, atol=1e-4)
        assert_allclose(result.memberships().sum(0), 1, atol=1e-5)


@pytest.mark.parametrize("fill", [-9999, 1e20, -3.4e38])
def test_a_fill_value_among_many_levels_leaves_the_other_fuzzy_centres(device, fill):
    image = greys(shape=(30, 40), dtype="f4")
    image[:2] = fill
    result, alone = gpuseg.fcm(image, 4, device=device), gpuseg.fcm(image[2:], 3, device="cpu")
    assert result.converged
    assert_allclose(result.centers, np.sort([fill, *alone.centers]), rtol=1e-4)
    two = gpuseg.fcm(image, 2, device=device)
    assert_allclose(two.centers, np.sort([fill, image[2:].mean()]), rtol=1e-4)


def test_spatial_memberships_take_floats_whose_range_is_beyond_the_largest(device):
    image = greys(dtype="f4") * 2 - 1
    result = gpuseg.fcm(image * np.float32(3e38), 3, spatial=1, device=device)
    expected = gpuseg.fcm(image, 3, spatial=1, device="cpu")
    assert_array_equal(result.labels, expected.labels)
    assert_allclose(result.centers / 3e38, expected.centers, atol=1e-4)


@pytest.mark.parametrize("space", ["lab", "rgb"])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_huge_fill_value_leaves_colours_apart(device, space, sign):
    image = colours(dtype="f4")
    image[:2] = sign * np.finfo("f4").max
    result = gpuseg.kmeans(image, 4, color_space=space, device=device)
    alone = gpuseg.kmeans(image[2:], 3, color_space=space, device="cpu")
    assert_array_equal(result.labels[2:], alone.labels + (sign < 0))
    assert (result.labels[:2] == (0 if sign < 0 else 3)).all()
    if space == "rgb":
        assert_allclose(result.quantized()[2:], alone.quantized(), atol=1e-4)
        assert_array_equal(result.quantized()[:2], image[:2])
    soft = gpuseg.fcm(image, 4, color_space=space, device=device)
    assert_array_equal(soft.labels, result.labels)
    assert_array_equal(soft.memberships().argmax(0), result.labels)


@every_method
@pytest.mark.parametrize("scale", [1e-100, 1e-30, 1e30, 1e100])
def test_units_do_not_matter(device, method, scale):
    image = greys(dtype="f8")
    result, expected = method(image * scale, device=device), method(image, device="cpu")
    assert_allclose(result.centers / scale, expected.centers, rtol=1e-5)
    assert_array_equal(result.labels, expected.labels)
    if method is not gpuseg.threshold and method.func is gpuseg.fcm:
        assert_allclose(result.memberships(), expected.memberships(), atol=1e-4)


def test_a_faint_signal_on_a_large_offset(device):
    image = greys(dtype="f8")
    assert_array_equal(*(gpuseg.kmeans(x, 3, device=device).labels for x in (image + 1e9, image)))


@pytest.mark.parametrize("method", [gpuseg.threshold, gpuseg.kmeans])
def test_passes_over_floats_agree_with_sorting_them(device, method, monkeypatch):
    images = np.random.default_rng(0).gamma(2, 1, (6, 12, 13))
    images[0, :3], images[1], images[2], images[3, 0] = np.nan, 0.1, np.nan, -3.4e38
    images[4] = np.where(images[4] > 2, 0.2, 0.7)
    expected = method(images, device="cpu")
    monkeypatch.setattr("gpuseg.methods.clustering.grey.MIN_FLOAT_PASS_PIXELS", 1)
    result = method(images, device=device)
    assert result.centers == pytest.approx(expected.centers, rel=1e-13)
    assert result.centers[4].tolist() == [0.2, 0.7]
    assert result.n_iter[0] == expected.n_iter[0]
    for name in ("labels", "k", "converged"):
        assert (getattr(result, name) == getattr(expected, name)).all()
    images[5, 0] = -1.7e308
    assert method(images, device=device).labels[5].sum() == 11 * 13


def test_large_planar_and_backwards_colour():
    image = np.random.default_rng(0).integers(0, 256, (2, 210, 230, 3), dtype=np.uint8)
    expected = gpuseg.threshold(image).mask
    assert (gpuseg.threshold(image[..., ::-1].copy()[..., ::-1]).mask == expected).all()
    assert (gpuseg.threshold(image.transpose(0, 3, 1, 2).copy(), channel_axis=1).mask == expected).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (13, 11), (190, 181)])
@pytest.mark.parametrize("method", [gpuseg.threshold, gpuseg.kmeans])
def test_passes_over_bytes_agree_with_a_histogram(method, shape):
    rng = np.random.default_rng(0)
    palettes = [rng.integers(0, 256, rng.integers(1, 9)) for _ in range(150)]
    palettes += [[0], [255], [0, 255], [254, 255], [0, 1, 2], [0, 2, 6, 8], range(256)]
    images = np.stack([rng.choice(levels, shape) for levels in palettes]).astype(np.uint8)
    result, expected = (method(images, max_iter=n, channel_axis=None, device="cpu") for n in (None, 999))
    for name in ("centers", "labels", "k", "n_iter", "converged"):
        assert (getattr(result, name) == getattr(expected, name)).all()
