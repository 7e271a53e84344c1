"""Read the XML of an OME-TIFF: its channel names and scale, and which planes are in this file."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..units import Scale, pixel_size_of, to_millimetres


def read(file: Any, page: Any) -> tuple[Sequence[str | None] | None, Scale]:
    """A file may hold several images of the page's size. Only what they agree on holds for their stack."""
    from xml.etree import ElementTree

    images = [
        pixels
        for pixels in ElementTree.fromstring(file.ome_metadata).iterfind("{*}Image/{*}Pixels")
        if (int(pixels.attrib["SizeY"]), int(pixels.attrib["SizeX"])) == (page.imagelength, page.imagewidth)
    ]
    names = _agreed(
        tuple(each.get("Name", "").strip() or each.get("Fluor") for each in pixels.iterfind("{*}Channel"))
        for pixels in images
    )
    z, y, x = (
        _agreed(to_millimetres(pixels.get(key), pixels.get(f"{key}Unit", "um")) for pixels in images)
        for key in ("PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX")
    )
    return names, (pixel_size_of(y, x), z)


def _agreed(values: Iterable[Any]) -> Any:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def own_part(xml: str, n_pages: int) -> str | None:
    """The XML of a set of files, cut down to the file that holds it. None if that file is in no set.

    Each file of a set describes all of them, and may hold one position, one time or one channel.
    """
    if len(set(re.findall(r"urn:uuid:[\w-]+", xml))) < 2:
        return None
    from xml.etree import ElementTree

    root = ElementTree.fromstring(xml)
    own = root.get("UUID")
    if not own or all(each.text == own for each in root.iterfind(".//{*}TiffData/{*}UUID")):
        return None
    for image in root.findall("{*}Image"):
        if not _keep_own_planes(image.find("{*}Pixels"), own, n_pages):
            root.remove(image)
    # tifffile knows OME-XML by a closing tag without a prefix.
    root.tag = "OME"
    return ElementTree.tostring(root, "unicode")


def _keep_own_planes(pixels: Any, own: str, n_pages: int) -> bool:
    """Cut a Pixels element down to the planes in the file whose UUID is `own`. Return whether any are."""
    axes, channels = pixels.get("DimensionOrder")[:1:-1], pixels.findall("{*}Channel")
    samples = int(channels[0].get("SamplesPerPixel", 1)) if channels else 1
    step = {"Z": 1, "T": 1, "C": samples}  # SizeC counts the samples, and FirstC the channels.
    shape = [int(pixels.get(f"Size{axis}")) // step[axis] for axis in axes]
    pages: dict[int, int] = {}  # by the index of their plane
    for data in pixels.findall("{*}TiffData"):
        pixels.remove(data)
        if data.findtext("{*}UUID", own) == own:
            first = int(np.ravel_multi_index([int(data.get(f"First{axis}", 0)) for axis in axes], shape))
            count = min(int(data.get("PlaneCount", 1 if "IFD" in data.attrib else n_pages)), n_pages)
            pages |= {first + i: int(data.get("IFD", 0)) + i for i in range(count)}
    if not pages:
        return False
    kept = dict(zip(axes, map(np.unique, np.unravel_index(list(pages), shape)), strict=True))
    if math.prod(map(len, kept.values())) != len(pages):
        raise ValueError("the planes do not fill a grid")
    for axis, indices in kept.items():
        pixels.set(f"Size{axis}", str(len(indices) * step[axis]))
    for index, channel in enumerate(channels):
        if index not in kept["C"]:
            pixels.remove(channel)
    for plane, position in zip(sorted(pages), np.ndindex(*map(len, kept.values())), strict=True):
        first_of = {f"First{axis}": str(at) for axis, at in zip(axes, position, strict=True)}
        pixels.append(pixels.makeelement("TiffData", {"IFD": str(pages[plane]), **first_of}))
    return True
