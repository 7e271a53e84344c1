"""The public names, and errors that give the argument, its limit and the value received."""

import numpy as np
import pytest

import gpuseg

from .common import colours, greys

BAD = [
    ({"k": 1}, "k .* 2 to 255, got 1"),
    ({"k": 256}, "k .* 2 to 255, got 256"),
    ({"k": 2.5}, "k .* whole .* got 2.5"),
    ({"k": "3"}, "k .* whole .* got '3'"),
    ({"m": 1}, "m .* greater than 1, got 1"),
    ({"m": np.inf}, "m .* finite .* got inf"),
    ({"max_iter": 0}, "max_iter .* at least 1, got 0"),
    ({"tol": -1}, "tol .* at least 0, got -1"),
    ({"tol": np.nan}, "tol .* got nan"),
    ({"init": [1, 2, 3]}, r"init .* 2 centres, got shape \(3,\)"),
    ({"init": [1, np.nan]}, "init .* finite .* got .*nan"),
    ({"init": "random"}, "init .* centres, got 'random'"),
    ({"init": [5, 5]}, "init .* 2 different centres, got .*5"),
    ({"init": [1, 2], "images": colours()}, r"init .* \(2, 3\) .* got shape \(2,\)"),
    ({"color_space": "hsv"}, "color_space .* 'lab'.* got 'hsv'"),
    ({"foreground": "brihgt"}, "foreground .* 'bright'.* got 'brihgt'"),
    ({"foreground": None}, "foreground .* got None"),
    ({"foreground": "rgb(300,0,0)"}, "foreground .* got .*300"),
    ({"foreground": "green"}, "foreground .* not RGB, got .*#008000"),
    ({"device": "gpu"}, "device .* 'cuda'.* got 'gpu'"),
    ({"roi": np.ones((3, 3))}, r"roi .* \(14, 15\), got shape \(3, 3\)"),
    ({"roi": "mask.png"}, "roi .* array, got .*mask.png"),
    ({"roi": [None], "images": [greys()] * 2}, "roi .* list of 2, got a list of 1"),
    ({"channel_axis": 3, "images": colours()}, "channel_axis .* -3 to 2, got 3"),
    ({"channel_axis": True, "images": colours()}, "channel_axis .* -3 to 2, got True"),
    ({"channel_axis": -1}, r"images .* channel axis, got shape \(14, 15\)"),
    ({"images": "photo.jpg"}, "images .* 'photo.jpg'.* gpuseg.read"),
    ({"images": ["photo.jpg"]}, "images .* 'photo.jpg'.* gpuseg.read"),
    ({"images": [[1, 2], [3]]}, "images .* equal"),
    ({"images": None}, "images .* got"),
    ({"images": np.zeros(5)}, r"images .* H, W\), got shape \(5,\)"),
    ({"images": np.zeros((0, 5))}, "images .* 1 x 1 pixels, got 0 x 5"),
    ({"images": np.zeros((5, 5), complex)}, "images .* float type, got complex128"),
    ({"images": np.zeros((2, 2, 257)), "channel_axis": 2}, "images .* 256 channels, got 257"),
    ({"images": np.zeros((2, 2, 5)), "channel_axis": 2, "color_space": "ab"}, "'ab' needs 3 channels, got 5"),
]


@pytest.mark.parametrize(("keywords", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_arguments(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gpuseg.fcm(**{"images": greys()} | keywords)


def test_numpy_scalars_are_numbers():
    result = gpuseg.fcm(greys(), np.uint8(3), np.float32(2), max_iter=np.int64(500), tol=np.float32(0.01))
    assert result.k == 3 and result.converged


def test_public_names():
    assert {"Picture", "Segmentation", "fcm", "kmeans", "read", "subject", "threshold"} <= set(gpuseg.__all__)
    assert all(getattr(gpuseg, name).__doc__ for name in gpuseg.__all__)
    assert isinstance(gpuseg.threshold(greys()), gpuseg.Segmentation)
    assert not hasattr(gpuseg, "otsu")
