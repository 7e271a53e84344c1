"""From planes to levels that can be clustered, and from both to masks."""

from ..definition import kernel
from ..grey.labelling import threshold_between
from ..language import LANES, PART_SIZE, Array, Task, f32, i32, index, locate, u8, unsigned
from ..operations.filters import intersect

WHITE = 255  # the level of a plane's 1


@kernel(lanes=128)
def quantise(task: Task, planes: Array, levels: Array) -> None:
    p, y, lane = locate(task)
    row, out = planes[p, y], levels[p, y]
    for x in range(lane, index(planes.shape[2]), LANES):
        out[unsigned(x)] = u8(i32(min(max(row[unsigned(x)], f32(0)), f32(1)) * f32(WHITE) + f32(0.5)))


@kernel(lanes=256)
def brightest(task: Task, levels: Array, centres: Array, found: Array, masks: Array) -> None:
    """Of (n, size) levels, the last of the `found` clusters; nothing if that is the only one."""
    p, part, lane = locate(task)
    row, out = levels[p], masks[p]
    last = index(found[p]) - 1
    cut = u8(i32(threshold_between(centres[p, last - 1], centres[p, last]))) if last > 0 else u8(WHITE)
    for x in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(levels.shape[1])), LANES):
        out[unsigned(x)] = row[unsigned(x)] > cut


@kernel(lanes=128)
def exceed(
    task: Task, planes: Array, cut: float, margin: float, within: Array, masked: bool, masks: Array
) -> None:
    """The cells above `cut` that are more than `margin` from the frame and, if `masked`, `within`."""
    p, y, lane = locate(task)
    row, out = planes[p, y], masks[p, y]
    height, width = index(planes.shape[1]), index(planes.shape[2])
    least, border = f32(cut), index(f32(margin) + f32(0.5))
    stop = width - border if y >= border and y < height - border else index(0)
    for x in range(lane, width, LANES):
        out[unsigned(x)] = (row[unsigned(x)] > least) & (x >= border) & (x < stop)
    if masked:
        intersect(out, within[p, y], lane)
