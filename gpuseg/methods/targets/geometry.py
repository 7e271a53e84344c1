"""Choose each image's polarity and the sizes of its cells, tiles and filters, from its objects' width.

`kernels.targets.tables` defines those terms, and the tables that are filled here.
"""

import numpy as np

from ...kernels.targets import tables
from ...kernels.targets.pyramid import START
from ...kernels.targets.rows import MARGIN
from .pyramid import PyramidLevels
from .recipes import Members, Recipe, RecipeGroups
from .statistics import clamp
from .structure import Structure

# Without an opening, tiles need only follow the illumination, and a picture is at least this many cells wide.
CELLS_PER_SIDE = 48
CELLS_PER_WINDOW = 4  # An opening's window is from this many cells wide to twice as many.


class TileGeometry:
    """For one chunk. `tile_side`, in pixels, and `n_iter` override the recipes, if the user gave them.

    Attributes
    ----------
    table : the kernels' `geometry`, on the host.
    surfaces : the kernels' `surfaces`, on the host: the background of each image, or NaN if it is an opening.
    polarity_votes, polarity : (n,): each image's vote, and the 1 or -1 that follows from it.
    """

    def __init__(
        self, structure: Structure, groups: RecipeGroups, tile_side: float | None, n_iter: int | None
    ) -> None:
        pyramid, n = structure.pyramid, structure.pyramid.n
        self.table, self.surfaces = pyramid.initial_geometry(), np.full((n, tables.SURFACE_COLUMNS), np.nan)
        self.polarity_votes, self.polarity = np.zeros((2, n))
        for recipe, members in groups:
            votes = recipe.polarity(structure) if callable(recipe.polarity) else np.full(n, recipe.polarity)
            polarity = np.where(votes < 0, -1, 1)
            self.polarity_votes[members], self.polarity[members] = votes[members], polarity[members]
            sizes = pyramid.scene.sizes[members]
            widths = recipe.max_width * sizes
            # Measuring the width is costly, and only these recipes depend on it.
            if recipe.opening_widths or recipe.pixels_per_width < np.inf:
                widths = np.minimum(widths, structure.width(polarity)[members])
            self._choose_levels(pyramid.levels, recipe, members, widths, sizes, tile_side)
            self.table[members, tables.TILE_RADIUS] = recipe.tile_radius
            self.table[members, tables.N_ITER] = n_iter or recipe.n_iter
            if not recipe.opening_widths:
                self.surfaces[members] = 0
            if recipe.quadratic_background:
                self.surfaces[members, : tables.N_TERMS] = structure.background_surface(polarity)[members]

    def _choose_levels(
        self,
        levels: PyramidLevels,
        recipe: Recipe,
        members: Members,
        widths: np.ndarray,
        sizes: np.ndarray,
        tile_side: float | None,
    ) -> None:
        """Set the cell and fine levels and the opening, from object widths and scene sizes in pixels."""
        table = self.table
        if recipe.opening_widths:
            window = recipe.opening_widths * widths
            if tile_side:  # The window must stay wider than the objects, yet narrow enough to follow shading.
                window = np.maximum(np.minimum(tile_side, sizes / 5), 0.7 * window)
            cell_side = window / CELLS_PER_WINDOW
        elif tile_side:
            cell_side = np.full_like(sizes, tile_side / (2 * recipe.tile_radius + 1))
        else:
            cell_side = sizes / CELLS_PER_SIDE
        cell_level = clamp(np.log2(cell_side).astype(int), levels.first + 1, len(levels.table) - 1)
        fine_side = np.maximum(widths / recipe.pixels_per_width, 1)
        fine_level = clamp(np.rint(np.log2(fine_side)).astype(int), levels.first, cell_level - 1)
        table[members, tables.CELL_LEVEL], table[members, tables.FINE_LEVEL] = cell_level, fine_level
        # Smoothing along lines writes its copy of the fine level after all the levels.
        table[members, tables.FINE_START] = (
            levels.total_size if recipe.along_lines else levels.table[fine_level, START]
        )
        if recipe.opening_widths:
            radius = clamp(np.rint((window / 2.0**cell_level - 1) / 2), 1, MARGIN)
            table[members, tables.OPENING_RADIUS], table[members, tables.OVERHANG] = radius, recipe.overhang
            table[members, tables.BACKGROUND_RADIUS] = 1
            table[members, tables.SHARPNESS_RADIUS] = recipe.blur_penalty > 0
