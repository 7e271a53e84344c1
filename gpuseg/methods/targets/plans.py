"""From samples of the heights over a ground: the `plans` by which `rules.finding.cells` sets each cut."""

import numpy as np

from ...kernels.targets import cells
from .heights import Heights
from .layout import Groups, Layout
from .pyramid import Pyramid
from .statistics import TINY, Ranked, two_means

ROUNDING = 0.6  # of a level: a thing differs from its ground by more than this,
VISIBLE = 0.012  # and by this share of the picture's range
SPECKS = 0.6  # of the gap: the most that a floor is raised against specks
SHARP = 0.7  # of the usual sharpness of things: an edge of so much is in focus
INKY = 0.85  # of the darkest ink: what is so dark is ink, sharp or not
TILTS = 1.6  # times the usual slope of the light is allowed for at the picture's edge


def weigh(
    source: Pyramid, kinds: Groups, layout: Layout, probes: np.ndarray
) -> tuple[np.ndarray, list[Heights]]:
    """The plans, and the heights of each of the `kinds`. See `Pyramid.probe`."""
    sample, plans, found = source.scene.sample, np.zeros((source.n, cells.PLAN_COLUMNS), np.float32), []
    plain, soft, ground, sharpness = probes
    plans[:, cells.SIGN], plans[:, cells.CEILING] = layout.sign, np.inf
    plans[:, cells.BLACK], plans[:, cells.PAPER] = -sample.black, 1 / (sample.lightness + TINY)
    plans[layout.sign > 0, cells.BLACK] = np.inf  # light ink is as sharp wherever it lies
    plans[:, cells.TILT] = TILTS * _slope(ground, sample.side) / source.scene.sizes
    plans[:, cells.TILT] *= 2.0 ** layout.table[:, cells.CELL]
    raw, plain, soft = (
        plans[:, cells.SIGN, None] * each - ground for each in (source.tones.values, plain, soft)
    )
    unseen = np.maximum(ROUNDING * sample.quantum, VISIBLE * source.tones.ends.sum(0))
    for recipe, some in kinds:
        heights = Heights(recipe, raw[some], plain[some], soft[some], sample.lightness[some])
        heights.floor = np.maximum(
            heights.floor, np.maximum(unseen, recipe.contrast * sample.lightness)[some]
        )
        found.append(heights)
        plans[some, cells.OFFSET], plans[some, cells.FLOOR] = heights.offset, heights.floor
        plans[some, cells.SHARE], plans[some, cells.SLOPES] = heights.share, recipe.slopes
        plans[some, cells.LONE] = np.minimum(
            recipe.specks * heights.noise, SPECKS * heights.gap + heights.floor
        )
        plans[some, cells.SMOOTHING] = np.minimum(heights.smoothing, 1)
        plans[some, cells.SOFTENING] = np.maximum(heights.smoothing - 1, 0)
        if recipe.blur:
            usual = two_means(Ranked(sharpness[some]).steps(256)).upper
            plans[some, cells.BLUR], plans[some, cells.SHARP] = (
                recipe.blur * heights.gap,
                1 / (SHARP * usual + TINY),
            )
            plans[some, cells.CEILING] = np.maximum(INKY * heights.top, 2 * heights.floor)
    return plans, found


def _slope(ground: np.ndarray, side: int) -> np.ndarray:
    """How much the sampled ground would change over the whole picture, at its usual slope."""
    grid = ground.reshape(-1, side, side)[:, ::4, ::4]
    rises = abs(grid[:, 1:, 1:] - grid[:, :-1, 1:]) + abs(grid[:, 1:, 1:] - grid[:, 1:, :-1])
    return Ranked(rises).at(0.5) * side / 4
