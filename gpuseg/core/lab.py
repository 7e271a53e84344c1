"""Convert a few colours to CIE Lab on the host, with the kernel that converts pixels, so that both agree."""

import numpy as np

from ..backends import backend_named
from ..kernels.colour import features
from ..kernels.language import count_parts


def to_lab(rgb: np.ndarray) -> np.ndarray:
    """The (..., 3) Lab values of (..., 3) RGB colours that are 1 at white."""
    interleaved = np.ascontiguousarray(rgb, np.float32).reshape(1, -1)
    planes = np.empty((1, 3, interleaved.size // 3), np.int32)
    backend_named("cpu").launch(
        features.encode_rgb,
        (1, count_parts(planes.shape[2])),
        pixels=interleaved,
        whites=np.ones(1),
        features=planes,
        PIXEL_STRIDE=3,
        PACKED=False,
        LAB=True,
    )
    return planes[0].T.reshape(rgb.shape) / features.WIDE_ZOOM + features.WIDE_ORIGIN
