"""Small overlays for the report."""

import base64

import numpy as np

from .. import files
from ..methods.display import overlay, to_rgb
from ..picture import Picture

_SIDE = 320
_SAMPLES = 2  # along each side of a thumbnail's pixel


def thumbnail(picture: Picture, mask: np.ndarray) -> str:
    """A picture under its mask, as a JPEG in base 64. Of a stack, the middle plane."""
    pixels = picture.pixels
    while mask.ndim > 2:
        pixels, mask = pixels[len(mask) // 2], mask[len(mask) // 2]
    # Sample first, so that the cost does not grow with the picture.
    n = _SAMPLES if max(mask.shape) > _SIDE else 1
    scale = min(1, _SIDE / max(mask.shape))
    rows, columns = (
        np.linspace(0, s - 1, n * max(1, round(s * scale))).round().astype(int) for s in mask.shape
    )
    rgb = to_rgb(pixels.take(rows, 0).take(columns, 1), picture.channel_axis).astype(np.uint16)
    small = np.add.reduce([rgb[i::n, j::n] for i in range(n) for j in range(n)], dtype=np.uint16) // (n * n)
    drawn = overlay(small.astype(np.uint8), mask.take(rows[::n], 0).take(columns[::n], 1))
    return base64.b64encode(files.encode_jpeg(drawn)).decode()
