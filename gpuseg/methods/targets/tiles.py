"""Launch the kernels that estimate the background, run two-means in overlapping tiles, and write the masks.

Each launch covers all the images of a chunk, whatever their recipes. `kernels.targets.tables` defines the
terms and the arrays.
"""

from functools import cache

import numpy as np

from ...core import chunking
from ...kernels.language import Array, count_parts
from ...kernels.targets import cells, masks, smoothing, tables
from ...kernels.targets.rows import MARGIN, STRIP
from . import large_objects, threshold_params
from .geometry import TileGeometry
from .pyramid import PixelBand, Pyramid
from .recipes import RecipeGroups
from .statistics import has_any

LINE_DIRECTIONS = 8


@cache
def _line_offsets() -> np.ndarray:
    """The `offsets` of `smoothing.smooth_along_lines`."""
    angles = np.arange(LINE_DIRECTIONS)[:, None] * np.pi / LINE_DIRECTIONS
    distances = np.arange(-MARGIN, MARGIN + 1)
    rows, columns = np.rint(distances * np.sin(angles)), np.rint(distances * np.cos(angles))
    return (rows * smoothing.PATCH_PITCH + columns).astype(np.int32)


class TileThresholds:
    """The thresholds of one chunk, which are computed on construction. `fill_masks` applies them.

    `contrast_models` has the model of each of the `groups`.
    """

    def __init__(self, pyramid: Pyramid, groups: RecipeGroups, geometry: TileGeometry) -> None:
        self.pyramid, self.groups, self.geometry = pyramid, groups, geometry
        self.backend, self.n, table = pyramid.backend, pyramid.n, geometry.table
        # Every kernel here takes these two tables.
        self._tables = {"levels": pyramid.level_table, "geometry": self.backend.put(table)}
        # Arrays and launches are sized for the image that has the finest levels.
        self._fine_level = pyramid.levels.table[table[:, tables.FINE_LEVEL].min()].tolist()
        _, rows, columns, _ = pyramid.levels.table[table[:, tables.CELL_LEVEL].min()].tolist()
        pyramid.build_up_to(int(table[:, tables.CELL_LEVEL].max()))
        rows, columns = rows + 2 * MARGIN, columns + 2 * MARGIN
        self.grids = self.backend.xp.empty((self.n, tables.N_LAYERS, rows, columns), np.float32)
        self._cell_parts = self.n, count_parts(rows, cells.PART_ROWS)

        if has_any(table[:, tables.OPENING_RADIUS]):
            self._open_background()
        self._apply_surfaces(geometry.surfaces)
        background = self._estimate_params()
        if self._apply_surfaces(self._surfaces_beneath_large_objects(background)):
            self._estimate_params()
        self._run_two_means()
        self._fill_fine_thresholds()

    def _box_filter(self, operation: int, radius_column: int, *, source: int, target: int) -> None:
        self.backend.launch(
            cells.box_filter,
            self._cell_parts,
            grids=self.grids,
            source=source,
            target=target,
            operation=operation,
            radius_column=radius_column,
            **self._tables,
        )

    def _open_background(self) -> None:
        """Estimate the background as a smoothed opening, which removes objects narrower than its window."""
        backend, values, (_, height, _, pitch) = self.backend, self.pyramid.values, self._fine_level
        polarities = backend.put(self.geometry.polarity, np.float32)
        if any(recipe.along_lines for recipe, _ in self.groups):
            parts = count_parts(height, smoothing.PATCH_ROWS) * count_parts(pitch, smoothing.PATCH_COLUMNS)
            backend.launch(
                smoothing.smooth_along_lines,
                (self.n, parts),
                pyramid=values,
                polarities=polarities,
                offsets=backend.put(_line_offsets()),
                **self._tables,
            )
        backend.launch(
            cells.load_cells,
            self._cell_parts,
            pyramid=values,
            polarities=polarities,
            grids=self.grids,
            **self._tables,
        )
        if has_any(self.geometry.table[:, tables.SHARPNESS_RADIUS]):
            self._box_filter(
                cells.MAXIMUM, tables.SHARPNESS_RADIUS, source=tables.PEAKS, target=tables.SHARPNESS
            )
        self._box_filter(cells.MINIMUM, tables.OPENING_RADIUS, source=tables.CELL_MEANS, target=tables.ERODED)
        self._box_filter(cells.MAXIMUM, tables.OPENING_RADIUS, source=tables.ERODED, target=tables.OPENED)
        self._box_filter(cells.MEAN, tables.BACKGROUND_RADIUS, source=tables.OPENED, target=tables.BACKGROUND)

    def _apply_surfaces(self, surfaces: np.ndarray) -> bool:
        """Put quadratic surfaces into the background. Returns whether any image has one."""
        if not has_any(~np.isnan(surfaces[:, tables.TERM_1])):
            return False
        on_device = self.backend.put(surfaces, np.float32)
        self.backend.launch(
            cells.apply_surface, self._cell_parts, surfaces=on_device, grids=self.grids, **self._tables
        )
        return True

    def _estimate_params(self) -> np.ndarray:
        """Set `params` and `contrast_models`, and return the background at the sample's points."""
        readings = self.pyramid.read_at_sample(self._tables["geometry"], self.grids)
        params, self.contrast_models = threshold_params.estimate_params(
            self.pyramid, self.groups, self.geometry, readings
        )
        self.params = self.backend.put(params)
        return readings[smoothing.READ_BACKGROUND]

    def _surfaces_beneath_large_objects(self, background: np.ndarray) -> np.ndarray:
        surfaces = np.full((self.n, tables.SURFACE_COLUMNS), np.nan)
        for (recipe, members), model in zip(self.groups, self.contrast_models, strict=True):
            if recipe.large_object_contrast:
                # Thin strokes are paler than their ink, so a blot is compared with the darkest of them.
                reference = model.top_contrast if recipe.on_page else model.object_contrast
                # A large cell's rim passes for noise and raises the floor, which then needs no margin.
                floor = 2 * model.floor if recipe.on_page else model.floor
                min_contrast = np.maximum(recipe.large_object_contrast * reference, floor)
                surfaces[members] = large_objects.surfaces_beneath(
                    background[members], model.contrasts, min_contrast, recipe.on_page
                )
        return surfaces

    def _run_two_means(self) -> None:
        """Start each cell's threshold at its floor, and then alternate assignment and update."""
        backend, parts = self.backend, self._cell_parts
        arrays = {"params": self.params, "grids": self.grids, **self._tables}
        backend.launch(cells.set_thresholds, parts, iteration=0, **arrays)
        for iteration in range(1, int(self.geometry.table[:, tables.N_ITER].max()) + 1):
            backend.launch(cells.assign_classes, parts, pyramid=self.pyramid.values, **arrays)
            self._box_filter(
                cells.SUM, tables.TILE_RADIUS, source=tables.CELL_SHARE, target=tables.TILE_SHARE
            )
            self._box_filter(
                cells.SUM, tables.TILE_RADIUS, source=tables.CELL_CONTRAST, target=tables.TILE_CONTRAST
            )
            backend.launch(cells.set_thresholds, parts, iteration=iteration, **arrays)

    def _fill_fine_thresholds(self) -> None:
        _, height, width, pitch = self._fine_level
        self.fine_thresholds = self.backend.xp.empty((self.n, height * pitch), np.float32)
        self.backend.launch(
            masks.fill_fine_thresholds,
            (self.n, count_parts(height, masks.PART_ROWS) * count_parts(width, STRIP)),
            pyramid=self.pyramid.values,
            params=self.params,
            flat_grids=self.grids.reshape(self.n, tables.N_LAYERS, -1),
            grid_pitch=self.grids.shape[3],
            fine_thresholds=self.fine_thresholds,
            **self._tables,
        )

    def fill_masks(self, band: PixelBand, out: Array) -> None:
        """Write the (n, rows, width) masks of a band into `out`, which may lie on any device."""
        with chunking.output_buffer(self.backend, out) as buffer:
            self.backend.launch(
                masks.apply_thresholds,
                (self.n, count_parts(out.shape[1], masks.PART_ROWS) * count_parts(out.shape[2], STRIP)),
                pixels=band.pixels,
                valid=band.valid,
                masked=band.masked,
                top=band.top,
                first=band.first,
                last=band.last,
                projections=self.pyramid.projection_table,
                params=self.params,
                fine_thresholds=self.fine_thresholds,
                masks=buffer,
                **self._tables,
                **self.pyramid.pixel_constants,
            )
