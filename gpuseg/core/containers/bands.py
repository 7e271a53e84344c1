"""What a DataArray says of its values: the names of its bands, and which pixels are missing."""

import operator
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from ...channels import RGB
from ...picture import Picture, are_data
from ..channel_axes import CHANNEL_NAMES

# Under this key, `with_bands_chosen` notes the dimension of the bands, and a picture of one pixel like them.
CHOSEN = "_gpuseg_chosen"
RGBA = (*RGB, "alpha")
_NO_DATA_KEYS = ("_FillValue", "missing_value", "nodata")


def names_along(array: Any, dim: Hashable | None) -> tuple[str, ...]:
    """The labels of a dimension, if they are text. Numbers there are not names."""
    if dim not in array.coords or array.sizes[dim] < 2:
        return ()
    labels = [each.decode() if isinstance(each, bytes) else each for each in array[dim].values.tolist()]
    if not all(isinstance(each, str) for each in labels):
        return ()
    for colours in (RGB, RGBA):
        for spelling in (colours, [colour[0] for colour in colours]):
            if sorted(map(str.lower, labels)) == sorted(spelling):
                return tuple(colours[spelling.index(each.lower())] for each in labels)
    return tuple(labels)


def named_dim(array: Any) -> Hashable | None:
    """The dimension of named bands. Red, green and blue are bands whatever theirs is called."""
    for dim in array.dims if array.ndim > 2 else ():
        names = names_along(array, dim)
        if names and (str(dim).lower().removesuffix("s") in CHANNEL_NAMES or set(RGB) <= set(names)):
            return dim
    return None


def no_data_values(array: Any) -> list[Any]:
    """rioxarray leaves a map's no-data in the pixels, unless it is asked to mask them."""
    stated = (array.attrs[key] for key in _NO_DATA_KEYS if array.attrs.get(key) is not None)
    return [value for each in stated for value in np.ravel(each).astype(float).tolist() if value == value]


def validity(pixels: Any, no_data: list[Any], has_channels: bool) -> Any:
    """Where some channel, along the last axis, has none of these values. None if there are no such values."""
    if not no_data:
        return None
    valid = reduce(operator.and_, (are_data(pixels, value) for value in no_data))
    return valid.any(-1) if has_channels else valid


def with_bands_chosen(array: Any, dim: Hashable | None, choose: Callable[[Picture], Picture]) -> Any:
    """With the bands that `choose` would take from a file that has the same names."""
    if CHOSEN in array.attrs or not (names := names_along(array, dim)):
        return array
    if set(names) in ({*RGB}, {*RGBA}) and len({*names}) == len(names):
        order = [names.index(colour) for colour in RGBA[: len(names)]]
        array = array if order == sorted(order) else array.isel({dim: order})
        if len(names) == 4:
            return array
        names = ()
    count = array.sizes[dim]
    try:
        like = choose(Picture(np.ones((1, 1, count), array.dtype), -1, channel_names=names or None))
    except ValueError as error:
        raise ValueError(f"{error}; of a DataArray, take bands with sel({dim}=...)") from None
    if like.chosen and like.chosen.use == "index":
        array, no_data = array.transpose(..., dim), next(iter(no_data_values(array)), None)
        index = Picture(array.values, -1, no_data=no_data).taking(like.chosen).pixels
        array = array.isel({dim: [0]}).copy(data=index[..., None])
        array.attrs = {key: value for key, value in array.attrs.items() if key not in _NO_DATA_KEYS}
    elif like.chosen and like.chosen.positions != tuple(range(count)):
        array = array.isel({dim: list(like.chosen.positions)})
    if like.channel_axis is None:
        array, dim = array.isel({dim: 0}, drop=True), None
    return array.assign_attrs({CHOSEN: (dim, replace(like, valid=None))})


def as_picture(array: Any) -> Any:
    """The `Picture` of an array with named bands. Any other array is returned as it is."""
    if (dim := named_dim(array)) is None:
        return array
    pixels, names = array.transpose(..., dim).values, names_along(array, dim)
    valid = validity(pixels, no_data_values(array), True)
    picture = partial(Picture, channel_axis=-1, no_data=next(iter(no_data_values(array)), None))
    if sorted(names) == sorted(RGBA):
        opaque = pixels[..., names.index("alpha")] != 0
        valid = opaque if valid is None else valid & opaque
    if sorted(names) in (sorted(RGB), sorted(RGBA)):
        return picture(pixels[..., [*map(names.index, RGB)]], valid=valid)
    return picture(pixels, valid=valid, channel_names=names)
