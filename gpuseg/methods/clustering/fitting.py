"""Take batches through a grey or a colour fit: fit, choose the foreground, label."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.banded import BandedSolution, solve_with_fallback
from ...core.batch import Batch
from ...core.inputs import for_batches
from ...core.result import Segmentation
from ...kernels.language import Array
from . import foreground, memberships
from .colour import ColourFit
from .grey import GreyFit
from .options import ClusteringOptions
from .solution import ClusterSolution

Labeller = Callable[[Array], object]  # fills (n, size) labels


def is_grey(batch: Batch, options: ClusteringOptions) -> bool:
    return batch.channels == 1 or options.color_space == "gray"


def check_kind(batch: Batch, options: ClusteringOptions) -> None:
    if options.color_space == "ab" and batch.channels not in (1, 3):
        raise ValueError(f"color_space='ab' needs 3 channels, got {batch.channels}")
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
    return for_batches(images, channel_axis, roi, solve, alpha=has_alpha, volume=options.volume)


class ClusteringJob:
    """The outputs of one batch. Each call fits a chunk of its images, and fills their part."""

    def __init__(
        self, batch: Batch, options: ClusteringOptions, model_centres: np.ndarray | None = None
    ) -> None:
        self.batch, self.options, self.grey = batch, options, is_grey(batch, options)
        self.model_centres = model_centres
        self.kind: Any = GreyFit if self.grey else ColourFit
        check_kind(batch, options)
        channels = () if self.grey else (batch.channels - (options.color_space == "ab"),)
        self.starts = options.initial_centres_for(batch, channels)
        n, size, xp = batch.count, 0 if batch.on_demand else batch.size, batch.input_backend.xp
        with batch.input_backend.current():
            self.labels = xp.empty((n, size), np.uint8)
            # A bright foreground is the top label, so its mask can wait until it is asked for.
            self.mask = None if options.foreground_choice == "bright" else xp.empty((n, size), bool)
            self.centres = xp.empty((n, options.max_clusters, *channels))
            self.found, self.steps = xp.empty(n, np.int64), xp.empty(n, np.int64)
            self.converged = xp.empty(n, bool)
        self.colours = None if self.grey else np.empty((n, options.max_clusters, batch.channels))

    @property
    def cost(self) -> int:
        extra = memberships.cost(self.batch, self.options) if self.options.spatial_radius else 0
        return self.kind.cost(self.batch, self.options) + extra

    def __call__(self, backend: Backend, images: slice, limit: int, **flags: bool) -> None:
        fit = self._fit(backend, images, limit, **flags)
        chosen = None if self.mask is None else foreground.choose(fit, self.batch, images)
        for pixels, valid, label in self._labellers(fit, images):
            masks = None if self.mask is None else self.mask[images, pixels]
            _paint(backend, label, valid, chosen, self.labels[images, pixels], masks)
        first = images.start
        for short, run in groupby(self._merged(fit)):
            last = first + len(list(run))
            if short:
                self(backend, slice(first, last), limit, wide=True)
            first = last

    def _labellers(self, fit: GreyFit | ColourFit, images: slice) -> Iterator[tuple[slice, Any, Labeller]]:
        """For one stretch of pixels after another: which they are, which are valid, and what labels them."""
        if self.options.spatial_radius:
            for band in self._fuzzy(fit, images).bands(fit.colours):
                yield band.pixels, band.valid, partial(fit.backend.store, array=band.labels)
        else:
            for piece in fit.pieces:
                yield slice(piece.offset, piece.offset + piece.size), piece.valid, partial(fit.label, piece)

    def _fuzzy(self, fit: GreyFit | ColourFit, images: slice) -> memberships.Memberships:
        encoding, found = getattr(fit, "encoding", None), fit.backend.get(fit.found)
        return memberships.Memberships(fit.backend, self.batch, images, self.options, encoding, found)

    def _fit(self, backend: Backend, images: slice, limit: int, **flags: bool) -> GreyFit | ColourFit:
        fit = self.kind(backend, self.batch, self.options, images, limit, **flags)
        if self.model_centres is None:
            fit.fit(None if self.starts is None else self.starts[images])
        else:
            fit.adopt(self.model_centres)
        if self.options.spatial_radius:
            colours, steps, converged = self._fuzzy(fit, images).settle(fit.colours)
            fit.move(colours)
            fit.steps, fit.converged = fit.steps + backend.put(steps), backend.put(converged)
        for name in ("centres", "found", "steps", "converged"):
            chunking.store(backend, getattr(self, name)[images], getattr(fit, name))
        if self.colours is not None:
            self.colours[images] = fit.colours
        return fit

    def _merged(self, fit: GreyFit | ColourFit) -> list[bool]:
        """Packing merges the nearest colours. These images have too few left, and need full precision."""
        if isinstance(fit, GreyFit) or not (fit.encoding.packed and fit.encoding.lab):
            return []
        found = fit.backend.get(fit.found)
        return ((found > 0) & (found < fit.wanted) & (self.model_centres is None)).tolist()

    def solve_in_bands(self, backend: Backend) -> BandedSolution:
        only, limit, width = slice(0, 1), chunking.max_piece_size(self.batch), self.batch.shape[1]
        with backend.current():
            fit = self._fit(backend, only, limit)
            if any(self._merged(fit)):
                fit = self._fit(backend, only, limit, wide=True)
            chosen = foreground.choose(fit, self.batch, only)

        def bands() -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
            for piece in chunking.iterate_on(backend, fit.pieces):
                labels, mask = np.empty((1, piece.size), np.uint8), np.empty((1, piece.size), bool)
                with backend.current():
                    _paint(backend, partial(fit.label, piece), piece.valid, chosen, labels, mask)
                yield piece.offset // width, labels.reshape(-1, width), mask.reshape(-1, width)

        return BandedSolution(
            self.batch,
            self.options.name,
            make_bands=bands,
            k=int(self.found[0]),
            n_iter=int(self.steps[0]),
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
            k=self.found,
            n_iter=self.steps,
            converged=self.converged,
        )


def _paint(
    backend: Backend, label: Labeller, valid: Any, chosen: Any, to_labels: Array, to_mask: Array | None
) -> None:
    with chunking.output_buffer(backend, to_labels) as labels:
        label(labels)
        if valid is not None:
            labels *= valid
        if to_mask is not None:
            with chunking.output_buffer(backend, to_mask) as mask:
                foreground.paint(backend, labels, chosen, mask)
                if valid is not None:
                    mask &= valid
