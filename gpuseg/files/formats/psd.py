"""Read the flattened picture of a Photoshop file with Pillow. Layers are not read."""

import io
import struct

import numpy as np
from PIL.PsdImagePlugin import PsdImageFile

from ...picture import Picture
from ..errors import ReadError, unsupported
from ..open_file import OpenFile
from ..pixels import one_frame, to_picture

# The id of the image resource whose fifth byte is 0 if the flattened picture is only a placeholder.
_VERSION_INFO = 1057
_ADVICE = "export it as TIFF or PNG"


def read(source: OpenFile) -> Picture:
    channels, height, width, bits = struct.unpack_from(">HIIH", source.head, 12)
    source.check_size(height, width, pixels_per_byte=64)
    if bits != 8:
        raise ReadError(f"{bits}-bit Photoshop files are not read: {_ADVICE}")
    data = source.data()
    image = PsdImageFile(io.BytesIO(data))
    if not image.tile:
        raise unsupported("Photoshop", f"its pixels are neither raw nor run-length coded; {_ADVICE}")
    if channels != len(image.getbands()):  # Pillow would decode from the wrong offset.
        raise ReadError(f"Photoshop files with extra channels are not read: {_ADVICE}")
    if any(number == _VERSION_INFO and body[4:5] == b"\0" for number, _, body in image.resources):
        raise ReadError(f"Photoshop files saved without 'Maximize Compatibility' are not read: {_ADVICE}")
    # A negative count of layers says that the fourth channel is transparency, not a saved selection.
    layers = image._layers_position
    alpha = image.mode == "RGBA" and layers is not None and data[layers] >= 0x80
    return to_picture(one_frame(np.asarray(image.convert("RGBA" if alpha else "RGB"))), alpha=alpha)
