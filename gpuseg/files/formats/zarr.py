"""Read a Zarr folder: an array, the full resolution of an OME-Zarr image, or the only member of a group."""

from typing import Any

from ...picture import Picture
from .. import arrays, demand
from ..errors import ReadError
from ..open_file import OpenFile

_AXES = {"y": "Y", "x": "X", "c": "C", "channel": "C", "band": "C"}


def read(source: OpenFile) -> Picture:
    try:
        import zarr
    except ImportError:
        raise ReadError("Zarr needs an extra: pip install 'gpuseg[zarr]'") from None
    array, names = _find_image(zarr.open(zarr.storage.LocalStore(source.path, read_only=True), mode="r"))
    axes = arrays.guess_axes(array.shape, array.dtype, "Zarr")
    named = "".join(_AXES.get(str(name).lower(), "Q") for name in names)
    if len(named) == array.ndim and named.count("Y") == named.count("X") == 1:
        axes = named
    frames, height, width, channels = arrays.nhwc_shape(array.shape, axes)
    chunk = arrays.nhwc_shape(array.chunks, axes)
    if demand.is_wanted(source, frames, height, width, channels):
        return arrays.open_on_demand(source, "Zarr", array, axes, chunk[:3])
    source.check_size(height, width, frames, channels, pixels_per_byte=demand.PIXELS_PER_BYTE)
    return arrays.array_to_picture(arrays.to_nhwc(array[...], axes), axes)


def _find_image(node: Any) -> tuple[Any, Any]:
    """The image array in a Zarr array or group, and the names of its axes."""
    attributes = node.attrs.asdict()
    if hasattr(node, "shape"):
        return node, getattr(node.metadata, "dimension_names", 0) or attributes.get("_ARRAY_DIMENSIONS", ())
    if scales := attributes.get("ome", attributes).get("multiscales"):
        names = [axis["name"] if isinstance(axis, dict) else axis for axis in scales[0].get("axes", "tczyx")]
        # The OME-Zarr standard lists the highest resolution first.
        return node[scales[0]["datasets"][0]["path"]], names
    # Besides the image, a group may hold bioformats2raw's metadata ("OME") or xarray's 1-D coordinates.
    members = {name: each for name, each in node.members() if name != "OME" and getattr(each, "ndim", 2) > 1}
    if len(members) != 1:
        names = sorted(members)[:5]
        raise ReadError(f"a Zarr group of {len(members)} members {names}: give the folder of one image")
    return _find_image(*members.values())
