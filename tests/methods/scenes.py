"""Drawn scenes with their true masks, and disturbances, such as frames and scale bars, to draw on them."""

import cv2
import numpy as np
from scipy import ndimage

H, W = 300, 400
Y, X = np.mgrid[:H, :W]
SOIL, LEAF = (130, 100, 75), (70, 140, 50)


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def discs(*circles, shape=(H, W)):
    """A mask of discs, each given as (y, x, radius)."""
    mask = np.zeros(shape, bool)
    rows, columns = np.indices(shape)
    for y, x, radius in circles:
        mask |= (rows - y) ** 2 + (columns - x) ** 2 <= radius**2
    return mask


def scattered(count, radius, seed=0):
    """A mask of `count` discs at random places, with radii within about 20% of `radius`."""
    random = np.random.default_rng(seed)
    places = random.integers((15, 15, radius * 0.8), (H - 15, W - 15, radius * 1.2 + 1), (count, 3))
    return discs(*places)


def shoot(truth, background, foreground, light=1.0, noise=3.0):
    """Simulate an 8-bit photograph of a mask.

    `background` and `foreground` are grey levels or RGB colours. `light` is a factor or an (H, W) array of
    them, and `noise` is the standard deviation of the Gaussian noise that is added.
    """
    if np.ndim(background) or np.ndim(foreground):
        truth, light = truth[..., None], np.asarray(light)[..., None]
    clean = np.where(truth, foreground, background) * light
    return np.random.default_rng(0).normal(clean, noise).round().clip(0, 255).astype(np.uint8)


def clods(depth=0.12, seed=1):
    """An (H, W) texture like that of soil, for `light`: factors around 1 with standard deviation `depth`."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(H, W)), 2)
    return 1 + depth * field / field.std()


def lettering(text, left, base, size=0.6, thickness=1, shape=(H, W)):
    canvas = np.zeros(shape, np.uint8)
    cv2.putText(canvas, text, (left, base), cv2.FONT_HERSHEY_SIMPLEX, size, 255, thickness)
    return canvas > 127


def prose(first=30):
    """A mask of lines of text, the first of which has its baseline on row `first`."""
    lines = [lettering("the quick brown fox jumps over", 20, y, 0.7, 2) for y in range(first, H - 10, 34)]
    return np.any(lines, 0)


def strands(count=6, width=3):
    """A mask of thin curves that run from top to bottom, like roots or vessels."""
    random, canvas = np.random.default_rng(2), np.zeros((H, W), np.uint8)
    for start in np.linspace(40, W - 40, count):
        steps = np.c_[random.normal(0, 0.5, 50).cumsum(), np.full(50, 6)]
        cv2.polylines(
            canvas, [(steps.cumsum(0) + np.array([start, 0])).astype(np.int32)], False, 1, width - 1
        )
    return canvas > 0


def field(truth):
    """A photograph of green plants on soil."""
    return shoot(truth, SOIL, LEAF, clods())


CELLS, BEADS, PLANTS, FRUIT = (
    scattered(30, 9),
    scattered(7, 34, 3),
    scattered(25, 14, 4),
    scattered(14, 13, 5),
)
FLOWER = discs((150, 200, 60), (110, 160, 35), (190, 245, 35))
# For each target: a picture of it, and its mask.
KINDS = {
    "vegetation": (field(PLANTS), PLANTS),
    "ink": (shoot(prose(), (235, 225, 200), (40, 35, 45), 0.6 + 0.4 * X / W), prose()),
    "cells": (shoot(CELLS, 12, 60, noise=2), CELLS),
    "stain": (shoot(scattered(150, 6), (225, 160, 200), (90, 50, 140), clods(0.06)), scattered(150, 6)),
    "particles": (shoot(BEADS, 170, 60, 1 - 0.3 * Y / H, 6), BEADS),
    "lines": (shoot(strands(), 130, 112, noise=5), strands()),
    "red": (shoot(FRUIT, (70, 120, 60), (200, 40, 30), clods()), FRUIT),
    "subject": (shoot(FLOWER, (70, 110, 60), (230, 200, 40), clods()), FLOWER),
}


def _paint(image, where, level):
    return np.where(where[..., None] if image.ndim == 3 else where, np.uint8(level), image), ~where


def _frame(width, level):
    return lambda image: _paint(image, np.minimum.reduce([Y, X, H - 1 - Y, W - 1 - X]) < width, level)


def _banner(image):
    image, kept = _paint(image, Y >= H - 36, 0)
    return _paint(image, lettering("10.0 kV   WD 8.5 mm   x20000  SE", 8, H - 12), 255)[0], kept


def _scale_bar(image):
    bar = (abs(Y - (H - 16)) <= 3) & (abs(X - (W - 70)) <= 45)
    return _paint(image, bar | lettering("20 um", W - 100, H - 26), 255)


def _hot_pixels(image):
    return _paint(image, (Y % 61 == 20) & (X % 83 == 30), 255)


# Each gives the new picture, and which of its pixels still show the scene.
DISTURBANCES = {
    "thin black frame": _frame(1, 0),
    "thin white frame": _frame(1, 255),
    "wide grey frame": _frame(20, 110),
    "fill in the corners": lambda image: _paint(image, (X + 3 * Y < 200) | (X + 3 * Y > 1100), 0),
    "round field": lambda image: _paint(image, ~discs((H / 2, W / 2, 148)), 0),
    "banner": _banner,
    "scale bar": _scale_bar,
    "hot pixels": _hot_pixels,
}
