"""Measure *symptoms*: signs in an image's sample that its thresholded mask is wrong. `doubt` weighs them.

Each is (n,), and runs from 0 to 1. A `plane` is (n, points). `contrast_model` defines the contrast, the floor
and the rough mask. The symptoms are gpuseg's own.
"""

import math

import numpy as np

from .contrast_model import ContrastModel
from .polarity import particle_vote
from .recipes import Members
from .statistics import (
    TINY,
    SortedRows,
    class_separation,
    edges_of,
    has_any,
    ramp,
    steps_along_rows,
    weighted_mean,
)
from .structure import Structure

BLOCK_SIDE, TROUGH_BLOCK_SIDE = 8, 4  # in points of the sample
MIN_EDGE_STEP = 12  # An edge is a step of this many levels of the plane, beyond its noise.
OPPOSITE_CONTRAST = 0.45  # An object of the other polarity has this share of the object contrast.


def instability(model: ContrastModel) -> np.ndarray:
    """The share of the mask that would come or go if its threshold moved by a third."""
    threshold = np.maximum(model.floor, model.threshold_fraction * model.object_contrast)[:, None]
    loose, tight = ((model.contrasts > threshold * factor).sum(1) for factor in (2 / 3, 4 / 3))
    return (loose - tight) / (loose + 1)


def missed_objects(model: ContrastModel, plane: np.ndarray) -> np.ndarray:
    """Whether the mask is nearly empty although the (n, points) plane is full of edges."""
    steps = steps_along_rows(plane)
    in_mask = (model.contrasts > model.floor[:, None]).sum(1)
    edges = (steps > (10 * SortedRows(steps).quantile(0.4) + MIN_EDGE_STEP)[:, None]).sum(1)
    return ramp(edges / (in_mask + 0.005 * plane.shape[1]), 2, 5)


def is_confluent(plane: np.ndarray) -> np.ndarray:
    """Whether the (n, points) plane is mostly of a clear upper class, with small gaps all over it."""
    gap, separability, share = class_separation(plane)
    if not has_any(is_mostly_upper := (separability > 4) & (share > 0.55)):
        return is_mostly_upper
    edge_share = (steps_along_rows(plane) > gap[:, None] / 2).mean(1)
    return is_mostly_upper & (edge_share > 0.3 * (1 - share))


def is_texture(model: ContrastModel) -> np.ndarray:
    """Whether much is masked that barely exceeds the background's texture, beside far brighter objects."""
    contrast = model.object_contrast + TINY
    is_faint = ramp(contrast / model.sigma, 6, 4.5) * ramp(model.top_contrast / contrast, 3, 4)
    return is_faint * ramp(model.rough_mask.mean(1), 0.1, 0.2)


def lies_on_plateaus(model: ContrastModel, plane: np.ndarray) -> np.ndarray:
    """Whether the objects are specks on larger ones that passed for background, as foci on nuclei are."""
    background = plane - model.contrasts
    rise = weighted_mean(background, model.rough_mask) - SortedRows(background[:, ::3]).quantile(0.3)
    is_high = ramp(rise / model.sigma, 8, 11) * ramp(rise / (model.object_contrast + TINY), 0.2, 0.3)
    return (
        is_high * ramp(model.object_contrast / model.sigma, 6, 9) * ramp(model.rough_mask.mean(1), 0.06, 0.04)
    )


def wrong_polarity(structure: Structure, members: Members) -> np.ndarray:
    """Whether the objects are clearly lower in the plane than their background, though sought as higher."""
    by_skew = ramp(-structure.skew[members], 0.05, 0.12)
    return by_skew * ramp(-particle_vote(structure)[members], 0, 0.4) if has_any(by_skew) else by_skew


def mostly_on_overlay(model: ContrastModel, overlay_points: np.ndarray) -> np.ndarray:
    """Whether most of the mask lies in rows of the (n, side, side) sample that may hold a label."""
    return ramp(weighted_mean(_in_rows_of(overlay_points), model.rough_mask), 0.5, 0.8)


def shadow(model: ContrastModel) -> np.ndarray:
    """Whether a mask of small objects also has a broad area at the border, as a shadow would give it."""
    counts, area = _block_counts(model.rough_mask), BLOCK_SIDE**2
    full, sparse = counts == area, (counts > 0) & (counts < 0.4 * area)
    if not has_any(full):
        return np.zeros(len(full))
    full_on_border = edges_of(full).mean(1)
    dense = (counts >= 0.4 * area) & ~full  # Such blocks lie all over a heap, and along any large outline.
    sparse_ratio = sparse.sum((1, 2)) / (dense.sum((1, 2)) + 1)
    return ramp(full.mean((1, 2)), 0.04, 0.1) * ramp(full_on_border, 0.08, 0.16) * ramp(sparse_ratio, 1, 1.6)


def is_dull(model: ContrastModel, plane: np.ndarray, brightness: np.ndarray) -> np.ndarray:
    """Whether most of the mask has too little of its colour for its brightness, as brown has of red."""
    return ramp(weighted_mean(plane < model.recipe.dull_ratio * brightness, model.rough_mask), 0.5, 0.75)


def opposite_objects(model: ContrastModel, overlay_points: np.ndarray) -> np.ndarray:
    """Whether much lies as clearly on the other side of the background, where the mask leaves it out."""
    limit = np.maximum(OPPOSITE_CONTRAST * model.object_contrast, np.maximum(model.floor, 4 * model.sigma))
    n_opposite = ((model.contrasts < -limit[:, None]) & ~_in_rows_of(overlay_points)).sum(1)
    return ramp(n_opposite / (model.rough_mask.sum(1) + 20), 0.08, 0.2)


def has_troughs(model: ContrastModel) -> np.ndarray:
    """Whether broad areas lie below the surface that was fitted to the background, as in wavy light."""
    n, blocks = len(model.contrasts), math.isqrt(model.contrasts.shape[1]) // TROUGH_BLOCK_SIDE
    limit = 0.15 * model.object_contrast + model.noise
    is_low = (model.contrasts < -limit[:, None]).reshape(n, blocks, TROUGH_BLOCK_SIDE, blocks, -1)
    if np.count_nonzero(is_low) < TROUGH_BLOCK_SIDE**2:
        return np.zeros(n)
    return ramp((is_low.sum((2, 4)) >= TROUGH_BLOCK_SIDE**2 / 3).mean((1, 2)), 0.03, 0.07)


def fills_corners(model: ContrastModel) -> np.ndarray:
    """Whether a sparse mask has most of the four corners, as it does under a lens's steep vignette."""
    side = math.isqrt(model.contrasts.shape[1])
    ends = [0, 1, side - 2, side - 1]
    corners = model.rough_mask.reshape(-1, side, side)[:, ends][..., ends]
    return (corners.sum((1, 2)) >= 12) & (model.rough_mask.sum(1) < 0.3 * side**2)


def has_no_edge(model: ContrastModel) -> np.ndarray:
    """Whether the contrast changes little where the mask ends, as it does if the mask is a pool of light."""
    side = math.isqrt(model.contrasts.shape[1])
    inside, contrasts = (each.reshape(-1, side, side) for each in (model.rough_mask, model.contrasts))
    steps = steps_along_rows(contrasts).reshape(len(inside), -1)
    crossings = (inside[..., 1:] != inside[..., :-1]).reshape(steps.shape) & (steps == steps)
    step = weighted_mean(steps, crossings)
    return ramp(step / (model.object_contrast + TINY), 0.3, 0.22) * (step > 0)


def takes_a_side(model: ContrastModel) -> np.ndarray:
    """Whether the mask is one broad area along the border, as bare glass or the lit part of a page is."""
    counts = _block_counts(model.rough_mask)
    is_solid = counts > 0.8 * BLOCK_SIDE**2
    solid_per_mixed = is_solid.sum((1, 2)) / ((counts > 0.2 * BLOCK_SIDE**2).sum((1, 2)) + TINY)
    is_bare = edges_of(counts == 0).mean(1)
    return (
        ramp(edges_of(is_solid).mean(1), 0.22, 0.3)
        * ramp(solid_per_mixed, 0.55, 0.65)
        * ramp(is_bare, 0.1, 0.2)
    )


def reversed_lettering(model: ContrastModel, plane: np.ndarray, polarity_votes: np.ndarray) -> np.ndarray:
    """Whether part of a page has the colour of the ink, with strokes on it that have that of the paper."""
    side = math.isqrt(plane.shape[1])
    inkiness = plane * np.where(polarity_votes < 0, -1, 1)[:, None]
    inky = inkiness > (SortedRows(inkiness[:, ::3]).quantile(0.3) + 0.6 * model.top_contrast)[:, None]
    in_panel = _block_counts(inky) > 0.65 * BLOCK_SIDE**2
    if not has_any(in_panel):
        return np.zeros(len(plane))
    inky = inky.reshape(-1, side, side)
    strokes = np.zeros_like(inky)
    strokes[..., 1:-1] = inky[..., :-2] & ~inky[..., 1:-1] & inky[..., 2:]
    in_mask = _block_counts(model.rough_mask) * (in_panel & (_block_counts(strokes) > 1))
    return ramp(in_mask.sum((1, 2)) / (model.rough_mask.sum(1) + TINY), 0.1, 0.2)


def may_be_gaps(structure: Structure, polarity_votes: np.ndarray) -> np.ndarray:
    """Whether the objects are scattered spots, yet as little convex as the last gaps in a heap are."""
    polarity = np.where(polarity_votes < 0, -1, 1)
    skew = polarity * structure.skew
    are_angular = ramp(polarity * structure.convexity / np.maximum(skew, TINY), 0.66, 0.54)
    return are_angular * ramp(skew, 0.19, 0.24) * ramp(structure.roundness(polarity), 0.5, 0.56)


def _in_rows_of(points: np.ndarray) -> np.ndarray:
    """(n, side * side): whether each point shares a row with one of the (n, side, side) `points`."""
    return points.any(2).repeat(points.shape[2], 1)


def _block_counts(points: np.ndarray) -> np.ndarray:
    """(n, blocks, blocks): how many of each image's bool points are true in each block of the sample."""
    side = math.isqrt(points[0].size)
    blocks = side // BLOCK_SIDE
    return points.reshape(-1, blocks, BLOCK_SIDE, side).sum(2).reshape(-1, blocks, blocks, BLOCK_SIDE).sum(3)
