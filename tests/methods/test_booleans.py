"""A bool whose byte is 255, as in Pillow's 1-bit images, is as true as one whose byte is 1."""

import numpy as np
import pytest
from PIL import Image

import gpuseg
from gpuseg.core.booleans import normalised
from gpuseg.core.inputs import as_batch

RANDOM = np.random.default_rng(0)
CLEAN = RANDOM.random((12, 20)) < 0.7
RAW = (CLEAN * np.uint8(255)).view(bool)
GREY = RANDOM.integers(0, 256, CLEAN.shape, np.uint8)


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


@pytest.fixture(params=["host", "resident"])
def place(request, device):
    """Puts the very bytes of an array where the caller has it."""
    if device == "cpu" or request.param == "host":
        return np.asarray
    cupy = request.getfixturevalue("cuda")
    return lambda array: cupy.asarray(array.view(np.uint8)).view(array.dtype)


def test_only_an_array_that_needs_it_is_copied():
    assert normalised(CLEAN) is CLEAN and normalised(GREY) is GREY
    for raw in RAW, np.asarray(Image.fromarray(CLEAN)):
        np.testing.assert_array_equal(normalised(raw[::-1, ::3]).view(np.uint8), CLEAN[::-1, ::3])
    assert normalised(RAW[:0]).shape == (0, 20)


def test_kernels_are_given_only_zeros_and_ones(device, place):
    from gpuseg.backends import backend_named, choose

    backend, grey, raw = backend_named(choose(device, 0, "grey").device), place(GREY), place(RAW)
    for batch in as_batch(grey, None, raw), as_batch(gpuseg.Picture(grey, valid=raw), None, None):
        valid = batch.load(backend, slice(0, 1)).valid
        np.testing.assert_array_equal(on_host(valid.view(np.uint8))[0], CLEAN.ravel())
    pixels = as_batch(raw, None, None).load(backend, slice(0, 1)).pixels
    np.testing.assert_array_equal(on_host(pixels).ravel(), CLEAN.ravel())


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_raw_roi_gives_the_fit_of_a_clean_one(device, place, dtype):
    grey = GREY.astype(dtype)
    expected = gpuseg.kmeans(grey, 3, roi=CLEAN, device="cpu")
    for result in gpuseg.kmeans([place(grey)] * 2, 3, roi=place(RAW), device=device):
        np.testing.assert_allclose(on_host(result.centers), expected.centers)
        np.testing.assert_array_equal(on_host(result.labels), expected.labels)


def test_a_raw_image_has_the_levels_0_and_1(device, place):
    for result in gpuseg.threshold([place(RAW)] * 2, device=device):
        assert on_host(result.centers).tolist() == [0, 1]
        np.testing.assert_array_equal(on_host(result.mask), CLEAN)
