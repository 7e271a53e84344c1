"""Take batches through a grey or a colour fit: fit, choose the foreground, label."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from ...backends.base import Backend
from ...core import chunking, fallback, validation
from ...core.batch import Batch
from ...core.inputs import for_batches
from ...core.on_demand import Banded
from ...core.result import Segmentation, threshold_of
from ...core.validation import Settings
from ...kernels.language import Array
from . import foreground, memberships
from .colour import ColourFit
from .grey import GreyFit

Labeller = Callable[[Array], object]  # fills (n, size) labels


def is_grey(batch: Batch, settings: Settings) -> bool:
    return batch.channels == 1 or settings.color_space == "gray"


def check_kind(batch: Batch, settings: Settings) -> None:
    if settings.color_space == "ab" and batch.channels not in (1, 3):
        raise ValueError(f"color_space='ab' needs 3 channels, got {batch.channels}")
    if settings.optimal and not is_grey(batch, settings):
        raise ValueError(
            f"init='optimal' needs grey images or color_space='gray', got {batch.channels} channels"
        )
    if settings.spatial and batch.on_demand:
        raise ValueError("spatial needs the whole image in memory")
    foreground.check_colour(batch, settings.foreground)


def segment(
    images: Any,
    settings: Settings,
    channel_axis: Any,
    roi: Any,
    device: str,
    adapt: Callable[[Batch], Batch] | None = None,
    volume: bool = False,
) -> Any:
    if validation.boolean("volume", volume) and settings.spatial:
        raise ValueError(f"volume does not go with spatial, got spatial={settings.spatial}")

    def method(batches: list[Batch]) -> list[Segmentation | Banded]:
        jobs = [Job(adapt(batch) if adapt else batch, settings) for batch in batches]
        backend = chunking.pick_backend(
            device, batches, "grey" if all(job.grey for job in jobs) else "colour"
        )
        held = [job for job in jobs if not job.batch.on_demand]
        chunking.run(backend, [chunking.BatchJob(job.batch, job.cost, job) for job in held], device)
        return [
            fallback.banded(backend, job.banded, device) if job.batch.on_demand else job.result()
            for job in jobs
        ]

    return for_batches(images, channel_axis, roi, method, alpha=settings.color_space != "raw", volume=volume)


class Job:
    """The outputs of one batch, which calls fill a chunk at a time."""

    def __init__(self, batch: Batch, settings: Settings) -> None:
        self.batch, self.settings, self.grey = batch, settings, is_grey(batch, settings)
        self.kind: Any = GreyFit if self.grey else ColourFit
        check_kind(batch, settings)
        channels = () if self.grey else (batch.channels - (settings.color_space == "ab"),)
        self.starts = validation.starts(settings, batch, channels)
        n, size, xp = batch.count, 0 if batch.on_demand else batch.size, batch.input_backend.xp
        with batch.input_backend.current():
            self.labels = xp.empty((n, size), np.uint8)
            # A bright foreground is the top label, so its mask can wait until it is asked for.
            self.mask = None if settings.foreground == "bright" else xp.empty((n, size), bool)
            self.centres = xp.empty((n, settings.k, *channels))
            self.found, self.steps = xp.empty(n, np.int64), xp.empty(n, np.int64)
            self.converged = xp.empty(n, bool)
        self.colours = None if self.grey else np.empty((n, settings.k, batch.channels))

    @property
    def cost(self) -> int:
        extra = memberships.cost(self.batch, self.settings) if self.settings.spatial else 0
        return self.kind.cost(self.batch, self.settings) + extra

    def __call__(self, backend: Backend, images: slice, limit: int, **options: bool) -> None:
        fit = self._fit(backend, images, limit, **options)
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
        if self.settings.spatial:
            for band in self._fuzzy(fit, images).bands(fit.colours):
                yield band.pixels, band.valid, partial(fit.backend.store, array=band.labels)
        else:
            for piece in fit.pieces:
                yield slice(piece.offset, piece.offset + piece.size), piece.valid, partial(fit.label, piece)

    def _fuzzy(self, fit: GreyFit | ColourFit, images: slice) -> memberships.Memberships:
        encoding, found = getattr(fit, "encoding", None), fit.backend.get(fit.found)
        return memberships.Memberships(fit.backend, self.batch, images, self.settings, encoding, found)

    def _fit(self, backend: Backend, images: slice, limit: int, **options: bool) -> GreyFit | ColourFit:
        fit = self.kind(backend, self.batch, self.settings, images, limit, **options)
        if self.settings.fixed is None:
            fit.fit(None if self.starts is None else self.starts[images])
        else:
            fit.adopt(self.settings.fixed)
        if self.settings.spatial:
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
        return ((found > 0) & (found < fit.wanted) & (self.settings.fixed is None)).tolist()

    def banded(self, backend: Backend) -> Banded:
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

        threshold = float(threshold_of(np, self.centres[0])) if self.grey else None
        figures = int(self.found[0]), int(self.steps[0]), bool(self.converged[0])
        return Banded(self.batch.shape, bands, self.centres[0], threshold, *figures)

    def result(self) -> Segmentation:
        batch, lead = self.batch, self.batch.leading_shape
        return Segmentation(
            labels=self.labels.reshape(batch.user_shape),
            centers=self.centres.reshape(lead + self.centres.shape[1:]),
            k=self.found.reshape(lead),
            n_iter=self.steps.reshape(lead),
            converged=self.converged.reshape(lead),
            batch=batch,
            settings=self.settings,
            mask=None if self.mask is None else self.mask.reshape(batch.user_shape),
            colours=None if self.colours is None else self.colours.reshape(lead + self.colours.shape[1:]),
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
