"""Cut an object out of its picture, with an anti-aliased edge."""

import numpy as np

_SIDE_PER_RADIUS = 2500  # The edge widens with the picture, since a large one is seen scaled down.
_MAX_RADIUS = 6
_EDGE_PIXELS = 1 << 16  # So many are recoloured at a time.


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
    pixels[edge, 3] = np.where(is_inside, alphas.clip(128, 255), alphas.clip(0, 127))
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
    (height, width), steps = mask.shape, range(-radius, radius + 1)
    rows, columns = np.divmod(places, width)
    sums, weights = np.zeros((3, len(places)), np.float32), np.zeros(len(places), np.float32)
    weight_of = (np.arange(256, dtype=np.float32) - 127).clip(0) ** 2
    across = [(columns + step).clip(0, width - 1) for step in steps]
    for down in ((rows + step).clip(0, height - 1) * width for step in steps):
        for each in across:
            near = pixels.take(down + each, 0)
            weight = weight_of.take(near[:, 3])
            weights += weight
            for channel in range(3):
                sums[channel] += near[:, channel] * weight
    pixels[places, :3] = np.rint(sums / weights).T
