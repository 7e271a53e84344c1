"""Resize images and masks. In each kernel a problem is an image, and a part is a row of the output.

`average` and `nearest` compute positions in integers, so those are exact and the same on every device.
"""

from ..constants import PIXEL_STRIDE, ROUNDING, pixel_type, real
from ..definition import kernel
from ..language import LANES, Array, Number, Task, f32, i64, index, locate, unsigned
from .masking import intersect_row

FRACTION_BITS = 32  # of a position in fixed point
TEAM_RUN_LENGTH = 64  # output pixels that `bilinear_mask` divides among the lanes, as one run for each


def first_overlap(i: Number, source_size: Number, out_size: Number) -> tuple[Number, Number]:
    """Along one axis, the first source pixel under output pixel `i`, and the length by which they overlap.

    Lengths are in units that make them whole: a source pixel is `out_size` long, and an output pixel
    `source_size`.
    """
    first = i64(i) * i64(source_size) // i64(out_size)
    overlap = index((first + i64(1)) * i64(out_size) - i64(i) * i64(source_size))
    return index(first), min(overlap, source_size)


@kernel(constants=("PIXEL_STRIDE", "ROUNDING", "pixel_type", "real"), lanes=128)
def average(task: Task, source: Array, out: Array) -> None:
    """Resize (n, rows, columns * PIXEL_STRIDE) images. Each pixel is the mean of the area that it covers.

    The sum, in `real`, is of half of each pixel's difference from the first one. Differences let a uniform
    area keep its value exactly, and halves cannot overflow.
    """
    p, y, lane = locate(task)
    height, width = index(source.shape[1]), index(source.shape[2]) // PIXEL_STRIDE
    out_height, out_width = index(out.shape[1]), index(out.shape[2]) // PIXEL_STRIDE
    top, top_overlap = first_overlap(y, height, out_height)
    inverse_area = real(1) / (real(height) * real(width))
    out_row = out[p, y]
    for x in range(lane, out_width, LANES):
        left, left_overlap = first_overlap(x, width, out_width)
        for c in range(PIXEL_STRIDE):
            first_half = real(source[p, top, unsigned(left * PIXEL_STRIDE + c)]) * real(0.5)
            total = real(0)
            j, y_overlap, y_remaining = top, top_overlap, height
            while y_remaining > 0:
                row = source[p, unsigned(j)]
                row_weight = real(y_overlap) * inverse_area
                i, x_overlap, x_remaining = left, left_overlap, width
                while x_remaining > 0:
                    difference = real(row[unsigned(i * PIXEL_STRIDE + c)]) * real(0.5) - first_half
                    total += row_weight * real(x_overlap) * difference
                    x_remaining -= x_overlap
                    i, x_overlap = i + 1, min(x_remaining, out_width)
                y_remaining -= y_overlap
                j, y_overlap = j + 1, min(y_remaining, out_height)
            mean = (first_half + total) * real(2)
            out_row[unsigned(x * PIXEL_STRIDE + c)] = pixel_type(mean + real(ROUNDING))


@kernel(lanes=128)
def nearest(task: Task, source: Array, out: Array) -> None:
    """Resize (n, rows, columns) planes. Each pixel is the source pixel under its centre."""
    p, y, lane = locate(task)
    row = source[p, index(i64(2 * y + 1) * i64(source.shape[1]) // i64(2 * out.shape[1]))]
    out_row = out[p, y]
    width, out_width = index(source.shape[2]), index(out.shape[2])
    # Half of an output pixel, measured in source pixels in fixed point, and rounded up.
    half_pixel = (i64(width) << i64(FRACTION_BITS)) // i64(2 * out_width) + i64(1)
    for x in range(lane, out_width, LANES):
        column = index(i64(2 * x + 1) * half_pixel >> i64(FRACTION_BITS))
        out_row[unsigned(x)] = row[unsigned(min(column, width - 1))]


def linear_neighbours(i: Number, scale: Number, source_size: Number) -> tuple[Number, Number, Number]:
    """The two source pixels on either side of the centre of output pixel `i`, and the second's weight."""
    position = max((f32(i) + f32(0.5)) * scale - f32(0.5), f32(0))
    first = index(position)
    return min(first, source_size - 1), min(first + 1, source_size - 1), position - f32(first)


@kernel(lanes=128)
def bilinear_mask(task: Task, planes: Array, within: Array, masked: bool, out: Array) -> None:
    """Resize (n, rows, columns) float32 planes bilinearly, and mark where they exceed one half.

    If `masked`, the result is also limited to `within`, which has the shape of `out`.
    """
    p, y, lane = locate(task)
    height, width, out_width = index(planes.shape[1]), index(planes.shape[2]), index(out.shape[2])
    top, bottom, y_weight = linear_neighbours(y, f32(height) / f32(out.shape[1]), height)
    above, below, out_row = planes[p, top], planes[p, bottom], out[p, y]
    x_scale = f32(width) / f32(out_width)
    # Most of a row is far from the mask's outline. There, all the source pixels under a run of output pixels
    # are on one side of a half, so the CPU's single lane can fill the run without interpolating.
    run_length = index((TEAM_RUN_LENGTH + LANES - 1) // LANES)
    for start in range(lane * run_length, out_width, LANES * run_length):
        stop = min(start + run_length, out_width)
        first = linear_neighbours(start, x_scale, width)[0]
        last = linear_neighbours(stop - 1, x_scale, width)[1]
        n_inside = index(0)
        for i in range(first, last + 1):
            n_inside += index(above[unsigned(i)] > f32(0.5)) + index(below[unsigned(i)] > f32(0.5))
        if n_inside == 0 or n_inside == 2 * (last + 1 - first):
            for x in range(start, stop):
                out_row[unsigned(x)] = n_inside > 0
        else:
            for x in range(start, stop):
                i, j, x_weight = linear_neighbours(x, x_scale, width)
                left = above[unsigned(i)] + y_weight * (below[unsigned(i)] - above[unsigned(i)])
                right = above[unsigned(j)] + y_weight * (below[unsigned(j)] - above[unsigned(j)])
                out_row[unsigned(x)] = left + x_weight * (right - left) > f32(0.5)
    if masked:
        intersect_row(out_row, within[p, y], lane)
