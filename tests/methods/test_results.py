"""What a result computes on request."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuseg

from .common import BLUE, GREEN, RED, assert_same, colours, greys


@pytest.mark.parametrize("make", [greys, colours])
def test_memberships_of_a_batch(device, make):
    images, roi = make(shape=(2, 1, 6, 7)), greys(1, (6, 7)) > 80
    result = gpuseg.fcm(images, 3, roi=roi, device=device)
    u = result.memberships()
    assert (u.shape, u.dtype) == ((2, 1, 3, 6, 7), np.float32)
    assert_allclose(u.sum(2), np.broadcast_to(roi, (2, 1, 6, 7)), atol=1e-6)
    assert_array_equal(result[-1][0].memberships(), u[1, 0])


@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 3)])
def test_memberships_with_clusters_missing(device, shape):
    image = np.full(shape, 7, np.uint8)
    assert_allclose(gpuseg.fcm(image, 3, device=device).memberships()[:, 0, 0], [1, 0, 0], atol=1e-6)
    assert not gpuseg.fcm(image, 3, roi=np.zeros((5, 6)), device=device).memberships().any()


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4"])
def test_quantized_grey(device, dtype):
    images = greys(shape=(2, 6, 7), dtype=dtype)
    result = gpuseg.kmeans(images, 3, device=device)
    quantized = result.quantized()
    assert quantized.dtype == images.dtype.newbyteorder("=")
    assert_allclose(quantized[1], result.centers[1][result.labels[1]], atol=1e-6 if dtype == "f4" else 0.5)


def test_quantized_keeps_the_ends_of_a_type(device):
    for image in (np.array([[0, 2**64 - 1]], np.uint64), np.array([[False, True]])):
        assert_allclose(gpuseg.kmeans(image, device=device).quantized().astype(float), image.astype(float))


@pytest.mark.parametrize(("space", "dtype"), [("lab", "u1"), ("ab", "u1"), ("rgb", "u1"), ("lab", "f4")])
def test_quantized_gives_few_colours_back(device, space, dtype):
    image = np.array([RED, GREEN, BLUE, (255, 255, 255), (0, 255, 255)], dtype)[
        np.arange(30).reshape(5, 6) % 5
    ]
    quantized = gpuseg.kmeans(image, 5, color_space=space, device=device).quantized()
    assert quantized.dtype == image.dtype
    assert_allclose(quantized.astype(float), image, atol=3)


@pytest.mark.parametrize("make", [greys, colours])
def test_overlay_and_cutout(device, make):
    images = make(shape=(2, 6, 7))
    rgb = images if make is colours else np.stack([images] * 3, -1)
    result = gpuseg.threshold(images, device=device)
    overlay, cutout = result.overlay(), result.cutout()
    assert overlay.dtype == cutout.dtype == np.uint8
    assert_array_equal(overlay[result.mask], rgb[result.mask])
    assert (overlay != rgb).any(-1)[~result.mask & (rgb % 255).any(-1)].all()
    assert_array_equal(cutout[..., :3][result.mask], rgb[result.mask])
    assert_array_equal(cutout[..., 3] >= 128, result.mask)


@pytest.mark.parametrize("width", [64, 2600, 8000])
def test_a_cutout_has_a_soft_edge_without_a_fringe(width):
    y, x = np.ogrid[:64, :width]
    distance = np.hypot(y - 32, x - 10)  # The disc runs off the picture's left side.
    image = np.where((distance < 25)[..., None], (250, 200, 0), (0, 0, 90)).astype(np.uint8)
    result = gpuseg.threshold(image, roi=np.broadcast_to(y < 50, distance.shape))
    cutout, radius = result.cutout(), 1 + width // 2500
    alpha = cutout[..., 3]
    assert_array_equal(alpha >= 128, result.mask)
    assert (alpha[:45][distance[:45] < 25 - 1.5 * radius] == 255).all()
    assert not alpha[distance > 25 + 1.5 * radius].any() and not alpha[50:].any()
    assert ((alpha[32] > 0) & (alpha[32] < 255)).sum() == 2 * radius
    assert (cutout[..., :3][alpha > 0] == (250, 200, 0)).all()


def test_a_cutout_of_floats_is_visible(device):
    image = greys(dtype="f4") * 1e-3
    image[0] = np.nan
    image[1, :3] = np.finfo(np.float32).min
    cutout = gpuseg.threshold(image, device=device).cutout()
    assert len(np.unique(cutout[..., 0])) > 100 and not cutout[0, :, 3].any()


@pytest.mark.parametrize(("dtype", "white"), [("f4", 1), ("u2", 65535)])
def test_a_cutout_keeps_the_colours_of_any_type(device, dtype, white):
    image = colours() // 2 + np.uint8(60)
    cutout = gpuseg.threshold((image * (white / 255)).astype(dtype), device=device).cutout()
    own = (cutout[..., 3] == 0) | (cutout[..., 3] >= 128)
    assert_allclose(cutout[..., :3][own].astype(int), image[own], atol=1)


def test_a_result_survives_pickling(device):
    result = gpuseg.fcm(greys(), 3, device=device)
    copy = pickle.loads(pickle.dumps(result))
    assert_same(copy, result)
    assert_array_equal(copy.memberships(), result.memberships())
    assert_array_equal(copy.quantized(), result.quantized())


def test_what_a_result_cannot_give():
    result = gpuseg.kmeans(greys(), 3)
    assert repr(result) == "<Segmentation of 14 x 15 by kmeans, k=3>"
    with pytest.raises(ValueError, match="fcm"):
        result.memberships()
    with pytest.raises(TypeError, match="single image"):
        result[0]


def test_a_notebook_shows_the_first_overlays():
    from imagecodecs import png_decode

    stack = np.random.default_rng(0).integers(0, 4096, (11, 20, 30), dtype=np.uint16)
    result = gpuseg.kmeans(stack, 3)
    sheet = png_decode(result._repr_png_())
    assert sheet.shape == (2 * 22, 4 * 32, 3)
    assert (sheet[1:21, 33:63] == result[1].overlay()).all()
    assert png_decode(gpuseg.threshold(stack, volume=True)._repr_png_()).shape == (22, 32, 3)
