"""Photoshop's flattened picture, by Pillow. Layers are not read."""

import io
import struct

import numpy as np
from PIL.PsdImagePlugin import PsdImageFile

from ...picture import Picture
from ..pixels import finish, one_frame
from ..source import ReadError, Source, unsupported

_VERSION_INFO = 1057  # the resource whose fifth byte says whether the flattened picture is real
_ADVICE = "export it as TIFF or PNG"


def read(source: Source) -> Picture:
    channels, height, width, bits = struct.unpack_from(">HIIH", source.head, 12)
    source.admit(height, width, per_byte=64)
    if bits != 8:
        raise ReadError(f"{bits}-bit Photoshop files are not read: {_ADVICE}")
    data = source.data()
    image = PsdImageFile(io.BytesIO(data))
    if not image.tile:
        raise unsupported("Photoshop", f"its pixels are neither raw nor run-length coded; {_ADVICE}")
    if channels != len(image.getbands()):  # Pillow would decode from the wrong offset
        raise ReadError(f"Photoshop files with extra channels are not read: {_ADVICE}")
    if any(number == _VERSION_INFO and body[4:5] == b"\0" for number, _, body in image.resources):
        raise ReadError(f"Photoshop files saved without 'Maximize Compatibility' are not read: {_ADVICE}")
    # A negative count of layers says that the fourth channel is transparency, not a saved selection.
    layers = image._layers_position
    alpha = image.mode == "RGBA" and layers is not None and data[layers] >= 0x80
    return finish(one_frame(np.asarray(image.convert("RGBA" if alpha else "RGB"))), alpha=alpha)
