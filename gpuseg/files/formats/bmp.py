"""BMP, by Pillow, except that imagecodecs decodes the plain kinds several times faster."""

import io
from typing import Any

import imagecodecs
from PIL.BmpImagePlugin import BmpImageFile

from ...picture import Picture
from ..pixels import finish, one_frame
from ..source import Source
from .pillow import frames

_PIXELS_PER_BYTE = 4096  # run-length coding can skip the rest of a row


def read(source: Source) -> Picture:
    data = source.data()
    image = BmpImageFile(io.BytesIO(data))
    source.admit(image.height, image.width, per_byte=_PIXELS_PER_BYTE)
    tile: Any = image.tile[0]
    decoder, _, start, (layout, stride, *_) = tile
    if decoder == "raw" and layout in ("BGR", "L") and start + stride * image.height <= len(data):
        try:
            return finish(one_frame(imagecodecs.bmp_decode(data)))
        except imagecodecs.BmpError:  # a header that only Pillow knows
            pass
    return frames(source, image, 1)
