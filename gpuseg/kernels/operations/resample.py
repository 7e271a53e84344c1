"""Resize images. Positions are computed in integers, so they are exact and the same on every device.

In both kernels a problem is an image, and a part is a row of the output.
"""

from ..constants import PIXEL_STRIDE, ROUNDING, pixel_type, real
from ..definition import kernel
from ..language import LANES, Array, Number, Task, i64, index, locate, unsigned

FRACTION_BITS = 32  # of a position in fixed point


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
