"""The light across a picture, as a quadratic fitted to its gentle slopes. Edges are steep, and have no say."""

from functools import lru_cache

import numpy as np

from .sample import lattice
from .statistics import TINY, Ranked, ramp

BLOCKS = 16  # along each side
ROUNDS = 4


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
    terms, errors = np.zeros((len(grids), 6)), abs(slopes)
    usual = before = Ranked(errors).at(0.3)
    for _ in range(ROUNDS):
        weights = np.where(valid, 1 / (1 + (errors / (3 * usual[:, None] + 1e-3)) ** 2) ** 2, 0)
        weighted = design * weights[:, None]
        solution = np.linalg.solve(weighted @ design.T + 1e-4 * np.eye(5), weighted @ plain[..., None])
        terms[:, 1:], errors = solution[..., 0], abs(slopes - (solution * design).sum(1))
        usual = Ranked(errors).at(0.3)
    return terms * ramp(usual / (before + TINY), 0.95, 0.75)[:, None]


def on_lattice(terms: np.ndarray, side: int) -> np.ndarray:
    return (terms[:, None] @ _terms(side).reshape(6, -1)).reshape(-1, side, side).astype(np.float32)
