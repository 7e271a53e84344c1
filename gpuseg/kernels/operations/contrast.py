"""Quantiles of (n, channels, rows, columns) planes, and the stretch between two of them.

If MASKED, `valid` is (n, rows, columns). Values are compared and stretched in the float type `real`.
"""

import math
from typing import Any

from ..constants import MASKED, real
from ..definition import kernel
from ..language import LANES, Array, Number, Task, f64, i32, index, locate, team_max, team_sum, unsigned

LOW, HIGH = range(2)  # the columns of `ends`
INFINITY = math.inf

word: Any = i32  # the signed integer that is as wide as `real`
SIGN = 31  # the place of its top bit
GREATEST = 0x7FFFFFFF
INFINITE = 0x7F800000  # the bits of infinity


def is_valid(valid: Array, p: Number, y: Number, x: Number) -> Number:
    if MASKED:
        return valid[p, y, unsigned(x)]
    else:
        return True


@kernel(lanes=128)
def lattice(task: Task, planes: Array, valid: Array, step: int, sample: Array) -> None:
    """Every `step`th pixel of every `step`th row, with infinity for the invalid."""
    p, j, lane = locate(task)
    for c in range(index(planes.shape[1])):
        row = planes[p, c, j * step]
        out = sample[p, c, j]
        for i in range(lane, index(sample.shape[3]), LANES):
            out[unsigned(i)] = (
                real(row[unsigned(i * step)]) if is_valid(valid, p, j * step, i * step) else real(INFINITY)
            )


def ordered(bits: Number) -> Number:
    """A float's bits as an integer that sorts as the float does, and such an integer as the float's bits."""
    return word(bits ^ (word(bits >> word(SIGN)) & word(GREATEST)))


def count_below(row: Array, key: Number, lane: Number) -> Number:
    count = i32(0)
    for i in range(lane, index(row.shape[0]), LANES):
        count = i32(count + i32(ordered(row[unsigned(i)]) < key))
    return index(team_sum(count))


def nearest_rank(rank: Number) -> Number:
    """Halves go to the even side."""
    above = index(rank + f64(0.5))
    return above - (above & 1) if f64(above) - rank == f64(0.5) else above


@kernel(lanes=512)
def pick(task: Task, sample: Array, shares: Array, found: Array) -> None:
    """The (n, shares) quantiles of the finite floats of each row, or 0. All floats are given as their bits.

    A quantile is the greatest key that has at most its rank of keys below it, so counts find it bit by bit.
    """
    p, which, lane = locate(task)
    row = sample[p]
    size = count_below(row, word(INFINITE), lane)
    rank = nearest_rank(f64(max(size - 1, 0)) * shares[which])
    key = word(0)
    if count_below(row, key, lane) > rank:
        key = word(-GREATEST) - word(1)
    for step in range(SIGN):
        trial = word(key | (word(1) << word(SIGN - 1 - step)))
        if count_below(row, trial, lane) <= rank:
            key = trial
    if lane == 0:
        found[p, which] = ordered(word(key)) if size > 0 else word(0)


@kernel(lanes=512)
def widen(task: Task, planes: Array, valid: Array, ends: Array, flat: Array) -> None:
    """Where two quantiles are equal, take the least and greatest valid values. `flat`: so are those."""
    p, _, lane = locate(task)
    low, high = ends[p, LOW], ends[p, HIGH]
    if low == high:
        least, most = real(INFINITY), real(-INFINITY)
        for c in range(index(planes.shape[1])):
            for y in range(index(planes.shape[2])):
                row = planes[p, c, y]
                for x in range(lane, index(planes.shape[3]), LANES):
                    if is_valid(valid, p, y, x):
                        least, most = min(least, real(row[unsigned(x)])), max(most, real(row[unsigned(x)]))
        least, most = real(-team_max(-least)), real(team_max(most))
        if least <= most:
            low, high = least, most
    if lane == 0:
        ends[p, LOW] = low
        ends[p, HIGH] = high
        flat[p] = low == high


@kernel(lanes=128)
def stretch(task: Task, planes: Array, valid: Array, ends: Array, clipped: bool, target: Array) -> None:
    """Take `ends` to 0 and 1, and invalid pixels to 0."""
    p, y, lane = locate(task)
    low, high = ends[p, LOW], ends[p, HIGH]
    length = high - low if low < high else real(1)
    least, most = real(0) if clipped else real(-INFINITY), real(1) if clipped else real(INFINITY)
    for c in range(index(planes.shape[1])):
        row = planes[p, c, y]
        out = target[p, c, y]
        for x in range(lane, index(planes.shape[3]), LANES):
            value = min(max((real(row[unsigned(x)]) - low) / length, least), most)
            out[unsigned(x)] = value if is_valid(valid, p, y, x) else real(0)
