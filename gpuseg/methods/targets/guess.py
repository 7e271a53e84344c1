"""Guess each image's target, by scoring the evidence for each one from the image's cues.

The rules are gpuseg's own, and are written in fuzzy logic. A `ramp` turns a cue into a truth value from 0 to
1: it starts where the cue says nothing, and ends where the cue is typical of that kind of picture. A product
means "and", a maximum means "or", and `1 - x` means "not".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .cues import Cues
from .statistics import ramp

GUESSES = ("vegetation", "ink", "cells", "stain", "particles", "lines", "red", "subject")
BASE_EVIDENCE = 0.3  # for particles in any picture, and for a subject in any colourful one that has contrast
EXPECTED_BONUS = 0.5  # added to the evidence for the target that the caller expects
# Particles and a subject fit any picture, so against an expected target they keep only this share of theirs.
GENERIC_DISCOUNT = 0.6


class Ranking(NamedTuple):
    """Each image's two likeliest targets."""

    best: list[str]
    rivals: np.ndarray  # the (n,) names of the next best
    best_evidence: np.ndarray
    rival_evidence: np.ndarray


def rank_targets(cues: Cues, allowed: Sequence[str], expected: str | None) -> Ranking:
    """Rank the `allowed` targets, of which there are at least two."""
    by_target = dict(zip(GUESSES, evidence(cues), strict=True))
    scores = np.array([by_target[name] for name in allowed], np.float64).T
    votes = scores
    if expected is not None and expected in allowed:
        scores[:, allowed.index(expected)] += EXPECTED_BONUS
        generic = {"particles", "subject"} - {expected}
        votes = scores * [GENERIC_DISCOUNT if name in generic else 1 for name in allowed]
    order = (-votes).argsort(1, kind="stable")[:, :2]
    best_evidence, rival_evidence = scores[np.arange(len(scores)), order.T]
    best = [allowed[i] for i in order[:, 0].tolist()]
    return Ranking(best, np.array(allowed)[order[:, 1]], best_evidence, rival_evidence)


def evidence(cues: Cues) -> list[np.ndarray]:
    """(n,) for each of GUESSES. Evidence for one kind of scene lowers that for those it could pass for."""
    ink, cells = _written_page(cues), _cells_on_dark_field(cues)
    thin = np.maximum(_cracked_surface(cues), _bright_strokes(cues))
    vegetation = stain = vessels = red = subject = np.zeros(len(ink))
    if cues.is_rgb:  # Each of these needs some colour.
        ink = np.maximum(ink, _sheet_on_table(cues))
        cells = cells * (1 - _has_leaves_on_rough_ground(cues))
        vegetation = _crop_field(cues) * (1 - ink) * (1 - cues.is_dense_print) * (1 - 0.5 * cells)
        stain = _tissue_section(cues) * (1 - ink) * (1 - cells)
        vessels = _retina(cues)
        red = np.maximum(0.6 * _red_among_leaves(cues), _heap_of_red_fruit(cues))
        subject = _distinct_centre(cues)
        subject *= (
            np.maximum(cues.is_colourful, _labelled_product(cues))
            * (1 - ink)
            * (1 - 0.7 * vessels)
            * (1 - 0.5 * vegetation)
        )
        subject *= (1 - 0.6 * np.maximum(cues.is_dense_print, _small_print(cues))) * (1 - 0.5 * cells)
    solid = _solid_objects(cues) * (1 - np.maximum.reduce([ink, 0.5 * cells, 0.8 * thin, cues.is_shaded]))
    particles = BASE_EVIDENCE + 0.4 * solid
    lines = np.maximum(vessels, 0.8 * thin) * (1 - ink)
    return [vegetation, ink, cells, stain, particles, lines, red, subject]


def _distinct_centre(cues: Cues) -> np.ndarray:
    """A photograph of a subject has contrast, and colours in its centre that its border lacks."""
    return 1.2 * BASE_EVIDENCE * ramp(cues.contrast, 0.1, 0.3) + 0.6 * ramp(cues.colours.novel, 0.08, 0.35)


def _written_page(cues: Cues) -> np.ndarray:
    """Paper is the lightest part of a page, and ink lies all over it in strokes that curve both ways."""
    # If most of a page is in shadow, its lit part is lighter still. Thin black strokes then tell.
    shaded = ramp(cues.thin_skew, -0.09, -0.13) * ramp(cues.darkest, 0.7, 0.85) * cues.is_smooth
    paper = np.maximum(ramp(cues.asymmetry, 0.05, -0.25), shaded)
    paper *= ramp(cues.texture, 0.2, 0.13) * ramp(cues.colours.red, 0.5, 0.2)
    paper *= ramp(cues.colours.pink_purple * (1 - cues.is_smooth), 0.6, 0.3)
    strokes = cues.is_slender * ramp(cues.skew, -0.04, -0.11) * ramp(cues.convexity, -0.27, -0.17)
    strokes = np.maximum(strokes, cues.is_dense_print)
    strokes *= 1 - cues.is_heap  # The gaps in a heap are dark and thin too.
    return paper * strokes * ramp(cues.darkest, 0.1, 0.3) * ramp(cues.colours.novel, 0.55, 0.3)


def _sheet_on_table(cues: Cues) -> np.ndarray:
    """Something pale lies in the middle, and the picture's strongest detail is fine dark strokes."""
    sheet = ramp(cues.colours.pale, 0.05, 0.12) * ramp(cues.colours.novel_not_leaf, 0.2, 0.35)
    return 0.9 * sheet * cues.is_slender * ramp(cues.fineness, 6, 6.8) * ramp(cues.thin_skew, -0.08, -0.13)


def _small_print(cues: Cues) -> np.ndarray:
    """Letters of a few pixels pass for spots, but they are no subject."""
    return (
        ramp(cues.colours.pale, 0.5, 0.7) * ramp(cues.fineness, 5.8, 6.4) * ramp(cues.thin_skew, -0.08, -0.13)
    )


def _labelled_product(cues: Cues) -> np.ndarray:
    """One large thing in the middle has a little colour."""
    large_and_central = ramp(cues.colours.novel, 0.3, 0.45) * ramp(cues.fineness, 4.8, 4.3)
    return large_and_central * ramp(cues.colours.coloured, 0.01, 0.04)


def _has_leaves_on_rough_ground(cues: Cues) -> np.ndarray:
    """Dark soil with pale stones is no dark field. The green of a leaf is less pure than that of a dye."""
    colours = cues.colours
    leaves = ramp(colours.leaf, 0.003, 0.015) * ramp(colours.single_channel / (colours.leaf + 1e-3), 0.3, 0.1)
    return leaves * ramp(colours.max_greenness, 30, 45) * (1 - cues.is_smooth) * (1 - cues.is_fluorescent)


def _cells_on_dark_field(cues: Cues) -> np.ndarray:
    """The background is the darkest part of the picture, and has many convex objects on it."""
    grey_or_fluorescent = np.maximum(ramp(cues.colours.coloured, 0.9, 0.5), cues.is_fluorescent)
    dark_field = ramp(cues.asymmetry, 0.25, 0.5) * grey_or_fluorescent
    return (
        dark_field * ramp(cues.skew, 0.1, 0.2) * ramp(cues.convexity, 0.13, 0.25) * ramp(cues.fineness, 3, 4)
    )


def _heap_of_red_fruit(cues: Cues) -> np.ndarray:
    """The picture is red from edge to edge, with deep shadows, which fruit has and red clay lacks."""
    red = ramp(cues.colours.red, 0.35, 0.5) * ramp(cues.colours.novel_not_leaf, 0.3, 0.15)
    return red * ramp(cues.contrast, 0.35, 0.55) * (1 - cues.is_smooth) * ramp(cues.asymmetry, 0.6, 0.4)


def _crop_field(cues: Cues) -> np.ndarray:
    """A field has only the colours of leaves and soil. Bare soil is told from cardboard by its roughness."""
    colours, rough = cues.colours, 1 - cues.is_smooth
    leaves = ramp(colours.leaf, 0.001, 0.01) * np.maximum(rough, ramp(colours.max_greenness, 18, 30))
    bare_soil = 0.6 * ramp(colours.soil, 0.4, 0.7) * rough
    field_colours = ramp(colours.not_field, 0.12, 0.03) * ramp(colours.red, 0.03, 0.005)
    red_clay = ramp(colours.brown_to_red, 0.4, 0.6) * ramp(colours.brown_to_red + colours.leaf, 0.85, 0.95)
    red_clay = red_clay * (1 - _heap_of_red_fruit(cues))
    field_colours = np.maximum(field_colours, 0.8 * red_clay) * (1 - cues.is_fluorescent)
    bare_soil = np.maximum(bare_soil, 0.6 * red_clay * rough)
    # Soil has no two clear classes, one of them convex. Seeds on a wooden table have.
    bare_soil *= 1 - ramp(cues.separability, 4, 5) * ramp(abs(cues.convexity), 0.15, 0.25)
    # If leaves surround something else, that is a subject. If soil does, it is just a plant.
    something_else = (
        ramp(colours.novel_not_field, 0.015, 0.06),
        ramp(colours.novel, 0.12, 0.26),
        ramp(colours.pale, 0.03, 0.1),
    )
    subject_among_leaves = ramp(colours.leafy_border, 0.15, 0.35) * np.maximum.reduce(something_else)
    field_colours *= 1 - 0.4 * ramp(colours.leafy_border, 0.4, 0.7)  # Dense foliage may hide what is wanted.
    field = np.maximum(leaves, bare_soil) * field_colours
    # A strip of mulch is commoner in the middle too, but unlike a subject it also reaches the border.
    on_mulch = (
        ramp(colours.soil, 0.2, 0.35) * ramp(colours.max_greenness, 40, 55) * ramp(colours.novel, 0.5, 0.35)
    )
    return field * (1 - subject_among_leaves) * np.maximum(ramp(colours.novel_not_leaf, 0.25, 0.1), on_mulch)


def _tissue_section(cues: Cues) -> np.ndarray:
    """Stained tissue is pink and purple, or brown and blue, and only bare glass lies beside it."""
    colours = cues.colours
    beside_glass = ramp(colours.pink_purple, 0.25, 0.4) * ramp(colours.pink_purple + colours.glass, 0.8, 0.95)
    pink_purple = np.maximum(ramp(colours.pink_purple, 0.5, 0.85), beside_glass)
    counterstained = ramp(colours.blue, 0.01, 0.05) * ramp(colours.pale, 0.05, 0.15) * (1 - cues.is_smooth)
    stained = np.maximum(pink_purple, 0.8 * counterstained)
    stained *= np.maximum(ramp(colours.single_channel, 0.15, 0.05), pink_purple)
    return stained * ramp(colours.leaf, 0.03, 0.005) * cues.is_homogeneous


def _retina(cues: Cues) -> np.ndarray:
    """A retina is smooth and red all over, and has thin dark vessels."""
    smooth_and_red = ramp(cues.colours.brown_to_red, 0.8, 0.95) * ramp(cues.texture, 0.06, 0.04)
    return smooth_and_red * ramp(cues.thin_skew, 0.01, -0.04) * ramp(cues.contrast, 0.9, 0.6)


def _cracked_surface(cues: Cues) -> np.ndarray:
    """A road or a wall is an even or patched grey surface, whose cracks are too few to form a class."""
    thin_and_dark = ramp(cues.thin_skew, -0.02, -0.05) * ramp(cues.bright_share, 0.8, 0.9)
    even = np.maximum(ramp(cues.separability, 3.8, 3.2), thin_and_dark) * ramp(cues.contrast, 0.3, 0.18)
    even *= ramp(abs(cues.asymmetry), 0.7, 0.4)
    patched = 0.8 * ramp(cues.thin_skew, -0.005, -0.03) * ramp(cues.darkest, 0.6, 0.5) * (1 - cues.is_smooth)
    # Convex objects are particles. But if most of the picture is bright, convex bright areas may be just the
    # spaces between dark lines.
    convex = np.where(cues.bright_share > 0.7, -cues.convexity, abs(cues.convexity))
    grey = (
        ramp(cues.colours.soil + cues.colours.leaf + cues.colours.not_field, 0.6, 0.15) * cues.is_homogeneous
    )
    grey *= 1 - 0.5 * ramp(cues.colours.not_field, 0.02, 0.06)  # Vivid objects on it may be what is wanted.
    return np.maximum(even, patched) * ramp(cues.darkest, 0.08, 0.2) * ramp(convex, 0.25, 0.13) * grey


def _bright_strokes(cues: Cues) -> np.ndarray:
    """Roots and fibres are fine bright strokes on a darker background that has no colour."""
    strokes = cues.is_slender * ramp(cues.thin_skew, 0.07, 0.15) * ramp(cues.convexity, 0.2, 0.1)
    strokes *= ramp(cues.bright_share, 0.3, 0.18)
    return strokes * ramp(cues.asymmetry, 0.3, 0.6) * ramp(cues.fineness, 5.5, 6.3) * (1 - cues.is_colourful)


def _solid_objects(cues: Cues) -> np.ndarray:
    """Particles give two clear classes, or are convex. In a colourful picture their background is plain."""
    solid = np.maximum(ramp(cues.separability, 3, 4.5), ramp(abs(cues.convexity), 0.08, 0.2))
    plain = np.maximum(cues.is_smooth * ramp(cues.colours.novel, 0.2, 0.1), cues.is_dense_print)
    return solid * np.maximum(1 - cues.is_colourful, plain)


def _red_among_leaves(cues: Cues) -> np.ndarray:
    """Fruit on a plant is red that is scattered among leaves all over the picture."""
    return ramp(cues.colours.red, 0.005, 0.03) * ramp(cues.colours.leaf, 0.2, 0.4) * cues.is_homogeneous
