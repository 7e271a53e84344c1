"""Two-means straight on float pixels. It settles in so few passes that sorting them would cost more."""

from .team import LANES, SPAN, Array, Task, at, f64, index, place, team_max, team_sum, vectorize

COUNT, TOTAL, LEAST, MOST = range(4)
MASKED = False
RANGES = False  # also find each side's least and greatest value
FAR = 1e300


@vectorize(loose=True)
def add_sides(task: Task, pixels: Array, valid: Array, cuts: Array, sums: Array) -> None:
    """Into (n, parts, 2, 4): pixels up to each image's cut, and those above. An infinite cut skips it."""
    p, part, lane = place(task)
    row, keep, cut, out = pixels[p], valid[p], cuts[p], sums[p, part]
    if cut > f64(FAR):
        return
    lows, highs, low, high = f64(0), f64(0), f64(0), f64(0)
    least, under, over, most = f64(FAR), f64(-FAR), f64(FAR), f64(-FAR)
    for i in range(part * SPAN + lane, min(part * SPAN + SPAN, index(pixels.shape[1])), LANES):
        value = f64(row[at(i)])
        above, below = value > cut, value <= cut
        if MASKED:
            above, below = above & keep[at(i)], below & keep[at(i)]
        lows += f64(1) if below else f64(0)
        highs += f64(1) if above else f64(0)
        low += value if below else f64(0)
        high += value if above else f64(0)
        if RANGES:
            least, under = min(least, value if below else f64(FAR)), max(under, value if below else f64(-FAR))
            over, most = min(over, value if above else f64(FAR)), max(most, value if above else f64(-FAR))
    lows, highs, low, high = team_sum(lows), team_sum(highs), team_sum(low), team_sum(high)
    if RANGES:
        least, under, over, most = -team_max(-least), team_max(under), -team_max(-over), team_max(most)
    if lane == 0:
        out[0, COUNT], out[0, TOTAL], out[0, LEAST], out[0, MOST] = lows, low, least, under
        out[1, COUNT], out[1, TOTAL], out[1, LEAST], out[1, MOST] = highs, high, over, most
