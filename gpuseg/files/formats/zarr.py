"""Read a Zarr folder: an array, the full resolution of an OME-Zarr image, or the only member of a group."""

import math
from contextlib import suppress
from typing import Any

from ...picture import Picture
from .. import arrays, demand
from ..errors import ReadError
from ..open_file import OpenFile
from ..units import pixel_size_of, to_millimetres

_AXES = {"t": "T", "time": "T", "z": "Z", "y": "Y", "x": "X", "c": "C", "channel": "C", "band": "C"}
# What damaged metadata raises. The pixels can be read without it.
_DAMAGE = (AttributeError, LookupError, TypeError, ValueError)


def read(source: OpenFile) -> Picture:
    try:
        import zarr
    except ImportError:
        raise ReadError("Zarr needs an extra: pip install 'gpuseg[zarr]'") from None
    root = zarr.open(zarr.storage.LocalStore(source.path, read_only=True), mode="r")
    array, axes, metadata = _find_image(root)
    is_named = len(axes) == array.ndim and axes.count("Y") == axes.count("X") == 1
    if not (is_named and array.dtype.kind in "buif"):  # The guess refuses a type that is no image's.
        axes, metadata = arrays.guess_axes(array.shape, array.dtype, "Zarr"), {}
    metadata["depth"] = arrays.depth_of(array.shape, axes)
    frames, height, width, channels = arrays.nhwc_shape(array.shape, axes)
    chunk = arrays.nhwc_shape(array.chunks, axes)
    if demand.is_wanted(source, frames, height, width, channels):
        return arrays.open_on_demand(source, "Zarr", array, axes, chunk[:3], **metadata)
    source.check_size(height, width, frames, channels, pixels_per_byte=demand.PIXELS_PER_BYTE)
    return arrays.array_to_picture(arrays.to_nhwc(array[...], axes), axes, **metadata)


def _find_image(node: Any, parent: Any = None) -> tuple[Any, str, dict[str, Any]]:
    """The image array in a Zarr array or group, its axes as far as they are named, and its metadata."""
    attributes = node.attrs.asdict()
    if hasattr(node, "shape"):
        names = getattr(node.metadata, "dimension_names", ()) or attributes.get("_ARRAY_DIMENSIONS", ())
        axes = "".join(map(_letter, names))
        has_coordinates = parent is not None and "C" in axes
        return node, axes, _read_xarray(parent, names[axes.index("C")]) if has_coordinates else {}
    if (ome := attributes.get("ome", attributes)).get("multiscales"):
        image = ome["multiscales"][0]
        axes = "".join(map(_letter, image.get("axes", "tczyx")))
        # The OME-Zarr standard lists the highest resolution first.
        return node[image["datasets"][0]["path"]], axes, _read_ome(image, ome.get("omero"), axes)
    # Besides the image, a group may hold bioformats2raw's metadata ("OME") or xarray's 1-D coordinates.
    members = {name: each for name, each in node.members() if name != "OME" and getattr(each, "ndim", 2) > 1}
    if len(members) != 1:
        names = sorted(members)[:5]
        raise ReadError(f"a Zarr group of {len(members)} members {names}: give the folder of one image")
    return _find_image(next(iter(members.values())), node)


def _letter(axis: Any) -> str:
    """The letter of an axis, which is a name or one of OME-Zarr's objects."""
    words = (axis.get("type"), axis.get("name")) if isinstance(axis, dict) else (axis,)
    return next((_AXES[word] for word in (str(each).lower() for each in words) if word in _AXES), "Q")


def _read_ome(image: dict[str, Any], omero: Any, axes: str) -> dict[str, Any]:
    """The channel names and the scale of an OME-Zarr image, as keywords for `to_picture`."""
    metadata: dict[str, Any] = {}
    with suppress(*_DAMAGE):
        metadata["channel_names"] = [channel.get("label") for channel in omero["channels"]]
    with suppress(*_DAMAGE):
        # The transformations of the whole pyramid apply after those of the level.
        steps = [
            step
            for each in (image["datasets"][0], image)
            for step in each.get("coordinateTransformations") or ()
        ]
        scales = [step["scale"] for step in steps if step["type"] == "scale"]
        sizes = {
            letter: to_millimetres(math.prod(factors), axis.get("unit"))
            for letter, axis, factors in zip(axes, image["axes"], zip(*scales, strict=True), strict=True)
        }
        metadata |= {"pixel_size": pixel_size_of(sizes["Y"], sizes["X"]), "plane_spacing": sizes.get("Z")}
    return metadata


def _read_xarray(group: Any, dimension: str) -> dict[str, Any]:
    """xarray keeps the labels along a dimension in an array of its name. Numbers there are not names."""
    with suppress(*_DAMAGE):
        if (labels := group[dimension]).dtype.kind in "OSTU":
            names = labels[...].tolist()
            return {"channel_names": [name.decode() if isinstance(name, bytes) else name for name in names]}
    return {}
