"""Read the scale and the channel names of a TIFF that ImageJ or Fiji saved."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tifffile import RESUNIT

from ..tiff_tags import IMAGEJ_VERSION
from ..units import Scale, pixel_size_of, to_millimetres

# Bio-Formats labels a plane with its position and the image's name: "c:2/3 z:1/40 - cells.czi #1".
_POSITION = re.compile(r"(?:[czt]:\d+/\d+[;, ]*)+(?:- )?")
# Other commands label a plane with the file that it came from, which is not the name of a channel.
_FILE_NAME = re.compile(r"\.(tiff?|png|jpe?g|czi|nd2|lif|lsm)\b", re.IGNORECASE)
# Bio-Formats also copies the microscope's list of channels into the Info property, under these keys.
_INFO_KEYS = ("Information|Image|Channel|Name", "ChannelName", "Name")


def read(file: Any, page: Any) -> tuple[Sequence[str | None], Scale]:
    metadata = file.imagej_metadata
    return _channel_names(metadata), (_pixel_size(metadata, page), _plane_spacing(metadata))


def _pixel_size(metadata: dict[str, Any], page: Any) -> tuple[float, float] | None:
    unit = metadata.get("unit")
    # The resolution is in pixels for each `unit`. This is the one exception that ImageJ makes.
    if unit == "um" and page.tags.valueof("ResolutionUnit") == RESUNIT.CENTIMETER:
        unit = "cm"
    sizes = []
    for tag, its_unit in ("YResolution", metadata.get("yunit", unit)), ("XResolution", unit):
        pixels, length = page.tags.valueof(tag, (0, 0))
        sizes.append(to_millimetres(pixels and length / pixels, its_unit))
    return pixel_size_of(*sizes)


def _plane_spacing(metadata: dict[str, Any]) -> float | None:
    # ImageJ leaves out a spacing of 1. In a file that a script wrote, a missing one is just not known.
    is_one = metadata.get("slices", 1) > 1 and metadata.get("ImageJ") not in (IMAGEJ_VERSION, "", None)
    spacing = str(metadata.get("spacing", int(is_one))).removeprefix("-")
    return to_millimetres(spacing, metadata.get("zunit", metadata.get("unit")))


def _channel_names(metadata: dict[str, Any]) -> list[str | None]:
    count = metadata.get("channels", 1)
    labels = metadata.get("Labels", [])
    # Lines after the first hold the metadata of the file that the plane came from.
    labels = [label.partition("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)]
    listed = _names_in_info(str(metadata.get("Info", "")))
    names: list[str | None] = []
    for channel in range(min(count, len(labels))):
        # Each plane has a label, and channels change fastest. Only a label that they share is the channel's.
        texts = {_POSITION.sub("", label, count=1) for label in labels[channel::count]}
        names.append(text if len(texts) == 1 and not _FILE_NAME.search(text := texts.pop()) else None)
    if any(map(_POSITION.match, labels[:count])) and len(set(names)) == 1:
        # The labels hold only the image's name. But they still tell which of the microscope's channels each
        # one was, after a user has split or rearranged them.
        places = [re.match(r"c:(\d+)/(\d+)", label) for label in labels[:count]]
        return [listed[int(at[1]) - 1] if at and int(at[2]) == len(listed) else None for at in places]
    return names if any(names) else [*listed]


def _names_in_info(info: str) -> list[str]:
    """The channels that the Info property lists, as Micro-Manager's JSON or as Bio-Formats' lines."""
    if found := re.search(r'"ChNames"\s*:\s*(?=\[)', info):
        with suppress(ValueError):
            return list(json.JSONDecoder().raw_decode(info, found.end())[0])
    for key in _INFO_KEYS:
        if lines := re.findall(rf"^ *{re.escape(key)} #(\d+) = (.*)$", info, re.MULTILINE):
            return [name for _, name in sorted(lines, key=lambda line: int(line[0]))]
    return []
