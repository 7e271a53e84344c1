"""Filters of (n, rows, columns) planes. A team makes one row; the edge pixels repeat outwards."""

from .switches import ROUNDING, STEP, level
from .team import LANES, Array, Task, at, f32, index, place, scratch, sync, vectorize

STRETCH = 1152  # columns whose running sums a team holds
ROOM, WIDE_ROOM = STRETCH + 512, STRETCH + 6016  # with those that the filter reaches on both sides


@vectorize(lanes=128)
def convolve(task: Task, planes: Array, down: Array, across: Array, target: Array) -> None:
    """A separable, symmetric filter, given the weights from its middle outwards.

    Rows hold STEP interleaved channels, of any type, and `target` is of type `level`.
    """
    p, y, lane = place(task)
    line, sums = scratch(f32, ROOM), scratch(f32, STRETCH)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    reach = (index(across.shape[0]) - 1) * STEP
    middle = planes[p, y]
    out = target[p, y]
    for start in range(0, width, STRETCH):
        count = min(STRETCH, width - start)
        origin = start - reach  # the column at the start of `line`
        first, last = max(origin, 0), min(start + count + reach, width)
        weight = down[0]
        for x in range(first + lane, last, LANES):
            line[x - origin] = weight * f32(middle[at(x)])
        for tap in range(1, index(down.shape[0])):
            above = planes[p, max(y - tap, 0)]
            below = planes[p, min(y + tap, height - 1)]
            weight = down[tap]
            for x in range(first + lane, last, LANES):
                line[x - origin] += weight * (f32(above[at(x)]) + f32(below[at(x)]))
        sync()
        for x in range(origin + lane, 0, LANES):
            line[x - origin] = line[(x + reach) % STEP - origin]
        for x in range(width + lane, start + count + reach, LANES):
            line[x - origin] = line[width - STEP + x % STEP - origin]
        sync()
        weight = across[0]
        for x in range(lane, count, LANES):
            sums[x] = weight * line[reach + x]
        for tap in range(1, index(across.shape[0])):
            weight = across[tap]
            for x in range(lane, count, LANES):
                sums[x] += weight * (line[reach + x - tap * STEP] + line[reach + x + tap * STEP])
        for x in range(lane, count, LANES):
            out[at(start + x)] = level(sums[x] + f32(ROUNDING))
        sync()


@vectorize(lanes=128)
def enlarge(task: Task, planes: Array, masks: Array) -> None:
    """Masks of any size: where the planes, interpolated linearly, exceed one half."""
    p, y, lane = place(task)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    v = max((f32(y) + f32(0.5)) * (f32(height) / f32(masks.shape[1])) - f32(0.5), f32(0))
    above = planes[p, min(index(v), height - 1)]
    below = planes[p, min(index(v) + 1, height - 1)]
    share = v - f32(index(v))
    wide = f32(width) / f32(masks.shape[2])
    out = masks[p, y]
    for x in range(lane, index(masks.shape[2]), LANES):
        u = max((f32(x) + f32(0.5)) * wide - f32(0.5), f32(0))
        i, j = at(min(index(u), width - 1)), at(min(index(u) + 1, width - 1))
        left = above[i] + share * (below[i] - above[i])
        right = above[j] + share * (below[j] - above[j])
        out[at(x)] = left + (u - f32(index(u))) * (right - left) > f32(0.5)
