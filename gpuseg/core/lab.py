"""CIE Lab of a few colours on the host, by the kernel that converts pixels."""

import numpy as np

from ..backends import backend_named
from ..kernels.colour import features
from ..kernels.language import count_parts


def to_lab(rgb: np.ndarray) -> np.ndarray:
    """(..., 3) colours that are 1 at white."""
    flat = np.ascontiguousarray(rgb, np.float32).reshape(1, -1)
    planes = np.empty((1, 3, flat.size // 3), np.int32)
    grid = 1, count_parts(planes.shape[2])
    backend_named("cpu").run(
        features.from_rgb, grid, flat, np.ones(1), planes, PIXEL_STRIDE=3, PACKED=False, LAB=True
    )
    return planes[0].T.reshape(rgb.shape) / features.WIDE_ZOOM + features.WIDE_ORIGIN
