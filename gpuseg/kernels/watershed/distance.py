"""The exact Euclidean distance to the background, one axis at a time (Saito and Toriwaki, 1994).

What lies beyond the mask's edge is not background, since an object may go on there.
"""

from ..definition import kernel
from ..language import LANES, Array, Number, Task, f32, i32, index, locate, scratch, sqrt, team_sum, unsigned
from . import BLOCK

MAX_DISTANCE = (
    1000  # Greater distances are cut to this, which bounds the search in a mask without background.
)
FAR = MAX_DISTANCE**2
SCAN_WIDTH = 256  # the columns that one team scans


@kernel(lanes=128)
def scan_first_axis(
    task: Task, masks: Array, row_starts: Array, spacing: Number, squared_distances: Array
) -> None:
    """Find the squared distances along the first axis of (n, length, rows, W) masks, which are bytes.

    A 2-D mask has one row at each position of that axis. `row_starts` is (length, rows).
    """
    p, part, lane = locate(task)
    length, rows, width = index(masks.shape[1]), index(masks.shape[2]), index(masks.shape[3])
    row, left = part % rows, part // rows * SCAN_WIDTH
    count = min(SCAN_WIDTH, width - left)
    so_far = scratch(f32, SCAN_WIDTH)
    out = squared_distances[p]
    for x in range(lane, count, LANES):
        so_far[x] = f32(MAX_DISTANCE)
    for position in range(length):
        pixels = masks[p, position, row]
        start = row_starts[position, row] + left
        for x in range(lane, count, LANES):
            further = min(so_far[x] + spacing, f32(MAX_DISTANCE))
            so_far[x] = further if pixels[unsigned(left + x)] else f32(0)
            out[unsigned(start + x)] = so_far[x]
    for back in range(length):
        start = row_starts[length - 1 - back, row] + left
        for x in range(lane, count, LANES):
            so_far[x] = min(so_far[x] + spacing, out[unsigned(start + x)])
            out[unsigned(start + x)] = so_far[x] * so_far[x]


def nearer_at(source: Array, at: Number, ahead: Number, behind: Number, gap: Number) -> Number:
    """The squared distance to the background by way of the nearer of two pixels that are `gap` away."""
    return min(source[unsigned(at + ahead)], source[unsigned(at - behind)]) + gap * gap


@kernel()
def search_next_axis(
    task: Task,
    squared_distances: Array,
    row_starts: Array,
    width: int,
    length: int,
    stride: int,
    spacing: Number,
    out: Array,
) -> None:
    """Let the distances also cross an axis of `length` pixels that lie `stride` apart.

    The padding between the rows of `squared_distances` must be `FAR`. A `stride` of 1 is the last axis, after
    which `out` gets the distances themselves and not their squares.

    The search goes outwards until its own offset exceeds the block's distances. That takes more steps than
    the lower envelope of parabolas does, but all of them are SIMD, and a GPU's reads are coalesced.
    """
    p, row, lane = locate(task)
    source = squared_distances[p]
    target = out[p]
    best = scratch(f32, BLOCK)
    for left in range(0, width, BLOCK):
        start = row_starts[row] + left
        count = min(BLOCK, width - left)
        # A step past the edge stops there. It finds padding, or a pixel that an earlier step has tried.
        room_behind = left + BLOCK if stride == 1 else row % length
        room_ahead = width - left if stride == 1 else length - 1 - room_behind
        for i in range(lane, BLOCK, LANES):
            value = source[unsigned(start + i)]
            best[i] = value if i < count else f32(0)
        for step in range(1, length, 4):
            gap = f32(step) * spacing
            searching = i32(0)
            for i in range(lane, BLOCK, LANES):
                searching += i32(best[i] > gap * gap)
            if team_sum(searching) == 0:
                break
            for i in range(lane, BLOCK, LANES):
                value = best[i]
                for extra in range(4):
                    ahead = min(step + extra, room_ahead) * stride
                    behind = min(step + extra, room_behind) * stride
                    value = min(
                        value, nearer_at(source, start + i, ahead, behind, f32(step + extra) * spacing)
                    )
                best[i] = value
        for i in range(lane, count, LANES):
            target[unsigned(start + i)] = sqrt(best[i]) if stride == 1 else best[i]
