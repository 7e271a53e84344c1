"""Skip the parsing of a plain TIFF that differs from the last one only in its pixels.

The files of one camera or one export often do, and parsing their tags takes longer than segmenting them.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tifffile import PHOTOMETRIC

from ...picture import Picture
from .. import demand
from ..open_file import OpenFile

_MAX_TAG_BYTES = 1 << 16  # A file with more around its pixels is not remembered.


class _Layout(NamedTuple):
    size: int  # of the file
    before: bytes  # all that precedes the pixels
    after: bytes
    picture: Picture  # Its pixels give only the shape and the type.


_last: _Layout | None = None


def remember(source: OpenFile, page: Any, picture: Picture) -> None:
    """For the picture of a file's only page. It counts if no other pixels could be interpreted otherwise."""
    global _last
    pixels, data = picture.pixels, source.head
    if (
        len(data) == source.size
        and isinstance(pixels, np.ndarray)
        and source.size - pixels.nbytes <= _MAX_TAG_BYTES
        and (page.photometric, page.shape, picture.orientation) == (PHOTOMETRIC.MINISBLACK, pixels.shape, 1)
        and page.is_final
        and pixels.ndim == 2
        and page.bitspersample == 8 * pixels.itemsize
        and page.dtype.newbyteorder(page.parent.byteorder) == pixels.dtype
        and "GDAL_NODATA" not in page.tags
        and not source.indices
    ):
        start = page.dataoffsets[0]
        blank = replace(picture, pixels=np.broadcast_to(pixels.dtype.type(0), pixels.shape))
        _last = _Layout(source.size, data[:start], data[start + pixels.nbytes :], blank)


def read(source: OpenFile) -> Picture | None:
    """The picture, if the file is in memory and has the remembered layout."""
    last, data = _last, source.head
    if not last or source.indices or not len(data) == source.size == last.size:
        return None
    like = last.picture.pixels
    height, width = like.shape
    is_alike = data.startswith(last.before) and data.endswith(last.after)
    if not is_alike or demand.is_wanted(source, 1, height, width, 1):
        return None
    source.check_size(height, width)
    pixels = np.frombuffer(data, like.dtype, like.size, len(last.before))
    return replace(last.picture, pixels=pixels.reshape(like.shape).copy())
