"""Two-means in every tile, on heights over the ground; and the mask that its cuts give."""

from ..team import LANES, Array, Number, Task, at, f32, i32, index, magnitude, place, scratch, sync, vectorize
from .cells import (
    COLUMNS,
    FAINTEST,
    FIRST_SHARE,
    GAP,
    GROUND,
    NOISE,
    OFFSET,
    QUANTUM,
    ROWS,
    SCALE,
    SHARE,
    SIGN,
    SMOOTHING,
    STRIP,
    band_of,
    between_cells,
    blend,
)
from .plane import known, smoothed

NOISES, MOST_GAPS = 3.0, 0.7  # a cut clears the background by so many standard deviations, if the gap allows,
LONE_NOISES, LONE_SHARE = 6.0, 0.05  # and by more in a tile where less than this share is object
DISTINCT = 2.5  # or in an image whose usual gap is less than so many, which is mostly noise
SLOPES = 0.75  # the ground is this unsure, for each unit that it changes from cell to cell
EDGE_SLOPES = 4.0  # and more at the edge, where it is averaged from one side
PRIOR = 0.01  # share of a tile imagined at the image's background level, so that no class is ever empty
LINES = 64  # of pixels in one part


def floor_at(plan: Array, above: Array, here: Array, below: Array, x: Number) -> Number:
    """The least height of an object, given three rows of the ground."""
    across = max(
        magnitude(known(here[at(x + 1)] - here[at(x)])), magnitude(known(here[at(x - 1)] - here[at(x)]))
    )
    down = max(magnitude(known(below[at(x)] - here[at(x)])), magnitude(known(above[at(x)] - here[at(x)])))
    noise = min(f32(NOISES) * plan[NOISE], f32(MOST_GAPS) * plan[GAP])
    if plan[GAP] <= f32(DISTINCT) * plan[NOISE]:
        noise = f32(LONE_NOISES) * plan[NOISE]
    floor = max(max(plan[FAINTEST] * plan[GAP], noise), plan[QUANTUM])
    sideways, upright = here[at(x - 1)] + here[at(x + 1)], above[at(x)] + below[at(x)]
    across *= f32(SLOPES) if sideways == sideways else f32(EDGE_SLOPES)
    return floor + across + down * (f32(SLOPES) if upright == upright else f32(EDGE_SLOPES))


@vectorize(lanes=64)
def first_cuts(task: Task, layouts: Array, plans: Array, grids: Array, peaks: int, cuts: int) -> None:
    """Start part of the way up to each tile's peak."""
    p, part, lane = place(task)
    plan = plans[p]
    first, last = band_of(layouts[p], part)
    for y in range(first, last):
        above, here, below = grids[p, GROUND, y - 1], grids[p, GROUND, y], grids[p, GROUND, y + 1]
        peak, out = grids[p, peaks, y], grids[p, cuts, y]
        for x in range(lane + 1, index(layouts[p, COLUMNS]) + 1, LANES):
            height = max(
                floor_at(plan, above, here, below, x), plan[FIRST_SHARE] * (peak[at(x)] - plan[OFFSET])
            )
            out[at(x)] = here[at(x)] + plan[OFFSET] + height


@vectorize(lanes=64)
def next_cuts(
    task: Task, layouts: Array, plans: Array, grids: Array, shares: int, means: int, cuts: int
) -> None:
    """Between each tile's two centres, as a height. The layer after `shares` holds the object's sum."""
    p, part, lane = place(task)
    plan = plans[p]
    first, last = band_of(layouts[p], part)
    prior = f32(PRIOR) * plan[OFFSET]
    for y in range(first, last):
        above, here, below = grids[p, GROUND, y - 1], grids[p, GROUND, y], grids[p, GROUND, y + 1]
        share, total = grids[p, shares, y], grids[p, shares + 1, y]
        mean, out = grids[p, means, y], grids[p, cuts, y]
        for x in range(lane + 1, index(layouts[p, COLUMNS]) + 1, LANES):
            lower = (mean[at(x)] - total[at(x)] + prior) / (f32(1 + PRIOR) - share[at(x)])
            upper = (total[at(x)] + prior) / (share[at(x)] + f32(PRIOR))
            lone = f32(LONE_NOISES) * plan[NOISE] if share[at(x)] < f32(LONE_SHARE) else f32(0)
            height = max(max(floor_at(plan, above, here, below, x), lone), plan[SHARE] * (upper - lower))
            out[at(x)] = (lower + plan[OFFSET]) * f32(0.5) + height


@vectorize(lanes=256)
def mark(
    task: Task,
    band: Array,
    top: int,
    rows: int,
    first: int,
    layouts: Array,
    plans: Array,
    grids: Array,
    cuts: int,
    mask: Array,
) -> None:
    """Fill (n, lines, width) `mask`, from line `first`: pixels above the cuts, blended between cells.

    `band` holds `rows` lines of the plane from line `top`.
    """
    p, part, lane = place(task)
    uppers, lowers = scratch(f32, STRIP), scratch(f32, STRIP)
    row = band[p]
    layout = layouts[p]
    grid = grids[p, cuts]
    width, scale, columns = index(mask.shape[2]), index(layout[SCALE]), index(layout[COLUMNS])
    sign, smoothing = plans[p, SIGN], plans[p, SMOOTHING]
    strips = (width + STRIP - 1) // STRIP
    left = part % strips * STRIP
    count = min(STRIP, width - left)
    nearer, shares = scratch(i32, STRIP), scratch(f32, STRIP)
    for s in range(lane, count, LANES):
        x, _, across = between_cells(left + s, scale, columns)
        nearer[s], shares[s] = i32(x), across
    held = index(-1)
    for line in range(part // strips * LINES, min(part // strips * LINES + LINES, index(mask.shape[1]))):
        y, next_y, down = between_cells(first + line, scale, index(layout[ROWS]))
        if y != held:  # widen the cuts once for each row of cells
            sync()
            for fresh in range(1 if held > 0 else 0, 2):
                cells = grid[y if fresh == 0 else next_y]
                for s in range(lane, count, LANES):
                    cut = cells[at(nearer[s])]
                    uppers[s] = lowers[s]
                    lowers[s] = blend(cut, cells[at(nearer[s] + i32(shares[s] > 0))], shares[s])
            held = y
            sync()
        out = mask[p, line]
        start = (first + line - top) * width + left
        up = width if first + line > top else 0
        on = width if first + line + 1 < top + rows else 0
        # The image's first and last columns lack a neighbour, and are left out of the loop that vectorises.
        for s in range(index(left == 0) + lane, min(count, width - 1 - left), LANES):
            mean = smoothed(row, start + s - up, start + s, start + s + on, -1, 1)
            out[at(left + s)] = sign * blend(row[at(start + s)], mean, smoothing) > blend(
                uppers[s], lowers[s], down
            )
        for end in range(2):
            s = end * (width - 1) - left
            if s >= 0 and s < count and lane == 0:
                inward = index(width > 1)
                mean = smoothed(
                    row, start + s - up, start + s, start + s + on, -end * inward, inward - end * inward
                )
                out[at(left + s)] = sign * blend(row[at(start + s)], mean, smoothing) > blend(
                    uppers[s], lowers[s], down
                )
