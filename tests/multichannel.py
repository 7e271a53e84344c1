"""Drawn pictures whose channels are not RGB, each with its true mask."""

import numpy as np

from gpuseg import Picture

STAINS = ("DAPI", "GFP", "actin")
BANDS = ("Blue", "Green", "Red", "NIR")


def stained_cells():
    """45 dim nuclei, of which 9 lie in bright green cells, among bright fibres."""
    random, (y, x) = np.random.default_rng(0), np.indices((150, 270))
    distances = np.hypot(y % 30 - 15, x % 30 - 15)
    nuclei, green = distances < 7, (distances < 13) & (y // 30 == x // 30 % 5)
    signal = np.stack([900 * nuclei, 9000 * green, 3000 * ((x + 2 * y) % 47 < 4)], -1)
    pixels = (signal + random.normal(200, 20, signal.shape)).astype(np.uint16)
    return Picture(pixels, -1, channel_names=STAINS), nuclei


def field(cover=0.4):
    """Rows of plants with an NDVI of 0.78, on soil with 0.14."""
    random, (_, x) = np.random.default_rng(0), np.indices((60, 200))
    plants = x % 100 < 100 * cover
    signal = np.where(plants[..., None], [400, 1100, 600, 4800], [1100, 1400, 1800, 2400])
    pixels = (signal * random.normal(1, 0.03, signal.shape)).astype(np.uint16)
    return Picture(pixels, -1, channel_names=BANDS), plants
