"""Sums of pixels on each side of a mask."""

from ..constants import CHANNELS, PIXEL_STRIDE, real
from ..definition import kernel
from ..floats import compensated_add, compensated_total
from ..language import LANES, PART_SIZE, Array, Task, f64, index, locate, team_sum, unsigned


@kernel(lanes=128, fastmath=True)
def add_marked(task: Task, pixels: Array, mask: Array, sums: Array) -> None:
    """Into (n, parts, CHANNELS + 1): the channel sums and the number of the marked pixels."""
    p, part, lane = locate(task)
    row = pixels[p]
    marked = mask[p]
    last = min(part * PART_SIZE + PART_SIZE, index(mask.shape[1]))
    count = 0
    for i in range(part * PART_SIZE + lane, last, LANES):
        count += index(marked[unsigned(i)])
    count = index(team_sum(count))
    for c in range(CHANNELS):
        total, lost = real(0), real(0)
        for i in range(part * PART_SIZE + lane, last, LANES):
            value = real(row[unsigned(PIXEL_STRIDE * i + c)])
            total, lost = compensated_add(total, lost, value if marked[unsigned(i)] else real(0))
        overall = team_sum(compensated_total(total, lost))
        if lane == 0:
            sums[p, part, c] = overall
    if lane == 0:
        sums[p, part, CHANNELS] = f64(count)
