"""Things that are too large for an opening, and so are left standing on the ground that it gives."""

import math

import numpy as np

from . import light
from .statistics import Ranked

ABRUPT = 0.6  # at least this share of a plateau is near its top, while a glow falls off gradually
EVEN = 0.25  # of a plateau's height: the ground around it is no rougher
WRITTEN = 0.03  # of a plateau: if more of it is darker still, it is a stain with writing on it
ON_RIM = 0.03  # of the picture's rim: a plateau that takes more is what a page lies on


def light_beneath(ground: np.ndarray, heights: np.ndarray, least: np.ndarray, on_page: bool) -> np.ndarray:
    """(n, 7): the terms of the light under plateaus at least so high, and their height; else NaN.

    `ground` and the `heights` over it are (n, points) of the sample. On a page a plateau is as dark as ink,
    and may have any shape.
    """
    terms, side = np.full((len(ground), 7), np.nan), math.isqrt(ground.shape[1])
    # A plateau has an edge, at which the ground changes by much of its height within a few points.
    lattices = ground.reshape(-1, side, side)
    steps = abs(lattices[:, :, 3:] - lattices[:, :, :-3]).reshape(len(ground), -1)
    (some,) = np.nonzero(np.count_nonzero(steps > 0.6 * least[:, None], axis=1) > 2)
    if not len(some):
        return terms
    grids = lattices[some]
    fitted = light.fitted(grids)
    rises = grids - light.on_lattice(fitted, side)
    ranked = Ranked(rises)
    base, height = ranked.at(0.2), ranked.at(0.998) - ranked.at(0.2)
    rises = (rises - base[:, None, None]) / np.maximum(height, least[some])[:, None, None]
    raised, high = rises > 0.3, (rises > 0.6).sum((1, 2))
    if on_page:
        found = high - (rises[:, 1:-1, 1:-1] > 0.6).sum((1, 2)) < ON_RIM * 4 * side
        tops = rises + heights[some].reshape(rises.shape) / np.maximum(height, least[some])[:, None, None]
        found &= (raised & (tops > 1.25)).sum((1, 2)) < WRITTEN * raised.sum((1, 2))
    else:
        found = (high > ABRUPT * raised.sum((1, 2))) & (
            Ranked(np.where(raised, np.nan, abs(rises))).at(0.9) < EVEN
        )
    found &= height > least[some]
    fitted[:, 0] = base
    terms[some[found]] = np.c_[fitted, height][found]
    return terms
