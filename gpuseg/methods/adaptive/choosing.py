"""The options of `adaptive_kmeans`, as limits on what the guesser may choose."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.batch import Batch
from ..targets import planes, recipes
from ..targets.guess import GUESSES
from ..targets.recipes import PARTICLES, Recipe
from ..targets.search import Wish
from ..targets.shapes import Shapes
from ..targets.statistics import Ranked
from .options import AdaptiveOptions


def wish_for(options: AdaptiveOptions) -> Wish:
    tile, grid = options.tile_shape, options.grid_shape

    def side_of_tile(batch: Batch) -> float | None:
        return (
            math.sqrt(math.prod(tile)) if tile else math.sqrt(batch.size / math.prod(grid)) if grid else None
        )

    wish, wanted = (
        Wish(tile=side_of_tile, steps=options.per_tile.iteration_limit(0) or None),
        options.foreground_choice,
    )
    if not isinstance(wanted, str):
        if options.color_space != "gray" and np.ptp(wanted) >= recipes.GREYISH:
            return replace(wish, recipe=recipes.for_colour(f"#{bytes(wanted).hex()}", wanted))
        wanted = "bright" if np.dot(wanted, planes.LUMINANCE) > 127 else "dark"
    allowed = tuple(name for name in GUESSES if name != "subject")
    return replace(
        wish, allowed=allowed, adapt=partial(_adapted, wanted, options.color_space, bool(tile or grid))
    )


def _adapted(foreground: str, space: str, sized: bool, recipe: Recipe) -> Recipe:
    """A target that is told by its colour has no other side, and particles take its place."""
    by_colour = recipe.needs_colour or recipe is recipes.STAIN
    if by_colour and (foreground != "auto" or space == "gray"):
        recipe = PARTICLES
    if space != "lab" and not recipe.needs_colour and recipe is not recipes.STAIN:
        recipe = replace(recipe, plane=planes.light if space == "gray" else planes.any_tint)
    if sized:  # the user's tiles may be far too large to tell what is sharp
        recipe = replace(recipe, blur=0)
    if foreground == "auto":
        return recipe
    side = _central_side if foreground == "center" else 1 if foreground == "bright" else -1
    if side != {"ink": -1, "cells": 1}.get(recipe.name, side):
        recipe = replace(recipe, name="lines" if recipe.name == "ink" else "particles")
    return replace(recipe, side=side, otherwise=None)


def _central_side(shapes: Shapes) -> np.ndarray:
    grid = shapes.smooth
    middle = slice(grid.shape[1] // 2 - 1, grid.shape[1] // 2 + 1)
    border = np.hstack([grid[:, 0], grid[:, -1], grid[:, :, 0], grid[:, :, -1]])
    return Ranked(grid[:, middle, middle]).steps(4).mean(1) - Ranked(border).at(0.5)
