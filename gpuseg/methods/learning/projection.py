"""How a classifier turns channels into planes, and normalises each image's intensity. It is gpuseg's own.

Plane 0 is an intensity, shifted by each image's median and divided by its range, so that exposure matters
little, unless the examples show that absolute levels do better.
For RGB, the other two planes are chromaticities, which shading does not change. For other channels
the planes are the directions along which the examples' classes, and then their pixels, differ most.
"""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch
from ...kernels.learning.features import MEDIAN, RANGE
from ...kernels.learning.pyramid import MAX_LEVEL_PLANES
from ..targets.scene import Scene

MAX_PLANES = MAX_LEVEL_PLANES - 1  # the kernels have room for these and one spare plane
LUMINANCE = (0.25, 0.6, 0.15)
CHROMATICITIES = ((1, -1, 0), (0.5, 0.5, -1))  # red against green, and yellow against blue
DARK = 0.15  # of white; it is added to R + G + B, so that the noise of dark pixels does not become colour
FISHER_POWER = 5  # the higher, the more the intensity is of the best channel alone
BETWEEN_CLASSES = 10  # how much more the spread between classes counts than that between pixels

SAMPLE_SIZES = 2048, 1 << 17  # pixels for an image's statistics; the second is for a small roi
MIN_VALID_SAMPLES = 128
PERCENTILES = (0.01, 0.5, 0.94)  # the top one is lower, since glints and debris are often bright
# An image's range counts as no less than about this share of the examples'. Otherwise the noise of a blank
# image would be stretched until it looked like objects.
MIN_RANGE = 0.3


@dataclass(frozen=True, eq=False)
class Projection:
    """Each plane is a ratio of two affine functions of `(channels - black) / span`."""

    black: float
    span: float
    numerators: np.ndarray  # (planes, channels + 1), with the offset last
    denominators: np.ndarray
    usual_median: float  # of the examples' intensity
    usual_range: float
    per_image: bool = True  # if not, every image is normalised by those two, and absolute levels count

    @property
    def n_planes(self) -> int:
        return len(self.numerators)

    @property
    def channels(self) -> int:
        return self.numerators.shape[1] - 1

    @property
    def is_rgb(self) -> bool:
        """Only chromaticities are divided by a sum of channels."""
        return self.channels == 3 and bool(self.denominators[:, :-1].any())

    @classmethod
    def fit(
        cls, images: list[np.ndarray], labelled: list[np.ndarray], classes: np.ndarray, is_rgb: bool
    ) -> "Projection":
        """From the (pixels, channels) values of an even sample of each image, and of its labelled pixels."""
        low, high = np.quantile(np.concatenate([*images, *labelled]), (0.001, 0.999))
        # Some cameras add an offset that dwarfs the signal.
        black = float(low) if low < 0 or low > 2 * (high - low) else 0.0
        span = float(high - black) or 1.0
        channels, values = images[0].shape[1], (np.concatenate(labelled) - black) / span
        contrasts = np.concatenate(
            [own - np.median(even, 0) for own, even in zip(labelled, images, strict=True)]
        )
        denominators = np.zeros((min(channels, MAX_PLANES), channels + 1))
        denominators[:, -1] = 1
        if is_rgb:
            numerators = np.c_[[_intensity_weights(contrasts, classes), *CHROMATICITIES], np.zeros(3)]
            denominators[1:] = 1, 1, 1, DARK
        else:
            directions = np.ones((1, 1)) if channels == 1 else _main_directions(values, classes)
            numerators = np.c_[directions, np.zeros(len(directions))]
        # Invalid pixels far from any valid one become 0, so 0 should be an ordinary colour.
        usual = np.c_[(np.concatenate(images) - black) / span, np.ones(sum(map(len, images)))]
        centres = np.median((usual @ numerators.T) / (usual @ denominators.T).clip(DARK), axis=0)
        numerators[1:] -= centres[1:, None] * denominators[1:]
        lows, medians, highs = np.transpose(
            [np.quantile((each - black) / span @ numerators[0, :-1], PERCENTILES) for each in images]
        )
        # Objects may be so sparse that the percentiles see only the background.
        means = [values[classes == each].mean(0) @ numerators[0, :-1] for each in np.unique(classes)]
        usual_range = max(float(np.median(highs - lows)), float(np.ptp(means)), 1e-3)
        return cls(black, span, numerators, denominators, float(np.median(medians)), usual_range)

    def for_channels(self, channels: int) -> "Projection":
        """Grey and RGB stand in for each other, since a collection of scans often has both."""
        if channels == self.channels:
            return self
        mixing = np.zeros((self.channels + 1, channels + 1))
        mixing[:-1, :-1], mixing[-1, -1] = (1 if channels == 1 else LUMINANCE), 1
        return replace(self, numerators=self.numerators @ mixing, denominators=self.denominators @ mixing)

    def statistics(
        self, backend: Backend, batch: Batch, images: slice, scene: Scene | None = None
    ) -> np.ndarray:
        """The (n, 2) median and range of each image's intensity, from a sample of its scene, on the host."""
        statistics, counts = self._sampled_statistics(backend, batch, images, scene, SAMPLE_SIZES[0])
        for i in np.flatnonzero(counts < min(MIN_VALID_SAMPLES, batch.size)).tolist():
            one = slice(images.start + i, images.start + i + 1)
            statistics[i] = self._sampled_statistics(backend, batch, one, scene, SAMPLE_SIZES[1])[0][0]
        return statistics

    def _sampled_statistics(
        self, backend: Backend, batch: Batch, images: slice, scene: Scene | None, size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        points = even_sample(*batch.shape[-2:], size)
        piece = batch.load(backend, images, *points)
        pixels = backend.get(piece.pixels)
        with np.errstate(all="ignore"):  # pixels that are not finite are invalid
            intensity = np.zeros(pixels.shape[:2])
            for c, weight in enumerate(self.numerators[0, :-1].tolist()):  # BLAS would round by batch size
                intensity += weight * ((pixels[..., c].astype(float) - self.black) / self.span).clip(
                    -1e4, 1e4
                )
        counts = np.full(len(pixels), piece.size)
        if scene or piece.valid is not None:
            valid = scene.covers(images, *points, pixels) if scene else np.ones(pixels.shape[:2], bool)
            if piece.valid is not None:
                valid &= backend.get(piece.valid)
            intensity, counts = np.where(valid, intensity, np.inf), valid.sum(1)
        ranks = np.rint(np.maximum(counts[:, None] - 1, 0) * PERCENTILES).astype(int)
        chosen = np.sort(intensity, axis=1)[np.arange(len(ranks))[:, None], ranks]
        low, median, high = np.where(counts[:, None] > 0, chosen, self.usual_median).T
        statistics = np.empty((len(pixels), 2))
        statistics[:, MEDIAN] = median
        statistics[:, RANGE] = np.hypot(high - low, MIN_RANGE * self.usual_range)
        return statistics, counts

    def normalisation(self, statistics: np.ndarray) -> np.ndarray:
        """The (n, 2) median and range by which images with these `statistics` are normalised."""
        if self.per_image:
            return statistics
        usual = np.empty_like(statistics)
        usual[:, MEDIAN], usual[:, RANGE] = self.usual_median, self.usual_range
        return usual

    def numerators_for(self, statistics: np.ndarray) -> np.ndarray:
        """(n, planes, channels + 1), with each image's normalisation in plane 0."""
        numerators = np.tile(self.numerators, (len(statistics), 1, 1))
        numerators[:, 0, -1] -= statistics[:, MEDIAN]
        numerators[:, 0] /= statistics[:, RANGE, None]
        return numerators


def _intensity_weights(contrasts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A mix of R, G and B that favours the channels in which the classes differ most (Fisher's ratio).

    Nuclei in a stained section show best in red, and the vessels of a retina in green.
    """
    members = [contrasts[classes == each] for each in np.unique(classes)]
    between, within = (
        np.var([each.mean(0) for each in members], 0),
        np.mean([each.var(0) for each in members], 0),
    )
    ratios = between / (within + 1e-3 * between.max() + 1e-300)
    weights = (ratios / (ratios.max() + 1e-300)) ** FISHER_POWER + 0.02
    return weights / weights.sum()


def _main_directions(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(planes, channels): principal components of the standardised channels, led by the classes' means."""
    spreads = values.std(0) + 1e-9
    standard = (values - values.mean(0)) / spreads
    means = np.array([standard[classes == each].mean(0) for each in np.unique(classes)])
    scatter = standard.T @ standard / len(standard) + BETWEEN_CLASSES * np.cov(means.T, bias=True)
    directions = np.linalg.eigh(scatter)[1].T[::-1][:MAX_PLANES] / spreads
    directions /= abs(directions).sum(1, keepdims=True)
    # An eigenvector's sign is arbitrary, and may differ between machines.
    return directions * np.sign(np.take_along_axis(directions, abs(directions).argmax(1)[:, None], 1))


@lru_cache(64)
def even_sample(height: int, width: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of `size` pixels on a Fibonacci lattice, which no regular pattern matches."""
    if height * width <= size:
        return np.divmod(np.arange(height * width), width)
    steps = np.arange(size) + 0.5
    return (steps * (height / size)).astype(int), (steps * 0.6180339887498949 % 1 * width).astype(int)
