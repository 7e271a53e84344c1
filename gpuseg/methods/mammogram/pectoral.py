"""The side of the chest wall, and the pectoral muscle: a bright corner with a long, nearly straight edge."""

from itertools import product

import numpy as np

from ...rules import mammogram
from ...rules.mammogram import AGREEMENT, BEND, SLOPE, START, SUPPORT
from ...rules.team import Array
from .grid import Grid

SMOOTHING = 1.2  # mm
RIM = 4.0  # mm under the skin, whose own edge must not count
WIDTHS = 8.0, 120.0, 1.6  # mm at the top of the breast: least, most, step
ANGLES = np.radians(np.arange(8, 51, 2))  # from the vertical
LENGTH = 0.9  # of the breast's height, at most
UPPER = 0.75  # the share of a line that is judged: the muscle's tip curves away, or fades into the gland
NUDGES = np.linspace(-1, 1, 9)
NUDGE = 6.0, 6.0, 20.0  # mm by which the top, middle and tip of the best line may then move
LEAST_AGREEMENT = 0.6  # texture with no direction scores 0.14, and a clean edge 1


def wall_is_right(grid: Grid, film: Array, breast: Array) -> Array:
    """A breast is tall and bright at the chest wall, and tapers to the nipple."""
    first, last = _ends(grid, breast.any(1))
    offset = grid.x - ((first + last) / 2)[:, None]
    return ((film * breast).sum(1) * offset**3).sum(1) > 0


def muscle(grid: Grid, film: Array, breast: Array, right: Array) -> Array:
    """Empty where no edge is clear enough, as in most craniocaudal views."""
    backend, xp, n = grid.backend, grid.backend.xp, len(film)

    def facing_right(planes: Array) -> Array:
        return xp.where(right[:, None, None], planes[:, :, ::-1], planes)

    film, breast = facing_right(film), facing_right(breast)
    heights = breast.sum(1)
    wall = _ends(grid, 2 * heights > heights.max(1, keepdims=True))[0]
    top, bottom = _ends(grid, breast.any(2))
    frames = xp.stack([top, top + (bottom - top) * LENGTH, wall], 1).astype(np.int32)
    falls = _falls(grid, film, breast)

    def best(curves: Array, judged: float) -> tuple[Array, Array]:
        scores = xp.empty((2, *curves.shape[:3]), np.float32)
        backend.run(
            mammogram.follow,
            curves.shape[:2],
            *falls,
            frames,
            backend.put(curves, np.float32),
            judged,
            scores,
        )
        scores = scores.reshape(2, n, -1)
        where = xp.arange(n), scores[SUPPORT].argmax(1)
        return curves.reshape(n, -1, 3)[where], scores[AGREEMENT][where]

    starts = np.arange(WIDTHS[0], WIDTHS[1], max(WIDTHS[2], grid.step)) / grid.step
    lines = np.array([[(start, -np.tan(angle), 0) for start in starts] for angle in ANGLES], np.float32)
    line, agreement = best(xp.broadcast_to(backend.put(lines), (n, *lines.shape)), UPPER)
    curve = best(_bent(grid, line), 1.0)[0][:, :, None, None]

    t, x = grid.y - top[:, None, None].astype(np.float32), grid.x - wall[:, None, None].astype(np.float32)
    edge = curve[:, START] + (curve[:, SLOPE] + curve[:, BEND] * t) * t
    above_tip = xp.cumsum((edge < 0) & (t > 0), 1) == 0
    return facing_right(breast & (x < edge) & above_tip & (agreement >= LEAST_AGREEMENT)[:, None, None])


def _ends(grid: Grid, present: Array) -> tuple[Array, Array]:
    """The first and last True of each row."""
    return present.argmax(1), present.shape[1] - 1 - present[:, ::-1].argmax(1)


def _falls(grid: Grid, film: Array, breast: Array) -> tuple[Array, Array, Array]:
    """The direction in which the film darkens, and a weight that favours long edges over strong ones."""
    xp, smooth = grid.backend.xp, grid.blur(film, SMOOTHING)
    across, down = xp.zeros_like(smooth), xp.zeros_like(smooth)
    across[:, :, 1:-1] = smooth[:, :, :-2] - smooth[:, :, 2:]
    down[:, 1:-1] = smooth[:, :-2] - smooth[:, 2:]
    size, inside = xp.sqrt(across * across + down * down), grid.eroded(breast, RIM)
    unit = inside / xp.maximum(size, 1e-9)
    return across * unit, down * unit, xp.sqrt(size / (2 * grid.step)) * inside


def _bent(grid: Grid, line: Array) -> Array:
    """(n, 1, curves, 3) parabolas near each film's line. A muscle bulges; skin folds and glands may not."""
    moves = np.array(list(product(NUDGES, repeat=3))) * NUDGE / grid.step
    bulging = moves[2 * moves[:, 1] >= moves[:, 0] + moves[:, 2]]
    top, middle, tip = grid.backend.put(bulging.T, np.float32)
    start, slope = line[:, START, None, None], line[:, SLOPE, None, None]
    length = -start / slope
    terms = (
        start + top,
        slope + (4 * middle - 3 * top - tip) / length,
        2 * (top + tip - 2 * middle) / length**2,
    )
    return grid.backend.xp.stack(terms, -1)
