"""Gather a data set's pixels, an image at a time, and fit a `Model` to them all."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ...backends import backend_named
from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch
from ...core.inputs import as_batch, is_list
from ...core.value_range import black_and_span
from ...picture import Picture
from . import tables
from .fitting import ClusteringJob, check_kind, is_grey
from .grey import GreyFit, solve
from .model import Kind, Model, as_stored
from .options import ClusteringOptions
from .summaries import Levels, Sample


class DatasetSummary:
    """The summary of the images added so far. It can be pickled, and pools of parts merge into the whole's.

    Use each from one thread at a time.
    """

    def __init__(self, options: ClusteringOptions) -> None:
        if cause := options.needs_whole_image:
            raise ValueError(f"{cause.as_keyword()} does not go with a model, which labels each pixel alone")
        self.options, self.n_images = options, 0
        self.cutoff = 1.0  # an empty pool that is given another's does less work, to the same end
        self._kind: Kind | None = None
        self._first = ""  # the name of the image that settled the kind
        self._settled = False  # grey that was saved as RGB suits both grey and colour, so it settles nothing
        self._summaries: dict[int, Any] = {}  # by channel count

    def add(
        self,
        images: Any,
        *,
        roi: Any = None,
        channel_axis: int | str | None = "auto",
        device: str = "auto",
        name: str = "",
    ) -> None:
        """Add an array or a `Picture`. `name` is for error messages."""
        either = isinstance(images, Picture) and images.saved_as_rgb
        for each in [images, as_stored(images)] if either else [images]:
            batch = as_batch(each, channel_axis, roi, alpha=self.options.color_space != "raw")
            if each is images:
                self._admit(Kind.of(batch), name or f"image {self.n_images}", not either)
            if not self._settled or (self._kind and self._kind.channels == batch.channels):
                self._summarise(batch, device)
        self.n_images += batch.count

    def _admit(self, kind: Kind, name: str, settles: bool) -> None:
        mine = self._kind or kind
        loose = not (settles and self._settled) and {mine.channels, kind.channels} <= {1, 3}
        if not mine.suits(kind._replace(channels=mine.channels) if loose else kind):
            raise ValueError(
                f"one model needs one kind of image: {self._first} is {mine}, but {name} is {kind}"
            )
        if self._kind is None or (settles and not self._settled):
            self._first = name
        self._kind = (mine if self._settled else kind)._replace(peak=mine.peak or kind.peak)
        self._settled |= settles

    def _summarise(self, batch: Batch, device: str) -> None:
        grey, parts = is_grey(batch, self.options), []

        def job(backend: Backend, images: slice, limit: int) -> None:
            parts.append(
                Levels.of(backend, batch, images, limit)
                if grey
                else Sample.of(backend, batch, images, self.cutoff)
            )

        backend = chunking.pick_backend(device, [batch], "grey") if grey else batch.input_backend
        chunking.run(backend, [chunking.BatchJob(batch, GreyFit.cost(batch, self.options), job)], device)
        for part in parts:
            self._absorb(batch.channels, part)

    def _absorb(self, channels: int, part: Levels | Sample) -> None:
        if self._summaries.setdefault(channels, part) is not part:
            self._summaries[channels].merge(part)
        self.cutoff = min(self.cutoff, getattr(self._summaries[channels], "cutoff", 1.0))

    def merge(self, other: "DatasetSummary") -> None:
        """Add all that `other` holds, which is then spent."""
        if other._kind:
            self._admit(other._kind, other._first, other._settled)
        for channels, part in other._summaries.items():
            self._absorb(channels, part)
        self.n_images += other.n_images

    def fit(self) -> Model:
        """A summary is small, so this runs on the CPU."""
        kind, options, cpu = self._kind, self.options, backend_named("cpu")
        if kind is None or kind.channels not in self._summaries:
            raise ValueError("images must hold at least one image, got none")
        summary, black, white = self._summaries[kind.channels], 0.0, 1.0
        if isinstance(summary, Levels):
            levels, counts = summary.table()
            pixels = levels[:1, None].repeat(kind.channels, 1)  # one is enough to check the options against
        else:
            pixels = summary.pixels()
        if not len(pixels):
            raise ValueError("images must hold at least one valid pixel, got none")
        batch = as_batch(Picture(pixels[None], -1, peak=kind.peak), -1, None)
        if isinstance(summary, Levels):
            check_kind(batch, options)
            table = tables.from_levels(cpu, levels, counts)
            centres, (found, steps, converged) = solve(
                cpu, options, table, options.initial_centres_for(batch, ())
            )
        else:
            job = ClusteringJob(batch, options)
            job(cpu, slice(0, 1), batch.size)
            centres, found, steps, converged = job.colours, job.found, job.steps, job.converged
            black, white = np.ravel(
                black_and_span(cpu, batch, batch.pieces(cpu, slice(0, 1), batch.size))
            ).tolist()
        return Model(
            method=options.name,
            m=options.fuzziness,
            color_space=options.color_space,
            foreground=options.foreground,
            clusters=centres[0, : found[0]],
            pixel_type=kind.pixel_type,
            channels=kind.channels,
            peak=kind.peak,
            black=black,
            white=white,
            n_iter=int(steps[0]),
            converged=bool(converged[0]),
            n_images=self.n_images,
        )


def fit_arrays(pool: DatasetSummary, images: Any, roi: Any, channel_axis: Any, device: str) -> Model:
    """`images` is what the methods take, or any iterable of that."""
    one = (
        hasattr(images, "shape")
        or not isinstance(images, Iterable)
        or (isinstance(images, list) and not is_list(images))
    )
    add = partial(pool.add, channel_axis=channel_axis, device=device)
    each = [images] if one else images
    if is_list(roi):
        for image, its in zip(each, roi, strict=True):
            add(image, roi=its)
    else:
        for image in each:
            add(image, roi=roi)
    return pool.fit()
