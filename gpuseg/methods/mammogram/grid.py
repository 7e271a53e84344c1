"""Square grids over a film, on which every length is in millimetres."""

from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

from ...backends.base import Backend
from ...kernels.definition import Kernel
from ...kernels.language import Array
from ...kernels.mammogram import peaks
from ...kernels.mammogram.masks import exceed
from ...kernels.operations import filters
from ...operations import contrast, filtering, resampling

FINE = 0.2  # mm, the size of a small calcification
COARSE = 0.8  # mm, for everything else
_TWO_SIGMA = NormalDist().cdf(2)


@dataclass(frozen=True)
class Grid:
    """Its methods take and return (n, *shape) arrays on the device: float32 planes and bool masks."""

    backend: Backend
    shape: tuple[int, int]
    step: float
    _gaussians: dict[float, filtering.Weights] = field(default_factory=dict)  # each is uploaded once

    @classmethod
    def over(
        cls, backend: Backend, shape: tuple[int, ...], pixel: tuple[float, float], step: float
    ) -> "Grid":
        """A grid of about `step`, but never finer than the film."""
        step = max(step, *pixel)
        rows, columns = (max(1, round(count * size / step)) for count, size in zip(shape, pixel, strict=True))
        return cls(backend, (rows, columns), step)

    def empty(self, n: int, dtype: Any = np.float32) -> Array:
        return self.backend.xp.empty((n, *self.shape), dtype)

    def by_rows(self, rule: Kernel, planes: Array, *args: Any) -> None:
        """Run a rule with a team for each row of the grid.

        A lane has only a cell or two, so even converting a float64 argument would slow a consumer GPU.
        """
        args = tuple(np.float32(arg) if isinstance(arg, float) else arg for arg in args)
        self.backend.run(rule, (len(planes), self.shape[0]), planes, *args)

    def shrunk(self, planes: Array) -> Array:
        """Finer planes, averaged onto this grid."""
        if planes.shape[1:] == self.shape:
            return planes
        return resampling.average(self.backend, planes[..., None], self.shape, planes.dtype).reshape(
            -1, *self.shape
        )

    def enlarged(self, masks: Array, shape: tuple[int, ...], within: Array | None) -> Array:
        """Masks at the film's own size, with smooth outlines."""
        out, masked = self.backend.xp.empty((len(masks), *shape), bool), within is not None
        smooth = self.blur(masks, COARSE)
        self.backend.run(filters.enlarge, out.shape[:2], smooth, within if masked else masks, masked, out)
        return out

    def restricted(self, planes: Array, inside: Array, scale: float = 1.0) -> Array:
        """The planes times `scale`, and 0 where not `inside`."""
        out = self.empty(len(planes))
        self.by_rows(filters.restrict, planes, inside, scale, out)
        return out

    def blur(self, planes: Array, sigma: float, inside: Array | None = None) -> Array:
        """Given `inside`, only those cells count, and the planes must be `restricted` to them."""
        if sigma not in self._gaussians:
            self._gaussians[sigma] = filtering.gaussian(self.backend, sigma / self.step)
        return filtering.blur(self.backend, planes, self._gaussians[sigma], inside)

    def median(self, planes: Array, inside: Array) -> Array:
        """(n, 1) medians."""
        return contrast.quantiles(self.backend, planes[:, None], inside, (0.5,))

    def above(self, planes: Array, cut: float, within: Array | None, margin: float = 0.0) -> Array:
        """Where the planes exceed `cut`, leaving out a margin along the frame."""
        out, masked = self.empty(len(planes), bool), within is not None
        self.by_rows(exceed, planes, cut, margin / self.step, within if masked else out, masked, out)
        return out

    # A straight edge moves by exactly the distance, and a Gaussian costs far less than a disc.
    def eroded(self, masks: Array, distance: float, within: Array | None = None) -> Array:
        return self.above(self.blur(masks, distance / 2), _TWO_SIGMA, within)

    def dilated(self, masks: Array, distance: float, within: Array | None = None) -> Array:
        return self.above(self.blur(masks, distance / 2), 1 - _TWO_SIGMA, within)

    def interior(self, masks: Array, distance: float, within: Array | None = None) -> Array:
        """Like `eroded`, but the film's frame is an edge too."""
        return self.above(self.blur(masks, distance / 2), _TWO_SIGMA, within, distance)

    def summits(self, planes: Array, reach: int) -> Array:
        """The positive local maxima of planes on this or a finer grid, and 0 in the other cells."""
        cells = self.empty(len(planes))
        self.by_rows(peaks.summits, planes, reach, cells)
        return cells
