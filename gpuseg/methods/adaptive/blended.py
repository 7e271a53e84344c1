"""The default mode of `adaptive_kmeans`: the search of `methods.targets`, limited by the user's options."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ...core.batch import Batch
from ..targets import planes, recipes
from ..targets.guess import GUESSES
from ..targets.lattice import LUMINANCE
from ..targets.recipes import Recipe
from ..targets.search import SearchRequest
from ..targets.statistics import SortedRows, edges_of
from ..targets.structure import Structure
from .options import AdaptiveOptions


def search_request(options: AdaptiveOptions) -> SearchRequest:
    """A coloured `foreground` names the target. Otherwise it is guessed, and its recipe is adapted."""
    tile, grid, foreground = options.tile_shape, options.grid_shape, options.foreground_choice

    def tile_side(batch: Batch) -> float | None:
        """Blended tiles are square, with the area that was asked for."""
        if tile:
            return math.sqrt(math.prod(tile))
        return math.sqrt(batch.size / math.prod(grid)) if grid else None

    request = SearchRequest(tile_side=tile_side, n_iter=options.per_tile.iteration_limit(0) or None)
    if not isinstance(foreground, str):
        if options.color_space != "gray" and np.ptp(foreground) >= recipes.MIN_CHROMA:
            return replace(request, recipe=recipes.for_colour(f"#{bytes(foreground).hex()}", foreground))
        foreground = "bright" if np.dot(foreground, LUMINANCE) > 127 else "dark"
    allowed = tuple(name for name in GUESSES if name != "subject")
    adapt = partial(_adapt_recipe, foreground, options.color_space, bool(tile or grid))
    return replace(request, allowed=allowed, adapt=adapt)


def _adapt_recipe(foreground: str, color_space: str, has_tile_size: bool, recipe: Recipe) -> Recipe:
    """Change the recipe of a guessed target so that it obeys the options."""
    # A target that is defined by its colour has no bright or dark version, so particles take its place.
    by_colour = recipe.needs_colour or recipe is recipes.STAIN
    if by_colour and (foreground != "auto" or color_space == "gray"):
        recipe = recipes.PARTICLES
    if color_space != "lab" and not recipe.needs_colour and recipe is not recipes.STAIN:
        plane = planes.brightness if color_space == "gray" else planes.tint_if_any
        recipe = recipes.with_fallback(recipe, plane=plane)
    if has_tile_size:  # The user's tiles may be far too large for measuring sharpness.
        recipe = replace(recipe, blur_penalty=0)
    if foreground == "auto":
        return recipe
    polarity = _centre_vote if foreground == "center" else 1 if foreground == "bright" else -1
    # Ink is dark and cells are bright. With any other polarity, the result reports a more general target.
    if polarity != {"ink": -1, "cells": 1}.get(recipe.name, polarity):
        recipe = replace(recipe, name="lines" if recipe.name == "ink" else "particles")
    return replace(recipe, polarity=polarity, fallback=None)


def _centre_vote(structure: Structure) -> np.ndarray:
    """The polarity for `foreground="center"`: the mean of the central points less the border's median."""
    grid = structure.denoised
    centre = slice(grid.shape[1] // 2 - 1, grid.shape[1] // 2 + 1)
    border = edges_of(grid)
    return SortedRows(grid[:, centre, centre]).even_quantiles(4).mean(1) - SortedRows(border).quantile(0.5)
