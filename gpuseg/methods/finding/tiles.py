"""Two-means in overlapping tiles, on heights over a ground. All tiles of a chunk's images are one batch."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ...rules.finding import cells, paint, pyramid, smoothing
from ...rules.finding.cells import FIRST, GROUND, LEAST, MEAN, MOST, SECOND, SHARPNESS, SUM, THIRD
from ...rules.finding.rows import REACH, STRIP
from ...rules.team import Array, parts_of
from .. import chunks
from . import plateaus
from .heights import Heights
from .pyramid import Band
from .shapes import Shapes
from .statistics import TINY, Ranked, two_means
from .targets import Recipe

PLAIN_CELLS = 48  # along a side, where there is no opening: tiles then only follow the light
SHARP = 0.7  # of the usual sharpness of things: an edge of so much is in focus
ROUNDING, VISIBLE = 0.6, 0.012  # a thing differs from its ground by this many levels, and share of the range
SPECKS = 0.6  # of the gap: the most that a floor is raised against specks
INKY = 0.85  # of the darkest ink: what is so dark is ink, sharp or not
WAYS = 8  # directions in which lines are followed


def groups(recipes: Sequence[Recipe]) -> list[tuple[Recipe, Any]]:
    """Each recipe of a chunk, and the images that it is for."""
    kinds = {id(recipe): recipe for recipe in recipes}.values()
    if len(kinds) == 1:
        return [(recipes[0], slice(None))]
    return [(kind, np.flatnonzero([recipe is kind for recipe in recipes])) for kind in kinds]


@cache
def _line_steps() -> np.ndarray:
    angles, taps = np.arange(WAYS)[:, None] * np.pi / WAYS, np.arange(-REACH, REACH + 1)
    return (np.rint(taps * np.sin(angles)) * smoothing.LINE + np.rint(taps * np.cos(angles))).astype(np.int32)


class Tiles:
    """The grids of a chunk, and the steps that fill them. `tile` is a side in pixels, if the user gave one."""

    def __init__(
        self, shapes: Shapes, recipes: Sequence[Recipe], tile: float | None, steps: int | None
    ) -> None:
        self.pyramid = source = shapes.pyramid
        self.backend, self.n, self.groups = source.backend, source.n, groups(recipes)
        self.layout, self.plan = source.layouts(), np.zeros((self.n, cells.PLAN_COLUMNS), np.float32)
        self.light, self.sides = np.zeros((self.n, 7)), np.zeros(self.n)
        for recipe, some in self.groups:
            self._lay_out(shapes, recipe, some, tile)
            self.layout[some, cells.STEPS] = steps or recipe.steps
        self.layouts, self.plans = self.backend.put(self.layout), self.backend.put(self.plan)
        self.finest = source.levels.shapes[self.layout[:, cells.FINE].min()].tolist()
        source.build(int(self.layout[:, cells.CELL].max()))
        rows, columns = source.levels.shapes[self.layout[:, cells.CELL].min(), 1:3].tolist()
        shape = self.n, cells.LAYERS, rows + 2 * REACH, columns + 2 * REACH
        self.grids = self.backend.xp.empty(shape, np.float32)
        self._find_ground()
        if self._lower_plateaus(self._weigh()):
            self._weigh()
        self._find_cuts()

    def _lay_out(self, shapes: Shapes, recipe: Recipe, some: Any, tile: float | None) -> None:
        levels, layout = self.pyramid.levels, self.layout
        side = recipe.side(shapes) if callable(recipe.side) else np.full(self.n, recipe.side)
        sign, last = np.where(side < 0, -1, 1), len(levels.shapes) - 1
        sized = recipe.window or recipe.detail < np.inf
        size = self.pyramid.scene.sizes[some]
        width = np.minimum(shapes.width(sign)[some], recipe.widest * size) if sized else 1
        if recipe.window:  # the opening is five to nine cells wide
            window = np.full(len(sign[some]), tile) if tile else recipe.window * width
            cell = np.log2(window / 4).astype(int).clip(levels.first + 1, last)
            layout[some, cells.WINDOW] = np.rint((window / 2.0**cell - 1) / 2).clip(1, REACH)
            layout[some, cells.SPREAD], layout[some, cells.EDGE] = 1, recipe.blur > 0
        else:
            size = np.full_like(size, tile / (2 * recipe.tile + 1)) if tile else size / PLAIN_CELLS
            cell = np.log2(size).astype(int).clip(levels.first + 1, last)
        fine = np.log2(np.maximum(width / recipe.detail, 1)).round().astype(int).clip(levels.first, cell - 1)
        layout[some, cells.CELL], layout[some, cells.FINE], layout[some, cells.TILE] = cell, fine, recipe.tile
        layout[some, cells.SMOOTH] = levels.size if recipe.along_lines else levels.shapes[fine, pyramid.START]
        self.plan[some, cells.SIGN], self.sides[some] = sign[some], side[some]
        if recipe.lit:
            self.light[some, :6] = shapes.ground(sign)[some]

    def _by_rows(self, kernel: Any, *args: Any) -> None:
        self.backend.run(kernel, (self.n, parts_of(self.grids.shape[2], cells.BAND)), *args)

    def _spread(self, kind: int, source: int, target: int, radius: int) -> None:
        self._by_rows(
            cells.spread, self.pyramid.shapes, self.layouts, self.grids, source, target, kind, radius
        )

    def _find_ground(self) -> None:
        source, (_, height, _, pitch) = self.pyramid, self.finest
        tables = source.values, source.shapes, self.layouts, self.plans
        if any(recipe.along_lines for recipe, _ in self.groups):
            parts = parts_of(height, smoothing.ROWS) * parts_of(pitch, smoothing.SPAN)
            self.backend.run(smoothing.follow, (self.n, parts), *tables, self.backend.put(_line_steps()))
        if self.layout[:, cells.WINDOW].any():
            self._by_rows(cells.begin, *tables, self.grids)
            if self.layout[:, cells.EDGE].any():
                self._spread(MOST, SECOND, SHARPNESS, cells.EDGE)
            self._spread(LEAST, FIRST, SECOND, cells.WINDOW)
            self._spread(MOST, SECOND, FIRST, cells.WINDOW)
            self._spread(MEAN, FIRST, GROUND, cells.SPREAD)
        if not self.layout[:, cells.WINDOW].all():
            self._lay_light(np.where(self.layout[:, cells.WINDOW, None], np.nan, self.light))

    def _lay_light(self, terms: np.ndarray) -> None:
        tables = self.pyramid.shapes, self.layouts, self.backend.put(terms, np.float32)
        self._by_rows(cells.lay_light, *tables, self.grids)

    def _weigh(self) -> np.ndarray:
        """Fill in the plans from sampled heights. Returns the sampled ground."""
        source, plan, sample = self.pyramid, self.plan, self.pyramid.scene.sample
        plain, soft, ground, sharpness = source.probe(self.layouts, self.grids)
        sign = plan[:, cells.SIGN, None]
        raw, plain, soft = (sign * each - ground for each in (source.tones.values, plain, soft))
        unseen = np.maximum(ROUNDING * sample.quantum, VISIBLE * source.tones.span)
        plan[:, cells.BLACK], plan[:, cells.PAPER] = -sample.black, 1 / (sample.lightness + TINY)
        self.heights = []
        for recipe, some in self.groups:
            found = Heights(recipe, raw[some], plain[some], soft[some], sample.lightness[some])
            least = np.maximum(unseen, recipe.contrast * sample.lightness)[some]
            found.floor = np.maximum(found.floor, least)
            self.heights.append(found)
            plan[some, cells.OFFSET], plan[some, cells.FLOOR] = found.offset, found.floor
            plan[some, cells.SHARE], plan[some, cells.SLOPES] = found.share, recipe.slopes
            plan[some, cells.LONE] = np.minimum(recipe.specks * found.noise, SPECKS * found.gap + found.floor)
            plan[some, cells.SMOOTHING] = found.smoothing.clip(0, 1)
            plan[some, cells.SOFTENING] = (found.smoothing - 1).clip(0)
            plan[some, cells.CEILING] = np.inf
            if recipe.blur:
                plan[some, cells.CEILING] = np.maximum(INKY * found.top, 2 * found.floor)
                usual = two_means(Ranked(sharpness[some]).steps(256)).upper
                plan[some, cells.BLUR] = recipe.blur * found.gap
                plan[some, cells.SHARP] = 1 / (SHARP * usual + TINY)
        self.plans = self.backend.put(plan)
        return ground

    def _lower_plateaus(self, ground: np.ndarray) -> bool:
        """Take what was too large for the opening off the ground. Returns whether there was any."""
        limits = np.full((self.n, 7), np.nan)
        for (recipe, some), found in zip(self.groups, self.heights, strict=True):
            if recipe.plateau:
                usual = found.top if recipe.on_page else found.gap
                height = np.maximum(recipe.plateau * usual, 2 * found.floor)
                limits[some] = plateaus.light_beneath(ground[some], height, recipe.on_page)
        if np.isnan(limits).all():
            return False
        self._lay_light(limits)
        return True

    def _find_cuts(self) -> None:
        source, (_, height, width, pitch) = self.pyramid, self.finest
        tables = source.shapes, self.layouts, self.plans
        self._by_rows(cells.cut, *tables, self.grids, 0)
        for step in range(self.layout[:, cells.STEPS].max()):
            self._by_rows(cells.split, source.values, *tables, self.grids)
            self._spread(SUM, FIRST, THIRD, cells.TILE)
            self._spread(SUM, SECOND, FIRST, cells.TILE)
            self._by_rows(cells.cut, *tables, self.grids, step + 1)
        self.bars = self.backend.xp.empty((self.n, height * pitch), np.float32)
        flat = self.grids.reshape(self.n, cells.LAYERS, -1)
        grid = self.n, parts_of(height, paint.LINES) * parts_of(width, STRIP)
        self.backend.run(paint.set_bars, grid, source.values, *tables, flat, self.grids.shape[3], self.bars)

    def mark(self, band: Band, masks: Array) -> None:
        """Fill the (n, lines, width) masks of a band, which lie on any device."""
        source = self.pyramid
        grid = self.n, parts_of(masks.shape[1], paint.LINES) * parts_of(masks.shape[2], STRIP)
        with chunks.writing(self.backend, masks) as out:
            args = source.views, source.shapes, self.layouts, self.plans, self.bars, out
            self.backend.run(paint.mark, grid, *band, *args, **source.constants)
