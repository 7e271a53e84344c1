"""The shape of flat objects: their eccentricity, solidity and perimeter, as scikit-image defines them."""

import math

import numpy as np

from .runs import ObjectRuns, max_by_group

# What a border pixel adds to the perimeter, indexed by how many border pixels of the same object touch it at
# [sides, corners]. These are scikit-image's weights.
_PERIMETER_WEIGHTS = np.zeros((5, 5))
_PERIMETER_WEIGHTS[2:4, :3] = 1
_PERIMETER_WEIGHTS[0, 2] = _PERIMETER_WEIGHTS[1, 3] = 2**0.5
_PERIMETER_WEIGHTS[1, 1:3] = (1 + 2**0.5) / 2


def eccentricity(runs: ObjectRuns, dy: np.ndarray, dx: np.ndarray, aspect: float) -> np.ndarray:
    """`dy` and `dx` lead from each object's centroid to the middles of its runs.

    `aspect` is a pixel's height over its width.
    """
    lengths, dy = runs.lengths, dy * aspect
    # The columns of a run have the variance (length^2 - 1) / 12.
    yy, xy, xx = (runs.sum(lengths * v) for v in (dy * dy, dx * dy, dx * dx + (lengths**2 - 1) / 12))
    eigenvalue_gap = np.hypot(xx - yy, 2 * xy)
    return np.sqrt(2 * eigenvalue_gap / np.where(xx + yy > 0, xx + yy + eigenvalue_gap, 1))


def hull_areas(runs: ObjectRuns, y: np.ndarray, first_x: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Of the convex hulls. Each run's row and first column are relative to its object's box."""
    from ...backends.cpu import convex_hull

    # The rows of all the boxes are numbered in turn.
    rows, n_rows = (heights.cumsum() - heights)[runs.objects] + y, int(heights.sum())
    lefts, rights = (
        -max_by_group(-first_x, rows, n_rows),
        max_by_group(first_x + runs.lengths - 1, rows, n_rows),
    )
    return convex_hull.hull_areas(lefts, rights, heights)


def perimeters(runs: ObjectRuns, aspect: float) -> tuple[np.ndarray, np.ndarray]:
    """As if pixels were square, and in units of their width when their height is `aspect` times that."""
    flat, width = runs.padded.reshape(-1), runs.padded.shape[-1]
    middle = flat[width:-width]
    interior = (middle == flat[: -2 * width]) & (middle == flat[2 * width :])
    interior &= (middle == flat[width - 1 : -width - 1]) & (middle == flat[width + 1 : 1 - width])
    border = flat.copy()
    border[width:-width] *= ~interior
    positions = np.flatnonzero(border != 0)
    values = border[positions]
    across, down, corners = (
        sum((border[positions + offset] == values).view(np.uint8) for offset in offsets)
        for offsets in ((1, -1), (width, -width), (width - 1, width + 1, 1 - width, -1 - width))
    )
    weights = _PERIMETER_WEIGHTS[across + down, corners]
    objects = runs.objects[runs.starts.searchsorted(positions, "right") - 1]
    in_pixels = np.bincount(objects, weights, len(runs.labels)).astype(float, copy=False)
    if aspect == 1:
        return in_pixels, in_pixels
    # Each weight is stretched as the links to its neighbours are. Corners count only if sides are lacking.
    corners = np.where(across + down < 2, corners, 0)
    stretched = across + down * aspect + corners * math.hypot(1, aspect)
    weights *= stretched / np.maximum(across + down + corners * 2**0.5, 1)
    return in_pixels, np.bincount(objects, weights, len(runs.labels)).astype(float, copy=False)
