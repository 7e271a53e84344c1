"""Images at another size. Positions are integers, so they are exact and the same on every device."""

from ..constants import PIXEL_STRIDE, ROUNDING, pixel_type, real
from ..definition import kernel
from ..language import LANES, Array, Number, Task, i64, index, locate, unsigned

POINT = 32  # the binary places of a position in fixed point


def cover(i: Number, size: Number, count: Number) -> tuple[Number, Number]:
    """Where the ith of `count` cells starts among `size` pixels: in which, and how much of that it has.

    In these units a pixel is `count` long, and a cell `size`.
    """
    first = i64(i) * i64(size) // i64(count)
    return index(first), min(index((first + i64(1)) * i64(count) - i64(i) * i64(size)), size)


@kernel(lanes=128)
def average(task: Task, source: Array, target: Array) -> None:
    """(n, rows, columns * PIXEL_STRIDE) to any size: each pixel is the mean of the area that it covers.

    What is added up, in `real`, is half of each difference from the first pixel. So an even area keeps its
    value exactly, and nothing overflows.
    """
    p, y, lane = locate(task)
    height, width = index(source.shape[1]), index(source.shape[2]) // PIXEL_STRIDE
    rows, columns = index(target.shape[1]), index(target.shape[2]) // PIXEL_STRIDE
    top, top_share = cover(y, height, rows)
    unit = real(1) / (real(height) * real(width))
    out = target[p, y]
    for x in range(lane, columns, LANES):
        left, left_share = cover(x, width, columns)
        for c in range(PIXEL_STRIDE):
            origin = real(source[p, top, unsigned(left * PIXEL_STRIDE + c)]) * real(0.5)
            total = real(0)
            line, tall, below = top, top_share, height
            while below > 0:
                row = source[p, unsigned(line)]
                weight = real(tall) * unit
                i, wide, beside = left, left_share, width
                while beside > 0:
                    total += (
                        weight * real(wide) * (real(row[unsigned(i * PIXEL_STRIDE + c)]) * real(0.5) - origin)
                    )
                    beside -= wide
                    i, wide = i + 1, min(beside, columns)
                below -= tall
                line, tall = line + 1, min(below, rows)
            out[unsigned(x * PIXEL_STRIDE + c)] = pixel_type((origin + total) * real(2) + real(ROUNDING))


@kernel(lanes=128)
def nearest(task: Task, source: Array, target: Array) -> None:
    """(n, rows, columns) to any size: each pixel is the one under its centre."""
    p, y, lane = locate(task)
    row = source[p, index(i64(2 * y + 1) * i64(source.shape[1]) // i64(2 * target.shape[1]))]
    out = target[p, y]
    width, columns = index(source.shape[2]), index(target.shape[2])
    half = (i64(width) << i64(POINT)) // i64(2 * columns) + i64(1)  # of a pixel of the target, rounded up
    for x in range(lane, columns, LANES):
        out[unsigned(x)] = row[unsigned(min(index(i64(2 * x + 1) * half >> i64(POINT)), width - 1))]
