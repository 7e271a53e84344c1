"""How likely a mask is to be wrong, from 0 to 1. Its two sources, the mask and the guess, add their log-odds.

The first three weights are a logistic regression's, rounded. The constants lean towards doubt, since a wrong
mask that passes costs more than a right one that is looked at.
"""

import math
from typing import Any

import numpy as np

from .heights import Heights
from .planes import separation
from .recipes import solid_side
from .shapes import Shapes
from .statistics import TINY, Ranked, mean, ramp

SHAKY, UNSURE, SMALL = 4.5, 5.0, 7.0  # weights of an unsteady mask, a weak guess and a small subject
CUT, OUTLINE = -3.3, -0.5  # the log-odds of a mask that nothing speaks against
# Each of these signs of a wrong mask is weighed so that it alone can take the doubt past one half.
MISSED, SHADOWED, CONTRARY, LETTERED, GRADUAL = 5.0, 4.0, 4.5, 4.0, 4.5
BLOCK = 8  # points of the sample along a side
EDGE = 12  # levels of a plane, beyond its noise
RIVALRY = 0.25  # of the next best guess's evidence counts against the best
CLEAR_SIDE = 0.5  # a vote on the side of this size leaves no doubt


def of_cut(found: Heights) -> np.ndarray:
    """The log-odds from the share of the mask that would come or go if its cut moved by a third."""
    cut = np.maximum(found.floor, found.share * found.gap)[:, None]
    loose, tight = (np.count_nonzero(found.blended > cut * factor, axis=1) for factor in (2 / 3, 4 / 3))
    return CUT + SHAKY * (loose - tight) / (loose + 1)


def missed(found: Heights, values: np.ndarray) -> np.ndarray:
    """From 0 to 1: whether a mask is all but empty though the plane's (n, points) sample is full of edges."""
    steps = abs(values[:, 1:] - values[:, :-1])
    marked = np.count_nonzero(found.blended > found.floor[:, None], axis=1)
    edges = np.count_nonzero(steps > (10 * Ranked(steps).at(0.4) + EDGE)[:, None], axis=1)
    return ramp(edges / (marked + 0.005 * values.shape[1]), 2, 5)


def crowded(values: np.ndarray) -> np.ndarray:
    """Whether a plane's (n, points) sample is mostly of a clear upper class, with small gaps all over it."""
    gap, clear, share = separation(values)
    edges = (abs(values[:, 1:] - values[:, :-1]) > gap[:, None] / 2).mean(1)
    return (clear > 4.5) & (share > 0.55) & (edges > 0.3 * (1 - share))


def contrary(shapes: Shapes, some: Any) -> np.ndarray:
    """From 0 to 1: whether the things of `some` images plainly lie on the lower side of their plane."""
    against = ramp(-shapes.skew[some], 0.05, 0.12)
    return against * ramp(-solid_side(shapes)[some], 0, 0.4) if against.any() else against


def lettered(found: Heights, foreign: np.ndarray) -> np.ndarray:
    """From 0 to 1: whether most of a mask lies on (n, side, side) points that may be a label in a margin."""
    rows = foreign.any(2).repeat(foreign.shape[2], 1)
    return ramp(mean(rows, found.marked), 0.5, 0.8)


def shadowed(found: Heights) -> np.ndarray:
    """From 0 to 1: whether a broad area at the rim is marked among small things, as a shadow would be."""
    side = math.isqrt(found.blended.shape[1])
    blocks = side // BLOCK
    counts = found.marked.reshape(-1, blocks, BLOCK, side).sum(2).reshape(-1, blocks, blocks, BLOCK).sum(3)
    full, sparse = counts == BLOCK**2, (counts > 0) & (counts < 0.4 * BLOCK**2)
    rim = np.hstack([full[:, 0], full[:, -1], full[:, :, 0], full[:, :, -1]]).mean(1)
    busy = (counts >= 0.4 * BLOCK**2) & ~full  # as all over a heap, and along any one outline
    small = sparse.sum((1, 2)) / (busy.sum((1, 2)) + 1)
    return ramp(full.mean((1, 2)), 0.04, 0.1) * ramp(rim, 0.08, 0.16) * ramp(small, 1, 1.6)


def of_outline(values: np.ndarray, inside: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The log-odds for a subject that is small, or whose (n, channels, points) colours are like the rest."""
    sides = [(side & valid)[:, None] for side in (inside, ~inside)]
    centres = [mean(values, side) for side in sides]
    spreads = [
        mean((values - centre[..., None]) ** 2, side) for centre, side in zip(centres, sides, strict=True)
    ]
    spread, apart = (spreads[0] + spreads[1]).sum(1), ((centres[0] - centres[1]) ** 2).sum(1)
    alike = np.where(sides[0].any((1, 2)), spread / (spread + apart + TINY), 1)
    # An outline drawn across a vignette has sides that differ, but no step between them.
    crossings = (inside[:, 1:] != inside[:, :-1]) & valid[:, 1:] & valid[:, :-1]
    step = mean((np.diff(values) ** 2).sum(1), crossings)
    gradual = GRADUAL * ramp(step / (apart + TINY), 0.25, 0.12) * crossings.any(1)
    return OUTLINE + SHAKY * alike + gradual - SMALL * np.sqrt(mean(inside, valid).clip(max=0.3))


def of_guess(best: np.ndarray, second: np.ndarray) -> np.ndarray:
    return UNSURE * (1 - best + RIVALRY * np.maximum(second - 0.3, 0)).clip(0, 1)


def of_side(votes: np.ndarray) -> np.ndarray:
    """A toss-up between bright and dark is wrong half the time."""
    return -CUT * ramp(abs(votes), CLEAR_SIDE, 0)


def likelihood(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))
