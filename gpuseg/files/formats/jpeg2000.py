"""JPEG 2000: the header by Pillow, the pixels by imagecodecs, which keeps deep colour."""

import io

import imagecodecs
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from ...picture import Picture
from ..pixels import finish, light_from_ink, one_frame
from ..source import Source, truncated, unsupported

PIXELS_PER_BYTE = 1 << 16  # the format has no bound, but only a blank picture comes near this


def read(source: Source) -> Picture:
    data = source.data()
    start = data.find(b"\xff\x4f\xff\x51")
    if start >= 0 and (components := int.from_bytes(data[start + 40 : start + 42])) > 4:
        raise unsupported("JPEG 2000", f"it has {components} components, and up to 4 are read")
    header = Jpeg2KImageFile(io.BytesIO(data))
    source.admit(header.height, header.width, per_byte=PIXELS_PER_BYTE)
    if data.rfind(b"\xff\xd9", start) < 0:
        raise truncated("the JPEG 2000 stream has no end mark")
    samples = one_frame(imagecodecs.jpeg2k_decode(data))
    if header.mode == "CMYK":
        samples = light_from_ink(~samples, 256**samples.itemsize - 1)
    return finish(samples, alpha=samples.shape[-1] in (2, 4))
