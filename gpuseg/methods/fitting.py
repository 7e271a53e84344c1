"""Take batches through a grey or a colour fit: fit, choose the foreground, label."""

from itertools import groupby
from typing import Any

import numpy as np

from ..backends.protocol import Backend
from . import arguments, chunks, foreground
from .arguments import Settings
from .batch import Batch
from .colours import ColourFit
from .grey import GreyFit
from .inputs import for_batches
from .result import Segmentation


def is_grey(batch: Batch, settings: Settings) -> bool:
    return batch.channels == 1 or settings.color_space == "gray"


def segment(images: Any, settings: Settings, channel_axis: Any, roi: Any, device: str) -> Any:
    def method(batches: list[Batch]) -> list[Segmentation]:
        jobs = [Job(batch, settings) for batch in batches]
        backend = chunks.pick(device, batches, "grey" if all(job.grey for job in jobs) else "colour")
        chunks.run(backend, [chunks.Work(job.batch, job.kind.cost(job.batch, settings), job) for job in jobs])
        return [job.result() for job in jobs]

    return for_batches(images, channel_axis, roi, method, alpha=settings.color_space != "raw")


class Job:
    """The outputs of one batch, which calls fill a chunk at a time."""

    def __init__(self, batch: Batch, settings: Settings) -> None:
        self.batch, self.settings, self.grey = batch, settings, is_grey(batch, settings)
        self.kind: Any = GreyFit if self.grey else ColourFit
        if settings.color_space == "ab" and batch.channels != 3 and not self.grey:
            raise ValueError(f"color_space='ab' needs 3 channels, got {batch.channels}")
        foreground.check_colour(batch, settings.foreground)
        channels = () if self.grey else (batch.channels - (settings.color_space == "ab"),)
        self.starts = arguments.starts(settings, batch, channels)
        n, xp = batch.count, batch.home.xp
        with batch.home.current():
            self.labels = xp.empty((n, batch.size), np.uint8)
            # A bright foreground is the top label, so its mask can wait until it is asked for.
            self.mask = None if settings.foreground == "bright" else xp.empty((n, batch.size), bool)
            self.centres = xp.empty((n, settings.k, *channels))
            self.found, self.steps = xp.empty(n, np.int64), xp.empty(n, np.int64)
            self.converged = xp.empty(n, bool)
        self.colours = None if self.grey else np.empty((n, settings.k, batch.channels))

    def __call__(self, backend: Backend, images: slice, limit: int, **options: bool) -> None:
        fit = self.kind(backend, self.batch, self.settings, images, limit, **options)
        fit.fit(None if self.starts is None else self.starts[images])
        self._paint(fit, images)
        for name in ("centres", "found", "steps", "converged"):
            chunks.store(backend, getattr(self, name)[images], getattr(fit, name))
        if self.colours is None:
            return
        self.colours[images] = fit.colours
        if fit.encoding.packed and fit.encoding.lab:
            # Packing merges the nearest colours. Where that leaves too few, look again in full precision.
            found, first = backend.get(fit.found), images.start
            for short, run in groupby((found > 0) & (found < self.settings.k)):
                last = first + len(list(run))
                if short:
                    self(backend, slice(first, last), limit, wide=True)
                first = last

    def _paint(self, fit: GreyFit | ColourFit, images: slice) -> None:
        backend = fit.backend
        if self.mask is not None:
            chosen = foreground.choose(fit, self.batch, images)
        for piece in fit.pieces:
            where = images, slice(piece.before, piece.before + piece.size)
            with chunks.writing(backend, self.labels[where]) as labels:
                fit.label(piece, labels)
                if piece.valid is not None:
                    labels *= piece.valid
                if self.mask is not None:
                    with chunks.writing(backend, self.mask[where]) as mask:
                        foreground.paint(backend, labels, chosen, mask)
                        if piece.valid is not None:
                            mask &= piece.valid

    def result(self) -> Segmentation:
        batch, lead = self.batch, self.batch.lead
        return Segmentation(
            labels=self.labels.reshape(batch.shape),
            centers=self.centres.reshape(lead + self.centres.shape[1:]),
            k=self.found.reshape(lead),
            n_iter=self.steps.reshape(lead),
            converged=self.converged.reshape(lead),
            batch=batch,
            settings=self.settings,
            mask=None if self.mask is None else self.mask.reshape(batch.shape),
            colours=None if self.colours is None else self.colours.reshape(lead + self.colours.shape[1:]),
        )
