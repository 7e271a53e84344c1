"""The side of the chest wall, and the pectoral muscle: a bright corner with a long, nearly straight edge."""

import numpy as np

from ...kernels.language import Array
from ...kernels.mammogram import pectoral as rules
from .grid import Grid

SMOOTHING = 1.2  # mm
RIM = 4.0  # mm under the skin, whose own edge must not count
WIDTHS = 8.0, 120.0, 1.6  # mm at the top of the breast: least, most, step
ANGLES = np.radians(np.arange(8, 51, 2))  # from the vertical
UPPER = 0.75  # the share of a line that is judged: the muscle's tip curves away, or fades into the gland
NUDGES = np.linspace(-1, 1, 9)
NUDGE = 6.0, 6.0, 20.0  # mm by which the top, middle and tip of the best line may then move


def framed(grid: Grid, film: Array, breast: Array) -> tuple[Array, Array]:
    """The `frames` of `rules.mammogram.pectoral`, and whether each chest wall is at the right."""
    xp, n = grid.backend.xp, len(film)
    profiles = xp.empty((n, 2, grid.shape[1]), np.float32)
    frames, right = xp.empty((n, 4), np.int32), xp.empty(n, bool)
    grid.backend.run(rules.orient, (n, 1), film, breast, profiles, frames, right)
    return frames, right


def muscle(grid: Grid, film: Array, breast: Array, frames: Array) -> tuple[Array, Array]:
    """The muscle and its area. Empty where no edge is clear enough, as in most craniocaudal views."""
    backend, xp, n = grid.backend, grid.backend.xp, len(film)
    falls = xp.empty((*film.shape, 3), np.float32)
    grid.by_rows(
        rules.darkening, grid.blur(film, SMOOTHING), grid.eroded(breast, RIM), frames, grid.step, falls
    )

    def scored(curves: Array, judged: float) -> Array:
        _, groups, count, _ = curves.shape
        scores = xp.empty((n, 2, groups * count), np.float32)
        backend.run(rules.follow, (n, groups), falls, frames, curves, judged, scores)
        return scores

    lines, moves = backend.put(_lines(grid.step), np.float32), backend.put(_moves(grid.step), np.float32)
    line_scores, curves = scored(lines[None], UPPER), xp.empty((n, 1, *moves.shape), np.float32)
    backend.run(rules.nudge, (n, 1), lines.reshape(-1, 3), line_scores, moves, curves)
    search = line_scores, curves, scored(curves, 1.0)
    masks, areas = grid.empty(n, bool), xp.empty(n)
    backend.run(rules.cut_off, (n, 1), breast, frames, *search, grid.step**2, masks, areas)
    return masks, areas


def _lines(step: float) -> np.ndarray:
    """(angles, widths, 3) straight curves."""
    starts = np.arange(WIDTHS[0], WIDTHS[1], max(WIDTHS[2], step)) / step
    return np.stack(np.broadcast_arrays(starts, -np.tan(ANGLES)[:, None], 0), -1)


def _moves(step: float) -> np.ndarray:
    """(moves, 3) shifts of a line's top, middle and tip. A muscle bulges; skin folds and glands may not."""
    moves = np.stack(np.meshgrid(NUDGES, NUDGES, NUDGES, indexing="ij"), -1).reshape(-1, 3) * NUDGE / step
    return moves[2 * moves[:, 1] >= moves[:, 0] + moves[:, 2]]
