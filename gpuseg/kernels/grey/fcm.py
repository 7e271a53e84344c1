"""Fuzzy c-means on a table of levels."""

from ..definition import kernel
from ..fuzzy.memberships import WIDTH, add_tile
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    absolute,
    barrier,
    f64,
    index,
    locate,
    scratch,
    team_max,
    team_sum,
    unsigned,
)
from .kmeans import CONVERGED, FOUND, STEPS, edge_after, insert
from .tables import mean_of

PLAIN_STEPS = 20  # before momentum may start
RELATIVE_TOL = 1e-6  # of k times the narrowest gap between centres
CLUSTERS_PER_TILE, MOST_TILES = 8, 8  # of runs
EDGES = MOST_TILES * WIDTH + 1
FIRST_RECUT = 256  # runs are cut anew after so many steps, and twice as many, and so on


def load_levels(
    values: Array, counts: Array, size: Number, start: Number, points: Array, weights: Array, lane: Number
) -> None:
    if start + WIDTH <= size:
        for t in range(lane, WIDTH, LANES):
            points[t] = values[unsigned(start + t)]
            weights[t] = f64(counts[unsigned(start + t + 1)] - counts[unsigned(start + t)])
    else:
        for t in range(lane, WIDTH, LANES):
            points[t] = values[unsigned(min(start + t, size - 1))]
            weights[t] = f64(
                counts[unsigned(min(start + t + 1, size))] - counts[unsigned(min(start + t, size))]
            )


def load_runs(
    values: Array,
    counts: Array,
    totals: Array,
    edges: Array,
    start: Number,
    points: Array,
    weights: Array,
    lane: Number,
) -> None:
    """Runs of levels from run `start`, each as one point at its mean."""
    for t in range(lane, WIDTH, LANES):
        first, last = edges[start + t], edges[start + t + 1]
        weights[t] = f64(counts[unsigned(last)] - counts[unsigned(first)])
        points[t] = values[unsigned(max(last - 1, 0))]
        if last - first > 1:
            points[t] = mean_of(values, counts, totals, first, last)


def level_at(values: Array, first: Number, last: Number, share: Number) -> Number:
    """The level that lies this share of the way from `first` to `last`, half by rank and half by value."""
    low, high = first, last
    while low < high:
        middle = (low + high) // 2
        span = values[unsigned(last - 1)] * f64(0.5) - values[unsigned(first)] * f64(0.5)
        rise = values[unsigned(middle)] * f64(0.5) - values[unsigned(first)] * f64(0.5)
        if rise < (f64(2) * share - f64(middle - first) / f64(last - first)) * span:
            low = middle + 1
        else:
            high = middle
    return low


def sort_centres(centres: Array, k: Number, ascending: Array) -> None:
    for j in range(k):
        insert(ascending, j, centres[j, 0])


def cut_runs(
    values: Array, size: Number, ascending: Array, k: Number, runs: Number, edges: Array, lane: Number
) -> None:
    """Give every cluster as many runs. None is wide, even in a thin tail, and an outlier gets its own."""
    each = runs // k
    for run in range(lane, runs + 1, LANES):
        j = run // each
        edges[run] = size
        if j < k:
            first = index(0)
            if j > 0:
                first = edge_after(values, size, ascending, k, j - 1)
            last = edge_after(values, size, ascending, k, j)
            edges[run] = level_at(values, first, last, f64(run - j * each) / f64(each))


@kernel(fastmath=True)
def fuzzy_lloyd(
    task: Task,
    values: Array,
    counts: Array,
    totals: Array,
    sizes: Array,
    centres: Array,
    sums: Array,
    report: Array,
    m: float,
    max_iter: int,
    tol: float,
) -> None:
    """From `centres` (n, k, 1), with `sums` (n, 4, k, 2) as working memory. A negative `tol` is the default.

    A long table is solved on a few tiles of runs of levels. Whenever that settles, a step over every level
    measures the bias of the runs' sums, which the following steps add back.
    """
    p, _, lane = locate(task)
    points = scratch(f64, WIDTH)
    weights = scratch(f64, WIDTH)
    ascending = scratch(f64, 256)
    edges = scratch(index, EDGES)
    value = values[p]
    count = counts[p]
    centre = centres[p]
    moments = sums[p, 0]
    bias = sums[p, 2]
    last_move = sums[p, 3]
    size = index(sizes[p])
    k = index(report[FOUND, p])
    if size <= k:  # K-means has put a centre on every level
        return

    for j in range(lane, k, LANES):
        bias[j, 0] = f64(0)
        bias[j, 1] = f64(0)
        last_move[j, 0] = f64(0)
    runs = min((k + CLUSTERS_PER_TILE - 1) // CLUSTERS_PER_TILE, MOST_TILES) * WIDTH
    in_runs = size > 2 * runs
    whole = not in_runs
    steps = 0
    streak = 0
    moving = True
    while moving and steps < max_iter:
        steps += 1
        whole = whole or steps == max_iter or (steps >= FIRST_RECUT and (steps & (steps - 1)) == 0)
        if in_runs and (whole or steps == 1):
            if lane == 0:
                sort_centres(centre, k, ascending)
            barrier()
            cut_runs(value, size, ascending, k, runs, edges, lane)
        for stage in range(2 if whole and in_runs else 1):
            out = sums[p, stage]
            for j in range(lane, k, LANES):
                out[j, 0] = f64(0)
                out[j, 1] = f64(0)
            barrier()
            coarse = in_runs and stage == 0
            for start in range(0, runs if coarse else size, WIDTH):
                if coarse:
                    load_runs(value, count, totals[p], edges, start, points, weights, lane)
                else:
                    load_levels(value, count, size, start, points, weights, lane)
                add_tile(points, weights, centre, k, m, out, lane)
            barrier()
        for j in range(lane, k, LANES):
            for c in range(2):
                if whole and in_runs:
                    bias[j, c] = sums[p, 1, j, c] - moments[j, c]
                moments[j, c] += bias[j, c]
        # The narrowest gap sets the scale, so that a far outlier does not stop the others early.
        gap = absolute(centre[1, 0] - centre[0, 0])
        for j in range(lane + 1, k, LANES):
            gap = min(gap, absolute(centre[j, 0] - centre[j - 1, 0]))
        enough = tol if tol >= 0 else -team_max(-gap) * f64(RELATIVE_TOL) * f64(k)
        barrier()
        shift = f64(0)
        onward = f64(0)
        for j in range(lane, k, LANES):
            step = moments[j, 0] / moments[j, 1] if moments[j, 1] > 0 else f64(0)
            moments[j, 0] = step
            shift = max(shift, absolute((centre[j, 0] + step) - centre[j, 0]))
            onward += step * last_move[j, 0]
        moving = team_max(shift) > enough
        # Many clusters creep for thousands of steps. Momentum, dropped when it overshoots, takes the root.
        streak = streak + 1 if team_sum(onward) > 0 and moving and steps > PLAIN_STEPS else 0
        for j in range(lane, k, LANES):
            last_move[j, 0] = moments[j, 0] + last_move[j, 0] * (f64(streak) / f64(streak + 3))
            centre[j, 0] += last_move[j, 0]
        if in_runs:  # only a step over every level may end the fit
            settled = not moving
            moving = moving or not whole
            whole = settled
        barrier()

    if lane == 0:
        sort_centres(centre, k, ascending)
        for j in range(index(centres.shape[1])):
            centre[j, 0] = ascending[min(j, k - 1)]
        report[STEPS, p] = steps
        report[CONVERGED, p] = index(not moving)
