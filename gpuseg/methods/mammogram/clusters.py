"""Threshold or K-means of planes that run from 0 to 1, in 256 levels."""

import numpy as np

from ...backends.base import Backend
from ...core.batch import Piece, Pieces
from ...kernels.language import Array, count_parts
from ...kernels.mammogram import masks
from ..clustering import grey, tables
from ..clustering.options import options_of


class Clusters:
    """`centres` is (n, k), ascending and in levels. The host never waits for them."""

    def __init__(self, backend: Backend, planes: Array, roi: Array | None, method: str, k: int) -> None:
        self.backend, self.roi, self.shape = backend, roi, planes.shape
        n, size = len(planes), planes.shape[1] * planes.shape[2]
        self.levels = backend.xp.empty((n, size), np.uint8)
        backend.run(masks.quantise, planes.shape[:2], planes, self.levels.reshape(self.shape))

        piece = Piece(self.levels, None if roi is None else roi.reshape(n, size), 0, size)
        table = tables.from_histograms(backend, Pieces(lambda: iter([piece]), n, size, 1))
        settings = options_of(method, k=k)
        clusters = grey.fit_table(backend, settings, table, None)
        self.centres, self.found = clusters.centres, clusters.n_clusters

    def brightest(self) -> Array:
        (n, size), mask = self.levels.shape, self.backend.xp.empty(self.shape, bool)
        fit = self.levels, self.centres, self.found
        self.backend.run(masks.brightest, (n, count_parts(size)), *fit, mask.reshape(n, size))
        return mask if self.roi is None else mask & self.roi
