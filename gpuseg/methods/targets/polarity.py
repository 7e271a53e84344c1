"""Decide whether an image's objects are higher in its plane than their background, or lower.

Each `*_vote` returns an (n,) *vote*. A negative vote means lower, which is usually darker, and a vote near 0
is uncertain. The rules and their weights are gpuseg's own.
"""

import numpy as np

from .statistics import clamp, has_any, ramp
from .structure import Structure


def particle_vote(structure: Structure) -> np.ndarray:
    """Particles are convex, have more texture than their background, and keep away from the border."""
    if structure.particle_votes is None:
        structure.particle_votes = _particle_vote(structure)
    return structure.particle_votes


def _particle_vote(structure: Structure) -> np.ndarray:
    classes, skew, convexity = structure.classes, structure.skew, structure.convexity
    inwardness = classes.upper_inwardness
    rarity = np.log(1 / classes.upper_share - 1)  # the log-odds against the upper class
    # Rarity and skew count only by how far they exceed what either polarity could give.
    extremes = 1.3 * (rarity - clamp(rarity, -1.4, 1.4)) + 6 * (skew - clamp(skew, -0.08, 0.08))
    if_scattered = 8 * convexity + 0.3 * clamp(classes.log_texture_ratio, -3, 3) + 1.5 * inwardness + extremes
    # In a heap, the gaps are the rarer class and look like spots. But close up, their sides are concave.
    if_heaped = 4 * convexity + 6 * structure.fine_convexity + 2 * inwardness - 3 * skew
    compactness = structure.roundness(np.where(skew < 0, -1, 1)) + np.sign(rarity) * convexity
    # The gaps in a looser heap join up, and are not compact. They show by their concave sides alone.
    is_concave = has_concave_gaps(structure, -np.sign(rarity)) * ramp(abs(rarity), 1.7, 1.3)
    may_be_gaps = np.maximum(ramp(compactness, 0.33, 0.43), is_concave)
    may_be_gaps *= ramp(abs(rarity), 2.4, 2) * ramp(abs(skew), 0.32, 0.27)
    may_be_gaps *= ramp(np.sign(rarity) * inwardness, 0.18, 0.08)  # Gaps do not keep away from the border.
    # Bright particles are more common than dark ones, and so win a tie.
    vote = if_scattered + may_be_gaps * (if_heaped - if_scattered) + 0.1
    # A vote that overturns the one for scattered particles is made less certain.
    return vote * (1 - 0.85 * ramp(-np.sign(vote) * if_scattered, 0.3, 1.2))


def has_concave_gaps(structure: Structure, polarity: np.ndarray) -> np.ndarray:
    """From 0 to 1: whether what lies between objects of this polarity is concave, as the gaps in a heap are.

    Writing curves both ways. Straight strokes that cross have concave corners, but are less round than gaps.
    """
    is_concave = ramp(polarity * (structure.convexity + structure.fine_convexity), 0.05, 0.1)
    return (
        is_concave * ramp(structure.roundness(-polarity), 0.27, 0.33) if has_any(is_concave) else is_concave
    )


def ink_vote(structure: Structure) -> np.ndarray:
    """Ink is dark, unless nothing is much darker than the background, and there are light strokes on it."""
    below, above = structure.pyramid.clipped.extents
    background_is_darkest = above > 4 * below + 8 * structure.pyramid.scene.sample.rounding_step
    return np.where(background_is_darkest, np.maximum(structure.skew, structure.thin_skew) - 0.03, -1)


def line_vote(structure: Structure) -> np.ndarray:
    """Cracks and vessels are dark, so lines are taken to be bright only on clear evidence."""
    return structure.thin_skew - 0.12
