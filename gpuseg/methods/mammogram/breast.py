"""The breast's outline, and how much of it is dense."""

import numpy as np

from ...rules.team import Array
from .grid import Grid, clustered

SMOOTHING = 0.8  # mm
CLUSTERS = 7
CUT = 0.4  # of the way from air to the next cluster: the skin line is nearly as dark as air
NECK = 4.0  # mm: tape, scratches and bridges to a label are less than twice as wide
LEAST_AREA = 2500.0  # square mm: more than a label, less than any breast
LEAST_CONTRAST = 0.25  # of the film's range; grain alone averages out to far less
THIN_RIM = 8.0  # mm under the skin, where the breast is dark because it is thin


def outline(grid: Grid, film: Array) -> Array:
    """The largest thing that is brighter than air. Empty where that cannot be a breast."""
    xp, n = grid.backend.xp, len(film)
    smooth = grid.blur(film, SMOOTHING)
    centres = clustered(grid.backend, smooth, None, "kmeans", CLUSTERS).centers / 255
    solid = smooth > (centres[:, 0] * (1 - CUT) + centres[:, 1] * CUT).astype(np.float32)[:, None, None]

    parts = _components(grid, grid.eroded(solid, NECK)).reshape(n, -1)
    sizes = xp.bincount(parts.ravel())
    sizes[0] = 0
    largest = parts[xp.arange(n), sizes[parts].argmax(1)][:, None]
    breast = grid.dilated(((parts == largest) & (largest > 0)).reshape(film.shape), NECK * 1.5) & solid

    gaps = _components(grid, ~breast)
    is_air = xp.zeros(gaps.size + 1, bool)
    for edge in gaps[:, 0], gaps[:, -1], gaps[:, :, 0], gaps[:, :, -1]:
        is_air[edge] = True
    breast |= ~is_air[gaps]

    real = (area(grid, breast) >= LEAST_AREA) & (centres[:, -1] - centres[:, 0] >= LEAST_CONTRAST)
    return breast & real[:, None, None]


def _components(grid: Grid, masks: Array) -> Array:
    """Numbers for the connected parts of all films at once."""
    within_a_film = np.zeros((3, 3, 3), bool)
    within_a_film[1, 1] = within_a_film[1, :, 1] = True
    return grid.backend.ndimage.label(masks, grid.backend.put(within_a_film))[0]


def area(grid: Grid, masks: Array) -> Array:
    return masks.sum((1, 2)) * grid.step**2


def dense_share(grid: Grid, film: Array, breast: Array, tissue: Array) -> Array:
    """The share of the tissue that is nearer to the film's white than to its fat.

    Fat is the darker of two clusters. The brighter one is no guide, since a breast of fat alone has one too.
    """
    fat = (
        clustered(grid.backend, film, tissue & grid.eroded(breast, THIN_RIM), "kmeans", 2).centers[:, 0] / 255
    )
    dense = tissue & (film > ((fat + 1) / 2).astype(np.float32)[:, None, None])
    return dense.sum((1, 2)) / grid.backend.xp.maximum(tissue.sum((1, 2)), 1)
