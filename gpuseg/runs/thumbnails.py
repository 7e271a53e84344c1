"""Small overlays for the report."""

import base64

import numpy as np

from .. import files
from ..methods.display import overlay, to_rgb
from ..picture import Picture

_SIDE = 224
_SAMPLES = 2  # along each side of a thumbnail's pixel


def thumbnail(picture: Picture, mask: np.ndarray) -> str:
    """An overlay with its mask beside it, as a JPEG in base 64. Of a stack, the middle plane."""
    plane = tuple(size // 2 for size in mask.shape[:-2])
    height, width = mask.shape[-2:]
    scale = min(1, _SIDE / max(height, width))
    n = _SAMPLES if scale < 1 else 1
    rows, columns = (np.linspace(0, s - 1, n * max(1, round(s * scale))).astype(int) for s in (height, width))

    def sampled(array: np.ndarray) -> np.ndarray:  # first, so that the cost does not grow with the picture
        return array[plane].take(rows, 0).take(columns, 1)

    valid = None if picture.valid is None else sampled(picture.valid)
    rgb = to_rgb(sampled(picture.pixels), picture.channel_axis, valid)
    small = np.add.reduce([rgb[i::n, j::n] for i in range(n) for j in range(n)], dtype=np.uint16) // (n * n)
    inside = sampled(mask)[::n, ::n]
    # The mask also stands alone, since any tint is lost on an object of its own colour.
    drawn = np.hstack([overlay(small.astype(np.uint8), inside), to_rgb(inside * np.uint8(255), None)])
    return base64.b64encode(files.encode_jpeg(drawn)).decode()
