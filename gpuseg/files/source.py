"""An open file on its way to a decoder, and the ways in which it can be refused."""

import io
import os
from typing import IO

MAX_PIXELS = 1_000_000_000

_HEAD_BYTES = 1 << 16  # a thumbnail arrives whole, in one system call
_HARMLESS_PIXELS = 1 << 24  # a false claim of this size costs little to find out


class ReadError(ValueError):
    """A file that cannot be read as a picture. The message is the cause, in one line."""


class NotAnImage(ReadError):
    """A valid file that holds no picture, such as a DICOM report."""


class TooLarge(ReadError):
    """A file whose header claims more than `max_pixels`."""


def truncated(detail: str) -> ReadError:
    return ReadError(f"truncated file: {detail}")


class Source:
    """A file, and what the caller asked of it.

    `indices` asks for stored values: palette indices rather than colours, and no inversion or rescaling.
    """

    def __init__(self, file: io.FileIO, max_pixels: int, indices: bool) -> None:
        self._file: IO[bytes] = file
        self.max_pixels = max_pixels
        self.indices = indices
        self.size = os.fstat(file.fileno()).st_size
        self.head = file.read(_HEAD_BYTES)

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
        self, height: int, width: int, frames: int = 1, channels: int = 1, *, per_byte: float | None = None
    ) -> None:
        """Check what a header claims, before any memory is spent on it.

        `per_byte` is the most pixels of one frame that the format packs into a byte. Some decoders invent
        the pixels that are missing, so a claim just under the limit must also fit in the file.
        """
        if min(height, width, frames, channels) < 1:
            raise ReadError(f"empty image: its header says {width} x {height} pixels")
        count = height * width * frames * ((channels + 3) // 4)
        if count > self.max_pixels:
            claim = " x ".join(map(str, [width, height, *(n for n in (frames, channels) if n > 1)]))
            raise TooLarge(
                f"too large: {claim} is {count:,} pixels, over the limit of {self.max_pixels:,};"
                " raise it with --max-pixels (max_pixels= in Python)"
            )
        if per_byte and height * width > max(_HARMLESS_PIXELS, self.size * per_byte):
            raise truncated(f"{self.size:,} bytes cannot hold the {width} x {height} pixels that it claims")
