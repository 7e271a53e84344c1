"""Quantiles and the linear stretch of contiguous (n, C, H, W) planes on a device, with (n, H, W) validity."""

import math
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..kernels.language import Array
from ..kernels.operations import contrast

CLIPPED = 0.001  # the share of the pixels that a stretch gives up at each end
SAMPLE = 1 << 15  # about so many pixels stand for an image in a quantile


def exact_float(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrower float that holds every value of a type."""
    return np.result_type(dtype, np.float32)


def _run(backend: Backend, rule: Any, parts: int, planes: Array, valid: Array | None, *args: Any) -> None:
    constants = {"MASKED": valid is not None, "real": exact_float(planes.dtype).type}
    backend.run(rule, (len(planes), parts), planes, planes if valid is None else valid, *args, **constants)


def quantiles(backend: Backend, planes: Array, valid: Array | None, shares: tuple[float, ...]) -> Array:
    """(n, shares) quantiles of a lattice of the valid pixels; 0 if it has none."""
    (n, channels, height, width), real = planes.shape, exact_float(planes.dtype)
    step = max(1, round(math.sqrt(height * width / SAMPLE)))
    sample = backend.xp.empty((n, channels, -(-height // step), -(-width // step)), real)
    _run(backend, contrast.lattice, sample.shape[2], planes, valid, step, sample)

    word = np.dtype(f"i{real.itemsize}")
    constants = {
        "word": word.type,
        "SIGN": 8 * word.itemsize - 1,
        "GREATEST": np.iinfo(word).max,
        "INFINITE": int(real.type(np.inf).view(word)),
    }
    bits, found = sample.reshape(n, -1).view(word), backend.xp.empty((n, len(shares)), word)
    backend.run(contrast.pick, found.shape, bits, backend.put(np.array(shares)), found, **constants)
    return found.view(real)


class Stretch:
    """The range of each image that `enhance` takes to 0 to 1. `flat`: which have one value throughout."""

    def __init__(self, backend: Backend, planes: Array, valid: Array | None) -> None:
        self.backend, self.planes, self.valid = backend, planes, valid
        self.ends = quantiles(backend, planes, valid, (CLIPPED, 1 - CLIPPED))
        self.flat = backend.xp.empty(len(planes), bool)
        _run(backend, contrast.widen, 1, planes, valid, self.ends, self.flat)

    def apply(self, dtype: Any, clipped: bool) -> Array:
        """The stretched planes, as floats that are 0 where invalid."""
        out = self.backend.xp.empty(self.planes.shape, dtype)
        _run(self.backend, contrast.stretch, out.shape[2], self.planes, self.valid, self.ends, clipped, out)
        return out
