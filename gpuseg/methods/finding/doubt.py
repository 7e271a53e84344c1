"""How likely a mask is to be wrong, from 0 to 1."""

import numpy as np

from .heights import Heights
from .statistics import TINY, mean


def of_cut(found: Heights, share: float) -> np.ndarray:
    """The share of the mask that would come or go if the cut moved by a third."""
    cut = np.maximum(found.floor, share * found.gap)[:, None]
    loose, tight = (np.count_nonzero(found.blended > cut * factor, axis=1) for factor in (2 / 3, 4 / 3))
    return (loose - tight) / (loose + 1)


def of_outline(values: np.ndarray, inside: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """How little the (n, channels, points) colours on the two sides of a mask differ, for their spread."""
    sides = [(side & valid)[:, None] for side in (inside, ~inside)]
    centres = [mean(values, side) for side in sides]
    spread = sum(
        mean((values - c[..., None]) ** 2, side).sum(1) for c, side in zip(centres, sides, strict=True)
    )
    return spread / (spread + ((centres[0] - centres[1]) ** 2).sum(1) + TINY)


def overall(mask: np.ndarray, guess: np.ndarray) -> np.ndarray:
    return 1 - (1 - mask) * (1 - guess)
