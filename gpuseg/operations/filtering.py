"""Contrast enhancement and Gaussian smoothing, of whole inputs and of planes on a device."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..core import chunking, validation
from ..core.batch import Batch
from ..core.channel_axes import find_channel_axis
from ..core.inputs import as_array, for_batches, is_list
from ..core.value_range import to_integers
from ..kernels.language import Array
from ..kernels.operations import filters
from ..picture import Picture
from .contrast import Stretch, exact_float, quantiles

MOST_SIGMA = 1000

Weights = tuple[Array, Array]  # of a filter, down and across, from its middle outwards
# Given (n, C, H, W) floats, which are 0 where invalid, and their (n, H, W) validity: the new values.
Filter = Callable[[Backend, Batch, Array, Array | None], Array]


def enhance(images: Any, *, channel_axis: Any = "auto", device: str = "auto") -> Any:
    """Stretch each image linearly to its full range, saturating the darkest and brightest 0.1% of it.

    The full range is 0 to 1 for floats, 0 to `peak` for a `Picture` that has one, and otherwise 0 to the
    type's maximum. Channels share one stretch. Takes an array, a `Picture` or a list, and returns the like,
    of the same shape and type (bool becomes uint8). Alpha, invalid pixels and flat images are kept.
    """
    return _filtered(images, _enhanced, channel_axis, device)


def smooth(images: Any, sigma: float, *, channel_axis: Any = "auto", device: str = "auto") -> Any:
    """Blur each image with a Gaussian of `sigma` pixels, cut at 3 sigma. The edge pixels repeat outwards.

    Takes an array, a `Picture` or a list, and returns the like, of the same shape and type (integers are
    rounded, and bool becomes uint8). Alpha and invalid pixels are kept, and do not bleed into the rest.
    """
    if validation.number("sigma", sigma, 0) > MOST_SIGMA:
        raise ValueError(f"sigma must be at most {MOST_SIGMA} pixels, got {sigma!r}")
    return _filtered(images, partial(_smoothed, float(sigma)), channel_axis, device, float(sigma))


def gaussian(backend: Backend, sigma: float | tuple[float, float]) -> Weights:
    """`sigma` is in pixels, and may differ down and across."""
    tall, wide = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    down = backend.put(_weights(tall))
    across = down if wide == tall else backend.put(_weights(wide))
    return down, across[: (filters.WIDE_ROOM - filters.STRETCH) // 2]  # `MOST_SIGMA` fits


def _weights(sigma: float) -> np.ndarray:
    half = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.5) + 1) / max(sigma, 1e-3)) ** 2)
    return (half / (2 * half.sum() - 1)).astype(np.float32)


def blur(backend: Backend, planes: Array, weights: Weights, inside: Array | None = None) -> Array:
    """(n, H, W) planes, filtered, as float32. Given `inside`, only those pixels count; the rest must be 0."""
    out = backend.xp.empty(planes.shape, np.float32)
    if inside is not None:
        _convolve(backend, inside, weights, out)
    _convolve(backend, planes, weights, out, divide=inside is not None)
    return out


def _convolve(
    backend: Backend, rows: Array, weights: Weights, out: Array, step: int = 1, divide: bool = False
) -> None:
    narrow = filters.STRETCH + 2 * step * len(weights[1]) <= filters.ROOM
    constants = {
        "PIXEL_STRIDE": step,
        "ROOM": filters.ROOM if narrow else filters.WIDE_ROOM,
        "pixel_type": out.dtype.type,
        "ROUNDING": 0.5 * (out.dtype.kind == "u"),
    }
    backend.run(filters.convolve, rows.shape[:2], rows, *weights, divide, out, **constants)


def _enhanced(backend: Backend, batch: Batch, planes: Array, valid: Array | None) -> Array:
    xp, dtype = backend.xp, batch.working_dtype
    white = batch.peak or (1 if dtype.kind == "f" else np.iinfo(dtype).max)
    stretch = Stretch(backend, planes, valid)
    stretched = stretch.apply(planes.dtype, clipped=True)
    return xp.where(stretch.flat[:, None, None, None], planes, stretched * float(white))


def _smoothed(sigma: float, backend: Backend, batch: Batch, planes: Array, valid: Array | None) -> Array:
    if sigma == 0:
        return planes
    xp, each = backend.xp, (-1, *planes.shape[2:])
    # The kernel works in float32, so it gets the differences from a typical value.
    origin = quantiles(backend, planes, valid, (0.5,))[:, :, None, None]
    differences, inside = backend.put(planes - origin, np.float32), None
    if valid is not None:
        differences = backend.put(xp.where(valid[:, None], differences, np.float32(0)))
        inside = backend.put(xp.broadcast_to(valid[:, None], planes.shape)).reshape(each)
    blurred = blur(backend, differences.reshape(each), gaussian(backend, sigma), inside)
    out = blurred.reshape(planes.shape).astype(planes.dtype, copy=False)
    out += origin
    return out


def _filtered(images: Any, change: Filter, channel_axis: Any, device: str, sigma: float = 0) -> Any:
    """`sigma` says that `change` is that blur, which ordinary pixels can take as they are."""

    def job(batch: Batch, out: Array, backend: Backend, some: slice, limit: int) -> None:
        xp, dtype, shape = backend.xp, batch.working_dtype, out[some].shape
        piece = batch.load(backend, some)
        ordinary = (
            batch.dtype.kind == "u" and batch.small_integers and piece.valid is None and shape[3] in (1, 3)
        )
        if ordinary and 0 < sigma * shape[3] <= MOST_SIGMA:
            with chunking.output_buffer(backend, out[some].reshape(*shape[:2], -1)) as rows:
                _convolve(backend, piece.pixels.reshape(rows.shape), gaussian(backend, sigma), rows, shape[3])
            return
        pixels = piece.pixels.reshape(shape)
        pixels = pixels * np.uint8(255) if batch.dtype.kind == "b" else pixels.copy()
        colours = pixels[..., : batch.channels].transpose(0, 3, 1, 2)
        valid = None if piece.valid is None else piece.valid.reshape(shape[0], 1, *shape[1:3])
        planes = backend.put(colours if valid is None else xp.where(valid, colours, 0), exact_float(dtype))
        planes = change(backend, batch, planes, None if valid is None else valid[:, 0])
        if dtype.kind != "f":
            planes = to_integers(xp, planes, dtype)
        planes = planes.astype(dtype, copy=False)
        colours[...] = planes if valid is None else xp.where(valid, planes, colours)
        chunking.store(backend, out[some], pixels)

    def method(batches: list[Batch]) -> list[Array]:
        works, results = [], []
        for batch in batches:
            stored = batch.channels + batch.alpha
            dtype = np.dtype(np.uint8) if batch.dtype.kind == "b" else batch.dtype.newbyteorder("=")
            with batch.input_backend.current():
                out = batch.input_backend.xp.empty((batch.count, *batch.shape[-2:], stored), dtype)
            works.append(chunking.BatchJob(batch, 32 * stored, partial(job, batch, out)))
            results.append(out.reshape(*batch.shape, stored))
        chunking.run(chunking.pick_backend(device, batches, "colour"), works, device)
        return results

    results = for_batches(images, channel_axis, None, method)
    if is_list(images):
        return [_like(one, its, channel_axis) for one, its in zip(images, results, strict=True)]
    return _like(images, results, channel_axis)


def _like(image: Any, pixels: Array, channel_axis: Any) -> Any:
    """Channels-last pixels, laid out and wrapped as `image` is."""
    if isinstance(image, Picture):
        peak = 255 if image.pixels.dtype == bool else image.peak
        return replace(image, pixels=_like(image.pixels, pixels, image.channel_axis), peak=peak)
    if channel_axis == "auto":
        channel_axis = find_channel_axis(image, as_array(image, "images").shape)
    if channel_axis is None:
        pixels = pixels[..., 0]
    else:
        axes = list(range(pixels.ndim - 1))
        axes.insert(channel_axis % pixels.ndim, pixels.ndim - 1)
        pixels = pixels.transpose(axes)
    return np.ma.array(pixels, mask=image.mask.copy()) if isinstance(image, np.ma.MaskedArray) else pixels
