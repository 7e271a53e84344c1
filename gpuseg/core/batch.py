"""Images of one size and type, and how they reach a device a piece at a time."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..backends import backend_of
from ..backends.base import Backend
from ..kernels.language import Array
from .booleans import normalised
from .on_demand import OnDemandArray

ALL = slice(None)
RESIDENT_SHARE = 1 / 4  # of a GPU's free memory may go to keeping large images there


class Piece(NamedTuple):
    """The same stretch of pixels, in reading order, from each of n images; on the device."""

    pixels: Array  # (n, size, stored channels), or whatever a fit has made of that
    valid: Array | None  # (n, size)
    offset: int  # pixels of the image that precede it
    size: int


@dataclass(frozen=True)
class Batch:
    pixels: Any  # (*lead, H, W, stored channels) with any strides, or a list of (H, W, stored channels)
    masks: tuple[Any, ...]  # likewise without channels; a pixel is valid where all are non-zero
    shape: tuple[int, ...]  # (*lead, H, W)
    dtype: np.dtype[Any]
    channels: int  # without alpha
    alpha: bool
    peak: float | None
    list_indices: tuple[int, ...] = ()  # where its images stood in the user's list,
    list_length: int = 0  # which was this long
    depth: int = 0  # of a volume, the planes that lie one below the other in each image
    model_black_and_span: tuple[float, float] | None = None  # a model's: see `features.tones`
    model_range: tuple[float, float] | None = None  # a model's least and greatest centre
    solid: Any = None  # like a mask: the `solid` of a picture that had an alpha channel
    check_finite: bool = True  # `load` looks for NaN and infinite pixels; if not, its caller does

    @property
    def leading_shape(self) -> tuple[int, ...]:
        return self.shape[:-2]

    @property
    def user_shape(self) -> tuple[int, ...]:
        """The shape that the user knows: a volume has its planes back."""
        return (
            (*self.leading_shape, self.depth, self.shape[-2] // self.depth, self.shape[-1])
            if self.depth
            else self.shape
        )

    @property
    def count(self) -> int:
        return math.prod(self.shape[:-2])

    @property
    def size(self) -> int:
        return self.shape[-2] * self.shape[-1]

    @property
    def image_bytes(self) -> int:
        """What one image and its masks take on a device."""
        return self.size * (self.working_dtype.itemsize * (self.channels + self.alpha) + len(self.masks))

    @property
    def on_demand(self) -> bool:
        return isinstance(self.pixels, OnDemandArray)

    @cached_property
    def input_backend(self) -> Backend:
        """Where the pixels lie, and results go."""
        return backend_of_pixels(self.pixels)

    @cached_property
    def working_dtype(self) -> np.dtype[Any]:
        """The nearest type that kernels take."""
        if self.dtype.kind == "f":
            return np.dtype(np.float32 if self.dtype.itemsize <= 4 else np.float64)
        return np.dtype(np.uint8) if self.dtype.kind == "b" else self.dtype.newbyteorder("=")

    @property
    def small_integers(self) -> bool:
        """Whether pixels are integers of up to 16 bits."""
        return self.dtype.kind != "f" and self.dtype.itemsize <= 2

    @property
    def all_valid(self) -> bool:
        """Whether every pixel is known to be valid, without a look at them."""
        return not (self.masks or self.alpha or self.dtype.kind == "f")

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name != "input_backend"
        }  # it holds streams

    def __getitem__(self, i: int) -> "Batch":
        masks, solid = tuple(m[i] for m in self.masks), None if self.solid is None else self.solid[i]
        return replace(self, pixels=self.pixels[i], masks=masks, shape=self.shape[1:], solid=solid)

    def as_volumes(self) -> "Batch":
        """The last batch axis, run together with the rows."""
        if not self.leading_shape or not self.count:
            return self
        shape = (*self.shape[:-3], self.shape[-3] * self.shape[-2], self.shape[-1])
        with self.input_backend.current():
            pixels, masks = self.pixels.reshape(*shape, -1), tuple(mask.reshape(shape) for mask in self.masks)
        return replace(self, pixels=pixels, masks=masks, shape=shape, depth=self.shape[-3])

    def _take(self, array: Any, images: slice, rows: Any, columns: Any) -> Array:
        """Part of `pixels` or of a mask, with one leading axis. A view where strides allow."""
        if isinstance(array, list):
            parts = array[images]
            if len(parts) == 1:
                return parts[0][rows, columns][None]
            xp = backend_of(parts[0]).xp
            if xp is not np and not isinstance(rows, slice):  # one launch for all, not several for each
                return xp.concatenate(parts).reshape(-1, *parts[0].shape)[:, rows, columns]
            if not isinstance(rows, slice) or rows.indices(self.shape[-2])[:2] != (0, self.shape[-2]):
                parts = [one[rows, columns] for one in parts]  # several images are never cut across
            return xp.concatenate(parts).reshape(-1, *parts[0].shape)
        if len(self.leading_shape) == 1:
            return array[images, rows, columns]
        if images.stop - images.start == 1:
            where = map(int, np.unravel_index(images.start, self.leading_shape)) if self.leading_shape else ()
            return array[(*where, rows, columns)][None]
        if array.flags.c_contiguous:
            return array.reshape(-1, *array.shape[len(self.leading_shape) :])[images, rows, columns]
        xp = backend_of(array).xp
        return array[xp.unravel_index(xp.arange(images.start, images.stop), self.leading_shape)][
            :, rows, columns
        ]

    @contextmanager
    def held_on(self, backend: Backend, images: slice) -> Iterator[None]:
        """Meanwhile these images are uploaded once, however this thread loads them, and however often."""
        token = _held.set(_Held(self, backend, images))
        try:
            yield
        finally:
            _held.reset(token)

    def _fetch(self, backend: Backend, images: slice, rows: Any, columns: Any) -> list[Array]:
        """Part of the pixels and of each mask, contiguous on the device."""

        def fetch(array: Any, dtype: Any) -> Array:
            with backend_of_pixels(
                array
            ).current():  # picking and stacking are work for the array's own device
                part = self._take(array, images, rows, columns)
            if dtype is bool and isinstance(part, np.ndarray):  # a cast normalises the pixels themselves
                part = normalised(part)
            return to_device(part, backend, dtype)

        return [fetch(self.pixels, self.working_dtype), *(fetch(mask, bool) for mask in self.masks)]

    def load(
        self, backend: Backend, images: slice, rows: Any = ALL, columns: Any = ALL, offset: int = 0
    ) -> Piece:
        """Rows and columns are slices, or two equal arrays that name single pixels."""
        xp, n, held = backend.xp, images.stop - images.start, _held.get()
        if held and held.serves(self, backend, images, rows):
            pixels, *masks = held.fetch(images, rows, columns)
        else:
            pixels, *masks = self._fetch(backend, images, rows, columns)
        pixels = pixels.reshape(n, -1, pixels.shape[-1])
        checks = [mask.reshape(n, -1) for mask in masks]
        if self.alpha:
            checks.append(pixels[..., -1] > 0)
        if self.check_finite and self.dtype.kind == "f" and not (finite := xp.isfinite(pixels)).all():
            checks += [finite[..., c] for c in range(self.channels)]
        valid = None
        for check in checks:
            valid = check if valid is None else valid & check
        if valid is not None:
            valid = None if valid.all() else xp.ascontiguousarray(valid)
        return Piece(pixels, valid, offset, pixels.shape[1])

    def load_solid(self, backend: Backend, images: slice) -> Array:
        """(n, size) of `solid`."""
        return to_device(self._take(self.solid, images, ALL, ALL), backend).reshape(-1, self.size)

    def pieces(self, backend: Backend, images: slice, limit: int) -> "Pieces":
        """The images whole, or one image in bands of at most `limit` pixels."""
        height, width = self.shape[-2:]
        rows, columns = max(1, limit // width), min(width, limit)

        def walk() -> Iterator[Piece]:
            for y in range(0, height, rows):
                for x in range(0, width, columns):
                    yield self.load(backend, images, slice(y, y + rows), slice(x, x + columns), y * width + x)

        count = -(-height // rows) * -(-width // columns)
        # A picture that is read on demand is outside any chunk, so `held_on` does not keep it.
        keep = count > 1 and self.on_demand and self.image_bytes <= backend.free_bytes() * RESIDENT_SHARE
        return Pieces(walk, images.stop - images.start, self.size, count, keep)


@dataclass
class _Held:
    """Some images of a batch on the host, and their copy on a GPU, which is made when it is first needed."""

    batch: Batch
    backend: Backend
    images: slice

    @cached_property
    def _arrays(self) -> list[Array]:
        return self.batch._fetch(self.backend, self.images, ALL, ALL)

    def serves(self, batch: Batch, backend: Backend, images: slice, rows: Any) -> bool:
        same = batch.pixels is self.batch.pixels and batch.masks is self.batch.masks
        inside = self.images.start <= images.start and images.stop <= self.images.stop
        # For a few images, to upload the places of single pixels would cost more than to upload those pixels.
        cheaper = isinstance(rows, slice) or (
            (images.stop - images.start) * batch.image_bytes > 2 * rows.itemsize * batch.size
        )
        return same and inside and cheaper and backend is self.backend

    def fetch(self, images: slice, rows: Any, columns: Any) -> list[Array]:
        some = slice(images.start - self.images.start, images.stop - self.images.start)
        if not isinstance(rows, slice):
            rows, columns = self.backend.put(rows), self.backend.put(columns)
        return [self.backend.put(array[some, rows, columns]) for array in self._arrays]


_held: ContextVar[_Held | None] = ContextVar("held", default=None)


class Pieces:
    """The pieces of n images of `size` pixels, to go through repeatedly. A lone piece is made once."""

    def __init__(
        self, walk: Callable[[], Iterator[Piece]], n: int, size: int, count: int, keep: bool = False
    ) -> None:
        self.n, self.size, self.count = n, size, count
        self._walk = walk
        self._kept = list(walk()) if count == 1 or keep else None

    def __iter__(self) -> Iterator[Piece]:
        return self._walk() if self._kept is None else iter(self._kept)

    def map(self, change: Callable[[Piece], Piece]) -> "Pieces":
        return Pieces(lambda: map(change, self), self.n, self.size, self.count)


def count_valid(backend: Backend, valid: Array | None, n: int, size: int) -> np.ndarray:
    """How many of each image's `size` pixels are valid."""
    if valid is None:
        return np.full(n, size)
    if backend.xp is np:  # which counts quickly only without an axis
        return np.array([np.count_nonzero(each) for each in valid])
    return backend.get(valid.reshape(n, -1).sum(1))


def backend_of_pixels(array: Any) -> Backend:
    """The device of an array, or of a list of them."""
    return backend_of(array[0] if isinstance(array, list) else array)


def to_device(array: Array, backend: Backend, dtype: Any = None) -> Array:
    """An array of any device, contiguous on `backend`."""
    source = backend_of(array)
    return backend.put(array if source is backend else source.get(array), dtype)
