"""Estimate how likely a volume's threshold is to be wrong. The limits were set on drawn volumes."""

import numpy as np

from ....backends import backend_named
from ....operations.cleaning import clean_masks
from ..statistics import ramp
from .dim_objects import typical_radius
from .phases import Phases

LOW_DOUBT, HIGH_DOUBT = 0.05, 0.6
PACKED = 0.15  # the convexity from which the commoner phase is a packing of bodies
_ROUND = 0.75  # the convexity of separate bodies, a few of which touch
_MIN_PLANES = 6  # In fewer, any pore may lie at the same place in all.


def chance(value: float, harmless: float, harmful: float) -> float:
    """The doubt that one cause gives, which rises as its measure goes from one limit to the other."""
    return HIGH_DOUBT * float(ramp(np.array(value, float), harmless, harmful))


def threshold_doubt(
    phases: Phases,
    masks: np.ndarray,
    polarity: int,
    *,
    convexity: float,
    has_field: bool,
    is_side_given: bool,
    are_cells: bool,
) -> float:
    """`masks` are those of the sample, and `convexity` is the foreground's.

    `are_cells` says that the planes clearly show bright objects.
    """
    split, n_foreground = phases.split, max(int(masks.sum()), 1)
    share = split.share if polarity == split.side else 1 - split.share
    is_packing = polarity != split.side and convexity >= PACKED
    chances = [
        chance(split.separation, 4, 2),
        chance(split.specks, 0.01, 0.1),
        chance(split.sensitivity, 0.5, 1.2),
        # Objects that are little larger than the blur never reach their own level, and come out too large.
        min(chance(split.sensitivity, 0.3, 0.5), chance(typical_radius(masks), 3, 2)),
        chance(share * are_cells, 0.7, 0.85),
    ]
    if polarity < 0 and len(masks) >= _MIN_PLANES:
        # Air that was not recognised, or the gap to a holder, is dark at the same place in all planes.
        n_fixed = np.count_nonzero(masks.mean(0, np.float32) >= 0.9) * len(masks)
        chances.append(chance(float(n_fixed / n_foreground), 0.1, 0.3))
    if polarity > 0 and not is_side_given and (share > 0.2 or not are_cells) and not is_packing:
        # The object may be a specimen of irregular shape, whose pores are what is wanted.
        filled = clean_masks(backend_named("cpu"), masks, fill_holes=True)
        chances.append(chance(int(filled.sum()) / n_foreground - 1, 0.003, 0.015))
    edges = np.concatenate([masks[:, 0], masks[:, -1], masks[:, :, 0], masks[:, :, -1]], 1)
    bright = share if has_field else float(edges.mean())
    if not is_side_given:
        chances.append(chance(phases.other_share / split.share, *(0.2, 0.6) if are_cells else (0.02, 0.1)))
        if polarity == split.side:  # The other phase may be a packing of grains, or the bubbles of a foam.
            chances.append(min(chance(convexity, 0.05, -0.05), chance(share, 0.02, 0.06)))
        else:
            chances.append(HIGH_DOUBT / 2 if is_packing else HIGH_DOUBT)
    if not is_side_given and polarity == split.side:
        # Pores often fill 40% of a rock. Bright objects that reach the border may be the walls of a foam.
        if polarity < 0:
            chances.append(chance(share, 0.42, 0.48))
        else:
            chances.append(min(chance(bright, 0.04, 0.1), chance(convexity, _ROUND, _ROUND - 0.1)))
    return round(1 - (1 - LOW_DOUBT) * float(np.prod(1 - np.array(chances))), 6)
