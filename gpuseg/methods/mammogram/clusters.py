"""Threshold or K-means of planes that run from 0 to 1, in 256 levels."""

import numpy as np

from ...backends.protocol import Backend
from ...rules.grey_kmeans import FOUND
from ...rules.mammogram import masks
from ...rules.team import Array
from .. import arguments, grey, tables
from ..batch import Piece, Pieces


class Clusters:
    """`centres` is (n, k), ascending and in levels. The host never waits for them."""

    def __init__(self, backend: Backend, planes: Array, roi: Array | None, method: str, k: int) -> None:
        self.backend, self.roi = backend, roi
        self.levels = backend.xp.empty(planes.shape, np.uint8)
        backend.run(masks.quantise, planes.shape[:2], planes, self.levels)

        n, size = len(planes), planes.shape[1] * planes.shape[2]
        piece = Piece(self.levels.reshape(n, size), None if roi is None else roi.reshape(n, size), 0, size)
        table = tables.counted(backend, Pieces(lambda: iter([piece]), n, size, 1))
        settings = arguments.settings(method, k, None, None, None, None, "gray", "bright")
        self.centres, report = grey.solve(backend, settings, table, None)
        self.found = report[FOUND]

    def brightest(self) -> Array:
        mask = self.backend.xp.empty(self.levels.shape, bool)
        self.backend.run(masks.brightest, mask.shape[:2], self.levels, self.centres, self.found, mask)
        return mask if self.roi is None else mask & self.roi
