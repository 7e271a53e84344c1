"""Read a picture's dpi from the tags of TIFF and EXIF, and keep its dpi or scale in the chunks of a PNG."""

import struct
import zlib
from contextlib import suppress
from typing import Any

from ..picture import Picture
from .units import pixel_size_of, to_millimetres

Dpi = tuple[float, float]  # along x and y

METRE = 0.0254  # A density for each metre, times this, is one for each inch.
# Likewise for the values of TIFF's ResolutionUnit. With any other, the tags give only the aspect of a pixel.
TIFF_UNITS = {2: 1.0, 3: 2.54}
# The signature and the IHDR chunk of a PNG take so many bytes.
PNG_HEADER_BYTES = 33


def dpi_of(x: float, y: float, factor: float = 1.0) -> Dpi | None:
    """`Picture.dpi` from a file's two densities. Programs that know none write 0 or 1."""
    across, down = float(x) * factor, float(y) * factor
    return (_rounded(across), _rounded(down)) if 1.5 < across < 2e9 and 1.5 < down < 2e9 else None


def _rounded(dpi: float) -> float:
    """Whole pixels for each metre can only come near a whole dpi: 300 is stored as 299.9994."""
    return float(round(dpi)) if abs(dpi - round(dpi)) < METRE / 1.9 else dpi


def dpi_of_tags(tags: Any) -> Dpi | None:
    """From tifffile's tags of a page or of an EXIF block. Damaged ones give none."""
    with suppress(ArithmeticError, LookupError, TypeError, ValueError):
        across = tags.valueof("XResolution")
        (x, x_length), (y, y_length) = across, tags.valueof("YResolution", across)
        return dpi_of(x / x_length, y / y_length, TIFF_UNITS[tags.valueof("ResolutionUnit", 2)])
    return None


def dpi_of_planes(dpis: list[Dpi | None]) -> dict[str, Any]:
    """The fields of a `Picture` whose planes have these resolutions."""
    return {"dpi": dpis[0]} if len(set(dpis)) == 1 else {"dpi": None, "plane_dpis": tuple(dpis)}


def read_png_chunks(data: bytes) -> tuple[Dpi | None, tuple[float, float] | None]:
    """The dpi and the pixel size of a PNG. pHYs gives the size in print, and sCAL that of the subject."""
    at, dpi, size = PNG_HEADER_BYTES, None, None
    while (name := data[at + 4 : at + 8]) and name != b"IDAT":
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if name == b"pHYs" and data[at + 16 : end] == b"\x01":
            across, down = struct.unpack_from(">II", data, at + 8)
            dpi = dpi_of(across, down, METRE)
        elif name == b"sCAL" and data[at + 8 : at + 9] == b"\x01":
            x, _, y = data[at + 9 : end].partition(b"\0")
            size = pixel_size_of(to_millimetres(y, "m"), to_millimetres(x, "m"))
        at = end + 4
    return None if size else dpi, size


def png_chunks(like: Picture | None) -> bytes:
    """The chunks that give a PNG the scale of `like`, or else its dpi."""
    if like is None or not (like.pixel_size or like.dpi):
        return b""
    chunks, per_metre = b"", [each / METRE for each in like.dpi or ()]
    if like.pixel_size:
        metres = [size / 1000 for size in reversed(like.pixel_size)]
        chunks = png_chunk(b"sCAL", b"\x01%.15g\0%.15g" % tuple(metres))
        per_metre = [1 / size for size in metres]
    # pHYs holds whole numbers, so it is left out where they would be wrong by over 0.5%.
    if all(0 < round(each) < 2**31 and abs(round(each) - each) <= each / 200 for each in per_metre):
        chunks = png_chunk(b"pHYs", struct.pack(">IIB", *map(round, per_metre), 1)) + chunks
    return chunks


def png_chunk(name: bytes, body: bytes) -> bytes:
    return len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4)
