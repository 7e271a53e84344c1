"""Read any range of the bytes in a gzip file, without inflating the file from its start each time."""

import threading
import zlib
from bisect import bisect_right
from typing import IO, Any, NamedTuple

import numpy as np

from .errors import truncated

SIGNATURE = b"\x1f\x8b\x08"
# Deflate cannot shrink anything by more than this factor.
MAX_RATIO = 1032
_GZIP = 16 + zlib.MAX_WBITS  # With this, zlib reads the gzip header and checks the checksum.
_READ_BYTES, _INFLATE_BYTES = 1 << 16, 1 << 20
# A checkpoint takes about 40 kB, so their number is bounded.
_MAX_CHECKPOINTS, _MIN_SPACING = 256, 1 << 22


def inflate_start(head: bytes, count: int) -> bytes:
    """Up to `count` bytes from the start of a gzip file, of which `head` is the start. Damage gives none."""
    try:
        return zlib.decompressobj(_GZIP).decompress(head, count)
    except zlib.error:
        return b""


class _Cursor(NamedTuple):
    position: int  # in the inflated bytes
    offset: int  # in the file
    inflater: Any


class GzipStream:
    """The first `size` inflated bytes of the file at `path`.

    A read goes on from where the last one ended, or else from the nearest checkpoint, which is a copy of the
    inflater that an earlier read left behind.
    """

    def __init__(self, path: str, size: int) -> None:
        self._path, self._size = path, size
        self._spacing = max(_MIN_SPACING, size // _MAX_CHECKPOINTS)
        self._checkpoints = [_Cursor(0, 0, zlib.decompressobj(_GZIP))]
        self._last = self._checkpoints[0]
        self._lock = threading.Lock()

    def read(self, start: int, count: int) -> np.ndarray:
        """`count` bytes from `start`, as uint8."""
        out = np.empty(count, np.uint8)
        with self._lock, open(self._path, "rb", buffering=0) as file:
            cursor = self._checkpoints[bisect_right(self._checkpoints, start, key=lambda c: c.position) - 1]
            if cursor.position < self._last.position <= start:
                cursor = self._last
            cursor = cursor._replace(inflater=cursor.inflater.copy())
            while (done := cursor.position - start) < count:
                data, cursor = self._inflate(file, cursor, -done if done < 0 else count - done)
                if done >= 0:
                    out.data[done : done + len(data)] = data
            # The checksum comes after the last byte.
            while start + count == self._size and not cursor.inflater.eof:
                _, cursor = self._inflate(file, cursor, _INFLATE_BYTES)
            self._last = cursor
        return out

    def _inflate(self, file: IO[bytes], cursor: _Cursor, limit: int) -> tuple[bytes, _Cursor]:
        """Up to `limit` further bytes, and the cursor after them."""
        # A file may consist of several members, as those of bgzip do.
        inflater = zlib.decompressobj(_GZIP) if cursor.inflater.eof else cursor.inflater
        file.seek(cursor.offset)
        packed = file.read(_READ_BYTES)
        data = inflater.decompress(packed, min(limit, _INFLATE_BYTES))
        if not (packed or data):
            raise truncated(f"its gzip stream breaks off after {cursor.position:,} of {self._size:,} bytes")
        unread = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        cursor = _Cursor(cursor.position + len(data), cursor.offset + len(packed) - len(unread), inflater)
        if cursor.position >= self._checkpoints[-1].position + self._spacing:
            self._checkpoints.append(cursor._replace(inflater=inflater.copy()))
        return data, cursor
