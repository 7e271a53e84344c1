"""JPEG: the header by Pillow, the pixels by libjpeg-turbo. Of a phone's several pictures, the first."""

import io

import imagecodecs
import numpy as np
from PIL import Image, JpegImagePlugin

from ...picture import Picture
from ..pixels import exif_orientation, finish, light_from_ink, one_frame
from ..source import Source, truncated

PIXELS_PER_BYTE = 8 * 64  # a block of 64 costs at least a bit
_END = b"\xff\xd9"


class _Header(JpegImagePlugin.JpegImageFile):
    def getexif(self) -> Image.Exif:
        # Pillow would search the EXIF block for a resolution, slowly, and warn if it is damaged.
        return Image.Exif()


def checked_header(source: Source) -> tuple[JpegImagePlugin.JpegImageFile, int]:
    """The header of a file that may be decoded, and where its first scan starts."""
    data = source.data()
    stream = io.BytesIO(data)
    header = _Header(stream)
    source.admit(header.height, header.width, per_byte=PIXELS_PER_BYTE)
    scan = stream.tell()  # past any thumbnail, which has an end mark of its own
    if data.rfind(_END, scan) < 0:
        raise truncated("the JPEG has no end mark")
    return header, scan


def lengthened(data: bytes, scan: int) -> bytes:
    """The file with more bytes before its end mark."""
    return data[: data.find(_END, scan)] + b"\x5a" * 64 + _END


def read(source: Source) -> Picture:
    header, scan = checked_header(source)
    data = source.data()
    space = "CMYK" if header.mode == "CMYK" else None
    samples = one_frame(imagecodecs.jpeg8_decode(data, outcolorspace=space))

    # A scan that stops early is completed in mid-grey, without an error. If the last pixel is that grey,
    # offer the decoder more bytes: a whole scan has no use for them.
    if space or samples[0, -1, -1].tolist() in ([128], [128, 128, 128]):
        longer = lengthened(data, scan)
        if not np.array_equal(samples, one_frame(imagecodecs.jpeg8_decode(longer, outcolorspace=space))):
            raise truncated("the JPEG's data ends before its picture does")
    if space:
        samples = light_from_ink(samples if "adobe" in header.info else ~samples, 255)  # Adobe inverts inks
    return finish(samples, orientation=exif_orientation(header.info.get("exif")))
