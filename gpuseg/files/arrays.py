"""Read windows from arrays with named axes, as TIFF, .npy and Zarr files hold them.

`axes` is a string with a letter for each axis, as in tifffile: Y for rows, X for columns, C for channels and
S for the samples of an RGB(A) pixel. Any other letter, such as Z, T or Q (unknown), counts frames. Frames are
ordered with Z fastest and T next, whatever the file's order. A window is a range of frames, rows and columns,
with all channels.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..picture import Picture
from . import demand
from .errors import NotAnImage, ReadError, truncated
from .open_file import OpenFile
from .pixels import to_picture

# A window that is not contiguous in its file is read through a buffer of this size.
_BUFFER_BYTES = 1 << 20
# Reading through a gap of up to this size is quicker than seeking past it.
_MAX_GAP_BYTES = 1 << 14


def to_nhwc(array: np.ndarray, axes: str) -> np.ndarray:
    """Reshape to (N, H, W, C). The C and S axes are merged into channels, and all others into frames."""
    return array.transpose(_order(axes)).reshape(nhwc_shape(array.shape, axes))


def _order(axes: str) -> list[int]:
    """The indices of the axes, from the slowest to the fastest in (N, H, W, C)."""
    return sorted(range(len(axes)), key=lambda i: "TZYXCS".find(axes[i]))


def depth_of(shape: Sequence[int], axes: str) -> int | None:
    """`Picture.depth`: the length of Z, or 1 if the frames are all something else, such as times."""
    frame_axes = {axis: n for n, axis in zip(shape, axes, strict=True) if axis not in "YXCS" and n > 1}
    if "Z" in frame_axes:
        return frame_axes["Z"]
    return 1 if frame_axes and frame_axes.keys().isdisjoint("QI") else None


def nhwc_shape(shape: Sequence[int], axes: str) -> tuple[int, int, int, int]:
    """The shape that `to_nhwc` gives."""
    frames = math.prod(n for n, axis in zip(shape, axes, strict=True) if axis not in "YXCS")
    channels = math.prod(n for n, axis in zip(shape, axes, strict=True) if axis in "CS")
    return frames, shape[axes.index("Y")], shape[axes.index("X")], channels


def guess_axes(shape: Sequence[int], dtype: np.dtype[Any], what: str) -> str:
    """The axes of an array whose file does not name them. `what` is the format's name, for errors.

    A last axis of 1, 3 or 4 holds grey, RGB or RGBA samples, as it does for an array passed to a method.
    """
    if dtype.kind not in "buif" or len(shape) < 2:
        raise NotAnImage(f"not an image: a {what} array of type {dtype} and shape {shape}")
    if len(shape) > 2 and shape[-1] in (1, 3, 4):
        return "YXS".rjust(len(shape), "Q")
    if any(length in (3, 4) for length in shape[1:-2]):
        raise ReadError(
            f"a {what} array of shape {shape} could be colour or stacks of grey planes: save it with its "
            "channels last, or as (planes, H, W)"
        )
    return "YX".rjust(len(shape), "Q")


def read_window(array: Any, axes: str, frames: slice, rows: slice, columns: slice) -> np.ndarray:
    """Read a window as (N, H, W, C) from any array that can be indexed with a slice for each axis."""
    where = [{"Y": rows, "X": columns}.get(a, slice(0, n)) for n, a in zip(array.shape, axes, strict=True)]
    frame_axes = [i for i in _order(axes) if axes[i] not in "YXCS" and array.shape[i] > 1]
    pieces, first = [], frames.start
    # Frames that are consecutive along the last frame axis are read with one slice.
    while first < frames.stop:
        count = 1
        if frame_axes:
            position = np.unravel_index(first, [array.shape[i] for i in frame_axes])
            count = min(frames.stop - first, array.shape[frame_axes[-1]] - int(position[-1]))
            for i, at in zip(frame_axes, map(int, position), strict=True):
                where[i] = slice(at, at + (count if i == frame_axes[-1] else 1))
        pieces.append(to_nhwc(array[tuple(where)], axes))
        first += count
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def open_on_demand(
    source: OpenFile, name: str, array: Any, axes: str, chunk: tuple[int, int, int], **metadata: Any
) -> Picture:
    """A picture that reads `array` on demand.

    `name` and `chunk` are as in `demand.StoredImage`, and `metadata` as for `to_picture`.
    """
    shape = nhwc_shape(array.shape, axes)

    def read(*where: slice) -> Picture:
        return array_to_picture(read_window(array, axes, *where), axes, **metadata)

    return demand.open_picture(
        source, demand.StoredImage(name, shape, chunk, read, "S" in axes and shape[3] == 4)
    )


def array_to_picture(samples: np.ndarray, axes: str, **metadata: Any) -> Picture:
    """Make a picture from (N, H, W, C). Only an S axis can be RGB or hold alpha; C is kept whole."""
    return to_picture(samples, alpha="S" in axes and samples.shape[3] == 4, rgb="S" in axes, **metadata)


@dataclass(frozen=True)
class RawArray:
    """An uncompressed array at `offset` bytes into a file, which is indexed with a slice for each axis.

    The file is not memory-mapped, because a mapped file that shrinks crashes the process that reads it.
    """

    path: str
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool = False

    def __getitem__(self, where: tuple[slice, ...]) -> np.ndarray:
        shape, where = (self.shape[::-1], where[::-1]) if self.fortran else (self.shape, where)
        strides = [self.dtype.itemsize * math.prod(shape[i + 1 :]) for i in range(len(shape))]
        out = np.empty([part.stop - part.start for part in where], self.dtype.newbyteorder("="))
        with open(self.path, "rb", buffering=0) as file:
            start = self.offset + sum(part.start * s for part, s in zip(where, strides, strict=True))
            self._copy(file, start, strides, out)
        return out.T if self.fortran else out

    def _copy(self, file: io.FileIO, start: int, strides: list[int], out: np.ndarray) -> None:
        """Fill `out`, which is contiguous, from values that lie `strides` apart in the file."""
        length = out.itemsize + sum((n - 1) * stride for n, stride in zip(out.shape, strides, strict=True))
        if length == out.nbytes:
            _read_into(file, start, out)
            if not self.dtype.isnative:
                out.byteswap(inplace=True)
            return
        # Slices along the first axis are read several at once, gaps and all, unless the gaps are long.
        inner = length - (len(out) - 1) * strides[0]
        count = 1 if strides[0] - inner > _MAX_GAP_BYTES else max(1, _BUFFER_BYTES // strides[0])
        if count == 1 or len(out) == 1:
            for i in range(len(out)):
                self._copy(file, start + i * strides[0], strides[1:], out[i, ...])
            return
        buffer = np.empty(min(length, count * strides[0]), np.uint8)
        for i in range(0, len(out), count):
            part = out[i : i + count]
            _read_into(file, start + i * strides[0], buffer[: (len(part) - 1) * strides[0] + inner])
            part[...] = np.ndarray(part.shape, self.dtype, buffer, 0, strides)


def read_bytes(path: str, start: int, count: int) -> np.ndarray:
    """`count` bytes of a file from `start`, as uint8."""
    out = np.empty(count, np.uint8)
    with open(path, "rb", buffering=0) as file:
        _read_into(file, start, out)
    return out


def _read_into(file: io.FileIO, start: int, out: np.ndarray) -> None:
    file.seek(start)
    rest = out.reshape(-1).view(np.uint8).data
    while rest:
        if not (count := file.readinto(rest)):
            raise truncated("it ends before its pixels do")
        rest = rest[count:]
