"""Read PNG. libdeflate inflates the usual kinds. libpng does the rest, and expands palettes and tRNS."""

import struct
from typing import Any

import imagecodecs
import numpy as np

from ...picture import Picture
from ..errors import truncated, unsupported
from ..open_file import OpenFile
from ..pixels import one_frame, read_exif, to_picture
from ..resolution import read_png_chunks

# Colour types in the PNG header.
_GREY, _PALETTE = 0, 3
_CHANNELS = {_GREY: 1, 4: 2, 2: 3, 6: 4}
_KNOWN_CHUNKS = (b"IHDR", b"IDAT", b"IEND")
# The highest possible compression: one bit a pixel, at deflate's best ratio of 1032.
_PIXELS_PER_BYTE = 8 * 1032
# EXIF data after the pixels is searched for within so many bytes of the end.
_TAIL_BYTES = 1 << 16


def read(source: OpenFile) -> Picture:
    if source.head[12:16] == b"CgBI":
        raise unsupported("PNG", "it is in Apple's CgBI form; export it as a standard PNG")
    width, height, bits, colour = struct.unpack_from(">IIBB", source.head, 16)
    source.check_size(height, width, pixels_per_byte=_PIXELS_PER_BYTE)
    data = source.data()
    if data.rfind(b"IEND\xaeB`\x82") < 0:
        raise truncated("the PNG has no end mark")
    start = data.find(b"IDAT")
    (orientation, exif_dpi), (dpi, size) = read_exif(_exif(data, start)), read_png_chunks(data)
    dpi = dpi or exif_dpi
    # Animations, and palette indices as stored, need Pillow.
    if data.find(b"\0\0\0\x08acTL", 0, start) >= 0 or (source.indices and colour == _PALETTE):
        from PIL.PngImagePlugin import PngImageFile

        from .pillow import read_frames
        from .pillow_limit import open_with_own_limit

        with open_with_own_limit(PngImageFile, source, _PIXELS_PER_BYTE) as image:
            return read_frames(source, image, orientation, dpi, size)
    samples = _decode_plain(data)
    samples = one_frame(imagecodecs.png_decode(data)) if samples is None else samples
    if source.indices and colour == _GREY and bits < 8:
        samples //= 255 // (2**bits - 1)  # libpng has scaled the values to 0..255.
    return to_picture(
        samples, alpha=samples.shape[-1] in (2, 4), orientation=orientation, dpi=dpi, pixel_size=size
    )


def _decode_plain(data: bytes) -> np.ndarray | None:
    """(1, H, W, C), or None for a file that is left to libpng: one that is unusual, or damaged in any way."""
    width, height, bits, colour, *methods = struct.unpack_from(">IIBBBBB", data, 16)
    if bits not in (8, 16) or colour not in _CHANNELS or any(methods):
        return None
    view: Any = memoryview(data)
    at, parts, name = 8, [], b""
    while name != b"IEND":
        end, name = at + 8 + int.from_bytes(data[at : at + 4]), data[at + 4 : at + 8]
        is_intact = imagecodecs.deflate_crc32(view[at + 4 : end]).to_bytes(4) == data[end : end + 4]
        # A chunk with a capital letter first must be understood.
        if not is_intact or name == b"tRNS" or (name[:1].isupper() and name not in _KNOWN_CHUNKS):
            return None
        if name == b"IDAT":
            parts.append(view[at + 8 : end])
        at = end + 4
    step = _CHANNELS[colour] * bits // 8
    stored = np.empty((height, 1 + width * step), np.uint8)
    try:
        inflated = imagecodecs.deflate_decode(b"".join(parts), out=stored.reshape(-1).data)
    except imagecodecs.DeflateError:
        return None
    from ...backends.cpu.png_filters import PAETH, unfilter

    if len(inflated) != stored.size or stored[:, 0].max() > PAETH:
        return None
    rows = unfilter(stored, step)
    return (rows if bits == 8 else rows.view(">u2").astype(np.uint16)).reshape(1, height, width, -1)


def _exif(data: bytes, start: int) -> bytes | None:
    """The eXIf chunk, which may come before or after the pixels. Those begin at offset `start`.

    Pillow is not used, because it decodes the pixels to reach a chunk after them.
    """
    for begin, end in (0, start), (max(start, len(data) - _TAIL_BYTES), len(data)):
        at = data.find(b"eXIf", begin, end) + 4
        if at >= 4 and data.startswith((b"II*\0", b"MM\0*", b"Exif"), at):
            return data[at : at + _TAIL_BYTES]
    return None
