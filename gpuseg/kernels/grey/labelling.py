"""Give each grey pixel the number of its nearest centre."""

import math
from typing import Any

from ..constants import pixel_type
from ..definition import kernel
from ..floats import round_down_to_f32
from ..language import (
    LANES,
    PART_SIZE,
    Array,
    Number,
    Task,
    barrier,
    f64,
    i32,
    index,
    locate,
    scratch,
    u8,
    unsigned,
)

TOP: Any = math.inf  # a level that no pixel exceeds
FLOAT_TOP = math.inf
SINGLE = False  # pixels are float32
CUTS = 256 + 8


def threshold_between(low: Number, high: Number) -> Number:
    """The cut between two centres. A pixel on it goes with the lower."""
    middle = low * f64(0.5) + high * f64(0.5)
    return middle if middle < high else low


def above_eight(value: Number, cuts: Array, j: Number) -> Number:
    low = u8(value > cuts[j]) + u8(value > cuts[j + 1]) + u8(value > cuts[j + 2]) + u8(value > cuts[j + 3])
    high = u8(value > cuts[j + 4]) + u8(value > cuts[j + 5]) + u8(value > cuts[j + 6])
    return u8(low + high + u8(value > cuts[j + 7]))


@kernel(lanes=256)
def label_levels(task: Task, pixels: Array, centres: Array, found: Array, labels: Array) -> None:
    """Count the cuts below each pixel, eight to a pass: comparing is SIMD, and looking up is not."""
    p, part, lane = locate(task)
    cuts = scratch(pixel_type, CUTS)
    count = index(found[p]) - 1
    for j in range(lane, count + 9, LANES):
        cuts[j] = pixel_type(TOP)
        if j < count:
            cut = threshold_between(centres[p, j], centres[p, j + 1])
            if TOP != FLOAT_TOP:
                cut = f64(i32(cut) - i32(f64(i32(cut)) > cut))  # rounded down
            if SINGLE:
                cut = f64(round_down_to_f32(cut))
            cuts[j] = pixel_type(cut)
    barrier()
    row = pixels[p]
    out = labels[p]
    first = part * PART_SIZE + lane
    last = min(part * PART_SIZE + PART_SIZE, index(pixels.shape[1]))
    if count <= 1:
        for i in range(first, last, LANES):
            out[unsigned(i)] = u8(pixel_type(row[unsigned(i)]) > cuts[0])
        return
    for i in range(first, last, LANES):
        out[unsigned(i)] = above_eight(pixel_type(row[unsigned(i)]), cuts, 0)
    for j in range(8, count, 8):
        for i in range(first, last, LANES):
            out[unsigned(i)] += above_eight(pixel_type(row[unsigned(i)]), cuts, j)


@kernel(lanes=256)
def select(task: Task, labels: Array, chosen: Array, mask: Array) -> None:
    """`mask = chosen[labels]`, with a row of `chosen` for each image."""
    p, part, lane = locate(task)
    row = labels[p]
    wanted = chosen[p]
    out = mask[p]
    for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(labels.shape[1])), LANES):
        out[unsigned(i)] = wanted[row[unsigned(i)]]
