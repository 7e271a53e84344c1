"""Find a *stamp*: a line of bright lettering, such as a time, or a plain box with lettering or a bar on it.

Software draws a stamp in one value that the scene lacks, in the top or the bottom margin. The tests are
gpuseg's own. `grid` is one image's (side, side) brightness at the (2, side, side) `points` within `box`.
"""

import numpy as np

from . import overlays
from .scale_bars import HALO, MAX_PATCH_PIXELS, BarPatch, with_halo
from .statistics import valid_quantile
from .surround import Box, ReadBrightness

MIN_BOX_POINTS = 3, 6  # the rows and columns of the lattice that a box must span
BOX_INK = 0.02, 0.45  # Lettering and a bar take between these shares of their box.
MIN_CONTRAST_RATIO = 1.2  # Bright lettering lies this many times as far from the median as the scene reaches.
MIN_TEXT_PIXELS, MAX_TEXT_HEIGHT = 5, 0.07  # The latter is a share of the picture's height.
MIN_GLYPHS = 4
MAX_STROKE = 0.35  # The usual width of a stroke, as a share of the lettering's height.


def find_box(
    read: ReadBrightness, box: Box, grid: np.ndarray, points: np.ndarray, hits: np.ndarray
) -> BarPatch | None:
    """The box on which the `hits` of `overlays.candidate_points` lie; None if they lie on none."""
    rows, columns = (np.flatnonzero(hits.sum(axis) > 1) for axis in (1, 0))
    if len(rows) < MIN_BOX_POINTS[0] or len(columns) < MIN_BOX_POINTS[1]:
        return None
    spanned = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    if hits[spanned].mean() < 1 - BOX_INK[1]:
        return None
    y, x = (
        _lines_around(places[spanned], 3 * box[2 + axis] // len(grid), box[axis], box[2 + axis])
        for axis, places in enumerate(points)
    )
    if len(y) * len(x) > MAX_PATCH_PIXELS:
        return None
    level = valid_quantile(grid[hits])
    pixels = read(*np.meshgrid(y, x, indexing="ij"))
    return _plain_box(abs(pixels - level) < 0.2 * abs(level - valid_quantile(grid)), int(y[0]), int(x[0]))


def box_around(read: ReadBrightness, grid: np.ndarray, bar: BarPatch) -> BarPatch | None:
    """The box on which a scale bar lies, even if the scene has its value too; None if there is none."""
    rows, columns = np.meshgrid(*map(np.arange, bar.mask.shape), indexing="ij")
    pixels, scene_level = read(rows + bar.top, columns + bar.left), valid_quantile(grid)
    level = valid_quantile(pixels[with_halo(bar.mask) & ~bar.mask])
    contrast = valid_quantile(abs(pixels[bar.mask] - level), 0.9)
    if not abs(level - scene_level) > 0.2 * contrast:
        return None
    return _plain_box(abs(pixels - level) < 0.08 * contrast, bar.top, bar.left)


def _plain_box(is_plain: np.ndarray, top: int, left: int) -> BarPatch | None:
    """The rectangle that these pixels fill, but for lettering. Their window starts at `top` and `left`."""
    if not is_plain.any():
        return None
    # The outermost lines of a box are free of lettering, and so are plain from end to end.
    ys, xs = (np.flatnonzero(n > 0.9 * n.max()) for n in (is_plain.sum(1), is_plain.sum(0)))
    inner = np.s_[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1]
    plain = is_plain[inner]
    rim = min(each.mean() for each in (plain[0], plain[-1], plain[:, 0], plain[:, -1]))
    if rim < 0.9 or plain.sum() < 0.6 * is_plain.sum() or not BOX_INK[0] < 1 - plain.mean() < BOX_INK[1]:
        return None
    if _run_starts(~plain).sum(1).max() < MIN_GLYPHS:  # It may be an object with a hole.
        return None
    mask = np.zeros_like(is_plain)
    mask[inner] = True
    return BarPatch(top, left, with_halo(mask))


def _run_starts(mask: np.ndarray) -> np.ndarray:
    """Where a run of True starts along the last axis."""
    return np.diff(mask.view(np.int8), prepend=0) > 0


def _lines_around(places: np.ndarray, reach: int, start: int, length: int) -> np.ndarray:
    """The rows or columns that are within `reach` of `places`, and among `length` from `start`."""
    return np.arange(max(places.min() - reach, start), min(places.max() + reach + 1, start + length))


def may_have_lettering(grids: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """(n,): whether a point in a margin is far brighter than all between the margins."""
    margin = int(overlays.MARGIN_SHARE * grids.shape[1])
    row_peaks = np.fmax.reduce(grids, 2) / 2 - medians[:, None] / 2  # Halves cannot overflow.
    middle = np.fmax.reduce(row_peaks[:, margin:-margin], 1)
    return (middle > 0) & (np.fmax.reduce(row_peaks, 1) / MIN_CONTRAST_RATIO > middle)


def find_lettering(read: ReadBrightness, box: Box, grid: np.ndarray, points: np.ndarray) -> BarPatch | None:
    """The line of lettering on which the grid's brightest point lies; None if it lies on none."""
    top, left, height, width = box
    margin, median = int(overlays.MARGIN_SHARE * len(grid)), valid_quantile(grid)
    middle = grid[margin:-margin]
    scene_reach = valid_quantile(middle, 1) - median
    # In a picture that shows nothing else, the lettering is what was photographed.
    if not scene_reach > 8 * valid_quantile(abs(np.diff(middle))):
        return None
    row, reach = points[0].flat[np.nanargmax(grid)], int(MAX_TEXT_HEIGHT * height) + MIN_TEXT_PIXELS + HALO
    y, x = _lines_around(row, reach, top, height), np.arange(left, left + width)
    if len(y) * len(x) > MAX_PATCH_PIXELS:
        return None
    contrast = np.nan_to_num(read(*np.meshgrid(y, x, indexing="ij")) - median)
    peak = contrast.max()
    strokes = contrast > max(peak / 2, scene_reach)
    # The line is the rows that strokes join to the brightest point's. All its glyphs have the same peak.
    lines = np.cumsum(~strokes.any(1))
    strokes[lines != lines[row - y[0]]] = False
    text_height = np.count_nonzero(strokes.any(1))
    if not MIN_TEXT_PIXELS <= text_height < reach:
        return None
    starts = np.flatnonzero(_run_starts(strokes.max(0)))
    glyph_peaks = np.maximum.reduceat(np.where(strokes, contrast, 0).max(0), starts)
    stroke_width = strokes.sum() / _run_starts(strokes).sum()
    if not (
        len(starts) >= MIN_GLYPHS
        and np.median(np.diff(starts)) < 1.5 * text_height
        and np.median(glyph_peaks) > 0.9 * peak
        and stroke_width < max(MAX_STROKE * text_height, 3)
    ):
        return None
    return BarPatch(int(y[0]), left, with_halo(strokes))
