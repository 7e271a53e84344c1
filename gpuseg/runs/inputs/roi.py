"""`--roi`: find each input's region of interest (roi), and make the pixels outside it invalid."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from ... import files
from ...files.demand import restricted, restricted_on_demand
from ...files.reading import read_labels
from ...picture import Picture
from ..areas.vector_files import files_of, is_vector_file
from ..errors import RunError, cause_of
from .discover import Inputs, Roi, discover, stamp_of
from .pairing import Pair, masks_for, pair_up
from .truth import MaskReader

if TYPE_CHECKING:  # Only a run with a roi waits for this import.
    from ..areas.coverage import Window


def discover_with_roi(paths: Sequence[str], roi: str | None, earlier_root: str | None = None) -> Inputs:
    return add_rois(discover(paths), roi, earlier_root)


def add_rois(inputs: Inputs, roi: str | None, earlier_root: str | None = None) -> Inputs:
    """Give each input its roi, and remove the roi files from among them.

    Inputs below `earlier_root` are paired by their names from there, as they were in the earlier run.
    """
    if roi is None:
        return inputs
    if is_vector_file(roi):
        return _add_polygons(inputs, roi)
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


def _add_polygons(inputs: Inputs, path: str) -> Inputs:
    """One file of polygons serves all inputs. It is read now, so that a fault is reported only once."""
    from ..areas.coverage import cached_polygons

    roi = Roi(os.path.abspath(path), b"".join(map(stamp_of, files_of(path))), "")
    try:
        cached_polygons(roi.path, None, roi.stamp)
    except ValueError as error:
        raise RunError(f"cannot read the roi {path}: {error}") from error
    for source in inputs.sources:
        source.roi = roi
        source.stamp += roi.stamp
    return inputs


def apply_roi(picture: Picture, roi: Roi | None, max_pixels: int) -> Picture:
    """The picture with the pixels outside `roi` made invalid. A roi of one plane applies to a whole stack.

    A picture that is read on demand stays so.
    """
    if roi is None:
        return picture
    if roi.error:
        raise ValueError(roi.error)
    from ..areas.coverage import Window

    inside = _inside(picture, roi, max_pixels)
    if files.is_on_demand(picture):
        return restricted_on_demand(picture, lambda *key: inside(Window(*key)))
    return restricted(picture, inside(Window(0, math.prod(picture.shape[:-2]), 0, picture.shape[-2])))


def _inside(picture: Picture, roi: Roi, max_pixels: int) -> Callable[["Window"], np.ndarray]:
    """A function that gives the roi within a window of the picture."""
    from ..areas.coverage import LabelAreas, PolygonAreas, check_same_grid

    try:
        if is_vector_file(roi.path):
            polygons = PolygonAreas(roi.path, picture, None, roi.stamp)
            if polygons.is_empty:  # An empty mask would hide a wrong file or a wrong coordinate system.
                raise ValueError("its polygons cover no pixel of the image")
            return polygons.inside
        whole = _read(roi, max_pixels)
    except (ValueError, OSError) as error:
        raise ValueError(f"cannot read the roi {roi.path}: {cause_of(error)}") from error
    if whole is None:
        return LabelAreas(roi.path, picture, max_pixels, roi.stamp).inside
    check_same_grid(picture, whole.shape, roi.path)
    if whole.ndim == 2:
        return lambda window: whole[window.top : window.bottom]
    return lambda window: whole[window.first : window.last, window.top : window.bottom]


@lru_cache(1)
def _read(roi: Roi, max_pixels: int) -> np.ndarray | None:
    """The roi as a bool array. It is cached because one file often serves all inputs.

    It is None for a map or a file beyond memory, whose values are taken as they are, with no guess at them.
    """
    if not roi.slices and not roi.path.lower().endswith((".png", ".jpg", ".jpeg")):
        labels = read_labels(roi.path, max_pixels)
        if files.is_on_demand(labels) or labels.geo_tags:
            return None
    reader = MaskReader(max_pixels=max_pixels)
    if roi.slices:
        return np.stack([reader.read(path).inside for path in roi.slices.paths[:: roi.slices.channels]])
    return reader.read(roi.path).inside
