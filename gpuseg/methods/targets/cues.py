"""Measure *cues*: gpuseg's own features of a scene, from which `guess` tells what it shows."""

import numpy as np

from .colour_cues import measure_colours
from .polarity import has_concave_gaps, particle_vote
from .statistics import TINY, SortedRows, class_separation, has_any, ramp, steps_along_rows, weighted_mean
from .structure import Structure


class Cues:
    """The (n,) cues of a chunk, from the structure of its brightness. The median stands for the background.

    Attributes
    ----------
    is_rgb : one bool for the whole chunk.
    colours : the `ColourCues`.
    skew, thin_skew, convexity : as in `Structure`.
    darkest : how far the darkest points lie from the background towards black, from 0 to 1.
    asymmetry : from -1 if the background is the brightest part of the picture to 1 if it is the darkest.
    texture : the median difference between adjacent points, over the background's brightness.
    separability, bright_share : of the two classes of brightness; see `ClassSeparation`.
    contrast : the gap between those classes, over the background's brightness.
    fineness : how many times the picture must be halved to be as small as its objects are wide.

    The other attributes that start with `is_` are soft truth values, from 0 to 1.
    """

    def __init__(self, structure: Structure) -> None:
        scene, flattened = structure.pyramid.scene, structure.flattened
        self.skew, self.thin_skew, self.convexity = structure.skew, structure.thin_skew, structure.convexity
        self.is_rgb, self.colours = scene.sample.is_rgb, measure_colours(structure)
        # These quantiles are of the unblurred pixels, so that thin strokes keep their contrast.
        correction = (flattened - structure.denoised).reshape(len(self.skew), -1)
        ordered = SortedRows(structure.pyramid.clipped.values + correction)
        low, median, high = (ordered.quantile(q) - scene.sample.black for q in (0.005, 0.5, 0.995))
        self.darkest = 1 - low / (median + TINY)
        self.asymmetry = (high + low - 2 * median) / (high - low + TINY)
        steps = steps_along_rows(structure.denoised).reshape(len(median), -1)
        self.texture = SortedRows(steps).quantile(0.5) / (median + TINY)
        gap, self.separability, self.bright_share = class_separation(flattened)
        self.contrast = gap / (median + 1)
        polarity = np.where(self.skew + 0.1 * self.asymmetry < 0, -1, 1)
        self.fineness = np.log2(scene.sizes / structure.width(polarity))

        # The objects are thin strokes.
        self.is_slender = ramp(structure.roundness(polarity), 0.74, 0.66) * ramp(self.fineness, 4.3, 5.3)
        self.is_slender *= _has_ridges(flattened * polarity[:, None, None])
        # Dense print has no skew, but it is full of edges, and its background is one of its extremes.
        edge_share = weighted_mean(steps > 0.25 * (high - low)[:, None], steps == steps)
        self.is_dense_print = (
            ramp(abs(self.asymmetry), 0.6, 0.8) * ramp(edge_share, 0.08, 0.14) * self.is_slender
        )
        # Bright objects are packed so closely that the gaps between them could pass for strokes of ink.
        self.is_heap = ramp(self.separability, 3.5, 4.2)
        self.is_heap *= ramp(self.bright_share, 0.9, 0.78) * (self.bright_share > 0.55)
        # Gaps that leave convex spaces are angular, and skew the picture little. Curved lines do neither.
        self.is_heap *= ramp(
            self.convexity - self.skew + structure.roundness(-np.ones(len(median))), 0.88, 0.8
        )
        if has_any(self.is_heap):  # Gaps as fine as print must show that they are concave.
            is_concave = has_concave_gaps(structure, np.ones(len(median)))
            self.is_heap *= np.maximum(ramp(self.fineness, 6.7, 6), is_concave)
        if has_any(self.is_heap):  # The vote is costly, and seldom needed.
            self.is_heap *= ramp(particle_vote(structure), 0, 0.08)
        self.is_smooth = ramp(self.texture, 0.05, 0.025)
        # Shade dims a rough surface and its texture alike, and unlike objects it is not convex.
        self.is_shaded = ramp(abs(self.convexity), 0.15, 0.1) * ramp(self.texture, 0.02, 0.03)
        self.is_shaded *= ramp(self.separability, 4, 5) * (1 - self.is_slender)
        if has_any(self.is_shaded):
            classes = structure.classes
            levels = np.maximum([classes.upper_mean, classes.lower_mean] - scene.sample.black, 1)
            mismatch = abs(classes.log_texture_ratio - np.log(levels[0] / levels[1]))
            self.is_shaded *= ramp(mismatch, 0.4, 0.25)
        self.is_colourful = ramp(self.colours.coloured, 0.05, 0.2)
        # A fluorescent dye shines in one channel alone, or many times brighter than its background.
        glows = ramp(self.contrast, 3, 6) * ramp(self.asymmetry, 0.7, 0.9) * ramp(self.fineness, 3.5, 4.5)
        self.is_fluorescent = np.maximum(ramp(self.colours.single_channel, 0.4, 0.7), glows)
        # The centre of the picture has the same colours as its border.
        self.is_homogeneous = ramp(self.colours.novel, 0.45, 0.15)


def _has_ridges(grids: np.ndarray) -> np.ndarray:
    """Whether many high points of (n, side, side) samples have low neighbours on opposite sides."""
    ordered = SortedRows(grids)
    median = ordered.quantile(0.5)
    step = 0.3 * (ordered.quantile(0.998) - median)[:, None, None]
    here = grids[:, 1:-1, 1:-1]
    left, right, above, below = (
        grids[:, 1:-1, :-2],
        grids[:, 1:-1, 2:],
        grids[:, :-2, 1:-1],
        grids[:, 2:, 1:-1],
    )
    high = here > median[:, None, None] + step
    ridges = here > np.minimum(np.maximum(left, right), np.maximum(above, below)) + step
    by_height = ramp((high & ridges).sum((1, 2)) / (high.sum((1, 2)) + TINY), 0.03, 0.12)
    if by_height.min() == 1:
        return by_height
    # All of a shadow is high, so ridges also count if they are most of the points that lie above a neighbour.
    edges = here > np.minimum(np.minimum(left, right), np.minimum(above, below)) + step
    return np.maximum(by_height, ramp(ridges.sum((1, 2)) / (edges.sum((1, 2)) + 20), 0.25, 0.4))
