"""Plain marks of a scene, by which `guess` tells what it shows. Each is a number for every image."""

import numpy as np

from . import palette, planes
from .shapes import Shapes
from .statistics import TINY, Ranked, ramp


class Marks:
    """`shapes` is of the images' brightness."""

    def __init__(self, shapes: Shapes) -> None:
        scene = shapes.pyramid.scene
        self.skew, self.thin_skew, self.convexity = shapes.skew, shapes.thin_skew, shapes.convexity
        self.colours = palette.of(shapes)
        ranked = Ranked(shapes.pyramid.tones.values)
        low, middle, high = (ranked.at(share) - scene.sample.black for share in (0.005, 0.5, 0.995))
        self.darkest = 1 - low / (middle + TINY)  # how far the darkest things are from the ground to black
        self.lean = (high + low - 2 * middle) / (high - low + TINY)  # 1 if the ground is the darkest of all
        # How much neighbouring points of the sample differ, as a share of their brightness.
        self.texture = Ranked(abs(np.diff(shapes.smooth))).at(0.5) / (middle + TINY)
        # The gap between two classes, over their spread (2.7 for noise); and over the brightness.
        gap, self.parted, self.bright_share = planes.separation(shapes.evened)
        self.contrast = gap / (middle + 1)

        sign = np.where(self.skew < 0, -1, 1)
        self.fineness = np.log2(scene.sizes / shapes.width(sign))  # of things, as halvings of the picture
        self.slender = ramp(shapes.roundness(sign), 0.74, 0.66) * ramp(self.fineness, 4.3, 5.3)
        self.plain = ramp(self.texture, 0.05, 0.025)
        self.colourful = ramp(self.colours.coloured, 0.05, 0.25)
        self.all_over = ramp(self.colours.apart, 0.45, 0.15)  # as against gathered in the middle
