"""The best K-means of a table of levels, by dynamic programming.

The best clusters are runs of levels, and the least error is the greatest sum of (total)^2 / count over them.
The start of the last run never moves back as more levels are taken in, so each of k layers is filled by
halving, in about size * log(size) steps.
"""

from ..definition import kernel
from ..language import LANES, Array, Number, Task, barrier, f64, i32, index, locate, team_max, unsigned
from .kmeans import FOUND
from .tables import levels_up_to, mean_of

TOGETHER = 64  # ends this far apart are few, with many starts each, so the team shares each end
WEIGHTS, MOMENTS, GAINS = 0, 1, 2  # rows of working memory; gains take two


def gain_of(weights: Array, moments: Array, first: Number, last: Number) -> Number:
    total = moments[unsigned(last)] - moments[unsigned(first)]
    return total * total / (weights[unsigned(last)] - weights[unsigned(first)])


def best_start(
    weights: Array, moments: Array, gains: Array, end: Number, low: Number, high: Number, step: Number
) -> tuple[Number, Number]:
    best = f64(-1)
    where = low
    for start in range(low, high + 1, step):
        gain = gains[unsigned(start)] + gain_of(weights, moments, start, end)
        where = start if gain > best else where
        best = gain if gain > best else best
    return best, where


@kernel()
def partition(
    task: Task, counts: Array, totals: Array, sizes: Array, work: Array, starts: Array, errors: Array
) -> None:
    """`starts[c, i]` is where the last of c + 1 runs over i levels starts. `errors[c]` is theirs over all."""
    p, _, lane = locate(task)
    size = index(sizes[p])
    count, total, weights, moments = counts[p], totals[p], work[p, WEIGHTS], work[p, MOMENTS]
    k = min(index(starts.shape[1]), size)
    if size == 0:
        return
    mean = (total[size] - total[0]) / f64(count[size])  # taken off, to keep the squares small
    for i in range(lane, size + 1, LANES):
        weights[unsigned(i)] = f64(count[unsigned(i)])
        moments[unsigned(i)] = total[unsigned(i)] - mean * f64(count[unsigned(i)])
    barrier()
    for i in range(lane + 1, size + 1, LANES):
        work[p, GAINS, unsigned(i)] = gain_of(weights, moments, index(0), i)
        starts[p, 0, unsigned(i)] = i32(0)
    barrier()
    most = f64(0)
    if lane == 0:
        for i in range(size):
            most += gain_of(weights, moments, i, i + 1)
        errors[p, 0] = most - work[p, GAINS, size]

    for c in range(1, k):
        before, gains, start = work[p, GAINS + (c - 1) % 2], work[p, GAINS + c % 2], starts[p, c]
        ends = size - c
        stride = index(1)
        while 2 * stride <= ends:
            stride *= 2
        while stride > 0:
            together = stride >= TOGETHER
            for t in range(
                stride * (1 if together else 1 + 2 * lane), ends + 1, 2 * stride * (1 if together else LANES)
            ):
                low = index(start[unsigned(c + t - stride)]) if t > stride else c
                high = (
                    min(index(start[unsigned(c + t + stride)]), c + t - 1)
                    if t + stride <= ends
                    else c + t - 1
                )
                low = min(low, high)
                best, where = best_start(
                    weights,
                    moments,
                    before,
                    c + t,
                    low + (lane if together else 0),
                    high,
                    LANES if together else 1,
                )
                if together:
                    overall = team_max(best)
                    where = -team_max(-where if best == overall else -high)
                    best = overall
                if lane == 0 or not together:
                    gains[unsigned(c + t)] = best
                    start[unsigned(c + t)] = i32(where)
            barrier()
            stride >>= 1
        if lane == 0:
            errors[p, c] = most - gains[size]
        barrier()


@kernel()
def trace(
    task: Task,
    values: Array,
    counts: Array,
    totals: Array,
    sizes: Array,
    starts: Array,
    report: Array,
    centres: Array,
) -> None:
    """The means of the best `report[FOUND]` runs."""
    p, _, lane = locate(task)
    last = index(sizes[p])
    k = min(index(report[FOUND, p]), last)
    for back in range(k * index(lane == 0)):
        first = index(starts[p, k - 1 - back, last])
        centres[p, k - 1 - back] = mean_of(values[p], counts[p], totals[p], first, last)
        last = first


@kernel()
def coarsen(
    task: Task,
    values: Array,
    counts: Array,
    totals: Array,
    sizes: Array,
    few: Array,
    few_counts: Array,
    few_totals: Array,
    few_sizes: Array,
) -> None:
    """A shorter table, of the means of equal stretches of the range."""
    p, _, lane = locate(task)
    if lane == 0:
        value, size, most = values[p], index(sizes[p]), index(few.shape[1])
        kept, first = index(0), index(0)
        few_counts[p, 0] = counts[p, 0]
        few_totals[p, 0] = totals[p, 0]
        for stretch in range(min(most, size)):
            last = stretch + 1
            if size > most:
                share = f64(stretch + 1) / f64(most)
                last = levels_up_to(value, size, value[0] * (f64(1) - share) + value[size - 1] * share)
            if last > first:
                few[p, kept] = mean_of(value, counts[p], totals[p], first, last)
                kept += 1
                few_counts[p, kept] = counts[p, last]
                few_totals[p, kept] = totals[p, last]
                first = last
        few_sizes[p] = kept
