"""Quantiles of images, and the linear contrast stretch between two of them.

`planes` is (n, channels, rows, columns). If MASKED, `valid` is a bool (n, rows, columns), and otherwise it is
not read. Values are compared and stretched in the float type `real`.
"""

import math
from typing import Any

from ..constants import MASKED, real
from ..definition import Constant, kernel
from ..language import LANES, Array, Number, Task, f64, i32, index, locate, team_max, team_sum, unsigned

LOW, HIGH = range(2)  # the columns of `limits`: the values that a stretch takes to 0 and to 1
INFINITY = math.inf

# `select_quantiles` reads floats as signed integers of the same width.
bits_type: Any = Constant()  # the NumPy type of those integers
SIGN_BIT: Any = Constant()  # int: the position of the top bit, 31 or 63
MAX_BITS: Any = Constant()  # int: the greatest value of `bits_type`
INFINITY_BITS: Any = Constant()  # int: the bits of positive infinity


def is_valid_at(valid: Array, p: Number, y: Number, x: Number) -> Number:
    if MASKED:
        return valid[p, y, unsigned(x)]
    else:
        return True


@kernel(constants=("MASKED", "real"), lanes=128)
def subsample(task: Task, planes: Array, valid: Array, step: int, sample: Array) -> None:
    """Copy every `step`th pixel of every `step`th row. A part is a row of `sample`.

    Invalid pixels become infinity, which `select_quantiles` leaves out.
    """
    p, j, lane = locate(task)
    for c in range(index(planes.shape[1])):
        row = planes[p, c, j * step]
        out_row = sample[p, c, j]
        for i in range(lane, index(sample.shape[3]), LANES):
            out_row[unsigned(i)] = (
                real(row[unsigned(i * step)]) if is_valid_at(valid, p, j * step, i * step) else real(INFINITY)
            )


def sort_key(bits: Number) -> Number:
    """Turn a float's bits into an integer that sorts as the float does. The function is its own inverse."""
    return bits_type(bits ^ (bits_type(bits >> bits_type(SIGN_BIT)) & bits_type(MAX_BITS)))


def count_below(row: Array, key: Number, lane: Number) -> Number:
    """How many floats of the row have a sort key below `key`. Every lane gets the answer."""
    count = i32(0)
    for i in range(lane, index(row.shape[0]), LANES):
        count = i32(count + i32(sort_key(row[unsigned(i)]) < key))
    return index(team_sum(count))


def round_half_to_even(rank: Number) -> Number:
    rounded = index(rank + f64(0.5))
    return rounded - (rounded & 1) if f64(rounded) - rank == f64(0.5) else rounded


@kernel(constants=("bits_type", "SIGN_BIT", "MAX_BITS", "INFINITY_BITS"), lanes=512)
def select_quantiles(task: Task, sample: Array, fractions: Array, quantiles: Array) -> None:
    """Fill (n, fractions) `quantiles` from the finite floats of (n, size) `sample`; 0 if there are none.

    Both arrays hold floats as their bits, and a part is one of the `fractions`. The result is that of NumPy's
    method "nearest". It is the greatest key that has at most `rank` keys below it, so it can be found by
    counting, one bit at a time from the top, with no sort.
    """
    p, part, lane = locate(task)
    row = sample[p]
    n_finite = count_below(row, bits_type(INFINITY_BITS), lane)
    rank = round_half_to_even(f64(max(n_finite - 1, 0)) * fractions[part])
    key = bits_type(0)
    if count_below(row, key, lane) > rank:  # The quantile is negative, so start from the least integer.
        key = bits_type(-MAX_BITS) - bits_type(1)
    for bit in range(SIGN_BIT):
        candidate = bits_type(key | (bits_type(1) << bits_type(SIGN_BIT - 1 - bit)))
        if count_below(row, candidate, lane) <= rank:
            key = candidate
    if lane == 0:
        quantiles[p, part] = sort_key(bits_type(key)) if n_finite > 0 else bits_type(0)


@kernel(constants=("MASKED", "real"), lanes=512)
def widen_equal_limits(task: Task, planes: Array, valid: Array, limits: Array, is_uniform: Array) -> None:
    """Where an image's two `limits` are equal, replace them by its least and greatest valid values.

    (n,) `is_uniform` says whether they are still equal after that.
    """
    p, _, lane = locate(task)
    low, high = limits[p, LOW], limits[p, HIGH]
    if low == high:
        minimum, maximum = real(INFINITY), real(-INFINITY)
        for c in range(index(planes.shape[1])):
            for y in range(index(planes.shape[2])):
                row = planes[p, c, y]
                for x in range(lane, index(planes.shape[3]), LANES):
                    if is_valid_at(valid, p, y, x):
                        minimum = min(minimum, real(row[unsigned(x)]))
                        maximum = max(maximum, real(row[unsigned(x)]))
        minimum, maximum = real(-team_max(-minimum)), real(team_max(maximum))
        if minimum <= maximum:  # Otherwise no pixel is valid.
            low, high = minimum, maximum
    if lane == 0:
        limits[p, LOW] = low
        limits[p, HIGH] = high
        is_uniform[p] = low == high


@kernel(constants=("MASKED", "real"), lanes=128)
def rescale_intensity(task: Task, planes: Array, valid: Array, limits: Array, clip: bool, out: Array) -> None:
    """Map `limits` linearly to 0 and 1, and `clip` to that range if asked. Invalid pixels become 0.

    A part is a row.
    """
    p, y, lane = locate(task)
    low, high = limits[p, LOW], limits[p, HIGH]
    span = high - low if low < high else real(1)
    minimum, maximum = real(0) if clip else real(-INFINITY), real(1) if clip else real(INFINITY)
    for c in range(index(planes.shape[1])):
        row = planes[p, c, y]
        out_row = out[p, c, y]
        for x in range(lane, index(planes.shape[3]), LANES):
            value = min(max((real(row[unsigned(x)]) - low) / span, minimum), maximum)
            out_row[unsigned(x)] = value if is_valid_at(valid, p, y, x) else real(0)
