"""K-means (Lloyd, 1982) on the tables of levels that `tables.py` defines.

The iterative threshold (Ridler and Calvard, 1978) is the same with two clusters, started from the mean.

Centres are kept in ascending order, so each cluster is a run of levels. An iteration then takes one binary
search and one mean for each cluster. Kernels take (n, k) `centres`, and the other functions one image's row.
"""

from ..definition import kernel
from ..fit_report import HAS_CONVERGED, N_CLUSTERS, N_ITER
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    absolute,
    barrier,
    f64,
    i32,
    index,
    locate,
    scratch,
    team_max,
    team_sum,
)
from .labelling import threshold_between
from .missed_classes import move_spare_centre
from .tables import levels_up_to, mean_of_run

# The values of `init`, which says where `lloyd` starts.
INIT_SPACED = 0  # from centres that are equally spaced over the range
INIT_MEAN = 1  # from centres that are all at the mean
INIT_GIVEN = 2  # from `centres`
INIT_GIVEN_COUNT = 3  # from the first `report[N_CLUSTERS]` of `centres`, with only so many clusters


def cluster_end(levels: Array, n_levels: Number, centres: Array, k: Number, j: Number) -> Number:
    """The index of the first level beyond cluster j of k."""
    if j == k - 1:
        return n_levels
    return levels_up_to(levels, n_levels, threshold_between(centres[j], centres[j + 1]))


def insert_sorted(ascending: Array, length: Number, value: Number) -> None:
    """Insert a value among the first `length` entries of an ascending array."""
    while length > 0 and ascending[length - 1] > value:
        ascending[length] = ascending[length - 1]
        length -= 1
    ascending[length] = value


def relocate_empty_clusters(levels: Array, n_levels: Number, centres: Array, edges: Array, k: Number) -> None:
    """Drop the empty clusters, and start new ones on the levels that lie farthest from their centres.

    Cluster j is the levels from `edges[j]` to `edges[j + 1]` - 1.
    """
    n_kept = index(0)
    for j in range(k):
        if edges[j + 1] > edges[j]:
            centres[n_kept] = centres[j]
            n_kept += 1
    while n_kept < k:
        max_distance = f64(-1)
        farthest = f64(0)
        first = index(0)
        for j in range(n_kept):
            last = cluster_end(levels, n_levels, centres, n_kept, j)
            for end in range(2 * index(last > first)):  # the farthest level is at one end of its cluster
                level = levels[first] if end == 0 else levels[last - 1]
                if absolute(level - centres[j]) > max_distance:
                    max_distance = absolute(level - centres[j])
                    farthest = level
            first = last
        insert_sorted(centres, n_kept, farthest)
        n_kept += 1


def spaced_centre(levels: Array, n_levels: Number, j: Number, k: Number) -> Number:
    """The middle of the j-th of k equal intervals of the range. It works in halves, which cannot overflow."""
    half_range = levels[n_levels - 1] * f64(0.5) - levels[0] * f64(0.5)
    return (levels[0] * f64(0.5) + (f64(j) + f64(0.5)) * (half_range / f64(k))) * f64(2)


def pixels_between(levels: Array, cum_counts: Array, n_levels: Number, low: Number, high: Number) -> Number:
    """The number of pixels above `low`, and at most `high`."""
    return cum_counts[levels_up_to(levels, n_levels, high)] - cum_counts[levels_up_to(levels, n_levels, low)]


@kernel()
def space_unless_separate(
    task: Task, levels: Array, cum_counts: Array, n_levels: Array, n_coarse_levels: Array, centres: Array
) -> None:
    """Replace an image's `centres` by equally spaced ones, unless they sit on separate classes.

    The test is gpuseg's own. Classes are separate if at least three in four of the gaps between centres are
    valleys. A gap is a valley if its middle half has under a third of its pixels; an even spread has half.

    The centres came from a coarse table of `n_coarse_levels`. If that is below k, they are replaced too.
    """
    p, _, lane = locate(task)
    level, centre, size, k = levels[p], centres[p], index(n_levels[p]), index(centres.shape[1])
    if size <= k:
        return
    n_valleys = 0
    for j in range(lane, k - 1, LANES):
        low, high = centre[j], centre[j + 1]
        quarter = high * f64(0.25) - low * f64(0.25)
        middle = pixels_between(level, cum_counts[p], size, low + quarter, high - quarter)
        # The gap between two consecutive levels is always empty, and that does not make it a valley.
        gap_levels = levels_up_to(level, size, high) - levels_up_to(level, size, low)
        n_valleys += i32(
            gap_levels > 1 and 3 * middle < pixels_between(level, cum_counts[p], size, low, high)
        )
    n_valleys = i32(team_sum(n_valleys))
    barrier()
    if 4 * n_valleys < 3 * (k - 1) or n_coarse_levels[p] < k:
        for j in range(lane, k, LANES):
            centre[j] = spaced_centre(level, size, j, k)


@kernel()
def lloyd(
    task: Task,
    levels: Array,
    cum_counts: Array,
    cum_sums: Array,
    n_levels: Array,
    centres: Array,
    report: Array,
    init: int,
    max_iter: int,
    tol: float,
) -> None:
    """Iterate until no centre moves by more than `tol`, and fill `centres` and `report`.

    From equally spaced centres, it goes on for as long as it can move one to a class that was missed.
    If an image has fewer clusters than `centres` has columns, its top centre is repeated in the others.
    """
    p, _, lane = locate(task)
    centre = scratch(f64, 256)
    edges = scratch(index, 256)
    level = levels[p]
    cum_count = cum_counts[p]
    cum_sum = cum_sums[p]
    size = index(n_levels[p])
    k = index(report[N_CLUSTERS, p]) if init == INIT_GIVEN_COUNT else index(centres.shape[1])

    for j in range(lane, k, LANES):
        if size <= k:  # every level is a cluster of its own
            centre[j] = level[min(j, size - 1)] if size > 0 else f64(0)
        elif init == INIT_SPACED:
            centre[j] = spaced_centre(level, size, j, k)
        elif init == INIT_MEAN:
            centre[j] = mean_of_run(level, cum_count, cum_sum, index(0), size)
        else:
            centre[j] = centres[p, j]
    if lane == 0:
        edges[0] = index(0)
    barrier()

    n_iter = 0 if size > k else 1
    moving = size > k
    while moving and n_iter < max_iter:
        n_iter += 1
        for j in range(lane, k, LANES):
            edges[j + 1] = cluster_end(level, size, centre, k, j)
        barrier()
        shift = f64(0)
        any_empty = 0
        for j in range(lane, k, LANES):
            if edges[j + 1] > edges[j]:
                mean = mean_of_run(level, cum_count, cum_sum, edges[j], edges[j + 1])
                shift = max(shift, absolute(mean - centre[j]))
                centre[j] = mean
            else:
                any_empty = 1
        moving = team_max(shift) > tol
        barrier()
        if team_max(any_empty) > 0:
            if lane == 0:
                relocate_empty_clusters(level, size, centre, edges, k)
            moving = True
            barrier()
        if not moving and init == INIT_SPACED:
            moved = index(0)
            if lane == 0:
                moved = move_spare_centre(level, cum_count, cum_sum, centre, edges, k)
            moving = team_max(moved) > 0
            barrier()

    for j in range(lane, index(centres.shape[1]), LANES):
        centres[p, j] = centre[min(j, k - 1)]
    if lane == 0:
        report[N_CLUSTERS, p] = min(size, k)
        report[N_ITER, p] = n_iter
        report[HAS_CONVERGED, p] = index(not moving)
