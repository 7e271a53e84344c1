"""Estimate the *doubt*: how likely each mask is to be wrong, from 0 to 1.

The mask and the guess of its target each give log-odds, which are added. A mask's log-odds are a baseline
plus a weighted sum of *symptoms*, each of which runs from 0 to 1. The symptoms are gpuseg's own.

The first three weights are those of a logistic regression, rounded. The constants lean towards doubt, since a
wrong mask that passes costs more than a right one that is looked at. `contrast_model` defines the contrast,
the floor and the rough mask.
"""

import math
from typing import NamedTuple

import numpy as np

from .contrast_model import ContrastModel
from .polarity import particle_vote
from .recipes import Members
from .statistics import (
    TINY,
    SortedRows,
    clamp,
    class_separation,
    edges_of,
    has_any,
    ramp,
    steps_along_rows,
    weighted_mean,
)
from .structure import Structure

# The log-odds of a mask that has no symptom.
THRESHOLD_BASELINE = -3.3  # if it comes from thresholds
SUBJECT_BASELINE = -0.5  # if it is a subject's

INSTABILITY_WEIGHT = 4.5
WEAK_GUESS_WEIGHT = 5.0
SUBJECT_SIZE_WEIGHT = 7.0  # This one is subtracted, since a large subject is more often right.
# Each of these symptoms can take the doubt past one half by itself.
MISSED_OBJECTS_WEIGHT = 5.0
SHADOW_WEIGHT = 4.0
WRONG_POLARITY_WEIGHT = 4.5
ON_OVERLAY_WEIGHT = 4.0
NO_EDGE_WEIGHT = 4.5

BLOCK_SIDE = 8  # in points of the sample
MIN_EDGE_STEP = 12  # An edge is a step of this many levels of the plane, beyond its noise.
RIVAL_WEIGHT = 0.25  # This share of the next best guess's evidence counts against the best.
CERTAIN_VOTE = 0.5  # A vote on the polarity of this size leaves no doubt.


class MaskCheck(NamedTuple):
    log_odds: np.ndarray
    background_failed: np.ndarray  # bool: the recipe's background estimate does not seem to suit the image


def check_thresholds(
    model: ContrastModel, structure: Structure, members: Members, polarity_votes: np.ndarray
) -> MaskCheck:
    """Add up the symptoms of the images that share a recipe.

    `model` and the result are of those `members` alone. The other arguments are of the whole chunk.
    """
    recipe, overlays = model.recipe, structure.pyramid.scene.overlay_points
    plane = structure.pyramid.clipped.values[members]
    failure = np.zeros(len(plane))
    if not recipe.needs_colour:  # An empty mask is right if the colour is absent, however busy the picture.
        failure[:] = _missed_objects(model, plane)
    log_odds = THRESHOLD_BASELINE + _weighted_instability(model) + MISSED_OBJECTS_WEIGHT * failure
    if has_any(overlay_points := overlays[0, members] | overlays[1, members]):
        log_odds += ON_OVERLAY_WEIGHT * _mostly_on_overlay(model, overlay_points)
    if recipe.name in ("cells", "stain"):
        log_odds += WRONG_POLARITY_WEIGHT * _wrong_polarity(structure, members)
    if recipe.opening_widths and recipe.fallback:
        failure += _is_confluent(plane)
    if recipe.quadratic_background:
        shadow = _shadow(model)
        log_odds += SHADOW_WEIGHT * shadow
        failure = np.maximum(failure, shadow)
    if recipe.polarity is particle_vote:
        # A tied vote is wrong half the time, so it cancels the baseline. It is harmless if the mask is empty.
        has_objects = (model.contrasts > model.floor[:, None]).any(1)
        log_odds += -THRESHOLD_BASELINE * ramp(abs(polarity_votes[members]), CERTAIN_VOTE, 0) * has_objects
    return MaskCheck(log_odds, failure > 0.5)


def _weighted_instability(model: ContrastModel) -> np.ndarray:
    """The share of the mask that would come or go if its threshold moved by a third, times its weight."""
    threshold = np.maximum(model.floor, model.threshold_fraction * model.object_contrast)[:, None]
    loose, tight = ((model.contrasts > threshold * factor).sum(1) for factor in (2 / 3, 4 / 3))
    return INSTABILITY_WEIGHT * (loose - tight) / (loose + 1)


def _missed_objects(model: ContrastModel, plane: np.ndarray) -> np.ndarray:
    """Whether the mask is nearly empty although the (n, points) plane is full of edges."""
    steps = steps_along_rows(plane)
    in_mask = (model.contrasts > model.floor[:, None]).sum(1)
    edges = (steps > (10 * SortedRows(steps).quantile(0.4) + MIN_EDGE_STEP)[:, None]).sum(1)
    return ramp(edges / (in_mask + 0.005 * plane.shape[1]), 2, 5)


def _is_confluent(plane: np.ndarray) -> np.ndarray:
    """Whether the (n, points) plane is mostly of a clear upper class, with small gaps all over it."""
    gap, separability, share = class_separation(plane)
    if not has_any(is_mostly_upper := (separability > 4) & (share > 0.55)):
        return is_mostly_upper
    edge_share = (steps_along_rows(plane) > gap[:, None] / 2).mean(1)
    return is_mostly_upper & (edge_share > 0.3 * (1 - share))


def _wrong_polarity(structure: Structure, members: Members) -> np.ndarray:
    """Whether the objects are clearly lower in the plane than their background, though sought as higher."""
    by_skew = ramp(-structure.skew[members], 0.05, 0.12)
    return by_skew * ramp(-particle_vote(structure)[members], 0, 0.4) if has_any(by_skew) else by_skew


def _mostly_on_overlay(model: ContrastModel, overlay_points: np.ndarray) -> np.ndarray:
    """Whether most of the mask lies in rows of the (n, side, side) sample that may hold a label."""
    in_those_rows = overlay_points.any(2).repeat(overlay_points.shape[2], 1)
    return ramp(weighted_mean(in_those_rows, model.rough_mask), 0.5, 0.8)


def _shadow(model: ContrastModel) -> np.ndarray:
    """Whether a mask of small objects also has a broad area at the border, as a shadow would give it."""
    side = math.isqrt(model.contrasts.shape[1])
    blocks, area = side // BLOCK_SIDE, BLOCK_SIDE**2
    counts = model.rough_mask.reshape(-1, blocks, BLOCK_SIDE, side).sum(2)
    counts = counts.reshape(-1, blocks, blocks, BLOCK_SIDE).sum(3)
    full, sparse = counts == area, (counts > 0) & (counts < 0.4 * area)
    if not has_any(full):
        return np.zeros(len(full))
    full_on_border = edges_of(full).mean(1)
    dense = (counts >= 0.4 * area) & ~full  # Such blocks lie all over a heap, and along any large outline.
    sparse_ratio = sparse.sum((1, 2)) / (dense.sum((1, 2)) + 1)
    return ramp(full.mean((1, 2)), 0.04, 0.1) * ramp(full_on_border, 0.08, 0.16) * ramp(sparse_ratio, 1, 1.6)


def subject_log_odds(values: np.ndarray, inside: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """The log-odds that a subject's mask is wrong: it is small, looks like the rest, or follows no edge.

    `values` is (n, channels, points). `inside` and `valid` are (n, points).
    """
    sides = [(side & valid)[:, None] for side in (inside, ~inside)]
    means = [weighted_mean(values, side) for side in sides]
    variances = [
        weighted_mean((values - mean[..., None]) ** 2, side) for mean, side in zip(means, sides, strict=True)
    ]
    within, between = (variances[0] + variances[1]).sum(1), ((means[0] - means[1]) ** 2).sum(1)
    similarity = np.where(sides[0].any((1, 2)), within / (within + between + TINY), 1)
    # An outline that is drawn across a vignette has sides that differ, but no step between them.
    crossings = (inside[:, 1:] != inside[:, :-1]) & valid[:, 1:] & valid[:, :-1]
    step = weighted_mean((steps_along_rows(values) ** 2).sum(1), crossings)
    no_edge = NO_EDGE_WEIGHT * ramp(step / (between + TINY), 0.25, 0.12) * crossings.any(1)
    size = np.sqrt(np.minimum(weighted_mean(inside, valid), 0.3))
    return SUBJECT_BASELINE + INSTABILITY_WEIGHT * similarity + no_edge - SUBJECT_SIZE_WEIGHT * size


def guess_log_odds(best_evidence: np.ndarray, rival_evidence: np.ndarray) -> np.ndarray:
    """What a guessed target adds to the log-odds, if its evidence is weak or its rival's is strong."""
    weakness = 1 - best_evidence + RIVAL_WEIGHT * np.maximum(rival_evidence - 0.3, 0)
    return WEAK_GUESS_WEIGHT * clamp(weakness, 0, 1)


def probability(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))
