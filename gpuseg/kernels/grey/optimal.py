"""The K-means clusters with the least error of all, for the tables of levels that `tables.py` defines.

In one dimension the best clusters are runs of levels, so dynamic programming finds them (Wang and Song,
2011). A run's *gain* is the square of its pixels' sum, divided by their number, and the error is least where
the total gain is greatest.

Layer c of the programme holds the best way to split the first i levels into c + 1 runs, for every i. As i
grows, the start of the last run never moves back. So a layer is filled by divide and conquer (Wu, 1991), in
about L log L steps for L levels.
"""

from ..definition import kernel
from ..fit_report import N_CLUSTERS
from ..language import LANES, Array, Number, Task, barrier, f64, i32, index, locate, team_max, unsigned
from .tables import levels_up_to, mean_of_run

# At a stride of at least this many levels there are few ends, each with many possible starts, so the whole
# team searches for each. At a smaller stride, each lane takes ends of its own.
MIN_SHARED_STRIDE = 64

# The rows of the working memory.
WEIGHTS = 0  # the cumulative pixel counts, as floats
MOMENTS = 1  # the cumulative sums of the pixels' offsets from their mean
EVEN_GAINS, ODD_GAINS = 2, 3  # the best total gains of the latest even layer, and of the latest odd one
WORK_ROWS = 4


def run_gain(weights: Array, moments: Array, first: Number, last: Number) -> Number:
    """The gain of the run of levels from `first` to `last` - 1."""
    total = moments[unsigned(last)] - moments[unsigned(first)]
    return total * total / (weights[unsigned(last)] - weights[unsigned(first)])


def best_start(
    weights: Array, moments: Array, gains: Array, end: Number, low: Number, high: Number, step: Number
) -> tuple[Number, Number]:
    """The best total gain of the first `end` levels, and where their last run then starts.

    It tries every `step`-th start from `low` to `high`. `gains` are those of the previous layer.
    """
    best = f64(-1)
    position = low
    for start in range(low, high + 1, step):
        gain = gains[unsigned(start)] + run_gain(weights, moments, start, end)
        position = start if gain > best else position
        best = gain if gain > best else best
    return best, position


@kernel()
def partition_levels(
    task: Task, cum_counts: Array, cum_sums: Array, n_levels: Array, work: Array, starts: Array, errors: Array
) -> None:
    """Find the best partitions of each table into 1 to k runs.

    work : (n, WORK_ROWS, levels + 1).
    starts : (n, k, levels + 1). `starts[p, c, i]` is where the last of c + 1 runs over i levels starts.
    errors : (n, k). `errors[p, c]` is the least squared error of c + 1 runs, in the units of `cum_sums`.
    """
    p, _, lane = locate(task)
    size = index(n_levels[p])
    cum_count, cum_sum, weights, moments = cum_counts[p], cum_sums[p], work[p, WEIGHTS], work[p, MOMENTS]
    k = min(index(starts.shape[1]), size)
    if size == 0:
        return
    mean = (cum_sum[size] - cum_sum[0]) / f64(cum_count[size])  # subtracted, to keep the squares small
    for i in range(lane, size + 1, LANES):
        weights[unsigned(i)] = f64(cum_count[unsigned(i)])
        moments[unsigned(i)] = cum_sum[unsigned(i)] - mean * f64(cum_count[unsigned(i)])
    barrier()
    for i in range(lane + 1, size + 1, LANES):
        work[p, EVEN_GAINS, unsigned(i)] = run_gain(weights, moments, index(0), i)
        starts[p, 0, unsigned(i)] = i32(0)
    barrier()
    max_gain = f64(0)  # with a run for each level, which has no error
    if lane == 0:
        for i in range(size):
            max_gain += run_gain(weights, moments, i, i + 1)
        errors[p, 0] = max_gain - work[p, EVEN_GAINS, size]

    for c in range(1, k):
        previous_gains = work[p, EVEN_GAINS if c % 2 == 1 else ODD_GAINS]
        gains = work[p, ODD_GAINS if c % 2 == 1 else EVEN_GAINS]
        start = starts[p, c]
        n_ends = size - c  # the last run ends at c + t, for t from 1 to n_ends
        stride = index(1)
        while 2 * stride <= n_ends:
            stride *= 2
        # Each round solves the odd multiples of the stride. The starts of their two neighbours are known from
        # earlier rounds, and bound the search.
        while stride > 0:
            is_shared = stride >= MIN_SHARED_STRIDE
            first_t = stride * (1 if is_shared else 1 + 2 * lane)
            for t in range(first_t, n_ends + 1, 2 * stride * (1 if is_shared else LANES)):
                end = c + t
                low = index(start[unsigned(end - stride)]) if t > stride else c
                high = min(index(start[unsigned(end + stride)]), end - 1) if t + stride <= n_ends else end - 1
                low = min(low, high) + (lane if is_shared else 0)
                step = LANES if is_shared else 1
                best, position = best_start(weights, moments, previous_gains, end, low, high, step)
                if is_shared:  # take the team's best, and of equals the first
                    team_best = team_max(best)
                    position = -team_max(-position if best == team_best else -high)
                    best = team_best
                if lane == 0 or not is_shared:
                    gains[unsigned(end)] = best
                    start[unsigned(end)] = i32(position)
            barrier()
            stride >>= 1
        if lane == 0:
            errors[p, c] = max_gain - gains[size]
        barrier()


@kernel()
def backtrack_centres(
    task: Task,
    levels: Array,
    cum_counts: Array,
    cum_sums: Array,
    n_levels: Array,
    starts: Array,
    report: Array,
    centres: Array,
) -> None:
    """Fill (n, k) `centres` with the means of the best `report[N_CLUSTERS]` runs, given their `starts`."""
    p, _, lane = locate(task)
    last = index(n_levels[p])
    k = min(index(report[N_CLUSTERS, p]), last)
    for back in range(k * index(lane == 0)):
        first = index(starts[p, k - 1 - back, last])
        centres[p, k - 1 - back] = mean_of_run(levels[p], cum_counts[p], cum_sums[p], first, last)
        last = first


@kernel()
def coarsen_table(
    task: Task,
    levels: Array,
    cum_counts: Array,
    cum_sums: Array,
    n_levels: Array,
    coarse_levels: Array,
    coarse_cum_counts: Array,
    coarse_cum_sums: Array,
    n_coarse_levels: Array,
) -> None:
    """Fill a shorter table. The range is split into equal bins, and each that has pixels gives their mean.

    A table that already fits is copied.
    """
    p, _, lane = locate(task)
    if lane == 0:
        level, size, n_bins = levels[p], index(n_levels[p]), index(coarse_levels.shape[1])
        n_kept, first = index(0), index(0)
        coarse_cum_counts[p, 0] = cum_counts[p, 0]
        coarse_cum_sums[p, 0] = cum_sums[p, 0]
        for b in range(min(n_bins, size)):
            last = b + 1
            if size > n_bins:
                fraction = f64(b + 1) / f64(n_bins)
                last = levels_up_to(level, size, level[0] * (f64(1) - fraction) + level[size - 1] * fraction)
            if last > first:
                coarse_levels[p, n_kept] = mean_of_run(level, cum_counts[p], cum_sums[p], first, last)
                n_kept += 1
                coarse_cum_counts[p, n_kept] = cum_counts[p, last]
                coarse_cum_sums[p, n_kept] = cum_sums[p, last]
                first = last
        n_coarse_levels[p] = n_kept
