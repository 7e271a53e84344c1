"""Find a scale bar and its caption, so that they can be excluded from the scene.

A bar is a horizontal stroke in the top or bottom margin, with a brightness that the scene lacks. `overlays`
finds the points of the sample that may lie on one, and this module examines the pixels around them. The tests
are gpuseg's own.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...kernels.language import Array
from . import overlays
from .statistics import clamp, valid_quantile
from .surround import ReadBrightness

MIN_LENGTH, MAX_LENGTH = 0.04, 0.5  # as shares of the picture's width
MAX_THICKNESS = 0.05  # as a share of its height
MIN_ASPECT = 4  # A bar is at least this many times as long as it is thick.
CAPTION_DISTANCE = 0.11  # Lettering lies within this share of the picture's size from its bar.
PROFILE_STEPS = 256  # in a horizontal profile through a point; a vertical one has a quarter as many
HALO = 2  # Smoothing and compression tinge this many pixels around a stroke.
MAX_PATCH_PIXELS = 1 << 22  # A bar whose surroundings are larger is left in the scene, to bound the memory.


class BarPatch(NamedTuple):
    """The pixels of a bar and its caption: a 2-D `mask` whose corner is at `top` and `left` in the image."""

    top: int
    left: int
    mask: np.ndarray

    def covers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        (height, width), y, x = self.mask.shape, rows - self.top, columns - self.left
        within = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        return within & self.mask[y.clip(0, height - 1), x.clip(0, width - 1)]

    def invalidate(self, backend: Backend, valid: Array, top: int, left: int) -> None:
        """Clear these pixels in the 2-D `valid` of a piece of the image that starts at `top` and `left`."""
        y, x = self.top - top, self.left - left
        rows = slice(max(y, 0), min(y + self.mask.shape[0], valid.shape[0]))
        columns = slice(max(x, 0), min(x + self.mask.shape[1], valid.shape[1]))
        if rows.start < rows.stop and columns.start < columns.stop:
            part = self.mask[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]
            valid[rows, columns] &= backend.put(~part)


def possible_hits(grids: np.ndarray, candidates: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each image whose sample may have hit a bar, and the (side, side) mask of the points that may have.

    `grids` is the samples' (n, side, side) brightness, and `candidates` is from `overlays.candidate_points`.
    """
    for extreme, i in np.array(np.nonzero(candidates.any((2, 3)))).T.tolist():
        # A bar is thinner than the lattice's spacing, so there is a large step above or below each hit.
        grid, (rows, columns) = grids[i], np.nonzero(candidates[extreme, i])
        hits = grid[rows, columns]
        neighbours = grid[clamp(np.add(rows, [[-1], [1]]), 0, len(grid) - 1), columns]
        contrast = valid_quantile(abs(hits[0] - grid[len(grid) // 2, :: len(grid) // 8]))
        if np.count_nonzero(abs(neighbours - hits).max(0) > 0.5 * contrast) > 1:
            yield i, candidates[extreme, i]


def _run_lengths(profiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For how many steps each row stays True: backwards from before its middle, and forwards from there."""
    half = profiles.shape[1] // 2
    return profiles[:, half - 1 :: -1].cumprod(1).sum(1), profiles[:, half:].cumprod(1).sum(1)


def find_bar(
    read: ReadBrightness, box: np.ndarray, grid: np.ndarray, points: np.ndarray, hits: np.ndarray
) -> BarPatch | None:
    """The longest bar on which some of the `hits` lie, with its caption; None if they lie on none.

    `grid` is one image's (side, side) brightness at the (2, side, side) `points` within the scene's `box`.
    """
    top, left, height, width = box.tolist()
    rows, columns = (each[hits][:: 1 + hits.sum() // 16, None] for each in points)  # at most 16 of the hits
    bar_level, scene_level = valid_quantile(grid[hits]), valid_quantile(grid)

    def likeness(values: np.ndarray) -> np.ndarray:
        """0 at the scene's median brightness, and 1 at the bar's."""
        return (values - scene_level) / (bar_level - scene_level)

    # Read a horizontal and a vertical profile through each hit.
    along = np.linspace(-1, 1, PROFILE_STEPS + 1)
    xs = np.rint(columns + along * MAX_LENGTH * width).astype(np.intp).clip(left, left + width - 1)
    max_thickness, vertical_steps = max(MAX_THICKNESS * height, 3), PROFILE_STEPS // 8  # each way
    ys = np.rint(rows + along[::4] * max_thickness).astype(np.intp).clip(top, top + height - 1)
    places = np.hstack([rows + 0 * xs, ys]), np.hstack([xs, columns + 0 * ys])
    profiles = likeness(read(*places)) if bar_level != scene_level else np.zeros(places[0].shape)
    before, after = _run_lengths(profiles[:, : PROFILE_STEPS + 1] > 0.9)
    # The thickness is measured at half the contrast, so that the bright core of a glow is no bar.
    above, below = _run_lengths(profiles[:, PROFILE_STEPS + 1 :] > 0.5)
    each = np.arange(len(rows))
    starts, ends = xs[each, PROFILE_STEPS // 2 - before], xs[each, PROFILE_STEPS // 2 + after - 1]
    thickness = (above + below) * max_thickness / vertical_steps
    is_thin = (ends - starts >= MIN_ASPECT * thickness) & (above + below < vertical_steps)
    lengths = np.where(is_thin, ends - starts, 0)
    best = lengths.argmax()
    if not MIN_LENGTH * width <= lengths[best] <= MAX_LENGTH * width:
        return None

    # Take every pixel near the bar that is more like it than the middle of the scene ever is.
    distance = int(CAPTION_DISTANCE * np.sqrt(height * width))
    y = np.arange(max(rows[best, 0] - distance, top), min(rows[best, 0] + distance + 1, top + height))
    x = np.arange(max(starts[best] - distance, left), min(ends[best] + distance + 1, left + width))
    if len(y) * len(x) > MAX_PATCH_PIXELS:
        return None
    margin = int(overlays.MARGIN_SHARE * len(grid))
    scene_likeness = valid_quantile(likeness(grid[margin:-margin]), 0.998)
    mask = likeness(read(*np.meshgrid(y, x, indexing="ij"))) > np.fmax(scene_likeness, 0.3)
    return BarPatch(int(y[0]), int(x[0]), with_halo(mask))


def with_halo(mask: np.ndarray) -> np.ndarray:
    for _ in range(2 * HALO):  # Dilate by one pixel along the columns and the rows in turn.
        dilated = mask.copy()
        dilated[1:] |= mask[:-1]
        dilated[:-1] |= mask[1:]
        mask = dilated.T
    return mask
