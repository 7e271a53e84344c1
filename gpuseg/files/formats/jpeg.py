"""JPEG, by libjpeg-turbo. Of a phone's several pictures, the first."""

import re
import struct
from typing import NamedTuple

import imagecodecs
import numpy as np

from ...picture import Picture
from ..pixels import exif_orientation, finish, light_from_ink, one_frame
from ..source import ReadError, Source, truncated, unsupported

PIXELS_PER_BYTE = 8 * 64  # a block of 64 costs at least a bit
_END = b"\xff\xd9"
_MARKER = re.compile(rb"\xff([^\x00\xff])")  # junk and padding may stand between segments
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_BARE = {0x01, *range(0xD0, 0xDA)}  # markers that no segment follows
_SCAN, _EXIF, _ADOBE, _LS_FRAME = 0xDA, 0xE1, 0xEE, 0xF7


class Header(NamedTuple):
    height: int
    width: int
    components: bytes  # their names, a byte each
    adobe_transform: int | None
    exif: bytes


def _header(data: bytes) -> tuple[Header, int]:
    """Pillow's parser would apply its process-wide pixel limit."""
    frame, transform, exif, at = b"", None, b"", 2
    while found := _MARKER.search(data, at):
        marker, at = found[1][0], found.end()
        if marker in _BARE:
            continue
        end = at + max(2, int.from_bytes(data[at : at + 2]))
        if end > len(data):
            break
        body, at = data[at + 2 : end], end
        if marker in _FRAMES:
            frame = body
        elif marker == _LS_FRAME:
            raise unsupported("JPEG", "it is JPEG-LS; export it as TIFF or PNG")
        elif marker == _EXIF and body.startswith(b"Exif\0\0"):
            exif += body[6:]  # a long block goes on in further segments
        elif marker == _ADOBE and body.startswith(b"Adobe"):
            transform = body[11] if len(body) > 11 else 1
        elif marker == _SCAN:
            if len(frame) < 6:
                break
            bits, height, width, count = struct.unpack_from(">BHHB", frame)
            if bits != 8 or count not in (1, 3, 4):
                raise ReadError(f"JPEGs of {count} channel(s) of {bits} bits are not read")
            return Header(height, width, frame[6::3][:count], transform, exif), at
    raise truncated("the JPEG's header is not whole")


def checked_header(source: Source) -> tuple[Header, int]:
    """The header of a file that may be decoded, and where its first scan starts."""
    data = source.data()
    header, scan = _header(data)  # past any thumbnail, which has an end mark of its own
    source.admit(header.height, header.width, per_byte=PIXELS_PER_BYTE)
    if data.rfind(_END, scan) < 0:
        raise truncated("the JPEG has no end mark")
    return header, scan


def lengthened(data: bytes, scan: int) -> bytes:
    """The file with more bytes before its end mark."""
    return data[: data.find(_END, scan)] + b"\x5a" * 64 + _END


def read(source: Source) -> Picture:
    header, scan = checked_header(source)
    data = source.data()
    space = "CMYK" if len(header.components) == 4 else None
    samples = one_frame(imagecodecs.jpeg8_decode(data, outcolorspace=space))

    # A scan that stops early is completed in mid-grey, without an error. If the last pixel is that grey,
    # offer the decoder more bytes: a whole scan has no use for them.
    if space or samples[0, -1, -1].tolist() in ([128], [128, 128, 128]):
        longer = lengthened(data, scan)
        if not np.array_equal(samples, one_frame(imagecodecs.jpeg8_decode(longer, outcolorspace=space))):
            raise truncated("the JPEG's data ends before its picture does")
    if space:
        inverted = header.adobe_transform is not None  # as Adobe stores inks
        samples = light_from_ink(samples if inverted else ~samples, 255)
    return finish(samples, orientation=exif_orientation(header.exif))
