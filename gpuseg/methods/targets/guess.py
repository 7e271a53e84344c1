"""The one guesser: how much speaks for each target, from 0 to 1. Marks that must all hold are multiplied.

Each `ramp` runs from where a mark says nothing to where it is as in the pictures of that kind.
"""

import numpy as np

from .marks import Marks
from .statistics import ramp

GUESSES = ("vegetation", "ink", "cells", "stain", "particles", "lines", "red", "subject")
EXPECTED = 0.5  # is added for the target that the other images of a folder show
OVERRULED = 0.6  # and this share is left of the evidence for particles or a subject, which fit anything
DEFAULT = 0.3  # speaks for particles in any picture, and for a subject in any that is colourful and busy


def page(marks: Marks) -> np.ndarray:
    """Paper is the lightest thing on a page, and ink lies all over it in strokes that curve both ways."""
    paper = ramp(marks.lean, 0.05, -0.25) * ramp(marks.texture, 0.2, 0.13) * ramp(marks.colours.red, 0.5, 0.2)
    paper *= ramp(marks.colours.stained * (1 - marks.plain), 0.6, 0.3)
    strokes = marks.slender * ramp(marks.skew, -0.04, -0.11) * ramp(marks.convexity, -0.27, -0.17)
    strokes = np.maximum(strokes, marks.print)
    strokes *= 1 - marks.heap  # whose gaps are dark and thin too
    return paper * strokes * ramp(marks.darkest, 0.1, 0.3) * ramp(marks.colours.apart, 0.55, 0.3)


def dark_field(marks: Marks) -> np.ndarray:
    """The field is the darkest thing in its picture, and cells are many convex things on it."""
    field = ramp(marks.lean, 0.25, 0.5) * np.maximum(ramp(marks.colours.coloured, 0.9, 0.5), marks.dyed)
    return field * ramp(marks.skew, 0.1, 0.2) * ramp(marks.convexity, 0.13, 0.25) * ramp(marks.fineness, 3, 4)


def heaped(marks: Marks) -> np.ndarray:
    """Red from edge to edge, with the deep shadows that fruit has between it and clay lacks."""
    red = ramp(marks.colours.red, 0.35, 0.5) * ramp(marks.colours.strange, 0.3, 0.15)
    return red * ramp(marks.contrast, 0.35, 0.55) * (1 - marks.plain) * ramp(marks.lean, 0.6, 0.4)


def crop(marks: Marks) -> np.ndarray:
    """A field has only the colours of leaves and soil. Bare soil is told from card by its roughness."""
    colours, rough = marks.colours, 1 - marks.plain
    leaves = ramp(colours.leaf, 0.001, 0.01) * np.maximum(rough, ramp(colours.greenest, 18, 30))
    bare = 0.6 * ramp(colours.soil, 0.4, 0.7) * rough
    only = ramp(colours.foreign, 0.12, 0.03) * ramp(colours.red, 0.03, 0.005)
    clay = ramp(colours.warm, 0.4, 0.6) * ramp(colours.warm + colours.leaf, 0.85, 0.95) * (1 - heaped(marks))
    only, bare = np.maximum(only, 0.8 * clay) * (1 - marks.dyed), np.maximum(bare, 0.6 * clay * rough)
    # Among leaves, anything else in the middle is a subject. On soil, that is where a plant stands.
    other = ramp(colours.odd, 0.015, 0.06), ramp(colours.apart, 0.12, 0.26), ramp(colours.pale, 0.03, 0.1)
    among_leaves = ramp(colours.leafy_rim, 0.15, 0.35) * np.maximum.reduce(other)
    only *= 1 - 0.4 * ramp(colours.leafy_rim, 0.4, 0.7)  # foliage with no soil may hide what is wanted
    return np.maximum(leaves, bare) * only * (1 - among_leaves) * ramp(colours.strange, 0.25, 0.1)


def section(marks: Marks) -> np.ndarray:
    """Tissue is pink and purple, or brown and blue on a bright field, from edge to edge."""
    colours = marks.colours
    counterstained = ramp(colours.blue, 0.01, 0.05) * ramp(colours.pale, 0.05, 0.15) * (1 - marks.plain)
    dyed = np.maximum(ramp(colours.stained, 0.5, 0.85), 0.8 * counterstained)
    dyed *= np.maximum(ramp(colours.pure, 0.15, 0.05), ramp(colours.stained, 0.5, 0.85))
    return dyed * ramp(colours.leaf, 0.03, 0.005) * marks.all_over


def retina(marks: Marks) -> np.ndarray:
    """Smooth and red all over, with thin dark things."""
    smooth = ramp(marks.colours.warm, 0.8, 0.95) * ramp(marks.texture, 0.06, 0.04)
    return smooth * ramp(marks.thin_skew, 0.01, -0.04) * ramp(marks.contrast, 0.9, 0.6)


def cracked(marks: Marks) -> np.ndarray:
    """One even, grey surface, whose cracks are too few to form a class. It may be patched."""
    thin_and_dark = ramp(marks.thin_skew, -0.02, -0.05) * ramp(marks.bright_share, 0.8, 0.9)
    even = np.maximum(ramp(marks.parted, 3.8, 3.2), thin_and_dark) * ramp(marks.contrast, 0.3, 0.18)
    even *= ramp(abs(marks.lean), 0.7, 0.4)
    patched = 0.8 * ramp(marks.thin_skew, -0.005, -0.03) * ramp(marks.darkest, 0.6, 0.5) * (1 - marks.plain)
    # Convex things are particles, though the spaces between lines may be convex.
    convex = np.where(marks.bright_share > 0.7, -marks.convexity, abs(marks.convexity))
    grey = ramp(marks.colours.soil + marks.colours.leaf + marks.colours.foreign, 0.6, 0.15) * marks.all_over
    return np.maximum(even, patched) * ramp(marks.darkest, 0.08, 0.2) * ramp(convex, 0.25, 0.13) * grey


def bright_strokes(marks: Marks) -> np.ndarray:
    strokes = marks.slender * ramp(marks.thin_skew, 0.07, 0.15) * ramp(marks.convexity, 0.2, 0.1)
    strokes *= ramp(marks.bright_share, 0.3, 0.18)
    return strokes * ramp(marks.lean, 0.3, 0.6) * ramp(marks.fineness, 5.5, 6.3) * (1 - marks.colourful)


def solids(marks: Marks) -> np.ndarray:
    """Particles fall into two clear classes, or are convex. In colour they lie on a plain ground."""
    solid = np.maximum(ramp(marks.parted, 3, 4.5), ramp(abs(marks.convexity), 0.08, 0.2))
    plain = np.maximum(marks.plain * ramp(marks.colours.apart, 0.2, 0.1), marks.print)
    return solid * np.maximum(1 - marks.colourful, plain)


def scattered(marks: Marks) -> np.ndarray:
    """Red that lies all over the picture, among leaves."""
    return ramp(marks.colours.red, 0.005, 0.03) * ramp(marks.colours.leaf, 0.2, 0.4) * marks.all_over


def evidence(marks: Marks) -> np.ndarray:
    """(n, len(GUESSES)). A kind of scene that is plain to see takes from those that it could pass for."""
    colours, ink, cells, vessels = marks.colours, page(marks), dark_field(marks), retina(marks)
    thin = np.maximum(cracked(marks), bright_strokes(marks))
    vegetation = crop(marks) * (1 - ink) * (1 - marks.print) * (1 - 0.5 * cells)
    stain = section(marks) * (1 - ink) * (1 - cells)
    solid = solids(marks) * (1 - np.maximum.reduce([ink, 0.5 * cells, 0.8 * thin]))
    particles = DEFAULT + 0.4 * solid
    lines = np.maximum(vessels, 0.8 * thin) * (1 - ink)
    red = np.maximum(0.6 * scattered(marks), heaped(marks))
    subject = 1.2 * DEFAULT * ramp(marks.contrast, 0.1, 0.3) + 0.6 * ramp(colours.apart, 0.08, 0.35)
    subject *= marks.colourful * (1 - ink) * (1 - 0.7 * vessels) * (1 - 0.5 * vegetation)
    subject *= (1 - 0.6 * marks.print) * (1 - 0.5 * cells)
    return np.stack([vegetation, ink, cells, stain, particles, lines, red, subject], 1)
