"""Read HEIC with pillow-heif, if that is installed. Only a file's primary picture is read."""

import numpy as np

from ...picture import Picture
from ..errors import ReadError
from ..open_file import OpenFile
from ..pixels import one_frame, to_picture


def read(source: OpenFile) -> Picture:
    try:
        import pillow_heif
    except ImportError:
        raise ReadError("reading HEIC needs a plugin: pip install pillow-heif") from None
    image = pillow_heif.open_heif(source.data(), convert_hdr_to_8bit=False)
    width, height = image.size
    source.check_size(height, width)
    # libheif has already applied the orientation, and scaled 10-bit samples to 16 bits.
    samples = one_frame(np.asarray(image))
    return to_picture(samples, alpha=image.has_alpha, peak=np.iinfo(samples.dtype).max)
