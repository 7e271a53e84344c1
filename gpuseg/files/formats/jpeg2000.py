"""Read JPEG 2000. Pillow parses the header, and imagecodecs decodes, since it keeps colour above 8 bits."""

import io

import imagecodecs
from PIL.Jpeg2KImagePlugin import Jpeg2KImageFile

from ...picture import Picture
from ..errors import truncated, unsupported
from ..open_file import OpenFile
from ..pixels import one_frame, rgb_from_cmyk, to_picture
from ..resolution import dpi_of

# The highest compression that is believed. The format has no bound, but only a blank picture comes close.
PIXELS_PER_BYTE = 1 << 16


def read(source: OpenFile) -> Picture:
    data = source.data()
    # The code stream starts with the SOC and SIZ markers, and has the number of components 40 bytes in.
    start = data.find(b"\xff\x4f\xff\x51")
    if start >= 0 and (components := int.from_bytes(data[start + 40 : start + 42])) > 4:
        raise unsupported("JPEG 2000", f"it has {components} components, and up to 4 are read")
    header = Jpeg2KImageFile(io.BytesIO(data))
    source.check_size(header.height, header.width, pixels_per_byte=PIXELS_PER_BYTE)
    if data.rfind(b"\xff\xd9", start) < 0:
        raise truncated("the JPEG 2000 stream has no end mark")
    samples = one_frame(imagecodecs.jpeg2k_decode(data))
    if header.mode == "CMYK":
        samples = rgb_from_cmyk(~samples, 256**samples.itemsize - 1)
    return to_picture(samples, alpha=samples.shape[-1] in (2, 4), dpi=dpi_of(*header.info.get("dpi", (0, 0))))
