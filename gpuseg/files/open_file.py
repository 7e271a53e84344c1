"""`OpenFile`: what the reader of a format is given, and the check of the size that a header declares."""

import io
import os
from typing import IO, Any, Literal

from .errors import ReadError, TooLarge, truncated
from .zarr_folders import change_stamp, size_of

# The default limit on the pixels of one file, over all its frames.
MAX_PIXELS = 1_000_000_000
Lazy = bool | Literal["auto"]

# So many bytes are read on opening, which fetches a small file whole in one system call.
_HEAD_BYTES = 1 << 16
# Up to this many pixels, an image is cheap to decode even if its header turns out to be false.
_SMALL_IMAGE_PIXELS = 1 << 24


class OpenFile:
    """An open file, together with the caller's options for reading it.

    `file` is None for a Zarr folder. `indices` asks for the values as stored: palette indices rather than
    colours, and no inversion or rescaling. `lazy` is as for `read`.

    `head` holds the start of the file, `size` its length in bytes, and `stamp` its `change_stamp` on opening.
    """

    def __init__(
        self,
        name: str | os.PathLike[str],
        file: io.FileIO | None,
        max_pixels: int,
        indices: bool,
        lazy: Lazy = False,
        head_bytes: int = _HEAD_BYTES,
    ) -> None:
        self._set_up(name, max_pixels, indices, lazy)
        if file:
            self._open(file, head_bytes)
        else:
            self.size, self.stamp, self.head = size_of(name), change_stamp(self.path), b""

    def _set_up(self, name: str | os.PathLike[str], max_pixels: int, indices: bool, lazy: Lazy) -> None:
        self._name, self.max_pixels, self.indices, self.lazy = name, max_pixels, indices, lazy
        self._file: Any = None
        self._streams: list[io.BytesIO] = []

    def _open(self, file: io.FileIO, head_bytes: int = _HEAD_BYTES) -> None:
        status = os.fstat(file.fileno())
        self._file, self.size, self.stamp = file, status.st_size, [(status.st_size, status.st_mtime_ns)]
        self.head = file.read(head_bytes)

    @property
    def name(self) -> str:
        """The name that the caller gave, which may be empty."""
        return os.fsdecode(self._name)

    @property
    def path(self) -> str:
        """The absolute path, by which the file can be opened again from any working directory."""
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
            self._streams.append(io.BytesIO(self.head))
            return self._streams[-1]
        if isinstance(self._file, io.FileIO):
            self._file = io.BufferedReader(self._file)
        self._file.seek(0)
        return self._file

    def release_streams(self) -> None:
        """A library's objects may refer to each other, and keep the bytes until garbage is collected."""
        for stream in self._streams:
            stream.close()

    def check_size(
        self,
        height: int,
        width: int,
        frames: int = 1,
        channels: int = 1,
        *,
        pixels_per_byte: float | None = None,
        limit: int | None = None,
    ) -> None:
        """Check the size that a header declares, before any memory is allocated for it.

        The number of pixels may not exceed `limit`, which defaults to `max_pixels`. Each group of up to four
        channels counts as one pixel.

        `pixels_per_byte` is the highest compression that the format can reach on one frame. With it, a file
        that is too short for its declared size is refused. That is needed because some decoders fill in
        missing pixels instead of failing.
        """
        if min(height, width, frames, channels) < 1:
            raise ReadError(f"empty image: its header says {width} x {height} pixels")
        count = height * width * frames * ((channels + 3) // 4)
        if count > (limit := limit or self.max_pixels):
            claim = " x ".join(map(str, [width, height, *(n for n in (frames, channels) if n > 1)]))
            error = TooLarge(
                f"too large: {claim} is {count:,} pixels, over the limit of {limit:,};"
                " raise it with --max-pixels (max_pixels= in Python)"
            )
            error.frames = frames
            raise error
        if pixels_per_byte and height * width > max(_SMALL_IMAGE_PIXELS, self.size * pixels_per_byte):
            raise truncated(f"{self.size:,} bytes cannot hold the {width} x {height} pixels that it claims")
