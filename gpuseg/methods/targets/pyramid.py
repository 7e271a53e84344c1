"""Build the box pyramid of each image's plane on a device, and read measurements back from it.

Level i is the plane halved i times, by the means of 2 x 2 blocks. The full-size level 0 is never stored, and
an image that is too large to hold is read one band of rows at a time.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import count_valid
from ...kernels.language import Array, count_parts
from ...kernels.targets import plane, pyramid, smoothing, tables
from ...kernels.targets.rows import STRIP
from . import clipping, lattice, overlays
from .planes import Projection
from .scene import Scene

MAX_FIRST_LEVEL_PIXELS = 1 << 23  # A larger image starts at a coarser level.
BAND_PIXELS = 1 << 22  # in one band of an image that is too large to hold
MEASURED_PIXELS = 1 << 14  # The derivatives of this many pixels describe a level well enough.
MAX_ROW_STEP = 7  # Even so, at least one row in this many is measured.


class PyramidLevels(NamedTuple):
    """Where the levels lie in one image's row of values. `kernels.targets.pyramid` names the columns."""

    first: int  # the finest level that is stored
    table: np.ndarray  # the kernels' `levels`, with a row for every level from 0
    total_size: int  # the values of all stored levels
    first_size: int  # the values of the first
    blocks: np.ndarray  # the kernel's `blocks`: the rows whose derivatives are summed
    first_blocks: np.ndarray  # for each stored level, the number of its first block


@lru_cache(64)
def plan_levels(height: int, width: int, max_first_pixels: int) -> PyramidLevels:
    """Halve an image until a side is shorter than 8, but at least until two levels are stored."""
    table: list[tuple[int, int, int, int]] = [(0, height, width, width)]
    blocks: list[tuple[int, ...]] = []
    sizes: list[int] = []
    start, first_blocks = 0, []
    while len(sizes) < 2 or min(height, width) >= 8:
        height, width = count_parts(height, 2), count_parts(width, 2)
        level, pitch = len(table), width + width % 2
        table.append((start, height, width, pitch))
        # A pixel of the first level must fit into a strip, so no coarser level can be the first.
        if height * width <= max_first_pixels or 2 << level > STRIP:
            step = min(MAX_ROW_STEP, count_parts(height * width, MEASURED_PIXELS))
            rows = step * count_parts(MEASURED_PIXELS, width)
            first_blocks.append(len(blocks))
            for y in range(1, max(height - 1, 2), rows):
                blocks.append((level, start, width, pitch, y, min(y + rows, height - 1), step))
            sizes.append((height + height % 2) * pitch)
            start += sizes[-1]
    return PyramidLevels(
        first=len(table) - len(sizes),
        table=np.array(table, np.int32),
        total_size=start,
        first_size=sizes[0],
        blocks=np.array(blocks, np.int32),
        first_blocks=np.array(first_blocks),
    )


class PixelBand(NamedTuple):
    """The image rows `first` to `last` of a chunk, with one more row on each side where there is one."""

    pixels: Array  # (n, rows, width * stored channels)
    valid: Array  # (n, rows, width) if `masked`, and otherwise a placeholder
    masked: int  # 1 or 0
    top: int  # the image row at which `pixels` starts
    first: int
    last: int


class Pyramid:
    """The pyramids of one chunk of images. Only the first level is built at once; see `build_up_to`.

    `limit` is the most pixels of an image to hold at a time.

    Attributes
    ----------
    values : (n, values) float32 on the device: each image's levels, and after them room for a copy of the
        first, which is used for smoothing along lines.
    level_table, projection_table : the kernels' `levels` and `projections`, on the device.
    pixel_constants : the constants of the kernels that read pixels.
    clipped : the plane at the sample's points, on the host.
    scene_pixels : (n,), the valid pixels of each scene.
    """

    def __init__(self, backend: Backend, scene: Scene, projection: Projection, limit: int) -> None:
        self.backend, self.scene, self.projection, self.limit = backend, scene, projection, limit
        sample, batch = scene.sample, scene.batch
        self.n = n = sample.n
        self.clipped = clipping.clip_plane(sample, projection.apply(sample))
        self.projection_table = backend.put(clipping.projection_table(sample, projection, self.clipped))
        self.pixel_constants = {
            "PIXEL_STRIDE": batch.channels + batch.alpha,
            "CHANNELS": batch.channels,
            "real": sample.origin.dtype.type,
        }
        self.levels = levels = plan_levels(*batch.shape[-2:], MAX_FIRST_LEVEL_PIXELS)
        self.level_table = backend.put(levels.table)
        self.values = backend.xp.empty((n, levels.total_size + levels.first_size), np.float32)
        self._only_band: PixelBand | None = None
        _, height, _, pitch = levels.table[levels.first].tolist()
        if height % 2:  # The kernel does not write the row that pads the level to an even height.
            self.values[:, height * pitch : levels.first_size] = np.nan
        self.scene_pixels = np.zeros(n, np.int64)
        for band in self.bands():
            rows = band.last - band.first
            valid = band.valid[:, band.first - band.top : band.last - band.top] if band.masked else None
            self.scene_pixels += count_valid(backend, valid, n, rows * batch.shape[-1])
            strips = count_parts(pitch << levels.first, STRIP)
            backend.launch(
                plane.fill_first_level,
                (n, count_parts(rows, plane.PART_ROWS << levels.first) * strips),
                pixels=band.pixels,
                valid=band.valid,
                masked=band.masked,
                top=band.top,
                first=band.first,
                last=band.last,
                projections=self.projection_table,
                shift=levels.first,
                pitch=pitch,
                pyramid=self.values,
                **self.pixel_constants,
            )
        self._last_built = levels.first

    def build_up_to(self, last: int) -> None:
        """Build the levels that are still missing, up to and including this one."""
        for level in range(self._last_built + 1, last + 1):
            parts = count_parts(int(self.levels.table[level, pyramid.HEIGHT]) + 1, pyramid.PART_ROWS)
            self.backend.launch(
                pyramid.halve_level,
                (self.n, parts),
                pyramid=self.values,
                levels=self.level_table,
                level=level,
            )
            self._last_built = level

    def bands(self) -> Iterator[PixelBand]:
        """The chunk's pixels on the device, with only the scene valid. The extra rows reveal hot pixels.

        If one band holds all the rows, it is kept for the next call.
        """
        if self._only_band:
            yield self._only_band
            return
        scene, shift = self.scene, self.levels.first
        height, width = scene.batch.shape[-2:]
        rows = height if height * width <= self.limit else min(self.limit, BAND_PIXELS) // width
        rows = count_parts(rows, 1 << shift) << shift  # A band holds whole rows of the first level.
        for first in range(0, height, rows):
            last = min(first + rows, height)
            top, bottom = max(first - 1, 0), min(last + 1, height)
            piece = scene.batch.load(self.backend, scene.images, slice(top, bottom), offset=top * width)
            piece = scene.restrict(self.backend, piece)
            masked = piece.valid is not None
            valid: Array = piece.valid if masked else self.backend.xp.empty((self.n, bottom - top), bool)
            shape = self.n, bottom - top, -1
            band = PixelBand(piece.pixels.reshape(shape), valid.reshape(shape), int(masked), top, first, last)
            self._only_band = band if rows >= height else None
            yield band

    def derivative_sums(self) -> np.ndarray:
        """(n, stored levels, N_SUMS) on the host. `kernels.targets.pyramid` names the sums."""
        backend, blocks = self.backend, self.levels.blocks
        self.build_up_to(len(self.levels.table) - 1)
        sums = backend.xp.empty((self.n, len(blocks), pyramid.N_SUMS))
        backend.launch(
            pyramid.sum_derivatives,
            (self.n, len(blocks)),
            pyramid=self.values,
            blocks=backend.put(blocks),
            overlay_boxes=backend.put(overlays.bounding_boxes(self.scene.overlay_points, self.scene.boxes)),
            sums=sums,
        )
        return np.add.reduceat(backend.get(sums), self.levels.first_blocks, axis=1)

    def initial_geometry(self) -> np.ndarray:
        """The kernels' `geometry` on the host, with the scene's box, and the first level as the fine one."""
        geometry = np.zeros((self.n, tables.GEOMETRY_COLUMNS), np.int32)
        geometry[:, tables.FINE_LEVEL] = self.levels.first
        geometry[:, tables.SCENE_TOP : tables.SCENE_WIDTH + 1] = self.scene.boxes
        return geometry

    def read_at_sample(self, geometry: Array, grids: Array | None) -> np.ndarray:
        """The (N_READINGS, n, points) results of `smoothing.read_at_points` on the host; NaN where invalid.

        Without `grids`, only the readings of the fine level mean anything.
        """
        backend, sample = self.backend, self.scene.sample
        points = backend.put(lattice.relative_points(sample.side))
        readings = backend.xp.empty((self.n, smoothing.N_READINGS, points.shape[1]), np.float32)
        backend.launch(
            smoothing.read_at_points,
            (self.n, count_parts(points.shape[1], smoothing.PART_POINTS)),
            pyramid=self.values,
            levels=self.level_table,
            geometry=geometry,
            grids=readings[:, None] if grids is None else grids,  # A placeholder needs only the right type.
            has_grids=int(grids is not None),
            points=points,
            readings=readings,
        )
        on_host = backend.get(readings).transpose(1, 0, 2)
        return on_host if sample.valid.all() else np.where(sample.valid, on_host, np.nan)
