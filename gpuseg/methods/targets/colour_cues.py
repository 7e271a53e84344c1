"""Measure which kinds of colour an image has, and where, as cues for guessing its target.

The kinds are soft ranges of RGB levels, and are gpuseg's own. The *centre* of a picture is a rounded square
in its middle, and the *border* is a band along its edges.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from . import planes
from .lattice import mix_channels
from .statistics import SortedRows, clamp, ramp
from .structure import Structure

HISTOGRAM_BINS = 6  # along each of the three axes of the colour histogram
# A colour that has less than this share of the centre may be missing from the border's few points by chance.
CHANCE_SHARE = 0.008
CENTRE_RADIUS, BORDER_RADIUS = 0.27, 0.43  # where the one ends and the other starts, as shares of a side


class ColourCues(NamedTuple):
    """Each field is (n,), and is 0 for images that are not RGB."""

    # Shares of the valid points.
    coloured: np.ndarray  # not grey
    leaf: np.ndarray
    soil: np.ndarray
    not_field: np.ndarray  # vivid or white, and neither leaf nor soil
    pink_purple: np.ndarray
    red: np.ndarray
    brown_to_red: np.ndarray
    blue: np.ndarray
    pale: np.ndarray
    glass: np.ndarray  # pale, and neither coloured nor pink
    single_channel: np.ndarray  # as a fluorescent dye is

    max_greenness: np.ndarray  # in levels of the plane for vegetation
    leafy_border: np.ndarray  # the share of the border that has a good part of that greenness

    # Shares of the centre.
    novel: np.ndarray  # colours that the border lacks
    novel_not_leaf: np.ndarray  # those of them that are not green
    novel_not_field: np.ndarray  # those of them that are neither leaf, soil nor shadow


@lru_cache
def _radii(side: int) -> np.ndarray:
    """Each point's distance from the middle, in the 3-norm, as a share of the side."""
    offsets = abs(np.arange(side) - (side - 1) / 2) / side
    return (offsets[:, None] ** 3 + offsets**3) ** (1 / 3)


def _centre_and_border(valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (n, side, side) masks. The border also follows the edge of a round field of view."""
    radii = _radii(valid.shape[1])
    border = radii > BORDER_RADIUS
    if not valid.all():
        inner = np.zeros_like(valid)
        inner[:, 2:-2, 2:-2] = (
            valid[:, :-4, 2:-2] & valid[:, 4:, 2:-2] & valid[:, 2:-2, :-4] & valid[:, 2:-2, 4:]
        )
        border = border | (~inner & (radii > CENTRE_RADIUS))
    return valid & (radii < CENTRE_RADIUS), valid & border


def _means_within(zone: np.ndarray, **memberships: np.ndarray) -> dict[str, np.ndarray]:
    """The (n,) mean of each (n, side, side) membership over the points of `zone`."""
    means = (np.array(list(memberships.values())) * zone).sum((2, 3)) / np.maximum(zone.sum((1, 2)), 1)
    return dict(zip(memberships, means, strict=True))


def measure_colours(structure: Structure) -> ColourCues:
    """`structure` is that of the images' brightness."""
    sample = structure.pyramid.scene.sample
    n, side = sample.n, sample.side
    if not sample.is_rgb:
        return ColourCues(*np.zeros((len(ColourCues._fields), n)))
    step = 2 if side > 32 else 1  # A quarter of a large sample's points are enough.
    valid = sample.valid.reshape(n, side, side)[..., ::step, ::step]
    rgb = np.where(valid[:, None], sample.values.reshape(n, 3, side, side)[..., ::step, ::step], 0)
    red, green, blue = rgb.swapaxes(0, 1)
    highest, lowest = rgb.max(1), rgb.min(1)
    chroma, greenness = highest - lowest, mix_channels(rgb, planes.GREENNESS[None])

    coloured = ramp(chroma, 10, 24)
    leaf = ramp(greenness, 5, 15) * ramp(green - highest, -10, 0)
    earthy = ramp(green - blue, -5, 5) * ramp(red - green, -2, 6)
    earthy *= ramp(chroma / (highest + 30), 0.62, 0.5) * ramp(highest, 245, 225)
    pink_purple = ramp(np.minimum(red, blue) - green, 0, 12)
    pale = ramp(lowest, 170, 200)
    overall = _means_within(
        valid,
        coloured=coloured,
        leaf=leaf,
        soil=earthy * coloured,
        not_field=np.maximum(ramp(chroma, 30, 50), ramp(lowest, 215, 240)) * (1 - leaf) * (1 - earthy),
        pink_purple=pink_purple,
        red=ramp(red - green - 0.5 * abs(green - blue), 30, 70) * (1 - pink_purple),
        brown_to_red=ramp(red - np.maximum(green, blue), 15, 30),
        blue=ramp(blue - red, 5, 15),
        pale=pale,
        glass=pale * (1 - coloured) * (1 - pink_purple),
        single_channel=ramp((red + green + blue - highest) / (highest + 1), 0.5, 0.25),
    )

    centre, border = _centre_and_border(valid)
    max_greenness = SortedRows(greenness).quantile(0.998)
    on_border = _means_within(
        border, leafy_border=greenness > np.maximum(0.3 * max_greenness, 8)[:, None, None]
    )
    novel = _novelty(rgb, np.where(valid, structure.flattened[..., ::step, ::step], 0), centre, border)
    unlike_field = (1 - leaf) * (1 - earthy * coloured) * ramp(highest, 50, 90)
    in_centre = _means_within(
        centre, novel=novel, novel_not_leaf=novel * (1 - leaf), novel_not_field=novel * unlike_field
    )
    return ColourCues(max_greenness=max_greenness, **overall, **on_border, **in_centre)


def _novelty(rgb: np.ndarray, flattened: np.ndarray, centre: np.ndarray, border: np.ndarray) -> np.ndarray:
    """For each point, from 0 to 1: how much more common its colour is in the centre than on the border."""
    n, (red, green, blue) = len(rgb), rgb.swapaxes(0, 1)
    # Illumination must not change a point's bin. So one axis is the flattened brightness, and the other two
    # are the red-green and yellow-blue differences, divided by the brightness.
    scale = 1 / np.maximum((red + green + blue) / 3 + 60, 1)
    axes = (
        flattened / 255,
        (red - green) * scale * 1.27 + 0.42,
        ((red + green) / 2 - blue) * scale * 0.9 + 0.25,
    )
    bins = np.arange(n)[:, None, None]
    for axis in axes:
        bins = bins * HISTOGRAM_BINS + clamp(axis * HISTOGRAM_BINS, 0, HISTOGRAM_BINS - 1).astype(np.intp)
    in_centre, on_border = (
        np.bincount(bins[zone], minlength=n * HISTOGRAM_BINS**3)[bins]
        / np.maximum(zone.sum((1, 2), keepdims=True), 1)
        for zone in (centre, border)
    )
    return np.maximum(in_centre - 3 * on_border - CHANCE_SHARE, 0) / np.maximum(in_centre, 1e-9)
