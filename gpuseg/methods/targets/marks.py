"""Plain marks of a scene, by which `guess` tells what it shows. Each is a number for every image."""

import numpy as np

from . import palette, planes
from .recipes import solid_side
from .shapes import Shapes
from .statistics import TINY, Ranked, mean, ramp


class Marks:
    """`shapes` is of the images' brightness."""

    def __init__(self, shapes: Shapes) -> None:
        scene = shapes.pyramid.scene
        self.skew, self.thin_skew, self.convexity = shapes.skew, shapes.thin_skew, shapes.convexity
        self.colours = palette.of(shapes)
        ranked = Ranked(
            shapes.pyramid.tones.values + (shapes.evened - shapes.smooth).reshape(len(self.skew), -1)
        )
        low, middle, high = (ranked.at(share) - scene.sample.black for share in (0.005, 0.5, 0.995))
        self.darkest = 1 - low / (middle + TINY)  # how far the darkest things are from the ground to black
        self.lean = (high + low - 2 * middle) / (high - low + TINY)  # 1 if the ground is the darkest of all
        # How much neighbouring points of the sample differ, as a share of their brightness.
        steps = abs(np.diff(shapes.smooth)).reshape(len(middle), -1)
        self.texture = Ranked(steps).at(0.5) / (middle + TINY)
        # The gap between two classes, over their spread (2.7 for noise); and over the brightness.
        gap, self.parted, self.bright_share = planes.separation(shapes.evened)
        self.contrast = gap / (middle + 1)

        sign = np.where(self.skew + 0.1 * self.lean < 0, -1, 1)
        self.fineness = np.log2(scene.sizes / shapes.width(sign))  # of things, as halvings of the picture
        self.slender = ramp(shapes.roundness(sign), 0.74, 0.66) * ramp(self.fineness, 4.3, 5.3)
        self.slender *= ramp(_thin(shapes.evened * sign[:, None, None]), 0.03, 0.12)
        # Dense print bends a picture both ways alike, but is full of edges on one plain extreme.
        edges = mean(steps > 0.25 * (high - low)[:, None], steps == steps)
        self.print = ramp(abs(self.lean), 0.6, 0.8) * ramp(edges, 0.08, 0.14) * self.slender
        # Bright things that are packed so closely that their gaps could pass for strokes of ink.
        self.heap = ramp(self.fineness, 6.7, 6) * ramp(self.parted, 3.5, 4.2)
        self.heap *= ramp(self.bright_share, 0.9, 0.78) * (self.bright_share > 0.55)
        if self.heap.any():  # the vote on the side is costly, and seldom needed
            self.heap *= ramp(solid_side(shapes), 0, 0.08)
        self.plain = ramp(self.texture, 0.05, 0.025)
        self.colourful = ramp(self.colours.coloured, 0.05, 0.2)
        # A fluorescent dye shines in one channel alone, or many times brighter than its field.
        glowing = ramp(self.contrast, 3, 6) * ramp(self.lean, 0.7, 0.9) * ramp(self.fineness, 3.5, 4.5)
        self.dyed = np.maximum(ramp(self.colours.pure, 0.4, 0.7), glowing)
        self.all_over = ramp(self.colours.apart, 0.45, 0.15)  # as against gathered in the middle


def _thin(grids: np.ndarray) -> np.ndarray:
    """Of the points that stand high in (n, side, side) samples, the share with low ones on opposite sides."""
    ranked = Ranked(grids)
    step = 0.3 * (ranked.at(0.998) - ranked.at(0.5))[:, None, None]
    here = grids[:, 1:-1, 1:-1]
    beside = (
        np.maximum(grids[:, 1:-1, :-2], grids[:, 1:-1, 2:]),
        np.maximum(grids[:, :-2, 1:-1], grids[:, 2:, 1:-1]),
    )
    high = here > ranked.at(0.5)[:, None, None] + step
    return (high & (here > np.minimum(*beside) + step)).sum((1, 2)) / (high.sum((1, 2)) + TINY)
