"""Read JPEG XL with imagecodecs, which keeps samples above 8 bits and applies the orientation."""

import imagecodecs
import numpy as np

from ...picture import Picture
from ..errors import ReadError
from ..open_file import OpenFile
from ..pixels import to_picture


def read(source: OpenFile) -> Picture:
    # Without this function, the size cannot be checked before decoding.
    if not hasattr(imagecodecs, "jpegxl_info"):
        raise ReadError("reading JPEG XL needs a newer imagecodecs: pip install -U imagecodecs")
    data = source.data()
    info = imagecodecs.jpegxl_info(data)
    frames, planar = info["frames"], bool(info["planar"])
    shape = info["shape"][frames > 1 :]
    height, width, channels = (*shape[1:], shape[0]) if planar else (*shape, 1)[:3]
    source.check_size(height, width, frames, channels)
    samples = imagecodecs.jpegxl_decode(data)
    if planar:
        samples = np.moveaxis(samples, -3, -1)
    samples = samples.reshape(frames, height, width, channels)
    return to_picture(samples, alpha=not planar and channels in (2, 4), rgb=not planar)
