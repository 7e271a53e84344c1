"""What can be sought. Each target is a recipe for the tile-wise K-means of `tiles`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...core.batch import Batch
from ...core.validation import Colour
from . import planes
from .planes import Plane
from .sample import Sample
from .shapes import Shapes
from .statistics import ramp


@dataclass(frozen=True)
class Recipe:
    """A *gap* is the usual height of things over the ground, and a *width* is their usual width."""

    name: str

    # The plane, and the side of it that things are on: above 0 for the higher.
    plane: Callable[[Sample], Plane] = planes.light
    side: float | Callable[[Shapes], np.ndarray] = 1
    needs_colour: bool = False

    # The background. With a window of so many widths it is an opening; with none, the lower of two classes,
    window: float = 0
    overhang: bool = True  # that takes in whatever runs along the picture's edge,
    plateau: float = 0  # from which sharp-edged things too large for it are taken, if so many gaps high
    on_page: bool = False  # and, on a page, clear of the picture's edge
    lit: bool = False  # which follows the light, if it is to
    highest_ground: float = np.inf  # or this level, where things leave no ground to see

    # What counts as nothing: a height below any of these.
    faintest: float = 0.35  # gaps
    noises: float = 3  # standard deviations of the ground,
    faint_noises: float = 6  # or these, where things are too faint or too few to form a class
    specks: float = 7  # or these, in a tile that has little above its floor
    least: float = -np.inf  # a level of the plane, of 255, for colours that are absolute
    surest: float = np.inf  # but a class this high is real, however noisy
    plainest: float = np.inf  # and so is a gap of this share of the picture's brightness
    contrast: float = 0  # a share of the ground's brightness
    blur: float = 0  # so many gaps more, in tiles without a sharp edge
    slopes: float = 0  # times the ground's change from cell to cell, by which it is unsure

    # The cut is this share of the way up to the upper centre of a tile, whose radius is so many cells.
    share: float = 0.5
    tile: int = 2
    steps: int = 1

    # Smoothing: 1 takes the means of 2 x 2 pixels, and 2 blurs those too. Noise adds to it.
    smoothing: float = 0
    smoothing_by_noise: float = 4
    detail: float = np.inf  # pixels across a width that are worth keeping
    widest: float = 1  # a width is at most this share of the picture's size
    along_lines: bool = False

    otherwise: "Recipe | None" = None  # for a picture in which this one's ground does not hold


def solid_side(shapes: Shapes) -> np.ndarray:
    """Particles are convex, vary more than their ground and keep off the rim. More are bright than dark."""
    classes = shapes.classes
    rare = np.log(1 / classes.share - 1)
    plainly = 1.3 * (rare - rare.clip(-1.4, 1.4)) + 6 * (shapes.skew - shapes.skew.clip(-0.08, 0.08))
    apart = 8 * shapes.convexity + 0.3 * classes.varied.clip(-3, 3) + 1.5 * classes.inward + plainly
    # The gaps in a heap are the lesser part and look like spots, but seen closely their sides are hollow.
    packed = 4 * shapes.convexity + 6 * shapes.fine_convexity + 2 * classes.inward - 3 * shapes.skew
    stout = shapes.roundness(np.where(shapes.skew < 0, -1, 1)) + np.sign(rare) * shapes.convexity
    may_be_gaps = ramp(stout, 0.33, 0.43) * ramp(abs(rare), 2.4, 2) * ramp(abs(shapes.skew), 0.32, 0.27)
    may_be_gaps *= ramp(np.sign(rare) * classes.inward, 0.18, 0.08)  # gaps do not keep off the rim
    vote = apart + may_be_gaps * (packed - apart) + 0.1
    return vote * (1 - 0.85 * ramp(-np.sign(vote) * apart, 0.3, 1.2))  # a split vote is a narrow one


def ink_side(shapes: Shapes) -> np.ndarray:
    """Ink is dark, unless the ground is plainly the darkest thing there is, and has light marks on it."""
    below, above = shapes.pyramid.tones.ends
    darkest = above > 4 * below + 8 * shapes.pyramid.scene.sample.quantum
    return np.where(darkest, np.maximum(shapes.skew, shapes.thin_skew) - 0.03, -1)


def thin_side(shapes: Shapes) -> np.ndarray:
    """Cracks and vessels are dark, so lines are taken for bright only where they plainly are."""
    return shapes.thin_skew - 0.12


VEGETATION = Recipe(
    "vegetation",
    planes.green,
    needs_colour=True,
    highest_ground=3,
    faintest=0.38,
    faint_noises=2,
    specks=10,
    least=5,
    surest=18,
    smoothing_by_noise=30,
)
INK = Recipe(
    "ink",
    planes.paper,
    ink_side,
    window=2.2,
    plateau=0.8,
    on_page=True,
    faintest=0.25,
    contrast=0.04,
    blur=1.4,
    slopes=0.4,
    share=0.53,
    tile=1,
    smoothing=0.3,
    smoothing_by_noise=1,
)
PARTICLES = Recipe(
    "particles",
    planes.plainest,
    solid_side,
    lit=True,
    faintest=0.28,
    contrast=0.03,
    slopes=2,
    share=0.35,
    smoothing_by_noise=30,
)
CELLS = Recipe(
    "cells",
    planes.dye,
    window=3.2,
    overhang=False,
    plateau=0.5,
    faintest=0.11,
    noises=2.5,
    slopes=0.3,
    share=0.47,
    tile=1,
    steps=2,
    smoothing=0.2,
    detail=12,
    otherwise=replace(PARTICLES, name="cells", plane=planes.dye, side=1),  # they leave too little ground
)
STAIN = Recipe(
    "stain",
    planes.stain,
    lit=True,
    faintest=0.6,
    plainest=0.12,
    contrast=0.05,
    share=0.7,
    smoothing=2,
    detail=6,
    widest=1 / 40,
)
STAIN = replace(STAIN, otherwise=replace(STAIN, lit=False, window=4, faintest=0.45, share=0.55, slopes=0.5))
LINES = Recipe(
    "lines",
    side=thin_side,
    window=2.5,
    faintest=0.35,
    faint_noises=3.7,
    contrast=0.02,
    share=0.62,
    smoothing_by_noise=14,
    detail=3,
    widest=1 / 80,
    along_lines=True,
)
COLOUR = Recipe(
    "",
    needs_colour=True,
    highest_ground=20,
    faintest=0.4,
    least=20,
    surest=85,
    share=0,
    steps=0,
    smoothing=0.7,
    smoothing_by_noise=30,
)
SUBJECT = Recipe("subject")  # stands for `methods.subject`, which has no tiles
GREYISH = 24  # a colour whose channels differ by less is a shade of grey
LEAF_HUES = 0.9  # the cosine of the widest angle from green


def for_colour(name: str, colour: Colour) -> Recipe:
    if np.ptp(colour) < GREYISH:
        return replace(PARTICLES, name=name, plane=planes.light, side=1 if np.mean(colour) > 127 else -1)
    if planes.hue_of(colour) @ planes.hue_of((0, 255, 0)) > 1.5 * LEAF_HUES:
        return replace(VEGETATION, name=name)
    strength = np.dot(planes.hue_of(colour), colour) / 255  # a dull colour asks for less
    least = min(COLOUR.least * strength * 2, COLOUR.least)
    return replace(COLOUR, name=name, plane=partial(planes.hue, colour), least=least)


NAMED = {recipe.name: recipe for recipe in (VEGETATION, INK, CELLS, STAIN, PARTICLES, LINES, SUBJECT)}
NAMED["red"] = for_colour("red", (255, 0, 0))


def suits(recipe: Recipe, batch: Batch) -> bool:
    return not batch.on_demand if recipe is SUBJECT else batch.channels == 3 or not recipe.needs_colour
