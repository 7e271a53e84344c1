"""Filters of (n, rows, columns) float32 planes. A team makes one row; the edge pixels repeat outwards."""

from .team import LANES, Array, Task, at, f32, index, place, scratch, sync, vectorize

STRETCH = 1024  # columns whose running sums a team holds


@vectorize(lanes=128)
def convolve(task: Task, planes: Array, down: Array, across: Array, padded: Array, target: Array) -> None:
    """A separable, symmetric filter, given the weights from its middle outwards.

    `padded` is room for the first pass: a plane, with `len(across) - 1` more columns on each side.
    """
    p, y, lane = place(task)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    reach = index(across.shape[0]) - 1
    sums = scratch(f32, STRETCH)
    middle = planes[p, y]
    line = padded[p, y]
    out = target[p, y]
    for start in range(0, width, STRETCH):
        count = min(STRETCH, width - start)
        weight = down[0]
        for x in range(lane, count, LANES):
            sums[at(x)] = weight * middle[at(start + x)]
        for tap in range(1, index(down.shape[0])):
            above = planes[p, max(y - tap, 0)]
            below = planes[p, min(y + tap, height - 1)]
            weight = down[tap]
            for x in range(lane, count, LANES):
                sums[at(x)] += weight * (above[at(start + x)] + below[at(start + x)])
        for x in range(lane, count, LANES):
            line[at(reach + start + x)] = sums[at(x)]
    sync()
    for x in range(lane, reach, LANES):
        line[at(x)] = line[reach]
        line[at(reach + width + x)] = line[reach + width - 1]
    sync()
    for start in range(0, width, STRETCH):
        count = min(STRETCH, width - start)
        weight = across[0]
        for x in range(lane, count, LANES):
            sums[at(x)] = weight * line[at(reach + start + x)]
        for tap in range(1, reach + 1):
            weight = across[tap]
            left, right = reach + start - tap, reach + start + tap
            for x in range(lane, count, LANES):
                sums[at(x)] += weight * (line[at(left + x)] + line[at(right + x)])
        for x in range(lane, count, LANES):
            out[at(start + x)] = sums[at(x)]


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
