"""Read Leica LIF, whose description and memory blocks liffile finds.

An image's description gives the bytes between neighbours along each axis, and the planes are read by those.
liffile's own list of images drops those that share a name, and it does not stitch tile scans.
"""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from ...picture import Picture
from ..arrays import read_bytes
from ..errors import truncated, unsupported
from ..open_file import OpenFile
from ..scenes import Box, Scene, Window, covered, import_library, open_scenes, overlaps
from ..units import to_millimetres

_X, _Y, _Z, _T, _POSITION = 1, 2, 3, 4, 10  # These are values of DimID.
_DESCRIPTION = "Data/Image/ImageDescription"
_TILES = "Data/Image/Attachment[@Name='TileScanInfo']"


class _Axis(NamedTuple):
    size: int = 1
    stride: int = 0  # in bytes
    step: float | None = None  # in millimetres


def read(source: OpenFile) -> Picture:
    with import_library("liffile", "LIF").LifFile(source.path) as file:
        if file.type.name != "LIF":
            raise unsupported("LIF", f"a {file.type.name} file; save the project as one .lif")
        images, blocks = list(_images(file.xml_element)), file.memory_blocks
    images = [each for each in images if not _is_superseded(each, images)] or images
    return open_scenes(source, "LIF", [_scene(source, each, blocks) for each in images])


def _images(parent: Element) -> Iterator[Element]:
    """The images in a project's folders. What lies below an image was computed from it, and is left out."""
    for element in (*parent.findall("Element"), *parent.findall("Children/Element")):
        memory = element.find("Memory")
        # Logs, such as that of the incubator, are stored as images without an X axis.
        if memory is not None and int(memory.get("Size", 1)) and _X in _axes(element):
            yield element
        else:
            yield from _images(element)


def _is_superseded(image: Element, images: list[Element]) -> bool:
    """Whether this is a preview, or a tile scan of which the file holds a merged image too."""
    name = image.get("Name", "")
    if _POSITION in _axes(image):
        merged = re.compile(rf"{re.escape(name)}[ _]Merg(ed|ing)[ _\d]*")
        return any(merged.fullmatch(other.get("Name", "")) for other in images)
    return bool(re.fullmatch(r"Preview[ _]?\d*", name))


def _axes(image: Element) -> dict[int, _Axis]:
    """The axes that have more than one element, by their DimID."""
    axes = {}
    for axis in image.iterfind(f"{_DESCRIPTION}/Dimensions/DimensionDescription"):
        if (size := int(axis.attrib["NumberOfElements"])) > 1:
            if (number := int(axis.attrib["DimID"])) in axes:
                raise unsupported("LIF", f"{image.get('Name')} has the axis {number} twice")
            # The length runs from the centre of the first element to that of the last.
            step = to_millimetres(abs(float(axis.get("Length", 0))) / (size - 1), axis.get("Unit"))
            axes[number] = _Axis(size, int(axis.attrib["BytesInc"]), step)
    return axes


def _scene(source: OpenFile, image: Element, blocks: dict[str, Any]) -> Scene:
    name, axes, path = image.get("Name", ""), _axes(image), source.path
    channels = image.findall(f"{_DESCRIPTION}/Channels/ChannelDescription")
    # The tags 1, 2 and 3 mark the red, green and blue of a colour camera, which are often stored backwards.
    rgb = sorted(each.get("ChannelTag", "") for each in channels) == ["1", "2", "3"]
    channels.sort(key=lambda each: int(each.attrib["ChannelTag" if rgb else "BytesInc"]))
    offsets, dtypes = [int(each.attrib["BytesInc"]) for each in channels], list(map(_sample_type, channels))

    block = blocks.get(image.findall("Memory")[0].get("MemoryBlockID", ""))
    needed = sum((axis.size - 1) * axis.stride for axis in axes.values()) + max(offsets) + dtypes[-1].itemsize
    if block is None or block.size < needed or block.offset + block.size > source.size:
        raise truncated(f"the LIF file lacks pixels of {name}")

    # The rows of an XZ or XT scan lie along Z or T.
    x, y = axes.pop(_X), axes.pop(next((n for n in (_Y, _Z, _T) if n in axes), _Y), _Axis())
    if y.size > 1 and y.stride < x.stride:
        raise unsupported("LIF", f"{name} is stored column by column")
    tiles = _mosaic(image, axes.get(_POSITION, _Axis()).size, y, x)
    tile_stride = axes.pop(_POSITION).stride if len(tiles) > 1 else 0
    z, t = axes.pop(_Z, _Axis()), axes.pop(_T, _Axis())
    planes = [*(axes[n] for n in sorted(axes, reverse=True)), t, z]

    def read_plane(plane: int, window: Window, out: np.ndarray) -> np.ndarray | None:
        position = np.unravel_index(plane, [axis.size for axis in planes])
        origin = block.offset + sum(int(i) * axis.stride for i, axis in zip(position, planes, strict=True))
        for tile, part, (rows, columns) in overlaps(tiles, window):
            start = origin + tile * tile_stride + rows.start * y.stride + columns.start * x.stride
            height, width = out[part].shape[:2]
            for c, (offset, dtype) in enumerate(zip(offsets, dtypes, strict=True)):
                size = (height - 1) * y.stride + (width - 1) * x.stride + dtype.itemsize
                data = read_bytes(path, start + offset, size)
                out[part][..., c] = np.ndarray((height, width), dtype, data, strides=(y.stride, x.stride))
        return covered(tiles, window) if len(tiles) > 1 else None

    height, width = max(top for top, *_ in tiles) + y.size, max(left for _, left, *_ in tiles) + x.size
    return Scene(
        name=name,
        shape=(math.prod(axis.size for axis in planes[:-1]), z.size, height, width),
        dtype=np.result_type(*dtypes, np.float32 if dtypes[0].kind == "f" else np.uint8),
        channel_names=tuple(map(_channel_name, channels)),
        rgb=rgb,
        bits=max(int(each.attrib["Resolution"]) for each in channels),
        pixel_size=(y.step, x.step),
        plane_spacing=z.step,
        read=read_plane,
        has_gaps=len(tiles) > 1,
    )


def _sample_type(channel: Element) -> np.dtype[Any]:
    size = np.min_scalar_type(2 ** min(int(channel.attrib["Resolution"]), 64) - 1).itemsize
    return np.dtype(f"<{'f' if channel.get('DataType') == '1' else 'u'}{size}")


def _channel_name(channel: Element) -> str | None:
    """The name of a channel's dye, or else the colour in which LAS X shows it."""
    dye = channel.findtext("ChannelProperty[Key='DyeName']/Value", "")
    return dye.removeprefix("Leica/") or channel.get("LUTName")


def _mosaic(image: Element, count: int, y: _Axis, x: _Axis) -> list[Box]:
    """The places of the `count` tiles of a tile scan. Any other image is a single tile.

    A list of separate positions is stored as a tile scan is. They differ in that each tile touches another.
    """
    scan, single = image.find(_TILES), [(0, 0, y.size, x.size)]
    if count == 1 or scan is None or len(tiles := scan.findall("Tile")) != count or not (y.step and x.step):
        return single
    stage = np.array([[float(tile.get(key, 0)) for key in ("PosY", "PosX")] for tile in tiles]) * 1000
    # The stage's axes are turned into the image's as Bio-Formats does: first swapped, and then flipped.
    if scan.get("SwapXY") == "1":
        stage = stage[:, ::-1]
    stage = stage * [-1 if scan.get(key) == "1" else 1 for key in ("FlipY", "FlipX")]
    places = np.rint((stage - stage.min(0)) / (y.step, x.step)).astype(int)
    for place in places:
        # The distance to each tile is 1 if the two abut, and 0 if a position was imaged twice.
        nearest = np.sort((np.abs(places - place) / (y.size, x.size)).max(1))[1]
        if not 0.25 < nearest < 1.02:
            return single
    return [(top, left, y.size, x.size) for top, left in places.tolist()]
