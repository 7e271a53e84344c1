"""Fuzzy c-means (Bezdek, 1981) on the tables of levels that `tables.py` defines.

Each level is a point, weighted by its pixel count. Two additions of gpuseg's own save time:

- A long table is summarised as a few tiles of *runs* of levels, each one point at its mean. Most iterations
  use only the runs. Whenever those converge, a *full* iteration goes over every level as well, and measures
  the bias of the runs' sums, which the following iterations add back. Only a full iteration ends the fit.
- With many clusters, the centres can creep for thousands of iterations. Momentum, restarted whenever it
  overshoots (O'Donoghue and Candès, 2015), cuts N iterations to about sqrt(N).
"""

from ..definition import kernel
from ..fit_report import HAS_CONVERGED, N_CLUSTERS, N_ITER
from ..fuzzy.memberships import MAX_TILE_WIDTH, MEMBERSHIP_CONSTANTS, TILE_WIDTH, sum_tile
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
from .kmeans import cluster_end, insert_sorted
from .tables import mean_of_run

ITER_BEFORE_MOMENTUM = 20
RELATIVE_TOL = 1e-6  # the default `tol`, as a share of k times the narrowest gap between centres
CLUSTERS_PER_TILE = 8  # there is one tile of runs for so many clusters,
MAX_RUN_TILES = 8  # up to so many tiles
MAX_RUN_EDGES = MAX_RUN_TILES * MAX_TILE_WIDTH + 1
# This iteration is full even if the runs have not converged, and so is every later power of two. The runs
# are laid out again at each full iteration, so they keep up with centres that move far.
FIRST_FORCED_FULL_ITER = 256

# The layers of the working memory. Each has a row for each cluster.
SUMS = 0  # the sums of this iteration: over the runs if there are runs, and otherwise over the levels
FULL_SUMS = 1  # if there are runs, the sums over the levels in a full iteration
BIAS = 2  # FULL_SUMS - SUMS at the last full iteration
MOVES = 3
WORK_LAYERS = 4
MOMENT, WEIGHT = range(2)  # the columns of the first three layers, as `sum_tile` fills them
STEP, VELOCITY = range(2)  # the columns of MOVES: the move to the weighted mean, and the last move made


def load_levels(
    levels: Array,
    cum_counts: Array,
    n_levels: Number,
    start: Number,
    points: Array,
    weights: Array,
    lane: Number,
) -> None:
    """Fill a tile with the levels from `start`. Points beyond the last level get no weight."""
    if start + TILE_WIDTH <= n_levels:
        for t in range(lane, TILE_WIDTH, LANES):
            points[t] = levels[unsigned(start + t)]
            weights[t] = f64(cum_counts[unsigned(start + t + 1)] - cum_counts[unsigned(start + t)])
    else:
        for t in range(lane, TILE_WIDTH, LANES):
            points[t] = levels[unsigned(min(start + t, n_levels - 1))]
            weights[t] = f64(
                cum_counts[unsigned(min(start + t + 1, n_levels))]
                - cum_counts[unsigned(min(start + t, n_levels))]
            )


def load_runs(
    levels: Array,
    cum_counts: Array,
    cum_sums: Array,
    edges: Array,
    start: Number,
    points: Array,
    weights: Array,
    lane: Number,
) -> None:
    """Fill a tile with the runs from `start`. Run r is the levels from `edges[r]` to `edges[r + 1]` - 1."""
    for t in range(lane, TILE_WIDTH, LANES):
        first, last = edges[start + t], edges[start + t + 1]
        weights[t] = f64(cum_counts[unsigned(last)] - cum_counts[unsigned(first)])
        points[t] = levels[unsigned(max(last - 1, 0))]
        if last - first > 1:
            points[t] = mean_of_run(levels, cum_counts, cum_sums, first, last)


def level_at_fraction(levels: Array, first: Number, last: Number, fraction: Number) -> Number:
    """The index of the level that lies a `fraction` of the way from `first` to `last`.

    The way is measured half by index and half by value. So no run is wide, even in a thin tail, and an
    outlier gets a run of its own.
    """
    low, high = first, last
    while low < high:
        middle = (low + high) // 2
        half_range = levels[unsigned(last - 1)] * f64(0.5) - levels[unsigned(first)] * f64(0.5)
        half_rise = levels[unsigned(middle)] * f64(0.5) - levels[unsigned(first)] * f64(0.5)
        if half_rise < (f64(2) * fraction - f64(middle - first) / f64(last - first)) * half_range:
            low = middle + 1
        else:
            high = middle
    return low


def sort_centres(centres: Array, k: Number, ascending: Array) -> None:
    for j in range(k):
        insert_sorted(ascending, j, centres[j, 0])


def lay_out_runs(
    levels: Array, n_levels: Number, ascending: Array, k: Number, n_runs: Number, edges: Array, lane: Number
) -> None:
    """Fill the runs' `edges`, so that each of the `ascending` centres has the same number of runs."""
    runs_per_cluster = n_runs // k
    for run in range(lane, n_runs + 1, LANES):
        j = run // runs_per_cluster
        edges[run] = n_levels  # any runs that are left over stay empty
        if j < k:
            first = index(0)
            if j > 0:
                first = cluster_end(levels, n_levels, ascending, k, j - 1)
            last = cluster_end(levels, n_levels, ascending, k, j)
            fraction = f64(run - j * runs_per_cluster) / f64(runs_per_cluster)
            edges[run] = level_at_fraction(levels, first, last, fraction)


@kernel(constants=MEMBERSHIP_CONSTANTS, fastmath=True)
def fuzzy_lloyd(
    task: Task,
    levels: Array,
    cum_counts: Array,
    cum_sums: Array,
    n_levels: Array,
    centres: Array,
    work: Array,
    report: Array,
    m: float,
    max_iter: int,
    tol: float,
) -> None:
    """Iterate from the (n, k, 1) `centres` and the `report` that `kmeans.lloyd` left, and update both.

    `work` is (n, WORK_LAYERS, k, 2). A negative `tol` stands for the default, which RELATIVE_TOL gives.
    """
    p, _, lane = locate(task)
    points = scratch(f64, TILE_WIDTH)
    weights = scratch(f64, TILE_WIDTH)
    ascending = scratch(f64, 256)
    edges = scratch(index, MAX_RUN_EDGES)
    level = levels[p]
    cum_count = cum_counts[p]
    centre = centres[p]
    sums = work[p, SUMS]
    bias = work[p, BIAS]
    moves = work[p, MOVES]
    size = index(n_levels[p])
    k = index(report[N_CLUSTERS, p])
    if size <= k:  # K-means has put a centre on every level
        return

    for j in range(lane, k, LANES):
        bias[j, MOMENT] = f64(0)
        bias[j, WEIGHT] = f64(0)
        moves[j, VELOCITY] = f64(0)
    n_runs = min((k + CLUSTERS_PER_TILE - 1) // CLUSTERS_PER_TILE, MAX_RUN_TILES) * TILE_WIDTH
    has_runs = size > 2 * n_runs
    is_full = not has_runs
    n_iter = 0
    streak = 0  # the iterations since momentum was last restarted
    moving = True
    while moving and n_iter < max_iter:
        n_iter += 1
        is_forced = n_iter == max_iter or (n_iter >= FIRST_FORCED_FULL_ITER and (n_iter & (n_iter - 1)) == 0)
        is_full = is_full or is_forced
        if has_runs and (is_full or n_iter == 1):
            if lane == 0:
                sort_centres(centre, k, ascending)
            barrier()
            lay_out_runs(level, size, ascending, k, n_runs, edges, lane)

        for layer in range((FULL_SUMS if is_full and has_runs else SUMS) + 1):
            out = work[p, layer]
            for j in range(lane, k, LANES):
                out[j, MOMENT] = f64(0)
                out[j, WEIGHT] = f64(0)
            barrier()
            over_runs = has_runs and layer == SUMS
            for start in range(0, n_runs if over_runs else size, TILE_WIDTH):
                if over_runs:
                    load_runs(level, cum_count, cum_sums[p], edges, start, points, weights, lane)
                else:
                    load_levels(level, cum_count, size, start, points, weights, lane)
                sum_tile(points, weights, centre, k, m, out, lane)
            barrier()
        for j in range(lane, k, LANES):
            for column in range(2):
                if is_full and has_runs:
                    bias[j, column] = work[p, FULL_SUMS, j, column] - sums[j, column]
                sums[j, column] += bias[j, column]

        # The narrowest gap sets the tolerance, so that a far outlier does not stop the other centres early.
        gap = absolute(centre[1, 0] - centre[0, 0])
        for j in range(lane + 1, k, LANES):
            gap = min(gap, absolute(centre[j, 0] - centre[j - 1, 0]))
        max_shift = tol if tol >= 0 else -team_max(-gap) * f64(RELATIVE_TOL) * f64(k)
        barrier()
        shift = f64(0)
        alignment = f64(0)  # positive while the steps go the same way as the last move
        for j in range(lane, k, LANES):
            step = sums[j, MOMENT] / sums[j, WEIGHT] if sums[j, WEIGHT] > 0 else f64(0)
            moves[j, STEP] = step
            shift = max(shift, absolute((centre[j, 0] + step) - centre[j, 0]))
            alignment += step * moves[j, VELOCITY]
        moving = team_max(shift) > max_shift
        streak = streak + 1 if team_sum(alignment) > 0 and moving and n_iter > ITER_BEFORE_MOMENTUM else 0
        for j in range(lane, k, LANES):
            moves[j, VELOCITY] = moves[j, STEP] + moves[j, VELOCITY] * (f64(streak) / f64(streak + 3))
            centre[j, 0] += moves[j, VELOCITY]
        if has_runs:  # if the runs have converged, the next iteration is full
            is_still = not moving
            moving = moving or not is_full
            is_full = is_still
        barrier()

    if lane == 0:
        sort_centres(centre, k, ascending)
        for j in range(index(centres.shape[1])):
            centre[j, 0] = ascending[min(j, k - 1)]
        report[N_ITER, p] = n_iter
        report[HAS_CONVERGED, p] = index(not moving)
