"""Frames, fill, scale bars and hot pixels are excluded, and do not affect the rest of the mask."""

import numpy as np
import pytest
from scipy import ndimage

import gpuseg

from .scenes import CELLS, DISTURBANCES, KINDS, H, W, X, Y, dice, discs, scattered, shoot


@pytest.mark.parametrize("disturbance", DISTURBANCES)
@pytest.mark.parametrize("target", KINDS)
def test_the_rest_of_the_mask_stays_as_it_was(target, disturbance):
    image, kept = DISTURBANCES[disturbance](KINDS[target][0])
    before, after = gpuseg.segment(KINDS[target][0]), gpuseg.segment(image)
    assert after.found == target
    assert dice(after.mask & kept, before.mask & kept) > 0.94
    if disturbance not in ("hot pixels", "scale bar"):
        assert not after.mask[~kept].any()
        assert after.scene_pixels == pytest.approx(kept.sum(), rel=0.05)


@pytest.mark.parametrize("turn", [np.flipud, lambda x: x.swapaxes(0, 1), lambda x: x[1:]])
@pytest.mark.parametrize("target", KINDS)
def test_a_flip_a_transposition_or_a_crop_keeps_the_mask(target, turn):
    image = KINDS[target][0]
    assert dice(gpuseg.segment(turn(image)).mask, turn(gpuseg.segment(image).mask)) > 0.94


@pytest.mark.parametrize("disturbance", ["scale bar", "hot pixels"])
def test_a_scale_bar_or_hot_pixel_adds_no_object(device, disturbance):
    image = DISTURBANCES[disturbance](KINDS["cells"][0])[0]
    crop = np.s_[:] if device == "cpu" else np.s_[-170:, -260:]
    mask = gpuseg.segment(image[crop], "cells", device=device).mask
    assert mask.any() and not mask[~ndimage.binary_dilation(CELLS, iterations=2)[crop]].any()


@pytest.mark.parametrize("disturbance", DISTURBANCES)
def test_an_empty_scene_stays_empty(disturbance):
    assert not gpuseg.segment(DISTURBANCES[disturbance](shoot(discs(), 60, 0))[0]).mask.any()


@pytest.mark.parametrize(("fill", "dtype"), [(0, np.uint16), (-9999, np.float32), (-3.4e38, np.float32)])
def test_a_no_data_value_of_any_shape_marks_missing_pixels(fill, dtype):
    collar = (X + 40 * np.sin(Y / 20) < 70) | discs((0, 300, 60))
    image = np.where(collar, fill, KINDS["cells"][0] + 3000.0).astype(dtype)
    result = gpuseg.segment(image)
    assert dice(result.mask, CELLS & ~collar) > 0.95 and result.scene_pixels == (~collar).sum()


def test_a_dish_with_colonies_is_a_field_but_a_body_with_a_bone_is_an_object():
    dish, body = discs((150, 200, 140)), np.hypot((Y - 150) / 100, (X - 200) / 150) < 1
    colonies = scattered(70, 5) & discs((150, 200, 125))
    assert dice(gpuseg.segment(shoot(dish, 30, 140) + np.uint8(70) * colonies).mask, colonies) > 0.9
    bone = discs((200, 200, 14))
    assert dice(gpuseg.segment(shoot(body, 20, 120) + np.uint8(110) * bone).mask, body) > 0.98


@pytest.mark.parametrize("truth", [X < W // 3, (abs(Y - H / 2) < 130) & (abs(X - W / 2) < 180)])
@pytest.mark.parametrize("noise", [0, 3])
def test_the_background_around_one_plain_object_is_no_frame(truth, noise):
    result = gpuseg.adaptive_kmeans(shoot(truth, 40, 200, noise=noise), foreground="bright")
    assert dice(result.mask, truth) > 0.99


def test_a_round_object_cut_out_on_white_is_no_field_of_view():
    truth = discs((150, 200, 110))
    image = np.where(truth[..., None], KINDS["subject"][0], np.uint8(255))
    assert dice(gpuseg.segment(image).mask, truth) > 0.97
