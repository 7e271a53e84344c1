"""Where lettering and scale bars may be: their thin, sharp strokes would outweigh the shapes of the scene."""

from typing import Any

import numpy as np

EXTREME = 0.03  # of a sample's range: so near to its lowest or highest value is the colour of an overlay
MARGIN = 0.25  # overlays lie within this share of the top or the bottom
MOST_SHARE = 0.04  # of a sample
GROWTH = 0.08, 0.06  # of the height and the width: a bar's caption lies beside it, and is easily missed


def foreign(grids: np.ndarray) -> np.ndarray:
    """(2, n, side, side): the lowest and the highest points of samples, where those may be an overlay.

    An extreme that is common, or that also occurs between the margins, is the scene's own.
    """
    n, side = grids.shape[:2]
    flat, deep = grids.reshape(n, -1), int(MARGIN * side)
    low, high = np.fmin.reduce(flat, 1)[:, None], np.fmax.reduce(flat, 1)[:, None]
    near = EXTREME * high - EXTREME * low
    extremes = np.stack([flat < low + near, flat > high - near])
    counts = np.count_nonzero(extremes, axis=2)
    rare = (counts > 1) & (counts < MOST_SHARE * side**2) & ~extremes[..., deep * side : -deep * side].any(2)
    return (extremes & rare[..., None]).reshape(2, n, side, side)


def boxes(extremes: np.ndarray, scenes: np.ndarray) -> np.ndarray:
    """(n, 2, 4): in the upper and the lower margin, the first and last row and column of extreme values.

    `extremes` is what `foreign` found in the samples of the boxes `scenes`.
    """
    n, side = extremes.shape[1:3]
    marked, deep = extremes[0] | extremes[1], int(MARGIN * side)
    found = np.full((n, 2, 4), -1, np.int32)
    if not marked.any():
        return found
    for margin, first in enumerate((0, side - deep)):
        part: Any = marked[:, first : first + deep]
        for axis, (used, start) in enumerate([(part.any(2), first), (part.any(1), 0)]):
            if not used.any():
                break
            ends = np.stack([used.argmax(1), used.shape[1] - used[:, ::-1].argmax(1)], 1) + start
            places = scenes[:, axis, None] + scenes[:, 2 + axis, None] * (
                ends / side + [-GROWTH[axis], GROWTH[axis]]
            )
            found[:, margin, 2 * axis : 2 * axis + 2] = np.where(used.any(1)[:, None], places, -1)
    return found
