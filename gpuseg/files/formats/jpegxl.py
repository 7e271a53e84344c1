"""JPEG XL, by imagecodecs, which keeps deep samples and turns the picture upright."""

import imagecodecs
import numpy as np

from ...picture import Picture
from ..pixels import finish
from ..source import ReadError, Source


def read(source: Source) -> Picture:
    if not hasattr(imagecodecs, "jpegxl_info"):  # without it, the size is known only after decoding
        raise ReadError("reading JPEG XL needs a newer imagecodecs: pip install -U imagecodecs")
    data = source.data()
    info = imagecodecs.jpegxl_info(data)
    frames, planar = info["frames"], bool(info["planar"])
    shape = info["shape"][frames > 1 :]
    height, width, channels = (*shape[1:], shape[0]) if planar else (*shape, 1)[:3]
    source.admit(height, width, frames, channels)
    samples = imagecodecs.jpegxl_decode(data)
    if planar:
        samples = np.moveaxis(samples, -3, -1)
    samples = samples.reshape(frames, height, width, channels)
    return finish(samples, alpha=not planar and channels in (2, 4), rgb=not planar)
