"""The targets that can be sought. Each is a `Recipe`: settings for the stages that all targets share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ...core.batch import Batch
from ...core.validation import Colour
from . import planes
from .lattice import LatticeSample
from .planes import Projection
from .polarity import ink_vote, line_vote, particle_vote
from .structure import Structure


@dataclass(frozen=True)
class Recipe:
    """How to find one target. The values in the recipes below are gpuseg's own.

    *Contrast* is the plane, times the polarity, minus the background. The *object contrast* and the *object
    width* are the typical ones of an image's objects. A *level* is 1/255 of the image's range, and a *sigma*
    is the standard deviation of the background's contrast.
    """

    name: str

    # The plane.
    plane: Callable[[LatticeSample], Projection] = planes.brightness
    # 1 if objects are higher in the plane than their background, -1 if lower, or a vote from `polarity`.
    polarity: float | Callable[[Structure], np.ndarray] = 1
    needs_colour: bool = False  # The plane is a hue, whose levels mean the same in every image.

    # The background is a morphological opening, a quadratic surface, or else a constant.
    opening_widths: float = 0  # the opening's window, in object widths; 0 for no opening
    overhang: bool = True  # The window may hang over the edge, so that what runs along it is background.
    # Sharp-edged objects that are too large for the window are removed from the opening if they have this
    # many times the object contrast. With 0 they stay in it.
    large_object_contrast: float = 0
    on_page: bool = False  # Those objects are judged as blots of ink; see `large_objects`.
    quadratic_background: bool = False
    max_background: float = np.inf  # in levels, for a colour that may cover the whole picture

    # The *floor* is the lowest contrast that counts as an object. It is at least:
    floor_fraction: float = 0.35  # this share of the object contrast;
    floor_sigmas: float = 3  # this many sigmas, where objects form a class of their own;
    faint_floor_sigmas: float = 6  # this many, where they are too faint or too few for that;
    speck_floor_sigmas: float = 7  # this many, in a tile that has little above the floor;
    min_colour_level: float = -np.inf  # what brings a colour's plane to this level;
    min_weber_contrast: float = 0  # and this share of the picture's median brightness.
    # However noisy the picture is, its objects form a class if:
    sure_colour_level: float = np.inf  # they reach this level of a colour's plane,
    sure_weber_contrast: float = np.inf  # or the object contrast is this share of the median brightness.
    # Where all objects are evenly bright, the floor is half their contrast, so that their sizes are true.
    outlines_even_objects: bool = False
    # The floor of a cell rises by:
    blur_penalty: float = 0  # up to this many times the object contrast, if no sharp edge is near;
    slope_factor: float = 0  # and this many times the background's change from cell to cell, as its error.

    # Two-means in each tile.
    threshold_fraction: float = 0.5  # The threshold is this share of the mean contrast of a tile's objects.
    tile_radius: int = 2  # in cells
    n_iter: int = 1

    # Smoothing runs from 0, for the pixels, through 1, for the pyramid's fine level, to 2, for that blurred.
    smoothing: float = 0
    smoothing_per_noise: float = 4  # More is added in proportion to the noise over the highest contrast.
    pixels_per_width: float = np.inf  # The fine level keeps about this many pixels across an object.
    max_width: float = 1  # The object width is at most this share of the picture's size.
    along_lines: bool = False  # The fine level is also smoothed along thin lines.

    dull_ratio: float = (
        0  # A mask is doubted if its colour's plane is mostly below this share of its brightness.
    )
    fallback: "Recipe | None" = None  # for an image in which this recipe's background estimate fails


VEGETATION = Recipe(
    "vegetation",
    plane=planes.greenness,
    needs_colour=True,
    max_background=3,
    floor_fraction=0.38,
    faint_floor_sigmas=2,
    speck_floor_sigmas=10,
    min_colour_level=5,
    sure_colour_level=18,
    smoothing_per_noise=30,
)
INK = Recipe(
    "ink",
    plane=planes.brightness_less_tint,
    polarity=ink_vote,
    opening_widths=2.2,
    large_object_contrast=0.8,
    on_page=True,
    floor_fraction=0.25,
    min_weber_contrast=0.04,
    blur_penalty=1.4,
    slope_factor=0.4,
    threshold_fraction=0.53,
    tile_radius=1,
    smoothing=0.3,
    smoothing_per_noise=1,
)
_EVENLY_LIT_PARTICLES = Recipe(
    "particles",
    plane=planes.best_separated,
    polarity=particle_vote,
    quadratic_background=True,
    floor_fraction=0.28,
    min_weber_contrast=0.03,
    outlines_even_objects=True,
    slope_factor=2,
    threshold_fraction=0.35,
    smoothing_per_noise=30,
)
PARTICLES = replace(
    _EVENLY_LIT_PARTICLES,
    # A quadratic cannot follow light that rises and falls repeatedly, but an opening can.
    fallback=replace(
        _EVENLY_LIT_PARTICLES,
        quadratic_background=False,
        opening_widths=4,
        floor_fraction=0.35,
        threshold_fraction=0.45,
        slope_factor=0.3,
    ),
)
CELLS = Recipe(
    "cells",
    plane=planes.range_weighted,
    opening_widths=3.2,
    overhang=False,
    large_object_contrast=0.5,
    floor_fraction=0.11,
    floor_sigmas=2.5,
    slope_factor=0.3,
    threshold_fraction=0.47,
    tile_radius=1,
    n_iter=2,
    smoothing=0.2,
    pixels_per_width=12,
    # Confluent cells leave too little background for an opening.
    fallback=replace(_EVENLY_LIT_PARTICLES, name="cells", plane=planes.range_weighted, polarity=1),
)
_EVENLY_LIT_STAIN = Recipe(
    "stain",
    plane=planes.nuclear_stain,
    quadratic_background=True,
    floor_fraction=0.6,
    sure_weber_contrast=0.12,
    min_weber_contrast=0.05,
    threshold_fraction=0.7,
    smoothing=2,
    pixels_per_width=6,
    max_width=1 / 40,
)
STAIN = replace(
    _EVENLY_LIT_STAIN,
    # A quadratic cannot follow the edge of a shadow, but an opening can.
    fallback=replace(
        _EVENLY_LIT_STAIN,
        quadratic_background=False,
        opening_widths=4,
        floor_fraction=0.45,
        threshold_fraction=0.55,
        slope_factor=0.5,
    ),
)
LINES = Recipe(
    "lines",
    polarity=line_vote,
    opening_widths=2.5,
    floor_fraction=0.35,
    faint_floor_sigmas=3.7,
    min_weber_contrast=0.02,
    threshold_fraction=0.62,
    smoothing_per_noise=14,
    pixels_per_width=3,
    max_width=1 / 80,
    along_lines=True,
)
_ANY_COLOUR = Recipe(  # `for_colour` fills in the name and the plane.
    "",
    needs_colour=True,
    max_background=20,
    floor_fraction=0.4,
    min_colour_level=20,
    sure_colour_level=85,
    threshold_fraction=0,
    n_iter=0,
    smoothing=0.7,
    smoothing_per_noise=30,
)
SUBJECT = Recipe("subject")  # Only its name is used: `methods.subject` finds this target without tiles.

MIN_CHROMA = 24  # A colour whose channels differ by less is a shade of grey.
LEAF_HUE_COSINE = 0.9  # A hue whose angle from green has a larger cosine is sought as vegetation.
RED_HUE_COSINE = 0.99  # the same for red, which shades into orange, brown and the colour of skin


def with_fallback(recipe: Recipe, **settings: Any) -> Recipe:
    """Change these settings in a recipe, and in its fallback too."""
    return replace(recipe, **settings, fallback=recipe.fallback and replace(recipe.fallback, **settings))


def for_colour(name: str, colour: Colour) -> Recipe:
    """The recipe for objects of a colour. A grey finds bright or dark particles."""
    if np.ptp(colour) < MIN_CHROMA:
        polarity = 1 if np.mean(colour) > 127 else -1
        return with_fallback(PARTICLES, name=name, plane=planes.brightness, polarity=polarity)
    # Each axis is sqrt(1.5) long, so their dot product is 1.5 times the cosine.
    if planes.hue_axis(colour) @ planes.hue_axis((0, 255, 0)) > 1.5 * LEAF_HUE_COSINE:
        return replace(VEGETATION, name=name)
    saturation = np.dot(planes.hue_axis(colour), colour) / 255  # A dull colour gets a lower floor.
    min_level = min(_ANY_COLOUR.min_colour_level * saturation * 2, _ANY_COLOUR.min_colour_level)
    recipe = replace(_ANY_COLOUR, name=name, plane=partial(planes.hue, colour), min_colour_level=min_level)
    if planes.hue_axis(colour) @ planes.hue_axis((255, 0, 0)) > 1.5 * RED_HUE_COSINE and saturation > 0.6:
        return replace(recipe, plane=partial(planes.redness, colour), dull_ratio=0.6)
    return recipe


NAMED = {recipe.name: recipe for recipe in (VEGETATION, INK, CELLS, STAIN, PARTICLES, LINES, SUBJECT)}
NAMED["red"] = for_colour("red", (255, 0, 0))


def can_run(recipe: Recipe, batch: Batch) -> bool:
    """Whether a recipe can run on a batch: a colour needs RGB, and a subject needs the whole image."""
    return not batch.on_demand if recipe is SUBJECT else batch.is_rgb or not recipe.needs_colour


Members: TypeAlias = slice | np.ndarray  # indexes the images of a chunk that share a recipe
RecipeGroups: TypeAlias = list[tuple[Recipe, Members]]


def group_by_recipe(per_image: Sequence[Recipe]) -> RecipeGroups:
    """Each distinct recipe among those of a chunk's images, and the images that have it."""
    distinct = {id(recipe): recipe for recipe in per_image}.values()
    if len(distinct) == 1:
        return [(per_image[0], slice(None))]
    return [(recipe, np.flatnonzero([other is recipe for other in per_image])) for recipe in distinct]
