"""Read a picture on demand: it stays in its file, and is decoded one block at a time.

A block is a run of whole rows of one plane, usually a row of tiles, or a few whole planes of a stack. A
format describes its file as a `StoredImage`, and `open_picture` turns that into a `Picture` whose arrays are
`FileArray`s.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from ..picture import ConvertedArray, Picture
from .errors import ReadError, TooLarge, as_read_error, truncated
from .open_file import MAX_PIXELS, OpenFile
from .pixels import ORIENTATIONS
from .zarr_folders import change_stamp

# The default limit on the pixels of a file that is read on demand.
MAX_ON_DEMAND = 1_000_000_000_000
# With lazy="auto", a single plane of more pixels than this is read on demand.
LARGE_PLANE = 1 << 27
# So is a stack of more pixels than this. The limit is lower, since a stack's outputs are the same either way.
LONG_STACK = 1 << 25
# The pixels in a block, unless one row of tiles has more.
BLOCK = 1 << 22
# A file that declares more pixels for each of its bytes is taken to be truncated. Only blank images come
# close.
PIXELS_PER_BYTE = 1 << 16


class StoredImage(NamedTuple):
    """How a format describes an image in its file. Sizes are as stored, before any rotation."""

    name: str  # of the format, for error messages
    shape: tuple[int, int, int, int]  # N, H, W, C
    chunk: tuple[int, int, int]  # the frames, rows and columns that can only be decoded together
    read: Callable[[slice, slice, slice], Picture]  # decodes a range of frames, rows and columns
    has_invalid: bool  # whether some pixel may be invalid
    orientation: int = 1
    is_counted: bool = False  # whether its frames were counted in the file, and not taken from a header
    # Given a block's key, which of its upright pixels lie inside a region of interest, as ([N,] rows, W).
    inside: Callable[[int, int, int, int], np.ndarray] | None = None


def is_wanted(source: OpenFile, frames: int, height: int, width: int, channels: int) -> bool:
    """Whether the caller's `lazy` option asks for a picture of this size to be read on demand."""
    if source.lazy != "auto" or not frames * height * width * channels:
        return source.lazy is True and frames * height * width * channels > 0
    return frames * height * width * ((channels + 3) // 4) > (LONG_STACK if frames > 1 else LARGE_PLANE)


def pixel_limit(source: OpenFile) -> int:
    """The most pixels that a picture which is read on demand may have."""
    # `max_pixels` protects memory, so here it applies to one block and not to the whole file. But a user who
    # has set it below the default wants larger files refused, and then it applies to the file too.
    return source.max_pixels if source.max_pixels < MAX_PIXELS else max(source.max_pixels, MAX_ON_DEMAND)


def open_picture(source: OpenFile, stored: StoredImage) -> Picture:
    """Check the image's size, and return a picture that decodes it on demand."""
    frames, height, width, channels = stored.shape
    source.check_size(height, width, frames, channels, limit=pixel_limit(source))
    if (count := (1 if stored.is_counted else frames) * height * width) > max(
        LARGE_PLANE, source.size * PIXELS_PER_BYTE
    ):
        raise truncated(f"{source.size:,} bytes cannot hold the {count:,} pixels that it claims")
    reader = BlockReader(
        stored._replace(read=partial(_read_if_unchanged, stored.read, source.path, source.stamp))
    )
    try:
        source.check_size(reader.block_rows, reader.width, 1, channels)
        source.check_size(*stored.chunk[1:], stored.chunk[0], channels)
    except TooLarge as error:
        raise TooLarge(f"{error}; that much must be decoded at once, so save it in small tiles") from None
    return reader.picture()


def _read_if_unchanged(read: Callable[..., Picture], path: str, stamp: object, *window: slice) -> Picture:
    """Read a window, and fail if the file has changed since it was opened.

    Otherwise a mask could come partly from the old image and partly from the new one.
    """
    try:
        return read(*window)
    finally:  # If the decoder failed too, the change is the real cause, so this error replaces that one.
        if (now := change_stamp(path)) != stamp:
            raise ReadError(f"the file {'changed' if now else 'was removed'} while it was being read")


class BlockReader:
    """Decodes blocks of upright rows, and caches those that the last request used.

    A block's key is (first frame, end frame, top row, end row), where the ends are exclusive.
    """

    def __init__(self, stored: StoredImage) -> None:
        self.stored, self.frames = stored, stored.shape[0]
        self._swap, down, _ = ORIENTATIONS.get(stored.orientation, (False, 1, 1))
        self._flip = down < 0
        self.height, self.width = stored.shape[2:0:-1] if self._swap else stored.shape[1:3]
        tile_rows = stored.chunk[2 if self._swap else 1]
        self.block_rows = min(self.height, tile_rows * max(1, BLOCK // (tile_rows * self.width)))
        edges = [*range(0, self.height, self.block_rows), self.height]
        # The rows at which blocks start and end. In a flipped image, the tiles are aligned with the bottom.
        self._edges = [self.height - edge for edge in reversed(edges)] if self._flip else edges
        self._cache: dict[tuple[int, ...], Picture] = {}
        self.has_large_planes = self.height * self.width > LARGE_PLANE
        self.planes_per_block = max(1, BLOCK // (self.height * self.width))
        # Round up to whole chunks if one fits in memory, so that no chunk is decoded twice.
        if stored.chunk[0] * self.height * self.width <= LARGE_PLANE:
            self.planes_per_block += -self.planes_per_block % stored.chunk[0]

    def picture(self) -> Picture:
        """The picture that reads from this reader.

        An RGB file counts as grey only if its channels are equal everywhere. So blocks are decoded until one
        shows colour, which in a colour picture is usually the first.
        """
        for frame in range(0, self.frames, self.planes_per_block):
            for top, bottom in pairwise(self._edges):
                [block] = self._blocks(
                    [(frame, min(frame + self.planes_per_block, self.frames), top, bottom)]
                )
                if not block.saved_as_rgb:
                    return self._picture_like(block)
        return self._picture_like(block)

    def _picture_like(self, block: Picture) -> Picture:
        """The whole picture, with the type, channels and metadata of `block`."""
        channels = () if block.channel_axis is None else block.pixels.shape[-1:]
        pixels: Any = FileArray(self, "pixels", block.pixels.dtype, channels, 0 if self.frames == 1 else None)
        valid: Any = replace(pixels, field="valid", dtype=np.dtype(bool), channels=())
        # A picture that is read on demand has no `solid`. `planes` adds it to the planes that it loads.
        return replace(block, pixels=pixels, valid=valid if self.stored.has_invalid else None, solid=None)

    def blocks_covering(
        self, first: int, last: int, top: int, bottom: int
    ) -> Iterator[tuple[int, int, Picture]]:
        """The blocks that cover rows `top:bottom` of frames `first:last`, each as (top, bottom, block)."""
        edges = self._edges[bisect_right(self._edges, top) - 1 : bisect_right(self._edges, bottom - 1) + 1]
        blocks = self._blocks([(first, last, *rows) for rows in pairwise(edges)])
        return zip(edges, edges[1:], blocks, strict=False)

    def _blocks(self, keys: list[tuple[int, ...]]) -> list[Picture]:
        cache = self._cache
        if not all(key in cache for key in keys):
            # Free the blocks that are no longer needed before any new one is decoded.
            self._cache = cache = {key: cache[key] for key in keys if key in cache}
            self._cache = cache = {key: cache.get(key) or self._decode(*key) for key in keys}
        return [cache[key] for key in keys]

    def _decode(self, first: int, last: int, top: int, bottom: int) -> Picture:
        rows = slice(self.height - bottom, self.height - top) if self._flip else slice(top, bottom)
        window = (slice(0, self.width), rows) if self._swap else (rows, slice(0, self.width))
        try:
            with as_read_error(self.stored.name):
                block = self.stored.read(slice(first, last), *window)
            return (
                restricted(block, self.stored.inside(first, last, top, bottom))
                if self.stored.inside
                else block
            )
        except OSError as error:  # it comes amid writing, and must not pass for trouble with the output
            # The caller is writing its outputs by now, and would report an OSError as a failure to write.
            raise ReadError(f"cannot read on: {error.strerror}") from error


@dataclass(frozen=True)
class FileArray:
    """One array of a picture that is read on demand. Slicing it gives rows, or planes of a stack."""

    reader: BlockReader
    field: str  # the field of `Picture` that this stands for: "pixels", "valid" or "solid"
    dtype: np.dtype[Any]
    channels: tuple[int, ...]  # (C,), or () if there is no channel axis
    frame: int | None  # the plane that this stands for, or None for the whole stack

    @property
    def shape(self) -> tuple[int, ...]:
        frames = (self.reader.frames,) if self.frame is None else ()
        return (*frames, self.reader.height, self.reader.width, *self.channels)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def as_rgb(self) -> "FileArray":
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
        for above, below, block in self.reader.blocks_covering(first, last, top, bottom):
            low, high = max(top, above), min(bottom, below)
            values = getattr(block, self.field)
            # A grey block of a colour picture has one channel, which is broadcast to all three below.
            if values is not None:
                values = values.reshape(len(out), below - above, out.shape[2], -1)
            out[:, low - top : high - top] = True if values is None else values[:, low - above : high - above]
        return out.reshape(stop - start, *self.shape[1:])


def restricted(picture: Picture, inside: np.ndarray) -> Picture:
    """A picture in memory, made invalid where `inside` is false. One plane of that serves a whole stack."""
    inside = np.broadcast_to(inside if picture.is_stack else inside.reshape(picture.shape), picture.shape)
    return replace(picture, valid=inside.copy() if picture.valid is None else inside & picture.valid)


def restricted_on_demand(picture: Picture, inside: Callable[[int, int, int, int], np.ndarray]) -> Picture:
    """Likewise for a picture that is read on demand. `inside` is as in `StoredImage`."""
    reader = BlockReader(stored_image(picture)._replace(inside=inside, has_invalid=True))
    pixels: Any = replace(cast(FileArray, picture.pixels), reader=reader)
    return replace(
        picture, pixels=pixels, valid=replace(pixels, field="valid", dtype=np.dtype(bool), channels=())
    )


def is_on_demand(picture: Picture) -> bool:
    return isinstance(getattr(picture.pixels, "reader", None), BlockReader)


def stored_image(picture: Picture) -> StoredImage:
    """The description of the file behind a picture that is read on demand."""
    return cast(FileArray, picture.pixels).reader.stored


def fits_by_planes(picture: Picture) -> bool:
    """Whether each of the picture's `parts` is an array in memory."""
    pixels: Any = picture.pixels
    return not is_on_demand(picture) or (picture.is_stack and not pixels.reader.has_large_planes)


def parts(picture: Picture, frames: range | None = None) -> Iterator[Picture]:
    """Split a picture, or these `frames` of one that is read on demand, into parts that the methods accept.

    A stack that is read on demand gives short stacks in memory or, if its planes are large, single planes
    that are read on demand. A short stack is either whole volumes or a piece of one. Any other picture is
    yielded as it is.
    """
    pixels: Any = picture.pixels
    valid: Any = picture.valid
    if not (is_on_demand(picture) and picture.is_stack):
        yield picture
        return
    frames = range(pixels.reader.frames) if frames is None else frames
    if pixels.reader.has_large_planes:
        for i in frames:
            yield replace(picture, pixels=_plane_of(pixels, i), valid=valid and _plane_of(valid, i))
        return
    depth, step, first = picture.volumes_shape[1], pixels.reader.planes_per_block, frames.start
    while first < frames.stop:
        if depth <= step and not first % depth:
            last = first + step - step % depth
        else:
            last = min(first + step, first - first % depth + depth)
        yield planes(picture, slice(first, min(last, frames.stop)))
        first = last


def _plane_of(stack: Any, frame: int) -> Any:
    """One plane of a stack's array, which is still read on demand."""
    if isinstance(stack, ConvertedArray):
        return replace(stack, sources=tuple(_plane_of(source, frame) for source in stack.sources))
    return replace(stack, frame=frame)


def planes(stack: Picture, frames: slice) -> Picture:
    """Load a range of a stack's planes into memory."""
    valid: Any = stack.valid
    solid: Any = replace(valid, field="solid") if isinstance(valid, FileArray) else stack.solid
    pixels, valid, solid = (None if each is None else each[frames] for each in (stack.pixels, valid, solid))
    valid, solid = (None if each is None or each.all() else each for each in (valid, solid))
    assert pixels is not None
    depth = stack.depth and min(stack.depth, len(pixels))
    dpis = stack.plane_dpis and stack.plane_dpis[frames]
    return replace(stack, pixels=pixels, valid=valid, solid=solid, depth=depth, plane_dpis=dpis)


def one_plane(stack: Picture, number: int) -> Picture:
    """Load one plane of a stack into memory, as a picture of its own."""
    one = planes(stack, slice(number, number + 1))
    valid, solid = (None if each is None else each[0] for each in (one.valid, one.solid))
    dpi = one.plane_dpis[0] if one.plane_dpis else one.dpi
    return replace(one, pixels=one.pixels[0], valid=valid, solid=solid, dpi=dpi, plane_dpis=None)
