"""From each image's recipe and the size of its things: its side, its cells and its tiles."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...kernels.targets import cells, pyramid
from ...kernels.targets.rows import REACH
from .recipes import Recipe
from .shapes import Shapes

PLAIN_CELLS = 48  # along a side, where there is no opening: tiles then only follow the light
WINDOW_CELLS = 4  # an opening is from so many cells wide to twice that

Groups = list[tuple[Recipe, Any]]


def groups(recipes: Sequence[Recipe]) -> Groups:
    """Each recipe of a chunk, and the images that it is for."""
    kinds = {id(recipe): recipe for recipe in recipes}.values()
    if len(kinds) == 1:
        return [(recipes[0], slice(None))]
    return [(kind, np.flatnonzero([recipe is kind for recipe in recipes])) for kind in kinds]


class Layout:
    """`tile` is a side in pixels, and `steps` a number of steps of two-means, if the user gave them.

    Attributes
    ----------
    table : the `layouts` of `rules.finding.cells`.
    votes, sign : each image's vote on the side, and the side that it gets.
    light : (n, 7), the terms of the ground of those that have no opening; NaN for the others.
    """

    def __init__(self, shapes: Shapes, kinds: Groups, tile: float | None, steps: int | None) -> None:
        n = shapes.pyramid.n
        self.table, self.light = shapes.pyramid.layouts(), np.full((n, 7), np.nan)
        self.votes, self.sign = np.zeros((2, n))
        for recipe, some in kinds:
            votes = recipe.side(shapes) if callable(recipe.side) else np.full(n, recipe.side)
            sign = np.where(votes < 0, -1, 1)
            self.votes[some], self.sign[some] = votes[some], sign[some]
            sizes = shapes.pyramid.scene.sizes[some]
            widths = recipe.widest * sizes
            if recipe.window or recipe.detail < np.inf:
                widths = np.minimum(widths, shapes.width(sign)[some])
            self._lay_cells(shapes, recipe, some, widths, sizes, tile)
            self.table[some, cells.TILE], self.table[some, cells.STEPS] = recipe.tile, steps or recipe.steps
            if not recipe.window:
                self.light[some] = 0
            if recipe.lit:
                self.light[some, :6] = shapes.ground(sign)[some]

    def _lay_cells(
        self,
        shapes: Shapes,
        recipe: Recipe,
        some: Any,
        widths: np.ndarray,
        sizes: np.ndarray,
        tile: float | None,
    ) -> None:
        levels, table = shapes.pyramid.levels, self.table
        if recipe.window:
            window = recipe.window * widths
            if tile:  # an opening must still pass over things, and still follow the light
                window = np.maximum(np.minimum(tile, sizes / 5), 0.7 * window)
            side = window / WINDOW_CELLS
        else:
            side = np.full_like(sizes, tile / (2 * recipe.tile + 1)) if tile else sizes / PLAIN_CELLS
        cell = np.log2(side).astype(int).clip(levels.first + 1, len(levels.shapes) - 1)
        fine = np.log2(np.maximum(widths / recipe.detail, 1)).round().astype(int).clip(levels.first, cell - 1)
        table[some, cells.CELL], table[some, cells.FINE] = cell, fine
        table[some, cells.SMOOTH] = levels.size if recipe.along_lines else levels.shapes[fine, pyramid.START]
        if recipe.window:
            table[some, cells.WINDOW] = np.rint((window / 2.0**cell - 1) / 2).clip(1, REACH)
            table[some, cells.SPREAD], table[some, cells.EDGE] = 1, recipe.blur > 0
            table[some, cells.OVERHANG] = recipe.overhang
