"""Windows on arrays with named axes: Y and X, C and S for channels, and any other letter for frames."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..picture import Picture
from . import demand
from .pixels import finish
from .source import NotAnImage, ReadError, Source, truncated

_BUFFER = 1 << 20  # bytes of a file at a time, where only some of them are wanted
_GAP = 1 << 14  # bytes that take longer to read than to skip


def arrange(array: np.ndarray, axes: str) -> np.ndarray:
    """As (N, H, W, C): channels and samples go last, and every other axis counts frames."""
    order = sorted(range(len(axes)), key=lambda i: "YXCS".find(axes[i]))
    return array.transpose(order).reshape(extent(array.shape, axes))


def extent(shape: Sequence[int], axes: str) -> tuple[int, int, int, int]:
    """The shape that `arrange` gives."""
    frames = math.prod(n for n, axis in zip(shape, axes, strict=True) if axis not in "YXCS")
    channels = math.prod(n for n, axis in zip(shape, axes, strict=True) if axis in "CS")
    return frames, shape[axes.index("Y")], shape[axes.index("X")], channels


def plain_axes(shape: Sequence[int], dtype: np.dtype[Any], what: str) -> str:
    """With no word on the axes, a last one of 3 or 4 is RGB or RGBA, as for any array."""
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


def window(array: Any, axes: str, frames: slice, rows: slice, columns: slice) -> np.ndarray:
    """(N, H, W, C) from any array that takes a slice for each axis."""
    where = [{"Y": rows, "X": columns}.get(a, slice(0, n)) for n, a in zip(array.shape, axes, strict=True)]
    lead = [i for i, axis in enumerate(axes) if axis not in "YXCS" and array.shape[i] > 1]
    runs, first = [], frames.start
    while first < frames.stop:  # frames that follow each other along the last of their axes come together
        count = 1
        if lead:
            place = np.unravel_index(first, [array.shape[i] for i in lead])
            count = min(frames.stop - first, array.shape[lead[-1]] - int(place[-1]))
            for i, at in zip(lead, map(int, place), strict=True):
                where[i] = slice(at, at + (count if i == lead[-1] else 1))
        runs.append(arrange(array[tuple(where)], axes))
        first += count
    return runs[0] if len(runs) == 1 else np.concatenate(runs)


def on_demand(source: Source, name: str, array: Any, axes: str, chunk: tuple[int, int, int]) -> Picture:
    """A picture of an array that has no tags."""
    shape = extent(array.shape, axes)

    def read(*where: slice) -> Picture:
        return finished(window(array, axes, *where), axes)

    return demand.on_demand(source, demand.Stored(name, shape, chunk, read, "S" in axes and shape[3] == 4))


def finished(samples: np.ndarray, axes: str) -> Picture:
    """Channels that are named as such all stay, as in an OME-TIFF."""
    return finish(samples, alpha="S" in axes and samples.shape[3] == 4, rgb="S" in axes)


@dataclass(frozen=True)
class Raw:
    """An uncompressed array in a file. It is not mapped: a mapped file that shrinks kills its reader."""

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
        count = 1 if strides[0] - inner > _GAP else max(1, _BUFFER // strides[0])
        if count == 1 or len(out) == 1:
            for i in range(len(out)):
                self._copy(file, start + i * strides[0], strides[1:], out[i, ...])
            return
        buffer = np.empty(min(length, count * strides[0]), np.uint8)
        for i in range(0, len(out), count):
            part = out[i : i + count]
            _read_into(file, start + i * strides[0], buffer[: (len(part) - 1) * strides[0] + inner])
            part[...] = np.ndarray(part.shape, self.dtype, buffer, 0, strides)


def _read_into(file: io.FileIO, start: int, out: np.ndarray) -> None:
    file.seek(start)
    rest = out.reshape(-1).view(np.uint8).data
    while rest:
        if not (count := file.readinto(rest)):
            raise truncated("it ends before its pixels do")
        rest = rest[count:]
