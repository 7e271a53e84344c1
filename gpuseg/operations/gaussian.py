"""Gaussian blur of planes that are already on a device."""

from typing import NamedTuple

import numpy as np

from ..backends.base import Backend
from ..kernels.language import Array
from ..kernels.operations import convolution

TRUNCATE = 3  # sigmas from the middle of the filter to its end
MAX_SIGMA = 1000  # pixels: the widest filter of one channel that the kernel has room for
_MAX_X_WEIGHTS = (convolution.LONG_LINE - convolution.STRIP_WIDTH) // 2


class GaussianWeights(NamedTuple):
    """The float32 weights along each axis, from the middle of the filter outwards, on a device."""

    y: Array
    x: Array


def gaussian_weights(backend: Backend, sigma: float | tuple[float, float]) -> GaussianWeights:
    """`sigma` is in pixels: one number, or those along y and x."""
    sigma_y, sigma_x = sigma if isinstance(sigma, tuple) else (sigma, sigma)
    y_weights = backend.put(_half_gaussian(sigma_y))
    x_weights = y_weights if sigma_x == sigma_y else backend.put(_half_gaussian(sigma_x))
    return GaussianWeights(y_weights, x_weights[:_MAX_X_WEIGHTS])


def _half_gaussian(sigma: float) -> np.ndarray:
    half = np.exp(-0.5 * (np.arange(int(TRUNCATE * sigma + 0.5) + 1) / max(sigma, 1e-3)) ** 2)
    return (half / (2 * half.sum() - 1)).astype(np.float32)


def blur(backend: Backend, planes: Array, weights: GaussianWeights, mask: Array | None = None) -> Array:
    """Blur (n, H, W) planes into new float32 ones.

    Given a bool (n, H, W) `mask`, only the pixels inside it count, and the planes must be 0 outside it. This
    is normalised convolution (Knutsson and Westin, 1993): the blurred planes over the blurred mask.
    """
    out = backend.xp.empty(planes.shape, np.float32)
    if mask is not None:
        convolve(backend, mask, weights, out)
    convolve(backend, planes, weights, out, normalise=mask is not None)
    return out


def convolve(
    backend: Backend,
    planes: Array,
    weights: GaussianWeights,
    out: Array,
    *,
    channels: int = 1,
    normalise: bool = False,
) -> None:
    """Blur (n, H, W * channels) interleaved pixels into `out`, rounding them if its type is unsigned.

    With `normalise`, the result is divided by what `out` holds.
    """
    fits_short_line = convolution.STRIP_WIDTH + 2 * channels * len(weights.x) <= convolution.SHORT_LINE
    backend.launch(
        convolution.convolve,
        planes.shape[:2],
        planes=planes,
        y_weights=weights.y,
        x_weights=weights.x,
        normalise=normalise,
        out=out,
        PIXEL_STRIDE=channels,
        LINE_SIZE=convolution.SHORT_LINE if fits_short_line else convolution.LONG_LINE,
        ROUNDING=0.5 * (out.dtype.kind == "u"),
        pixel_type=out.dtype.type,
    )
