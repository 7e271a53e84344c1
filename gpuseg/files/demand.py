"""Pictures that stay in their file, and are decoded a row of tiles or a few planes at a time."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from ..picture import Picture
from .folders import version_of
from .pixels import TURNS
from .source import MAX_PIXELS, ReadError, Source, TooLarge, explained, truncated

MAX_ON_DEMAND = 1_000_000_000_000
LARGE_PLANE = 1 << 27  # pixels above which lazy="auto" leaves a plane in its file
LONG_STACK = 1 << 25  # likewise for a stack, whose outputs are the same either way
BLOCK = 1 << 22  # pixels decoded at a time, unless a row of tiles has more
PIXELS_PER_BYTE = 1 << 16  # only blank pictures come near this


class Stored(NamedTuple):
    """What a format says of its file. Sizes are those stored, before any turn."""

    name: str
    shape: tuple[int, int, int, int]  # N, H, W, C
    chunk: tuple[int, int, int]  # the frames, rows and columns that can only be decoded together
    read: Callable[[slice, slice, slice], Picture]  # a window, finished as the whole file would be
    masked: bool  # whether some pixel may be invalid
    orientation: int = 1


def wanted(source: Source, frames: int, height: int, width: int, channels: int) -> bool:
    """Whether the caller wants a picture of this size left in its file."""
    if source.lazy != "auto" or not frames * height * width * channels:
        return source.lazy is True and frames * height * width * channels > 0
    return frames * height * width * ((channels + 3) // 4) > (LONG_STACK if frames > 1 else LARGE_PLANE)


def on_demand(source: Source, stored: Stored) -> Picture:
    frames, height, width, channels = stored.shape
    # The usual limit guards memory, so here it is for one block. One that the user lowered is for the file.
    limit = source.max_pixels if source.max_pixels < MAX_PIXELS else max(source.max_pixels, MAX_ON_DEMAND)
    source.admit(height, width, frames, channels, limit=limit)
    if (count := frames * height * width) > max(LARGE_PLANE, source.size * PIXELS_PER_BYTE):
        raise truncated(f"{source.size:,} bytes cannot hold the {count:,} pixels that it claims")
    reader = Reader(stored._replace(read=partial(_unchanged, stored.read, source.path, source.version)))
    try:
        source.admit(reader.block_rows, reader.width, 1, channels)
        source.admit(*stored.chunk[1:], stored.chunk[0], channels)
    except TooLarge as error:
        raise TooLarge(f"{error}; that much must be decoded at once, so save it in small tiles") from None
    return reader.picture()


def _unchanged(read: Callable[..., Picture], path: str, version: object, *window: slice) -> Picture:
    """A window of the file as it was opened. One saved since would give a mask that is half of each."""
    try:
        return read(*window)
    finally:  # a change is also the true cause of whatever the decoder raised
        if (now := version_of(path)) != version:
            raise ReadError(f"the file {'changed' if now else 'was removed'} while it was being read")


class Reader:
    """Decodes blocks of upright rows, and keeps those that the last request needed."""

    def __init__(self, stored: Stored) -> None:
        self.stored, self.frames = stored, stored.shape[0]
        self._swap, down, _ = TURNS.get(stored.orientation, (False, 1, 1))
        self._flip = down < 0
        self.height, self.width = stored.shape[2:0:-1] if self._swap else stored.shape[1:3]
        unit = stored.chunk[2 if self._swap else 1]
        self.block_rows = min(self.height, unit * max(1, BLOCK // (unit * self.width)))
        edges = [*range(0, self.height, self.block_rows), self.height]
        self._edges = [self.height - edge for edge in reversed(edges)] if self._flip else edges
        self._kept: dict[tuple[int, ...], Picture] = {}
        self.large = self.height * self.width > LARGE_PLANE
        self.step = max(1, BLOCK // (self.height * self.width))  # planes at a time
        if stored.chunk[0] * self.height * self.width <= LARGE_PLANE:
            self.step += -self.step % stored.chunk[0]

    def picture(self) -> Picture:
        """RGB is grey only if it is so everywhere. A colour picture shows that in its first blocks."""
        for frame in range(0, self.frames, self.step):
            for top, bottom in pairwise(self._edges):
                [block] = self._blocks([(frame, min(frame + self.step, self.frames), top, bottom)])
                if not block.saved_as_rgb:
                    return self._like(block)
        return self._like(block)

    def _like(self, block: Picture) -> Picture:
        channels = () if block.channel_axis is None else block.pixels.shape[-1:]
        pixels: Any = Slices(self, "pixels", block.pixels.dtype, channels, 0 if self.frames == 1 else None)
        valid: Any = replace(pixels, field="valid", dtype=np.dtype(bool), channels=())
        # `solid` is not kept on demand. `planes` gives it to the parts of a stack that it brings into memory.
        return replace(block, pixels=pixels, valid=valid if self.stored.masked else None, solid=None)

    def pieces(self, first: int, last: int, top: int, bottom: int) -> Iterator[tuple[int, int, Picture]]:
        """The blocks that hold these rows of these frames, each after its own top and bottom."""
        edges = self._edges[bisect_right(self._edges, top) - 1 : bisect_right(self._edges, bottom - 1) + 1]
        blocks = self._blocks([(first, last, *rows) for rows in pairwise(edges)])
        return zip(edges, edges[1:], blocks, strict=False)

    def _blocks(self, keys: list[tuple[int, ...]]) -> list[Picture]:
        kept = self._kept
        if not all(key in kept for key in keys):
            self._kept = kept = {key: kept[key] for key in keys if key in kept}
            self._kept = kept = {key: kept.get(key) or self._decode(*key) for key in keys}
        return [kept[key] for key in keys]

    def _decode(self, first: int, last: int, top: int, bottom: int) -> Picture:
        rows = slice(self.height - bottom, self.height - top) if self._flip else slice(top, bottom)
        window = (slice(0, self.width), rows) if self._swap else (rows, slice(0, self.width))
        try:
            with explained(self.stored.name):
                return self.stored.read(slice(first, last), *window)
        except OSError as error:  # it comes amid writing, and must not pass for trouble with the output
            raise ReadError(f"cannot read on: {error.strerror}") from error


@dataclass(frozen=True)
class Slices:
    """The `pixels` or `valid` of a picture in its file. A slice gives rows, or planes of a stack."""

    reader: Reader
    field: str
    dtype: np.dtype[Any]
    channels: tuple[int, ...]
    frame: int | None  # None for a stack

    @property
    def shape(self) -> tuple[int, ...]:
        lead = (self.reader.frames,) if self.frame is None else ()
        return (*lead, self.reader.height, self.reader.width, *self.channels)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def as_rgb(self) -> "Slices":
        return replace(self, channels=(3,))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __getitem__(self, part: slice) -> np.ndarray:
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise TypeError(f"a picture that is read on demand takes one slice with no step, got {part!r}")
        start, stop, _ = part.indices(self.shape[0])
        if stop <= start:
            return np.empty((0, *self.shape[1:]), self.dtype)
        if self.frame is None:
            first, last, top, bottom = start, stop, 0, self.reader.height
        else:
            first, last, top, bottom = self.frame, self.frame + 1, start, stop
        out = np.empty((last - first, bottom - top, self.reader.width, math.prod(self.channels)), self.dtype)
        for above, below, block in self.reader.pieces(first, last, top, bottom):
            low, high = max(top, above), min(bottom, below)
            values = getattr(block, self.field)
            if values is not None:  # a block that is grey throughout has one channel, which fills all three
                values = values.reshape(len(out), below - above, out.shape[2], -1)
            out[:, low - top : high - top] = True if values is None else values[:, low - above : high - above]
        return out.reshape(stop - start, *self.shape[1:])


def is_on_demand(picture: Picture) -> bool:
    return isinstance(picture.pixels, Slices)


def stored_of(picture: Picture) -> Stored:
    """Of a picture that is read on demand."""
    return cast(Slices, picture.pixels).reader.stored


def fits_by_planes(picture: Picture) -> bool:
    """Whether each of its `parts` is in memory."""
    pixels: Any = picture.pixels
    return not is_on_demand(picture) or (picture.is_stack and not pixels.reader.large)


def parts(picture: Picture) -> Iterator[Picture]:
    """A picture in parts that methods take. Any but a stack that is read on demand is its own only part.

    Such a stack comes as short stacks in memory or, if its planes are large, as planes read on demand.
    """
    pixels: Any = picture.pixels
    valid: Any = picture.valid
    if not (is_on_demand(picture) and picture.is_stack):
        yield picture
    elif pixels.reader.large:
        for i in range(pixels.reader.frames):
            yield replace(picture, pixels=replace(pixels, frame=i), valid=valid and replace(valid, frame=i))
    else:
        for first in range(0, pixels.reader.frames, pixels.reader.step):
            yield planes(picture, slice(first, first + pixels.reader.step))


def planes(stack: Picture, some: slice) -> Picture:
    """Some planes of a stack, in memory."""
    valid: Any = stack.valid
    solid: Any = replace(valid, field="solid") if isinstance(valid, Slices) else stack.solid
    pixels, valid, solid = (None if each is None else each[some] for each in (stack.pixels, valid, solid))
    solid = None if solid is None or solid.all() else solid
    return replace(stack, pixels=cast(np.ndarray, pixels), valid=valid, solid=solid)
