"""Contrast enhancement and Gaussian smoothing, of whole inputs and of planes on a device."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..backends.protocol import Backend
from ..picture import Picture
from ..rules import filters
from ..rules.team import Array
from . import arguments, chunks
from .batch import Batch
from .features import extremes
from .inputs import as_array, for_batches, is_list

MOST_SIGMA = 1000
CLIPPED = 0.001  # the share of the pixels that `enhance` gives up at each end
SAMPLE = 1 << 15  # about so many pixels stand for an image in a quantile

# Given (n, C, H, W) floats, which are 0 where invalid, and their (n, 1, H, W) validity: the new values.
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
    if arguments.number("sigma", sigma, 0) > MOST_SIGMA:
        raise ValueError(f"sigma must be at most {MOST_SIGMA} pixels, got {sigma!r}")
    return _filtered(images, partial(_smoothed, float(sigma)), channel_axis, device, float(sigma))


def blur(backend: Backend, planes: Array, sigma: float | tuple[float, float]) -> Array:
    """(n, H, W) planes under a Gaussian, as float32. `sigma` is in pixels, and may differ down and across."""
    out = backend.xp.empty(planes.shape, np.float32)
    _convolve(backend, backend.put(planes, np.float32), sigma, out, 1)
    return out


def _convolve(
    backend: Backend, rows: Array, sigma: float | tuple[float, float], out: Array, step: int
) -> None:
    down, across = map(_weights, sigma if isinstance(sigma, tuple) else (sigma, sigma))
    across = across[: (filters.WIDE_ROOM - filters.STRETCH) // 2]  # `MOST_SIGMA` fits
    room = filters.ROOM if filters.STRETCH + 2 * step * len(across) <= filters.ROOM else filters.WIDE_ROOM
    constants = {
        "STEP": step,
        "ROOM": room,
        "level": out.dtype.type,
        "ROUNDING": 0.5 * (out.dtype.kind == "u"),
    }
    backend.run(
        filters.convolve, rows.shape[:2], rows, backend.put(down), backend.put(across), out, **constants
    )


def blur_within(backend: Backend, planes: Array, inside: Array | None, sigma: Any) -> Array:
    """`blur` of only the pixels `inside`. The others must be finite."""
    if inside is None:
        return blur(backend, planes, sigma)
    return blur(backend, planes * inside, sigma) / backend.xp.maximum(blur(backend, inside, sigma), 1e-20)


def _weights(sigma: float) -> np.ndarray:
    half = np.exp(-0.5 * (np.arange(int(3 * sigma + 0.5) + 1) / max(sigma, 1e-3)) ** 2)
    return (half / (2 * half.sum() - 1)).astype(np.float32)


def quantiles(xp: Any, planes: Array, valid: Array | None, shares: tuple[float, ...]) -> list[Array]:
    """(n,) quantiles of a lattice of the valid pixels of (n, ..., H, W); 0 if it has none."""
    n, step = len(planes), max(1, round(math.sqrt(planes.shape[-2] * planes.shape[-1] / SAMPLE)))
    sample = planes[..., ::step, ::step]
    if valid is not None:
        sample = xp.where(valid[..., ::step, ::step], sample, np.inf)
    sample = xp.sort(sample.reshape(n, -1), 1)
    last = (sample < np.inf).sum(1) - 1
    found = [sample[xp.arange(n), xp.rint(last * share).astype(np.int64)] for share in shares]
    return [xp.where(last >= 0, values, 0) for values in found]


def stretch(xp: Any, planes: Array, valid: Array | None) -> tuple[Array, Array]:
    """(n, ..., H, W) floats with the range of `enhance` at 0 to 1, not clipped; and which images are flat."""
    low, high = quantiles(xp, planes, valid, (CLIPPED, 1 - CLIPPED))
    least, most = extremes(xp, planes, valid)
    sampled = (low < high) | (least > most)
    low, high = xp.where(sampled, low, least), xp.where(sampled, high, most)
    each = (-1,) + (1,) * (planes.ndim - 1)
    out = planes - low.reshape(each)
    out /= xp.where(low < high, high - low, 1).reshape(each)
    return out, low == high


def exact_float(dtype: np.dtype[Any]) -> Any:
    """The narrower float that holds every value of a type."""
    return np.result_type(dtype, np.float32)


def to_integers(xp: Any, values: Array, dtype: np.dtype[Any]) -> Array:
    """Floats, rounded to values of an integer type."""
    ends = np.iinfo(dtype)
    top = float(ends.max) if dtype.itemsize < 8 else math.nextafter(ends.max, 0)  # it rounds up as a float
    return xp.clip(xp.rint(values), float(ends.min), top)


def _enhanced(backend: Backend, batch: Batch, planes: Array, valid: Array | None) -> Array:
    xp, dtype = backend.xp, batch.working_dtype
    white = batch.peak or (1 if dtype.kind == "f" else np.iinfo(dtype).max)
    stretched, flat = stretch(xp, planes, valid)
    return xp.where(flat[:, None, None, None], planes, xp.clip(stretched, 0, 1) * float(white))


def _smoothed(sigma: float, backend: Backend, batch: Batch, planes: Array, valid: Array | None) -> Array:
    if sigma == 0:
        return planes
    xp, each = backend.xp, (-1, *planes.shape[2:])
    # The kernel works in float32, so it gets the differences from a typical value.
    origin = quantiles(xp, planes, valid, (0.5,))[0][:, None, None, None]
    inside = None if valid is None else xp.broadcast_to(valid, planes.shape).reshape(each)
    return blur_within(backend, (planes - origin).reshape(each), inside, sigma).reshape(planes.shape) + origin


def _filtered(images: Any, change: Filter, channel_axis: Any, device: str, sigma: float = 0) -> Any:
    """`sigma` says that `change` is that blur, which ordinary pixels can take as they are."""

    def job(batch: Batch, out: Array, backend: Backend, some: slice, limit: int) -> None:
        xp, dtype, shape = backend.xp, batch.working_dtype, out[some].shape
        piece = batch.load(backend, some)
        ordinary = batch.dtype.kind == "u" and batch.narrow and piece.valid is None and shape[3] in (1, 3)
        if ordinary and 0 < sigma * shape[3] <= MOST_SIGMA:
            with chunks.writing(backend, out[some].reshape(*shape[:2], -1)) as rows:
                _convolve(backend, piece.pixels.reshape(rows.shape), sigma, rows, shape[3])
            return
        pixels = piece.pixels.reshape(shape)
        pixels = pixels * np.uint8(255) if batch.dtype.kind == "b" else pixels.copy()
        colours = pixels[..., : batch.channels].transpose(0, 3, 1, 2)
        valid = None if piece.valid is None else piece.valid.reshape(shape[0], 1, *shape[1:3])
        planes = backend.put(colours if valid is None else xp.where(valid, colours, 0), exact_float(dtype))
        planes = change(backend, batch, planes, valid)
        if dtype.kind != "f":
            planes = to_integers(xp, planes, dtype)
        planes = planes.astype(dtype, copy=False)
        colours[...] = planes if valid is None else xp.where(valid, planes, colours)
        chunks.store(backend, out[some], pixels)

    def method(batches: list[Batch]) -> list[Array]:
        works, results = [], []
        for batch in batches:
            stored = batch.channels + batch.alpha
            dtype = np.dtype(np.uint8) if batch.dtype.kind == "b" else batch.dtype.newbyteorder("=")
            with batch.home.current():
                out = batch.home.xp.empty((batch.count, *batch.shape[-2:], stored), dtype)
            works.append(chunks.Work(batch, 32 * stored, partial(job, batch, out)))
            results.append(out.reshape(*batch.shape, stored))
        chunks.run(chunks.pick(device, batches, "colour"), works)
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
    if pixels.ndim > as_array(image, "images").ndim:
        pixels = pixels[..., 0]
    elif channel_axis != "auto":
        axes = list(range(pixels.ndim - 1))
        axes.insert(channel_axis % pixels.ndim, pixels.ndim - 1)
        pixels = pixels.transpose(axes)
    return np.ma.array(pixels, mask=image.mask.copy()) if isinstance(image, np.ma.MaskedArray) else pixels
