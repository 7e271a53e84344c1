"""Things that are too large for an opening, and so are left standing on the ground that it gives."""

import math

import numpy as np

from . import light
from .statistics import Ranked

ABRUPT = 0.6  # at least this share of a plateau is near its top, while a glow falls off gradually
EVEN = 0.15  # of a plateau's height: the ground around it is no rougher


def light_beneath(ground: np.ndarray, height: np.ndarray, framed: bool) -> np.ndarray:
    """(n, 6) terms of the light under plateaus at least so high, in the sampled ground; NaN if there are none.

    With `framed`, those that reach the edge are no things but the surroundings of a page.
    """
    terms, side = np.full((len(ground), 6), np.nan), math.isqrt(ground.shape[1])
    ranked = Ranked(ground)
    (some,) = np.nonzero(ranked.at(0.998) - ranked.at(0.1) > height)
    if not len(some):
        return terms
    grids = ground[some].reshape(-1, side, side)
    fitted = light.fitted(grids)
    rises = grids - light.on_lattice(fitted, side)
    ranked = Ranked(rises)
    base, top = ranked.at(0.2), ranked.at(0.998)
    rises = (rises - base[:, None, None]) / np.maximum(top - base, height[some])[:, None, None]
    raised, high = rises > 0.25, rises > 0.6
    rough = Ranked(np.where(raised, np.nan, abs(rises))).at(0.9)
    found = (top - base > height[some]) & (high.sum((1, 2)) > ABRUPT * raised.sum((1, 2))) & (rough < EVEN)
    if framed:
        found &= high.sum((1, 2)) == high[:, 1:-1, 1:-1].sum((1, 2))
    fitted[:, 0] = base + rough * (top - base)
    terms[some[found]] = fitted[found]
    return terms
