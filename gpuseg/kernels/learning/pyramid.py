"""A Gaussian pyramid (Burt and Adelson, 1983) of planes, and the context features that are read from it.

Its first level has one value for each cell of CELL x CELL pixels, and each further level halves the last.
Levels are (n, planes, rows, columns), with no margin. A level's features are its planes, followed by the
three `second_order` features of its plane 0.
"""

from typing import Any

from ..definition import Constant, kernel
from ..language import LANES, Array, Number, Task, barrier, f32, index, locate, scratch, sqrt, unsigned

LEVEL_PLANES: Any = Constant()  # int: the planes of a level
TAPS: Any = Constant()  # int: the length of a filter
STRIDE: Any = Constant()  # int: 1 keeps a level's size, and 2 halves it

CELL = 4
N_SECOND_ORDER = 3
MAX_LEVEL_PLANES = 9
STRIP = 128  # values of a row that are worked on at once
FILTER_SCRATCH = 2 * STRIP + 8
FEATURE_SCRATCH = (MAX_LEVEL_PLANES + N_SECOND_ORDER) * STRIP


def bracket(position: Number, factor: Number, size: Number) -> tuple[Number, Number, Number]:
    """The two of `size` coarse samples on either side of a fine `position`, and the weight of the second."""
    twice = max(2 * position + 1 - factor, 0)
    first = twice // (2 * factor)
    return min(first, size - 1), min(first + 1, size - 1), f32(twice - 2 * factor * first) / f32(2 * factor)


def interpolate(coarse: Array, y: Number, x: Number, factor: Number) -> Number:
    """The bilinear value at (y, x) of a 2-D array that is enlarged by `factor`. Its edge repeats."""
    top, bottom, down = bracket(y, factor, index(coarse.shape[0]))
    left, right, across = bracket(x, factor, index(coarse.shape[1]))
    a = coarse[top, left] + down * (coarse[bottom, left] - coarse[top, left])
    b = coarse[top, right] + down * (coarse[bottom, right] - coarse[top, right])
    return a + across * (b - a)


def blend_rows(
    upper: Array,
    lower: Array,
    down: Number,
    first: Number,
    count: Number,
    out: Array,
    slot: Number,
    lane: Number,
) -> None:
    """Interpolate `count` values from `first` between two rows, and one more on either side, into `out`.

    They start at `slot`. The outer two are apart, since testing for the border would keep a loop from SIMD.
    """
    for s in range(lane, count, LANES):
        x = unsigned(first + s)
        out[slot + 1 + s] = upper[x] + down * (lower[x] - upper[x])
    if lane == 0:
        left, right = max(first - 1, 0), min(first + count, index(upper.shape[0]) - 1)
        out[slot] = upper[left] + down * (lower[left] - upper[left])
        out[slot + count + 1] = upper[right] + down * (lower[right] - upper[right])


def second_order(
    above: Array, middle: Array, below: Array, left: Number, x: Number, right: Number
) -> tuple[Number, Number, Number]:
    """From a 3 x 3 stencil: the sum and the difference of the Hessian's eigenvalues, and the gradient's size.

    None of them changes when the image is turned.
    """
    twice = middle[x] + middle[x]
    xx, yy = middle[left] + middle[right] - twice, above[x] + below[x] - twice
    xy = ((above[left] + below[right]) - (above[right] + below[left])) * f32(0.5)
    dx, dy = middle[right] - middle[left], below[x] - above[x]
    return xx + yy, sqrt((xx - yy) * (xx - yy) + xy * xy), sqrt(dx * dx + dy * dy)


@kernel(constants=("TAPS", "STRIDE"), lanes=128)
def reduce_level(task: Task, source: Array, weights: Array, target: Array) -> None:
    """Fill one row of `target` with every STRIDE-th value of `source`, after a separable filter."""
    p, y, lane = locate(task)
    columns = scratch(f32, FILTER_SCRATCH)
    height, width, reach = index(source.shape[2]), index(source.shape[3]), (TAPS - STRIDE) // 2
    for plane in range(index(source.shape[1])):
        image, out = source[p, plane], target[p, plane, y]
        for start in range(0, index(target.shape[3]), STRIP):
            count = min(STRIP, index(target.shape[3]) - start)
            for s in range(lane, STRIDE * count + 2 * reach, LANES):
                x, total = min(max(STRIDE * start - reach + s, 0), width - 1), f32(0)
                for tap in range(TAPS):
                    row = min(max(STRIDE * y - reach + tap, 0), height - 1)
                    total += weights[tap] * image[unsigned(row)][unsigned(x)]
                columns[s] = total
            barrier()
            for s in range(lane, count, LANES):
                total = f32(0)
                for tap in range(TAPS):
                    total += weights[tap] * columns[STRIDE * s + tap]
                out[unsigned(start + s)] = total
            barrier()


@kernel(constants=("LEVEL_PLANES",), lanes=128)
def add_level(
    task: Task, level: Array, weights: Array, coarser: Array, has_coarser: bool, sums: Array
) -> None:
    """Fill one row of (n, outputs, rows, columns) `sums` with weighted sums of a level's features.

    `weights` is (outputs, features). The sums of the `coarser` levels are enlarged and added. Interpolation
    is linear, so this equals weighting the enlarged features of all levels, at a fraction of the cost.
    """
    p, y, lane = locate(task)
    features, blended, enlarged = scratch(f32, FEATURE_SCRATCH), scratch(f32, STRIP), scratch(f32, STRIP)
    height, width = index(level.shape[2]), index(level.shape[3])
    first = level[p, 0]
    above, middle, below = first[max(y - 1, 0)], first[y], first[min(y + 1, height - 1)]
    top, bottom, down = bracket(y, 2, index(coarser.shape[2]))
    for start in range(0, width, STRIP):
        count = min(STRIP, width - start)
        for plane in range(LEVEL_PLANES):
            row = level[p, plane, y]
            for s in range(lane, count, LANES):
                features[plane * STRIP + s] = row[unsigned(start + s)]
        for s in range(lane, count, LANES):
            x, slot = start + s, LEVEL_PLANES * STRIP + s
            laplacian, anisotropy, gradient = second_order(
                above, middle, below, unsigned(max(x - 1, 0)), unsigned(x), unsigned(min(x + 1, width - 1))
            )
            features[slot], features[slot + STRIP], features[slot + 2 * STRIP] = (
                laplacian,
                anisotropy,
                gradient,
            )
        for output in range(index(sums.shape[1])):
            out, own = sums[p, output, y], weights[output]
            if has_coarser:
                upper, lower = coarser[p, output, top], coarser[p, output, bottom]
                blend_rows(upper, lower, down, start // 2, (count + 1) // 2, blended, index(0), lane)
                barrier()
                for s in range(lane, (count + 1) // 2, LANES):
                    centre = blended[s + 1]
                    enlarged[2 * s] = centre + f32(0.25) * (blended[s] - centre)
                    enlarged[2 * s + 1] = centre + f32(0.25) * (blended[s + 2] - centre)
                barrier()
            for s in range(lane, count, LANES):
                total = enlarged[s] if has_coarser else f32(0)
                for feature in range(LEVEL_PLANES + N_SECOND_ORDER):
                    total += own[feature] * features[feature * STRIP + s]
                out[unsigned(start + s)] = total
