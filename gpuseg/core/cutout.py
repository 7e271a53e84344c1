"""Cut an object out of its picture, with an anti-aliased edge."""

import numpy as np

_SIDE_PER_RADIUS = 2500  # The edge widens with the picture, since a large one is seen scaled down.
_MAX_RADIUS = 6
_EDGE_PIXELS = 1 << 13  # So many are recoloured at a time.
_WEIGHTS = np.maximum(np.arange(256, dtype=np.float32) - 127, 0) ** 2  # of a colour, by its alpha


def cut_out(rgb: np.ndarray, mask: np.ndarray, valid: np.ndarray | None) -> np.ndarray:
    """RGBA of one (H, W, 3) picture. Its alpha is the blurred mask, and is 128 or more just inside it.

    The partly transparent pixels outside the mask take the colour of the object beside them. Their own would
    show as a fringe of the old background on a new one.
    """
    rgba = np.empty((*mask.shape, 4), np.uint8)
    for channel in range(3):
        rgba[..., channel] = rgb[..., channel]
    rgba[..., 3] = mask * np.uint8(255)
    if not mask.size:
        return rgba
    radius = min(1 + max(mask.shape) // _SIDE_PER_RADIUS, _MAX_RADIUS)
    cover, full = _blurred(mask, radius).reshape(-1), (radius + 1) ** 4
    inside, pixels = mask.reshape(-1), rgba.reshape(-1, 4)
    is_edge = (cover > 0) & (cover < full)
    edge = np.flatnonzero(is_edge if valid is None else is_edge & (valid.reshape(-1) | inside))
    alphas, is_inside = np.rint(np.arange(full + 1) * 255 / full).astype(np.uint8)[cover[edge]], inside[edge]
    pixels[edge, 3] = np.where(is_inside, np.maximum(alphas, 128), np.minimum(alphas, 127))
    outside = edge[~is_inside]
    for first in range(0, len(outside), _EDGE_PIXELS):
        _take_nearby_colours(pixels, mask, outside[first : first + _EDGE_PIXELS], radius)
    return rgba


def _blurred(mask: np.ndarray, radius: int) -> np.ndarray:
    """The sums under a triangular window, whose weights add up to (radius + 1)^4."""
    sums = np.pad(mask.astype(np.uint8 if radius < 3 else np.uint16), radius, "edge")
    for _ in range(2):  # Two boxes make a triangle.
        rows, columns = len(sums) - radius, sums.shape[1] - radius
        sums = sum((sums[i : i + rows] for i in range(1, radius + 1)), sums[:rows])
        sums = sum((sums[:, i : i + columns] for i in range(1, radius + 1)), sums[:, :columns])
    return sums


def _take_nearby_colours(pixels: np.ndarray, mask: np.ndarray, places: np.ndarray, radius: int) -> None:
    """Give the RGBA `pixels` at `places` the mean colour of the mask's pixels around them.

    The more opaque weigh more, since they lie deeper in the object and are less mixed with the background.
    """
    (height, width), steps = mask.shape, np.arange(-radius, radius + 1)[:, None]
    rows, columns = np.divmod(places, width)
    across = np.minimum(np.maximum(columns + steps, 0), width - 1)
    sums = np.zeros((4, len(places)), np.float32)
    for down in np.minimum(np.maximum(rows + steps, 0), height - 1) * width:
        near = pixels.take(down + across, 0)
        weights = _WEIGHTS.take(near[..., 3])
        sums[3] += weights.sum(0)
        for channel in range(3):
            sums[channel] += (near[..., channel] * weights).sum(0)
    pixels[places, :3] = np.rint(sums[:3] / sums[3]).T
