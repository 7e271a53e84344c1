"""Read JPEG with libjpeg-turbo. If a file holds several pictures, as from a phone, the first is read."""

import re
import struct
from typing import NamedTuple

import imagecodecs
import numpy as np

from ...picture import Picture
from ..errors import ReadError, truncated, unsupported
from ..open_file import OpenFile
from ..pixels import one_frame, read_exif, rgb_from_cmyk, to_picture
from ..resolution import TIFF_UNITS, Dpi, dpi_of

# The highest possible compression: each block of 64 pixels takes at least one bit.
PIXELS_PER_BYTE = 8 * 64
_END_MARKER = b"\xff\xd9"
# Markers are searched for, because junk and padding may stand between segments.
_MARKER = re.compile(rb"\xff([^\x00\xff])")
# The start-of-frame markers, whose segment holds the image's size.
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# The markers that have no segment after them.
_STANDALONE_MARKERS = {0x01, *range(0xD0, 0xDA)}
_SCAN, _JFIF, _EXIF, _ADOBE, _LS_FRAME = 0xDA, 0xE0, 0xE1, 0xEE, 0xF7


class JpegHeader(NamedTuple):
    height: int
    width: int
    components: bytes  # the identifier of each component, one byte each
    adobe_transform: int | None
    exif: bytes
    jfif_dpi: Dpi | None

    def orientation_and_dpi(self) -> tuple[int, Dpi | None]:
        """JFIF's dpi comes before EXIF's, as in Pillow."""
        orientation, dpi = read_exif(self.exif)
        return orientation, self.jfif_dpi or dpi


def _parse_header(data: bytes) -> tuple[JpegHeader, int]:
    """The header, and the offset of the first scan's compressed data.

    Pillow's parser is not used, because it would apply Pillow's process-wide pixel limit.
    """
    frame, transform, exif, dpi, at = b"", None, b"", None, 2
    while found := _MARKER.search(data, at):
        marker, at = found[1][0], found.end()
        if marker in _STANDALONE_MARKERS:
            continue
        end = at + max(2, int.from_bytes(data[at : at + 2]))
        if end > len(data):
            break
        body, at = data[at + 2 : end], end
        if marker in _FRAME_MARKERS:
            frame = body
        elif marker == _LS_FRAME:
            raise unsupported("JPEG", "it is JPEG-LS; export it as TIFF or PNG")
        elif marker == _JFIF and body.startswith(b"JFIF\0") and len(body) > 11 and body[7]:
            unit, x, y = struct.unpack_from(">BHH", body, 7)
            dpi = dpi_of(x, y, TIFF_UNITS.get(unit + 1, 0))
        elif marker == _EXIF and body.startswith(b"Exif\0\0"):
            exif += body[6:]  # A long EXIF block is split over several segments.
        elif marker == _ADOBE and body.startswith(b"Adobe"):
            transform = body[11] if len(body) > 11 else 1
        elif marker == _SCAN:
            if len(frame) < 6:
                break
            bits, height, width, count = struct.unpack_from(">BHHB", frame)
            if bits != 8 or count not in (1, 3, 4):
                raise ReadError(f"JPEGs of {count} channel(s) of {bits} bits are not read")
            return JpegHeader(height, width, frame[6::3][:count], transform, exif, dpi), at
    raise truncated("the JPEG's header is not whole")


def checked_header(source: OpenFile) -> tuple[JpegHeader, int]:
    """Like `_parse_header`, but also check the image's size and that the file has its end marker."""
    data = source.data()
    header, scan = _parse_header(data)
    source.check_size(header.height, header.width, pixels_per_byte=PIXELS_PER_BYTE)
    # The search starts at the scan, because a thumbnail in the header has an end marker of its own.
    if data.rfind(_END_MARKER, scan) < 0:
        raise truncated("the JPEG has no end mark")
    return header, scan


def with_extra_data(data: bytes, scan: int) -> bytes:
    """The file with arbitrary bytes before its end marker. Only a truncated scan decodes differently."""
    return data[: data.find(_END_MARKER, scan)] + b"\x5a" * 64 + _END_MARKER


def read(source: OpenFile) -> Picture:
    header, scan = checked_header(source)
    data = source.data()
    space = "CMYK" if len(header.components) == 4 else None
    samples = one_frame(imagecodecs.jpeg8_decode(data, outcolorspace=space))

    # If a scan stops early, libjpeg fills the rest with mid-grey and raises no error. So if the last pixel is
    # mid-grey, decode again with extra data, which a complete scan ignores. CMYK is always checked.
    if space or samples[0, -1, -1].tolist() in ([128], [128, 128, 128]):
        longer = with_extra_data(data, scan)
        if not np.array_equal(samples, one_frame(imagecodecs.jpeg8_decode(longer, outcolorspace=space))):
            raise truncated("the JPEG's data ends before its picture does")
    if space:
        inverted = header.adobe_transform is not None  # Adobe's programs store CMYK inverted.
        samples = rgb_from_cmyk(samples if inverted else ~samples, 255)
    orientation, dpi = header.orientation_and_dpi()
    return to_picture(samples, orientation=orientation, dpi=dpi)
