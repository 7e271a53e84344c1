"""Read PNG with libpng, which keeps 16-bit colour and expands palettes and tRNS to colours and alpha."""

import struct

import imagecodecs

from ...picture import Picture
from ..errors import truncated, unsupported
from ..open_file import OpenFile
from ..pixels import one_frame, read_exif, to_picture
from ..resolution import read_png_chunks

# Colour types in the PNG header.
_GREY, _PALETTE = 0, 3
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
    samples = one_frame(imagecodecs.png_decode(data))
    if source.indices and colour == _GREY and bits < 8:
        samples //= 255 // (2**bits - 1)  # libpng has scaled the values to 0..255.
    return to_picture(
        samples, alpha=samples.shape[-1] in (2, 4), orientation=orientation, dpi=dpi, pixel_size=size
    )


def _exif(data: bytes, start: int) -> bytes | None:
    """The eXIf chunk, which may come before or after the pixels. Those begin at offset `start`.

    Pillow is not used, because it decodes the pixels to reach a chunk after them.
    """
    for begin, end in (0, start), (max(start, len(data) - _TAIL_BYTES), len(data)):
        at = data.find(b"eXIf", begin, end) + 4
        if at >= 4 and data.startswith((b"II*\0", b"MM\0*", b"Exif"), at):
            return data[at : at + _TAIL_BYTES]
    return None
