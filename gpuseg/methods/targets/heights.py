"""From sampled heights over the ground: where the ground lies, its noise, and what counts as a thing."""

from functools import cached_property

import numpy as np

from .recipes import Recipe
from .statistics import TINY, Ranked, mean, ramp, two_means

STEPS = 512  # quantiles that stand for a sample
# Two quantiles of the ground, one standard deviation apart, even where things cover a third of it.
LOWER, UPPER = 0.08, 0.35
STRAYS = 0.02  # of a sample, at each end: a label's black or white forms no class
HARMLESS = 0.025  # grain of this share of the highest things needs no smoothing
NEIGHBOURS = 1.1  # the noise is at most this many median differences between neighbours of the sample
LEFT = 1.0, 0.5, 0.19  # of white noise, after a smoothing of 0, 1 and 2
WHITE = 0.45, 0.3  # blurring leaves 0.22 of the detail of white noise, and more of any picture

DISTINCT = 2.2, 3.2  # in standard deviations: two-means finds a gap of the first in mere noise
CLEAN = 7, 12  # and a gap of so many has no ground near its middle
TAIL = 3.0, 4.0  # in standard deviations: three in a thousand values of mere noise exceed 2.75
MERE_NOISE = 6.5  # standard deviations, which a picture of nothing never reaches
NOISIEST = 0.45  # of a distinct gap: no cut is raised above it, however noisy an opened ground
DIM = 128  # a bright field counts as no darker than this
TINGE = -1, 2  # levels of a colour's plane: true soil lies below the first
SHADED = 0.8  # of a colour's surest level: over such soil, no more is asked of anything


class Heights:
    """From (n, points) heights of pixels, of the fine level and of that blurred. Each figure is (n,).

    Attributes
    ----------
    smoothing : from 0 to 2, as in `Recipe`.
    offset, noise : the ground's level and its standard deviation, after that smoothing.
    gap, top, floor : over `offset`, the usual height of things, that of the highest, and the least.
    share : as in `Recipe`.
    blended : the (n, points) smoothed heights over `offset`.
    """

    def __init__(
        self, recipe: Recipe, raw: np.ndarray, plain: np.ndarray, soft: np.ndarray, lightness: np.ndarray
    ) -> None:
        self.recipe = recipe
        self._smooth(raw, plain, soft)
        self._ranked = Ranked(self.blended)
        self._find_classes()
        self._find_floor(lightness)
        self.top = self._ranked.at(0.99) - self.offset
        self.blended -= self.offset[:, None].astype(np.float32)

    @cached_property
    def marked(self) -> np.ndarray:
        """(n, points): the sample's rough mask, by one cut for the whole image. `floor` must be final."""
        return self.blended > np.maximum(self.floor, self.gap / 2)[:, None]

    def _smooth(self, raw: np.ndarray, plain: np.ndarray, soft: np.ndarray) -> None:
        """Smoothing moves edges, so there is only as much as the grain calls for."""
        recipe, ranked, details = self.recipe, Ranked(plain), abs(raw - plain)
        low, middle = ranked.at(LOWER), ranked.at(0.5)
        height = ranked.at(0.998) - low + TINY
        grain = rough = Ranked(np.where(plain <= middle[:, None], details, np.nan)).at(0.8) / 1.1
        # Clipped noise is lopsided, and may pass for two classes or a tail of things, but it is still white.
        self._white = np.zeros(len(raw))
        if not recipe.needs_colour:
            valid = soft == soft
            if (clipped := ramp(mean(details < 1e-3, valid), 0.01, 0.05)).any():
                detail = np.sqrt(mean(details**2, valid)) + TINY
                coarse = np.sqrt(mean((soft - mean(soft, valid)[:, None]) ** 2, valid))
                self._white = clipped * ramp(coarse / detail, *WHITE)
                grain = np.maximum(grain, 4 * detail * self._white)
        if recipe.lit:  # solid things may have a grain of their own, which would leave holes in them
            raised = plain > (low + 0.4 * height)[:, None]
            cores = Ranked(np.where(raised & (abs(plain - soft) < 0.1 * height[:, None]), details, np.nan))
            solid = ramp(cores.counts / (raised.sum(1) + TINY), 0.5, 0.65)  # thin things are all edge
            rough = np.maximum(rough, 1.7 * cores.at(0.5) * solid)
        by_noise = recipe.smoothing_by_noise * np.maximum(rough / height - HARMLESS, 0)
        self.smoothing = np.minimum(recipe.smoothing + by_noise, 0.95 if recipe.along_lines else 2)
        first, second = (
            np.stack([self.smoothing, self.smoothing - 1]).clip(0, 1).astype(np.float32)[..., None]
        )
        self.blended = raw + first * (plain - raw) + second * (soft - plain)
        # Where noise is clipped, the ground's lower half shows none, but its pixels still differ.
        self._least_noise = 0.6 * grain * np.interp(self.smoothing, (0, 1, 2), LEFT) + TINY

    def _find_classes(self) -> None:
        """Also the level and spread that the picture has if its classes mean nothing, and all is ground."""
        ranked, steps = self._ranked, self._ranked.steps(STEPS)
        if self.recipe.window:
            self.offset = self._middle = ranked.at(UPPER)
            # Roots of heights, so that a few very bright things do not outvote the usual ones.
            self.gap = two_means(np.sqrt((steps - self.offset[:, None]).clip(0))).upper ** 2
            noise = spread = self.offset - ranked.at(LOWER)
        else:
            ends = int(STEPS * STRAYS)
            steps = steps.clip(steps[:, ends, None], steps[:, -1 - ends * self.recipe.lit, None])
            _, upper, share = two_means(steps)
            self.offset, self._middle = ranked.at((1 - share) / 2), ranked.at(0.5)
            self.gap = upper - self.offset
            noise, spread = self.offset - ranked.at((1 - share) * 0.16), self._middle - ranked.at(0.16)
        if self.recipe.lit:  # shading across large things is no noise
            local = NEIGHBOURS * Ranked(abs(self.blended[:, 1::3] - self.blended[:, :-1:3])).at(0.5)
            noise, spread = np.minimum(noise, local), np.minimum(spread, local)
        self.noise, self._spread = np.maximum(noise, self._least_noise), np.maximum(spread, self._least_noise)

    def _find_floor(self, lightness: np.ndarray) -> None:
        """It slides from that for mere noise, past that for a tail of faint things, to that for classes."""
        recipe = self.recipe
        sure, lowest, enough = self._weigh_colour() if recipe.needs_colour else (0, -np.inf, np.inf)
        # A cut lies above halfway only to keep a ragged ground out, and a clean one needs none of that.
        clean = ramp(self.gap / self.noise, *CLEAN)
        self.share, faintest = (
            share - clean * max(share - 0.5, 0) for share in (recipe.share, recipe.faintest)
        )
        tail = ramp((self._ranked.at(0.997) - self._middle) / self._spread, *TAIL)
        noises = MERE_NOISE + tail * (recipe.faint_noises - MERE_NOISE)
        faint = self._middle - self.offset + self._spread * noises
        clear = np.minimum(
            recipe.noises * self.noise, (NOISIEST if recipe.window else recipe.faintest) * self.gap
        )
        plain_to_see = ramp(self.gap / recipe.plainest / np.maximum(lightness, DIM), 0.6, 1)
        distinct = np.maximum(ramp(self.gap / self.noise, *DISTINCT), plain_to_see) * (1 - self._white)
        floor = faint + np.maximum(distinct, sure) * (clear - faint)
        floor = np.maximum(floor, np.minimum(faintest * self.gap, enough - self.offset))
        self.floor = np.maximum(floor, lowest - self.offset)

    def _weigh_colour(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Colour is absolute: how sure the upper class is, the least level of a thing, and one that does."""
        recipe = self.recipe
        sure = ramp((self.offset + self.gap) / recipe.surest, 0.6, 1) * (self.gap > 0)
        # A ground with a tinge of the colour, as in false colour, asks for more of it. A ground without lets
        # things count that have little, as leaves in deep shade do.
        tinge = ramp(self.offset, *TINGE) * ramp(self.offset / recipe.surest, 0.9, 0.6)
        # Where the colour leaves no ground to see, the lower class is of that colour too.
        lowered = sure * np.maximum(self.offset - recipe.highest_ground, 0)
        self.offset, self.gap = self.offset - lowered, self.gap + lowered
        return sure, recipe.least * (1 + tinge), recipe.surest * (SHADED + tinge)
