"""Pixels and masks as people look at them."""

import numpy as np

TINTS = np.array(
    [(255, 0, 200), (0, 255, 220)], np.uint8
)  # of outlines: magenta, and a cyan for red and purple objects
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
    """`rgb` faded around the mask. The outline lies outside it, so thin things keep their colours."""
    n = 1 + max(mask.shape[-2:]) // 1000  # the outline's width: a large picture is seen scaled down
    near = mask.copy()
    for step in range(1, n + 1):
        near[..., step:] |= mask[..., :-step]
        near[..., :-step] |= mask[..., step:]
        near[..., step:, :] |= mask[..., :-step, :]
        near[..., :-step, :] |= mask[..., step:, :]
    step = 1 + max(mask.shape[-2:]) // 256
    some, inside = rgb[..., ::step, ::step, :], mask[..., ::step, ::step]
    thing, rest = _mean_colour(some, inside), _mean_colour(some, ~inside)
    tint = TINTS[(thing[..., ::2].max(-1) > thing[..., 1] + 20).astype(int)]
    # The rest fades away from the object: to white around a dark one, and otherwise to black.
    veil = np.uint8(128) * ((thing.sum(-1) <= rest.sum(-1)) & inside.any((-2, -1), keepdims=True))
    edge, result = near & ~mask, np.empty_like(rgb)
    for c in range(3):
        plane = np.where(mask, rgb[..., c], (rgb[..., c] >> 1) + veil)
        result[..., c] = np.where(edge, tint[..., c], plane)
    return result


def _mean_colour(rgb: np.ndarray, where: np.ndarray) -> np.ndarray:
    """(..., 1, 1, 3), and black where there is no pixel."""
    chosen = where[..., None]
    return (rgb * chosen).sum((-3, -2), keepdims=True) / chosen.sum((-3, -2), keepdims=True).clip(1)
