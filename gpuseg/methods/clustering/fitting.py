"""The steps that `threshold`, `kmeans`, `fcm` and a model share: fit, choose the foreground, and label.

The fit itself is a `GreyFit` or a `ColourFit`, for one chunk of a batch's images at a time.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.banded import BandedSolution, solve_with_fallback
from ...core.batch import Batch
from ...core.containers import segment_inputs
from ...core.result import Segmentation
from ...kernels.language import Array
from . import foreground, memberships
from .colour import ColourFit
from .grey import GreyFit
from .options import ClusteringOptions
from .solution import ClusterSolution

Labeller = Callable[[Array], object]  # fills the (n, size) labels that it is given


def is_grey(batch: Batch, options: ClusteringOptions) -> bool:
    return batch.channels == 1 or options.color_space == "gray"


def check_options_suit(batch: Batch, options: ClusteringOptions) -> None:
    """Refuse options that cannot apply to these images."""
    if options.color_space == "ab" and batch.channels > 1 and not batch.is_rgb:
        raise ValueError(f"color_space='ab' needs 3 channels, got {batch.channels} that are not RGB")
    if options.optimal and not is_grey(batch, options):
        raise ValueError(
            f"init='optimal' needs grey images or color_space='gray', got {batch.channels} channels"
        )
    options.require_whole_image(batch)
    foreground.check_colour(batch, options.foreground_choice)


def cluster_images(
    images: Any,
    options: ClusteringOptions,
    *,
    roi: Any,
    channel_axis: Any,
    device: str,
    make_job: Callable[[Batch, ClusteringOptions], "ClusteringJob"] | None = None,
) -> Segmentation | list[Segmentation]:
    """Fit and label each image. A model passes a `make_job` whose jobs take its centres and fit nothing."""

    def solve(batches: list[Batch]) -> list[Segmentation]:
        if (at := options.fixed_threshold) is not None:
            from .fixed import split_at

            backend, dark = chunking.pick_backend(device, batches, "grey"), options.foreground == "dark"
            split = partial(split_at, at=at, backend=backend, device=device, method=options.name, dark=dark)
            return [Segmentation(split(batch)) for batch in batches]
        jobs = [(make_job or ClusteringJob)(batch, options) for batch in batches]
        backend = chunking.pick_backend(
            device, batches, "grey" if all(job.grey for job in jobs) else "colour"
        )
        in_memory = [job for job in jobs if not job.batch.on_demand]
        chunking.run(backend, [chunking.BatchJob(job.batch, job.cost, job) for job in in_memory], device)
        return [
            Segmentation(
                solve_with_fallback(job.solve_in_bands, backend, device)
                if job.batch.on_demand
                else job.solution()
            )
            for job in jobs
        ]

    has_alpha = options.color_space != "raw"
    return segment_inputs(
        images,
        channel_axis,
        roi,
        solve,
        needs_whole_image=bool(options.needs_whole_image),
        alpha=has_alpha,
        volume=options.volume,
        choose_channels=options.choose_channels,
    )


class ClusteringJob:
    """The outputs of one batch. Each call fits a chunk of its images, and fills their rows of the outputs.

    With `model_centres`, every image takes those and nothing is fitted. The outputs have one leading axis,
    and are on the device of the input, except `colours`, which is on the host.
    """

    def __init__(
        self, batch: Batch, options: ClusteringOptions, model_centres: np.ndarray | None = None
    ) -> None:
        self.batch, self.options, self.grey = batch, options, is_grey(batch, options)
        self.model_centres = model_centres
        check_options_suit(batch, options)
        channels = () if self.grey else (batch.channels - (options.color_space == "ab"),)
        self.initial_centres = options.initial_centres_for(batch, channels)
        # An image that is read on demand is labelled a band at a time, so it gets no room for labels here.
        n, size, xp = batch.count, 0 if batch.on_demand else batch.size, batch.input_backend.xp
        with batch.input_backend.current():
            self.labels = xp.empty((n, size), np.uint8)
            # A bright foreground is the top label, so its mask can wait until it is asked for.
            self.mask = None if options.foreground_choice == "bright" else xp.empty((n, size), bool)
            self.centres = xp.empty((n, options.max_clusters, *channels))
            self.n_clusters, self.n_iter = xp.empty(n, np.int64), xp.empty(n, np.int64)
            self.converged = xp.empty(n, bool)
        self.colours = None if self.grey else np.empty((n, options.max_clusters, batch.channels))

    @property
    def cost(self) -> int:
        """The working memory of a call, in bytes for each pixel."""
        spatial = memberships.cost(self.batch, self.options) if self.options.spatial_radius else 0
        return (GreyFit if self.grey else ColourFit).cost(self.batch, self.options) + spatial

    def __call__(self, backend: Backend, images: slice, limit: int, wide: bool = False) -> None:
        """Fit and label these images, in pieces of at most `limit` pixels. `wide` is as for `ColourFit`."""
        fit = self._fit(backend, images, limit, wide)
        is_foreground = None if self.mask is None else foreground.choose_clusters(fit, self.batch, images)
        for pixels, valid, labeller in self._labellers(fit, images):
            mask = None if self.mask is None else self.mask[images, pixels]
            _fill_outputs(backend, labeller, valid, is_foreground, self.labels[images, pixels], mask)
        first = images.start
        for needs_wide, neighbours in groupby(self._needs_wide_features(fit)):
            last = first + len(list(neighbours))
            if needs_wide:
                self(backend, slice(first, last), limit, wide=True)
            first = last

    def _labellers(
        self, fit: GreyFit | ColourFit, images: slice
    ) -> Iterator[tuple[slice, Array | None, Labeller]]:
        """For each piece or band: which pixels it covers, which of them are valid, and what labels them."""
        if self.options.spatial_radius:
            for band in self._memberships(fit, images).bands(fit.colours):
                yield band.pixels, band.valid, partial(fit.backend.store, array=band.labels)
        else:
            for piece in fit.pieces:
                yield slice(piece.offset, piece.offset + piece.size), piece.valid, partial(fit.label, piece)

    def _memberships(self, fit: GreyFit | ColourFit, images: slice) -> memberships.Memberships:
        encoding = fit.encoding if isinstance(fit, ColourFit) else None
        n_clusters = fit.backend.get(fit.n_clusters)
        return memberships.Memberships(fit.backend, self.batch, images, self.options, encoding, n_clusters)

    def _fit(self, backend: Backend, images: slice, limit: int, wide: bool = False) -> GreyFit | ColourFit:
        """Find the clusters of these images, and store all outputs but the labels and the mask."""
        fit: GreyFit | ColourFit
        if self.grey:
            fit = GreyFit(backend, self.batch, self.options, images, limit)
        else:
            fit = ColourFit(backend, self.batch, self.options, images, limit, wide)
        if self.model_centres is None:
            fit.fit(None if self.initial_centres is None else self.initial_centres[images])
        else:
            fit.use_model(self.model_centres)
        if self.options.spatial_radius:
            colours, n_iter, converged = self._memberships(fit, images).fit_spatial(fit.colours)
            fit.move_centres(colours)
            fit.n_iter, fit.converged = fit.n_iter + backend.put(n_iter), backend.put(converged)
        chunking.store(backend, self.centres[images], fit.centres)
        chunking.store(backend, self.n_clusters[images], fit.n_clusters)
        chunking.store(backend, self.n_iter[images], fit.n_iter)
        chunking.store(backend, self.converged[images], fit.converged)
        if self.colours is not None:
            self.colours[images] = fit.colours
        return fit

    def _needs_wide_features(self, fit: GreyFit | ColourFit) -> list[bool]:
        """Whether each image has to be fitted again at full precision. An empty list means that none has.

        Packing Lab into 10 bits merges the nearest colours, which may be why an image got too few clusters.
        """
        if isinstance(fit, GreyFit) or not (fit.encoding.packed and fit.encoding.lab):
            return []
        n_clusters = fit.backend.get(fit.n_clusters)
        return ((n_clusters > 0) & (n_clusters < fit.target_k) & (self.model_centres is None)).tolist()

    def solve_in_bands(self, backend: Backend) -> BandedSolution:
        """Fit the batch's one image, which is read on demand. Its labels are made as they are iterated."""
        image, limit, width = slice(0, 1), chunking.max_piece_size(self.batch), self.batch.shape[1]
        with backend.current():
            fit = self._fit(backend, image, limit)
            if any(self._needs_wide_features(fit)):
                fit = self._fit(backend, image, limit, wide=True)
            is_foreground = foreground.choose_clusters(fit, self.batch, image)

        def bands() -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
            for piece in chunking.iterate_on(backend, fit.pieces):
                labels, mask = np.empty((1, piece.size), np.uint8), np.empty((1, piece.size), bool)
                with backend.current():
                    _fill_outputs(
                        backend, partial(fit.label, piece), piece.valid, is_foreground, labels, mask
                    )
                yield piece.offset // width, labels.reshape(-1, width), mask.reshape(-1, width)

        return BandedSolution(
            self.batch,
            self.options.name,
            make_bands=bands,
            k=int(self.n_clusters[0]),
            n_iter=int(self.n_iter[0]),
            converged=bool(self.converged[0]),
            centers=self.centres[0],
            colours=None if self.colours is None else self.colours[0],
        )

    def solution(self) -> ClusterSolution:
        return ClusterSolution(
            self.batch,
            self.options,
            labels=self.labels,
            mask=self.mask,
            centers=self.centres,
            colours=self.colours,
            k=self.n_clusters,
            n_iter=self.n_iter,
            converged=self.converged,
        )


def _fill_outputs(
    backend: Backend,
    labeller: Labeller,
    valid: Array | None,
    is_foreground: np.ndarray | None,
    out_labels: Array,
    out_mask: Array | None,
) -> None:
    """Write the labels of one piece and, if it is wanted, its mask. Both are 0 where a pixel is invalid."""
    with chunking.output_buffer(backend, out_labels) as labels:
        labeller(labels)
        if valid is not None:
            labels *= valid
        if out_mask is not None and is_foreground is not None:
            with chunking.output_buffer(backend, out_mask) as mask:
                foreground.mask_from_labels(backend, labels, is_foreground, mask)
                if valid is not None:
                    mask &= valid
