"""PNG, by libpng, which keeps 16-bit colour and turns palettes and tRNS into colours and alpha."""

import struct

import imagecodecs

from ...picture import Picture
from ..pixels import exif_orientation, finish, one_frame
from ..source import Source, truncated, unsupported

_GREY, _PALETTE = 0, 3
_PIXELS_PER_BYTE = 8 * 1032  # one bit each, at deflate's best ratio
_TAIL_BYTES = 1 << 16


def read(source: Source) -> Picture:
    if source.head[12:16] == b"CgBI":
        raise unsupported("PNG", "it is in Apple's CgBI form; export it as a standard PNG")
    width, height, bits, colour = struct.unpack_from(">IIBB", source.head, 16)
    source.admit(height, width, per_byte=_PIXELS_PER_BYTE)
    data = source.data()
    if data.rfind(b"IEND\xaeB`\x82") < 0:
        raise truncated("the PNG has no end mark")
    start = data.find(b"IDAT")
    orientation = exif_orientation(_exif(data, start))
    if data.find(b"\0\0\0\x08acTL", 0, start) >= 0 or (source.indices and colour == _PALETTE):
        from PIL.PngImagePlugin import PngImageFile

        from .pillow import frames
        from .pillow_limit import opened

        with opened(PngImageFile, source, _PIXELS_PER_BYTE) as image:
            return frames(source, image, orientation)
    samples = one_frame(imagecodecs.png_decode(data))
    if source.indices and colour == _GREY and bits < 8:
        samples //= 255 // (2**bits - 1)  # libpng stretched them
    return finish(samples, alpha=samples.shape[-1] in (2, 4), orientation=orientation)


def _exif(data: bytes, start: int) -> bytes | None:
    """The eXIf chunk, which stands before or after the pixels. Pillow would decode them to get past."""
    for begin, end in (0, start), (max(start, len(data) - _TAIL_BYTES), len(data)):
        at = data.find(b"eXIf", begin, end) + 4
        if at >= 4 and data.startswith((b"II*\0", b"MM\0*", b"Exif"), at):
            return data[at : at + _TAIL_BYTES]
    return None
