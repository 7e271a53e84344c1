"""Read from a pyramid which side is the object, how large and how round it is; and lay out the cells.

Noise, ramps and straight edges bend an image up as much as down. Things on a ground bend it one way more, and
most at the level of their own size. So the Laplacian's signed energy gives both the side and the scale.
"""

import numpy as np

from ...rules.adaptive import cells
from ...rules.adaptive.plane import ABSOLUTE, COUNT, DETERMINANTS, PLAIN, SIGNED, SIGNED_DETERMINANTS, SQUARES
from .pyramid import Levels
from .view import View

COARSE = 0.8  # a level counts for 2^-COARSE of the one before, since light itself varies at the coarse ones
FEW = 150  # a level of so many pixels counts for half
RISING = 1.5  # energy that grows less than this from one level to the next has halted
TILT = 0.25  # as COARSE, for the scale rather than the side
LIGHTLIKE = 2000  # pixels in a level
CHANCE = 5.0  # about three standard deviations of noise's signed energy
SMOOTH = 20, 40  # energy that grows so many times in two levels comes from light: edges grow it fourfold
ROUND = 0.62, 0.73  # determinant over squared Laplacian: of strokes, and of blobs
CELL = 0.8, 1.3  # of the scale, for strokes and for blobs, whose inner texture makes them seem smaller
SMALLEST_CELL = 2
BLANK = 2.5  # the scale given to an image with nothing in it
FEWEST_CELLS = 20  # along a side, to follow the light; larger things are found by their edges
CELLS_BY_HUE = 96  # along a side: hue needs no scale, so its tiles only follow the light

# For strokes, for blobs, and for classes of hue. Ink is of one kind, so what is much fainter is a stain or
# shows through from the back. Cells differ widely in brightness and fade out towards their edges.
FAINTEST = 0.55, 0.12, 0.365  # of the usual gap between the classes
FIRST_SHARE = 0.5, 0.25, 0.35  # of the way to a tile's peak
SHARE = 0.48, 0.42, 0.52  # of the way between a tile's centres


def read(energies: np.ndarray, sign: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sign, where it was not known; the scale as a level; and the roundness from 0 to 1."""
    levels, count = np.arange(energies.shape[1]), energies[..., COUNT]
    energy = energies[..., SQUARES] / np.maximum(count, 1)
    growth = energy / (energy[:, np.maximum(levels - 2, 0)] + 1e-20)
    sharp = ((SMOOTH[1] - growth) / (SMOOTH[1] - SMOOTH[0])).clip(0, 1)
    coarse = count < LIGHTLIKE  # a smooth rise that levels off only at the image's own size is still light
    sharp = np.where(coarse, np.minimum.accumulate(np.where(coarse, sharp, 1), 1), sharp)
    bend = energies[..., PLAIN] / np.maximum(count, 1)  # what vignetting adds to every pixel
    signed = energies[..., SIGNED] - bend * (2 * energies[..., ABSOLUTE] - abs(bend) * count)
    chance = CHANCE * energy[:, :1] / 4.0**levels * np.sqrt(count)  # what the finest level's noise could give
    votes = (signed - signed.clip(-chance, chance)) / (count + FEW) * sharp
    sign = np.where(sign != 0, sign, np.where((votes * 2 ** (-COARSE * levels)).sum(1) < 0, -1, 1))
    # Things make the energy rise up to their size. Whatever lies beyond the first halt is their layout.
    means = np.maximum(signed / np.maximum(count, 1) * sign[:, None], 0)
    rise = (means[:, 1:] + 1e-20) / (np.maximum.accumulate(means, 1)[:, :-1] + 1e-20)
    rising = np.cumprod(
        np.where(
            np.maximum.accumulate(votes[:, :-1] * sign[:, None], 1) > 0, (rise / RISING).clip(0.3, 1) ** 2, 1
        ),
        1,
    )
    weights = (
        np.maximum(votes * sign[:, None], 0) * np.c_[np.ones(len(sign)), rising] * 2 ** (-TILT * levels)
    ) ** 2
    scale = ((weights * levels).sum(1) + BLANK * 1e-200) / (weights.sum(1) + 1e-200)

    peaks = (
        energies[..., [DETERMINANTS, SQUARES]]
        + sign[:, None, None] * energies[..., [SIGNED_DETERMINANTS, SIGNED]]
    )
    nearness = (1 - abs(levels - np.maximum(scale - 1, 0)[:, None])).clip(0)
    roundness = (nearness * peaks[..., 0] / (abs(peaks[..., 1]) + 1e-20)).sum(1)
    return sign, scale, ((roundness - ROUND[0]) / (ROUND[1] - ROUND[0])).clip(0, 1)


def lay_out(
    view: View, levels: Levels, energies: np.ndarray, tile: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """The `layouts` and `plans` of `rules.adaptive.cells`."""
    sign, scale, roundness = read(energies, view.sign)
    paired, n = view.paired, len(sign)
    if tile:
        cell = np.full(n, tile / 3 / 2**levels.skipped)
    else:
        cell = np.where(
            paired,
            np.sqrt(levels.shapes[0, 1:].prod()) / CELLS_BY_HUE,
            (CELL[0] + roundness * (CELL[1] - CELL[0])) * 2**scale,
        )
        cell = cell.clip(max=max(levels.shapes[0, 1:].min() / FEWEST_CELLS, 16))
    cell = cell.clip(SMALLEST_CELL, max(levels.shapes[0, 1:].max(), SMALLEST_CELL))
    level = np.log2(cell / 3.5).astype(int).clip(0, len(levels.shapes) - 1)  # a cell is 4 to 7 pixels there
    side = np.rint(cell / 2**level).astype(int).clip(max=cells.STRIP)
    shapes = levels.shapes[level]
    layouts = np.column_stack(
        [shapes, side, -(-shapes[:, 1:] // side[:, None]), side << (level + levels.skipped)]
    )

    plans = np.zeros((n, cells.PLAN_COLUMNS), np.float32)
    plans[:, cells.SIGN], plans[:, cells.FLAT_GROUND], plans[:, cells.SMOOTHING] = sign, paired, 0.5
    for column, (stroke, blob, hue) in (
        (cells.FAINTEST, FAINTEST),
        (cells.FIRST_SHARE, FIRST_SHARE),
        (cells.SHARE, SHARE),
    ):
        plans[:, column] = np.where(paired, hue, stroke + roundness * (blob - stroke))
    plans[:, cells.QUANTUM] = view.quantum
    plans[:, cells.OFFSET] = (view.classes * sign[:, None]).min(1)
    plans[:, cells.GAP] = view.classes[:, 1] - view.classes[:, 0]
    return layouts.astype(np.int32), plans
