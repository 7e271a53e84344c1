"""Estimate, from sampled contrasts, the noise of each image, its objects' contrast, and the floor between.

*Contrast* is the plane, times the polarity, minus the background. Where the background is an opening,
this is the top-hat transform. The *floor* is the lowest contrast that counts as an object, and it is what
keeps a tile of pure background empty. A *sigma* is the standard deviation of the background's contrast. The
rules are gpuseg's own, and `recipes.Recipe` describes their settings.
"""

import numpy as np

from ...core.caching import cached_property
from . import even_objects
from .recipes import Recipe
from .statistics import TINY, SortedRows, clamp, class_separation, has_any, otsu_classes, ramp, weighted_mean

N_QUANTILES = 512  # This many quantiles stand in for a sample.
# These two quantiles lie in the background, about one sigma apart, even if objects cover a third of it.
LOW_QUANTILE, BACKGROUND_QUANTILE = 0.08, 0.35
OUTLIER_SHARE = 0.02  # This share is clipped at each end, so that a label's black or white forms no class.
HARMLESS_GRAIN = 0.025  # Grain of up to this share of the highest contrast needs no smoothing.
MAX_SIGMA_PER_STEP = 1.1  # Sigma is at most this many times the median difference between adjacent points.
NOISE_LEFT = 1.0, 0.5, 0.19  # the share of white noise that remains after a smoothing of 0, 1 and 2
# For `Recipe.sure_weber_contrast`, a picture counts as at least this many levels bright.
DIM_BRIGHTNESS = 128
NOISE_ONLY_SIGMAS = 6.5  # the floor of a picture that seems to be only noise, which never reaches this
MAX_NOISE_FLOOR = 0.45  # Over an opening, noise never raises the floor above this share of a clear contrast.
LINE_MIDDLE_SHARE = 0.35  # This share of the lines' pixels has at least the contrast of a typical middle.
# On untinted soil, this share of `Recipe.sure_colour_level` is always an object, as leaves in shade must be.
SHADED_COLOUR_SHARE = 0.8

# Each of these pairs is the start and the end of a `ramp`.
# The blurred image's variation over the finest detail's is 0.22 for white noise, and more for any picture.
WHITE_NOISE_RATIO = 0.45, 0.3
DISTINCT_SIGMAS = 2.2, 3.2  # Objects form a class at this contrast. Two-means finds the first in pure noise.
CLEAN_SIGMAS = 7, 12  # At this contrast, no background comes near half of it.
TAIL_SIGMAS = 3.0, 4.0  # A 99.7th percentile this high shows faint objects. That of pure noise is 2.75.
HEAP_SHARE = 0.4, 0.5  # Objects that cover this share of the picture leave little plain background.
CLEAN_LINES = 5.5, 7  # Lines whose pixels have this `separability` need no smoothing.
TINTED_LEVELS = -1, 2  # A background this high in a colour's plane is tinted. True soil lies below the first.


class ContrastModel:
    """The estimates for the images of one recipe.

    Parameters
    ----------
    pixel, fine, blurred : (n, points): the contrast of the pixels, of the pyramid's fine level, and of that
        level blurred. These are a smoothing of 0, 1 and 2.
    brightness : (n,), each image's median brightness.

    Attributes
    ----------
    smoothing : (n,), from 0 to 2. All that follows is measured after this smoothing.
    offset, sigma : (n,): the typical contrast of the background, and its standard deviation.
    noise : (n,), a lower bound of `sigma` from the grain alone, which uneven light does not raise.
    object_contrast, top_contrast, floor : (n,), above `offset`. The top is the 99th percentile.
    threshold_fraction, slope_factor : (n,), as in `Recipe`.
    contrasts : (n, points), above `offset`.
    """

    def __init__(
        self, recipe: Recipe, pixel: np.ndarray, fine: np.ndarray, blurred: np.ndarray, brightness: np.ndarray
    ) -> None:
        self.recipe = recipe
        self._choose_smoothing(pixel, fine, blurred)
        self._ordered = SortedRows(self.contrasts)
        self._estimate_classes()
        self._choose_floor(brightness)
        self.slope_factor = np.full(len(pixel), recipe.slope_factor)
        if recipe.outlines_even_objects:
            self._outline_even_objects()
        if has_any(self._are_clean_lines):
            self._outline_clean_lines()
        self.top_contrast = self._ordered.quantile(0.99) - self.offset
        self.contrasts -= self.offset[:, None].astype(np.float32)

    @cached_property
    def rough_mask(self) -> np.ndarray:
        """(n, points): the objects by one threshold for the whole image. Read it once `floor` is final."""
        return self.contrasts > np.maximum(self.floor, self.object_contrast / 2)[:, None]

    def _choose_smoothing(self, pixel: np.ndarray, fine: np.ndarray, blurred: np.ndarray) -> None:
        """Smoothing moves edges, so use only as much as the *grain*, the pixel-to-pixel noise, calls for."""
        recipe, ordered, details = self.recipe, SortedRows(fine), abs(pixel - fine)
        low, median = ordered.quantile(LOW_QUANTILE), ordered.quantile(0.5)
        highest = ordered.quantile(0.998) - low + TINY
        grain = roughness = SortedRows(np.where(fine <= median[:, None], details, np.nan)).quantile(0.8) / 1.1
        # Noise that the sensor has clipped is skewed, and may pass for two classes or for faint objects.
        # It gives itself away by being white, which means that a blur removes most of it.
        self._is_clipped_noise = np.zeros(len(pixel))
        if not recipe.needs_colour:
            without_detail = (details < 1e-3).sum(1) / (ordered.counts + TINY)
            if has_any(is_clipped := ramp(without_detail, 0.01, 0.05)):
                valid = blurred == blurred
                detail = np.sqrt(weighted_mean(details**2, valid)) + TINY
                deviations = blurred - weighted_mean(blurred, valid)[:, None]
                variation = np.sqrt(weighted_mean(deviations**2, valid))
                self._is_clipped_noise = is_clipped * ramp(variation / detail, *WHITE_NOISE_RATIO)
                grain = np.maximum(grain, 4 * detail * self._is_clipped_noise)
        if recipe.quadratic_background or recipe.outlines_even_objects:
            # Solid objects may have a texture of their own, which would leave holes in their masks. It is
            # measured in their interiors, where a blur changes little. Thin objects have no interior.
            in_objects = fine > (low + 0.4 * highest)[:, None]
            in_interiors = in_objects & (abs(fine - blurred) < 0.1 * highest[:, None])
            interiors = SortedRows(np.where(in_interiors, details, np.nan))
            n_in_objects = in_objects.sum(1)
            is_solid = ramp(interiors.counts / (n_in_objects + TINY), 0.5, 0.65)
            texture = 1.7 * interiors.quantile(0.5)
            if recipe.outlines_even_objects:
                # In a heap the darker half of the picture is mostly edges, which are no grain. Smoothing
                # them would close the gaps.
                is_heap = ramp(n_in_objects / (ordered.counts + TINY), *HEAP_SHARE) * (interiors.counts > 0)
                grain = roughness = grain - is_heap * np.maximum(grain - texture, 0)
            roughness = np.maximum(roughness, texture * is_solid)
        extra = recipe.smoothing_per_noise * np.maximum(roughness / highest - HARMLESS_GRAIN, 0)
        self.smoothing = np.minimum(recipe.smoothing + extra, 0.95 if recipe.along_lines else 2)
        self._are_clean_lines = np.zeros(len(pixel))
        if recipe.along_lines:
            # The fine level spreads a thin line over the pixels beside it, which passes for grain. So the
            # pixels themselves are asked whether they already fall into two clear classes.
            self._are_clean_lines = ramp(class_separation(pixel).separability, *CLEAN_LINES)
            self.smoothing, grain = (each * (1 - self._are_clean_lines) for each in (self.smoothing, grain))
        fine_weight, blur_weight = clamp(np.array([self.smoothing, self.smoothing - 1]), 0, 1).astype(
            np.float32
        )[..., None]
        self.contrasts = pixel + fine_weight * (fine - pixel) + blur_weight * (blurred - fine)
        # Where noise is clipped, the lower quantiles show none of it, so the grain gives sigma a minimum.
        self.noise = 0.6 * grain * np.interp(self.smoothing, (0, 1, 2), NOISE_LEFT) + TINY

    def _estimate_classes(self) -> None:
        """Set `offset`, `sigma` and `object_contrast`.

        `_null_offset` and `_null_sigma` are the first two under the null hypothesis that the two classes
        mean nothing, and the whole picture is background.
        """
        recipe, ordered = self.recipe, self._ordered
        quantiles = ordered.even_quantiles(N_QUANTILES)
        if recipe.opening_widths:
            self.offset = self._null_offset = ordered.quantile(BACKGROUND_QUANTILE)
            # Square roots keep a few very bright objects from outweighing the typical ones.
            roots = np.sqrt(np.maximum(quantiles - self.offset[:, None], 0))
            self.object_contrast = otsu_classes(roots).upper_mean ** 2
            sigma = null_sigma = self.offset - ordered.quantile(LOW_QUANTILE)
        else:
            outliers = int(N_QUANTILES * OUTLIER_SHARE)
            top = -1 - outliers if recipe.quadratic_background else -1  # A colour may be rare, and yet real.
            quantiles = clamp(quantiles, quantiles[:, outliers, None], quantiles[:, top, None])
            _, upper_mean, share = otsu_classes(quantiles)
            self.offset, self._null_offset = ordered.quantile((1 - share) / 2), ordered.quantile(0.5)
            self.object_contrast = upper_mean - self.offset
            # The 16th percentile of a normal distribution lies one sigma below its median.
            sigma = self.offset - ordered.quantile((1 - share) * 0.16)
            null_sigma = self._null_offset - ordered.quantile(0.16)
        # Shading across large objects widens the quantiles, but is not noise.
        if recipe.quadratic_background:
            steps = abs(self.contrasts[:, 1::3] - self.contrasts[:, :-1:3])
            local_sigma = MAX_SIGMA_PER_STEP * SortedRows(steps).quantile(0.5)
            sigma, null_sigma = np.minimum(sigma, local_sigma), np.minimum(null_sigma, local_sigma)
        self.sigma = np.maximum(sigma, self.noise)
        self._null_sigma = np.maximum(null_sigma, self.noise)

    def _choose_floor(self, brightness: np.ndarray) -> None:
        """Blend the floors for three cases: only noise, a tail of faint objects, and two distinct classes."""
        recipe = self.recipe
        is_sure, min_level, enough_level = (
            self._apply_colour_levels() if recipe.needs_colour else (0, -np.inf, np.inf)
        )
        contrast = self.object_contrast
        # A recipe's fractions exceed one half only to keep a rough background out. A clean one needs no more.
        is_clean = ramp(contrast / self.sigma, *CLEAN_SIGMAS)
        self.threshold_fraction, floor_fraction = (
            fraction - is_clean * max(fraction - 0.5, 0)
            for fraction in (recipe.threshold_fraction, recipe.floor_fraction)
        )
        has_tail = ramp((self._ordered.quantile(0.997) - self._null_offset) / self._null_sigma, *TAIL_SIGMAS)
        sigmas = NOISE_ONLY_SIGMAS + has_tail * (recipe.faint_floor_sigmas - NOISE_ONLY_SIGMAS)
        floor_if_faint = self._null_offset - self.offset + self._null_sigma * sigmas
        max_fraction = MAX_NOISE_FLOOR if recipe.opening_widths else recipe.floor_fraction
        floor_if_distinct = np.minimum(recipe.floor_sigmas * self.sigma, max_fraction * contrast)
        is_obvious = ramp(
            contrast / recipe.sure_weber_contrast / np.maximum(brightness, DIM_BRIGHTNESS), 0.6, 1
        )
        is_distinct = np.maximum(ramp(contrast / self.sigma, *DISTINCT_SIGMAS), is_obvious)
        is_distinct = is_distinct * (1 - self._is_clipped_noise)
        floor = floor_if_faint + np.maximum(is_distinct, is_sure) * (floor_if_distinct - floor_if_faint)
        floor = np.maximum(floor, np.minimum(floor_fraction * contrast, enough_level - self.offset))
        self.floor = np.maximum(floor, min_level - self.offset)

    def _outline_even_objects(self) -> None:
        """Raise the floor to the middle of the edges, as far as the objects are evenly bright."""
        threshold = self.offset + np.maximum(self.floor, self.object_contrast / 2)
        middle, evenness = even_objects.edge_middle(self._ordered, threshold, self.noise)
        self.floor = self.floor + evenness * np.maximum(middle - self.offset - self.floor, 0)
        self.slope_factor = self.slope_factor * (1 - evenness)  # So high a floor needs no margin for error.

    def _outline_clean_lines(self) -> None:
        """Raise the floor towards half the contrast of the lines' middles, where their outlines lie."""
        share = 1 - self._ordered.share_below(self.offset + self.floor)
        middles = self._ordered.quantile(1 - LINE_MIDDLE_SHARE * share) - self.offset
        self.floor = self.floor + self._are_clean_lines * np.maximum(middles / 2 - self.floor, 0)

    def _apply_colour_levels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Use the fact that a colour's levels mean the same in every image. This may lower `offset`.

        Returns how sure it is, from 0 to 1, that the upper class has the colour; the level below which
        nothing is an object; and the highest level to which `Recipe.floor_fraction` may raise the floor.
        """
        recipe, sure_level = self.recipe, self.recipe.sure_colour_level
        is_sure = ramp((self.offset + self.object_contrast) / sure_level, 0.6, 1) * (self.object_contrast > 0)
        # If the background is tinted with the colour, as in a false-colour image, objects need more of it.
        is_tinted = ramp(self.offset, *TINTED_LEVELS) * ramp(self.offset / sure_level, 0.9, 0.6)
        # Where the colour covers the whole picture, the lower class has it too, and is not the background.
        excess = is_sure * np.maximum(self.offset - recipe.max_background, 0)
        self.offset, self.object_contrast = self.offset - excess, self.object_contrast + excess
        return (
            is_sure,
            recipe.min_colour_level * (1 + is_tinted),
            sure_level * (SHADED_COLOUR_SHARE + is_tinted),
        )
