"""`--roi`: find each input's region of interest (roi), and make the pixels outside it invalid."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from ...files.nifti_header import check_voxel_order
from ...picture import Picture
from ..errors import cause_of
from .discover import Inputs, Roi, discover
from .pairing import Pair, masks_for, pair_up
from .truth import MaskReader, size_text


def discover_with_roi(paths: Sequence[str], roi: str | None, earlier_root: str | None = None) -> Inputs:
    return add_rois(discover(paths), roi, earlier_root)


def add_rois(inputs: Inputs, roi: str | None, earlier_root: str | None = None) -> Inputs:
    """Give each input its roi, and remove the roi files from among them.

    Inputs below `earlier_root` are paired by their names from there, as they were in the earlier run.
    """
    if roi is None:
        return inputs
    rois = masks_for(inputs, roi, "--roi")
    named = replace(inputs, root=inputs.root_after(earlier_root))
    pairs = pair_up(named, rois) if rois.folders else (Pair(s, rois.sources[0]) for s in inputs.sources)
    for source, found, error in pairs:
        if source and found:
            source.roi = Roi(found.key, found.stamp, found.error and f"cannot read the roi: {found.error}")
            # The stamp covers the roi, so that an input is done again if its roi changes.
            source.stamp += found.stamp
        elif source:
            source.roi = Roi(
                "", b"", error.replace("no truth", "no roi").replace("ambiguous", "ambiguous roi", 1)
            )
    return inputs


def apply_roi(picture: Picture, roi: Roi | None, max_pixels: int) -> Picture:
    """The picture with the pixels outside `roi` made invalid. A roi of one plane applies to a whole stack."""
    if roi is None:
        return picture
    if roi.error:
        raise ValueError(roi.error)
    try:
        inside = _read(roi, max_pixels)
    except (ValueError, OSError) as error:
        raise ValueError(f"cannot read the roi {roi.path}: {cause_of(error)}") from error
    if inside.shape not in (picture.shape, picture.shape[-2:]):
        image_size, roi_size = size_text(picture.shape), size_text(inside.shape)
        raise ValueError(f"sizes differ: {image_size}, but the roi {roi.path} is {roi_size}")
    check_voxel_order(picture.nifti_header, roi.path, "roi")
    inside = np.broadcast_to(inside, picture.shape)
    return replace(picture, valid=inside.copy() if picture.valid is None else inside & picture.valid)


@lru_cache(1)
def _read(roi: Roi, max_pixels: int) -> np.ndarray:
    """The roi as a bool array. It is cached because one file often serves all inputs."""
    reader = MaskReader(max_pixels=max_pixels)
    if roi.slices:
        return np.stack([reader.read(path).inside for path in roi.slices.paths[:: roi.slices.channels]])
    return reader.read(roi.path).inside
