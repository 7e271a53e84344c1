"""Maps of how much each place looks like a lesion, and their highest peaks."""

import numpy as np

from ...kernels.language import Array
from ...kernels.mammogram import marks as rules
from ...kernels.mammogram import peaks
from .grid import Grid

MAX_MARKS = 10  # of each kind
APART = 10.0  # mm

# Lengths are in millimetres, and are the sigmas of Gaussians unless they are margins.
MARGIN = 3.0  # the skin and the film's cut edge, which look like lesions to both filters
SPECK = 0.2
SPECK_APART = 0.4
GRAIN = 4.0  # over which the film's noise is measured
CLUSTER = 2.5

MASSES = 2.5, 3.5, 5.0, 7.0, 10.0  # match discs 7 to 28 mm across
MASS_MARGIN = 2.0
SURROUNDINGS = 12.0
TEXTURE = 1.2, 3.2


def calcifications(fine: Grid, sharp: Array, grid: Grid, film: Array, inside: Array) -> Array:
    """About the number of specks near each point of `grid`. `sharp` is the film on the `fine` grid."""
    peaked, rough = fine.empty(len(film)), fine.empty(len(film))
    fine.by_rows(rules.curvature, fine.blur(sharp, SPECK), fine.step**-2, peaked, rough)
    noise = grid.blur(grid.restricted(grid.shrunk(rough), inside), GRAIN, inside)
    specks = grid.summits(peaked, max(1, round(SPECK_APART / fine.step)))
    usual_noise, usual_light = grid.median(noise, inside), grid.median(film, inside)
    grid.by_rows(rules.weigh_specks, specks, noise, usual_noise, film, usual_light, inside)
    return grid.restricted(grid.blur(specks, CLUSTER), inside, 2 * np.pi * (CLUSTER / grid.step) ** 2)


def masses(grid: Grid, film: Array, tissue: Array) -> Array:
    """The contrast of the best round blob at each point, over that of the texture around it."""

    def blur(planes: Array, sigma: float) -> Array:
        return grid.blur(planes, sigma, tissue)

    def contrast(planes: Array, ground: Array, absolute: bool) -> Array:
        out = grid.empty(len(film))
        grid.by_rows(rules.contrast, planes, ground, tissue, absolute, out)
        return out

    own = grid.restricted(film, tissue)
    detail = contrast(film, blur(own, SURROUNDINGS), absolute=False)
    blobs = grid.backend.xp.zeros(film.shape, np.float32)
    for sigma in MASSES:
        grid.by_rows(rules.raise_blobs, blur(detail, sigma), (sigma / grid.step) ** 2, blobs)
    texture = blur(contrast(blur(own, TEXTURE[0]), blur(own, TEXTURE[1]), absolute=True), SURROUNDINGS)
    light, inside = grid.blur(film, MASSES[0]), grid.interior(tissue, MASS_MARGIN)
    grid.by_rows(rules.weigh_blobs, blobs, texture, light, inside)
    return blobs


def ranked(grid: Grid, scores: Array, shape: tuple[int, ...]) -> Array:
    """(n, MAX_MARKS, 3): x and y in the pixels of a film of `shape`, and score. NaN after the last."""
    xp, n = grid.backend.xp, len(scores)
    tops, marks = xp.empty(scores.shape[:2], np.float32), xp.empty((n, MAX_MARKS, 3))
    grid.backend.run(
        peaks.rank, (n, 1), scores, grid.summits(scores, 1), APART / grid.step, *shape, tops, marks
    )
    return marks
