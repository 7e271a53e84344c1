"""Filters of (n, rows, columns) planes. A team makes one row; the edge pixels repeat outwards."""

from ..constants import PIXEL_STRIDE, ROUNDING, pixel_type
from ..definition import kernel
from ..language import LANES, Array, Number, Task, barrier, f32, index, locate, scratch, unsigned

STRETCH = 1152  # columns whose running sums a team holds
ROOM, WIDE_ROOM = STRETCH + 512, STRETCH + 6016  # with those that the filter reaches on both sides
RUN = 64


@kernel(lanes=128)
def convolve(task: Task, planes: Array, down: Array, across: Array, divide: bool, target: Array) -> None:
    """A separable, symmetric filter, given the weights from its middle outwards.

    Rows hold STEP interleaved channels, of any type, and `target` is of type `pixel_type`. With `divide`,
    `target` holds the filtered mask of the pixels that count, and gets the mean of only those.
    """
    p, y, lane = locate(task)
    line, sums = scratch(f32, ROOM), scratch(f32, STRETCH)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    reach = (index(across.shape[0]) - 1) * PIXEL_STRIDE
    middle = planes[p, y]
    out = target[p, y]
    for start in range(0, width, STRETCH):
        count = min(STRETCH, width - start)
        origin = start - reach  # the column at the start of `line`
        first, last = max(origin, 0), min(start + count + reach, width)
        weight = down[0]
        for x in range(first + lane, last, LANES):
            line[x - origin] = weight * f32(middle[unsigned(x)])
        for tap in range(1, index(down.shape[0])):
            above = planes[p, max(y - tap, 0)]
            below = planes[p, min(y + tap, height - 1)]
            weight = down[tap]
            for x in range(first + lane, last, LANES):
                line[x - origin] += weight * (f32(above[unsigned(x)]) + f32(below[unsigned(x)]))
        barrier()
        for x in range(origin + lane, 0, LANES):
            line[x - origin] = line[(x + reach) % PIXEL_STRIDE - origin]
        for x in range(width + lane, start + count + reach, LANES):
            line[x - origin] = line[width - PIXEL_STRIDE + x % PIXEL_STRIDE - origin]
        barrier()
        weight = across[0]
        for x in range(lane, count, LANES):
            sums[x] = weight * line[reach + x]
        for tap in range(1, index(across.shape[0])):
            weight = across[tap]
            for x in range(lane, count, LANES):
                sums[x] += weight * (
                    line[reach + x - tap * PIXEL_STRIDE] + line[reach + x + tap * PIXEL_STRIDE]
                )
        if divide:
            for x in range(lane, count, LANES):
                sums[x] /= max(f32(out[unsigned(start + x)]), f32(1e-20))
        for x in range(lane, count, LANES):
            out[unsigned(start + x)] = pixel_type(sums[x] + f32(ROUNDING))
        barrier()


@kernel(lanes=128)
def restrict(task: Task, planes: Array, inside: Array, scale: float, target: Array) -> None:
    """The planes times `scale` where `inside`, and 0 elsewhere."""
    p, y, lane = locate(task)
    row, keep, out = planes[p, y], inside[p, y], target[p, y]
    factor = f32(scale)
    for x in range(lane, index(planes.shape[2]), LANES):
        value = row[unsigned(x)] * factor
        out[unsigned(x)] = value if keep[unsigned(x)] else f32(0)


def intersect(row: Array, other: Array, lane: Number) -> None:
    for x in range(lane, index(row.shape[0]), LANES):
        row[unsigned(x)] &= other[unsigned(x)]


def neighbours(i: Number, scale: Number, size: Number) -> tuple[Number, Number, Number]:
    """The two cells whose centres are on either side of pixel i's, and the share of the second."""
    u = max((f32(i) + f32(0.5)) * scale - f32(0.5), f32(0))
    return min(index(u), size - 1), min(index(u) + 1, size - 1), u - f32(index(u))


@kernel(lanes=128)
def enlarge(task: Task, planes: Array, within: Array, masked: bool, masks: Array) -> None:
    """Masks of any size: where the planes, interpolated linearly, exceed one half; if `masked`, `within`."""
    p, y, lane = locate(task)
    height, width, size = index(planes.shape[1]), index(planes.shape[2]), index(masks.shape[2])
    top, bottom, share = neighbours(y, f32(height) / f32(masks.shape[1]), height)
    above, below, out = planes[p, top], planes[p, bottom], masks[p, y]
    wide = f32(width) / f32(size)
    # Most of a row is far from the outline. A lone lane saves time by filling such runs of pixels at once.
    run = index((RUN + LANES - 1) // LANES)
    for start in range(lane * run, size, LANES * run):
        stop = min(start + run, size)
        first, last = neighbours(start, wide, width)[0], neighbours(stop - 1, wide, width)[1]
        over = index(0)
        for i in range(first, last + 1):
            over += index(above[unsigned(i)] > f32(0.5)) + index(below[unsigned(i)] > f32(0.5))
        if over == 0 or over == 2 * (last + 1 - first):
            for x in range(start, stop):
                out[unsigned(x)] = over > 0
        else:
            for x in range(start, stop):
                i, j, along = neighbours(x, wide, width)
                left = above[unsigned(i)] + share * (below[unsigned(i)] - above[unsigned(i)])
                right = above[unsigned(j)] + share * (below[unsigned(j)] - above[unsigned(j)])
                out[unsigned(x)] = left + along * (right - left) > f32(0.5)
    if masked:
        intersect(out, within[p, y], lane)
