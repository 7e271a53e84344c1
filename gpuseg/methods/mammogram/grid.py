"""Square grids over a film, on which every length is in millimetres."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ...backends.protocol import Backend
from ...rules import filters, mammogram
from ...rules.team import Array
from .. import arguments, filtering, fitting, resizing
from ..inputs import as_batch

FINE = 0.2  # mm, the size of a small calcification
COARSE = 0.8  # mm, for everything else
_TWO_SIGMA = NormalDist().cdf(2)


@dataclass(frozen=True)
class Grid:
    """Its methods take and return (n, *shape) arrays on the device."""

    backend: Backend
    shape: tuple[int, int]
    step: float

    @classmethod
    def over(
        cls, backend: Backend, shape: tuple[int, ...], pixel: tuple[float, float], step: float
    ) -> "Grid":
        """A grid of about `step`, but never finer than the film."""
        step = max(step, *pixel)
        rows, columns = (max(1, round(count * size / step)) for count, size in zip(shape, pixel, strict=True))
        return cls(backend, (rows, columns), step)

    @property
    def y(self) -> Array:
        return self.backend.xp.arange(self.shape[0], dtype=np.float32)[:, None]

    @property
    def x(self) -> Array:
        return self.backend.xp.arange(self.shape[1], dtype=np.float32)

    def shrunk(self, planes: Array) -> Array:
        """Finer planes, averaged onto this grid."""
        if planes.shape[1:] == self.shape:
            return planes
        return resizing.average(self.backend, planes[..., None], self.shape, planes.dtype).reshape(
            -1, *self.shape
        )

    def enlarged(self, masks: Array, shape: tuple[int, ...]) -> Array:
        """Masks at the film's own size, with smooth outlines."""
        out = self.backend.xp.empty((len(masks), *shape), bool)
        self.backend.run(filters.enlarge, out.shape[:2], self.blur(masks, COARSE), out)
        return out

    def blur(self, planes: Array, sigma: float, inside: Array | None = None) -> Array:
        return filtering.blur_within(self.backend, planes, inside, sigma / self.step)

    # A straight edge moves by exactly the distance, and a Gaussian costs far less than a disc.
    def eroded(self, masks: Array, distance: float) -> Array:
        return self.blur(masks, distance / 2) > _TWO_SIGMA

    def dilated(self, masks: Array, distance: float) -> Array:
        return self.blur(masks, distance / 2) > 1 - _TWO_SIGMA

    def interior(self, masks: Array, distance: float) -> Array:
        """Like `eroded`, but the film's frame is an edge too."""
        y, x, margin = self.y + 0.5, self.x + 0.5, distance / self.step
        framed = (y > margin) & (y < self.shape[0] - margin) & (x > margin) & (x < self.shape[1] - margin)
        return self.eroded(masks, distance) & framed

    def curvature(self, planes: Array) -> tuple[Array, Array]:
        """How much each point is a bright spot, and how rough it is; both per square millimetre."""
        peaked, rough = self.backend.xp.empty_like(planes), self.backend.xp.empty_like(planes)
        self.backend.run(mammogram.curvature, planes.shape[:2], planes, peaked, rough)
        peaked *= self.step**-2
        rough *= self.step**-2
        return peaked, rough

    def summits(self, planes: Array, reach: int) -> Array:
        """The positive local maxima of planes on this or a finer grid, and 0 in the other cells."""
        cells = self.backend.xp.empty((len(planes), *self.shape), np.float32)
        self.backend.run(mammogram.summits, cells.shape[:2], planes, reach, cells)
        return cells


def clustered(
    backend: Backend, planes: Array, roi: Array | None, method: str, k: int
) -> fitting.Segmentation:
    """Threshold or K-means of planes that run from 0 to 1, in 256 levels."""
    levels = backend.xp.clip(planes, 0, 1)
    levels *= 255
    levels += 0.5
    batch = as_batch(levels.astype(np.uint8), None, roi)
    job = fitting.Job(batch, arguments.settings(method, k, None, None, None, None, "gray", "bright"))
    job(backend, slice(0, batch.count), batch.size)
    return job.result()
