"""Pool the pixels of a data set, an image at a time, and fit one `Model` to them all.

A file that holds grey as three equal channels suits both a grey and a colour data set. Until some other image
shows which of the two this is, such files are summarised both ways.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ...backends import backend_named
from ...backends.base import Backend
from ...channels import AS_IN_FILE, ChannelChoice, Chosen
from ...core import chunking
from ...core.batch import Batch
from ...core.channel_choice import with_choice
from ...core.inputs import as_batch, is_list
from ...core.value_range import black_and_span
from ...picture import Picture
from ..image_kind import ImageKind
from ..model import check_same_channels
from . import tables
from .fitting import ClusteringJob, check_options_suit, is_grey
from .grey import GreyFit, fit_table
from .model import ClusterModel, as_stored
from .options import ClusteringOptions
from .summaries import ColourSample, LevelCounts


class DatasetSummary:
    """A summary, of bounded size, of the images added so far. Use it from one thread at a time.

    It can be pickled, and the summaries of parts of a data set merge into that of the whole.

    Attributes
    ----------
    n_images : how many images it stands for.
    cutoff : that of its `ColourSample`. A summary that is given the cutoff of the one into which it will be
        merged reads fewer pixels, and the result is the same.
    """

    def __init__(self, options: ClusteringOptions, channels: ChannelChoice = AS_IN_FILE) -> None:
        if options.fixed_threshold is not None:
            raise ValueError("a fixed threshold leaves nothing to fit")
        if cause := options.needs_whole_image:
            raise ValueError(f"{cause.as_keyword()} does not go with a model, which labels each pixel alone")
        self.options, self.n_images = options, 0
        self.cutoff = 1.0
        self._channels = channels
        self._chosen: Chosen | None = None
        self._kind: ImageKind | None = None
        self._first_name = ""  # of the image that set the kind, for error messages
        self._channels_known = False  # whether there has been an image other than grey that was saved as RGB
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
        images = self.options.choose_channels(with_choice(images, self._channels))
        grey_or_rgb = isinstance(images, Picture) and images.saved_as_rgb
        for each in [images, as_stored(images)] if grey_or_rgb else [images]:
            batch = as_batch(each, channel_axis, roi, alpha=self.options.color_space != "raw")
            if each is images:
                self._check_and_note_kind(
                    ImageKind.of(batch), batch.chosen, name or f"image {self.n_images}", not grey_or_rgb
                )
            if not self._channels_known or (self._kind and self._kind.channels == batch.channels):
                self._summarise(batch, device)
        self.n_images += batch.count

    def _check_and_note_kind(
        self, kind: ImageKind, chosen: Chosen | None, name: str, fixes_channels: bool
    ) -> None:
        """Refuse an image that does not suit the others. `fixes_channels` is false for grey saved as RGB."""
        if self._kind is None:
            self._chosen = chosen
        check_same_channels(self._chosen, self._first_name, chosen, name)
        known = self._kind or kind
        channels_may_differ = not (fixes_channels and self._channels_known) and {
            known.channels,
            kind.channels,
        } <= {1, 3}
        if not known.suits(kind._replace(channels=known.channels) if channels_may_differ else kind):
            raise ValueError(
                f"one model needs one kind of image: {self._first_name} is {known}, but {name} is {kind}"
            )
        if self._kind is None or (fixes_channels and not self._channels_known):
            self._first_name = name
        self._kind = (known if self._channels_known else kind)._replace(peak=known.peak or kind.peak)
        self._channels_known |= fixes_channels

    def _summarise(self, batch: Batch, device: str) -> None:
        grey, parts = is_grey(batch, self.options), []

        def job(backend: Backend, images: slice, limit: int) -> None:
            parts.append(
                LevelCounts.of(backend, batch, images, limit)
                if grey
                else ColourSample.of(backend, batch, images, self.cutoff)
            )

        backend = chunking.pick_backend(device, [batch], "grey") if grey else batch.input_backend
        chunking.run(backend, [chunking.BatchJob(batch, GreyFit.cost(batch, self.options), job)], device)
        for part in parts:
            self._merge_part(batch.channels, part)

    def _merge_part(self, channels: int, part: LevelCounts | ColourSample) -> None:
        if self._summaries.setdefault(channels, part) is not part:
            self._summaries[channels].merge(part)
        self.cutoff = min(self.cutoff, getattr(self._summaries[channels], "cutoff", 1.0))

    def merge(self, other: "DatasetSummary") -> None:
        """Add all that `other` holds. They then share memory, so do not use `other` again."""
        if other._kind:
            self._check_and_note_kind(other._kind, other._chosen, other._first_name, other._channels_known)
        for channels, part in other._summaries.items():
            self._merge_part(channels, part)
        self.n_images += other.n_images

    def fit(self) -> ClusterModel:
        """Fit the model. This runs on the CPU, since a summary is small."""
        kind, options, cpu = self._kind, self.options, backend_named("cpu")
        if kind is None or kind.channels not in self._summaries:
            raise ValueError("images must hold at least one image, got none")
        summary, black, white = self._summaries[kind.channels], 0.0, 1.0
        if isinstance(summary, LevelCounts):
            levels, counts = summary.levels_and_counts()
            pixels = levels[:1, None].repeat(kind.channels, 1)  # one pixel, to check the options against
        else:
            pixels = summary.pixels()
        if not len(pixels):
            raise ValueError("images must hold at least one valid pixel, got none")
        names = self._chosen.names if self._chosen and self._chosen.use == "all" else None
        batch = as_batch(Picture(pixels[None], -1, peak=kind.peak, channel_names=names), -1, None)
        if isinstance(summary, LevelCounts):
            check_options_suit(batch, options)
            table = tables.from_levels(cpu, levels, counts)
            init = options.initial_centres_for(batch, ())
            centres, n_clusters, n_iter, converged = fit_table(cpu, options, table, init)
        else:  # the sample is clustered as an image of one row
            job = ClusteringJob(batch, options)
            job(cpu, slice(0, 1), batch.size)
            centres, n_clusters, n_iter, converged = job.colours, job.n_clusters, job.n_iter, job.converged
            black, white = np.ravel(
                black_and_span(cpu, batch, batch.pieces(cpu, slice(0, 1), batch.size))
            ).tolist()
        return ClusterModel(
            method=options.name,
            m=options.fuzziness,
            color_space=options.color_space,
            foreground=options.foreground,
            clusters=centres[0, : n_clusters[0]],
            pixel_type=kind.pixel_type,
            channels=kind.channels,
            peak=kind.peak,
            black=black,
            white=white,
            n_iter=int(n_iter[0]),
            converged=bool(converged[0]),
            n_images=self.n_images,
            chosen=self._chosen,
        )


def fit_arrays(
    summary: DatasetSummary, images: Any, roi: Any, channel_axis: Any, device: str
) -> ClusterModel:
    """Add `images` to `summary`, and fit it. They are what `kmeans` takes, or any iterable of that."""
    is_single = (
        hasattr(images, "shape")
        or not isinstance(images, Iterable)
        or (isinstance(images, list) and not is_list(images))
    )
    add = partial(summary.add, channel_axis=channel_axis, device=device)
    items = [images] if is_single else images
    if is_list(roi):
        for image, its_roi in zip(items, roi, strict=True):
            add(image, roi=its_roi)
    else:
        for image in items:
            add(image, roi=roi)
    return summary.fit()
