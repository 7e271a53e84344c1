"""Two-means in overlapping tiles, on heights over a ground. All tiles of a chunk's images are one batch."""

from functools import cache
from typing import Any

import numpy as np

from ...core import chunking
from ...kernels.language import Array, count_parts
from ...kernels.targets import cells, paint, smoothing
from ...kernels.targets.cells import FIRST, GROUND, LEAST, MEAN, MOST, SECOND, SHARPNESS, SUM, THIRD
from ...kernels.targets.rows import REACH, STRIP
from . import plans, plateaus
from .layout import Groups, Layout
from .pyramid import Band, Pyramid

WAYS = 8  # directions in which lines are followed


@cache
def _line_steps() -> np.ndarray:
    angles, taps = np.arange(WAYS)[:, None] * np.pi / WAYS, np.arange(-REACH, REACH + 1)
    return (np.rint(taps * np.sin(angles)) * smoothing.LINE + np.rint(taps * np.cos(angles))).astype(np.int32)


class Tiles:
    """The grids of a chunk, and the steps that fill them. See `rules.finding.cells`."""

    def __init__(self, source: Pyramid, kinds: Groups, layout: Layout) -> None:
        self.pyramid, self.kinds, self.layout = source, kinds, layout
        self.backend, self.n, table = source.backend, source.n, layout.table
        self.layouts = self.backend.put(table)
        self.finest = source.levels.shapes[table[:, cells.FINE].min()].tolist()
        source.build(int(table[:, cells.CELL].max()))
        rows, columns = source.levels.shapes[table[:, cells.CELL].min(), 1:3].tolist()
        shape = self.n, cells.LAYERS, rows + 2 * REACH, columns + 2 * REACH
        self.grids = self.backend.xp.empty(shape, np.float32)

        if table[:, cells.WINDOW].any():
            self._open()
        self._lay_light(layout.light)
        if self._lay_light(self._beneath_plateaus(self._weigh())):
            self._weigh()
        self._find_cuts()

    def _by_rows(self, kernel: Any, *args: Any) -> None:
        self.backend.run(kernel, (self.n, count_parts(self.grids.shape[2], cells.BAND)), *args)

    def _spread(self, kind: int, source: int, target: int, radius: int) -> None:
        self._by_rows(
            cells.spread, self.pyramid.shapes, self.layouts, self.grids, source, target, kind, radius
        )

    def _open(self) -> None:
        """The ground as an opening: what is left once everything narrower than the window is shaved off."""
        source, (_, height, _, pitch) = self.pyramid, self.finest
        signs = self.backend.put(self.layout.sign[:, None], np.float32)  # the first column of the plans
        tables = source.values, source.shapes, self.layouts, signs
        if any(recipe.along_lines for recipe, _ in self.kinds):
            parts = count_parts(height, smoothing.ROWS) * count_parts(pitch, smoothing.SPAN)
            self.backend.run(smoothing.follow, (self.n, parts), *tables, self.backend.put(_line_steps()))
        self._by_rows(cells.begin, *tables, self.grids)
        if self.layout.table[:, cells.EDGE].any():
            self._spread(MOST, SECOND, SHARPNESS, cells.EDGE)
        self._spread(LEAST, FIRST, SECOND, cells.WINDOW)
        self._spread(MOST, SECOND, FIRST, cells.WINDOW)
        self._spread(MEAN, FIRST, GROUND, cells.SPREAD)

    def _lay_light(self, terms: np.ndarray) -> bool:
        """Returns whether any image has terms."""
        if np.isnan(terms[:, 0]).all():
            return False
        tables = self.pyramid.shapes, self.layouts, self.backend.put(terms, np.float32)
        self._by_rows(cells.lay_light, *tables, self.grids)
        return True

    def _weigh(self) -> np.ndarray:
        """Make the plans, and return the sampled ground."""
        probes = self.pyramid.probe(self.layouts, self.grids)
        table, self.heights = plans.weigh(self.pyramid, self.kinds, self.layout, probes)
        self.plans = self.backend.put(table)
        return probes[smoothing.BELOW]

    def _beneath_plateaus(self, ground: np.ndarray) -> np.ndarray:
        terms = np.full((self.n, 7), np.nan)
        for (recipe, some), heights in zip(self.kinds, self.heights, strict=True):
            if recipe.plateau:
                usual = heights.top if recipe.on_page else heights.gap
                least = np.maximum(recipe.plateau * usual, 2 * heights.floor)
                terms[some] = plateaus.light_beneath(ground[some], heights.blended, least, recipe.on_page)
        return terms

    def _find_cuts(self) -> None:
        source, (_, height, width, pitch) = self.pyramid, self.finest
        tables = source.shapes, self.layouts, self.plans
        self._by_rows(cells.cut, *tables, self.grids, 0)
        for step in range(self.layout.table[:, cells.STEPS].max()):
            self._by_rows(cells.split, source.values, *tables, self.grids)
            self._spread(SUM, FIRST, THIRD, cells.TILE)
            self._spread(SUM, SECOND, FIRST, cells.TILE)
            self._by_rows(cells.cut, *tables, self.grids, step + 1)
        self.bars = self.backend.xp.empty((self.n, height * pitch), np.float32)
        flat = self.grids.reshape(self.n, cells.LAYERS, -1)
        grid = self.n, count_parts(height, paint.LINES) * count_parts(width, STRIP)
        self.backend.run(paint.set_bars, grid, source.values, *tables, flat, self.grids.shape[3], self.bars)

    def mark(self, band: Band, masks: Array) -> None:
        """Fill the (n, lines, width) masks of a band, which lie on any device."""
        source = self.pyramid
        grid = self.n, count_parts(masks.shape[1], paint.LINES) * count_parts(masks.shape[2], STRIP)
        with chunking.output_buffer(self.backend, masks) as out:
            args = source.views, source.shapes, self.layouts, self.plans, self.bars, out
            self.backend.run(paint.mark, grid, *band, *args, **source.constants)
