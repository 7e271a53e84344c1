"""From sampled heights over the ground: where the ground lies, its noise, and the gap up to the things."""

from typing import NamedTuple

import numpy as np

from .statistics import TINY, Ranked, ramp, two_means
from .targets import Recipe

STEPS = 512  # quantiles that stand for a sample
# Two quantiles of the ground, one standard deviation apart, even where things cover a third of it.
LOWER, UPPER = 0.08, 0.35
DISTINCT = 2.2, 3.2  # in standard deviations: two-means finds a gap of the first in mere noise
TAIL = 3.0, 4.0  # in standard deviations: three in a thousand values of mere noise exceed 2.75
MERE_NOISE = 6.5  # standard deviations, which a picture of nothing never reaches
NEIGHBOURS = 1.5  # the noise is at most this many median differences between neighbours of the sample
STRAYS = 0.02  # of a sample, at each end: a label's black or white forms no class
NOISIEST = 0.45  # of a distinct gap: no cut is raised above it, however noisy the ground
DIM = 128  # a bright field counts as no darker than this
HARMLESS = 0.025  # grain of this share of the highest things needs no smoothing


class Heights(NamedTuple):
    offset: np.ndarray  # the ground's level
    gap: np.ndarray
    noise: np.ndarray
    floor: np.ndarray  # the least height of a thing, over `offset`
    smoothing: np.ndarray
    blended: np.ndarray  # (n, points): the heights after that smoothing, over `offset`


def read(
    recipe: Recipe, raw: np.ndarray, plain: np.ndarray, soft: np.ndarray, lightness: np.ndarray
) -> Heights:
    """From the heights of pixels, of the fine level and of that blurred: all (n, points)."""
    # Where noise is clipped, the ground's lower half shows none, but pixels still differ from their means.
    ranked = Ranked(soft)
    ground = soft <= ranked.at(UPPER + 0.15)[:, None]
    grain = Ranked(np.where(ground, abs(raw - plain), np.nan)).at(0.8) / 1.1
    smoothing = _smoothing(recipe, grain, ranked)
    first, second = np.stack([smoothing, smoothing - 1]).clip(0, 1).astype(np.float32)[..., None]
    blended = raw + first * (plain - raw) + second * (soft - plain)

    ranked = Ranked(blended)
    offset, gap, noise = _classes(recipe, ranked)
    # Where a colour leaves no ground to see, the lower class is of that colour too. One flat colour is nothing.
    sure = ramp((offset + gap) / recipe.surest, 0.6, 1) * (gap > 0)
    lowered = sure * np.maximum(offset - recipe.highest_ground, 0)
    offset, gap = offset - lowered, gap + lowered
    # In a picture of mere noise the classes mean nothing, and the whole is the ground.
    middle = ranked.at(UPPER) if recipe.window else ranked.at(0.5)
    spread = noise if recipe.window else middle - ranked.at(0.16)
    if recipe.lit:  # shading across large things is no noise
        local = NEIGHBOURS * Ranked(abs(blended[:, 1::3] - blended[:, :-1:3])).at(0.5)
        noise, spread = np.minimum(noise, local), np.minimum(spread, local)
    least = grain * np.interp(smoothing, [0, 1, 2], [0.6, 0.3, 0.1]) + TINY
    noise, spread = np.maximum(noise, least), np.maximum(spread, least)

    tail = ramp((ranked.at(0.997) - middle) / spread, *TAIL)
    faint = middle - offset + spread * (MERE_NOISE + tail * (recipe.faint_noises - MERE_NOISE))
    clear = np.minimum(recipe.noises * noise, (NOISIEST if recipe.window else recipe.faintest) * gap)
    distinct = np.maximum(
        ramp(gap / noise, *DISTINCT), ramp(gap / recipe.plainest / np.maximum(lightness, DIM), 0.6, 1)
    )
    distinct = np.maximum(distinct, sure)
    floor = np.maximum(faint + distinct * (clear - faint), recipe.faintest * gap)
    floor = np.maximum(floor, recipe.least - offset)
    return Heights(offset, gap, noise, floor, smoothing, blended - offset[:, None].astype(np.float32))


def _smoothing(recipe: Recipe, grain: np.ndarray, soft: Ranked) -> np.ndarray:
    """Smoothing moves edges, so there is only as much as the grain calls for."""
    height = soft.at(0.998) - soft.at(LOWER)
    by_noise = recipe.smoothing_by_noise * np.maximum(grain / (height + TINY) - HARMLESS, 0)
    return np.minimum(recipe.smoothing + by_noise, 0.95 if recipe.along_lines else 2)


def _classes(recipe: Recipe, ranked: Ranked) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The offset, the gap and the noise."""
    steps = ranked.steps(STEPS)
    if recipe.window:
        offset = ranked.at(UPPER)
        # Roots of heights, so that a few very bright things do not outvote the usual ones.
        gap = two_means(np.sqrt((steps - offset[:, None]).clip(0))).upper ** 2
        return offset, gap, offset - ranked.at(LOWER)
    ends = int(STEPS * STRAYS)
    _, upper, share = two_means(steps.clip(steps[:, ends, None], steps[:, -1 - ends * recipe.lit, None]))
    offset = ranked.at((1 - share) / 2)
    noise = offset - ranked.at((1 - share) * 0.16)
    return offset, upper - offset, noise
