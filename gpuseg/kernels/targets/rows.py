"""Stretches of float32 rows in scratch, where loops need no care for edges. NaN stands for invalid."""

import math

from ..language import LANES, Array, Number, barrier, f32, index, unsigned

STRIP = 1024  # values of a row that a team holds at once
REACH = 4  # and how many more on each side
PADDED = STRIP + 2 * REACH
NAN = math.nan
INF = math.inf


def known(value: Number) -> Number:
    return value if value == value else f32(0)


def greater(value: Number, other: Number) -> Number:
    """`other`, if `value` is NaN."""
    return value if value > other else other


def blend(first: Number, second: Number, towards: Number) -> Number:
    return first + towards * (second - first)


def clamp(position: Number, length: Number) -> Number:
    return index(min(max(position, 0), length - 1))


def fetch(
    flat: Array,
    start: Number,
    width: Number,
    left: Number,
    count: Number,
    out: Array,
    to: Number,
    lane: Number,
) -> None:
    """Copy `count` values from `left` of the row at `start`, to `out` from `to`. The row's ends repeat."""
    first, last = min(max(-left, 0), count), max(min(width - left, count), 0)
    for s in range(first + lane, last, LANES):
        out[unsigned(to + s)] = flat[unsigned(start + left + s)]
    for s in range(lane, first, LANES):
        out[unsigned(to + s)] = flat[unsigned(start)]
    for s in range(max(first, last) + lane, count, LANES):
        out[unsigned(to + s)] = flat[unsigned(start + width - 1)]


def between(position: Number, shift: Number) -> tuple[Number, Number]:
    """The last coarse pixel whose centre a fine one has passed, and how far it is towards the next."""
    twice = 2 * position + 1 - (1 << shift)
    return index(twice >> (shift + 1)), f32(twice & ((2 << shift) - 1)) * (f32(1) / f32(2 << shift))


def widen(
    flat: Array,
    start: Number,
    width: Number,
    left: Number,
    count: Number,
    shift: Number,
    coarse: Array,
    out: Array,
    to: Number,
    lane: Number,
) -> None:
    """As `fetch`, for the row enlarged 2^shift times. `left` is even, and `coarse` is working space."""
    first = (left >> shift) - 1
    barrier()
    fetch(flat, start, width, first, (count >> shift) + 4, coarse, index(0), lane)
    barrier()
    if shift == 1:  # the usual case, in a form that is SIMD
        for s in range(lane, (count + 1) >> 1, LANES):
            middle = coarse[unsigned(s + 1)]
            out[unsigned(to + 2 * s)] = blend(coarse[unsigned(s)], middle, f32(0.75))
            out[unsigned(to + 2 * s + 1)] = blend(middle, coarse[unsigned(s + 2)], f32(0.25))
    else:
        for s in range(lane, count, LANES):
            x, across = between(left + s, shift)
            out[unsigned(to + s)] = blend(
                coarse[unsigned(x - first)], coarse[unsigned(x - first + 1)], across
            )
    barrier()
