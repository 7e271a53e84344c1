"""The clusters of a batch of images: the arrays that a fit fills, and what follows from them."""

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch
from ...core.caching import cached_property
from ...core.solution import Solution
from ...kernels.language import Array
from . import memberships
from .encoding import Encoding
from .options import ClusteringOptions


class ClusterSolution(Solution):
    """It takes arrays with one leading axis. A `mask` of None stands for each image's top label."""

    def __init__(
        self,
        batch: Batch,
        options: ClusteringOptions,
        *,
        labels: Array,
        mask: Array | None,
        centers: Array,
        colours: np.ndarray | None,
        k: Array,
        n_iter: Array,
        converged: Array,
    ) -> None:
        super().__init__(batch, options.name)
        self.options, self.color_space = options, options.color_space
        self.max_clusters, self.auto_k = options.max_clusters, options.auto_k
        leading = batch.leading_shape
        self.labels = labels.reshape(batch.user_shape)
        if mask is not None:
            self.mask = mask.reshape(batch.user_shape)
        self.centers = centers.reshape(leading + centers.shape[1:])
        self.colours = None if colours is None else colours.reshape(leading + colours.shape[1:])
        self.k, self.n_iter, self.converged = (each.reshape(leading) for each in (k, n_iter, converged))

    @cached_property
    def mask(self) -> Array:  # type: ignore[override]
        if self.max_clusters == 2:
            return self.labels.view(bool)
        backend = self.batch.input_backend
        with backend.current():
            top = backend.xp.asarray(backend.xp.maximum(self.k - 1, 1)).astype(np.uint8)
            return self.labels == top.reshape(top.shape + (1,) * (self.labels.ndim - top.ndim))

    def memberships(self, batch: Batch, centres: np.ndarray, k: Array) -> Array:
        if not self.options.has_memberships:
            return super().memberships(batch, centres, k)
        input_backend, is_grey = batch.input_backend, self.colours is None
        clusters = centres.shape[len(batch.leading_shape)]
        centres = centres.reshape(batch.count, clusters, 1 if is_grey else centres.shape[-1])
        with input_backend.current():
            result = input_backend.xp.empty((batch.count, clusters, batch.size), np.float32)
            k = input_backend.get(input_backend.xp.asarray(k)).reshape(-1)

        def fill(backend: Backend, images: slice, limit: int) -> None:
            encoding = None
            if not is_grey:
                encoding = Encoding(backend, batch, self.color_space, batch.pieces(backend, images, limit))
            fuzzy = memberships.Memberships(backend, batch, images, self.options, encoding, k[images])
            for band in fuzzy.bands(centres[images]):
                result[images, :, band.pixels] = band.memberships

        chunking.run(input_backend, [chunking.BatchJob(batch, memberships.cost(batch, self.options), fill)])
        if batch.depth and batch.stated_depth:  # The planes of all time points share an axis, as in the mask.
            with input_backend.current():
                return result.transpose(1, 0, 2).reshape(clusters, *batch.user_shape)
        return result.reshape(*batch.leading_shape, clusters, *batch.user_shape[len(batch.leading_shape) :])
