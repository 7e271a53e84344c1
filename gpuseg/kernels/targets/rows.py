"""Helpers that copy and interpolate rows of float32 values. NaN stands for an invalid value.

Kernels work through a row one *strip* at a time. A strip is copied into scratch memory with a margin on each
side, so that the loops over it need no test for the image's edges, and compile to SIMD on the CPU.
"""

import math

from ..language import LANES, Array, Number, barrier, f32, index, unsigned

STRIP = 1024  # the values of a row that a team holds at once
MARGIN = 4  # the extra values on each side of a strip or a grid, and so the largest radius of a filter
PADDED_STRIP = STRIP + 2 * MARGIN
NAN = math.nan
INF = math.inf


def nan_to_zero(value: Number) -> Number:
    return value if value == value else f32(0)


def larger(value: Number, other: Number) -> Number:
    """The maximum of the two. If `value` is NaN, the result is `other`."""
    return value if value > other else other


def lerp(first: Number, second: Number, fraction: Number) -> Number:
    """Linear interpolation: `first` at a fraction of 0, and `second` at 1."""
    return first + fraction * (second - first)


def clamp_index(position: Number, length: Number) -> Number:
    return index(min(max(position, 0), length - 1))


def binomial_mean(before: Number, middle: Number, after: Number) -> Number:
    """The filter [1, 2, 1] / 4, which approximates a small Gaussian."""
    return (before + after + f32(2) * middle) * f32(0.25)


def copy_strip(
    source: Array,
    start: Number,
    width: Number,
    left: Number,
    count: Number,
    out: Array,
    out_start: Number,
    lane: Number,
) -> None:
    """Copy `count` values of a row, from column `left` on, to `out[out_start:]`.

    The row is `source[start : start + width]`. Columns beyond either end repeat the value at that end.
    """
    first, last = min(max(-left, 0), count), max(min(width - left, count), 0)
    for s in range(first + lane, last, LANES):
        out[unsigned(out_start + s)] = source[unsigned(start + left + s)]
    for s in range(lane, first, LANES):
        out[unsigned(out_start + s)] = source[unsigned(start)]
    for s in range(max(first, last) + lane, count, LANES):
        out[unsigned(out_start + s)] = source[unsigned(start + width - 1)]


def coarse_position(position: Number, shift: Number) -> tuple[Number, Number]:
    """Where the centre of a fine pixel lies among pixels that are 2^shift times as large.

    Returns the last coarse pixel whose centre lies before it, and the fraction of the way to the next one.
    """
    twice = 2 * position + 1 - (1 << shift)
    return index(twice >> (shift + 1)), f32(twice & ((2 << shift) - 1)) * (f32(1) / f32(2 << shift))


def upsample_strip(
    source: Array,
    start: Number,
    width: Number,
    left: Number,
    count: Number,
    shift: Number,
    coarse: Array,
    out: Array,
    out_start: Number,
    lane: Number,
) -> None:
    """As `copy_strip`, for the row enlarged 2^shift times by linear interpolation.

    `left` and `count` are in columns of the enlarged row, and `left` is even. `coarse` is working space.
    """
    first = (left >> shift) - 1
    barrier()
    copy_strip(source, start, width, first, (count >> shift) + 4, coarse, index(0), lane)
    barrier()
    if shift == 1:  # This is the usual case, so it has a form that compiles to SIMD.
        for s in range(lane, (count + 1) >> 1, LANES):
            middle = coarse[unsigned(s + 1)]
            out[unsigned(out_start + 2 * s)] = lerp(coarse[unsigned(s)], middle, f32(0.75))
            out[unsigned(out_start + 2 * s + 1)] = lerp(middle, coarse[unsigned(s + 2)], f32(0.25))
    else:
        for s in range(lane, count, LANES):
            x, fraction = coarse_position(left + s, shift)
            out[unsigned(out_start + s)] = lerp(
                coarse[unsigned(x - first)], coarse[unsigned(x - first + 1)], fraction
            )
    barrier()
