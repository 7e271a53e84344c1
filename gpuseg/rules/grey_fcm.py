"""Fuzzy c-means on a table of levels."""

from .fuzzy import WIDTH, add_tile
from .grey_kmeans import CONVERGED, FOUND, STEPS, insert
from .tables import mean_of
from .team import LANES, Array, Task, at, f64, index, magnitude, place, scratch, sync, team_max, vectorize

GROUPS = 2048  # a longer table is first solved in about so many runs of levels, each taken at its mean
RELATIVE_TOL = 1e-6  # of k times the narrowest gap between centres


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
    """From `centres` (n, k, 1), with `sums` (n, k, 2) as working memory. A negative `tol` is the default."""
    p, _, lane = place(task)
    points = scratch(f64, WIDTH)
    weights = scratch(f64, WIDTH)
    ascending = scratch(f64, 256)
    value = values[p]
    count = counts[p]
    centre = centres[p]
    moments = sums[p]
    size = index(sizes[p])
    k = index(centres.shape[1])
    if size <= k:  # K-means has put a centre on every level
        return

    run = max(1, size // GROUPS)
    steps = 0
    moving = True
    while moving and steps < max_iter:
        steps += 1
        if steps == max_iter:
            run = 1
        for j in range(lane, k, LANES):
            moments[j, 0] = f64(0)
            moments[j, 1] = f64(0)
        sync()
        for start in range(0, size, run * WIDTH):
            if run == 1 and start + WIDTH <= size:
                for t in range(lane, WIDTH, LANES):
                    points[t] = value[at(start + t)]
                    weights[t] = f64(count[at(start + t + 1)] - count[at(start + t)])
            else:
                for t in range(lane, WIDTH, LANES):
                    first = min(start + t * run, size)
                    last = min(first + run, size)
                    weights[t] = f64(count[at(last)] - count[at(first)])
                    points[t] = value[at(last - 1)]
                    if last - first > 1:
                        points[t] = mean_of(value, count, totals[p], first, last)
            add_tile(points, weights, centre, k, m, moments, lane)
        sync()
        # The narrowest gap sets the scale, so that a far outlier does not stop the others early.
        gap = magnitude(centre[1, 0] - centre[0, 0])
        for j in range(lane + 1, k, LANES):
            gap = min(gap, magnitude(centre[j, 0] - centre[j - 1, 0]))
        enough = tol if tol >= 0 else -team_max(-gap) * f64(RELATIVE_TOL) * f64(k)
        sync()
        shift = f64(0)
        for j in range(lane, k, LANES):
            if moments[j, 1] > 0:
                moved = centre[j, 0] + moments[j, 0] / moments[j, 1]
                shift = max(shift, magnitude(moved - centre[j, 0]))
                centre[j, 0] = moved
        moving = team_max(shift) > enough
        if not moving and run > 1:
            run = 1
            moving = True
        sync()

    if lane == 0:
        for j in range(k):
            insert(ascending, j, centre[j, 0])
        for j in range(k):
            centre[j, 0] = ascending[j]
        report[FOUND, p] = k
        report[STEPS, p] = steps
        report[CONVERGED, p] = index(not moving)
