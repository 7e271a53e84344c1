"""HEIC, as phones save it, by pillow-heif if that is installed. Of several pictures, the primary one."""

import numpy as np

from ...picture import Picture
from ..pixels import finish, one_frame
from ..source import ReadError, Source


def read(source: Source) -> Picture:
    try:
        import pillow_heif
    except ImportError:
        raise ReadError("reading HEIC needs a plugin: pip install pillow-heif") from None
    image = pillow_heif.open_heif(source.data(), convert_hdr_to_8bit=False)
    width, height = image.size
    source.admit(height, width)
    samples = one_frame(np.asarray(image))  # libheif has turned it upright, and stretched 10 bits to 16
    return finish(samples, alpha=image.has_alpha, peak=np.iinfo(samples.dtype).max)
