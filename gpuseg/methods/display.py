"""Pixels and masks as people look at them."""

import numpy as np

TINTS = np.array([(255, 0, 200), (0, 255, 220)], np.uint16)  # magenta, and a cyan for objects that hide it
FILL = 1e30  # values beyond it stand for no data, and would leave the rest without contrast


def to_bytes(pixels: np.ndarray, black: float, white: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        scaled = (pixels - np.float64(black)) * (255 / ((white - black) or 1))
        return np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8)


def to_rgb(pixels: np.ndarray, channel_axis: int | None, valid: np.ndarray | None = None) -> np.ndarray:
    """uint8 RGB. Other types are stretched over their valid values, and other channel counts are padded."""
    pixels = pixels[..., None] if channel_axis is None else np.moveaxis(pixels, channel_axis, -1)[..., :3]
    if pixels.dtype != np.uint8:
        seen = pixels if valid is None else pixels[valid]
        seen = seen.ravel()[:: max(1, seen.size >> 16) | 1].astype(np.float64)
        seen = seen[abs(seen) < FILL]
        low, high = np.percentile(seen, [0.1, 99.9]) if seen.size else (0, 1)
        if low == high and seen.size:
            low, high = seen.min(), seen.max()
        pixels = to_bytes(pixels, low, high)
    if pixels.shape[-1] == 2:
        return pixels[..., [0, 1, 0]]  # magenta and green, as microscopists show two channels
    return pixels if pixels.shape[-1] == 3 else pixels.repeat(3, -1)


def overlay(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`rgb` with the mask tinted and its edge drawn, in a colour that stands out from each image's object."""
    n = 1 + max(mask.shape[-2:]) // 1000  # the edge's width: a large picture is seen scaled down
    edge = np.zeros_like(mask)
    across, down = mask[..., n:] != mask[..., :-n], mask[..., n:, :] != mask[..., :-n, :]
    edge[..., n:] |= across
    edge[..., :-n] |= across
    edge[..., n:, :] |= down
    edge[..., :-n, :] |= down
    weight = mask * (1 + 3 * edge.astype(np.uint16))  # quarters of tint
    some, inside = rgb[..., ::n, ::n, :], mask[..., ::n, ::n]
    redness = (inside * (some[..., 0].astype(np.int16) - some[..., 1] - 20)).sum((-2, -1), keepdims=True)
    tint = TINTS[(redness > 0).astype(int)]
    result = np.empty_like(rgb)
    for c in range(3):
        result[..., c] = (rgb[..., c] * (4 - weight) + weight * tint[..., c]) >> 2
    return result
