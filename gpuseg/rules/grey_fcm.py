"""Fuzzy c-means on a table of levels."""

from .fuzzy import WIDTH, add_tile
from .grey_kmeans import CONVERGED, FOUND, STEPS, insert
from .tables import mean_of
from .team import (
    LANES,
    Array,
    Number,
    Task,
    at,
    f64,
    index,
    magnitude,
    place,
    scratch,
    sync,
    team_max,
    team_sum,
    vectorize,
)

PLAIN_STEPS = 20  # before momentum may start
RELATIVE_TOL = 1e-6  # of k times the narrowest gap between centres
WIDEST_RUN = 4  # times the span of the middle seven eighths of the levels


def load_tile(
    values: Array,
    counts: Array,
    totals: Array,
    size: Number,
    start: Number,
    run: Number,
    points: Array,
    weights: Array,
    lane: Number,
) -> None:
    """Runs of levels from `start`, each as one point at its mean."""
    if run == 1 and start + WIDTH <= size:
        for t in range(lane, WIDTH, LANES):
            points[t] = values[at(start + t)]
            weights[t] = f64(counts[at(start + t + 1)] - counts[at(start + t)])
    else:
        for t in range(lane, WIDTH, LANES):
            first = min(start + t * run, size)
            last = min(first + run, size)
            weights[t] = f64(counts[at(last)] - counts[at(first)])
            points[t] = values[at(last - 1)]
            if last - first > 1:
                points[t] = mean_of(values, counts, totals, first, last)


def run_length(values: Array, size: Number, lane: Number) -> Number:
    """The levels in each run. It is 1 if a run would hold an outlier: its mean would be far from them all."""
    run = (size + WIDTH - 1) // WIDTH if size > 2 * WIDTH else 1
    widest = f64(0)
    for first in range(lane * run, size, LANES * run):
        widest = max(widest, values[at(min(first + run, size) - 1)] - values[at(first)])
    middle = values[at(size - 1 - size // 16)] - values[at(size // 16)]
    return 1 if team_max(widest) > middle * f64(WIDEST_RUN) else run


@vectorize(loose=True)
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

    A long table is solved on one tile of runs of levels. Whenever that settles, a step over every level
    measures the bias of the runs' sums, which the following steps add back.
    """
    p, _, lane = place(task)
    points = scratch(f64, WIDTH)
    weights = scratch(f64, WIDTH)
    ascending = scratch(f64, 256)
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
    run = run_length(value, size, lane)
    whole = run == 1
    steps = 0
    streak = 0
    moving = True
    while moving and steps < max_iter:
        steps += 1
        whole = whole or steps == max_iter
        for stage in range(2 if whole and run > 1 else 1):
            out = sums[p, stage]
            for j in range(lane, k, LANES):
                out[j, 0] = f64(0)
                out[j, 1] = f64(0)
            sync()
            stride = run if stage == 0 else 1
            for start in range(0, size, stride * WIDTH):
                load_tile(value, count, totals[p], size, start, stride, points, weights, lane)
                add_tile(points, weights, centre, k, m, out, lane)
            sync()
        for j in range(lane, k, LANES):
            for c in range(2):
                if whole and run > 1:
                    bias[j, c] = sums[p, 1, j, c] - moments[j, c]
                moments[j, c] += bias[j, c]
        # The narrowest gap sets the scale, so that a far outlier does not stop the others early.
        gap = magnitude(centre[1, 0] - centre[0, 0])
        for j in range(lane + 1, k, LANES):
            gap = min(gap, magnitude(centre[j, 0] - centre[j - 1, 0]))
        enough = tol if tol >= 0 else -team_max(-gap) * f64(RELATIVE_TOL) * f64(k)
        sync()
        shift = f64(0)
        onward = f64(0)
        for j in range(lane, k, LANES):
            step = moments[j, 0] / moments[j, 1] if moments[j, 1] > 0 else f64(0)
            moments[j, 0] = step
            shift = max(shift, magnitude((centre[j, 0] + step) - centre[j, 0]))
            onward += step * last_move[j, 0]
        moving = team_max(shift) > enough
        # Many clusters creep for thousands of steps. Momentum, dropped when it overshoots, takes the root.
        streak = streak + 1 if team_sum(onward) > 0 and moving and steps > PLAIN_STEPS else 0
        for j in range(lane, k, LANES):
            last_move[j, 0] = moments[j, 0] + last_move[j, 0] * (f64(streak) / f64(streak + 3))
            centre[j, 0] += last_move[j, 0]
        if run > 1:  # only a step over every level may end the fit
            settled = not moving
            moving = moving or not whole
            whole = settled
        sync()

    if lane == 0:
        for j in range(k):
            insert(ascending, j, centre[j, 0])
        for j in range(index(centres.shape[1])):
            centre[j, 0] = ascending[min(j, k - 1)]
        report[STEPS, p] = steps
        report[CONVERGED, p] = index(not moving)
