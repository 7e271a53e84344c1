"""The plane at every scale, and how it bends at each.

An image's levels lie one after the other. Each has an even number of rows and columns, the spare ones NaN.
"""

from ..definition import kernel
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    absolute,
    barrier,
    f32,
    f64,
    index,
    locate,
    scratch,
    sqrt,
    unsigned,
)
from .rows import NAN, known

START, HEIGHT, WIDTH, PITCH = range(4)  # columns of `shapes`, which has a row for each level
# Columns of `energies`: sums over a level of the Laplacian t, of four times the Hessian's determinant d, and
# of the squared gradient, plain and times the side to which the level lines curve.
COUNT, PLAIN, ABSOLUTE, SQUARES, SIGNED, DETERMINANTS, SIGNED_DETERMINANTS, EDGES, CONVEX = range(9)
ENERGY_COLUMNS = 9
COLUMNS = 128  # sums run down this many columns, so their order is the same for any team
COLUMN_SUMS = ENERGY_COLUMNS * COLUMNS
ROWS = 16  # in one part
MUTED = 0.125  # not 0, since what looks like an overlay may be all that there is
STRAIGHT = 1 / 15  # the curvature, in 1 / pixels, at which an edge counts as half convex


@kernel(lanes=128)
def halve(task: Task, pyramid: Array, shapes: Array, level: int) -> None:
    """Fill a level with the valid mean of each 2 x 2 block of the one before."""
    p, part, lane = locate(task)
    flat, source, target = pyramid[p], shapes[level - 1], shapes[level]
    height, width, pitch = index(target[HEIGHT]), index(target[WIDTH]), index(target[PITCH])
    halves = scratch(f32, 1024)
    for y in range(part * ROWS, min(part * ROWS + ROWS, height + (height & 1))):
        upper = index(source[START]) + 2 * y * index(source[PITCH])
        lower, to = upper + index(source[PITCH]), index(target[START]) + y * pitch
        filled = width if y < height else 0
        # Source and target share an array, so a loop from one to the other would not be SIMD.
        for left in range(0, filled, 1024):
            for x in range(left + lane, min(left + 1024, filled), LANES):
                a, b = flat[unsigned(upper + 2 * x)], flat[unsigned(upper + 2 * x + 1)]
                c, d = flat[unsigned(lower + 2 * x)], flat[unsigned(lower + 2 * x + 1)]
                count = f32(a == a) + f32(b == b) + f32(c == c) + f32(d == d)
                halves[unsigned(x - left)] = (known(a) + known(b) + known(c) + known(d)) / count
            for x in range(left + lane, min(left + 1024, filled), LANES):
                flat[unsigned(to + x)] = halves[unsigned(x - left)]
        for x in range(filled + lane, pitch, LANES):
            flat[unsigned(to + x)] = f32(NAN)


def convexity(x: Number, y: Number, xx: Number, yy: Number, xy: Number) -> Number:
    """From -1 to 1: whether the level line bends around the higher side. Sharp corners count for no more."""
    bend, steep = xx * y * y + yy * x * x + f32(0.5) * xy * x * y, x * x + y * y
    return bend / (absolute(bend) + f32(STRAIGHT) * steep * sqrt(steep) + f32(1e-20))


def overlay_on(boxes: Array, line: Number) -> tuple[Number, Number]:
    """The first and last column of a line that an overlay may cover."""
    first, last = index(0), index(-1)
    for box in range(2):
        if line >= boxes[box, 0] and line <= boxes[box, 1]:
            first, last = index(boxes[box, 2]), index(boxes[box, 3])
    return first, last


@kernel(lanes=COLUMNS)
def measure(task: Task, pyramid: Array, stretches: Array, overlays: Array, energies: Array) -> None:
    """Each part is a row of `stretches`: a level's start, width and pitch, the rows to read, its number.

    `overlays` is (n, 2, 4): boxes, by their first and last row and column, whose content counts for little.
    """
    p, part, lane = locate(task)
    sums = scratch(f32, COLUMN_SUMS)
    row = pyramid[p]
    stretch = stretches[part]
    width, pitch = index(stretch[1]), index(stretch[2])
    used = min(COLUMNS, width - 2)
    for column in range(ENERGY_COLUMNS):
        for s in range(lane, used, LANES):
            sums[column * COLUMNS + s] = f32(0)
    for line in range(index(stretch[3]), index(stretch[4]), index(stretch[5])):
        first, last = overlay_on(overlays[p], line << index(stretch[6]))
        first, last = first >> index(stretch[6]), last >> index(stretch[6])
        for left in range(1, width - 1, COLUMNS):
            start = index(stretch[0]) + line * pitch + left
            for s in range(lane, min(COLUMNS, width - 1 - left), LANES):
                i = start + s
                here, west, east = row[unsigned(i)], row[unsigned(i - 1)], row[unsigned(i + 1)]
                north, south = row[unsigned(i - pitch)], row[unsigned(i + pitch)]
                xx, yy = (here - west) + (here - east), (here - north) + (here - south)
                xy = (row[unsigned(i + pitch + 1)] - row[unsigned(i + pitch - 1)]) - (
                    row[unsigned(i - pitch + 1)] - row[unsigned(i - pitch - 1)]
                )
                x, y = (east - west) * f32(0.5), (south - north) * f32(0.5)
                say = f32(MUTED) if (left + s >= first) & (left + s <= last) else f32(1)
                d = (f32(4) * xx * yy - f32(0.25) * xy * xy) * (say * say)
                t = (xx + yy) * say if d == d else f32(0)
                steep = (x * x + y * y) * (say * say) if d == d else f32(0)
                sums[COUNT * COLUMNS + s] += f32(d == d)
                sums[SQUARES * COLUMNS + s] += t * t
                sums[SIGNED * COLUMNS + s] += t * absolute(t)
                sums[PLAIN * COLUMNS + s] += t
                sums[ABSOLUTE * COLUMNS + s] += absolute(t)
                sums[SIGNED_DETERMINANTS * COLUMNS + s] += d if t > 0 else -d if t < 0 else f32(0)
                sums[DETERMINANTS * COLUMNS + s] += d if t != 0 else f32(0)
                sums[EDGES * COLUMNS + s] += steep
                sums[CONVEX * COLUMNS + s] += steep * known(convexity(x, y, xx, yy, xy))
    barrier()
    for column in range(lane, ENERGY_COLUMNS, LANES):
        total = f64(0)
        for s in range(used):
            total += f64(sums[column * COLUMNS + s])
        energies[p, part, column] = total
