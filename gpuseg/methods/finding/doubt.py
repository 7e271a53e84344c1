"""How likely a mask is to be wrong, from 0 to 1. Its two sources, the mask and the guess, add their log-odds.

The weights are a logistic regression's, rounded. The constants lean towards doubt, since a wrong mask that
passes costs more than a right one that is looked at.
"""

import numpy as np

from .heights import Heights
from .statistics import TINY, mean, ramp

SHAKY, UNSURE, SMALL = 4.5, 5.0, 7.0
CUT, OUTLINE = -3.3, -0.5  # the log-odds of a mask that nothing speaks against
RIVALRY = 0.25  # of the next best guess's evidence counts against the best
CLEAR_SIDE = 0.5  # a vote on the side of this size leaves no doubt


def of_cut(found: Heights) -> np.ndarray:
    """The log-odds from the share of the mask that would come or go if its cut moved by a third."""
    cut = np.maximum(found.floor, found.share * found.gap)[:, None]
    loose, tight = (np.count_nonzero(found.blended > cut * factor, axis=1) for factor in (2 / 3, 4 / 3))
    return CUT + SHAKY * (loose - tight) / (loose + 1)


def of_outline(values: np.ndarray, inside: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The log-odds for a subject that is small, or whose (n, channels, points) colours are like the rest."""
    sides = [(side & valid)[:, None] for side in (inside, ~inside)]
    centres = [mean(values, side) for side in sides]
    spreads = [
        mean((values - centre[..., None]) ** 2, side) for centre, side in zip(centres, sides, strict=True)
    ]
    spread, apart = (spreads[0] + spreads[1]).sum(1), ((centres[0] - centres[1]) ** 2).sum(1)
    alike = np.where(sides[0].any((1, 2)), spread / (spread + apart + TINY), 1)
    return OUTLINE + SHAKY * alike - SMALL * np.sqrt(mean(inside, valid).clip(max=0.3))


def of_guess(best: np.ndarray, second: np.ndarray) -> np.ndarray:
    return UNSURE * (1 - best + RIVALRY * np.maximum(second - 0.3, 0)).clip(0, 1)


def of_side(votes: np.ndarray) -> np.ndarray:
    """A toss-up between bright and dark is wrong half the time."""
    return -CUT * ramp(abs(votes), CLEAR_SIDE, 0)


def likelihood(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))
