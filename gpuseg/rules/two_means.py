"""Two-means straight on float pixels. It settles in so few passes that sorting them would cost more."""

from .floats import CARRY, add, added, rounded_down
from .switches import MASKED, real
from .team import LANES, SPAN, Array, Task, at, f64, index, place, team_sum, vectorize

FAR = 1e300  # a cut beyond this skips its image


@vectorize(lanes=128, loose=True)
def add_sides(task: Task, pixels: Array, valid: Array, cuts: Array, sums: Array) -> None:
    """Into (n, parts, 3): the sum of the pixels up to an image's cut, that of the rest, and their number."""
    p, part, lane = place(task)
    row, keep = pixels[p], valid[p]
    if cuts[p] > f64(FAR):
        return
    cut = real(cuts[p])
    if CARRY:
        cut = rounded_down(cuts[p])
    low, low_lost, high, high_lost, count = real(0), real(0), real(0), real(0), index(0)
    for i in range(part * SPAN + lane, min(part * SPAN + SPAN, index(pixels.shape[1])), LANES):
        value = real(row[at(i)])
        above = value > cut
        if MASKED:
            value = value if keep[at(i)] else real(0)
            above = (value > cut) & keep[at(i)]
        low, low_lost = add(low, low_lost, real(0) if above else value)
        high, high_lost = add(high, high_lost, value if above else real(0))
        count += index(above)
    below, beyond, number = team_sum(added(low, low_lost)), team_sum(added(high, high_lost)), team_sum(count)
    if lane == 0:
        sums[p, part, 0], sums[p, part, 1], sums[p, part, 2] = below, beyond, f64(number)
