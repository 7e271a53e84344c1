"""Read from a pyramid which side things are on, how wide they are and how round.

Noise, ramps and straight edges bend an image up as much as down. Things on a ground bend it one way more, and
most at the level of their own size. So the Laplacian's signed energy gives both the side and the size.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...kernels.targets import pyramid
from . import light
from .pyramid import Pyramid
from .statistics import TINY, Ranked, mean, ramp, two_means

FEW = 150  # a level of so many pixels counts for half
CHANCE = 5.0  # about three standard deviations of noise's signed energy
SMOOTH = 40, 20  # energy that grows so many times in two levels comes from light: edges grow it fourfold
LIGHTLIKE = 2000  # pixels in a level
COARSE = 0.8  # in the vote on the side, a level counts for 2^-COARSE of the one before, as light varies too
TILT = 0.4  # the same for the size
PACKED = 0.03  # of a level's whole energy counts as if it were signed
THIN = 1 / 100  # of the picture's size


class Classes(NamedTuple):
    """Of the two classes of a sample whose light is evened out."""

    share: np.ndarray  # of the brighter
    inward: np.ndarray  # how much more of the picture it has than of the rim
    varied: np.ndarray  # the logarithm of how much more it varies than the darker
    lower: np.ndarray
    upper: np.ndarray


class Shapes:
    """What a pyramid holds. Each figure is worked out when it is first asked for."""

    def __init__(self, source: Pyramid) -> None:
        self.pyramid = source

    @cached_property
    def sums(self) -> np.ndarray:
        """(columns, n, levels)."""
        return self.pyramid.energies().transpose(2, 0, 1)

    @cached_property
    def _energy(self) -> np.ndarray:
        """Each level's mean squared Laplacian."""
        return self.sums[pyramid.SQUARES] / np.maximum(self.sums[pyramid.COUNT], 1)

    @cached_property
    def _sharp(self) -> np.ndarray:
        """From 0 to 1: whether a level's energy comes from edges, and not from the light."""
        energy = self._energy
        sharp = ramp(energy / (energy[:, np.maximum(np.arange(energy.shape[1]) - 2, 0)] + TINY), *SMOOTH)
        # A smooth rise that levels off only at the image's own size is still light.
        coarse = self.sums[pyramid.COUNT] < LIGHTLIKE
        return np.where(coarse, np.minimum.accumulate(np.where(coarse, sharp, 1), 1), sharp)

    @cached_property
    def _votes(self) -> np.ndarray:
        """Each level's mean signed energy, less what noise or light could give."""
        sums = self.sums
        count, levels = sums[pyramid.COUNT], np.arange(sums.shape[2])
        bend = sums[pyramid.PLAIN] / np.maximum(count, 1)  # what vignetting adds to every pixel
        signed = sums[pyramid.SIGNED] - bend * (2 * sums[pyramid.ABSOLUTE] - abs(bend) * count)
        chance = CHANCE * self._energy[:, :1] / 4.0**levels * np.sqrt(count)
        return (signed - signed.clip(-chance, chance)) / (count + FEW) * self._sharp

    @cached_property
    def _unsigned(self) -> np.ndarray:
        """Each level's mean energy of either sign, less what noise or light could give."""
        sums, levels = self.sums, np.arange(self.sums.shape[2])
        count = sums[pyramid.COUNT]
        varying = sums[pyramid.SQUARES] - sums[pyramid.PLAIN] ** 2 / np.maximum(count, 1)
        return np.maximum(varying / (count + FEW) - 2 * self._energy[:, :1] / 4.0**levels, 0) * self._sharp

    def _skew(self, weights: np.ndarray) -> np.ndarray:
        energy = self.sums[pyramid.SQUARES] / (self.sums[pyramid.COUNT] + FEW)
        return (self._votes * weights).sum(1) / ((energy * weights).sum(1) + TINY)

    @cached_property
    def skew(self) -> np.ndarray:
        """From -1 for scattered dark things to 1 for bright ones."""
        return self._skew(2 ** (-COARSE * np.arange(self.sums.shape[2])))

    @cached_property
    def thin_skew(self) -> np.ndarray:
        """The same, of thin things alone."""
        sizes = 2.0 ** (self.pyramid.levels.first + np.arange(self.sums.shape[2]))
        return self._skew(ramp(sizes / np.maximum(THIN * self.pyramid.scene.sizes[:, None], 8), 2, 1))

    def _weights(self, sign: np.ndarray) -> np.ndarray:
        """(n, levels) that sum to 1: how much each level speaks for the size of things on this side."""
        votes = np.maximum(self._votes * sign[:, None], 0)
        # Packed things bend a picture both ways alike. Then the size is where it bends most.
        weights = (votes**3 + (PACKED * self._unsigned) ** 3) * 8 ** (-TILT * np.arange(votes.shape[1]))
        weights[:, 1] += TINY**3  # the size given to an image with nothing in it
        return weights / weights.sum(1, keepdims=True)

    def width(self, sign: np.ndarray) -> np.ndarray:
        """In pixels, of the things on this side."""
        weights = self._weights(sign)
        return 2 ** (self.pyramid.levels.first + (weights * np.arange(weights.shape[1])).sum(1))

    def roundness(self, sign: np.ndarray) -> np.ndarray:
        """The Hessian's determinant over the squared Laplacian: 0 for straight strokes, and 1 for discs."""
        sums, weights, sign = self.sums, self._weights(sign), sign[:, None]
        peaks = sums[pyramid.DETERMINANTS] + sign * sums[pyramid.SIGNED_DETERMINANTS]
        shares = peaks / (abs(sums[pyramid.SQUARES] + sign * sums[pyramid.SIGNED]) + TINY)
        finer = np.c_[shares[:, :1], shares[:, :-1]]
        return (weights * finer).sum(1)

    @cached_property
    def convexity(self) -> np.ndarray:
        """From -1 to 1: whether edges curve around the bright side, as they do even where things touch."""
        return self._convexity(self.sums)

    @cached_property
    def fine_convexity(self) -> np.ndarray:
        """The same at the two finest levels, where the cusps between things are still sharp."""
        return self._convexity(self.sums[..., :2])

    @staticmethod
    def _convexity(sums: np.ndarray) -> np.ndarray:
        # Where thin things have faded, the spaces between them are what is left to look convex.
        steepness = np.sqrt(sums[pyramid.EDGES] / (sums[pyramid.COUNT] + 1))
        weights = steepness * sums[pyramid.COUNT] / (sums[pyramid.COUNT] + FEW)
        return mean(sums[pyramid.CONVEX] / (sums[pyramid.EDGES] + TINY), weights)

    @cached_property
    def smooth(self) -> np.ndarray:
        """(n, side, side): the sample, without most of its noise."""
        source, side = self.pyramid, self.pyramid.scene.side
        return source.probe(source.backend.put(source.layouts()), None)[1].reshape(-1, side, side)

    @cached_property
    def light(self) -> np.ndarray:
        """(n, 6): the terms of a quadratic that follows the light. See `rules.finding.cells.lay_light`."""
        return light.fitted(self.smooth)

    @cached_property
    def evened(self) -> np.ndarray:
        """`smooth`, without the light."""
        return self.smooth - light.on_lattice(self.light, self.smooth.shape[1])

    @cached_property
    def classes(self) -> Classes:
        grid = self.evened
        steps = Ranked(grid).steps(256)
        lower, upper, share = two_means(steps.clip(steps[:, 2:3], steps[:, -3:-2]))
        cut = ((lower + upper) / 2)[:, None, None]
        changes = abs(np.diff(grid[:, :-1])) + abs(np.diff(grid[..., :-1], axis=1))
        sides = np.stack([grid > cut, grid <= cut])[..., :-1, :-1]
        varied = Ranked(np.where(sides, changes, np.nan).reshape(2 * len(grid), -1)).at(0.5).reshape(2, -1)
        varied += 0.02 * (upper - lower) + TINY
        rim = np.hstack([grid[:, 0], grid[:, -1], grid[:, :, 0], grid[:, :, -1]])
        on_rim = mean(np.sign(rim - cut[:, 0]), rim == rim) / 2 + 0.5
        inward = np.where((rim == rim).mean(1) > 0.3, share - on_rim, 0)
        return Classes(share, inward, np.log(varied[0] / varied[1]), lower, upper)

    def ground(self, sign: np.ndarray) -> np.ndarray:
        """(n, 6): the light, times the sign, as the class that things are not of shows it."""
        classes = self.classes
        level = np.where(sign > 0, classes.lower, classes.upper)
        terms = self.light + np.c_[level, np.zeros((len(level), 5))]
        return light.refitted(
            self.smooth * sign[:, None, None], terms * sign[:, None], classes.upper - classes.lower
        )
