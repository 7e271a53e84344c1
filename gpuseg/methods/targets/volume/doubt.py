"""Estimate how likely a volume's threshold is to be wrong. The limits were set on drawn volumes."""

import numpy as np

from ....backends import backend_named
from ....operations.cleaning import clean_masks
from ..statistics import ramp
from .dim_objects import typical_radius
from .phases import Phases

LOW_DOUBT, HIGH_DOUBT = 0.05, 0.6
_MIN_PLANES = 6  # In fewer, any pore may lie at the same place in all.


def chance(value: float, harmless: float, harmful: float) -> float:
    """The doubt that one cause gives, which rises as its measure goes from one limit to the other."""
    return HIGH_DOUBT * float(ramp(np.array(value, float), harmless, harmful))


def threshold_doubt(
    phases: Phases, masks: np.ndarray, polarity: int, *, has_field: bool, is_side_given: bool, are_cells: bool
) -> float:
    """`masks` are those of the sample. `are_cells` says that the planes clearly show bright objects."""
    split, n_foreground = phases.split, max(int(masks.sum()), 1)
    share = split.share if polarity == split.side else 1 - split.share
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
    if polarity > 0 and not is_side_given and (share > 0.2 or not are_cells):
        # The object may be a specimen of irregular shape, whose pores are what is wanted.
        filled = clean_masks(backend_named("cpu"), masks, fill_holes=True)
        chances.append(chance(int(filled.sum()) / n_foreground - 1, 0.003, 0.015))
    if not (is_side_given or are_cells):
        chances.append(chance(phases.other_share / split.share, 0.2, 0.6))
        # Pores often fill 40% of a rock. Bright objects that reach the border may be the walls of a foam.
        edges = np.concatenate([masks[:, 0], masks[:, -1], masks[:, :, 0], masks[:, :, -1]], 1)
        bright = share if has_field else float(edges.mean())
        chances.append(chance(share, 0.42, 0.48) if polarity < 0 else chance(bright, 0.12, 0.25))
    return round(1 - (1 - LOW_DOUBT) * float(np.prod(1 - np.array(chances))), 6)
