"""coco.json. An input's annotations wait in its journal entry, and the file is streamed from the journal."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

from ...operations.regions.contours import Objects
from ..outputs import packing
from ..outputs.journal import Entry, Row
from . import COCO_FILE

_COLUMNS = ("plane", "class", "label", "area", "x", "y", "width", "height", "counts")
_MAX_PIXELS = (1 << 31) - 1  # pycocotools reads run lengths as 32-bit integers.


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape[-2:]) > _MAX_PIXELS:
        raise ValueError(f"--save coco holds planes of up to {_MAX_PIXELS:,} pixels; use --save polygons")


def block(objects: Objects, plane: int, class_id: int) -> Row:
    """The objects' annotations, for the journal. No run length is written with a comma."""
    line = b"%d,%d," % (plane, class_id + 1) + b"%d," * 6 + b"%b"
    numbers = (each.tolist() for each in (objects.labels, objects.areas, *objects.boxes()))
    rows = zip(*numbers, objects.run_lengths(), strict=True)
    return packing.pack_lines(b"\n".join([line % row for row in rows]), _COLUMNS)


def document(
    entries: Callable[[], Iterable[Entry]], files_of: Callable[[Entry], Sequence[str]], classes: Sequence[str]
) -> Iterator[bytes]:
    """Yield the file in pieces. `files_of` names an entry's input, or its file for each plane."""
    used: set[bytes] = set()
    yield b'{"info":{"description":"Masks made by gpuseg"},"licenses":[],\n"images":['
    yield from _with_commas(_images(entries(), files_of))
    yield b'\n],\n"annotations":['
    yield from _with_commas(_annotations(entries(), used))
    categories = [{"id": i, "name": classes[i - 1]} for i in sorted(map(int, used)) or [1]]
    yield b'\n],\n"categories":%b}\n' % json.dumps(categories).encode()


def _with_commas(items: Iterable[bytes]) -> Iterator[bytes]:
    return (b",\n" + item if i else b"\n" + item for i, item in enumerate(items))


def _images(entries: Iterable[Entry], files_of: Callable[[Entry], Sequence[str]]) -> Iterator[bytes]:
    ids = count(1)
    for entry in entries:
        row, names = entry.row, files_of(entry)
        for plane in range(row["planes"]):
            image = {"id": next(ids), "file_name": names[plane % len(names)]}
            image |= {"width": row["width"], "height": row["height"]}
            if row["planes"] > 1:
                image["plane"] = plane
            if row.get("exif_orientation", 1) != 1:
                image["exif_orientation"] = row["exif_orientation"]
            # The file is all ASCII, since pycocotools opens it in the system's encoding. Escapes also carry
            # the bytes of a name that is not UTF-8.
            yield json.dumps(image).encode()


def _annotations(entries: Iterable[Entry], used: set[bytes]) -> Iterator[bytes]:
    """Each item is the annotations of one block. Their category ids are added to `used`."""
    first_image, ids = 1, count(1)
    for entry in entries:
        for stored in entry.tables[COCO_FILE]:
            lines = packing.unpacked(stored).replace(b"\\", b"\\\\").split(b"\n")
            plane, category, _ = lines[0].split(b",", 2)
            used.add(category)
            template = (
                b'{"id":%%d,"image_id":%d,"category_id":%b,"label":%%b,"area":%%b,"bbox":[%%b,%%b,%%b,%%b],'
                b'"iscrowd":0,"segmentation":{"size":[%d,%d],"counts":"%%b"}}'
            ) % (first_image + int(plane), category, entry.row["height"], entry.row["width"])
            yield b",\n".join([template % (next(ids), *line.split(b",")[2:]) for line in lines])
        first_image += entry.row["planes"]
