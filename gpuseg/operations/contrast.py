"""Quantiles and the linear contrast stretch of images that are already on a device.

`planes` is contiguous (n, C, H, W). `valid` is bool (n, H, W), or None if every pixel is valid.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..backends.base import Backend
from ..kernels.floats import float_type_for
from ..kernels.language import Array
from ..kernels.operations import contrast

SATURATED_FRACTION = 0.001  # of the pixels, at each end of a stretch
SAMPLE_SIZE = 1 << 15  # pixels: about how many of an image a quantile is estimated from


def _pixel_keywords(planes: Array, valid: Array | None) -> dict[str, Any]:
    """The keywords of each kernel that reads the planes. It needs some array as `valid` even if unmasked."""
    return {
        "planes": planes,
        "valid": planes if valid is None else valid,
        "MASKED": valid is not None,
        "real": float_type_for(planes.dtype),
    }


def quantiles(backend: Backend, planes: Array, valid: Array | None, fractions: tuple[float, ...]) -> Array:
    """(n, fractions) quantiles of the valid pixels of a regular subsample; 0 where it has none."""
    n, channels, height, width = planes.shape
    float_type = np.dtype(float_type_for(planes.dtype))
    step = max(1, round(math.sqrt(height * width / SAMPLE_SIZE)))
    sample = backend.xp.empty((n, channels, -(-height // step), -(-width // step)), float_type)
    backend.launch(
        contrast.subsample, (n, sample.shape[2]), **_pixel_keywords(planes, valid), step=step, sample=sample
    )

    bits_type = np.dtype(f"i{float_type.itemsize}")
    result = backend.xp.empty((n, len(fractions)), bits_type)
    backend.launch(
        contrast.select_quantiles,
        result.shape,
        sample=sample.reshape(n, -1).view(bits_type),
        fractions=backend.put(np.array(fractions)),
        quantiles=result,
        bits_type=bits_type.type,
        SIGN_BIT=8 * bits_type.itemsize - 1,
        MAX_BITS=np.iinfo(bits_type).max,
        INFINITY_BITS=int(float_type.type(np.inf).view(bits_type)),
    )
    return result.view(float_type)


class ContrastStretch:
    """The linear map that takes each image's range, less its extremes, to the range from 0 to 1.

    Attributes
    ----------
    limits : (n, 2), the values that go to 0 and to 1. All channels of an image share them.
    is_uniform : bool (n,), whether an image has one value throughout.
    """

    def __init__(self, backend: Backend, planes: Array, valid: Array | None) -> None:
        self.backend, self.planes, self.valid = backend, planes, valid
        self.limits = quantiles(backend, planes, valid, (SATURATED_FRACTION, 1 - SATURATED_FRACTION))
        self.is_uniform = backend.xp.empty(len(planes), bool)
        # Equal quantiles may still hide a small object on a uniform background.
        backend.launch(
            contrast.widen_equal_limits,
            (len(planes), 1),
            **_pixel_keywords(planes, valid),
            limits=self.limits,
            is_uniform=self.is_uniform,
        )

    def apply(self, dtype: DTypeLike, *, clip: bool) -> Array:
        """The stretched planes, as floats that are 0 where invalid. `clip` keeps them from 0 to 1."""
        out = self.backend.xp.empty(self.planes.shape, dtype)
        self.backend.launch(
            contrast.rescale_intensity,
            (len(out), out.shape[2]),
            **_pixel_keywords(self.planes, self.valid),
            limits=self.limits,
            clip=clip,
            out=out,
        )
        return out
