"""Resize images and masks that are already on a device."""

import numpy as np

from ..backends.base import Backend
from ..kernels.floats import float_type_for
from ..kernels.language import Array
from ..kernels.operations import resample


def average(backend: Backend, pixels: Array, shape: tuple[int, int], dtype: np.dtype) -> Array:
    """Resize (n, H, W, C) pixels to (n, *shape, C) of `dtype`. Each is the mean of the area it covers."""
    n, height, _, channels = pixels.shape
    out = backend.xp.empty((n, shape[0], shape[1] * channels), dtype)
    backend.launch(
        resample.average,
        (n, shape[0]),
        source=pixels.reshape(n, height, -1),
        out=out,
        PIXEL_STRIDE=channels,
        ROUNDING=0.5 * (dtype.kind == "u"),
        pixel_type=dtype.type,
        real=float_type_for(pixels.dtype),
    )
    return out.reshape(n, *shape, channels)


def nearest(backend: Backend, masks: Array, shape: tuple[int, ...]) -> Array:
    """Resize (n, H, W) masks to (n, *shape) by nearest-neighbour sampling."""
    out = backend.xp.empty((len(masks), *shape), masks.dtype)
    backend.launch(resample.nearest, out.shape[:2], source=masks, out=out)
    return out


def bilinear_mask(backend: Backend, planes: Array, shape: tuple[int, ...], within: Array | None) -> Array:
    """(n, *shape) masks of where (n, H, W) float32 planes, resized bilinearly, exceed one half.

    If `within` is given, it has the shape of the result, which is limited to it.
    """
    out = backend.xp.empty((len(planes), *shape), bool)
    backend.launch(
        resample.bilinear_mask,
        out.shape[:2],
        planes=planes,
        within=out if within is None else within,  # A kernel needs some array, even if it does not read it.
        masked=within is not None,
        out=out,
    )
    return out
