"""The planes and the pyramid of one tile, from which the classifier's features are read.

*Local* features are computed at full resolution: see `kernels.learning.features`. *Context* features come
from the five levels of a pyramid, at 1/4 to 1/64 of the resolution: see `kernels.learning.pyramid`.
"""

from typing import Any

import numpy as np

from ...backends.base import Backend
from ...kernels.language import Array, count_parts
from ...kernels.learning import features, planes, pyramid
from ...kernels.learning.planes import MARGIN
from ...kernels.learning.pyramid import CELL, N_SECOND_ORDER
from .projection import Projection

LEVELS = 5
FILLING_LEVELS = 3  # the levels from which invalid pixels are filled in
FILLING_DECAY = 1 / 16  # a level's weight in that, beside the next finer one's
COARSEST = CELL << (LEVELS - 1)  # pixels along a cell of the last level; tiles start at its multiples
HALO = 6 * COARSEST  # pixels: no feature depends on anything further away
_FIRST_FILTER = np.array([1, 2, 1], np.float32) / 4
_HALVING_FILTER = np.array([1, 5, 10, 10, 5, 1], np.float32) / 32
_LINE_OFFSETS = np.array(features.line_offsets(), np.int32)


def count_level_features(n_planes: int) -> int:
    return n_planes + 1 + N_SECOND_ORDER


def count_features(n_planes: int) -> int:
    return features.count_local_features(n_planes) + LEVELS * count_level_features(n_planes)


def emphasis(n_planes: int, of_context: float) -> np.ndarray:
    """How readily the classifier is to use each feature, from 0 to 1.

    A few examples hold only a few independent values of a coarse feature, and one exposure each. Such
    features can tell the examples apart by chance, so they count only where nothing else will do.
    """
    local = np.ones(features.count_local_features(n_planes))
    local[features.ABSOLUTE] = 0.25
    context = np.ones((LEVELS, count_level_features(n_planes)))
    context[:, n_planes] = 0.35  # the fine detail, which changes with noise and focus
    context[:, -N_SECOND_ORDER:] = np.array([1, 1, 0.7, 0, 0])[:, None]
    return np.r_[local, of_context * context.ravel()]


class FeatureMaps:
    """Of (n, H, W, stored channels) pixels on a device, with their (n, H, W) validity or None."""

    def __init__(
        self,
        backend: Backend,
        projection: Projection,
        pixels: Array,
        valid: Array | None,
        statistics: np.ndarray,
    ) -> None:
        self.backend, self.n_planes = backend, projection.n_planes
        statistics = projection.normalisation(statistics)
        xp, (n, height, width, stride) = backend.xp, pixels.shape
        self.cells = count_parts(height, CELL), count_parts(width, CELL)
        rows, pitch = (CELL * cells + 2 * MARGIN for cells in self.cells)
        self.planes = xp.empty((n, self.n_planes + 1, rows, pitch), np.float32)
        self.smoothed = xp.empty((n, rows, pitch), np.float32)
        self.statistics, self.offsets = backend.put(statistics, np.float32), backend.put(_LINE_OFFSETS)
        real = np.promote_types(pixels.dtype, np.float32).type
        flat = pixels.reshape(n, height, -1)
        backend.launch(
            planes.convert,
            (n, rows),
            pixels=flat,
            valid=flat if valid is None else valid,
            scaling=backend.put(np.array([projection.black, 1 / projection.span], real)),
            numerators=backend.put(projection.numerators_for(statistics), np.float32),
            denominators=backend.put(projection.denominators, np.float32),
            planes=self.planes,
            N_PLANES=self.n_planes,
            CHANNELS=projection.channels,
            PIXEL_STRIDE=stride,
            MASKED=valid is not None,
            real=real,
        )
        if valid is not None:
            self._fill_invalid()
        backend.launch(
            planes.smooth_intensity,
            (n, rows - 4),
            planes=self.planes,
            smoothed=self.smoothed,
            N_PLANES=self.n_planes,
        )
        self.levels = self._pyramid(LEVELS)

    def _fill_invalid(self) -> None:
        """What lies outside a roi must not sway the mask, and neither may an edge at its rim."""
        planes_only = np.eye(self.n_planes + 1, count_level_features(self.n_planes))
        weights = planes_only * FILLING_DECAY ** np.arange(FILLING_LEVELS)[:, None, None]
        self.backend.launch(
            planes.fill_invalid,
            (len(self.planes), self.planes.shape[2]),
            sums=self._weighted_sums(self._pyramid(FILLING_LEVELS), weights),
            planes=self.planes,
            N_PLANES=self.n_planes,
        )

    def _pyramid(self, n_levels: int) -> list[Array]:
        backend, (n, n_planes) = self.backend, self.planes.shape[:2]
        source = backend.xp.empty((n, n_planes, *self.cells), np.float32)
        backend.launch(planes.average_cells, (n, self.cells[0]), planes=self.planes, cells=source)
        first, halving = backend.put(_FIRST_FILTER), backend.put(_HALVING_FILTER)
        levels = []
        for stride, weights in [(1, first)] + [(2, halving)] * (n_levels - 1):
            height, width = (count_parts(length, stride) for length in source.shape[2:])
            target = backend.xp.empty((n, n_planes, height, width), np.float32)
            backend.launch(
                pyramid.reduce_level,
                (n, height),
                source=source,
                weights=weights,
                target=target,
                TAPS=len(weights),
                STRIDE=stride,
            )
            levels.append(source := target)
        return levels

    def _weighted_sums(self, levels: list[Array], weights: np.ndarray) -> Array:
        backend, sums = self.backend, None
        on_device = backend.put(weights, np.float32)
        for number, level in reversed(list(enumerate(levels))):
            n, n_planes, height, width = level.shape
            coarser, sums = sums, backend.xp.empty((n, weights.shape[1], height, width), np.float32)
            backend.launch(
                pyramid.add_level,
                (n, height),
                level=level,
                weights=on_device[number],
                coarser=level if coarser is None else coarser,
                has_coarser=coarser is not None,
                sums=sums,
                LEVEL_PLANES=n_planes,
            )
        return sums

    def context(self, weights: np.ndarray) -> Array:
        """(n, outputs, rows of cells, columns of cells): sums of the context features.

        `weights` is (outputs, context features), with the features of the finest level first.
        """
        return self._weighted_sums(self.levels, weights.reshape(len(weights), LEVELS, -1).swapaxes(0, 1))

    def local_arguments(self) -> dict[str, Any]:
        """The keywords of every kernel that computes local features."""
        return {
            "planes": self.planes,
            "smoothed": self.smoothed,
            "statistics": self.statistics,
            "offsets": self.offsets,
            "N_PLANES": self.n_planes,
        }

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """All features of some pixels of the first image, as (pixels, features) on the host."""
        backend = self.backend
        samples = backend.xp.empty((len(rows), count_features(self.n_planes)), np.float32)
        backend.launch(
            features.sample_features,
            (1, len(rows)),
            context=self.context(np.eye(LEVELS * count_level_features(self.n_planes))),
            rows=backend.put(rows, np.int32),
            columns=backend.put(columns, np.int32),
            samples=samples,
            **self.local_arguments(),
        )
        return backend.get(samples)
