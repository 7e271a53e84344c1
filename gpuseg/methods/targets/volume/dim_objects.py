"""Lower the threshold around objects that are dimmer than most, as nuclei deep in a sample are.

Within one plane, a dim object looks like the blurred cap of a bright one. So an object's *peak* is taken in
3-D, as the highest value near it, and its threshold is half of that. The rule is gpuseg's own.

A *height* is measured from the background, and is 1 at the volume's own threshold.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ....backends.base import Backend
from ....kernels.language import Array
from .phases import Phases

PEAK_SIGMA = 1.5  # the least smoothing, in pixels, at which peaks are measured
_MIN_PEAK, _MAX_PEAK = 0.25, 1.7  # the heights between which an object is dim; the usual one is 2
_SAFE_SIGMAS = 6  # A lowered threshold stays this far above the background's noise.
_STEPS = 100  # Heights are stored in bytes, with so many steps to 1.
_MIN_CELL, _MAX_CELLS = 4, 1 << 27


class Lowering(NamedTuple):
    """By how much the threshold is lowered, in square cells of each plane."""

    steps: np.ndarray  # uint8 (Z, rows of cells, columns of cells)
    cell: int  # their side in pixels
    step: float  # in the units of the values
    dimmest: float  # the peak of the dimmest object, as a share of the usual one

    def at(self, backend: Backend, positions: np.ndarray, shape: tuple[int, ...]) -> Array:
        """float32 (n, H, W), for planes of this (H, W) shape."""
        amounts = (self.steps[positions] * np.float32(self.step)).repeat(self.cell, 2)[..., : shape[1]]
        return backend.put(amounts.repeat(self.cell, 1)[:, : shape[0]])


def typical_radius(masks: np.ndarray) -> float:
    """Of the objects' cross-sections. A disc has an area of pi r^2, and crosses the rows 4 r times."""
    crossings = int(np.count_nonzero(masks[..., 1:] != masks[..., :-1]))
    return 4 / np.pi * int(np.count_nonzero(masks)) / max(crossings, 1)


def find_lowering(
    phases: Phases, masks: np.ndarray, depth: int, excesses: Iterable[np.ndarray]
) -> Lowering | None:
    """None if no object is dim, or if noise leaves no room below the threshold.

    `masks` are those of some planes at the volume's threshold. `excesses` gives `Phases.excess` at
    `PEAK_SIGMA` for all the planes, a few at a time.
    """
    unit, floor = phases.split.clearance, _SAFE_SIGMAS / phases.split.separation
    cell = max(_MIN_CELL, round(typical_radius(masks) / 2))
    if floor > _MAX_PEAK / 2 or depth * masks[0].size > _MAX_CELLS * cell**2:
        return None
    own = np.concatenate([_cell_peaks(1 + excess / np.float32(unit), cell) for excess in excesses])
    heights = np.arange(256) / _STEPS
    is_dim = (heights >= max(_MIN_PEAK, 1.5 * floor)) & (heights <= _MAX_PEAK)
    # Blur reaches furthest along the depth, though the planes are usually further apart than the pixels.
    reach = min(cell + 1, 8)
    peaks = _spread(own, reach, 2)
    # A dim object beside a bright one has a summit of its own, which the bright one's blur has not.
    summits = _spread(own * (is_dim[own] & (own == _spread(own, reach // 3, 1))), reach, 2)
    np.copyto(peaks, summits, where=(summits > 0) & (own - own // 4 <= summits))
    steps = (is_dim * (1 - np.maximum(heights / 2, floor)) * _STEPS).clip(0).astype(np.uint8)[peaks]
    dimmest = int(summits.min(where=summits > 0, initial=2 * _STEPS)) / (2 * _STEPS)
    return Lowering(steps, cell, unit / _STEPS, dimmest) if steps.any() else None


def _spread(peaks: np.ndarray, planes: int, cells: int) -> np.ndarray:
    """The highest peak within so many planes and cells."""
    peaks = peaks.copy()
    for axis, reach in enumerate((planes, cells, cells)):
        along = np.moveaxis(peaks, axis, 0)
        for _ in range(reach):
            along[1:] = np.maximum(along[1:], along[:-1])
            along[:-1] = np.maximum(along[:-1], along[1:])
    return peaks


def _cell_peaks(heights: np.ndarray, cell: int) -> np.ndarray:
    for axis in (1, 2):
        heights = np.fmax.reduceat(heights, range(0, heights.shape[axis], cell), axis)
    return np.nan_to_num(heights * _STEPS).clip(0, 255).astype(np.uint8)
