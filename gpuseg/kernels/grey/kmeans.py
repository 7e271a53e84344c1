"""K-means on a table of levels. Iterative thresholding is two-means from another start."""

from ..definition import kernel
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
from .tables import levels_up_to, mean_of

SPACED, MEAN, GIVEN, SOME = 0, 1, 2, 3  # starts; SOME is given too, but only `report[FOUND]` centres
FEW_CLUSTERS = 8  # with more, the plain starts miss classes, and get help
FOUND, STEPS, CONVERGED = 0, 1, 2  # rows of a report


def edge_after(values: Array, size: Number, centre: Array, live: Number, j: Number) -> Number:
    """The first level beyond cluster j."""
    if j == live - 1:
        return size
    return levels_up_to(values, size, threshold_between(centre[j], centre[j + 1]))


def refill(values: Array, size: Number, centre: Array, edge: Array, k: Number) -> None:
    """Drop the empty clusters, and start new ones on the levels that lie farthest from their centres."""
    live = index(0)
    for j in range(k):
        if edge[j + 1] > edge[j]:
            centre[live] = centre[j]
            live += 1
    while live < k:
        widest = f64(-1)
        seed = f64(0)
        first = index(0)
        for j in range(live):
            last = edge_after(values, size, centre, live, j)
            for end in range(2 * index(last > first)):
                value = values[first] if end == 0 else values[last - 1]
                if absolute(value - centre[j]) > widest:
                    widest = absolute(value - centre[j])
                    seed = value
            first = last
        insert(centre, live, seed)
        live += 1


def insert(ascending: Array, size: Number, value: Number) -> None:
    while size > 0 and ascending[size - 1] > value:
        ascending[size] = ascending[size - 1]
        size -= 1
    ascending[size] = value


def spaced(values: Array, size: Number, j: Number, k: Number) -> Number:
    """The middle of the j-th of k equal stretches of the range."""
    half_range = values[size - 1] * f64(0.5) - values[0] * f64(0.5)
    return (values[0] * f64(0.5) + (f64(j) + f64(0.5)) * (half_range / f64(k))) * f64(2)


def pixels_between(values: Array, counts: Array, size: Number, low: Number, high: Number) -> Number:
    return counts[levels_up_to(values, size, high)] - counts[levels_up_to(values, size, low)]


@kernel()
def space_unless_separate(
    task: Task, values: Array, counts: Array, sizes: Array, few_sizes: Array, centres: Array
) -> None:
    """Keep ascending `centres` that sit on separate classes, and replace any others by equally spaced ones.

    They are separate if three in four gaps are valleys. The middle half of a valley has under a third of the
    gap's pixels, where a smooth spread has half. They came from a table of `few_sizes` levels, which may be
    too short to have given all k.
    """
    p, _, lane = locate(task)
    value, centre, size, k = values[p], centres[p], index(sizes[p]), index(centres.shape[1])
    if size <= k:
        return
    valleys = 0
    for j in range(lane, k - 1, LANES):
        low, high = centre[j], centre[j + 1]
        quarter = high * f64(0.25) - low * f64(0.25)
        middle = pixels_between(value, counts[p], size, low + quarter, high - quarter)
        # Neighbouring levels have nothing between them, which makes no valley.
        levels = levels_up_to(value, size, high) - levels_up_to(value, size, low)
        valleys += i32(levels > 1 and 3 * middle < pixels_between(value, counts[p], size, low, high))
    valleys = i32(team_sum(valleys))
    barrier()
    if 4 * valleys < 3 * (k - 1) or few_sizes[p] < k:
        for j in range(lane, k, LANES):
            centre[j] = spaced(value, size, j, k)


@kernel()
def lloyd(
    task: Task,
    values: Array,
    counts: Array,
    totals: Array,
    sizes: Array,
    centres: Array,
    report: Array,
    start: int,
    max_iter: int,
    tol: float,
) -> None:
    p, _, lane = locate(task)
    centre = scratch(f64, 256)
    edge = scratch(index, 256)
    value = values[p]
    count = counts[p]
    total = totals[p]
    size = index(sizes[p])
    k = index(report[FOUND, p]) if start == SOME else index(centres.shape[1])

    for j in range(lane, k, LANES):
        if size <= k:  # every level is a cluster, and the last one repeats
            centre[j] = value[min(j, size - 1)] if size > 0 else f64(0)
        elif start == SPACED:
            centre[j] = spaced(value, size, j, k)
        elif start == MEAN:
            centre[j] = mean_of(value, count, total, index(0), size)
        else:
            centre[j] = centres[p, j]
    if lane == 0:
        edge[0] = index(0)
    barrier()

    steps = 0 if size > k else 1
    moving = size > k
    while moving and steps < max_iter:
        steps += 1
        for j in range(lane, k, LANES):
            edge[j + 1] = edge_after(value, size, centre, k, j)
        barrier()
        shift = f64(0)
        emptied = 0
        for j in range(lane, k, LANES):
            if edge[j + 1] > edge[j]:
                mean = mean_of(value, count, total, edge[j], edge[j + 1])
                shift = max(shift, absolute(mean - centre[j]))
                centre[j] = mean
            else:
                emptied = 1
        moving = team_max(shift) > tol
        barrier()
        if team_max(emptied) > 0:
            if lane == 0:
                refill(value, size, centre, edge, k)
            moving = True
            barrier()

    for j in range(lane, index(centres.shape[1]), LANES):
        centres[p, j] = centre[min(j, k - 1)]
    if lane == 0:
        report[FOUND, p] = min(size, k)
        report[STEPS, p] = steps
        report[CONVERGED, p] = index(not moving)
