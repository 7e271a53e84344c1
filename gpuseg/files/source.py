"""An open file on its way to a decoder, and the ways in which it can be refused."""

import errno
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Literal

from .folders import size_of, version_of

MAX_PIXELS = 1_000_000_000
Lazy = bool | Literal["auto"]

_HEAD_BYTES = 1 << 16  # a thumbnail arrives whole, in one system call
_HARMLESS_PIXELS = 1 << 24  # a false claim of this size costs little to find out
# How decoders say that they know what a file asks for, and cannot do it.
_UNSUPPORTED = re.compile(
    r"not supported|unsupported|omitted at compile time|unknown PCX mode|requires the '\w+' package",
    re.IGNORECASE,
)


class ReadError(ValueError):
    """A file that cannot be read as a picture. The message is the cause, in one line."""


class NotAnImage(ReadError):
    """A valid file that holds no picture, such as a DICOM report."""


class TooLarge(ReadError):
    """A file whose header claims more than `max_pixels`."""


def truncated(detail: str) -> ReadError:
    return ReadError(f"truncated file: {detail}")


def unsupported(name: str, detail: str) -> ReadError:
    """For a file that may well be sound."""
    return ReadError(f"unsupported kind of {name} file: {detail}")


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn whatever a decoder of the format `name` raises into a one-line cause."""
    try:
        yield
    except (ReadError, MemoryError):
        raise
    except Exception as error:  # decoders raise every type there is on bad bytes
        # Pillow's own OSErrors have no errno, and EINVAL is a seek to a damaged offset.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        if isinstance(error, NotImplementedError | ImportError) or _UNSUPPORTED.search(detail):
            raise unsupported(name, detail) from error
        raise ReadError(f"truncated or damaged {name} file: {detail}") from error


class Source:
    """A file, and what the caller asked of it.

    `indices` asks for stored values: palette indices rather than colours, and no inversion or rescaling.
    A Zarr folder has no `file`.
    """

    def __init__(
        self, name: Any, file: io.FileIO | None, max_pixels: int, indices: bool, lazy: Lazy = False
    ) -> None:
        self._file: Any = file
        self._name = name
        self.lazy = lazy
        self.max_pixels = max_pixels
        self.indices = indices
        if file:
            status = os.fstat(file.fileno())
            self.size, self.version = status.st_size, [(status.st_size, status.st_mtime_ns)]
        else:
            self.size, self.version = size_of(name), version_of(self.path)
        self.head = file.read(_HEAD_BYTES) if file else b""

    @property
    def path(self) -> str:
        """For reading on later, from any working directory."""
        return os.path.realpath(os.fsdecode(self._name))

    def data(self) -> bytes:
        """The whole file, for codecs that decode from memory."""
        if len(self.head) != self.size:
            self._file.seek(0)
            self.head = self._file.read()
        return self.head

    def stream(self) -> IO[bytes]:
        """The file from its start, for libraries that read only what they need."""
        if len(self.head) == self.size:
            return io.BytesIO(self.head)
        if isinstance(self._file, io.FileIO):
            self._file = io.BufferedReader(self._file)
        self._file.seek(0)
        return self._file

    def admit(
        self,
        height: int,
        width: int,
        frames: int = 1,
        channels: int = 1,
        *,
        per_byte: float | None = None,
        limit: int | None = None,
    ) -> None:
        """Check what a header claims, before any memory is spent on it.

        `per_byte` is the most pixels of one frame that the format packs into a byte. Some decoders invent
        the pixels that are missing, so a claim just under the limit must also fit in the file.
        """
        if min(height, width, frames, channels) < 1:
            raise ReadError(f"empty image: its header says {width} x {height} pixels")
        count = height * width * frames * ((channels + 3) // 4)
        if count > (limit := limit or self.max_pixels):
            claim = " x ".join(map(str, [width, height, *(n for n in (frames, channels) if n > 1)]))
            raise TooLarge(
                f"too large: {claim} is {count:,} pixels, over the limit of {limit:,};"
                " raise it with --max-pixels (max_pixels= in Python)"
            )
        if per_byte and height * width > max(_HARMLESS_PIXELS, self.size * per_byte):
            raise truncated(f"{self.size:,} bytes cannot hold the {width} x {height} pixels that it claims")
