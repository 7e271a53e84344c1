"""`enhance` and `smooth`: filters that return images of the kind, shape and type that they were given."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, cast, overload

import numpy as np
from numpy.typing import NDArray

from ..backends.base import Backend
from ..core import chunking, validation
from ..core.batch import Batch, Piece
from ..core.channel_axes import find_channel_axis
from ..core.containers import is_xarray
from ..core.inputs import as_array, for_batches, is_list
from ..core.value_range import to_integers
from ..kernels.floats import float_type_for
from ..kernels.language import Array
from ..picture import Picture
from .contrast import ContrastStretch, quantiles
from .gaussian import MAX_SIGMA, blur, convolve, gaussian_weights

WORKING_BYTES = 32  # of memory, for each channel of a pixel

# Given a piece that holds n whole images: fill their (n, H, W, C) output, which is on the input's device.
_PieceFilter: TypeAlias = Callable[[Backend, Batch, Piece, Array], None]
# Given (n, C, H, W) floats, which are 0 where invalid, and their (n, H, W) validity: return the new values.
_PlaneFilter: TypeAlias = Callable[[Backend, Batch, Array, Array | None], Array]
_Pixels: TypeAlias = NDArray[Any]
P = ParamSpec("P")


class FilterFunction(Protocol[P]):
    """Tells type checkers that a `Picture` gives a `Picture`, an array an array, and a list a list."""

    @overload  # one image, written as rows of numbers
    def __call__(self, images: Sequence[Sequence[float]], *args: P.args, **kwargs: P.kwargs) -> _Pixels: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: Picture, *args: P.args, **kwargs: P.kwargs) -> Picture: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: Sequence[Picture], *args: P.args, **kwargs: P.kwargs) -> list[Picture]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: Sequence[object], *args: P.args, **kwargs: P.kwargs) -> list[_Pixels]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: object, *args: P.args, **kwargs: P.kwargs) -> _Pixels: ...


def _typed_as_filter(function: Callable[Concatenate[Any, P], object]) -> FilterFunction[P]:
    return cast(FilterFunction[P], function)


@_typed_as_filter
def enhance(images: Any, *, channel_axis: Any = "auto", device: str = "auto") -> object:
    """Stretch each image linearly to its full range, saturating the darkest and brightest 0.1% of it.

    The full range is 0 to 1 for floats, 0 to `peak` for a `Picture` that has one, and otherwise 0 to the
    type's maximum. All channels get the same stretch. Takes an array, a `Picture` or a list, and returns the
    same kind, of the same shape and type (bool becomes uint8). Alpha, invalid pixels and uniform images are
    left as they are.
    """
    return _filter_images(images, partial(_filter_as_planes, _enhance_planes), channel_axis, device)


@_typed_as_filter
def smooth(images: Any, sigma: float, *, channel_axis: Any = "auto", device: str = "auto") -> object:
    """Blur each image with a Gaussian of `sigma` pixels, truncated at 3 sigma. Edge pixels repeat outwards.

    Takes an array, a `Picture` or a list, and returns the same kind, of the same shape and type (integers are
    rounded, and bool becomes uint8). Alpha and invalid pixels are left as they are, and do not bleed into the
    rest.
    """
    if validation.number("sigma", sigma, 0) > MAX_SIGMA:
        raise ValueError(f"sigma must be at most {MAX_SIGMA} pixels, got {sigma!r}")
    return _filter_images(images, partial(_smooth_piece, float(sigma)), channel_axis, device)


def _enhance_planes(backend: Backend, batch: Batch, planes: Array, valid: Array | None) -> Array:
    xp, dtype = backend.xp, batch.working_dtype
    white = batch.peak or (1 if dtype.kind == "f" else np.iinfo(dtype).max)
    stretch = ContrastStretch(backend, planes, valid)
    stretched = stretch.apply(planes.dtype, clip=True)
    return xp.where(stretch.is_uniform[:, None, None, None], planes, stretched * float(white))


def _smooth_piece(sigma: float, backend: Backend, batch: Batch, piece: Piece, out: Array) -> None:
    n, height, _, channels = out.shape
    small_unsigned = batch.dtype.kind == "u" and batch.small_integers
    if small_unsigned and piece.valid is None and channels in (1, 3) and 0 < sigma * channels <= MAX_SIGMA:
        # The kernel can read and write such pixels as they are, which saves the copies to and from planes.
        with chunking.output_buffer(backend, out.reshape(n, height, -1)) as rows:
            weights = gaussian_weights(backend, sigma)
            convolve(backend, piece.pixels.reshape(rows.shape), weights, rows, channels=channels)
    else:
        _filter_as_planes(partial(_smooth_planes, sigma), backend, batch, piece, out)


def _smooth_planes(sigma: float, backend: Backend, batch: Batch, planes: Array, valid: Array | None) -> Array:
    if sigma == 0:
        return planes
    xp, stack_shape = backend.xp, (-1, *planes.shape[2:])
    # The kernel works in float32, so values far from zero would lose digits unless the median is taken off.
    median = quantiles(backend, planes, valid, (0.5,))[:, :, None, None]
    centred, mask = backend.put(planes - median, np.float32), None
    if valid is not None:
        centred = backend.put(xp.where(valid[:, None], centred, np.float32(0)))
        mask = backend.put(xp.broadcast_to(valid[:, None], planes.shape)).reshape(stack_shape)
    blurred = blur(backend, centred.reshape(stack_shape), gaussian_weights(backend, sigma), mask)
    out = blurred.reshape(planes.shape).astype(planes.dtype, copy=False)
    out += median
    return out


def _filter_as_planes(
    plane_filter: _PlaneFilter, backend: Backend, batch: Batch, piece: Piece, out: Array
) -> None:
    """Filter the colour channels as float planes, and put them back among the alpha and invalid pixels."""
    xp, dtype = backend.xp, batch.working_dtype
    pixels = piece.pixels.reshape(out.shape)
    pixels = pixels * np.uint8(255) if batch.dtype.kind == "b" else pixels.copy()
    colours = pixels[..., : batch.channels].transpose(0, 3, 1, 2)
    valid = None if piece.valid is None else piece.valid.reshape(len(out), 1, *out.shape[1:3])
    planes = backend.put(colours if valid is None else xp.where(valid, colours, 0), float_type_for(dtype))
    planes = plane_filter(backend, batch, planes, None if valid is None else valid[:, 0])
    if dtype.kind != "f":
        planes = to_integers(xp, planes, dtype)
    planes = planes.astype(dtype, copy=False)
    colours[...] = planes if valid is None else xp.where(valid, planes, colours)
    chunking.store(backend, out, pixels)


def _filter_images(images: Any, piece_filter: _PieceFilter, channel_axis: Any, device: str) -> object:
    def filter_chunk(batch: Batch, out: Array, backend: Backend, chunk: slice, max_pixels: int) -> None:
        # A filter needs each image whole, so `max_pixels` cannot be kept to.
        piece_filter(backend, batch, batch.load(backend, chunk), out[chunk])

    def filter_batches(batches: list[Batch]) -> list[Array]:
        jobs, results = [], []
        for batch in batches:
            channels = batch.channels + batch.alpha
            dtype = np.dtype(np.uint8) if batch.dtype.kind == "b" else batch.dtype.newbyteorder("=")
            with batch.input_backend.current():
                out = batch.input_backend.xp.empty((batch.count, *batch.shape[-2:], channels), dtype)
            jobs.append(chunking.BatchJob(batch, WORKING_BYTES * channels, partial(filter_chunk, batch, out)))
            results.append(out.reshape(*batch.shape, channels))
        chunking.run(chunking.pick_backend(device, batches, "colour"), jobs, device)
        return results

    again: Any = partial(_filter_images, piece_filter=piece_filter, channel_axis=channel_axis, device=device)
    if is_list(images) and any(map(is_xarray, images)):
        return [*map(again, images)]
    if is_xarray(images):
        from ..core.containers.labelled import filter_labelled

        return filter_labelled(images, channel_axis, again)
    results = for_batches(images, channel_axis, None, filter_batches)
    if is_list(images):
        pairs = zip(images, results, strict=True)
        return [_in_form_of(image, pixels, channel_axis) for image, pixels in pairs]
    return _in_form_of(images, results, channel_axis)


def _in_form_of(image: Any, pixels: Array, channel_axis: Any) -> Any:
    """Give channels-last pixels the axes of `image`, and make them a `Picture` or masked array if it is."""
    if isinstance(image, Picture):
        peak = 255 if image.pixels.dtype == bool else image.peak
        return replace(image, pixels=_in_form_of(image.pixels, pixels, image.channel_axis), peak=peak)
    if channel_axis == "auto":
        channel_axis = find_channel_axis(image, as_array(image, "images").shape)
    if channel_axis is None:
        pixels = pixels[..., 0]
    else:
        axes = list(range(pixels.ndim - 1))
        axes.insert(channel_axis % pixels.ndim, pixels.ndim - 1)
        pixels = pixels.transpose(axes)
    return np.ma.array(pixels, mask=image.mask.copy()) if isinstance(image, np.ma.MaskedArray) else pixels
