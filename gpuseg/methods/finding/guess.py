"""The one guesser: how much speaks for each target, from 0 to 1. Marks that must all hold are multiplied."""

import numpy as np

from .marks import Marks
from .statistics import ramp

GUESSES = ("vegetation", "ink", "cells", "stain", "particles", "lines", "red", "subject")
EXPECTED = 0.45  # is added for the target that the other images of a folder show
DEFAULT = 0.3  # speaks for particles in any picture, and for a subject in any colourful one


def evidence(marks: Marks) -> np.ndarray:
    """(n, len(GUESSES))."""
    shapes, colours = marks.shapes, marks.colours
    plain = ramp(marks.texture, 0.05, 0.025)
    spread_out = ramp(marks.apart, 0.45, 0.15)
    colourful = ramp(colours["coloured"], 0.1, 0.35)
    slender = ramp(marks.roundness, 0.72, 0.64) * ramp(marks.fineness, 5, 6)

    # Paper is the lightest thing on a page, and ink lies on it in many strokes that curve both ways.
    ink = (
        ramp(marks.lean, 0.05, -0.25) * ramp(shapes.skew, -0.04, -0.11) * ramp(shapes.convexity, -0.25, -0.15)
    )
    ink *= slender * ramp(marks.darkest, 0.1, 0.3) * ramp(marks.texture, 0.2, 0.13)

    # A dark field is the darkest thing in its picture, and cells are many convex things on it.
    cells = ramp(marks.lean, 0.25, 0.5) * ramp(shapes.skew, 0.1, 0.2) * ramp(shapes.convexity, 0.17, 0.3)
    cells *= ramp(marks.fineness, 3, 4) * ramp(colours["coloured"], 0.9, 0.5)

    # A field has only the colours of leaves and soil, all over. Bare soil is told from card by its roughness.
    among_leaves = ramp(marks.apart, 0.1, 0.3) * ramp(colours["leaf"], 0.3, 0.5)
    leafy = ramp(colours["leaf"], 0.002, 0.02) * np.maximum(1 - plain, ramp(marks.greenest, 15, 30))
    bare = 0.6 * ramp(colours["soil"], 0.4, 0.7) * (1 - plain)
    vegetation = (
        np.maximum(leafy, bare) * ramp(colours["foreign"], 0.12, 0.02) * ramp(colours["red"], 0.03, 0.005)
    )
    vegetation *= (1 - among_leaves) * (1 - ink) * (1 - 0.5 * cells)

    # Sections are pink and purple, or brown and blue on a bright field, from edge to edge.
    counterstained = ramp(colours["blue"], 0.01, 0.05) * ramp(colours["pale"], 0.05, 0.15) * (1 - plain)
    stain = np.maximum(
        ramp(colours["stained"], 0.4, 0.8), 0.8 * counterstained * ramp(colours["leaf"], 0.02, 0)
    )
    stain *= spread_out * (1 - cells) * (1 - ink)

    # Lines are a faint tail on one even surface, or vessels on the smooth red of a retina, or bright strokes.
    surface = ramp(marks.darkest, 0.08, 0.2) * ramp(marks.darkest, 0.7, 0.5) * ramp(marks.parted, 3.8, 3.2)
    surface *= ramp(abs(shapes.convexity), 0.2, 0.1) * ramp(abs(marks.lean), 0.7, 0.4) * (1 - colours["soil"])
    retina = ramp(colours["warm"], 0.85, 0.95) * plain * slender * ramp(shapes.skew, 0.05, -0.02)
    bright = (
        slender
        * ramp(shapes.skew, 0.1, 0.2)
        * ramp(shapes.convexity, 0.25, 0.15)
        * ramp(marks.lean, 0.3, 0.6)
    )
    lines = np.maximum.reduce(
        [0.8 * surface * spread_out, retina * (1 - ink), 0.8 * bright * (1 - colourful)]
    )

    # Particles fall into two clear classes, or are convex.
    solid = np.maximum(ramp(marks.parted, 3, 4.5), ramp(abs(shapes.convexity), 0.08, 0.2))
    particles = DEFAULT + 0.4 * solid * (1 - ink) * np.maximum(1 - colourful, plain * spread_out)

    red = 0.6 * ramp(colours["red"], 0.005, 0.03) * ramp(colours["leaf"], 0.2, 0.4) * spread_out
    subject = (
        colourful * ((DEFAULT + 0.05) * ramp(marks.contrast, 0.1, 0.3) + 0.6 * ramp(marks.apart, 0.1, 0.4)) * (1 - 0.7 * retina) * (1 - ink)
    )
    return np.stack([vegetation, ink, cells, stain, particles, lines, red, subject], 1)
