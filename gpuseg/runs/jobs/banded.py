"""Segment a picture that is too large for memory, and write its outputs as it goes.

Such a picture stays in its file and is read on demand. It comes in *parts*: a long stack as shorter stacks
in memory, and otherwise as single planes, each of which is segmented a *band* of rows at a time. Its mask
thus comes in *slabs*, (planes, H, W) or (rows, W), which pass through the clean-up to the outputs.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import groupby
from operator import itemgetter

import numpy as np

from ... import files
from ...backends import backend_named
from ...core.result import Segmentation
from ...core.solution import Band
from ...files.banded import write_bands
from ...files.bilevel import write_bilevel_bands
from ...files.georeference import is_map
from ...operations.cleaning import clean_masks
from ...operations.regions.border import NO_GAPS, Gaps
from ...operations.sampling_grid import grid_of
from ...operations.slab_cleaning import MaskSlab, clean_slabs
from ...picture import Picture
from ..executors.protocol import raise_if_cancelled
from ..pages.thumbnails import SlabThumbnailer
from .counted_pixels import counted_pixels
from .figures import Figures
from .objects import SlabMeasurer
from .parts import searches_volumes, segmented_parts
from .segment import SegmentPipeline
from .shares import share_columns, valid_mask
from .task import Outcome
from .writers import BilevelWriter, LabelWriter, MaskWriter, RegionWriter, ZoneWriter


def segment_in_bands(
    picture: Picture, pipeline: SegmentPipeline, paths: dict[str, str], folder: str, device: str
) -> tuple[Outcome, Gaps]:
    """Write to `paths`, which are by output folder. Temporary files go into `folder`.

    The thumbnail, which shows the middle plane, is always made, since the report could not afford to read
    the picture again. The annotations could not either, so they get the gaps at which objects were dropped.
    """
    measurer = SlabMeasurer(pipeline.object_finder, picture) if "regions" in pipeline.save else None
    zones = pipeline.zones and pipeline.zones.counter(picture, pipeline.volume)
    n_foreground = n_rows = 0
    with ExitStack() as stack:
        write = {}
        for name, path in paths.items():
            if name == BilevelWriter.folder:
                continue
            n_labels = pipeline.max_clusters if name == LabelWriter.folder else None
            write[name] = stack.enter_context(write_bands(path, picture.shape, n_labels, like=picture)).write
        bilevel_path = paths.get(BilevelWriter.folder)
        bilevel = bilevel_path and stack.enter_context(
            write_bilevel_bands(bilevel_path, picture.shape, picture)
        )
        segmenter = _SlabSegmenter(picture, pipeline, write.get(LabelWriter.folder), device)
        for mask, valid, counted in _cleaned(segmenter, pipeline, folder):
            raise_if_cancelled()
            if MaskWriter.folder in write:
                write[MaskWriter.folder](mask, counted)
            if bilevel:
                bilevel.write(mask)
            segmenter.thumbnailer.add_mask(n_rows, mask)
            if zones:
                zones.add(mask, counted)
            if measurer:
                measurer.add(mask, valid if segmenter.is_volume_search else counted)
            n_foreground += int(np.count_nonzero(mask))
            n_rows += math.prod(mask.shape[:-1])

    row = share_columns(n_foreground, segmenter.n_valid) | Figures.concatenate(segmenter.figures).to_row()
    outcome = Outcome(
        "ok", row=row | {"channel": segmenter.channel}, thumbnail=segmenter.thumbnailer.thumbnail()
    )
    if measurer:
        table = measurer.table()
        outcome.row["objects"] = len(table["label"])
        outcome.tables[RegionWriter.file_name] = RegionWriter().packed(table)
    if zones:
        outcome.tables[ZoneWriter.file_name] = zones.rows()
    return outcome, measurer.gaps() if measurer else NO_GAPS


class _SlabSegmenter:
    """Yields the mask's slabs before clean-up. It writes the labels, and collects what needs the pixels."""

    def __init__(
        self,
        picture: Picture,
        pipeline: SegmentPipeline,
        write_labels: Callable[[np.ndarray, np.ndarray | None], None] | None,
        device: str,
    ) -> None:
        self._picture, self._pipeline, self._write_labels, self._device = (
            picture,
            pipeline,
            write_labels,
            device,
        )
        self._depth = grid_of(picture.shape, picture, pipeline.volume).depth
        self.has_whole_objects = self._depth == 1 and files.fits_by_planes(picture)  # in each slab
        # As in `gaps_of`, only invalid pixels then make gaps.
        self.is_volume_search = searches_volumes(picture, pipeline)
        measures = "regions" in pipeline.save
        self._wants_valid = pipeline.fill_holes or (measures and self.is_volume_search)
        self._wants_counted = (
            bool(pipeline.zones) or is_map(picture) or (measures and not self.is_volume_search)
        )
        self.thumbnailer = SlabThumbnailer(picture.shape)
        self.figures: list[Figures] = []
        self.n_valid, self.channel = 0, ""

    def __iter__(self) -> Iterator[tuple[int, MaskSlab]]:
        """Each slab, after the number of its plane or volume. A slab of flat planes has that of the first."""
        pipeline, plane, height = self._pipeline, 0, self._picture.shape[-2]
        for part, result, model in segmented_parts(self._picture, pipeline.without_clean_up(), self._device):
            # A learned model counts the valid pixels as it goes, so asking it now would cost a pass.
            must_count = not pipeline.learned_model and result.scene_pixels is None
            for top, labels, mask in self._bands(result) if part.is_stack else result.bands():
                raise_if_cancelled()
                # The pixels are looked at now, while the reader still holds them.
                where = slice(top, top + len(mask))
                self.thumbnailer.add_pixels(plane * height + top, part, where)
                valid = valid_mask(part, where) if must_count or self._wants_valid else None
                counted = counted_pixels(part, result, where) if self._wants_counted else None
                if self._write_labels:
                    self._write_labels(mask if labels is None else labels, counted)
                if must_count:
                    self.n_valid += mask.size if valid is None else int(np.count_nonzero(valid))
                step = self._depth if part.is_stack and self._depth > 1 else len(mask)
                for first in range(0, len(mask), step):  # A part may hold several volumes.
                    slab = MaskSlab(mask, valid if self._wants_valid else None, counted)
                    yield (plane + first) // self._depth, slab.part(slice(first, first + step))
            figures = Figures.of(result)
            if model:  # Applying a model takes no iterations, so the row tells how its fit ended.
                figures = figures._replace(
                    n_iter=np.full_like(figures.n_iter, model.n_iter),
                    converged=np.full_like(figures.converged, model.converged),
                )
            self.figures.append(figures)
            self.n_valid += figures.total_scene_pixels or 0
            self.channel = result.channel
            plane += math.prod(part.shape[:-2])

    def _bands(self, result: Segmentation) -> Iterator[Band]:
        """The one band of a stack in memory. Its labels may be costly, so are made only if wanted."""
        yield 0, result.labels if self._write_labels else None, result.mask


def _cleaned(segmenter: _SlabSegmenter, pipeline: SegmentPipeline, folder: str) -> Iterator[MaskSlab]:
    steps = pipeline.clean_up
    for _, numbered in groupby(segmenter, itemgetter(0)):
        slabs = map(itemgetter(1), numbered)
        if steps and segmenter.has_whole_objects:
            for slab in slabs:
                yield slab._replace(
                    mask=clean_masks(backend_named("cpu"), slab.mask, valid=slab.valid, **steps)
                )
        else:
            yield from clean_slabs(slabs, folder, **steps)
