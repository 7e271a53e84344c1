"""The planes of a chunk at every scale, read a band at a time where an image is too large to hold."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import count_valid
from ...kernels.language import Array, count_parts
from ...kernels.targets import cells, plane, pyramid, smoothing
from ...kernels.targets.rows import STRIP
from . import overlays, planes, tones
from .sample import lattice
from .scene import Scene

MAX_FIRST_LEVEL_PIXELS = 1 << 23  # in the first level; a larger image starts coarser
BAND_PIXELS = 1 << 22
MEASURED = 1 << 14  # pixels of a level that are enough to tell what it holds
SPARSEST = 7  # but at least one row in so many is looked at


class Levels(NamedTuple):
    """Level i is the plane halved i times."""

    first: int
    shapes: np.ndarray  # see `rules.finding.pyramid`
    size: int  # of all levels together
    first_size: int
    stretches: np.ndarray  # for `pyramid.measure`
    starts: np.ndarray  # each level's first stretch


@lru_cache(64)
def levels_of(height: int, width: int, most: int) -> Levels:
    shapes: list[tuple[int, int, int, int]] = [(0, height, width, width)]
    stretches: list[tuple[int, ...]] = []
    sizes: list[int] = []
    start, starts = 0, []
    while len(sizes) < 2 or min(height, width) >= 8:
        height, width = count_parts(height, 2), count_parts(width, 2)
        pitch = width + width % 2
        shapes.append((start, height, width, pitch))
        if height * width <= most or 1 << len(shapes) > STRIP:
            step = min(SPARSEST, count_parts(height * width, MEASURED))
            rows = step * count_parts(MEASURED, width)
            starts.append(len(stretches))
            for y in range(1, max(height - 1, 2), rows):
                stretches.append((start, width, pitch, y, min(y + rows, height - 1), step, len(shapes) - 1))
            sizes.append((height + height % 2) * pitch)
            start += sizes[-1]
    table, first = np.array(shapes, np.int32), len(shapes) - len(sizes)
    return Levels(first, table, start, sizes[0], np.array(stretches, np.int32), np.array(starts))


class Band(NamedTuple):
    """Lines `first` to `last`, within (n, rows, width * channels) pixels that start at line `top`."""

    pixels: Array
    valid: Array
    masked: int
    top: int
    first: int
    last: int


class Pyramid:
    """`values` holds each image's levels, and after them room for one more of the first's size."""

    def __init__(self, backend: Backend, scene: Scene, chosen: planes.Plane, limit: int) -> None:
        self.backend, self.scene, self.plane, self.limit = backend, scene, chosen, limit
        sample, batch = scene.sample, scene.batch
        self.n = n = sample.n
        self.tones = tones.of(sample, chosen.applied(sample))
        self.views = backend.put(tones.views(sample, chosen, self.tones))
        self.constants = {
            "PIXEL_STRIDE": batch.channels + batch.alpha,
            "CHANNELS": batch.channels,
            "real": sample.origin.dtype.type,
        }
        self.levels = levels = levels_of(*batch.shape[-2:], MAX_FIRST_LEVEL_PIXELS)
        self.shapes = backend.put(levels.shapes)
        self.values = backend.xp.empty((n, levels.size + levels.first_size), np.float32)
        self._whole: Band | None = None
        _, height, _, pitch = levels.shapes[levels.first].tolist()
        if height % 2:
            self.values[:, height * pitch : levels.first_size] = np.nan
        self.pixels = np.zeros(n, np.int64)  # of each scene
        for band in self.bands():
            own = band.valid[:, band.first - band.top : band.last - band.top] if band.masked else None
            self.pixels += count_valid(backend, own, n, (band.last - band.first) * batch.shape[-1])
            rows = count_parts(band.last - band.first, plane.ROWS << levels.first)
            args = *band, self.views, levels.first, pitch, self.values
            backend.run(
                plane.shrink, (n, rows * count_parts(pitch << levels.first, STRIP)), *args, **self.constants
            )
        self._built = levels.first

    def build(self, last: int) -> None:
        """Make the levels up to this one."""
        for level in range(self._built + 1, last + 1):
            parts = count_parts(int(self.levels.shapes[level, pyramid.HEIGHT]) + 1, pyramid.ROWS)
            self.backend.run(pyramid.halve, (self.n, parts), self.values, self.shapes, level)
            self._built = level

    def bands(self) -> Iterator[Band]:
        """The pixels, with a line more on each side of a band, by which to tell a hot pixel."""
        if self._whole:
            yield self._whole
            return
        scene, shift = self.scene, self.levels.first
        height, width = scene.batch.shape[-2:]
        rows = height if height * width <= self.limit else min(self.limit, BAND_PIXELS) // width
        rows = count_parts(rows, 1 << shift) << shift
        for first in range(0, height, rows):
            last = min(first + rows, height)
            top, bottom = max(first - 1, 0), min(last + 1, height)
            piece = scene.batch.load(self.backend, scene.images, slice(top, bottom), offset=top * width)
            piece = scene.restrict(self.backend, piece)
            masked = piece.valid is not None
            valid: Any = piece.valid if masked else self.backend.xp.empty((self.n, bottom - top), bool)
            shape = self.n, bottom - top, -1
            band = Band(piece.pixels.reshape(shape), valid.reshape(shape), int(masked), top, first, last)
            self._whole = band if rows >= height else None
            yield band

    def energies(self) -> np.ndarray:
        """(n, levels from the first, columns of `rules.finding.pyramid`), on the host."""
        backend, stretches = self.backend, self.levels.stretches
        self.build(len(self.levels.shapes) - 1)
        sums = backend.xp.empty((self.n, len(stretches), pyramid.ENERGY_COLUMNS))
        muted = backend.put(overlays.boxes(self.scene.foreign, self.scene.boxes))
        backend.run(pyramid.measure, sums.shape[:2], self.values, backend.put(stretches), muted, sums)
        return np.add.reduceat(backend.get(sums), self.levels.starts, axis=1)

    def layouts(self) -> np.ndarray:
        """The `layouts` of `rules.finding.cells`, as for the first level."""
        layouts = np.zeros((self.n, cells.WIDE + 1), np.int32)
        layouts[:, cells.FINE], layouts[:, cells.TOP :] = self.levels.first, self.scene.boxes
        return layouts

    def probe(self, layouts: Array, grids: Array | None) -> np.ndarray:
        """(4, n, points): the `probes` of `rules.finding.smoothing`, at the sample's points."""
        backend, sample = self.backend, self.scene.sample
        points = backend.put(lattice(sample.side))
        probes = backend.xp.empty((self.n, 4, points.shape[1]), np.float32)
        source = probes[:, None] if grids is None else grids
        args = self.values, self.shapes, layouts, source, int(grids is not None), points, probes
        backend.run(smoothing.probe, (self.n, count_parts(points.shape[1], 1024)), *args)
        found = backend.get(probes).transpose(1, 0, 2)
        return found if sample.valid.all() else np.where(sample.valid, found, np.nan)
