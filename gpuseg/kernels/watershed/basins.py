"""The watershed by steepest ascent: each pixel belongs to the *basin* of the peak that it climbs to.

No pixel waits for another, as it does in a flooding watershed, so the basins do not depend on the order of
work. `offsets` lists a pixel's neighbours in ascending order, so its first half precedes the pixel.
"""

from ..definition import kernel
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    f32,
    i32,
    i64,
    index,
    locate,
    scratch,
    team_sum,
    unsigned,
)
from . import BLOCK

# The distance rises with a slope of 1, except along its ridges. Only there can a pass between basins lie.
RIDGE_SLOPE = 0.75


def is_background(values: Array, start: Number, lane: Number) -> Number:
    """Whether the whole block at `start` is 0."""
    count = i32(0)
    for i in range(lane, BLOCK, LANES):
        count += i32(values[unsigned(start + i)] != 0)
    return team_sum(count) == 0


@kernel()
def point_uphill(
    task: Task,
    heights: Array,
    row_starts: Array,
    width: int,
    offsets: Array,
    inverse_lengths: Array,
    uphill: Array,
    on_ridge: Array,
) -> None:
    """Give each pixel the position of its steepest neighbour, and a peak its own. Both outputs hold zeros.

    On a plateau a pixel may point to an earlier one but not to a later, so that no path is a circle.
    """
    p, row, lane = locate(task)
    height = heights[p]
    target = uphill[p]
    ridges = on_ridge[p]
    steepest, chosen = scratch(f32, BLOCK), scratch(i32, BLOCK)
    neighbours = index(offsets.shape[0])
    for left in range(0, width, BLOCK):
        start = row_starts[row] + left
        if is_background(height, start, lane):
            continue
        for i in range(lane, BLOCK, LANES):
            steepest[i] = f32(-1e-30)
            chosen[i] = i32(0)
        for neighbour in range(neighbours):
            offset = offsets[neighbour]
            scale = inverse_lengths[neighbour]
            flat_slope = f32(0) if offset < 0 else f32(-1)
            for i in range(lane, BLOCK, LANES):
                slope = (height[unsigned(start + offset + i)] - height[unsigned(start + i)]) * scale
                slope = flat_slope if slope == f32(0) else slope
                chosen[i] = offset if slope > steepest[i] else chosen[i]
                steepest[i] = max(slope, steepest[i])
        for i in range(lane, BLOCK, LANES):
            is_object = height[unsigned(start + i)] > f32(0)
            target[unsigned(start + i)] = i32(start + i + chosen[i]) if is_object else i32(0)
            ridges[unsigned(start + i)] = is_object & (steepest[i] < f32(RIDGE_SLOPE))


@kernel()
def climb(task: Task, uphill: Array, part_size: int, peaks: Array) -> None:
    """Give each pixel the position of its peak. `peaks` holds zeros, or on the CPU may be `uphill` itself."""
    p, part, lane = locate(task)
    path = uphill[p]
    target = peaks[p]
    first = part * part_size
    # A last block that is incomplete lies in the frame.
    blocks = min(part_size, index(uphill.shape[1]) - first) // BLOCK
    if LANES == 1:
        # A single lane can reuse its earlier climbs. Going backwards finishes those that lead forwards.
        for block in range(blocks):
            start = first + (blocks - 1 - block) * BLOCK
            if not is_background(path, start, lane):
                for back in range(BLOCK):
                    at = start + BLOCK - 1 - back
                    target[unsigned(at)] = path[unsigned(path[unsigned(at)])]
    for start in range(first, first + blocks * BLOCK, BLOCK):
        if is_background(path, start, lane):
            continue
        for i in range(lane, BLOCK, LANES):
            peak = path[unsigned(path[unsigned(start + i)])]
            while path[unsigned(peak)] != peak:
                peak = path[unsigned(peak)]
            target[unsigned(start + i)] = peak


@kernel(lanes=128)
def find_passes(
    task: Task, heights: Array, peaks: Array, positions: Array, offsets: Array, part_size: int, beyond: Array
) -> None:
    """For each of some pixels, find its highest neighbour in another basin, if that is no lower than itself.

    `beyond` gets that neighbour's position, or else 0. All arrays are flat, and a part is `part_size` pixels.
    """
    _, part, lane = locate(task)
    first = part * part_size
    for i in range(first + lane, min(first + part_size, index(positions.shape[0])), LANES):
        at = positions[i]
        highest = heights[unsigned(at)]
        chosen = i64(0)
        for neighbour in range(index(offsets.shape[0])):
            beside = at + i64(offsets[neighbour])
            if peaks[unsigned(beside)] != peaks[unsigned(at)] and heights[unsigned(beside)] >= highest:
                highest = heights[unsigned(beside)]
                chosen = beside
        beyond[i] = chosen


@kernel(lanes=128)
def paint_labels(
    task: Task, starts: Array, lengths: Array, labels: Array, part_size: int, out: Array
) -> None:
    """Fill each run of the flat array `out` with its label. A part is `part_size` runs."""
    _, part, lane = locate(task)
    first = part * part_size
    for run in range(first + lane, min(first + part_size, index(starts.shape[0])), LANES):
        label = labels[run]
        for i in range(starts[run], starts[run] + lengths[run]):
            out[unsigned(i)] = label
