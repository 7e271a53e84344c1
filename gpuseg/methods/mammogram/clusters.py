"""Cluster the brightness of films that are already on a device, by threshold or K-means."""

import numpy as np

from ...backends.base import Backend
from ...core.batch import Piece, Pieces
from ...kernels.language import Array, count_parts
from ...kernels.mammogram import thresholding
from ..clustering import grey, tables
from ..clustering.options import options_of


class FilmClusters:
    """The clusters of (n, H, W) planes that run from 0 to 1, after rounding them to levels from 0 to 255.

    Only the pixels inside the mask `roi` count. The results stay on the device, so the host need not wait.

    Attributes
    ----------
    centres : (n, k), ascending and in levels.
    n_clusters : (n,), how many of them are in use.
    """

    def __init__(self, backend: Backend, planes: Array, roi: Array | None, method: str, k: int) -> None:
        self._backend, self._roi, self._shape = backend, roi, planes.shape
        n, size = len(planes), planes.shape[1] * planes.shape[2]
        self._levels = backend.xp.empty((n, size), np.uint8)
        backend.launch(
            thresholding.quantise, planes.shape[:2], planes=planes, levels=self._levels.reshape(planes.shape)
        )

        piece = Piece(self._levels, None if roi is None else roi.reshape(n, size), offset=0, size=size)
        table = tables.from_histograms(backend, Pieces(lambda: iter([piece]), n, size, count=1))
        clusters = grey.fit_table(backend, options_of(method, k=k), table, None)
        self.centres, self.n_clusters = clusters.centres, clusters.n_clusters

    def brightest(self) -> Array:
        """The (n, H, W) masks of the brightest cluster; empty for a film that has only one."""
        n, size = self._levels.shape
        masks = self._backend.xp.empty(self._shape, bool)
        self._backend.launch(
            thresholding.mask_brightest_cluster,
            (n, count_parts(size)),
            levels=self._levels,
            centres=self.centres,
            n_clusters=self.n_clusters,
            masks=masks.reshape(n, size),
        )
        return masks if self._roi is None else masks & self._roi
