"""`Contents`: a file that is given as bytes or as a file object, and so has no path of its own."""

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from typing import IO, Any, TypeAlias

from ..picture import Picture
from .errors import ReadError
from .open_file import Lazy, OpenFile
from .zarr_folders import change_stamp

Data: TypeAlias = bytes | bytearray | memoryview | IO[bytes]


def is_data(source: Any) -> bool:
    """Whether this holds a file's bytes. Bytes are never a path, or an upload could name any local file."""
    if isinstance(source, bytes | bytearray | memoryview):
        return True
    # Some path classes have `read`, and some file objects have `__fspath__`.
    return hasattr(source, "read") and (hasattr(source, "tell") or not isinstance(source, os.PathLike))


class Contents(OpenFile):
    """The bytes are held in memory, and copied to a temporary file only for a reader that asks for `path`.

    A file object that may be read on demand is copied there at once, since it may not fit in memory.
    """

    def __init__(self, data: Any, max_pixels: int, indices: bool, lazy: Lazy) -> None:
        name = getattr(data, "name", "")
        self._set_up(name if isinstance(name, str) else "", max_pixels, indices, lazy)
        self._copy = ""
        if not hasattr(data, "read"):
            self.head = bytes(data)
        elif isinstance(data.read(0), str):
            raise TypeError("this file is open as text: open it in binary mode, with open(path, 'rb')")
        elif lazy:
            self._write_copy(data)
            self._open(open(self._copy, "rb", buffering=0))  # noqa: SIM115
            return
        else:
            self.head = bytes(data.read())
        self.size = len(self.head)
        if not self.size and hasattr(data, "seekable") and data.seekable() and data.tell():
            raise ReadError("empty file (0 bytes): the file object is at its end, so call seek(0) first")

    @property
    def path(self) -> str:
        if not self._copy:
            self._write_copy(self.stream())
        return self._copy

    def _write_copy(self, data: IO[bytes]) -> None:
        descriptor, self._copy = tempfile.mkstemp(prefix="gpuseg-")
        self._removal = weakref.finalize(self, _remove, self._copy)
        with open(descriptor, "wb") as file:
            shutil.copyfileobj(data, file, 1 << 20)
        self.stamp = change_stamp(self._copy)

    def close(self, picture: Picture | None) -> None:
        """Delete the temporary file: now, or with a `picture` that is read from it on demand."""
        if self._file:
            self._file.close()
        if not self._copy:
            return
        if reader := picture and getattr(picture.pixels, "reader", None):
            self._removal.detach()
            weakref.finalize(reader, _remove, self._copy)
        else:
            self._removal()


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)
