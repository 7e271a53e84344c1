"""Build a box pyramid of each image's plane, and sum its first and second derivatives at every level.

Level i is the plane halved i times. `pyramid` is (n, values) float32, and an image's levels lie one after the
other in its row. Each level is padded with NaN to an even number of rows and columns.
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
from .rows import NAN, STRIP, nan_to_zero

# The columns of `levels`, which has a row for each level: where it starts in an image's row of `pyramid`, its
# size without padding, and the number of values from one of its rows to the next.
START, HEIGHT, WIDTH, PITCH = range(4)

# The columns of `blocks`, each row of which names some rows of one level: that level's number, start, width
# and pitch, and then the rows as the arguments of `range`.
BLOCK_LEVEL, BLOCK_START, BLOCK_WIDTH, BLOCK_PITCH, FIRST_ROW, END_ROW, ROW_STEP = range(7)

# The columns of `overlay_boxes`, in pixels of the image. Both ends are included.
OVERLAY_TOP, OVERLAY_BOTTOM, OVERLAY_LEFT, OVERLAY_RIGHT = range(4)

# The columns of `sums`. L is the negated Laplacian, which is positive on a bright spot. D is four times the
# determinant of the Hessian, which equals L^2 at the centre of a round spot and is 0 on a straight line.
COUNT = 0  # the pixels whose 3 x 3 neighbourhood is valid
LAPLACIAN = 1  # L
ABS_LAPLACIAN = 2  # |L|
ENERGY = 3  # L^2
SIGNED_ENERGY = 4  # L |L|
DETERMINANT = 5  # D, where L is not 0
SIGNED_DETERMINANT = 6  # D times the sign of L
GRADIENT_ENERGY = 7  # the squared gradient
CONVEX_GRADIENT_ENERGY = 8  # the squared gradient times `isophote_convexity`
N_SUMS = 9

# Each sum is accumulated in this many slots, whatever the team's size, so all devices add in the same order.
SLOTS = 128
ALL_SLOTS = N_SUMS * SLOTS

PART_ROWS = 16  # rows in one part of `halve_level`
OVERLAY_WEIGHT = 0.125  # It is not 0, because what looks like an overlay may be all that the image holds.
HALF_CONVEX_CURVATURE = 1 / 15  # the curvature, in 1 / pixels, at which `isophote_convexity` is one half


@kernel(lanes=128)
def halve_level(task: Task, pyramid: Array, levels: Array, level: int) -> None:
    """Fill a level with the mean of the valid values in each 2 x 2 block of the level before it."""
    p, part, lane = locate(task)
    flat, source, target = pyramid[p], levels[level - 1], levels[level]
    height, width, pitch = index(target[HEIGHT]), index(target[WIDTH]), index(target[PITCH])
    means = scratch(f32, STRIP)
    for y in range(part * PART_ROWS, min(part * PART_ROWS + PART_ROWS, height + (height & 1))):
        upper = index(source[START]) + 2 * y * index(source[PITCH])
        lower, out_start = upper + index(source[PITCH]), index(target[START]) + y * pitch
        filled = width if y < height else 0
        # Both levels lie in one array, so the compiler would not vectorise a loop from one to the other.
        # The means go through scratch memory instead.
        for left in range(0, filled, STRIP):
            for x in range(left + lane, min(left + STRIP, filled), LANES):
                a, b = flat[unsigned(upper + 2 * x)], flat[unsigned(upper + 2 * x + 1)]
                c, d = flat[unsigned(lower + 2 * x)], flat[unsigned(lower + 2 * x + 1)]
                count = f32(a == a) + f32(b == b) + f32(c == c) + f32(d == d)
                total = nan_to_zero(a) + nan_to_zero(b) + nan_to_zero(c) + nan_to_zero(d)
                means[unsigned(x - left)] = total / count
            for x in range(left + lane, min(left + STRIP, filled), LANES):
                flat[unsigned(out_start + x)] = means[unsigned(x - left)]
        for x in range(filled + lane, pitch, LANES):
            flat[unsigned(out_start + x)] = f32(NAN)


def isophote_convexity(dx: Number, dy: Number, dxx: Number, dyy: Number, dxy: Number) -> Number:
    """The curvature of the contour line through a pixel, squashed to lie between -1 and 1.

    It is positive where the line bends around the higher side. The squashing keeps sharp corners from
    outweighing smooth outlines. `dxx` and `dyy` are negated, and `dxy` is four times the mixed derivative.
    """
    bend, gradient_energy = dxx * dy * dy + dyy * dx * dx + f32(0.5) * dxy * dx * dy, dx * dx + dy * dy
    return bend / (
        absolute(bend) + f32(HALF_CONVEX_CURVATURE) * gradient_energy * sqrt(gradient_energy) + f32(1e-20)
    )


def overlay_columns(boxes: Array, row: Number) -> tuple[Number, Number]:
    """The first and the last column of an image row that an overlay may cover; (0, -1) if there is none."""
    first, last = index(0), index(-1)
    for box in range(2):
        if row >= boxes[box, OVERLAY_TOP] and row <= boxes[box, OVERLAY_BOTTOM]:
            first, last = index(boxes[box, OVERLAY_LEFT]), index(boxes[box, OVERLAY_RIGHT])
    return first, last


@kernel(lanes=SLOTS)
def sum_derivatives(task: Task, pyramid: Array, blocks: Array, overlay_boxes: Array, sums: Array) -> None:
    """Fill the (n, blocks, N_SUMS) `sums`, by finite differences. Each part takes one row of `blocks`.

    `overlay_boxes` is (n, 2, 4). Those boxes may hold a label or a scale bar, so they get less weight.
    """
    p, part, lane = locate(task)
    slots = scratch(f32, ALL_SLOTS)
    flat = pyramid[p]
    block = blocks[part]
    level, width, pitch = index(block[BLOCK_LEVEL]), index(block[BLOCK_WIDTH]), index(block[BLOCK_PITCH])
    used = min(SLOTS, width - 2)
    for column in range(N_SUMS):
        for s in range(lane, used, LANES):
            slots[column * SLOTS + s] = f32(0)
    for y in range(index(block[FIRST_ROW]), index(block[END_ROW]), index(block[ROW_STEP])):
        first, last = overlay_columns(overlay_boxes[p], y << level)
        first, last = first >> level, last >> level
        for left in range(1, width - 1, SLOTS):
            start = index(block[BLOCK_START]) + y * pitch + left
            for s in range(lane, min(SLOTS, width - 1 - left), LANES):
                i = start + s
                here, west, east = flat[unsigned(i)], flat[unsigned(i - 1)], flat[unsigned(i + 1)]
                north, south = flat[unsigned(i - pitch)], flat[unsigned(i + pitch)]
                dxx, dyy = (here - west) + (here - east), (here - north) + (here - south)
                dxy = (flat[unsigned(i + pitch + 1)] - flat[unsigned(i + pitch - 1)]) - (
                    flat[unsigned(i - pitch + 1)] - flat[unsigned(i - pitch - 1)]
                )
                dx, dy = (east - west) * f32(0.5), (south - north) * f32(0.5)
                weight = f32(OVERLAY_WEIGHT) if (left + s >= first) & (left + s <= last) else f32(1)
                # The determinant reads all nine pixels, so it is NaN if any of them is invalid.
                det = (f32(4) * dxx * dyy - f32(0.25) * dxy * dxy) * (weight * weight)
                laplacian = (dxx + dyy) * weight if det == det else f32(0)
                gradient_energy = (dx * dx + dy * dy) * (weight * weight) if det == det else f32(0)
                slots[COUNT * SLOTS + s] += f32(det == det)
                slots[ENERGY * SLOTS + s] += laplacian * laplacian
                slots[SIGNED_ENERGY * SLOTS + s] += laplacian * absolute(laplacian)
                slots[LAPLACIAN * SLOTS + s] += laplacian
                slots[ABS_LAPLACIAN * SLOTS + s] += absolute(laplacian)
                slots[SIGNED_DETERMINANT * SLOTS + s] += (
                    det if laplacian > 0 else -det if laplacian < 0 else f32(0)
                )
                slots[DETERMINANT * SLOTS + s] += det if laplacian != 0 else f32(0)
                slots[GRADIENT_ENERGY * SLOTS + s] += gradient_energy
                slots[CONVEX_GRADIENT_ENERGY * SLOTS + s] += gradient_energy * nan_to_zero(
                    isophote_convexity(dx, dy, dxx, dyy, dxy)
                )
    barrier()
    for column in range(lane, N_SUMS, LANES):
        total = f64(0)
        for s in range(used):
            total += f64(slots[column * SLOTS + s])
        sums[p, part, column] = total
