"""Estimate the *doubt*: how likely each mask is to be wrong, from 0 to 1.

The mask and the guess of its target each give log-odds, which are added. A mask's log-odds are a baseline
plus a weighted sum of its `symptoms`.

The first three weights are those of a logistic regression, rounded. The constants lean towards doubt, since a
wrong mask that passes costs more than a right one that is looked at.
"""

from typing import NamedTuple

import numpy as np

from . import symptoms
from .contrast_model import ContrastModel
from .polarity import particle_vote
from .recipes import Members
from .statistics import TINY, clamp, has_any, ramp, steps_along_rows, weighted_mean
from .structure import Structure

# The log-odds of a mask that has no symptom.
THRESHOLD_BASELINE = -3.3  # if it comes from thresholds
SUBJECT_BASELINE = -0.5  # if it is a subject's

INSTABILITY_WEIGHT = 4.5
WEAK_GUESS_WEIGHT = 5.0
SUBJECT_SIZE_WEIGHT = 7.0  # This one is subtracted, since a large subject is more often right.
# A symptom of one of these weights can take the doubt past one half by itself.
MISSED_OBJECTS_WEIGHT = 5.0
WRONG_POLARITY_WEIGHT = 4.5
NO_EDGE_WEIGHT = 4.5
DECISIVE_WEIGHT = 4.0  # of any other

RIVAL_WEIGHT = 0.25  # This share of the next best guess's evidence counts against the best.
MAX_FINE_WIDTH = 1 / 16  # Objects up to this share of the picture's size are finer than any uneven light.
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
    recipe, scene = model.recipe, structure.pyramid.scene
    plane, votes = structure.pyramid.clipped.values[members], polarity_votes[members]
    # An empty mask is right if the colour is absent, however busy the picture.
    failure = np.zeros(len(plane)) if recipe.needs_colour else symptoms.missed_objects(model, plane)
    instability = symptoms.instability(model)
    log_odds = THRESHOLD_BASELINE + INSTABILITY_WEIGHT * instability + MISSED_OBJECTS_WEIGHT * failure
    decisive = []
    if has_any(overlay_points := scene.overlay_points[0, members] | scene.overlay_points[1, members]):
        decisive.append(symptoms.mostly_on_overlay(model, overlay_points))
    if recipe.name in ("cells", "stain"):
        log_odds += WRONG_POLARITY_WEIGHT * symptoms.wrong_polarity(structure, members)
    if recipe.dull_ratio:
        decisive.append(symptoms.is_dull(model, plane, scene.sample.brightness[members]))
    if recipe.on_page:
        decisive.append(symptoms.reversed_lettering(model, plane, votes))
        decisive.append(scene.has_lettered_banner[members])  # That lettering is missing from the mask.
    if recipe.opening_widths and recipe.fallback:
        misjudged = np.maximum(symptoms.is_texture(model), symptoms.lies_on_plateaus(model, plane))
        decisive.append(misjudged)
        failure = failure + misjudged + symptoms.is_confluent(plane)
    if recipe.quadratic_background:
        decisive.append(shadow := symptoms.shadow(model))
        failure = np.maximum(failure, shadow)
    if recipe.outlines_even_objects and recipe.quadratic_background:
        opposite = symptoms.opposite_objects(model, overlay_points)
        if recipe.polarity is particle_vote:
            log_odds += WRONG_POLARITY_WEIGHT * opposite
        # Uneven light is the only failure of particles that an opening mends. It would hide the others.
        failure = np.maximum(symptoms.has_troughs(model), symptoms.fills_corners(model)) * (1 - opposite)
        if has_any(failure):
            failure *= (structure.width(polarity_votes) < MAX_FINE_WIDTH * scene.sizes)[members]
        decisive.append(no_edge := symptoms.has_no_edge(model))
        failure = np.maximum(failure, no_edge)
    elif recipe.outlines_even_objects:  # Crests of light that the opening has missed have no firm outline.
        decisive.append(ramp(instability, 0.33, 0.42))
    if recipe.polarity is particle_vote:
        decisive.append(symptoms.takes_a_side(model))
        log_odds += WRONG_POLARITY_WEIGHT * symptoms.may_be_gaps(structure, polarity_votes)[members]
        # A tied vote is wrong half the time, so it cancels the baseline. It is harmless if the mask is empty.
        has_objects = (model.contrasts > model.floor[:, None]).any(1)
        log_odds += -THRESHOLD_BASELINE * ramp(abs(votes), CERTAIN_VOTE, 0) * has_objects
    return MaskCheck(log_odds + DECISIVE_WEIGHT * sum(decisive), failure > 0.5)


def subject_log_odds(
    values: np.ndarray, inside: np.ndarray, valid: np.ndarray, on_border: np.ndarray
) -> np.ndarray:
    """The log-odds that a subject's mask is wrong: it is small, looks like the rest, or follows no edge.

    `values` is (n, channels, points). `inside` and `valid` are (n, points), and `on_border` is (points,).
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
    # A patch of sky may be large and have edges, but its colour is hardly its own.
    is_faint = ramp(np.sqrt(between / values.shape[1]), 37, 30) * ramp(similarity, 0.3, 0.45)
    log_odds = SUBJECT_BASELINE + INSTABILITY_WEIGHT * similarity - SUBJECT_SIZE_WEIGHT * size
    # A strip of ground, or its sunlit part, runs out of the picture, whereas a subject is mostly within it.
    runs_out = ramp(weighted_mean(inside, valid & on_border), 0.17, 0.24)
    return log_odds + no_edge + DECISIVE_WEIGHT * (is_faint + 1.3 * runs_out)


def guess_log_odds(best_evidence: np.ndarray, rival_evidence: np.ndarray) -> np.ndarray:
    """What a guessed target adds to the log-odds, if its evidence is weak or its rival's is strong."""
    weakness = 1 - best_evidence + RIVAL_WEIGHT * np.maximum(rival_evidence - 0.3, 0)
    return WEAK_GUESS_WEIGHT * clamp(weakness, 0, 1)


def probability(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))
