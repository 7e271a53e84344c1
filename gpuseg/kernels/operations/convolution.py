"""Convolution with a separable, symmetric filter. Beyond the border, the edge pixels repeat."""

from typing import Any

from ..constants import PIXEL_STRIDE, ROUNDING, pixel_type
from ..definition import Constant, kernel
from ..language import LANES, Array, Task, barrier, f32, index, locate, scratch, unsigned

# A team works through its row in strips, so that the intermediate values fit in its scratch memory.
STRIP_WIDTH = 1152  # values
# A line is a strip together with the values that the filter reaches on both sides of it.
SHORT_LINE, LONG_LINE = STRIP_WIDTH + 512, STRIP_WIDTH + 6016  # values
LINE_SIZE: Any = Constant()  # int: SHORT_LINE if the filter fits in it, and otherwise LONG_LINE


@kernel(constants=("PIXEL_STRIDE", "LINE_SIZE", "ROUNDING", "pixel_type"), lanes=128)
def convolve(
    task: Task, planes: Array, y_weights: Array, x_weights: Array, normalise: bool, out: Array
) -> None:
    """Filter (n, rows, columns * PIXEL_STRIDE) planes of any type. A part is a row.

    The float32 weights run from the middle of the filter outwards. Each of the PIXEL_STRIDE interleaved
    channels is filtered on its own, and `out` is of type `pixel_type`.

    With `normalise`, the result is divided by what `out` already holds. If that is the filtered mask of the
    pixels that count, the result is the weighted mean of those pixels alone.
    """
    p, y, lane = locate(task)
    line, sums = scratch(f32, LINE_SIZE), scratch(f32, STRIP_WIDTH)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    radius = (index(x_weights.shape[0]) - 1) * PIXEL_STRIDE
    row = planes[p, y]
    out_row = out[p, y]
    for start in range(0, width, STRIP_WIDTH):
        count = min(STRIP_WIDTH, width - start)
        origin = start - radius  # the column at the start of `line`

        # Filter along y, into the part of the line that is within the image.
        first, last = max(origin, 0), min(start + count + radius, width)
        weight = y_weights[0]
        for x in range(first + lane, last, LANES):
            line[x - origin] = weight * f32(row[unsigned(x)])
        for tap in range(1, index(y_weights.shape[0])):
            above = planes[p, max(y - tap, 0)]
            below = planes[p, min(y + tap, height - 1)]
            weight = y_weights[tap]
            for x in range(first + lane, last, LANES):
                line[x - origin] += weight * (f32(above[unsigned(x)]) + f32(below[unsigned(x)]))
        barrier()

        # Fill the rest of the line with the same channel of the first or the last pixel.
        for x in range(origin + lane, 0, LANES):
            line[x - origin] = line[(x + radius) % PIXEL_STRIDE - origin]
        for x in range(width + lane, start + count + radius, LANES):
            line[x - origin] = line[width - PIXEL_STRIDE + x % PIXEL_STRIDE - origin]
        barrier()

        # Filter the line along x.
        weight = x_weights[0]
        for x in range(lane, count, LANES):
            sums[x] = weight * line[radius + x]
        for tap in range(1, index(x_weights.shape[0])):
            weight = x_weights[tap]
            for x in range(lane, count, LANES):
                sums[x] += weight * (
                    line[radius + x - tap * PIXEL_STRIDE] + line[radius + x + tap * PIXEL_STRIDE]
                )
        if normalise:
            for x in range(lane, count, LANES):
                sums[x] /= max(f32(out_row[unsigned(start + x)]), f32(1e-20))
        for x in range(lane, count, LANES):
            out_row[unsigned(start + x)] = pixel_type(sums[x] + f32(ROUNDING))
        barrier()
