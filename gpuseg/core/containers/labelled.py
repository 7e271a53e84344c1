"""Segment an xarray DataArray. Its dimensions' names decide the axes, and results keep its coordinates."""

import operator
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ...picture import Picture
from ..caching import cached_property
from ..channel_axes import CHANNEL_NAMES, OTHER_NAMES, find_channel_axis
from ..result import Segmentation
from ..solution import Band
from . import Delegating, bands, is_xarray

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
    if bands.CHOSEN in images.attrs:
        return images.attrs[bands.CHOSEN][0]
    if channel_axis == "auto":
        if (dim := bands.named_dim(images)) is not None:
            return dim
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
        self.band_labels = {channel: array[channel].values} if channel in array.coords else {}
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


def choose_bands(images: Any, channel_axis: Any, choose: Callable[[Picture], Picture], volume: bool) -> Any:
    return bands.with_bands_chosen(images, channel_dim(images, channel_axis, volume), choose)


def segment_labelled(
    images: Any,
    channel_axis: Any,
    roi: Any,
    segment: Callable[..., Segmentation],
    volume: bool,
    choose: Callable[[Picture], Picture],
) -> "LabelledSegmentation":
    """`segment(pixels, channel_axis, roi, like=)` takes the NumPy or Dask array within."""
    images = choose_bands(images, channel_axis, choose, volume)
    channel = channel_dim(images, channel_axis, volume)
    layout = Layout(images, channel, volume)
    pixels = images.transpose(*layout.order, ...).data
    roi = None if roi is None else layout.arranged(roi, "roi")
    if (valid := bands.validity(pixels, bands.no_data_values(images), channel is not None)) is not None:
        roi = valid if roi is None else valid & (abs(roi) > 0)
    _, like = images.attrs.get(bands.CHOSEN, (None, None))
    return LabelledSegmentation(segment(pixels, None if channel is None else -1, roi, like=like), layout)


def filter_labelled(images: Any, channel_axis: Any, filter_picture: Callable[[Picture], Picture]) -> Any:
    """The filtered array, which keeps its coordinates, its attributes and its missing pixels."""
    channel = channel_dim(images, channel_axis, False)
    array = images.transpose(*Layout(images, channel, False).order, ...)
    pixels, no_data, names = array.values, bands.no_data_values(array), bands.names_along(array, channel)
    picture = Picture(pixels, None if channel is None else -1)
    valid = bands.validity(pixels, no_data, channel is not None)
    if channel is not None and pixels.shape[-1] == 4 and (not names or sorted(names) == sorted(bands.RGBA)):
        alpha = names.index("alpha") if names else 3
        valid = (pixels[..., alpha] != 0) & (True if valid is None else valid)
        colours = filter_picture(Picture(np.delete(pixels, alpha, -1), -1, valid)).pixels
        out = np.insert(colours, alpha, pixels[..., alpha], -1)
    else:
        out = filter_picture(replace(picture, valid=valid)).pixels
    # A valid pixel must not come to look missing, as the darkest would after a stretch if no-data is 0.
    for value in no_data:
        lost = valid & ~bands.validity(out, [value], channel is not None)
        if out.dtype.kind == "f":
            out[lost] = np.nextafter(out[lost], 0.5)
        elif lost.any():
            out[lost] = value + (1 if value < np.iinfo(out.dtype).max else -1)
    return array.copy(deep=False, data=out).transpose(*images.dims)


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
        array = self.layout.wrap(self.inner.quantized(), "quantized", () if channel is None else (channel,))
        return array.assign_coords(self.layout.band_labels)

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
        one.channel, one.band_labels, one.order = layout.channel, layout.band_labels, layout.order[1:]
        return LabelledSegmentation(inner, one)

    @property
    def _n_leading(self) -> int:
        return np.ndim(self.inner.k)

    def _figure(self, name: str) -> Any:
        values = getattr(self.inner, name)
        if values is None or not self._n_leading:
            return values
        return self.layout.wrap_figure(values, name, self._n_leading)
