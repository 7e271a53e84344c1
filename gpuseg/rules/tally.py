"""Sums of pixels on each side of a mask."""

from .floats import add, added
from .switches import CHANNELS, STEP, real
from .team import LANES, SPAN, Array, Task, at, f64, index, place, team_sum, vectorize


@vectorize(lanes=128, loose=True)
def add_marked(task: Task, pixels: Array, mask: Array, sums: Array) -> None:
    """Into (n, parts, CHANNELS + 1): the channel sums and the number of the marked pixels."""
    p, part, lane = place(task)
    row = pixels[p]
    marked = mask[p]
    last = min(part * SPAN + SPAN, index(mask.shape[1]))
    count = 0
    for i in range(part * SPAN + lane, last, LANES):
        count += index(marked[at(i)])
    count = index(team_sum(count))
    for c in range(CHANNELS):
        total, lost = real(0), real(0)
        for i in range(part * SPAN + lane, last, LANES):
            value = real(row[at(STEP * i + c)])
            total, lost = add(total, lost, value if marked[at(i)] else real(0))
        overall = team_sum(added(total, lost))
        if lane == 0:
            sums[p, part, c] = overall
    if lane == 0:
        sums[p, part, CHANNELS] = f64(count)
