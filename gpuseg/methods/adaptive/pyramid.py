"""The planes of a chunk at every scale, made a band at a time where an image is too large to hold."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...rules.adaptive import plane
from ...rules.team import Array, parts_of
from .view import View, sample_points

MOST_PIXELS = 1 << 24  # in the finest level that is kept; a larger image starts coarser
BAND_PIXELS = 1 << 22
MEASURED = 1 << 16  # pixels of a level that are enough to tell what it holds
SPARSEST = 4  # but at least one row in so many is looked at


class Levels(NamedTuple):
    skipped: int  # halvings before the first level that is kept
    shapes: np.ndarray  # (levels, 3): start, height, width
    size: int
    stretches: np.ndarray  # for `plane.measure`
    firsts: np.ndarray  # each measured level's first stretch


@lru_cache(64)
def levels_of(height: int, width: int, most: int) -> Levels:
    shapes: list[tuple[int, int, int]] = []
    stretches: list[tuple[int, ...]] = []
    skipped, start, firsts = 0, 0, []
    while not shapes or min(shapes[-1][1:]) >= 8:
        if height * width > most:
            skipped += 1
        else:
            shapes.append((start, height, width))
            step = min(SPARSEST, parts_of(height * width, MEASURED))
            rows = step * parts_of(MEASURED, width)
            firsts.append(len(stretches))
            stretches += [
                (start, width, y, min(y + rows, height - 1), step) for y in range(1, max(height - 1, 2), rows)
            ]
            start += height * width
        height, width = -(-height // 2), -(-width // 2)
    return Levels(skipped, np.array(shapes), start, np.array(stretches, np.int32), np.array(firsts))


class Band(NamedTuple):
    """Lines `first` to `last` of the planes, within `rows` lines from `top`."""

    planes: Array
    top: int
    rows: int
    first: int
    last: int


class Pyramid:
    def __init__(self, view: View, images: slice, limit: int) -> None:
        self.view, self.images = view, images
        backend, n = view.backend, len(view.table)
        height, width = view.batch.shape[-2:]
        self.levels = levels = levels_of(height, width, MOST_PIXELS)
        self.values = backend.xp.empty((n, levels.size), np.float32)
        self.points = backend.put(sample_points(height, width)[0])
        self.samples = backend.xp.empty((n, 2, self.points.shape[1]), np.float32)
        self.band_rows = max(1, min(limit, BAND_PIXELS) // width >> levels.skipped) << levels.skipped
        if not levels.skipped:
            view.flatten(view.batch.load(backend, images), self.values)
        for band in self.bands():
            backend.run(plane.probe, (n, 1), *band, width, self.points, self.samples)
            self._keep(band)
        for (start, tall, wide), to in zip(
            levels.shapes[:-1].tolist(), levels.shapes[1:, 0].tolist(), strict=True
        ):
            self._halve(self.values, start, tall, wide, self.values, to)

    def _halve(self, source: Array, start: int, height: int, width: int, target: Array, to: int) -> None:
        grid = len(source), parts_of(height, 2 * plane.ROWS)
        self.view.backend.run(plane.halve, grid, source, start, height, width, target, to)

    def _keep(self, band: Band) -> None:
        """Halve a band down into the first level."""
        source, height, width = band.planes, band.last - band.first, self.view.batch.shape[-1]
        start = (band.first - band.top) * width
        for left in reversed(range(self.levels.skipped)):
            tall, wide = -(-height // 2), -(-width // 2)
            target = (
                self.view.backend.xp.empty((len(source), tall * wide), np.float32) if left else self.values
            )
            self._halve(
                source,
                start,
                height,
                width,
                target,
                0 if left else (band.first >> self.levels.skipped) * wide,
            )
            source, start, height, width = target, 0, tall, wide

    def bands(self) -> Iterator[Band]:
        """The planes at full size, with a line more on each side for smoothing."""
        view, (height, width) = self.view, self.view.batch.shape[-2:]
        if not self.levels.skipped:
            yield Band(self.values, 0, height, 0, height)
            return
        for first in range(0, height, self.band_rows):
            last = min(first + self.band_rows, height)
            top, bottom = max(first - 1, 0), min(last + 1, height)
            planes = view.backend.xp.empty((len(self.values), (bottom - top) * width), np.float32)
            view.flatten(view.batch.load(view.backend, self.images, slice(top, bottom)), planes)
            yield Band(planes, top, bottom - top, first, last)

    def energies(self) -> np.ndarray:
        """(n, levels, columns of `rules.adaptive.plane`), on the host."""
        backend, stretches = self.view.backend, self.levels.stretches
        sums = backend.xp.empty((len(self.values), len(stretches), plane.ENERGY_COLUMNS))
        backend.run(plane.measure, sums.shape[:2], self.values, backend.put(stretches), sums)
        return np.add.reduceat(backend.get(sums), self.levels.firsts, axis=1)
