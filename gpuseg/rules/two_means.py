"""Two-means straight on float pixels. It settles in so few passes that sorting them would cost more."""

from .switches import MASKED
from .team import LANES, SPAN, Array, Task, at, f64, index, place, team_sum, vectorize

FAR = 1e300  # a cut beyond this skips its image


@vectorize(loose=True)
def add_sides(task: Task, pixels: Array, valid: Array, cuts: Array, sums: Array) -> None:
    """Into (n, parts, 3): the sum of the pixels up to an image's cut, that of the rest, and their number."""
    p, part, lane = place(task)
    row, keep, cut = pixels[p], valid[p], cuts[p]
    if cut > f64(FAR):
        return
    low, high, count = f64(0), f64(0), index(0)
    for i in range(part * SPAN + lane, min(part * SPAN + SPAN, index(pixels.shape[1])), LANES):
        value = f64(row[at(i)])
        above = value > cut
        if MASKED:
            value = value if keep[at(i)] else f64(0)
            above = (value > cut) & keep[at(i)]
        low += f64(0) if above else value
        high += value if above else f64(0)
        count += index(above)
    low, high, count = team_sum(low), team_sum(high), team_sum(count)
    if lane == 0:
        sums[p, part, 0], sums[p, part, 1], sums[p, part, 2] = low, high, f64(count)
