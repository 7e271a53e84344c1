"""A grid of square cells over a film, with image operations whose lengths are in millimetres.

Working on a grid makes the results independent of the film's own pixel size.
"""

from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from ...backends.base import Backend
from ...kernels.language import Array
from ...kernels.mammogram import peaks, thresholding
from ...kernels.operations import masking
from ...operations import contrast, gaussian, resampling
from .options import PixelSize

OUTLINE_SIGMA = 0.8  # mm: the blur that rounds the corners of the cells when a mask is enlarged
_CDF_AT_TWO_SIGMA = NormalDist().cdf(2)


@dataclass(frozen=True)
class FilmGrid:
    """Its methods take and return (n, *shape) arrays on the device: float32 planes and bool masks.

    Where a method takes a mask `within`, the result is limited to it.

    Kernels that have a team for each row are given their scalars as float32. A lane of such a team has only
    a cell or two, so even converting a float64 would slow a consumer GPU.
    """

    backend: Backend
    shape: tuple[int, int]
    cell_size: float  # mm
    # The filters by their sigma, so that each is copied to the device only once.
    _weights: dict[float, gaussian.GaussianWeights] = field(default_factory=dict)

    @classmethod
    def covering(
        cls, backend: Backend, film_shape: tuple[int, ...], pixel_size: PixelSize, cell_size: float
    ) -> Self:
        """A grid with cells of about `cell_size`, but never finer than the film."""
        cell_size = max(cell_size, *pixel_size)
        rows, columns = (
            max(1, round(count * size / cell_size))
            for count, size in zip(film_shape, pixel_size, strict=True)
        )
        return cls(backend, (rows, columns), cell_size)

    def empty(self, n: int, dtype: DTypeLike = np.float32) -> Array:
        return self.backend.xp.empty((n, *self.shape), dtype)

    def downsample(self, planes: Array) -> Array:
        """Average finer planes onto this grid."""
        if planes.shape[1:] == self.shape:
            return planes
        averaged = resampling.average(self.backend, planes[..., None], self.shape, planes.dtype)
        return averaged.reshape(-1, *self.shape)

    def upsample_masks(self, masks: Array, film_shape: tuple[int, ...], within: Array | None) -> Array:
        """Masks at the film's own size, with smooth outlines. `within` has that size too."""
        return resampling.bilinear_mask(self.backend, self.blur(masks, OUTLINE_SIGMA), film_shape, within)

    def zero_outside(self, planes: Array, mask: Array, scale: float = 1.0) -> Array:
        """The planes times `scale` inside the mask, and 0 outside it."""
        out = self.empty(len(planes))
        self.backend.launch(
            masking.zero_outside, out.shape[:2], planes=planes, mask=mask, scale=np.float32(scale), out=out
        )
        return out

    def blur(self, planes: Array, sigma: float, mask: Array | None = None) -> Array:
        """A Gaussian blur. Given `mask`, only its cells count, and the planes must be 0 outside it."""
        if sigma not in self._weights:
            self._weights[sigma] = gaussian.gaussian_weights(self.backend, sigma / self.cell_size)
        return gaussian.blur(self.backend, planes, self._weights[sigma], mask)

    def median(self, planes: Array, mask: Array) -> Array:
        """(n, 1): the median of each plane inside its mask."""
        return contrast.quantiles(self.backend, planes[:, None], mask, (0.5,))

    def above(self, planes: Array, threshold: float, within: Array | None, margin: float = 0.0) -> Array:
        """Where the planes exceed `threshold`, leaving out a margin along the border of the film."""
        out = self.empty(len(planes), bool)
        self.backend.launch(
            thresholding.mask_above,
            out.shape[:2],
            planes=planes,
            threshold=np.float32(threshold),
            margin=np.float32(margin / self.cell_size),
            within=out if within is None else within,  # It is read only if `masked`.
            masked=within is not None,
            masks=out,
        )
        return out

    def erode(self, masks: Array, distance: float, within: Array | None = None) -> Array:
        """Approximate erosion by a disc, as a threshold of the blurred masks, which costs far less.

        The threshold is the value that a blurred straight edge has two sigmas inside, so such an edge moves
        by exactly `distance`.
        """
        return self.above(self.blur(masks, distance / 2), _CDF_AT_TWO_SIGMA, within)

    def dilate(self, masks: Array, distance: float, within: Array | None = None) -> Array:
        """The counterpart of `erode`."""
        return self.above(self.blur(masks, distance / 2), 1 - _CDF_AT_TWO_SIGMA, within)

    def interior(self, masks: Array, distance: float, within: Array | None = None) -> Array:
        """Like `erode`, but the masks also recede from the border of the film."""
        return self.above(self.blur(masks, distance / 2), _CDF_AT_TWO_SIGMA, within, margin=distance)

    def local_maxima(self, planes: Array, radius: int) -> Array:
        """The positive local maxima of planes on this or a finer grid, and 0 in the other cells.

        `radius` is in the cells of those planes.
        """
        out = self.empty(len(planes))
        self.backend.launch(peaks.local_maxima, out.shape[:2], planes=planes, radius=radius, peaks=out)
        return out
