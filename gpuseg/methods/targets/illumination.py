"""Model uneven illumination as a quadratic surface, fitted to (n, side, side) lattice samples.

A surface is a row of six coefficients, or *terms*, in the order that `kernels.targets.tables` gives. It is
fitted to the slopes between neighbouring blocks of the sample and not to their values, because an object then
disturbs only the few slopes across its edge. Iteratively reweighted least squares, with the weights of the
Geman-McClure loss, discounts those. Fitting to slopes in this way is gpuseg's own.
"""

from functools import lru_cache

import numpy as np

from ...kernels.targets.tables import N_TERMS
from .lattice import relative_points
from .statistics import TINY, SortedRows, ramp

BLOCKS = 16  # along each side of the sample
N_REWEIGHTINGS = 3
GENTLE_SHARE = 0.6  # At least this share of the slopes is assumed to cross no edge.
MAX_BACKGROUND_CONTRAST = 0.3  # Points with less than this share of the objects' contrast are background.
RIDGE = 0.003  # This penalty keeps the surface from bending under objects, where little background shows.
_SLOPE_RIDGE = 1e-4 * np.eye(N_TERMS - 1)  # This keeps the fit solvable where no slope is valid.


@lru_cache
def _monomials(side: int) -> np.ndarray:
    """(N_TERMS, side, side): what each term is multiplied by, at the lattice's points."""
    v, u = relative_points(side).reshape(2, side, side) / 65536 - 0.5
    return np.stack([np.ones_like(v), v, u, v * v, u * u, u * v])


def _blocks(grids: np.ndarray) -> np.ndarray:
    """(n, side, side) samples as (n, BLOCKS, BLOCKS, points of a block)."""
    n, size = len(grids), grids.shape[1] // BLOCKS
    return grids.reshape(n, BLOCKS, size, BLOCKS, size).swapaxes(2, 3).reshape(n, BLOCKS, BLOCKS, -1)


def _block_medians(grids: np.ndarray) -> np.ndarray:
    """(n, BLOCKS, BLOCKS): NaN for a block that has an invalid point."""
    if grids.shape[1] == BLOCKS:
        return grids
    blocks = np.sort(_blocks(grids))
    medians = blocks[..., (blocks.shape[3] - 1) // 2] / 2 + blocks[..., blocks.shape[3] // 2] / 2
    return np.where(np.isnan(blocks[..., -1]), np.nan, medians)


def _slopes(blocks: np.ndarray) -> np.ndarray:
    """The differences between neighbours in (n, BLOCKS, BLOCKS) values: all vertical, then all horizontal."""
    vertical, horizontal = blocks[:, 1:] - blocks[:, :-1], blocks[:, :, 1:] - blocks[:, :, :-1]
    return np.concatenate([vertical.reshape(len(blocks), -1), horizontal.reshape(len(blocks), -1)], 1)


@lru_cache
def _slope_design(side: int) -> np.ndarray:
    """The design matrix: the slopes of each term but the constant, which has none."""
    return _slopes(_blocks(_monomials(side)[1:]).mean(3))


@lru_cache
def _slope_products(side: int) -> np.ndarray:
    """(slopes, (N_TERMS - 1)^2): what each slope adds to the normal matrix, if its weight is 1."""
    design = _slope_design(side)
    return (design[:, None] * design).reshape(-1, design.shape[1]).T.copy()


def fit_to_slopes(grids: np.ndarray) -> np.ndarray:
    """The (n, N_TERMS) surfaces, with a constant of 0. One that explains few of the gentle slopes is 0."""
    slopes = _slopes(_block_medians(grids))
    design, products = _slope_design(grids.shape[1]), _slope_products(grids.shape[1])
    valid = slopes == slopes
    filled = np.where(valid, slopes, 0).astype(np.float64)
    terms, n = np.zeros((len(grids), N_TERMS)), len(grids)
    # Start from a flat ramp that has the median vertical and the median horizontal slope.
    median_slopes = SortedRows(slopes.reshape(2 * n, -1)).quantile(0.5).reshape(n, 2, 1)
    errors = abs(slopes.reshape(n, 2, -1) - median_slopes).reshape(n, -1)
    for _ in range(N_REWEIGHTINGS):
        scale = 3 * SortedRows(errors).quantile(0.35)[:, None] + 0.05
        weights = np.where(valid, 1 / (1 + (errors / scale) ** 2) ** 2, 0).astype(np.float64, copy=False)
        # Each image has products of its own, so that their rounding does not depend on the other images.
        normal = (weights[:, None] @ products).reshape(n, *_SLOPE_RIDGE.shape) + _SLOPE_RIDGE
        solution = np.linalg.solve(normal, design @ (weights * filled)[..., None])
        errors = abs(slopes - (solution.swapaxes(1, 2) @ design)[:, 0])
    terms[:, 1:] = solution[..., 0]
    gentle_slope = SortedRows(abs(slopes)).quantile(GENTLE_SHARE)
    unexplained = SortedRows(errors).quantile(GENTLE_SHARE) / (gentle_slope + TINY)
    return terms * ramp(unexplained, 0.95, 0.75)[:, None]


def refit_to_background(grids: np.ndarray, terms: np.ndarray, object_contrast: np.ndarray) -> np.ndarray:
    """Improve surfaces that lie near the background, by ridge regression on the background's own values.

    Objects lie about `object_contrast`, which is (n,), above the background.
    """
    n, side = grids.shape[:2]
    design = _monomials(side)[:, 1::2, 1::2].reshape(N_TERMS, -1)
    values = grids[:, 1::2, 1::2].reshape(n, -1)
    ridge = RIDGE * values.shape[1] * np.eye(N_TERMS)
    for _ in range(2):
        errors = values - (terms[:, None] @ design)[:, 0]
        background = errors < MAX_BACKGROUND_CONTRAST * object_contrast[:, None]
        weighted = design * background[:, None]
        normal = weighted @ design.T + ridge
        terms = terms + np.linalg.solve(normal, weighted @ np.where(background, errors, 0)[..., None])[..., 0]
    return terms


def on_lattice(terms: np.ndarray, side: int) -> np.ndarray:
    """The (n, side, side) values of the surfaces at the lattice's points."""
    values = terms[:, None] @ _monomials(side).reshape(N_TERMS, -1)
    return values.reshape(-1, side, side).astype(np.float32)
