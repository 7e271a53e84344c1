"""Render pixels and masks as 8-bit RGB for people to look at."""

import numpy as np

# Outlines are magenta, or cyan around red and purple objects.
OUTLINE_COLOURS = np.array([(255, 0, 200), (0, 255, 220)], np.uint8)
_OBJECT_COLOURS = 89
FILL = 1e30  # values beyond this stand for missing data, and would leave the rest without contrast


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
    """`rgb` faded around the mask. The outline lies outside it, so thin objects keep their colours."""
    width = 1 + max(mask.shape[-2:]) // 1000  # the outline's width: a large picture is seen scaled down
    dilated = mask.copy()
    for step in range(1, width + 1):
        dilated[..., step:] |= mask[..., :-step]
        dilated[..., :-step] |= mask[..., step:]
        dilated[..., step:, :] |= mask[..., :-step, :]
        dilated[..., :-step, :] |= mask[..., step:, :]
    step = 1 + max(mask.shape[-2:]) // 256
    thinned, inside = rgb[..., ::step, ::step, :], mask[..., ::step, ::step]
    foreground, rest = _mean_colour(thinned, inside), _mean_colour(thinned, ~inside)
    tint = OUTLINE_COLOURS[(foreground[..., ::2].max(-1) > foreground[..., 1] + 20).astype(int)]
    # The rest fades away from the object: to white around a dark one, and otherwise to black.
    offset = np.uint8(128) * ((foreground.sum(-1) <= rest.sum(-1)) & inside.any((-2, -1), keepdims=True))
    edge, result = dilated & ~mask, np.empty_like(rgb)
    for c in range(3):
        plane = np.where(mask, rgb[..., c], (rgb[..., c] >> 1) + offset)
        result[..., c] = np.where(edge, tint[..., c], plane)
    return result


def parted(labels: np.ndarray) -> np.ndarray:
    """The mask of numbered objects with a gap wherever two touch, so that `overlay` outlines each."""
    mask = labels != 0
    for here, beside in (np.s_[..., 1:], np.s_[..., :-1]), (np.s_[..., 1:, :], np.s_[..., :-1, :]):
        mask[here] &= (labels[beside] == 0) | (labels[beside] == labels[here])
    return mask


def coloured(labels: np.ndarray) -> np.ndarray:
    """RGB in which each numbered object has a colour, on black."""
    # Steps of the golden angle give objects with nearby numbers very different hues.
    hues = np.arange(_OBJECT_COLOURS)[:, None] * (3 - 5**0.5) * np.pi
    palette = (165 + 90 * np.cos(hues + np.arange(3) * 2 * np.pi / 3)).astype(np.uint8)
    return palette[labels % _OBJECT_COLOURS] * (labels != 0)[..., None]


def _mean_colour(rgb: np.ndarray, where: np.ndarray) -> np.ndarray:
    """(..., 1, 1, 3), and black where there is no pixel."""
    chosen = where[..., None]
    return (rgb * chosen).sum((-3, -2), keepdims=True) / chosen.sum((-3, -2), keepdims=True).clip(1)
