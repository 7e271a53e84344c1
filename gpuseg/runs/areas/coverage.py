"""Which pixels some areas cover, a few rows or planes at a time, so that no whole image is held."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ... import files
from ...backends.cpu.components import count_in_runs, mask_of_runs
from ...files.georeference import transform_of
from ...files.nifti_header import check_voxel_order
from ...files.reading import read_labels
from ...picture import Picture, are_data
from ..inputs.truth import size_text
from .rasterising import rasterise
from .vector_files import Polygons, is_vector_file, read_polygons

_MAX_SHIFT = 0.5  # in pixels, between the corners of two maps that are taken to have one grid
MAX_LABELS = 1 << 20  # More values than this are not zones.


class Window(NamedTuple):
    """Some rows of some planes of a picture. The ends are exclusive."""

    first: int
    last: int
    top: int
    bottom: int


class Counts(NamedTuple):
    keys: np.ndarray  # of the areas that have a pixel in a window, perhaps repeated
    pixels: list[np.ndarray]  # for each mask: its true pixels in each of those


class PolygonAreas:
    """Each feature is an area, whose key is its number. They are the same in every plane."""

    def __init__(self, path: str, picture: Picture, field: str | None, version: object) -> None:
        self.polygons = cached_polygons(path, field, version)
        self._runs, self._width = rasterise(self.polygons, picture), picture.shape[-1]
        self.is_empty = not len(self._runs.rows)

    def names(self, keys: list[int]) -> dict[int, str]:
        """Of all areas, in their order. `keys` are those that were met."""
        return dict(enumerate(self.polygons.names))

    def inside(self, window: Window) -> np.ndarray:
        """(rows, W): where any area is."""
        edges, _ = self._runs.flat(window.top, window.bottom, self._width)
        return mask_of_runs(edges, (window.bottom - window.top, self._width))

    def count(self, window: Window, masks: list[np.ndarray | None]) -> Counts:
        """The masks are (rows, W), of a window in one plane. None stands for one that is all true."""
        edges, features = self._runs.flat(window.top, window.bottom, self._width)
        lengths = edges[1::2] - edges[::2]
        return Counts(features, [lengths if mask is None else count_in_runs(mask, edges) for mask in masks])


class LabelAreas:
    """Each value of an image, other than 0 and no-data, is an area. One plane serves a whole stack."""

    def __init__(self, path: str, picture: Picture, max_pixels: int, version: object) -> None:
        # One that is read on demand has a cache, which must not be shared between threads.
        labels = _cached_labels(path, max_pixels, version)
        self._labels = read_labels(path, max_pixels) if files.is_on_demand(labels) else labels
        check_same_grid(picture, labels.shape, path, labels)

    def names(self, keys: list[int]) -> dict[int, str]:
        return {key: f"#{key:06x}" if self._labels.channel_axis else str(key) for key in sorted(keys)}

    def _values(self, window: Window) -> np.ndarray:
        labels = self._labels
        where = slice(window.first, window.last) if labels.is_stack else slice(window.top, window.bottom)
        values = labels.pixels[where]
        if labels.no_data is not None and not labels.channel_axis:
            values = values * are_data(values, labels.no_data)
        if labels.channel_axis:  # Each colour is a number.
            values = values[..., :3].astype(np.int64) @ np.array([1 << 16, 1 << 8, 1])[-values.shape[-1] :]
        elif values.dtype.kind == "f":
            values = np.nan_to_num(values)
        values = (
            values if labels.valid is None else np.where(labels.valid[where], values, values.dtype.type(0))
        )
        return values[:, window.top : window.bottom] if labels.is_stack else values

    def inside(self, window: Window) -> np.ndarray:
        """([planes,] rows, W)"""
        return self._values(window) != 0

    def count(self, window: Window, masks: list[np.ndarray | None]) -> Counts:
        values = self._values(window).reshape(-1)
        changes = np.concatenate([[0], np.flatnonzero(values[1:] != values[:-1]) + 1, [len(values)]])
        runs = np.flatnonzero(values[changes[:-1]])
        edges, keys = np.stack([changes[runs], changes[runs + 1]], 1).reshape(-1), values[changes[runs]]
        if keys.dtype.kind == "f" and (keys % 1).any():
            raise ValueError("the zones' image holds fractions, and not the numbers of zones")
        lengths = edges[1::2] - edges[::2]
        pixels = [lengths if mask is None else count_in_runs(mask, edges) for mask in masks]
        return Counts(keys.astype(np.int64), pixels)


def open_areas(
    path: str, picture: Picture, max_pixels: int, version: object, field: str | None = None
) -> PolygonAreas | LabelAreas:
    """The areas in a file, laid on the picture. `version` changes whenever the file does."""
    if is_vector_file(path):
        return PolygonAreas(path, picture, field, version)
    return LabelAreas(path, picture, max_pixels, version)


def check_same_grid(
    picture: Picture, shape: tuple[int, ...], path: str, other: Picture | None = None
) -> None:
    """Raise unless the image of `shape` at `path` lies on the picture pixel by pixel."""
    if shape not in (picture.shape, picture.shape[-2:]):
        raise ValueError(f"sizes differ: {size_text(picture.shape)}, but {path} is {size_text(shape)}")
    check_voxel_order(picture.nifti_header, path, "roi")
    ours, theirs = transform_of(picture), other and transform_of(other)
    if other and ours and theirs and picture.geo_tags != other.geo_tags:
        corners = np.array([(0, 0), (shape[-1], 0), (0, shape[-2])]).T
        shift = abs(np.array(ours.to_pixels(*theirs.to_map(*corners))) - corners).max()
        if shift > _MAX_SHIFT:
            raise ValueError(f"{path} lies elsewhere on the map; resample it to the image's grid")


# These are cached because one file often serves all inputs.
@lru_cache(2)
def cached_polygons(path: str, field: str | None, version: object) -> Polygons:
    return read_polygons(path, field)


@lru_cache(2)
def _cached_labels(path: str, max_pixels: int, version: object) -> Picture:
    return read_labels(path, max_pixels)
