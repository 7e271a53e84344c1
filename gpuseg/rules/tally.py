"""Sums of pixels on each side of a mask."""

from .switches import CHANNELS, STEP
from .team import LANES, SPAN, Array, Task, at, f64, index, place, team_sum, vectorize


@vectorize(loose=True)
def add_marked(task: Task, pixels: Array, mask: Array, sums: Array) -> None:
    """Into (n, parts, CHANNELS + 1): the channel sums and the number of the marked pixels."""
    p, part, lane = place(task)
    row = pixels[p]
    marked = mask[p]
    last = min(part * SPAN + SPAN, index(mask.shape[1]))
    count = 0
    for i in range(part * SPAN + lane, last, LANES):
        count += index(marked[at(i)])
    count = team_sum(count)
    for c in range(CHANNELS):
        total = f64(0)
        for i in range(part * SPAN + lane, last, LANES):
            value = f64(row[at(STEP * i + c)])
            total += value if marked[at(i)] else f64(0)
        total = team_sum(total)
        if lane == 0:
            sums[p, part, c] = total
    if lane == 0:
        sums[p, part, CHANNELS] = f64(count)
