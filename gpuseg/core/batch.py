"""A batch is images of one size and type, wherever they lie. This file brings its pixels to a device.

An image that is too large to hold at once travels in *pieces*: runs of consecutive pixels, in reading order.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..backends import backend_of
from ..backends.base import Backend
from ..channels import Chosen
from ..kernels.language import Array
from .booleans import normalised
from .caching import cached_property
from .on_demand import OnDemandArray

ALL = slice(None)
RESIDENT_SHARE = 1 / 4  # the share of a GPU's free memory that may hold copies of large images


class Piece(NamedTuple):
    """The same run of pixels from each of n images, on the device that works on them."""

    pixels: Array  # (n, size, channels with alpha), unless a method has converted them
    valid: Array | None  # bool (n, size); None if every pixel is valid
    offset: int  # how many pixels of the image come before the run
    size: int


@dataclass(frozen=True)
class Batch:
    """Images of one size and type. `...` below is `leading_shape`; methods number the images through it.

    Attributes
    ----------
    pixels : (..., H, W, channels with alpha) with any strides; or a list of single images' arrays.
    masks : validity masks, like `pixels` without channels. A pixel is valid where all are non-zero.
    shape : (..., H, W).
    channels : without alpha.
    alpha : whether a last channel holds opacity. A fully transparent pixel is invalid.
    peak : the value of full brightness, if the file stated it.
    list_indices, list_length : if the user passed a list, where these images stood in it, and its length.
    depth : for volumes, how many planes are stacked along H; otherwise 0.
    stated_depth : how many planes of a stack make one volume, if its file says; otherwise 0.
    model_black_and_span : stands in for `value_range.black_and_span`, so that a model sees all images alike.
    model_range : a model's lowest and highest centre, which the encoding of colours must be able to hold.
    solid : `Picture.solid`, arranged like a validity mask.
    check_finite : whether `load` marks NaN and infinite pixels invalid. If not, its caller must.
    named_channels, chosen : `Picture.has_named_channels` and `Picture.chosen`.
    """

    pixels: Any
    masks: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    channels: int
    alpha: bool
    peak: float | None
    list_indices: tuple[int, ...] = ()
    list_length: int = 0
    depth: int = 0
    stated_depth: int = 0
    model_black_and_span: tuple[float, float] | None = None
    model_range: tuple[float, float] | None = None
    solid: Any = None
    check_finite: bool = True
    named_channels: bool = False
    chosen: Chosen | None = None

    @property
    def is_rgb(self) -> bool:
        """Whether the channels are red, green and blue. No others have a hue, a luminance or Lab values."""
        return self.channels == 3 and not self.named_channels

    @property
    def is_index(self) -> bool:
        """Whether the pixels are a normalised difference of two channels."""
        return self.chosen is not None and self.chosen.use == "index" and self.working_dtype == np.float32

    @property
    def leading_shape(self) -> tuple[int, ...]:
        return self.shape[:-2]

    @property
    def user_shape(self) -> tuple[int, ...]:
        """`shape`, with a volume's planes on an axis of their own again."""
        if not self.depth:
            return self.shape
        if self.stated_depth:  # A picture has one axis for the planes of all its time points.
            return self.count * self.depth, self.shape[-2] // self.depth, self.shape[-1]
        return (*self.leading_shape, self.depth, self.shape[-2] // self.depth, self.shape[-1])

    @property
    def count(self) -> int:
        """The number of images."""
        return math.prod(self.shape[:-2])

    @property
    def size(self) -> int:
        """The number of pixels in one image."""
        return self.shape[-2] * self.shape[-1]

    @property
    def image_bytes(self) -> int:
        """The memory that one image and its validity masks take on a device."""
        return self.size * (self.working_dtype.itemsize * (self.channels + self.alpha) + len(self.masks))

    @property
    def on_demand(self) -> bool:
        return isinstance(self.pixels, OnDemandArray)

    @cached_property
    def input_backend(self) -> Backend:
        """The device on which the pixels lie. Results are returned there."""
        return backend_of_pixels(self.pixels)

    @cached_property
    def working_dtype(self) -> np.dtype[Any]:
        """The type in which kernels get the pixels: they take no bool, float16 or foreign byte order."""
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
        # A backend holds CUDA streams, which cannot be pickled.
        return {name: value for name, value in vars(self).items() if name != "input_backend"}

    def __getitem__(self, i: int) -> "Batch":
        masks, solid = tuple(m[i] for m in self.masks), None if self.solid is None else self.solid[i]
        return replace(self, pixels=self.pixels[i], masks=masks, shape=self.shape[1:], solid=solid)

    def as_volumes(self) -> "Batch":
        """Each (Z, H, W) stack as one tall image, so that a method fits it as a whole.

        Each time point of a picture's volume is a stack of its own. A series of flat images is one stack.
        """
        if not self.leading_shape or not self.count:
            return self
        *leading, depth, height, width = self.shape
        if 1 < self.stated_depth < depth:
            leading, depth = [depth // self.stated_depth], self.stated_depth
        return self._reshaped((*leading, depth * height, width), depth)

    def as_planes(self) -> "Batch":
        """The reverse of `as_volumes`, for a single volume."""
        return self._reshaped(self.user_shape, 0)

    def _reshaped(self, shape: tuple[int, ...], depth: int) -> "Batch":
        with self.input_backend.current():
            pixels, masks = self.pixels.reshape(*shape, -1), tuple(mask.reshape(shape) for mask in self.masks)
        solid = None if self.solid is None else self.solid.reshape(shape)
        return replace(self, pixels=pixels, masks=masks, shape=shape, depth=depth, solid=solid)

    def _take(self, array: Any, images: slice, rows: Any, columns: Any) -> Array:
        """Part of `pixels` or of a mask, with one leading axis. A view where strides allow."""
        if isinstance(array, list):
            parts = array[images]
            if len(parts) == 1:
                return _pick(parts[0], rows, columns)[None]
            xp = backend_of(parts[0]).xp
            if xp is not np and not isinstance(rows, slice):  # a GPU indexes all images in one launch
                return xp.concatenate(parts).reshape(-1, *parts[0].shape)[:, rows, columns]
            if not isinstance(rows, slice) or rows.indices(self.shape[-2])[:2] != (0, self.shape[-2]):
                # `pieces` cuts a row only of a lone image, so with all rows come all columns.
                parts = [one[rows, columns] for one in parts]
            return xp.concatenate(parts).reshape(-1, *parts[0].shape)
        if len(self.leading_shape) == 1:
            return array[images, rows, columns]
        if images.stop - images.start == 1:
            where = map(int, np.unravel_index(images.start, self.leading_shape)) if self.leading_shape else ()
            return _pick(array[(*where,)] if self.leading_shape else array, rows, columns)[None]
        if array.flags.c_contiguous:
            return array.reshape(-1, *array.shape[len(self.leading_shape) :])[images, rows, columns]
        xp = backend_of(array).xp
        where = xp.unravel_index(xp.arange(images.start, images.stop), self.leading_shape)
        return array[where][:, rows, columns]

    @contextmanager
    def held_on(self, backend: Backend, images: slice) -> Iterator[None]:
        """Keep a copy of these images on the GPU, so that this thread's calls of `load` upload them once."""
        token = _device_copy.set(_DeviceCopy(self, backend, images))
        try:
            yield
        finally:
            _device_copy.reset(token)

    def _fetch(self, backend: Backend, images: slice, rows: Any, columns: Any) -> list[Array]:
        """Part of the pixels and of each mask, contiguous on the device."""

        def fetch(array: Any, dtype: Any) -> Array:
            with backend_of_pixels(array).current():  # indexing runs on the array's own device
                part = self._take(array, images, rows, columns)
            if dtype is bool and isinstance(part, np.ndarray):  # bool pixels need none: they are cast
                part = normalised(part)
            return to_device(part, backend, dtype)

        return [fetch(self.pixels, self.working_dtype), *(fetch(mask, bool) for mask in self.masks)]

    def load(
        self, backend: Backend, images: slice, rows: Any = ALL, columns: Any = ALL, offset: int = 0
    ) -> Piece:
        """Bring part of some images to `backend`, and work out which of its pixels are valid.

        `rows` and `columns` are slices, or two arrays of equal length that name single pixels.
        """
        xp, n, copy = backend.xp, images.stop - images.start, _device_copy.get()
        if copy and copy.serves(self, backend, images, rows):
            pixels, *masks = copy.fetch(images, rows, columns)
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
        """These images' `solid` masks, as (n, size) on `backend`."""
        return to_device(self._take(self.solid, images, ALL, ALL), backend).reshape(-1, self.size)

    def pieces(self, backend: Backend, images: slice, limit: int) -> "Pieces":
        """The images in pieces of at most `limit` pixels: whole rows, unless one row has more."""
        height, width = self.shape[-2:]
        rows, columns = max(1, limit // width), min(width, limit)

        def generate() -> Iterator[Piece]:
            for y in range(0, height, rows):
                for x in range(0, width, columns):
                    yield self.load(backend, images, slice(y, y + rows), slice(x, x + columns), y * width + x)

        count = -(-height // rows) * -(-width // columns)
        # A picture that is read on demand is outside any chunk, so `held_on` does not keep it.
        keep = count > 1 and self.on_demand and self.image_bytes <= backend.free_bytes() * RESIDENT_SHARE
        return Pieces(generate, images.stop - images.start, self.size, count, keep)


@dataclass
class _DeviceCopy:
    """Some images of a batch on the host, and their copy on a GPU, which is made when it is first needed."""

    batch: Batch
    backend: Backend
    images: slice

    @cached_property
    def _arrays(self) -> list[Array]:
        return self.batch._fetch(self.backend, self.images, ALL, ALL)

    def serves(self, batch: Batch, backend: Backend, images: slice, rows: Any) -> bool:
        """Whether a call of `Batch.load` should be answered from this copy."""
        same = batch.pixels is self.batch.pixels and batch.masks is self.batch.masks
        inside = self.images.start <= images.start and images.stop <= self.images.stop
        # Picking single pixels on the GPU means uploading their indices, which can outweigh the pixels.
        cheaper = isinstance(rows, slice) or (
            (images.stop - images.start) * batch.image_bytes > 2 * rows.itemsize * batch.size
        )
        return same and inside and cheaper and backend is self.backend

    def fetch(self, images: slice, rows: Any, columns: Any) -> list[Array]:
        some = slice(images.start - self.images.start, images.stop - self.images.start)
        if not isinstance(rows, slice):
            rows, columns = self.backend.put(rows), self.backend.put(columns)
        return [self.backend.put(array[some, rows, columns]) for array in self._arrays]


_device_copy: ContextVar[_DeviceCopy | None] = ContextVar("device_copy", default=None)


class Pieces:
    """The `count` pieces of n images of `size` pixels, which can be iterated any number of times.

    Each pass loads them again, unless there is only one or `keep` is true.
    """

    def __init__(
        self, generate: Callable[[], Iterator[Piece]], n: int, size: int, count: int, keep: bool = False
    ) -> None:
        self.n, self.size, self.count = n, size, count
        self._generate = generate
        self._kept = list(generate()) if count == 1 or keep else None

    def __iter__(self) -> Iterator[Piece]:
        return self._generate() if self._kept is None else iter(self._kept)

    def map(self, change: Callable[[Piece], Piece]) -> "Pieces":
        return Pieces(lambda: map(change, self), self.n, self.size, self.count)


def _pick(image: Array, rows: Any, columns: Any) -> Array:
    """`image[rows, columns]`, with no negative index. NumPy finds pixels faster by one index than by two."""
    if type(image) is type(rows) is type(columns) is np.ndarray and image.flags.c_contiguous:
        return image.reshape(-1, *image.shape[2:]).take(rows.astype(np.intp) * image.shape[1] + columns, 0)
    return image[rows, columns]


def count_valid(backend: Backend, valid: Array | None, n: int, size: int) -> np.ndarray:
    """How many of each image's `size` pixels are valid."""
    if valid is None:
        return np.full(n, size)
    if backend.xp is np:  # NumPy counts quickly only without an axis
        return np.array([np.count_nonzero(each) for each in valid])
    return backend.get(valid.reshape(n, -1).sum(1))


def backend_of_pixels(array: Any) -> Backend:
    """The device of an array, or of a list of them."""
    return backend_of(array[0] if isinstance(array, list) else array)


def to_device(array: Array, backend: Backend, dtype: Any = None) -> Array:
    """An array of any device, contiguous on `backend`."""
    source = backend_of(array)
    return backend.put(array if source is backend else source.get(array), dtype)
