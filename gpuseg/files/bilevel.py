"""Write a mask as OCR programs and archives want it: a 1-bit Group 4 TIFF, with the foreground black."""

import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import imagecodecs
import numpy as np

from ..picture import Picture
from .atomic_writes import write_bytes
from .demand import LARGE_PLANE
from .tiff_tags import plain_tags_of_pages
from .writing import TiffOutput, collector_of, open_tiff

_STRIP_PIXELS = 1 << 24  # in a plane that is too large to be one strip
_STRIP_BYTE_COUNTS = 279  # the number of that TIFF tag


class BilevelRows:
    """Collects rows in any number, plane after plane, and writes each page when it is complete."""

    def __init__(self, file: TiffOutput, shape: tuple[int, ...], like: Picture | None) -> None:
        self._file, (self._height, self._width) = file, shape[-2:]
        self._tags = iter(plain_tags_of_pages(like, math.prod(shape[:-2])))
        # Programs that make PDFs copy a page of one strip without coding it again.
        is_large = self._height * self._width > LARGE_PLANE
        self._strip_rows = max(1, _STRIP_PIXELS // self._width) if is_large else self._height
        self._strips: list[bytes] = []
        self._waiting: list[np.ndarray] = []
        self._top = 0  # of the next rows, within their plane

    def write(self, band: np.ndarray) -> None:
        band = band.reshape(-1, self._width)
        while len(band):
            end = min(self._top - self._top % self._strip_rows + self._strip_rows, self._height)
            rows, band = band[: end - self._top], band[end - self._top :]
            self._top += len(rows)
            self._waiting.append(rows if self._top == end else rows.copy())
            if self._top == end:
                self._strips.append(_strip(np.concatenate(self._waiting) if self._waiting[1:] else rows))
                self._waiting = []
            if self._top == self._height:
                shape = self._height, self._width
                self._file.write_group4(self._strips, shape, self._strip_rows, **next(self._tags))
                self._strips, self._top = [], 0


@contextmanager
def write_bilevel_bands(
    path: str | os.PathLike[str], shape: tuple[int, ...], like: Picture | None = None
) -> Iterator[BilevelRows]:
    """Yield a writer whose `write` takes the next rows or planes of a bool mask of `shape`."""
    # Even noise takes under half a byte for each pixel.
    with open_tiff(path, bigtiff=math.prod(shape) > 2**33) as file:
        yield BilevelRows(file, shape, like)


def write_bilevel(path: str | os.PathLike[str], mask: np.ndarray, like: Picture | None = None) -> None:
    """Write (H, W) or (N, H, W), with the dpi of `like`, the picture that the mask belongs to."""
    mask = np.asarray(mask, bool)
    if (
        mask.ndim == 2
        and mask.size <= LARGE_PLANE
        and not (like and like.geo_tags)
        and not collector_of(path)
    ):
        [tags] = plain_tags_of_pages(like, 1)
        dpi = [dots / inches for dots, inches in tags.get("resolution", ())]
        return write_bytes(path, _encode(mask, **({"resolution": dpi, "resolutionunit": 2} if dpi else {})))
    with write_bilevel_bands(path, mask.shape, like) as file:
        file.write(mask)


def _encode(rows: np.ndarray, **tags: Any) -> bytes:
    """A TIFF of one page and one strip, from libtiff."""
    tags |= {"compression": "ccittfax4", "photometric": "miniswhite", "rowsperstrip": len(rows)}
    # The encoder reads only the lowest bit of a bool's byte, but any byte other than 0 is true.
    rows = np.not_equal(rows.view(np.uint8), 0, order="C")
    data = bytearray(imagecodecs.tiff_encode(rows, byteorder="<", bigtiff=False, **tags))
    # After a strip of odd length, libtiff skips a byte, which would hold whatever was in memory.
    end = 8 + _strip_length(data)
    data[end : end + end % 2] = bytes(end % 2)
    return bytes(data)


def _strip_length(data: bytearray) -> int:
    """The bytes in the only strip of a little-endian TIFF."""
    [start] = struct.unpack_from("<I", data, 4)
    [count] = struct.unpack_from("<H", data, start)
    entries = struct.iter_unpack("<H6xI", data[start + 2 : start + 2 + 12 * count])
    return dict(entries)[_STRIP_BYTE_COUNTS]


def _strip(rows: np.ndarray) -> bytes:
    """Just the strip, which lies between the file's header and the tags that this points to."""
    data = _encode(rows)
    return data[8 : int.from_bytes(data[4:8], "little")]
