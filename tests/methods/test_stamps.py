"""Boxed scale bars, time stamps and the blurred rim of a field of view are not part of the scene."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

import gpuseg

H, W = 300, 400
Y, X = np.mgrid[:H, :W]


def discs(background, level):
    random = np.random.default_rng(0)
    seeds = np.zeros((H, W), bool)
    seeds[random.integers(60, H - 70, 14), random.integers(90, W - 90, 14)] = True
    truth = ndimage.distance_transform_edt(~seeds) < 9
    return random.normal(np.where(truth, level, background), 3).clip(0, 255).astype(np.uint8), truth


def stamped(image, text, place, ink, box=None):
    draw = ImageDraw.Draw(picture := Image.fromarray(image))
    x, y = place
    if box is not None:
        draw.rectangle((x - 20, y - 4, x + 70, y + 32), box)
        draw.rectangle((x - 12, y + 22, x + 62, y + 26), ink)
    draw.text(place, text, ink, font_size=17, stroke_width=0.5)
    return np.array(picture)


def assert_finds(image, truth, device):
    assert gpuseg.metrics.dice(mask := gpuseg.segment(image, device=device).mask, truth) > 0.9
    assert not (mask & ~ndimage.binary_dilation(truth, iterations=3)).any()


@pytest.mark.parametrize(
    ("background", "level", "box"), [(30, 150, 255), (30, 255, 255), (180, 70, 0), (180, 70, 255)]
)
def test_a_scale_bar_in_a_box_is_left_out(device, background, level, box):
    image, truth = discs(background, level)
    assert_finds(stamped(image, "50 um", (310, 258), 255 - box, box), truth, device)


@pytest.mark.parametrize("place", [(10, 8), (240, 270)])
def test_a_time_stamp_is_left_out(device, place):
    image, truth = discs(30, 140)
    assert_finds(stamped(image, "2024/06/09 14:05", place, 255), truth, device)


def test_lettering_that_is_all_there_is_stays():
    image = stamped(discs(30, 30)[0], "2024/06/09 14:05", (10, 8), 255)
    result = gpuseg.segment(image)
    assert result.scene_pixels == image.size and result.mask[image > 200].all()


def test_bright_objects_in_a_margin_stay():
    image, _ = discs(30, 140)
    image[250:285, 20:110], image[262:272, 55:75] = 255, 30
    assert gpuseg.segment(image, "particles").mask[image == 255].mean() > 0.95
    image, _ = discs(30, 140)
    image[row := np.hypot(Y - 20, X % 20 - 10) < 7] = 255
    assert gpuseg.segment(image, "cells").mask[row].mean() > 0.95


@pytest.mark.parametrize("blur", [6, 16])
def test_the_soft_edge_of_a_field_of_view_is_left_out(device, blur):
    image, truth = discs(190, 70)
    light = ((160 - np.hypot(Y - H / 2, X - W / 2)) / blur).clip(0, 1)
    assert_finds((image * light).round().astype(np.uint8), truth, device)
