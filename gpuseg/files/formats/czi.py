"""Read Zeiss CZI with pylibCZIrw, which stitches the tiles of a mosaic.

Only the tiles at full resolution count. Previews and slide labels are attachments, which are never opened.
"""

import math
from collections import defaultdict
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...picture import Picture
from ..errors import unsupported
from ..open_file import OpenFile
from ..scenes import Box, Scene, Window, covered, import_library, open_scenes, sample_names
from ..units import to_millimetres

# The axes that count planes, slowest first: block, view, illumination, rotation, phase, time and depth.
_AXES = "BVIRHTZ"
_PIXEL_TYPES = {
    "Gray8": ("u1", 1),
    "Gray16": ("u2", 1),
    "Gray32Float": ("f4", 1),
    "Bgr24": ("u1", 3),
    "Bgr48": ("u2", 3),
    "Bgr96Float": ("f4", 3),
}
Tiles = dict[tuple[int, ...], dict[int, list[Box]]]  # by the position along `_AXES`, and then by channel


def read(source: OpenFile) -> Picture:
    # The reader closes its file when the last function that reads from it is gone.
    reader = import_library("pylibCZIrw.czi", "CZI").CziReader(source.path)
    scenes: dict[int | None, Tiles] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    pixel_types: dict[int, str] = {}
    scaled = set()

    def add_tile(_: int, tile: Any) -> bool:
        box, at = tile.logicalRect, tile.coordinate.to_dict()
        if (box.w, box.h) != (tile.physicalSize.w, tile.physicalSize.h):
            scaled.add(at.get("C", 0))
        else:
            plane = tuple(at.get(axis, 0) for axis in _AXES)
            scenes[at.get("S")][plane][at.get("C", 0)].append((box.y, box.x, box.h, box.w))
            pixel_types[at.get("C", 0)] = tile.pixelType.name
        return True

    reader.enumerate_subblocks(add_tile)
    if scaled - pixel_types.keys():
        raise unsupported("CZI", "a channel is stored at another resolution; export it as OME-TIFF")
    if unknown := set(pixel_types.values()) - _PIXEL_TYPES.keys():
        raise unsupported("CZI", f"pixels of type {min(unknown)}")
    metadata = ElementTree.fromstring(reader.raw_metadata)
    found = [
        _scene(reader, metadata, n, scenes[n], pixel_types) for n in sorted(scenes, key=lambda n: n or 0)
    ]
    return open_scenes(source, "CZI", found)


def _scene(
    reader: Any, metadata: ElementTree.Element, number: int | None, tiles: Tiles, pixel_types: dict[int, str]
) -> Scene:
    if any(len(channels) < len(pixel_types) for channels in tiles.values()):
        raise unsupported("CZI", "some planes lack a channel; export the channel that you need")
    boxes = np.array([box for plane in tiles.values() for channel in plane.values() for box in channel])
    top, left = boxes[:, :2].min(0).tolist()
    height, width = ((boxes[:, :2] + boxes[:, 2:]).max(0) - (top, left)).tolist()
    axes = [range(min(each), max(each) + 1) for each in zip(*tiles, strict=True)]
    counts = [len(axis) for axis in axes]
    is_whole = len(tiles) == math.prod(counts) and (boxes[:, 2:] == (height, width)).all()
    channels = {c: _PIXEL_TYPES[pixel_types[c]] for c in sorted(pixel_types)}

    def read_plane(plane: int, window: Window, out: np.ndarray) -> np.ndarray | None:
        at = tuple(axis[i] for axis, i in zip(axes, np.unravel_index(plane, counts), strict=True))
        if at not in tiles:  # The acquisition was stopped before this plane.
            return np.zeros(out.shape[:2], bool)
        y, x, first = top + window[0].start, left + window[1].start, 0
        for c, (_, samples) in channels.items():
            where = dict(zip(_AXES, at, strict=True), C=c)
            pixels = reader.read((x, y, out.shape[1], len(out)), where, number, pixel_type=pixel_types[c])
            for sample in range(samples):  # Colour is stored as blue, green, red.
                out[..., first + sample] = pixels[..., -1 - sample]
            first += samples
        if is_whole:
            return None
        window = slice(y, y + len(out)), slice(x, x + out.shape[1])
        layouts = {tuple(layout) for layout in tiles[at].values()}
        return np.logical_and.reduce([covered(layout, window) for layout in layouts])

    image = "Metadata/Information/Image"
    listed = metadata.findall(f"{image}/Dimensions/Channels/Channel")
    names = [each.get("Name") or each.findtext("Fluor") for each in listed]
    # A subset of a file may keep the numbers of its channels, and list only those that are left.
    by_number = dict(zip(channels, names, strict=True) if len(names) == len(channels) else enumerate(names))
    described = metadata.find(f"{image}/Dimensions/S/Scenes/Scene[@Index='{number}']")
    bits = [int(each.text or 0) for each in metadata.iterfind(f"{image}//ComponentBitCount")]
    return Scene(
        name=(described is not None and described.get("Name")) or f"scene {(number or 0) + 1}",
        shape=(math.prod(counts[:-1]), counts[-1], height, width),
        dtype=np.result_type(*(dtype for dtype, _ in channels.values())),
        channel_names=tuple(
            n for c, (_, size) in channels.items() for n in sample_names(by_number.get(c), size)
        ),
        rgb=[size for _, size in channels.values()] == [3],
        bits=max(bits, default=None),
        pixel_size=(_distance(metadata, "Y"), _distance(metadata, "X")),
        plane_spacing=_distance(metadata, "Z"),
        read=read_plane,
        has_gaps=not is_whole,
        tile_rows=int(boxes[:, 2].max()),
    )


def _distance(metadata: ElementTree.Element, axis: str) -> float | None:
    """The step along an axis, in millimetres. The file gives metres, and a step of 1 is no calibration."""
    step = to_millimetres(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value"), "m")
    return None if step == 1000 else step
