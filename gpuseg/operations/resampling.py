"""Resize images and masks that are already on a device."""

import numpy as np

from ..backends.base import Backend
from ..kernels.language import Array
from ..kernels.operations import resample
from .contrast import exact_float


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
        real=exact_float(pixels.dtype).type,
    )
    return out.reshape(n, *shape, channels)


def nearest(backend: Backend, masks: Array, shape: tuple[int, ...]) -> Array:
    """Resize (n, H, W) masks to (n, *shape) by nearest-neighbour sampling."""
    out = backend.xp.empty((len(masks), *shape), masks.dtype)
    backend.launch(resample.nearest, out.shape[:2], source=masks, out=out)
    return out
