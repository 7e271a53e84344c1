"""Overlapping tiles whose cuts blend into one surface. All tiles of a chunk's images are one batch."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...backends.protocol import Backend
from ...rules.adaptive import cells, cuts, ground
from ...rules.adaptive.cells import AVERAGE, GROUND, HIGH, LEAST, LOW, MEAN, MOST, SPARE
from ...rules.team import Array, parts_of
from .. import chunks
from ..arguments import Pair, Settings
from ..batch import Batch
from ..lazy import Banded
from . import plan
from .pyramid import Band, Pyramid
from .view import look

CUTS = LOW  # the layer that ends up holding them


def cost(batch: Batch) -> int:
    return (
        batch.dtype.itemsize * (batch.channels + batch.alpha)
        + 12
        + 64 * ground.SAMPLES // max(batch.size, ground.SAMPLES)
    )


def mark(
    settings: Settings,
    tile: Pair | None,
    grid: Pair | None,
    backend: Backend,
    batch: Batch,
    images: slice,
    limit: int,
    masks: Array,
) -> None:
    tiles = _fitted(settings, tile, grid, backend, batch, images, limit)
    for band in tiles.pyramid.bands():
        tiles.mark(band, masks[:, band.first : band.last])


def banded(
    settings: Settings, tile: Pair | None, grid: Pair | None, backend: Backend, batch: Batch
) -> Banded:
    with backend.current():
        tiles = _fitted(settings, tile, grid, backend, batch, slice(0, 1), chunks.whole(batch))

    def bands() -> Iterator[tuple[int, None, np.ndarray]]:
        for band in chunks.made_on(backend, tiles.pyramid.bands()):
            mask = np.empty((1, band.last - band.first, batch.shape[1]), bool)
            with backend.current():
                tiles.mark(band, mask)
            yield band.first, None, mask[0]

    return Banded(batch.shape, bands, None, None, 2, settings.max_iter or 1, True)


def _fitted(
    settings: Settings,
    tile: Pair | None,
    grid: Pair | None,
    backend: Backend,
    batch: Batch,
    images: slice,
    limit: int,
) -> "Tiles":
    view = look(backend, batch, images, settings)
    pyramid = Pyramid(view, images, limit)
    area = math.prod(tile) if tile else batch.size / math.prod(grid) if grid else 0
    tiles = Tiles(backend, pyramid, *plan.lay_out(view, pyramid.levels, pyramid.energies(), math.sqrt(area)))
    tiles.find_ground()
    tiles.find_cuts(settings.max_iter or 1)
    return tiles


class Tiles:
    """The grids of a chunk, and the steps that fill them. See `rules.adaptive`."""

    def __init__(self, backend: Backend, pyramid: Pyramid, layouts: np.ndarray, plans: np.ndarray) -> None:
        self.backend, self.pyramid, self.n = backend, pyramid, len(layouts)
        self.rows, self.columns = layouts[:, [cells.ROWS, cells.COLUMNS]].max(0).tolist()
        self.all_flat = bool(plans[:, cells.FLAT_GROUND].all())
        self.layouts, self.plans = backend.put(layouts), backend.put(plans)
        self.grids = backend.xp.full(
            (self.n, cells.LAYERS, self.rows + 2, self.columns + 2), np.nan, np.float32
        )
        self._by_rows(cells.summarise, pyramid.values, self.layouts, self.plans, self.grids)

    def _by_rows(self, kernel: Any, *args: Any) -> None:
        self.backend.run(kernel, (self.n, parts_of(self.rows, cells.BAND)), *args)

    def _step(self, kernel: Any, *layers: int) -> None:
        self._by_rows(kernel, self.layouts, self.plans, self.grids, *layers)

    def _filter(self, kind: int, source: int, target: int) -> None:
        self._by_rows(cells.neighbourhood, self.layouts, self.grids, source, target, kind)

    def _weigh(self, again: int) -> None:
        args = self.pyramid.samples, self.pyramid.points, self.layouts, self.grids, self.plans
        self.backend.run(ground.weigh, (self.n, 1), *args, again)

    def find_ground(self) -> None:
        if self.all_flat:
            self.grids[:, GROUND] = 0
            return
        opened, crest, heights = SPARE + 1, LOW, SPARE + 2
        self._filter(LEAST, LOW, SPARE)
        self._filter(MOST, SPARE, opened)
        self.backend.run(ground.mend_edges, (self.n, 1), self.layouts, self.grids, opened)
        self._filter(AVERAGE, opened, GROUND)
        self._weigh(0)
        self._filter(MOST, opened, crest)
        flat = self.grids.reshape(self.n, cells.LAYERS, -1)
        grid = self.n, 4 * parts_of(max(self.rows, self.columns), ground.LINES)
        self.backend.run(
            ground.climb, grid, self.layouts, self.plans, flat, self.columns + 2, opened, crest, heights
        )
        self._step(ground.agree, heights)
        # An object is at least a tile wide; a lone line's walk is not one.
        self._filter(LEAST, heights, SPARE)
        self._filter(MOST, SPARE, heights)
        self._step(ground.lower, opened, heights)
        self._filter(AVERAGE, opened, GROUND)
        self._weigh(1)

    def find_cuts(self, steps: int) -> None:
        cut, means, shares, tile_shares = CUTS, SPARE, SPARE + 1, SPARE + 3
        for layer in (HIGH, MEAN):  # from here on, heights over the ground
            self.grids[:, layer] -= self.grids[:, GROUND]
        self._filter(MOST, HIGH, SPARE)
        self._filter(AVERAGE, SPARE, HIGH)
        self._step(cuts.first_cuts, HIGH, cut)
        self._filter(AVERAGE, MEAN, means)
        for _ in range(steps):
            self._by_rows(cells.split, self.pyramid.values, self.layouts, self.plans, self.grids, cut, shares)
            self._filter(AVERAGE, shares, tile_shares)
            self._filter(AVERAGE, shares + 1, tile_shares + 1)
            self._step(cuts.next_cuts, tile_shares, means, HIGH)
            self._filter(AVERAGE, HIGH, cut)
            self.grids[:, cut] += self.grids[:, GROUND]

    def mark(self, band: Band, masks: Array) -> None:
        with chunks.writing(self.backend, masks) as out:
            parts = parts_of(out.shape[1], cuts.LINES) * parts_of(out.shape[2], cells.STRIP)
            self.backend.run(
                cuts.mark, (self.n, parts), *band[:4], self.layouts, self.plans, self.grids, CUTS, out
            )
