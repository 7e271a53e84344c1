"""How the channels of a pixel become one number."""

from typing import NamedTuple

import numpy as np

from ...core.validation import Colour
from .sample import LUMINANCE, Sample, brightness_weights, mix
from .statistics import TINY, Ranked, mean, two_means

# Soil, straw and stone have no more green than this mix of their red and blue, whatever their lightness.
GREENNESS = np.array([-0.65, 1.0, -0.35])
# Haematoxylin takes red light and passes blue. Eosin passes both.
STAINED = np.array([-1.0, 0.0, 0.45])
# How much a tint darkens ink. Every hue scores on this axis, and yellow, which highlights, least.
INKED = 0.4 * np.array([1, -0.6, -0.4])
OFF_HUE = 0.8  # a colour 50 degrees from the wanted hue, as yellow is from red, then scores nothing
PLAIN_TINT = 12  # levels between two classes of tint, below which they are one


class Plane(NamedTuple):
    """(n, channels) `weights`, less the size of the (n, 3) weights `aside`."""

    weights: np.ndarray
    aside: np.ndarray

    @classmethod
    def of(cls, sample: Sample, weights: np.ndarray, aside: np.ndarray | float = 0) -> "Plane":
        return cls(weights + np.zeros((sample.n, sample.channels)), aside + np.zeros((sample.n, 3)))

    def applied(self, sample: Sample) -> np.ndarray:
        values = mix(sample.values, self.weights)
        return values - abs(mix(sample.values, self.aside)) if self.aside.any() else values


def light(sample: Sample) -> Plane:
    return Plane.of(sample, brightness_weights(sample.channels))


def paper(sample: Sample) -> Plane:
    """Brightness, less any tint that the paper lacks, so that orange ink is as dark as blue."""
    if sample.channels != 3:
        return light(sample)
    usual = Ranked(sample.values[..., ::5].reshape(3 * sample.n, -1)).at(0.6).reshape(-1, 3).clip(16)
    pale = usual.mean(1, keepdims=True)
    return Plane.of(sample, LUMINANCE, INKED * pale / usual * (pale > 100))  # on dark paper, ink is light


def green(sample: Sample) -> Plane:
    return Plane.of(sample, GREENNESS)


def stain(sample: Sample) -> Plane:
    """Haematoxylin, unless the nuclei are of another colour, such as brown, and it shows little of them."""
    dark = Plane.of(sample, -brightness_weights(sample.channels))
    if sample.channels != 3:
        return dark
    blue = Plane.of(sample, STAINED)
    return choose(separation(blue.applied(sample))[0] > 0.3 * separation(dark.applied(sample))[0], blue, dark)


def hue_of(colour: Colour) -> np.ndarray:
    """Weights that are 0 for any grey, and 1 for a step in this colour's strongest channel."""
    chroma = np.array(colour) - np.mean(colour)
    return chroma / np.linalg.norm(chroma) * np.sqrt(1.5)


def hue(colour: Colour, sample: Sample) -> Plane:
    along = hue_of(colour)
    return Plane.of(sample, along, OFF_HUE * np.cross(along, [1, 1, 1]) / np.sqrt(3))


def dye(sample: Sample) -> Plane:
    """Each channel by how much it varies, so that a blue dye counts as much as a green one."""
    if sample.channels == 1:
        return light(sample)
    ranked = Ranked(sample.values[..., ::3].reshape(sample.n * sample.channels, -1))
    spans = (ranked.at(0.99) - ranked.at(0.2)).reshape(sample.n, -1) + 1
    return Plane.of(sample, spans / spans.sum(1, keepdims=True))


def tint(sample: Sample) -> Plane:
    """The way in which colours differ most from the usual one, other than by more or less light."""
    if sample.channels != 3:
        return light(sample)
    valid, values = sample.valid[:, ::3], sample.values[..., ::3]
    usual = mean(values, valid[:, None]) + 1
    weights = np.eye(3) - usual[:, :, None] * LUMINANCE / (usual @ LUMINANCE)[:, None, None]
    tints = np.nan_to_num(np.stack([mix(values, weights[:, c]) for c in range(3)], 1)).astype(np.float64)
    way = np.linalg.eigh(tints @ tints.transpose(0, 2, 1))[1][..., -1]
    # The lighter class is the higher one, as in the other planes.
    lightness = np.sqrt(mix(values**2, LUMINANCE[None]))  # near to L*, in which a pure red is not dark
    lighter = np.nan_to_num(lightness - mean(lightness, valid)[:, None])
    way *= np.where(((way[..., None] * tints).sum(1) * lighter).sum(1, keepdims=True) < 0, -1, 1)
    return Plane.of(sample, (way[:, :, None] * weights).sum(1))


def separation(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of sampled values' two classes: their gap, that over their spread, and the upper one's share."""
    steps = Ranked(values).steps(256)
    lower, upper, share = two_means(steps)
    gap = upper - lower
    return gap, gap / np.sqrt(np.maximum(steps.var(1) - share * (1 - share) * gap**2, TINY) + 1), share


def plainest(sample: Sample) -> Plane:
    """Brightness, unless things differ more plainly in tint."""
    bright = dye(sample)
    if sample.channels != 3:
        return bright
    tinted = tint(sample)
    gap, clear, share = separation(tinted.applied(sample))
    bright_gap, bright_clear, _ = separation(bright.applied(sample))
    # A few coloured things, or a caption, are plain in tint, yet the lesser part of a picture with contrast.
    few = np.minimum(share, 1 - share) < 0.015
    outshone = np.where(few, bright_clear > 3.2, (bright_gap > 4 * gap) & (bright_clear > 5))
    return choose((gap > PLAIN_TINT) & (clear > bright_clear) & ~outshone, tinted, bright)


def any_tint(sample: Sample) -> Plane:
    """Tint, wherever there are two classes of it."""
    tinted = tint(sample)
    return choose(separation(tinted.applied(sample))[0] > PLAIN_TINT, tinted, light(sample))


def choose(which: np.ndarray, first: Plane, second: Plane) -> Plane:
    return Plane(*(np.where(which[:, None], a, b) for a, b in zip(first, second, strict=True)))
