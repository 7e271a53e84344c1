"""Which kinds of colour an image has, and where. Shares are of its valid pixels."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from . import planes
from .sample import mix
from .shapes import Shapes
from .statistics import Ranked, ramp

HUES = 6  # bins along each axis of the colour histogram
CHANCE = 0.008  # of the middle: so rare a colour may be missing from the rim's few points by chance
MIDDLE, RIM = 0.27, 0.43  # radii, as shares of the picture's side


class Palette(NamedTuple):
    """A number for each image; all are 0 for images that are not RGB."""

    coloured: np.ndarray
    leaf: np.ndarray
    soil: np.ndarray
    foreign: np.ndarray  # neither leaf nor soil nor grey
    stained: np.ndarray  # pink and purple
    red: np.ndarray
    warm: np.ndarray  # from brown to red
    blue: np.ndarray
    pale: np.ndarray
    pure: np.ndarray  # of one channel alone, as a dye shines
    greenest: np.ndarray  # in levels of the plane for vegetation
    leafy_rim: np.ndarray  # the share of the rim that is nearly as green as the greenest
    apart: np.ndarray  # the share of the middle whose colours the rim lacks
    strange: np.ndarray  # the same, of colours other than green
    odd: np.ndarray  # and of those that no field has, in its soil or its shadows either


@lru_cache
def _radii(side: int) -> np.ndarray:
    off = abs(np.arange(side) - (side - 1) / 2) / side
    return (off[:, None] ** 3 + off**3) ** (1 / 3)


def _zones(valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle and the rim of (n, side, side) samples. A round field's rim is its own."""
    radii = _radii(valid.shape[1])
    rim = np.broadcast_to(radii > RIM, valid.shape)
    if not valid.all():
        inner = np.zeros_like(valid)
        inner[:, 2:-2, 2:-2] = (
            valid[:, :-4, 2:-2] & valid[:, 4:, 2:-2] & valid[:, 2:-2, :-4] & valid[:, 2:-2, 4:]
        )
        rim = rim | (~inner & (radii > MIDDLE))
    return valid & (radii < MIDDLE), valid & rim


def _shares(evidence: list[np.ndarray], zone: np.ndarray) -> np.ndarray:
    return (np.stack(evidence) * zone).sum((2, 3)) / np.maximum(zone.sum((1, 2)), 1)


def of(shapes: Shapes) -> Palette:
    """`shapes` is of the images' brightness."""
    sample = shapes.pyramid.scene.sample
    n, side = sample.n, sample.side
    if sample.channels != 3:
        return Palette(*np.zeros((len(Palette._fields), n)))
    some: Any = (..., *[slice(None, None, 2 if side > 32 else 1)] * 2)  # a quarter of the points say enough
    valid = sample.valid.reshape(n, side, side)[some]
    rgb = np.where(valid[:, None], sample.values.reshape(n, 3, side, side)[some], 0)
    red, green, blue = rgb.swapaxes(0, 1)
    most, least = rgb.max(1), rgb.min(1)
    chroma, greenness = most - least, mix(rgb, planes.GREENNESS[None])

    coloured = ramp(chroma, 10, 24)
    leaf = ramp(greenness, 5, 15) * ramp(green - most, -10, 0)
    earthy = ramp(green - blue, -5, 5) * ramp(red - green, -2, 6)
    earthy *= ramp(chroma / (most + 30), 0.62, 0.5) * ramp(most, 245, 225)
    foreign = np.maximum(ramp(chroma, 30, 50), ramp(least, 215, 240)) * (1 - leaf) * (1 - earthy)
    stained = ramp(np.minimum(red, blue) - green, 0, 12)
    ripe = ramp(red - green - 0.5 * abs(green - blue), 30, 70) * (1 - stained)
    warm, cold, pale = (
        ramp(red - np.maximum(green, blue), 15, 30),
        ramp(blue - red, 5, 15),
        ramp(least, 170, 200),
    )
    pure = ramp((red + green + blue - most) / (most + 1), 0.5, 0.25)
    shares = _shares(
        [coloured, leaf, earthy * coloured, foreign, stained, ripe, warm, cold, pale, pure], valid
    )

    middle, rim = _zones(valid)
    greenest = Ranked(greenness).at(0.998)
    (leafy_rim,) = _shares([greenness > np.maximum(0.3 * greenest, 8)[:, None, None]], rim)
    novel = _novelty(rgb, np.where(valid, shapes.evened[some], 0), middle, rim)
    unlike = (1 - leaf) * (1 - earthy * coloured) * ramp(most, 50, 90)
    apart, strange, odd = _shares([novel, novel * (1 - leaf), novel * unlike], middle)
    return Palette(*shares, greenest, leafy_rim, apart, strange, odd)  # type: ignore[call-arg]


def _novelty(rgb: np.ndarray, evened: np.ndarray, middle: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """For each point, from 0 to 1: how much more common its colour is in the middle than on the rim."""
    n, (red, green, blue) = len(rgb), rgb.swapaxes(0, 1)
    # Light changes no colour: brightness is evened out, and tints are taken relative to it.
    lit = 1 / np.maximum((red + green + blue) / 3 + 60, 1)
    axes = evened / 255, (red - green) * lit * 1.27 + 0.42, ((red + green) / 2 - blue) * lit * 0.9 + 0.25
    bins = np.arange(n)[:, None, None]
    for axis in axes:
        bins = bins * HUES + (axis * HUES).clip(0, HUES - 1).astype(np.intp)
    inner, outer = (
        np.bincount(bins[zone], minlength=n * HUES**3)[bins] / np.maximum(zone.sum((1, 2), keepdims=True), 1)
        for zone in (middle, rim)
    )
    return np.maximum(inner - 3 * outer - CHANCE, 0) / np.maximum(inner, 1e-9)
