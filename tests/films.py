"""Synthetic mammograms, drawn in millimetres so that every pixel size shows the same breast."""

from types import SimpleNamespace

import numpy as np
from scipy import ndimage

MASS, CLUSTER = (52, 88), (28, 104)  # The x and y in mm of a mass and of a cluster of calcifications.
# The offset in mm of each calcification from `CLUSTER`.
CALCIFICATIONS = [(0, 0), (1.8, 0.6), (-1.4, 1.6), (0.4, -2), (-2, -1), (1, 2.4)]


def film(pixel=0.2, *, muscle=True, gland=0.0, label=True, breast=True, seed=0):
    """A 150 x 110 mm film with the chest wall on the left: floats from 0 to 1, and the true masks.

    `pixel` is the pixel size in mm, and `gland` the radius in mm of a disc of dense tissue. The flags say
    whether the pectoral muscle, a label and the breast itself are drawn.
    """
    pixel_height, pixel_width = np.broadcast_to(pixel, 2)
    y, x = np.meshgrid(
        (np.arange(round(150 / pixel_height)) + 0.5) * pixel_height,
        (np.arange(round(110 / pixel_width)) + 0.5) * pixel_width,
        indexing="ij",
    )
    depth = (1 - np.hypot(x / 80, (y - 75) / 65)) * 65
    if muscle:
        depth = np.where(y < 75, np.maximum(depth, 55 - x), depth)
    inside = (depth > 0) & breast
    pectoral = inside & (x < 36 - y / 2) & muscle

    def spot(centre, sigma):
        return np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / (2 * sigma**2))

    random = np.random.default_rng(seed)
    texture = ndimage.gaussian_filter(random.normal(size=(150, 110)), 1.5)
    tissue = (
        0.3 + 0.2 * np.clip(depth / 6, 0, 1) + 0.05 * ndimage.map_coordinates(texture, [y, x], mode="nearest")
    )
    tissue += (
        0.3 * muscle * np.clip(36.5 - y / 2 - x, 0, 1)
        + 0.15 * spot(MASS, 4)
        + 0.35 * (np.hypot(x - 35, y - 70) < gland)
    )
    tissue += sum(0.12 * spot(np.add(CLUSTER, offset), 0.22) for offset in CALCIFICATIONS)
    pixels = 0.03 + tissue * inside + random.normal(0, 0.001 / max(pixel_height, 0.1), x.shape)
    if label:
        pixels[(abs(x - 92) < 9) & (abs(y - 22) < 14)] = 0.95
        # A strip of tape joins the label to the breast.
        pixels[(abs(y - 22) < 1.5) & (x > 50) & (x < 92) & ~inside] = 0.6
    return SimpleNamespace(pixels=pixels.clip(0, 1).astype(np.float32), breast=inside, pectoral=pectoral)


def as_bytes(pixels):
    return np.rint(pixels * 255).astype(np.uint8)
