"""The light across a picture, as a quadratic fitted to its gentle slopes. Steep edges have no say."""

from functools import lru_cache

import numpy as np

from .sample import lattice
from .statistics import TINY, Ranked, ramp

BLOCKS = 16  # along each side
ROUNDS = 3
GROUND = 0.3  # of the gap: points below this height are ground
STIFFNESS = 0.003  # keeps the light from bending under things, where little ground is seen
GENTLE = 0.6  # the share of slopes that are taken to cross no edge


@lru_cache
def _terms(side: int) -> np.ndarray:
    """(6, side, side) at the lattice's points."""
    v, u = lattice(side).reshape(2, side, side) / 65536 - 0.5
    return np.stack([np.ones_like(v), v, u, v * v, u * u, u * v])


def _blocks(grids: np.ndarray) -> np.ndarray:
    n, size = len(grids), grids.shape[1] // BLOCKS
    return grids.reshape(n, BLOCKS, size, BLOCKS, size).swapaxes(2, 3).reshape(n, BLOCKS, BLOCKS, -1)


def _slopes(blocks: np.ndarray) -> np.ndarray:
    return np.hstack([np.diff(blocks, axis=axis).reshape(len(blocks), -1) for axis in (1, 2)])


@lru_cache
def _design(side: int) -> np.ndarray:
    return _slopes(_blocks(_terms(side)[1:]).mean(3))


def fitted(grids: np.ndarray) -> np.ndarray:
    """(n, 6) terms for (n, side, side) samples. They are 0 unless they explain most of the gentle slopes."""
    blocks = np.sort(_blocks(grids))
    middle = blocks[..., (blocks.shape[3] - 1) // 2] / 2 + blocks[..., blocks.shape[3] // 2] / 2
    slopes, design = _slopes(np.where(np.isnan(blocks[..., -1]), np.nan, middle)), _design(grids.shape[1])
    valid, plain = ~np.isnan(slopes), np.nan_to_num(slopes).astype(np.float64)
    terms, n = np.zeros((len(grids), 6)), len(grids)
    # The start is the median slope down and across, which most of a plain ramp's slopes have.
    tilts = Ranked(slopes.reshape(2 * n, -1)).at(0.5).reshape(n, 2, 1)
    errors = abs(slopes.reshape(n, 2, -1) - tilts).reshape(n, -1)
    for _ in range(ROUNDS):
        scale = 3 * Ranked(errors).at(0.35)[:, None] + 0.05
        weighted = design * np.where(valid, 1 / (1 + (errors / scale) ** 2) ** 2, 0)[:, None]
        solution = np.linalg.solve(weighted @ design.T + 1e-4 * np.eye(5), weighted @ plain[..., None])
        terms[:, 1:], errors = solution[..., 0], abs(slopes - (solution * design).sum(1))
    left = Ranked(errors).at(GENTLE) / (Ranked(abs(slopes)).at(GENTLE) + TINY)
    return terms * ramp(left, 0.95, 0.75)[:, None]


def refitted(grids: np.ndarray, terms: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """Terms that follow the ground itself, from some that come near it. Things stand a `gap` above it."""
    n, side = grids.shape[:2]
    design, values = _terms(side)[:, 1::2, 1::2].reshape(6, -1), grids[:, 1::2, 1::2].reshape(n, -1)
    for _ in range(2):
        errors = values - (terms[:, None] @ design)[:, 0]
        ground = errors < GROUND * gap[:, None]
        weighted = design * ground[:, None]
        stiff = weighted @ design.T + STIFFNESS * values.shape[1] * np.eye(6)
        terms = terms + np.linalg.solve(stiff, weighted @ np.where(ground, errors, 0)[..., None])[..., 0]
    return terms


def on_lattice(terms: np.ndarray, side: int) -> np.ndarray:
    return (terms[:, None] @ _terms(side).reshape(6, -1)).reshape(-1, side, side).astype(np.float32)
