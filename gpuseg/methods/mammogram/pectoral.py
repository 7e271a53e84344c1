"""Find the chest wall and the pectoral muscle, which is a bright corner with a long, nearly straight edge.

The method is gpuseg's own. It scores straight lines across the upper corner at the wall, and then parabolas
near the best of them. `kernels.mammogram.pectoral` describes the curves, their scores and the arrays.
"""

import numpy as np

from ...kernels.language import Array
from ...kernels.mammogram import pectoral as kernels
from .grid import FilmGrid

SMOOTHING_SIGMA = 1.2  # mm
SKIN_MARGIN = 4.0  # mm under the skin that are left out, because the skin is an edge too

MIN_WIDTH, MAX_WIDTH, WIDTH_STEP = 8.0, 120.0, 1.6  # mm: of the muscle, at the top of the breast
ANGLES = np.radians(np.arange(8, 51, 2))  # of its edge, from the vertical
# Only this upper fraction of a line is scored, because the muscle's tip curves away or fades into the gland.
SCORED_FRACTION = 0.75

MAX_SHIFTS = 6.0, 6.0, 20.0  # mm by which the top, the middle and the tip of the best line may move
SHIFT_FRACTIONS = np.linspace(-1, 1, 9)  # of those, which are tried


def find_chest_wall(grid: FilmGrid, films: Array, breast: Array) -> tuple[Array, Array]:
    """The `layouts` that `find_muscle` needs, and whether each film's chest wall is on the right."""
    xp, n = grid.backend.xp, len(films)
    layouts, wall_right = xp.empty((n, kernels.N_LAYOUT_COLUMNS), np.int32), xp.empty(n, bool)
    grid.backend.launch(
        kernels.find_chest_wall,
        (n, 1),
        films=films,
        breasts=breast,
        profiles=xp.empty((n, kernels.N_PROFILES, grid.shape[1]), np.float32),
        layouts=layouts,
        wall_right=wall_right,
    )
    return layouts, wall_right


def find_muscle(grid: FilmGrid, films: Array, breast: Array, layouts: Array) -> tuple[Array, Array]:
    """The muscle's mask, and its area in square mm.

    The mask is empty if no edge is clear enough, as in most craniocaudal views.
    """
    backend, xp, n = grid.backend, grid.backend.xp, len(films)
    gradients = xp.empty((*films.shape, kernels.N_GRADIENT_COLUMNS), np.float32)
    backend.launch(
        kernels.darkening_gradients,
        films.shape[:2],
        planes=grid.blur(films, SMOOTHING_SIGMA),
        mask=grid.erode(breast, SKIN_MARGIN),
        layouts=layouts,
        cell_size=np.float32(grid.cell_size),
        gradients=gradients,
    )

    def score(curves: Array, scored_fraction: float) -> Array:
        _, groups, count, _ = curves.shape
        scores = xp.empty((n, kernels.N_SCORES, groups * count), np.float32)
        backend.launch(
            kernels.score_curves,
            (n, groups),
            gradients=gradients,
            layouts=layouts,
            curves=curves,
            scored_fraction=scored_fraction,
            scores=scores,
        )
        return scores

    lines = backend.put(_candidate_lines(grid.cell_size), np.float32)
    shifts = backend.put(_candidate_shifts(grid.cell_size), np.float32)
    line_scores = score(lines[None], SCORED_FRACTION)
    curves = xp.empty((n, 1, len(shifts), kernels.N_COEFFICIENTS), np.float32)
    backend.launch(
        kernels.bend_best_line,
        (n, 1),
        lines=lines.reshape(-1, kernels.N_COEFFICIENTS),
        line_scores=line_scores,
        shifts=shifts,
        curves=curves,
    )
    muscles, areas = grid.empty(n, bool), xp.empty(n)
    backend.launch(
        kernels.mask_muscle,
        (n, 1),
        breasts=breast,
        layouts=layouts,
        line_scores=line_scores,
        curves=curves,
        curve_scores=score(curves, 1.0),
        cell_area=grid.cell_size**2,
        muscles=muscles,
        areas=areas,
    )
    return muscles, areas


def _candidate_lines(cell_size: float) -> np.ndarray:
    """(angles, widths, 3): the start in cells, the slope and the bend, which is 0, of each straight line."""
    starts = np.arange(MIN_WIDTH, MAX_WIDTH, max(WIDTH_STEP, cell_size)) / cell_size
    return np.stack(np.broadcast_arrays(starts, -np.tan(ANGLES)[:, None], 0), -1)


def _candidate_shifts(cell_size: float) -> np.ndarray:
    """(shifts, 3): how far to move a line's top, middle and tip, in cells.

    A muscle bulges outwards. A curve that bends inwards would follow a skin fold or a gland, and is left out.
    """
    fractions = np.stack(np.meshgrid(SHIFT_FRACTIONS, SHIFT_FRACTIONS, SHIFT_FRACTIONS, indexing="ij"), -1)
    shifts = fractions.reshape(-1, 3) * MAX_SHIFTS / cell_size
    top, middle, tip = shifts.T
    return shifts[2 * middle >= top + tip]
