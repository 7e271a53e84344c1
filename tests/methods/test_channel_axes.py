"""Where `channel_axis="auto"` finds the channels. Stand-ins offer what gpuseg uses of torch and xarray."""

import numpy as np
import pytest

import gpuseg

from .common import assert_same, colours

LAST = colours(shape=(2, 20, 24))
FIRST = np.moveaxis(LAST, -1, 1)


class Wrapped:
    def __init__(self, array, dims=None):
        self.array, self.shape, self.dims = array, array.shape, dims

    def __array__(self, dtype=None, copy=None):
        return self.array


class Tensor(Wrapped):
    __module__ = "torch"


class SubclassOfTensor(Tensor):
    pass


@pytest.mark.parametrize(
    "call",
    [gpuseg.kmeans, gpuseg.segment, gpuseg.fit, gpuseg.enhance, lambda x: gpuseg.threshold([x, x])],
)
@pytest.mark.parametrize("shape", [(4, 3, 16, 16), (1, 4, 16, 16), (2, 3, 5, 16, 16), (2, 5, 3, 16, 16)])
def test_an_array_that_could_be_colour_or_grey_is_refused(call, shape):
    for images in np.zeros(shape), Wrapped(np.zeros(shape), tuple(f"dim_{i}" for i in range(len(shape)))):
        with pytest.raises(ValueError, match=r"channel_axis=[12] .* channel_axis=None"):
            call(images)


def test_on_any_device_the_message_gives_both_ways_out(device):
    images = FIRST if device == "cpu" else __import__("cupy").asarray(FIRST)
    with pytest.raises(ValueError, match="channel_axis=1"):
        gpuseg.threshold(images)
    assert gpuseg.threshold(images, channel_axis=1).mask.shape == (2, 20, 24)
    assert gpuseg.threshold(images, channel_axis=None).mask.shape == FIRST.shape


@pytest.mark.parametrize(
    "images",
    [
        Tensor(FIRST),
        SubclassOfTensor(FIRST),
        Tensor(LAST),
        Wrapped(FIRST, ("time", "band", "y", "x")),
        Wrapped(np.moveaxis(LAST, -1, 0), ("C", "Z", "Y", "X")),
        Wrapped(LAST, ("a", "b", "d", "e")),
    ],
)
def test_tensors_and_named_axes_say_where_the_channels_are(images):
    result = gpuseg.kmeans(images, 3)
    assert_same(result, gpuseg.kmeans(LAST, 3))
    smoothed = gpuseg.smooth(images, 1)
    assert smoothed.shape == images.shape
    assert gpuseg.metrics.mse(images, smoothed) == pytest.approx(
        gpuseg.metrics.mse(LAST, gpuseg.smooth(LAST, 1))
    )
    np.testing.assert_equal(gpuseg.regions(result.mask, images), gpuseg.regions(result.mask, LAST))


def test_a_list_of_single_tensors_is_colour():
    for result, image in zip(gpuseg.kmeans([Tensor(each) for each in FIRST]), LAST, strict=True):
        assert_same(result, gpuseg.kmeans(image))


def test_a_named_axis_may_have_any_length():
    cube = np.random.default_rng(0).random((7, 9, 10))
    assert gpuseg.kmeans(Wrapped(cube, ("bands", "y", "x"))).centers.shape == (2, 7)


@pytest.mark.parametrize(
    "images",
    [
        FIRST[0],
        np.zeros((3, 5, 8, 8)),
        Tensor(FIRST[:, :1]),
        Wrapped(FIRST, ("time", "z", "y", "x")),
        Wrapped(FIRST[..., :3], ("time", "z", "y", "x")),
        gpuseg.Picture(FIRST),
    ],
)
def test_grey_stacks_stay_grey(images):
    assert gpuseg.threshold(images).mask.shape == images.shape


def test_a_tensor_of_three_planes_can_be_a_volume_and_masks_have_no_channels():
    assert gpuseg.threshold(Tensor(FIRST[0]), volume=True).mask.shape == (3, 20, 24)
    assert gpuseg.threshold(FIRST, volume=True).mask.shape == FIRST.shape
    masks = np.ones((2, 3, 5, 8, 8), np.uint8)
    assert gpuseg.metrics.dice(masks, masks).shape == (2, 3, 5)
