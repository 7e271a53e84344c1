"""From sampled heights over the ground: where the ground lies, its noise, and the gap up to the things."""

from typing import NamedTuple

import numpy as np

from .statistics import TINY, Ranked, mean, ramp, two_means
from .targets import Recipe

STEPS = 512  # quantiles that stand for a sample
# Two quantiles of the ground, one standard deviation apart, even where things cover a third of it.
LOWER, UPPER = 0.08, 0.35
DISTINCT = 2.2, 3.2  # in standard deviations: two-means finds a gap of the first in mere noise
TAIL = 3.0, 4.0  # in standard deviations: three in a thousand values of mere noise exceed 2.75
MERE_NOISE = 6.5  # standard deviations, which a picture of nothing never reaches
NEIGHBOURS = 1.5  # the noise is at most this many median differences between neighbours of the sample
STRAYS = 0.02  # of a sample, at each end: a label's black or white forms no class
NOISIEST = 0.5  # of a distinct gap: no cut is raised above it, however noisy the ground
ROUNDING = 0.6  # of a level


class Heights(NamedTuple):
    offset: np.ndarray  # the ground's level
    gap: np.ndarray
    noise: np.ndarray
    floor: np.ndarray  # the least height of a thing, over `offset`
    smoothing: np.ndarray
    blended: np.ndarray  # (n, points): the heights after that smoothing, over `offset`


def read(
    recipe: Recipe, raw: np.ndarray, plain: np.ndarray, soft: np.ndarray, quantum: np.ndarray
) -> Heights:
    """From the heights of pixels, of the fine level and of that blurred: all (n, points)."""
    offset, gap, _ = _classes(recipe, Ranked(plain if recipe.smoothing < 1 else soft))
    # Where noise is clipped, the ground's lower half shows none, but pixels still differ from their means.
    grain = np.sqrt(mean((raw - soft) ** 2, soft < (offset + 0.3 * gap)[:, None]))
    smoothing = np.minimum(recipe.smoothing + recipe.smoothing_by_noise * grain / (gap + TINY), 2)
    first, second = (
        part[:, None].astype(np.float32) for part in (smoothing.clip(0, 1), (smoothing - 1).clip(0))
    )
    blended = raw + first * (plain - raw) + second * (soft - plain)
    ranked = Ranked(blended)
    offset, gap, noise = _classes(recipe, ranked)
    if recipe.lit:  # shading across large things is no noise
        noise = np.minimum(noise, NEIGHBOURS * Ranked(abs(blended[:, 1::3] - blended[:, :-1:3])).at(0.5))
    noise = np.maximum(noise, grain * np.interp(smoothing, [0, 1, 2], [0.5, 0.25, 0.1])) + TINY

    # Mere noise, a tail of faint things, or two classes?
    tail = ramp((ranked.at(0.997) - offset) / noise, *TAIL)
    distinct = np.maximum.reduce(
        [
            ramp(gap / noise, *DISTINCT),
            ramp((offset + gap) / recipe.surest, 0.6, 1),
            ramp(gap / recipe.plainest, 0.6, 1),
        ]
    )
    floor = noise * (MERE_NOISE + tail * (recipe.faint_noises - MERE_NOISE))
    clear = np.minimum(recipe.noises * noise, (NOISIEST if recipe.window else recipe.faintest) * gap)
    floor += distinct * (clear - floor)
    floor = np.maximum.reduce([floor, recipe.faintest * gap, recipe.least - offset, ROUNDING * quantum])
    return Heights(offset, gap, noise, floor, smoothing, blended - offset[:, None].astype(np.float32))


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
    offset = np.minimum(offset, recipe.highest_ground)
    return offset, upper - offset, noise
