"""Tell whether an image's objects are all evenly bright, and at what contrast their outlines then lie.

Blur spreads a step equally to both sides, so the true outline lies halfway up it. A lower threshold keeps the
dim parts of uneven objects, but makes even ones too large. The tests of evenness are gpuseg's own.
"""

import numpy as np

from .statistics import TINY, SortedRows, has_any, ramp

# Each class has its plain level this far from its outer end. Edges do not reach there, and noise moves both
# levels apart by the same amount.
PLAIN_SHARE = 0.15
BRIGHTEST_SHARE = 0.03  # The objects' spread is measured from their plain level to this share from the top.
SPREAD_PER_NOISE = 1.3  # Noise alone gives a spread of up to this many times its own lower bound.
BAND = 0.22  # The bands below and above the middle each span this share of the step.
PRIOR_POINTS = 30  # These are added to the points in the bands, so that a few show no imbalance.

# Each of these pairs is the start and the end of a `ramp` towards evenness.
SPREAD = 0.08, 0.045  # as a share of the step
# Edges put as many points into one band as into the other. The excess in the upper one, as a share of both,
SHADED_EXCESS = 0.42, 0.28  # is high if objects are shaded towards their rims,
DIM_EXCESS = -0.3, -0.17  # and low if some are dim.
# Edges put up to a third of those points into the middle third. Objects of half the contrast put more.
CENTRAL_SHARE = 0.41, 0.35


def edge_middle(
    contrasts: SortedRows, threshold: np.ndarray, noise: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The contrast halfway from the background to the objects, and how even those are, from 0 to 1.

    `threshold` roughly parts the two classes, and `noise` is a lower bound of its standard deviation. These
    and the results are (n,).
    """
    share = 1 - contrasts.share_below(threshold)
    bottom = contrasts.quantile(PLAIN_SHARE * (1 - share))
    top, brightest = (contrasts.quantile(1 - part * share) for part in (PLAIN_SHARE, BRIGHTEST_SHARE))
    middle, step = (bottom + top) / 2, top - bottom + TINY
    is_level = ramp((brightest - top - SPREAD_PER_NOISE * noise) / step, *SPREAD)
    if not has_any(is_level):
        return middle, is_level
    low, below, half, above, high = contrasts.share_below(
        np.array([middle + place * BAND * step for place in (-1, -1 / 3, 0, 1 / 3, 1)])
    )
    in_bands = high - low + PRIOR_POINTS / (contrasts.counts + TINY)
    excess = (high + low - 2 * half) / in_bands
    only_edges = ramp(excess, *SHADED_EXCESS) * ramp(excess, *DIM_EXCESS)
    only_edges *= ramp((above - below) / in_bands, *CENTRAL_SHARE)
    return middle, is_level * only_edges
