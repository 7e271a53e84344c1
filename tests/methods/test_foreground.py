"""Which clusters become the mask."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg

from .common import BLUE, GREEN, RED, every_method

SCENE = np.zeros((15, 16), int)  # a ground, a ring on it, and a core
SCENE[3:12, 3:13] = 1
SCENE[6:10, 6:11] = 2


@pytest.mark.parametrize("method", [gpuseg.kmeans, gpuseg.fcm])
@pytest.mark.parametrize(
    ("foreground", "parts"),
    [("bright", [1]), ("dark", [2]), ("center", [2]), ("auto", [1, 2]), ("white", [1]), ("#808080", [0])],
)
def test_grey(device, method, foreground, parts):
    image = np.array([120, 240, 10], np.uint8)[SCENE]
    result = method(image, 3, foreground=foreground, device=device)
    assert_array_equal(result.mask, np.isin(SCENE, parts), strict=True)
    assert_array_equal(result.labels, np.array([1, 2, 0])[SCENE])


@pytest.mark.parametrize("space", ["lab", "ab", "rgb", "gray"])
@pytest.mark.parametrize(
    ("foreground", "parts"),
    [("bright", [1]), ("dark", [2]), ("center", [2]), ("auto", [1, 2]), ("green", [1]), ("#c03020", [0])],
)
def test_colour(device, space, foreground, parts):
    image = np.array([RED, GREEN, BLUE], np.uint8)[SCENE]
    result = gpuseg.kmeans(image, 3, color_space=space, foreground=foreground, device=device)
    assert_array_equal(result.mask, np.isin(SCENE, parts), strict=True)


def test_a_colour_takes_its_light_and_its_shade(device):
    image = np.array([(110, 80, 60), (30, 90, 25), (130, 210, 100)], np.uint8)[SCENE]
    assert_array_equal(gpuseg.kmeans(image, 3, foreground="green", device=device).mask, SCENE > 0)


@every_method
@pytest.mark.parametrize("foreground", ["auto", "center"])
def test_each_image_has_its_own_polarity(device, method, foreground):
    image = np.where(SCENE > 0, 200, 30).astype(np.uint8)
    result = method(np.stack([image, 255 - image]), foreground=foreground, device=device)
    assert_array_equal(result.mask, [SCENE > 0] * 2)


@pytest.mark.parametrize("ground", [30, 220])
def test_auto_looks_at_the_edge_of_the_roi(device, ground):
    image = np.pad(np.where(np.pad(np.ones((11, 11)), 1), 120, ground), 3).astype(np.uint8)
    result = gpuseg.threshold(image, roi=image > 0, foreground="auto", device=device)
    assert_array_equal(result.mask, image == 120)
