"""Scale bars and their captions. A bar is a level stroke in a margin, of a shade that the scene lacks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...kernels.language import Array
from . import overlays
from .surround import Reader, middle

LENGTHS = 0.04, 0.5  # of the picture's width
THICKEST = 0.05  # of its height
SLENDER = 4  # a bar is at least so many times as long as it is thick
CAPTION = 0.11  # of the picture's size: how far lettering reaches from its bar
STEPS = 256  # points along a line that is looked at
HALO = 2  # pixels around a stroke, which smoothing and compression have tinged
MOST_PIXELS = 1 << 22


class Patch(NamedTuple):
    """The pixels that an overlay takes, within a box."""

    top: int
    left: int
    taken: np.ndarray

    def covers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        (height, width), y, x = self.taken.shape, rows - self.top, columns - self.left
        within = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        return within & self.taken[y.clip(0, height - 1), x.clip(0, width - 1)]

    def clear(self, backend: Backend, valid: Array, top: int, left: int) -> None:
        """Mark them invalid in a piece of their image that starts at this row and column."""
        y, x = self.top - top, self.left - left
        rows = slice(max(y, 0), min(y + self.taken.shape[0], valid.shape[0]))
        columns = slice(max(x, 0), min(x + self.taken.shape[1], valid.shape[1]))
        if rows.start < rows.stop and columns.start < columns.stop:
            part = self.taken[rows.start - y : rows.stop - y, columns.start - x : columns.stop - x]
            valid[rows, columns] &= backend.put(~part)


def suspects(grids: np.ndarray, extremes: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Images whose samples may have hit a bar, each with the points that may have. See `overlays.foreign`."""
    for end, i in np.argwhere(extremes.any((2, 3))).tolist():
        # A bar is thinner than the lattice, so above or below each of its points there is a steep fall.
        grid, (rows, columns) = grids[i], np.nonzero(extremes[end, i])
        shade, beside = grid[rows, columns], grid[np.add(rows, [[-1], [1]]).clip(0, len(grid) - 1), columns]
        span = abs(shade[0] - grid[len(grid) // 2, :: len(grid) // 8])
        if np.count_nonzero(abs(beside - shade).max(0) > 0.5 * middle(span)) > 1:
            yield i, extremes[end, i]


def _runs(alike: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each row is True without a break, before its middle and from there on."""
    half = alike.shape[1] // 2
    return alike[:, half - 1 :: -1].cumprod(1).sum(1), alike[:, half:].cumprod(1).sum(1)


def patch_at(
    read: Reader, box: np.ndarray, grid: np.ndarray, points: np.ndarray, hits: np.ndarray
) -> Patch | None:
    """The bar on which some of the `hits` lie, with its caption; None if they lie on none."""
    top, left, height, width = box.tolist()
    rows, columns = (each[hits][:: 1 + hits.sum() // 16, None] for each in points)
    shade, usual = middle(grid[hits]), middle(grid)
    along = np.linspace(-1, 1, STEPS + 1)
    xs = np.rint(columns + along * LENGTHS[1] * width).astype(np.intp).clip(left, left + width - 1)
    reach = max(THICKEST * height, 3)
    ys = np.rint(rows + along[::4] * reach).astype(np.intp).clip(top, top + height - 1)
    places = np.hstack([rows + 0 * xs, ys]), np.hstack([xs, columns + 0 * ys])
    likeness = (read(*places) - usual) / (shade - usual) if shade != usual else np.zeros(places[0].shape)
    before, after = _runs(likeness[:, : STEPS + 1] > 0.9)
    above, below = _runs(likeness[:, STEPS + 1 :] > 0.5)  # more than its core, so that a glow is no bar
    each = np.arange(len(rows))
    starts, ends = xs[each, STEPS // 2 - before], xs[each, STEPS // 2 + after - 1]
    thickness = (above + below) * reach / (STEPS // 8)
    lengths = np.where(
        (ends - starts >= SLENDER * thickness) & (above + below < STEPS // 8), ends - starts, 0
    )
    best = lengths.argmax()
    if not LENGTHS[0] * width <= lengths[best] <= LENGTHS[1] * width:
        return None

    margin = int(CAPTION * np.sqrt(height * width))
    y = np.arange(max(rows[best, 0] - margin, top), min(rows[best, 0] + margin + 1, top + height))
    x = np.arange(max(starts[best] - margin, left), min(ends[best] + margin + 1, left + width))
    if len(y) * len(x) > MOST_PIXELS:
        return None
    deep = int(overlays.MARGIN * len(grid))
    own = middle((grid[deep:-deep] - usual) / (shade - usual), 0.998)  # how near the scene itself comes
    taken = (read(*np.meshgrid(y, x, indexing="ij")) - usual) / (shade - usual) > np.fmax(own, 0.3)
    for _ in range(2 * HALO):
        wider = taken.copy()
        wider[1:] |= taken[:-1]
        wider[:-1] |= taken[1:]
        taken = wider.T
    return Patch(int(y[0]), int(x[0]), taken)
