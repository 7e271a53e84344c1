"""Segment an xarray DataArray. Its dimensions' names decide the axes, and results keep its coordinates."""

import operator
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from ...picture import are_data
from ..caching import cached_property
from ..channel_axes import CHANNEL_NAMES, OTHER_NAMES, find_channel_axis
from ..result import Segmentation
from ..solution import Band
from . import Delegating, is_xarray

_ROWS = {"y", "h", "height", "row", "line", "lat", "latitude", "northing"}
_COLUMNS = {"x", "w", "width", "col", "column", "lon", "longitude", "easting"}
_DEPTHS = {"z", "depth", "plane", "slice"}
_LEADING = (OTHER_NAMES | CHANNEL_NAMES | {"date"}) - _ROWS - _COLUMNS


def _word(dim: Hashable) -> str:
    return dim.lower().removesuffix("s") if isinstance(dim, str) else ""


def image_order(dims: tuple[Hashable, ...], volume: bool = False) -> tuple[Hashable, ...]:
    """`dims`, which have no channels, as (..., [Z,] H, W). Where names do not tell, their order does."""

    def rank(dim: Hashable) -> int:
        return 2 if _word(dim) in _ROWS | _COLUMNS else 0 if _word(dim) in _LEADING else 1

    spatial = sorted(dims, key=rank)[-2:]
    plane = [dim for dim in dims if dim in spatial]
    if len(plane) == 2 and _word(plane[0]) in _COLUMNS and _word(plane[1]) in _ROWS:
        plane.reverse()
    leading = [dim for dim in dims if dim not in spatial]
    if volume:
        leading.sort(key=lambda dim: _word(dim) in _DEPTHS)
    return (*leading, *plane)


def channel_dim(images: Any, channel_axis: Any, volume: bool) -> Hashable | None:
    """The dimension that `channel_axis` means. It may also be that dimension's name."""
    if channel_axis == "auto":
        axis = find_channel_axis(images, images.shape, volume)
        dim = None if axis is None else images.dims[axis]
        is_place_or_time = _word(dim) in _ROWS | _COLUMNS or (
            dim in images.coords and images[dim].dtype.kind == "M"
        )
        return None if is_place_or_time else dim
    if channel_axis is None or channel_axis in images.dims:
        return channel_axis
    if isinstance(channel_axis, bool) or channel_axis not in range(-images.ndim, images.ndim):
        raise ValueError(
            f"channel_axis must be 'auto', None, or one of {images.dims} or its number, got {channel_axis!r}"
        )
    return images.dims[channel_axis]


class Layout:
    """The dimensions and coordinates of an input without its channels, and the order that methods take."""

    def __init__(self, array: Any, channel: Hashable | None, volume: bool) -> None:
        self.channel = channel
        self.dims = tuple(dim for dim in array.dims if dim != channel)
        self.sizes = {dim: array.sizes[dim] for dim in self.dims}
        self.order = image_order(self.dims, volume)
        self.coords = array.coords.to_dataset().drop_dims([channel], errors="ignore").coords
        # These name the coordinate that holds a map's reference system.
        self.attrs, self.encoding = (
            {key: each[key] for key in ("grid_mapping",) if key in each}
            for each in (array.attrs, array.encoding)
        )

    def wrap(self, data: Any, name: str, extra: tuple[Hashable, ...] = ()) -> Any:
        """An array of `order`, and then perhaps one `extra` axis, with the input's dimensions."""
        array = xr.DataArray(data, self.coords, (*self.order, *extra), name, dict(self.attrs))
        array.encoding.update(self.encoding)
        return array.transpose(*self.dims, *extra)

    def wrap_figure(self, values: Any, name: str, n_leading: int) -> Any:
        leading = self.order[:n_leading]
        coords = self.coords.to_dataset().drop_dims(self.order[n_leading:], errors="ignore").coords
        extra = ("cluster", "component")[: values.ndim - n_leading]
        array = xr.DataArray(values, coords, (*leading, *extra), name)
        return array.transpose(*(dim for dim in self.dims if dim in leading), *extra)

    def arranged(self, other: Any, name: str, extra: tuple[Hashable, ...] = ()) -> Any:
        """The data of another array in `order`. A plain one has the input's dimensions, or just H and W."""
        if not is_xarray(other) or not set(self.order[-2:]) <= set(other.dims):
            other = (
                other.data
                if is_xarray(other)
                else np.ma.filled(other, 0)
                if not hasattr(other, "chunks")
                else other
            )
            dims = (
                self.dims
                if other.ndim == len(self.dims)
                else [d for d in self.dims if d in self.order[-other.ndim :]]
            )
            if other.ndim != len(dims):
                raise ValueError(f"{name} must have the dimensions {self.dims}, got shape {other.shape}")
            other = xr.DataArray(other, dims=dims)
        other = other.squeeze(
            [d for d in other.dims if d not in (*self.dims, *extra) and other.sizes[d] == 1]
        )
        if unknown := set(other.dims) - {*self.dims, *extra}:
            raise ValueError(f"{name} has the dimension {unknown.pop()!r}, which the images lack")
        for dim, index in self.coords.indexes.items():
            if dim in other.indexes and not index.equals(other.indexes[dim]):
                raise ValueError(
                    f"{name} and the images differ in their {dim!r} coordinates; use reindex_like"
                )
        missing = [dim for dim in self.order if dim not in other.dims]
        return other.expand_dims(missing).transpose(*self.order, *extra).data


def segment_labelled(
    images: Any, channel_axis: Any, roi: Any, segment: Callable[..., Segmentation], volume: bool
) -> "LabelledSegmentation":
    """`segment(pixels, channel_axis, roi)` takes the NumPy or Dask array within."""
    channel = channel_dim(images, channel_axis, volume)
    layout = Layout(images, channel, volume)
    pixels = images.transpose(*layout.order, ...).data
    roi = None if roi is None else layout.arranged(roi, "roi")
    # rioxarray leaves a map's no-data in the pixels, unless it is asked to mask them.
    no_data = images.attrs.get("_FillValue", images.attrs.get("nodata"))
    if no_data is not None and no_data == no_data:
        valid = are_data(pixels, no_data) if channel is None else are_data(pixels, no_data).any(-1)
        roi = valid if roi is None else valid & (abs(roi) > 0)
    return LabelledSegmentation(segment(pixels, None if channel is None else -1, roi), layout)


class LabelledSegmentation(Delegating):
    """The result for a DataArray. Its arrays are DataArrays, but the figures of a single image are plain."""

    def __init__(self, inner: Segmentation, layout: Layout) -> None:
        self.inner, self.layout = inner, layout

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.layout.sizes.values())

    @property
    def channel(self) -> str:
        return self.inner.channel

    @cached_property
    def mask(self) -> Any:  # type: ignore[override]
        return self.layout.wrap(self.inner.mask, "mask")

    @cached_property
    def labels(self) -> Any:  # type: ignore[override]
        return self.layout.wrap(self.inner.labels, "labels")

    def bands(self) -> Iterator[Band]:
        if self.layout.order == self.layout.dims:
            return self.inner.bands()
        return iter([(0, np.asarray(self.labels), np.asarray(self.mask))])

    def memberships(self) -> Any:
        shares = np.moveaxis(self.inner.memberships(), self._n_leading, -1)
        return self.layout.wrap(shares, "memberships", ("cluster",))

    def quantized(self) -> Any:
        channel = self.layout.channel
        return self.layout.wrap(self.inner.quantized(), "quantized", () if channel is None else (channel,))

    def overlay(self) -> Any:
        return self.layout.wrap(self.inner.overlay(), "overlay", ("rgb",))

    def cutout(self) -> Any:
        return self.layout.wrap(self.inner.cutout(), "cutout", ("rgba",))

    def then(self, change: Callable[[Any], Segmentation], volume: bool) -> Segmentation:
        self.check_stacks(volume)
        return LabelledSegmentation(change(self.inner), self.layout)

    def derive(self, make: Callable[[Any], Any], dtype: Any, volume: bool) -> Any:
        self.check_stacks(volume)
        return self.layout.wrap(make(self.inner), "objects")

    def check_stacks(self, volume: bool) -> None:
        """Refuse to take another dimension for the depth than the one that is named so."""
        if volume and (order := image_order(self.layout.dims, True)) != self.layout.order:
            raise ValueError(f"volume=True needs a result of volume=True, or of images in the order {order}")

    def __len__(self) -> int:
        return len(self.inner)

    def __getitem__(self, i: int) -> Segmentation:
        return self._image(self.inner[i], operator.index(i))

    def __iter__(self) -> Iterator[Segmentation]:
        return (self._image(one, i) for i, one in enumerate(self.inner))

    def __repr__(self) -> str:
        return f"{repr(self.inner)[:-1]}, over {', '.join(map(str, self.layout.order))}>"

    def _repr_png_(self) -> bytes | None:
        return self.inner._repr_png_()

    def _image(self, inner: Segmentation, i: int) -> Segmentation:
        layout = self.layout
        whole = layout.wrap(np.broadcast_to(False, self.inner.shape), "mask")
        one = Layout(whole.isel({layout.order[0]: i}), None, False)
        one.channel, one.order = layout.channel, layout.order[1:]
        return LabelledSegmentation(inner, one)

    @property
    def _n_leading(self) -> int:
        return np.ndim(self.inner.k)

    def _figure(self, name: str) -> Any:
        values = getattr(self.inner, name)
        if values is None or not self._n_leading:
            return values
        return self.layout.wrap_figure(values, name, self._n_leading)
