"""Find, in a sample of each colour image, two classes that differ in hue and not just in light."""

from typing import NamedTuple

import numpy as np

from ...backends.protocol import Backend
from ..batch import Batch, Piece, Pieces
from ..colours import best_try
from ..features import Encoding, value_range

TRIES = 3
DIMMEST = 0.25  # an underexposed image is brightened as if its white were down to this share
# Two classes differ in hue if their gap in a, b is this wide, so many times their spread, and this share of
# their gap in lightness; if shade cannot explain it; and if neither is so dark that it has no hue.
GAP, SPREADS, SHARE, DARKEST = 12.0, 2.4, 0.7, 12.0
UNSHADED = 0.5  # of the gap has to remain once chroma is scaled to equal lightness
# Seedlings are too few to win a cluster from the soil's own shades, unless there are several clusters.
SHADES, GREENER, PAPER = 5, 15.0, 75.0


class Hues(NamedTuple):
    colours: np.ndarray  # (n, 2, 3) in Lab, the darker first
    found: np.ndarray  # whether there are two
    distinct: np.ndarray  # whether they differ in hue
    blacks: np.ndarray
    whites: np.ndarray


def find(backend: Backend, batch: Batch, sample: Piece) -> Hues:
    pieces = Pieces(lambda: iter([sample]), len(sample.pixels), sample.size, 1)
    encoding = Encoding(backend, batch, "ab", pieces)
    highest = value_range(backend, batch, pieces)[1] - encoding.blacks
    encoding.whites = highest.clip(DIMMEST * encoding.whites, encoding.whites)
    features = encoding.encode(sample).pixels

    def clusters(k: int, tries: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        centres, found, error = best_try(backend, encoding.constants, features, k, tries)
        return encoding.to_colours(centres), found, error / encoding.zoom

    colours, found, spread = clusters(2, TRIES)
    distinct = (found == 2) & _differ(colours, spread)
    ground = colours.mean(1)
    soil = ~distinct & (ground[:, 0] < PAPER) & (ground[:, 1] > -GREENER / 2)
    if soil.any():
        shades, count, spread = clusters(SHADES, 1)
        greenest = shades[
            np.arange(len(shades)),
            np.where(np.arange(SHADES) < count[:, None], shades[..., 1], np.inf).argmin(1),
        ]
        pairs = np.stack([ground, greenest], 1)
        green = greenest[:, 1] < np.minimum(ground[:, 1] - GREENER, -GREENER / 3)
        seedlings = soil & (count == SHADES) & green & _differ(pairs, 1.25 * spread)
        colours, distinct = np.where(seedlings[:, None, None], pairs, colours), distinct | seedlings
    colours = np.where(colours[:, :1, :1] > colours[:, 1:, :1], colours[:, ::-1], colours)
    return Hues(colours, found == 2, distinct, encoding.blacks, encoding.whites)


def _differ(colours: np.ndarray, spread: np.ndarray) -> np.ndarray:
    light = colours[..., :1].clip(0) + 16  # shade scales a and b as it scales this
    gap = np.hypot(*(colours[:, 1, 1:] - colours[:, 0, 1:]).T)
    unshaded = np.hypot(*np.diff(colours[..., 1:] / light, axis=1)[:, 0].T) * light.mean((1, 2))
    wide = (gap > GAP) & (gap > SPREADS * spread) & (gap > SHARE * np.ptp(light, axis=(1, 2)))
    return wide & (unshaded > UNSHADED * gap) & (colours[..., 0].min(1) > DARKEST)
