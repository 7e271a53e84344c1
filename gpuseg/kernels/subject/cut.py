"""Which regions are the subject: colour models and a graph cut, in turns. One team to an image."""

from ..definition import kernel
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    barrier,
    f32,
    f64,
    i32,
    i64,
    index,
    locate,
    scratch,
    sqrt,
    team_sum,
    unsigned,
)
from .picture import FINE
from .regions import AREA, TILE, step, unlikeness

GRID = 32  # the most tiles along a side
REGIONS = GRID * GRID
PAD = GRID + 1  # the longest step to a neighbour
PADDED = REGIONS + 2 * PAD
FLOWS = 4 * PADDED
PALETTE = 32
ROUNDS, STEPS = 4, 30

FRAME = 0.09  # of the side: the band that starts as background
DOUBT = 0.04  # either side may hold this share of the other's colours, which bounds their log ratio
EVIDENCE = 4.5  # the best scores are scaled to this, so that a subject much like its surroundings survives,
FAINT = 1.1  # but never as if they were below this, or noise would be a subject
BURDEN = 0.125  # the evidence that a region needs in the middle of the picture,
OFF_CENTRE = 1.25  # and how much more in the middle of a side
SMOOTHING = 8.0  # the cost of a tile's length of boundary through even colour
CONTRAST = 9.0 * FINE  # a step in colour that makes a boundary four times cheaper, in a calm picture;
CLUTTER = 0.8  # its square grows by this share of the picture's mean squared step
PRIMAL, DUAL = 1 / 6, 1 / 2  # step sizes, whose product suits a grid with eight neighbours


def in_frame(centres: Array, r: Number, grid: Number) -> Number:
    """Whether few regions lie between this one and the outside, so that the frame follows an `roi`."""
    row = r // grid
    column = r - row * grid
    left, right, above, below = index(0), index(0), index(0), index(0)
    for i in range(grid):
        across, down = (
            centres[unsigned(row * grid + i), AREA] > 0,
            centres[unsigned(i * grid + column), AREA] > 0,
        )
        left += index(across and i < column)
        right += index(across and i > column)
        above += index(down and i < row)
        below += index(down and i > row)
    return f32(min(min(left, right), min(above, below))) < f32(FRAME) * f32(grid)


def burden(r: Number, grid: Number) -> Number:
    y = f32(2 * (r // grid) + 1 - grid) / f32(grid)
    x = f32(2 * (r % grid) + 1 - grid) / f32(grid)
    return f32(BURDEN) + f32(OFF_CENTRE) * (x * x + y * y)


def contrast(centres: Array, r: Number, k: Number, grid: Number) -> Number:
    other = min(r + step(k, grid), grid * grid - 1)
    return unlikeness(
        centres, other, centres[unsigned(r), 0], centres[unsigned(r), 1], centres[unsigned(r), 2]
    )


def loosen(bonds: Array, centres: Array, grid: Number, lane: Number) -> None:
    """Turn the lengths of boundaries into the costs of cutting there."""
    length, squares = i64(0), i64(0)
    for k in range(4):
        for r in range(lane, grid * grid, LANES):
            length += i64(bonds[k, r] * f32(TILE))
            squares += i64(bonds[k, r] * f32(TILE) * contrast(centres, r, k, grid))
    usual = f32(f64(team_sum(squares)) / (f64(team_sum(length)) + f64(1)))
    scale = f32(1) / (f32(CONTRAST * CONTRAST) + f32(CLUTTER) * usual)
    smoothing = f32(SMOOTHING / GRID) * f32(grid)
    for k in range(4):
        for r in range(lane, grid * grid, LANES):
            slack = f32(1) + scale * contrast(centres, r, k, grid)
            bonds[k, r] = smoothing * bonds[k, r] / (slack * slack)


def logarithm(value: Number) -> Number:
    """Good to 2% from 1/50 to 50 and, unlike `log`, the same on every device."""
    t = sqrt(sqrt(sqrt(value)))
    return f32(16) * (t - f32(1)) / (t + f32(1))


def weigh_colours(counts: Array, inside: Array, odds: Array, lane: Number) -> None:
    """The log ratio of each shade's frequency inside to that outside; zero if either side is empty."""
    ins = scratch(i32, PALETTE)
    outs = scratch(i32, PALETTE)
    for j in range(lane, PALETTE, LANES):
        within, total = index(0), index(0)
        for r in range(index(counts.shape[1])):
            within += index(counts[unsigned(j), unsigned(r)]) * index(inside[r] > f32(0.5))
            total += index(counts[unsigned(j), unsigned(r)])
        ins[j] = i32(within)
        outs[j] = i32(total - within)
    barrier()
    all_in, all_out = index(0), index(0)
    for j in range(PALETTE):
        all_in += ins[j]
        all_out += outs[j]
    for j in range(lane, PALETTE, LANES):
        a, b = f32(ins[j]) * f32(all_out), f32(outs[j]) * f32(all_in)
        odds[j] = logarithm((a + f32(DOUBT) * b + f32(1)) / (b + f32(DOUBT) * a + f32(1)))
    barrier()


def score(counts: Array, centres: Array, odds: Array, grid: Number, scores: Array, lane: Number) -> None:
    """What each region gains by joining the subject."""
    size = grid * grid
    for r in range(lane, size, LANES):
        scores[r] = f32(0)
    for j in range(PALETTE):
        row = counts[j]
        weight = odds[j] * f32(1 / (TILE * TILE))
        for r in range(lane, size, LANES):
            scores[r] += weight * f32(row[unsigned(r)])
    cubes, fourths = i64(0), i64(0)
    for r in range(lane, size, LANES):
        gain = i64(max(scores[r], f32(0)) * f32(32))  # integers add up alike on every device
        cubes += gain * gain * gain
        fourths += gain * gain * gain * gain
    best = f64(team_sum(fourths)) / (f64(team_sum(cubes)) + f64(1)) / f64(32)  # steadier than the maximum
    boost = f32(EVIDENCE) / max(f32(best), f32(FAINT))
    for r in range(lane, size, LANES):
        scores[r] = boost * scores[r] - burden(r, grid) * centres[unsigned(r), AREA] * f32(1 / (TILE * TILE))


@kernel(lanes=256)
def cut(task: Task, counts: Array, bonds: Array, centres: Array, grid: int, sides: Array) -> None:
    """Set `sides` to 1 for the subject's regions, -1 for the background's and 0 for those with no pixels.

    The cut is relaxed to shares from 0 to 1, and approached by the primal-dual steps of Chambolle and Pock.
    """
    p, _, lane = locate(task)
    centre = centres[p]
    size = grid * grid
    inside = scratch(f32, REGIONS)
    scores = scratch(f32, REGIONS)
    ahead = scratch(f32, PADDED)  # `inside`, extrapolated
    flows = scratch(f32, FLOWS)
    odds = scratch(f32, PALETTE)
    loosen(bonds[p], centre, grid, lane)
    for r in range(lane, size + 2 * PAD, LANES):
        ahead[r] = f32(0)
        for k in range(4):
            flows[k * PADDED + r] = f32(0)
    barrier()
    for r in range(lane, size, LANES):
        inside[r] = f32(0) if in_frame(centre, r, grid) else f32(1)
        ahead[r] = inside[r]
    barrier()
    for _round in range(ROUNDS):
        weigh_colours(counts[p], inside, odds, lane)
        score(counts[p], centre, odds, grid, scores, lane)
        for _step in range(STEPS):
            for k in range(4):
                bond = bonds[p, k]
                offset = step(k, grid)
                for r in range(lane, size, LANES):
                    most = bond[unsigned(r)]
                    flow = flows[k * PADDED + PAD + r] + f32(DUAL) * (ahead[r + offset] - ahead[r])
                    flows[k * PADDED + PAD + r] = min(max(flow, -most), most)
            barrier()
            for r in range(lane, size, LANES):
                pull = scores[r]
                for k in range(4):
                    pull += flows[k * PADDED + PAD + r] - flows[k * PADDED + PAD + r - step(k, grid)]
                share = min(max(inside[r] + f32(PRIMAL) * pull, f32(0)), f32(1))
                ahead[r] = share + share - inside[r]
                inside[r] = share
            barrier()
    for r in range(lane, size, LANES):
        sides[p, r] = f32(centre[r, AREA] > 0) * (f32(1) if inside[r] > f32(0.5) else f32(-1))
