"""Choose how the channels of a pixel become one number, in which objects stand out from their background.

That number, at every pixel, is the image's *plane*. Each function here that takes a sample returns the
`Projection` for one kind of plane. The weights and the rules for choosing between them are gpuseg's own.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core.validation import Colour
from .lattice import LUMINANCE, LatticeSample, brightness_weights, mix_channels
from .statistics import SortedRows, class_separation, has_any, weighted_mean

# A variant of the excess green index of Woebbecke et al. (1995). Soil, straw and stone score no more than 0,
# however bright they are.
GREENNESS = np.array([-0.65, 1.0, -0.35])
# Haematoxylin absorbs red light and passes blue, while eosin passes both.
HAEMATOXYLIN = np.array([-1.0, 0.0, 0.45])
# The penalty by which a tint darkens ink. Every hue scores on this axis, and highlighter yellow the least.
INK_TINT = 0.4 * np.array([1, -0.6, -0.4])
# The penalty for a wrong hue. A colour 50 degrees from the wanted hue, as yellow is from red, then scores 0.
OFF_HUE_PENALTY = 0.8
# Red is told from orange and brown by this penalty, and by taking this share of the brightness off the plane.
STRICT_OFF_HUE_PENALTY, STRICT_DULLNESS = 1.4, 0.3
CAST_RATIOS = (
    0.03,
    0.21,
)  # Grey soil under a green cast has a greenness between these shares of its brightness.
MIN_TINT_GAP = 12  # Two classes of tint that are fewer levels apart count as one.


class Projection(NamedTuple):
    """For each image, `plane = weights . pixel - |penalty . pixel|`. Only RGB images have a penalty."""

    weights: np.ndarray  # (n, channels)
    penalty: np.ndarray  # (n, 3)

    @classmethod
    def broadcast(
        cls, sample: LatticeSample, weights: np.ndarray, penalty: np.ndarray | float = 0
    ) -> "Projection":
        """From weights that may be the same for all of a sample's images."""
        return cls(weights + np.zeros((sample.n, sample.channels)), penalty + np.zeros((sample.n, 3)))

    def apply(self, sample: LatticeSample) -> np.ndarray:
        """The (n, points) plane at the sample's points."""
        values = mix_channels(sample.values, self.weights)
        return values - abs(mix_channels(sample.values, self.penalty)) if has_any(self.penalty) else values


def brightness(sample: LatticeSample) -> Projection:
    return Projection.broadcast(sample, brightness_weights(sample.channels, sample.is_rgb))


def brightness_less_tint(sample: LatticeSample) -> Projection:
    """Brightness, less any tint that the paper lacks, so that orange ink is as dark as blue."""
    if not sample.is_rgb:
        return brightness(sample)
    channels = SortedRows(sample.values[..., ::5].reshape(3 * sample.n, -1))
    paper = np.maximum(channels.quantile(0.6).reshape(-1, 3), 16)
    paper_level = paper.mean(1, keepdims=True)
    # Dark paper has light ink, which a penalty would only hide.
    return Projection.broadcast(sample, LUMINANCE, INK_TINT * paper_level / paper * (paper_level > 100))


def greenness(sample: LatticeSample) -> Projection:
    """Greenness, less the share of the brightness by which a colour cast has turned grey soil green."""
    ratios = mix_channels(sample.values[..., ::3], GREENNESS[None]) / (abs(sample.brightness[:, ::3]) + 10)
    cast = SortedRows(ratios).quantile(0.15)
    if not has_any(cast > CAST_RATIOS[0]):
        return Projection.broadcast(sample, GREENNESS)
    # Shaded and sunlit leaves have much the same ratio, so a clear class far below the leaves' is no leaf.
    gap, separability, upper_share = class_separation(255 * ratios)
    cast = SortedRows(ratios).quantile((1 - upper_share) / 2)
    is_cast = (
        (cast > CAST_RATIOS[0]) & (cast < CAST_RATIOS[1]) & (gap > 1.5 * 255 * cast) & (separability > 6)
    )
    return Projection.broadcast(sample, GREENNESS - (cast * is_cast)[:, None] * LUMINANCE)


def nuclear_stain(sample: LatticeSample) -> Projection:
    """Haematoxylin, or else darkness if that shows little of the nuclei, as when they are stained brown."""
    dark = Projection.broadcast(sample, -brightness_weights(sample.channels, sample.is_rgb))
    if not sample.is_rgb:
        return dark
    blue = Projection.broadcast(sample, HAEMATOXYLIN)
    shows_nuclei = class_separation(blue.apply(sample)).gap > 0.3 * class_separation(dark.apply(sample)).gap
    # Brown nuclei among blue ones, as Ki-67 gives, do not show in haematoxylin. Much brown is cytoplasm.
    red_level, green_level, blue_level = sample.values.swapaxes(0, 1)
    is_brown = (red_level > green_level + 15) & (green_level > blue_level + 15)
    brown_share = weighted_mean(
        is_brown & (sample.brightness < 0.75 * sample.median_brightness[:, None]), sample.valid
    )
    # Where eosin has stained the tissue pink, a lack of haematoxylin means that there are no nuclei.
    shows_nuclei |= (
        weighted_mean(np.minimum(red_level - 20, blue_level - 5) > green_level, sample.valid) > 0.3
    )
    return _where(shows_nuclei & ~((brown_share > 0.002) & (brown_share < 0.2)), blue, dark)


@lru_cache
def hue_axis(colour: Colour) -> np.ndarray:
    """RGB weights that give 0 for any grey, and grow towards this hue: by 1 a level, if it is a primary."""
    chroma = np.array(colour) - np.mean(colour)
    return chroma / np.linalg.norm(chroma) * np.sqrt(1.5)


@lru_cache
def _off_hue_penalty(colour: Colour) -> np.ndarray:
    return OFF_HUE_PENALTY * np.cross(hue_axis(colour), [1, 1, 1]) / np.sqrt(3)


def hue(colour: Colour, sample: LatticeSample) -> Projection:
    """The chroma along a colour's hue, less a penalty for the chroma at right angles to it."""
    return Projection.broadcast(sample, hue_axis(colour), _off_hue_penalty(colour))


def redness(colour: Colour, sample: LatticeSample) -> Projection:
    """`hue`, but stricter in an image whose reds stand apart from its oranges and browns.

    Ripening fruit has every hue between red and orange, and all of it is wanted.
    """
    lenient = hue(colour, sample)
    along, across = (mix_channels(sample.values, weights) for weights in lenient)
    is_coloured = along - abs(across) > 30
    angles = np.degrees(np.arctan2(abs(across) / OFF_HUE_PENALTY, along))
    n_red, n_between, n_off_hue = (
        (is_coloured & (angles >= low) & (angles < high)).sum(1) for low, high in ((0, 9), (9, 16), (16, 90))
    )
    stand_apart = np.minimum(n_red, n_off_hue) > 4 * n_between + 0.002 * along.shape[1]
    strict = Projection(
        lenient.weights - STRICT_DULLNESS * LUMINANCE,
        lenient.penalty * STRICT_OFF_HUE_PENALTY / OFF_HUE_PENALTY,
    )
    return _where(stand_apart, strict, lenient)


def range_weighted(sample: LatticeSample) -> Projection:
    """Each channel weighted by its range, so that a blue fluorescent dye counts as much as a green one."""
    if sample.channels == 1:
        return brightness(sample)
    ordered = SortedRows(sample.values[..., ::3].reshape(sample.n * sample.channels, -1))
    ranges = (ordered.quantile(0.99) - ordered.quantile(0.2)).reshape(sample.n, -1) + 1
    return Projection.broadcast(sample, ranges / ranges.sum(1, keepdims=True))


def principal_tint(sample: LatticeSample) -> Projection:
    """The first principal component of the tints.

    A pixel's *tint* is its colour minus the image's mean colour at the pixel's own luminance. So a pixel of
    the mean colour has no tint, however much light falls on it.
    """
    if not sample.is_rgb:
        return brightness(sample)
    valid, values = sample.valid[:, ::3], sample.values[..., ::3]
    mean_colour = weighted_mean(values, valid[:, None]) + 1
    to_tint = np.eye(3) - mean_colour[:, :, None] * LUMINANCE / (mean_colour @ LUMINANCE)[:, None, None]
    tints = np.concatenate([mix_channels(values, to_tint[:, c])[:, None] for c in range(3)], 1)
    tints = np.where(valid[:, None], tints, 0).astype(np.float64)
    axis = np.linalg.eigh(tints @ tints.transpose(0, 2, 1))[1][..., -1]
    # Point the axis at the lighter class, as in the other planes. This lightness is close to CIE L*, in which
    # a pure red is not dark.
    lightness = np.sqrt(mix_channels(values**2, LUMINANCE[None]))
    lighter = np.where(valid, lightness - weighted_mean(lightness, valid)[:, None], 0)
    axis *= np.where(((axis[..., None] * tints).sum(1) * lighter).sum(1, keepdims=True) < 0, -1, 1)
    return Projection.broadcast(sample, (axis[:, :, None] * to_tint).sum(1))


def best_separated(sample: LatticeSample) -> Projection:
    """`range_weighted`, unless `principal_tint` separates two classes more clearly."""
    bright = range_weighted(sample)
    if not sample.is_rgb:
        return bright
    tinted = principal_tint(sample)
    by_tint, by_brightness = class_separation(tinted.apply(sample)), class_separation(bright.apply(sample))
    # A caption or a few coloured objects separate clearly in tint. They must not win over a picture whose
    # main content has good contrast in brightness.
    brightness_wins = np.where(
        np.minimum(by_tint.upper_share, 1 - by_tint.upper_share) < 0.015,
        by_brightness.separability > 3.2,
        (by_brightness.gap > 4 * by_tint.gap) & (by_brightness.separability > 5),
    )
    tint_is_clearer = (by_tint.gap > MIN_TINT_GAP) & (by_tint.separability > by_brightness.separability)
    return _where(tint_is_clearer & ~brightness_wins, tinted, bright)


def tint_if_any(sample: LatticeSample) -> Projection:
    """`principal_tint` wherever it has two classes, and brightness elsewhere."""
    tinted = principal_tint(sample)
    return _where(class_separation(tinted.apply(sample)).gap > MIN_TINT_GAP, tinted, brightness(sample))


def _where(condition: np.ndarray, first: Projection, second: Projection) -> Projection:
    return Projection(*(np.where(condition[:, None], a, b) for a, b in zip(first, second, strict=True)))
