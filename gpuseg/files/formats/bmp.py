"""Read BMP. imagecodecs decodes the plain kinds, since it is several times faster; Pillow does the rest."""

import io
from typing import Any

import imagecodecs
from PIL.BmpImagePlugin import BmpImageFile

from ...picture import Picture
from ..open_file import OpenFile
from ..pixels import one_frame, to_picture
from ..resolution import dpi_of
from .pillow import read_frames

# The highest compression that is believed. It is high because a run-length code can skip the rest of a row.
_PIXELS_PER_BYTE = 4096


def read(source: OpenFile) -> Picture:
    data = source.data()
    image = BmpImageFile(io.BytesIO(data))
    source.check_size(image.height, image.width, pixels_per_byte=_PIXELS_PER_BYTE)
    dpi = dpi_of(*image.info.get("dpi", (0, 0)))
    tile: Any = image.tile[0]
    decoder, _, start, (layout, stride, *_) = tile
    if decoder == "raw" and layout in ("BGR", "L") and start + stride * image.height <= len(data):
        try:
            return to_picture(one_frame(imagecodecs.bmp_decode(data)), dpi=dpi)
        except imagecodecs.BmpError:  # Pillow knows more kinds of header.
            pass
    return read_frames(source, image, 1, dpi)
