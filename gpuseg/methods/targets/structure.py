"""Measure from a pyramid whether objects are bright or dark, and how wide, round and convex they are.

Noise, ramps and straight edges give as much positive Laplacian as negative. Objects on a background give more
of one sign, and most at the level of their own size. So the Laplacian's *signed energy*, the sum of L |L|,
gives both their *polarity* (1 if they are higher in the plane than their background, -1 if lower) and their
width. Choosing a scale by the Laplacian's response follows Lindeberg (1998); the measures are gpuseg's own.
"""

from typing import NamedTuple

import numpy as np

from ...core.caching import cached_property
from ...kernels.targets.pyramid import (
    ABS_LAPLACIAN,
    CONVEX_GRADIENT_ENERGY,
    COUNT,
    DETERMINANT,
    ENERGY,
    GRADIENT_ENERGY,
    LAPLACIAN,
    SIGNED_DETERMINANT,
    SIGNED_ENERGY,
)
from ...kernels.targets.smoothing import READ_BLURRED
from ...kernels.targets.tables import TERM_1
from . import illumination
from .pyramid import Pyramid
from .statistics import TINY, SortedRows, clamp, edges_of, otsu_classes, ramp, steps_along_rows, weighted_mean

PRIOR_COUNT = 150  # This is added to a level's pixel count, so that a level of so few pixels counts for half.
NOISE_BOUND = 5.0  # about three standard deviations of the signed energy of noise, relative to its energy
# Edges make the energy grow fourfold over two levels. Growth by the first of these factors is all put down to
# illumination, and growth by the second not at all.
ILLUMINATION_GROWTH = 40, 20
# A level of fewer pixels is coarse enough for illumination to look like an object.
COARSE_LEVEL_PIXELS = 2000
# For the polarity, each level weighs 2^-POLARITY_DECAY as much as the one before, since coarse levels show
# illumination too. WIDTH_DECAY is the same for the width.
POLARITY_DECAY = 0.8
WIDTH_DECAY = 0.4
UNSIGNED_WEIGHT = 0.03  # For the width, this share of a level's energy counts as if it were signed.
THIN_WIDTH = 1 / 100  # Objects are thin up to this share of the picture's size.
_POLARITIES = np.array([1.0, -1.0])[:, None, None]  # Measuring for both at once takes no more calls.


class FlattenedClasses(NamedTuple):
    """The two classes of `Structure.flattened`. Each field is (n,)."""

    upper_share: np.ndarray
    upper_inwardness: np.ndarray  # the upper class's share of the picture, minus its share of the border
    log_texture_ratio: np.ndarray  # of the local variation within the upper class to that within the lower
    lower_mean: np.ndarray
    upper_mean: np.ndarray


class Structure:
    """Measurements of a pyramid, each computed when it is first read. They are (n,) unless noted."""

    def __init__(self, pyramid: Pyramid) -> None:
        self.pyramid = pyramid
        self.particle_votes: np.ndarray | None = None  # `polarity.particle_vote` keeps its result here.

    @cached_property
    def _sums(self) -> np.ndarray:
        """(N_SUMS, n, levels)."""
        return self.pyramid.derivative_sums().transpose(2, 0, 1).copy()

    @cached_property
    def _mean_energy(self) -> np.ndarray:
        """(n, levels): the mean squared Laplacian."""
        return self._sums[ENERGY] / np.maximum(self._sums[COUNT], 1)

    @cached_property
    def _from_edges(self) -> np.ndarray:
        """(n, levels), from 0 to 1: whether a level's energy comes from edges, and not from illumination."""
        energy = self._mean_energy
        two_levels_finer = energy[:, np.maximum(np.arange(energy.shape[1]) - 2, 0)]
        from_edges = ramp(energy / (two_levels_finer + TINY), *ILLUMINATION_GROWTH)
        # Illumination's energy stops growing near the image's own size. So once a coarse level has been put
        # down to illumination, the levels above it are too.
        coarse = self._sums[COUNT] < COARSE_LEVEL_PIXELS
        return np.where(coarse, np.minimum.accumulate(np.where(coarse, from_edges, 1), 1), from_edges)

    @cached_property
    def _signed_energy(self) -> np.ndarray:
        """(n, levels): the mean signed energy, less what noise or illumination could give."""
        sums = self._sums
        count, levels = sums[COUNT], np.arange(sums.shape[2])
        bias = sums[LAPLACIAN] / np.maximum(count, 1)  # Vignetting adds this to the Laplacian of every pixel.
        signed = sums[SIGNED_ENERGY] - bias * (2 * sums[ABS_LAPLACIAN] - abs(bias) * count)
        # The finest level is taken to be all noise, whose energy falls fourfold with each level.
        chance = NOISE_BOUND * self._mean_energy[:, :1] / 4.0**levels * np.sqrt(count)
        return (signed - clamp(signed, -chance, chance)) / (count + PRIOR_COUNT) * self._from_edges

    @cached_property
    def _unsigned_energy(self) -> np.ndarray:
        """(n, levels): the mean energy of either sign, less what noise or illumination could give."""
        sums, levels = self._sums, np.arange(self._sums.shape[2])
        count = sums[COUNT]
        centred = sums[ENERGY] - sums[LAPLACIAN] ** 2 / np.maximum(count, 1)
        noise = 2 * self._mean_energy[:, :1] / 4.0**levels
        return np.maximum(centred / (count + PRIOR_COUNT) - noise, 0) * self._from_edges

    def _skew(self, level_weights: np.ndarray) -> np.ndarray:
        energy = self._sums[ENERGY] / (self._sums[COUNT] + PRIOR_COUNT)
        return (self._signed_energy * level_weights).sum(1) / ((energy * level_weights).sum(1) + TINY)

    @cached_property
    def skew(self) -> np.ndarray:
        """Signed energy over total energy: from -1 for scattered dark objects to 1 for bright ones."""
        return self._skew(2 ** (-POLARITY_DECAY * np.arange(self._sums.shape[2])))

    @cached_property
    def thin_skew(self) -> np.ndarray:
        """As `skew`, from only the levels that show thin objects."""
        pixel_sizes = 2.0 ** (self.pyramid.levels.first + np.arange(self._sums.shape[2]))
        thin = np.maximum(THIN_WIDTH * self.pyramid.scene.sizes[:, None], 8)
        return self._skew(ramp(pixel_sizes / thin, 2, 1))

    @cached_property
    def _scale_weights(self) -> np.ndarray:
        """(2, n, levels), summing to 1: how strongly each level responds to objects of each polarity."""
        signed = np.maximum(self._signed_energy * _POLARITIES, 0)
        # Closely packed objects have little signed energy, and then the unsigned energy gives their size.
        weights = signed**3 + (UNSIGNED_WEIGHT * self._unsigned_energy) ** 3
        weights = weights * 8 ** (-WIDTH_DECAY * np.arange(signed.shape[2]))
        weights[..., 1] += TINY**3  # An image with nothing in it gets the size of the second level.
        return weights / weights.sum(2, keepdims=True)

    @cached_property
    def _widths(self) -> np.ndarray:
        weights = self._scale_weights
        return 2 ** (self.pyramid.levels.first + (weights * np.arange(weights.shape[2])).sum(2))

    @cached_property
    def _roundnesses(self) -> np.ndarray:
        sums = self._sums
        determinants = sums[DETERMINANT] + _POLARITIES * sums[SIGNED_DETERMINANT]
        ratios = determinants / (abs(sums[ENERGY] + _POLARITIES * sums[SIGNED_ENERGY]) + TINY)
        one_level_finer = np.concatenate([ratios[..., :1], ratios[..., :-1]], 2)
        return (self._scale_weights * one_level_finer).sum(2)

    def width(self, polarity: np.ndarray) -> np.ndarray:
        """The typical width of the objects of this polarity, in pixels."""
        return np.where(polarity > 0, self._widths[0], self._widths[1])

    def roundness(self, polarity: np.ndarray) -> np.ndarray:
        """From 0 for straight strokes to 1 for discs: the Hessian's determinant over the squared Laplacian.

        It counts the pixels whose Laplacian has this polarity, one level below the objects' own size.
        """
        return np.where(polarity > 0, self._roundnesses[0], self._roundnesses[1])

    @cached_property
    def convexity(self) -> np.ndarray:
        """From -1 if edges curve around the dark side to 1 if around the bright, even where objects touch."""
        return self._convexity(self._sums)

    @cached_property
    def fine_convexity(self) -> np.ndarray:
        """As `convexity`, from the two finest levels, where the cusps between objects are still sharp."""
        return self._convexity(self._sums[..., :2])

    @staticmethod
    def _convexity(sums: np.ndarray) -> np.ndarray:
        # Levels are weighted by their gradient. At a level where thin objects have faded, only the spaces
        # between them are left, and those look convex.
        gradient = np.sqrt(sums[GRADIENT_ENERGY] / (sums[COUNT] + 1))
        weights = gradient * sums[COUNT] / (sums[COUNT] + PRIOR_COUNT)
        return weighted_mean(sums[CONVEX_GRADIENT_ENERGY] / (sums[GRADIENT_ENERGY] + TINY), weights)

    @cached_property
    def denoised(self) -> np.ndarray:
        """(n, side, side): the first level, blurred, at the sample's points."""
        pyramid, side = self.pyramid, self.pyramid.scene.side
        readings = pyramid.read_at_sample(pyramid.backend.put(pyramid.initial_geometry()), None)
        return readings[READ_BLURRED].reshape(-1, side, side)

    @cached_property
    def _illumination(self) -> np.ndarray:
        """(n, N_TERMS): a quadratic surface that follows the illumination, up to a constant."""
        return illumination.fit_to_slopes(self.denoised)

    @cached_property
    def flattened(self) -> np.ndarray:
        """(n, side, side): `denoised`, with the uneven illumination subtracted."""
        return self.denoised - illumination.on_lattice(self._illumination, self.denoised.shape[1])

    @cached_property
    def classes(self) -> FlattenedClasses:
        grid = self.flattened
        quantiles = SortedRows(grid).even_quantiles(256)
        lower, upper, share = otsu_classes(clamp(quantiles, quantiles[:, 2:3], quantiles[:, -3:-2]))
        threshold = ((lower + upper) / 2)[:, None, None]
        changes = steps_along_rows(grid[:, :-1]) + abs(grid[:, 1:, :-1] - grid[:, :-1, :-1])
        members = np.array([grid > threshold, grid <= threshold])[..., :-1, :-1]
        changes_by_class = np.where(members, changes, np.nan).reshape(2 * len(grid), -1)
        texture = SortedRows(changes_by_class).quantile(0.5).reshape(2, -1)
        texture += 0.02 * (upper - lower) + TINY
        border = edges_of(grid)
        border_share = weighted_mean(np.sign(border - threshold[:, 0]), border == border) / 2 + 0.5
        inwardness = np.where((border == border).sum(1) > 0.3 * border.shape[1], share - border_share, 0)
        return FlattenedClasses(share, inwardness, np.log(texture[0] / texture[1]), lower, upper)

    def background_surface(self, polarity: np.ndarray) -> np.ndarray:
        """(n, N_TERMS): a quadratic surface through the background class, times the polarity."""
        classes = self.classes
        terms = self._illumination.copy()
        terms[:, TERM_1] = np.where(polarity > 0, classes.lower_mean, classes.upper_mean)
        return illumination.refit_to_background(
            self.denoised * polarity[:, None, None],
            terms * polarity[:, None],
            classes.upper_mean - classes.lower_mean,
        )
