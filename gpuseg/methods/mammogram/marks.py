"""Maps of how much each place looks like a lesion, and their highest peaks."""

import numpy as np

from ...rules.team import Array
from ..filtering import quantiles
from .grid import Grid

MARKS = 10  # of each kind
APART = 10.0  # mm

# Lengths are in millimetres, and are the sigmas of Gaussians unless they are margins.
MARGIN = 3.0  # the skin and the film's cut edge, which look like lesions to both filters
SPECK = 0.2
SPECK_APART = 0.4
GRAIN = 4.0  # over which the film's noise is measured
SIGNIFICANT = 3.5  # times the noise. One more, and a speck counts in full: a cluster is many, not bright
CLUSTER = 2.5

MASSES = 2.5, 3.5, 5.0, 7.0, 10.0  # match discs 7 to 28 mm across
MASS_MARGIN = 2.0
SURROUNDINGS = 12.0
TEXTURE = 1.2, 3.2
FAINTEST = 0.001  # of the film's range: the texture that even smooth fat is taken to have


def calcifications(fine: Grid, sharp: Array, grid: Grid, film: Array, inside: Array) -> Array:
    """About the number of specks near each point of `grid`. `sharp` is the film on the `fine` grid."""
    xp = grid.backend.xp
    peaked, rough = fine.curvature(fine.blur(sharp, SPECK))
    noise = grid.blur(grid.shrunk(rough), GRAIN, inside)
    # Where the film is saturated it has no grain, and any ripple would stand out.
    floor = xp.maximum(quantiles(xp, noise, inside, (0.5,))[0] / 2, 1e-4)
    z = grid.summits(peaked, max(1, round(SPECK_APART / fine.step))) / xp.maximum(noise, floor[:, None, None])
    # The second term only orders the places that have no significant speck.
    weights = (xp.clip(z - SIGNIFICANT, 0, 1) + 1e-3 * xp.minimum(z / SIGNIFICANT, 1) ** 2) * inside
    # Dust and emulsion flaws show most where the film is dark, so specks there count for less.
    weights *= xp.clip(film / xp.maximum(quantiles(xp, film, inside, (0.5,))[0], 1e-3)[:, None, None], 0, 1)
    return grid.blur(weights, CLUSTER) * (2 * np.pi * (CLUSTER / grid.step) ** 2) * inside


def masses(grid: Grid, film: Array, tissue: Array) -> Array:
    """The contrast of the best round blob at each point, over that of the texture around it."""
    xp = grid.backend.xp
    detail = film - grid.blur(film, SURROUNDINGS, tissue)
    blobs = xp.zeros_like(film)
    for sigma in MASSES:
        blobs = xp.maximum(blobs, grid.curvature(grid.blur(detail, sigma, tissue))[0] * sigma**2)
    texture = abs(grid.blur(film, TEXTURE[0], tissue) - grid.blur(film, TEXTURE[1], tissue))
    blobs /= FAINTEST + grid.blur(texture, SURROUNDINGS, tissue)
    # Weighted by brightness: a mass is dense, which the shoulder of the breast's thin rim is not.
    return blobs * xp.clip(grid.blur(film, MASSES[0]), 0, 1) * grid.interior(tissue, MASS_MARGIN)


def ranked(grid: Grid, scores: Array, shape: tuple[int, ...]) -> Array:
    """(n, MARKS, 3): x and y in the pixels of a film of `shape`, and score. NaN once the peaks run out."""
    xp, (rows, columns), n = grid.backend.xp, grid.shape, len(scores)
    peaks, films, found = grid.summits(scores, 1), xp.arange(n), []
    every_y, every_x = grid.y, grid.x
    for _ in range(MARKS):
        best = peaks.reshape(n, -1).argmax(1)
        found.append(xp.where(peaks.reshape(n, -1)[films, best] > 0, best, -1))
        y, x = (at.astype(np.float32)[:, None, None] for at in (best // columns, best % columns))
        peaks *= (every_x - x) ** 2 >= (APART / grid.step) ** 2 - (every_y - y) ** 2
    best = xp.stack(found, 1)
    y, x = xp.maximum(best, 0) // columns, xp.maximum(best, 0) % columns

    def near(down: int, across: int) -> Array:
        return scores[films[:, None], xp.clip(y + down, 0, rows - 1), xp.clip(x + across, 0, columns - 1)]

    def summit(before: Array, after: Array) -> Array:
        """Where in its cell a parabola through three scores peaks, from 0 to 1."""
        return 0.5 + xp.clip(
            (after - before) / xp.maximum(4 * score - 2 * (before + after), 1e-20), -0.5, 0.5
        )

    score = near(0, 0)
    across = (x + summit(near(0, -1), near(0, 1))) * (shape[1] / columns) - 0.5
    down = (y + summit(near(-1, 0), near(1, 0))) * (shape[0] / rows) - 0.5
    return xp.where(best[..., None] >= 0, xp.stack([across, down, score.astype(np.float64)], -1), np.nan)
