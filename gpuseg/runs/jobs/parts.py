"""Segment a picture that is read on demand, one part after another.

With `--volume`, each volume is first read to settle how it is segmented, and then once more to apply that.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, cast

from ... import files
from ...core.batch import Batch
from ...core.inputs import as_batch
from ...core.result import Segmentation
from ...picture import Picture
from ..executors.protocol import raise_if_cancelled
from .segment import SegmentPipeline

if TYPE_CHECKING:
    from ...methods.clustering.model import ClusterModel
    from ...methods.clustering.options import ClusteringOptions
    from ...methods.targets.options import FindOptions


class SegmentedPart(NamedTuple):
    part: Picture  # with the channels that were segmented
    result: Segmentation
    model: "ClusterModel | None" = None  # the fit to the part's whole volume, if it has one


def segmented_parts(picture: Picture, pipeline: SegmentPipeline, device: str) -> Iterator[SegmentedPart]:
    options = pipeline.volume_options
    if picture.is_stack and options and options.fixed_threshold is None:
        for frames in _volumes(picture):
            yield from _clustered(picture, frames, pipeline, options, device)
    elif searches_volumes(picture, pipeline):
        for frames in _volumes(picture):
            yield from _searched(picture, frames, pipeline, device)
    else:
        for part in map(pipeline.as_segmented, files.parts(picture)):
            yield SegmentedPart(part, pipeline.run([part], device)[0])


def searches_volumes(picture: Picture, pipeline: SegmentPipeline) -> bool:
    """Whether `--find` decides for each of the picture's volumes as a whole."""
    return bool(picture.is_stack and pipeline.volume and pipeline.find and not pipeline.channels.index)


def _volumes(picture: Picture) -> list[range]:
    """The planes of each time point. A series of flat images is fitted as one, as in `Batch.as_volumes`."""
    count, depth = picture.shape[0], picture.volumes_shape[1]
    return [range(first, first + depth) for first in range(0, count, depth)] if depth > 1 else [range(count)]


def _clustered(
    picture: Picture, frames: range, pipeline: SegmentPipeline, options: "ClusteringOptions", device: str
) -> Iterator[SegmentedPart]:
    from ...methods.clustering.pooling import DatasetSummary

    summary = DatasetSummary(options)
    for part in files.parts(picture, frames):
        raise_if_cancelled()
        summary.add(pipeline.as_segmented(part), device=device)
    model = summary.fit()
    fitted = replace(pipeline, segmenter=model)
    for part in map(pipeline.as_segmented, files.parts(picture, frames)):
        yield SegmentedPart(part, fitted.run([part], device)[0], model)


def _searched(
    picture: Picture, frames: range, pipeline: SegmentPipeline, device: str
) -> Iterator[SegmentedPart]:
    from ...methods.targets.volume.search import VolumeSearch

    if not files.fits_by_planes(picture):
        raise ValueError("its planes are too large for --find with --volume; use --method threshold")

    def read(planes: slice) -> Batch:
        raise_if_cancelled()
        chosen = frames[planes]
        return as_batch(
            pipeline.as_segmented(files.planes(picture, slice(chosen.start, chosen.stop))), None, None
        )

    search, position = VolumeSearch(cast("FindOptions", pipeline.segmenter), read, len(frames)), 0
    for part in map(pipeline.as_segmented, files.parts(picture, frames)):
        yield SegmentedPart(part, search.segment(as_batch(part, None, None), position, device))
        position += part.shape[0]
