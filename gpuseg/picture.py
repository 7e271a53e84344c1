"""`Picture`: an image's pixels, together with what its file says about them."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np

from .channels import RGB, ChannelChoice, Chosen, choose_channel, choose_index

_BLOCK_PIXELS = (
    1 << 16
)  # An index is computed for so many at a time, since they fit in the processor's cache.


@dataclass(frozen=True, eq=False)
class Picture:
    """What `gpuseg.read` returns. Every method takes one in place of an array.

    Attributes
    ----------
    pixels : ([N,] H, W[, C]), upright, without alpha, and higher where the picture is brighter.
    channel_axis : -1 if `pixels` ends in channels, None if it is grey.
    valid : bool ([N,] H, W), False where a pixel is transparent or no-data; None if all are valid.
    peak : the value of full brightness (255, 4095, ...), if the file says.
    pixel_size : the height and width of a pixel in millimetres, if the file says. A dpi is not such a scale.
    saved_as_rgb : whether the file holds three equal channels, which `pixels` has as one grey channel.
    solid : bool ([N,] H, W), True where a pixel is at least half opaque; None if no pixel is transparent.
    orientation : the EXIF orientation, 1 to 8, that was applied to the stored pixels; 1 changes nothing.
    channel_names : a name for each channel, unless they are just the red, green and blue of a colour picture.
        A channel that the file does not name is called by its number, from "1".
    depth : how many planes of a stack make one volume, if the file says. The stack is then N / depth volumes,
        such as time points, one after another. It is 1 for a series of flat images.
    plane_spacing : the distance between the planes of a volume in millimetres, if the file says.
    geo_tags : the GeoTIFF tags that place a map on the earth, each as (code, type, count, value).
    nifti_header : the header of a NIfTI file, which places its voxels in space.
    no_data : the value that marks a missing sample, if the file says. `valid` is False only where every
        channel has it, whereas one channel, or an index, is invalid wherever its own samples do.
    chosen : the channels that it was made from, if it comes from `channel` or `normalized_difference`.
    dpi : the dots per inch along x and y, in Pillow's order, if the file says and gives no scale.
    plane_dpis : the dpi of each plane of a stack, in place of `dpi`, if they differ.

    For an image that does not fit in memory, `pixels` and `valid` may be any (H, W[, C]) objects that have
    `shape` and `dtype` and return an array for a slice of rows, such as Zarr arrays. A method's result then
    has `bands()` in place of `mask`.
    """

    pixels: np.ndarray
    channel_axis: int | None = None
    valid: np.ndarray | None = None
    peak: float | None = None
    pixel_size: tuple[float, float] | None = None
    saved_as_rgb: bool = False
    solid: np.ndarray | None = None
    orientation: int = 1
    channel_names: tuple[str, ...] | None = None
    depth: int | None = None
    plane_spacing: float | None = None
    geo_tags: tuple[tuple[Any, ...], ...] | None = None
    nifti_header: bytes | None = None
    no_data: float | None = None
    chosen: Chosen | None = None
    dpi: tuple[float, float] | None = None
    plane_dpis: tuple[tuple[float, float] | None, ...] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape without channels, which is the shape of a mask."""
        return self.pixels.shape if self.channel_axis is None else self.pixels.shape[:-1]

    @property
    def is_stack(self) -> bool:
        return len(self.shape) > 2

    @property
    def volumes_shape(self) -> tuple[int, int, int, int]:
        """`shape` as (T, Z, H, W). A stack whose file does not name its axes is taken to be one volume."""
        *planes, height, width = self.shape
        count = math.prod(planes)
        depth = self.depth if self.depth and not count % self.depth else count
        return count // max(depth, 1), depth, height, width

    @property
    def names(self) -> tuple[str, ...]:
        """What `channel` calls each channel: `channel_names`, or else red, green and blue, or numbers."""
        count = 1 if self.channel_axis is None else self.pixels.shape[-1]
        if self.channel_names and len(self.channel_names) == count:
            return tuple(self.channel_names)
        return RGB if count == 3 or self.saved_as_rgb else tuple(str(i + 1) for i in range(count))

    @property
    def has_named_channels(self) -> bool:
        """Whether it has several channels that are not known to be the colours of one picture."""
        return bool(self.channel_names) and self.channel_axis is not None and self.pixels.shape[-1] > 1

    def channel(self, name_or_number: str | int) -> "Picture":
        """One channel, as a grey picture with the same scale. One that is read on demand stays so.

        It takes a number from 1, or a name in any case. A word or the start of a name is enough, if only one
        channel has it. "all" gives every channel equal standing, and "red,green,blue" takes those as colour.

        Examples
        --------
        >>> cells = Picture(np.array([[[7, 1], [9, 2]]]), -1, channel_names=("DAPI 405", "GFP"))
        >>> cells.channel("dapi").pixels.tolist(), cells.channel(2).pixels.tolist()
        ([[7, 9]], [[1, 2]])
        """
        return self.taking(choose_channel(name_or_number, self.names))

    def normalized_difference(self, a: str | int, b: str | int) -> "Picture":
        """(A - B) / (A + B) of two channels, in float32. NDVI is that of "nir" and "red".

        It is NaN, and so invalid, where A + B is 0. A picture that is read on demand stays so.

        Examples
        --------
        >>> field = Picture(np.array([[[10, 30], [0, 0]]], np.uint8), -1, channel_names=("Red", "NIR"))
        >>> field.normalized_difference("nir", "red").pixels.tolist()
        [[0.5, nan]]
        """
        return self.taking(choose_index((a, b), self.names))

    def choosing(self, choice: ChannelChoice) -> "Picture":
        """With the channels that a command asks for, unless it asks for none or they are chosen already."""
        return self.taking(choice.among(self.names)) if choice and not self.chosen else self

    def taking(self, chosen: Chosen) -> "Picture":
        """The picture that these of its channels make."""
        if chosen.use == "all":  # Grey and RGB have no other way to use all that they have.
            return replace(self, chosen=chosen) if self.has_named_channels else self
        if chosen.use == "colour":
            if self.channel_axis is None:
                return self
            in_order = chosen.positions == (0, 1, 2) and self.pixels.shape[-1] == 3
            pixels = self.pixels if in_order else self._converted(partial(_take, chosen.positions), (3,))
            return replace(self, pixels=pixels, channel_names=None, chosen=chosen)
        grey = partial(replace, self, channel_axis=None, saved_as_rgb=False, channel_names=(str(chosen),))
        if self.channel_axis is None:
            if chosen.use == "index":
                raise ValueError("an index needs channels that differ, and this image is grey")
            return grey(chosen=self.chosen or chosen)
        if chosen.use == "one":
            pixels, valid = self._converted(partial(_take, chosen.positions)), self.valid
            if self.no_data is not None:
                valid = self._converted(partial(_has_data, chosen.positions, self.no_data), (), bool, valid)
            return grey(pixels=pixels, valid=valid, chosen=chosen)
        index = partial(_normalized_difference, chosen.positions, self.no_data)
        pixels, valid = self._converted(index, (), np.float32, self.valid), self.valid
        if isinstance(pixels, np.ndarray):
            valid = None if (finite := np.isfinite(pixels)).all() else finite
        return grey(pixels=pixels, valid=valid, peak=None, no_data=None, chosen=chosen)

    def _converted(
        self,
        convert: Callable[..., Any],
        channels: tuple[int, ...] = (),
        dtype: Any = None,
        valid: Any = None,
    ) -> Any:
        """`convert(pixels[, valid])`, whose shape ends in `channels`. It is read on demand if they are."""
        sources = (self.pixels,) if valid is None else (self.pixels, valid)
        if not hasattr(self.pixels, "__dlpack__"):
            return ConvertedArray(sources, convert, channels, np.dtype(dtype or self.pixels.dtype))
        if isinstance(self.pixels, np.ndarray):
            return convert(*sources)
        from .backends import backend_of  # reading a file does not need the devices

        backend = backend_of(self.pixels)
        with backend.current():
            return convert(self.pixels, *map(backend.put, sources[1:]))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype=dtype, copy=copy)


@dataclass(frozen=True)
class ConvertedArray:
    """Some channels, or an index, of pixels that are read on demand. A slice is converted when it is read."""

    sources: tuple[Any, ...]  # the pixels, with all their channels, and perhaps their validity
    convert: Callable[..., np.ndarray]
    channels: tuple[int, ...]  # (C,), or () if there is no channel axis
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.sources[0].shape[:-1], *self.channels)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def reader(self) -> Any:
        """That of the file behind it; None if its pixels are some other kind of array."""
        return getattr(self.sources[0], "reader", None)

    def __getitem__(self, part: slice) -> np.ndarray:
        return self.convert(*(np.asarray(source[part]) for source in self.sources))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


def _take(positions: tuple[int, ...], pixels: Any) -> Any:
    """A contiguous copy of these channels, since a method may pass over them many times."""
    if len(positions) == 1:
        return pixels[..., positions[0]].copy()
    taken = pixels[..., : len(positions)].copy()
    for i, position in enumerate(positions):
        if i != position:
            taken[..., i] = pixels[..., position]
    return taken


def are_data(samples: Any, no_data: float) -> Any:
    """Which samples differ from a file's value for missing ones."""
    # The value is often the limit of float32, which writers round to too few digits for an exact match.
    if samples.dtype.kind == "f" and abs(no_data) > 3.4e38:
        return abs(samples) < 3.4e38
    return samples != no_data


def _has_data(positions: tuple[int, ...], no_data: float | None, pixels: Any, valid: Any = None) -> Any:
    """Where a pixel is valid, and none of these channels is no-data. None if nothing could say otherwise."""
    checks = [] if no_data is None else [are_data(pixels[..., position], no_data) for position in positions]
    checks += [] if valid is None else [valid.astype(bool, copy=False)]
    return reduce(operator.and_, checks) if checks else None


def _normalized_difference(
    positions: tuple[int, ...], no_data: float | None, pixels: Any, valid: Any = None
) -> Any:
    real = np.result_type(pixels.dtype, np.float32)  # Float32 holds the sum of two 16-bit values exactly.

    def ratio(block: Any, valid: Any) -> Any:
        a, b = (block[..., position].astype(real) for position in positions)
        total = a + b
        a -= b
        present = _has_data(positions, no_data, block, valid)
        total[total == 0 if present is None else (total == 0) | ~present] = np.nan
        a /= total
        return a

    if not isinstance(pixels, np.ndarray):
        return ratio(pixels, valid).astype(np.float32, copy=False)
    out, step = np.empty(pixels.shape[:-1], np.float32), max(1, _BLOCK_PIXELS // max(1, pixels.shape[-2]))
    with np.errstate(all="ignore"):  # What is not finite is invalid.
        for plane in np.ndindex(out.shape[:-2]):
            for top in range(0, out.shape[-2], step):
                rows = (*plane, slice(top, top + step))
                out[rows] = ratio(pixels[rows], None if valid is None else valid[rows])
    return out
