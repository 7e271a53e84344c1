"""Plain marks of a scene, by which `guess` tells what it shows. Each is a number for every image."""

from functools import cached_property

import numpy as np

from . import planes
from .sample import mix
from .shapes import Shapes
from .statistics import TINY, Ranked, mean, ramp

HUES = 6  # bins along each axis of the colour histogram


class Marks:
    """`shapes` is of the images' brightness."""

    def __init__(self, shapes: Shapes) -> None:
        self.shapes, self.sample = shapes, shapes.pyramid.scene.sample
        n, side = self.sample.n, self.sample.side
        step = 2 if side > 32 else 1  # a quarter of the points say enough of colour
        self._valid = self.sample.valid.reshape(n, side, side)[:, ::step, ::step]
        values = self.sample.values.reshape(n, -1, side, side)[..., ::step, ::step]
        self._rgb = np.nan_to_num(values) if self.sample.channels == 3 else None
        size = np.sqrt(shapes.pyramid.scene.boxes[:, 2:].prod(1, dtype=np.float64))

        tones = shapes.pyramid.tones
        ranked, black = Ranked(tones.values), self.sample.black
        low, middle, high = (ranked.at(share) - black for share in (0.005, 0.5, 0.995))
        self.darkest = 1 - low / (middle + TINY)  # how far the darkest things are from the ground to black
        self.lean = (high + low - 2 * middle) / (high - low + TINY)  # 1 if the ground is the darkest there is

        sign = np.where(shapes.skew < 0, -1, 1)
        self.roundness = shapes.roundness(sign)
        self.fineness = np.log2(size / shapes.width(sign))  # of things, as halvings of the picture
        gap, self.parted = planes.separation(shapes.evened)
        self.contrast = gap / (self.sample.lightness + 1)

    @cached_property
    def greenest(self) -> np.ndarray:
        if self._rgb is None:
            return np.zeros(self.sample.n)
        ranked = Ranked(planes.green(self.sample).applied(self.sample))
        return ranked.at(0.998) - np.minimum(ranked.at(0.5), 0)

    def _share(self, evidence: np.ndarray) -> np.ndarray:
        return mean(evidence.reshape(len(evidence), -1), self._valid.reshape(len(evidence), -1))

    @cached_property
    def colours(self) -> dict[str, np.ndarray]:
        """The share of each image that has each kind of colour."""
        names = "coloured", "leaf", "soil", "foreign", "stained", "red", "warm", "blue", "pale"
        if self._rgb is None:
            return dict.fromkeys(names, np.zeros(self.sample.n))
        red, green, blue = self._rgb.swapaxes(0, 1)
        most, least = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
        chroma = most - least
        vivid = chroma / (most + 30)
        leaf = ramp(mix(self._rgb, planes.GREENNESS[None]), 5, 15) * ramp(
            green - np.maximum(red, blue), -10, 0
        )
        warm = ramp(green - blue, -5, 5) * ramp(red - green, -2, 6)
        earthy = warm * ramp(vivid, 0.62, 0.5) * ramp(most, 245, 225)
        coloured = ramp(chroma, 10, 24)
        foreign = np.maximum(ramp(chroma, 30, 50), ramp(least, 215, 240)) * (1 - leaf) * (1 - earthy)
        stained = ramp(np.minimum(red, blue) - green, 0, 12)
        ripe = ramp(red - green - 0.5 * abs(green - blue), 30, 70) * (1 - stained)
        shares = coloured, leaf, earthy * coloured, foreign, stained, ripe
        shares += ramp(red - np.maximum(green, blue), 15, 30), ramp(blue - red, 5, 15), ramp(least, 170, 200)
        return dict(zip(names, map(self._share, shares), strict=True))

    @cached_property
    def apart(self) -> np.ndarray:
        """How much of the middle of the picture has colours that its rim lacks."""
        if self._rgb is None:
            return np.zeros(self.sample.n)
        n, (red, green, blue), side = self.sample.n, self._rgb.swapaxes(0, 1), self._valid.shape[1]
        # Light changes no colour: brightness is evened out, and tints are taken relative to it.
        step = self.sample.side // side
        evened = np.nan_to_num(self.shapes.evened[:, ::step, ::step])
        lit = 190 / ((red + green + blue) / 3 + 60)
        axes = evened / 255, (red - green) * lit / 150 + 0.42, ((red + green) / 2 - blue) * lit / 210 + 0.25
        bins = np.arange(n)[:, None, None]
        for axis in axes:
            bins = bins * HUES + (axis * HUES).clip(0, HUES - 1).astype(np.intp)
        off = abs(np.arange(side) - (side - 1) / 2) / side
        radius = (off[:, None] ** 3 + off**3) ** (1 / 3)
        middle, rim = (
            np.bincount(bins[self._valid & zone], minlength=n * HUES**3).reshape(n, -1)
            for zone in (radius < 0.27, radius > 0.43)
        )
        middle, rim = (counts / np.maximum(counts.sum(1, keepdims=True), 1) for counts in (middle, rim))
        return np.maximum(middle - 3 * rim, 0).sum(1)

    @cached_property
    def texture(self) -> np.ndarray:
        """How much neighbouring points of the sample differ, as a share of their brightness."""
        grid = self.shapes.smooth
        return Ranked(abs(np.diff(grid))).at(0.5) / (
            self.shapes.pyramid.tones.median - self.sample.black + TINY
        )
