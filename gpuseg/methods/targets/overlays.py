"""Locate possible *overlays*: lettering and scale bars that were drawn on top of a picture.

Their thin, sharp strokes would outweigh the scene's own objects in `structure`. An overlay is recognised as a
rare, extreme brightness that occurs only near the top or the bottom. The test is gpuseg's own.
"""

import numpy as np

from ...kernels.targets.pyramid import OVERLAY_LEFT, OVERLAY_TOP
from .statistics import has_any

EXTREME_SHARE = 0.03  # A value within this share of the range from the lowest or highest is extreme.
MARGIN_SHARE = 0.25  # Overlays lie within this share of the height from the top or the bottom.
MAX_AREA_SHARE = 0.04  # An extreme that takes this share of the sample is no overlay.
# A box grows by these shares of the height and the width, since the sample easily misses a bar's caption.
BOX_GROWTH = 0.08, 0.06


def candidate_points(grids: np.ndarray) -> np.ndarray:
    """(2, n, side, side) bool: the darkest and the brightest points of samples, if they may be an overlay.

    `grids` is the (n, side, side) brightness. An extreme that is common, or that also occurs between the
    margins, belongs to the scene.
    """
    n, side = grids.shape[:2]
    flat, margin_points = grids.reshape(n, -1), int(MARGIN_SHARE * side) * side
    low, high = np.fmin.reduce(flat, 1)[:, None], np.fmax.reduce(flat, 1)[:, None]
    tolerance = EXTREME_SHARE * high - EXTREME_SHARE * low  # The difference itself might overflow.
    extremes = np.array([flat < low + tolerance, flat > high - tolerance])
    counts = extremes.sum(2)
    between_margins = extremes[..., margin_points:-margin_points].any(2)
    may_be_overlay = (counts > 1) & (counts < MAX_AREA_SHARE * side**2) & ~between_margins
    return (extremes & may_be_overlay[..., None]).reshape(2, n, side, side)


def bounding_boxes(candidates: np.ndarray, scene_boxes: np.ndarray) -> np.ndarray:
    """The (n, 2, 4) `overlay_boxes` of `kernels.targets.pyramid`, for the top and the bottom margin.

    `candidates` are the `candidate_points` of samples that were taken within the (n, 4) `scene_boxes`.
    A margin that has none gets a box of -1.
    """
    n, side = candidates.shape[1:3]
    points, depth = candidates[0] | candidates[1], int(MARGIN_SHARE * side)
    boxes = np.full((n, 2, 4), -1, np.int32)
    if not has_any(points):
        return boxes
    for margin, first_row in enumerate((0, side - depth)):
        part = points[:, first_row : first_row + depth]
        axes = (part.any(2), first_row, OVERLAY_TOP), (part.any(1), 0, OVERLAY_LEFT)
        for axis, (occupied, start, column) in enumerate(axes):
            if not has_any(occupied):
                break
            ends = np.array([occupied.argmax(1), occupied.shape[1] - occupied[:, ::-1].argmax(1)]).T + start
            shares = ends / side + [-BOX_GROWTH[axis], BOX_GROWTH[axis]]
            pixels = scene_boxes[:, axis, None] + scene_boxes[:, 2 + axis, None] * shares
            boxes[:, margin, column : column + 2] = np.where(occupied.any(1)[:, None], pixels, -1)
    return boxes
