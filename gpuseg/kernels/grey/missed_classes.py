"""Find a cluster of grey levels that holds two separate classes, and a centre that can be spared for one.

Lloyd's iteration cannot move a centre across a valley. So from equally spaced centres it may end with two on
one class, or one on a hot pixel, while two classes share another. Moving a centre is a split-and-merge step.
Its test is gpuseg's own, and is strict enough to leave the fit of a smooth histogram as it is.

Cluster j is the levels from `edges[j]` to `edges[j + 1]` - 1. Errors are in units of the image's range, so
that no square overflows.
"""

from ..language import Array, Number, f64, index
from .tables import levels_up_to, mean_of_run

MIN_GAIN = 2  # A split must save this many times the error that dropping a centre adds.
VALLEY_REACH = 1 / 16  # of the distance between two classes, on each side of the cut between them
VALLEY_DEPTH = 16  # The smaller class has over this many times the pixels that are so near the cut.
N_CUTS = 16  # that are tried in each of two ranges
# One of only two centres is moved only if under one pixel in so many is its own. A fit that makes no table
# can tell that much, and then reports NEEDS_TABLE in place of whether it has converged.
OUTLIER_RARITY = 1000
NEEDS_TABLE = -1


def squared_distance(low: Number, high: Number, half_range: Number) -> Number:
    distance = (high * f64(0.5) - low * f64(0.5)) / half_range
    return distance * distance


def cost_of_dropping(
    cum_counts: Array, centres: Array, edges: Array, k: Number, j: Number, half_range: Number
) -> Number:
    """The most that the error rises if the pixels of cluster j go to the nearest other centre."""
    below = squared_distance(centres[j - 1], centres[j], half_range) if j > 0 else f64(1)
    above = squared_distance(centres[j], centres[j + 1], half_range) if j < k - 1 else f64(1)
    return f64(cum_counts[edges[j + 1]] - cum_counts[edges[j]]) * min(below, above)


def best_valley(
    levels: Array,
    cum_counts: Array,
    cum_sums: Array,
    first: Number,
    last: Number,
    half_range: Number,
    least_gain: Number,
) -> tuple[Number, Number]:
    """The error that is saved by the best cut of a run at a valley, and the first level above that cut.

    The cut is 0 if none saves more than `least_gain`.
    """
    best_gain, best_cut = least_gain, index(0)
    count = f64(cum_counts[last] - cum_counts[first])
    if count * squared_distance(levels[first], levels[last - 1], half_range) <= f64(4) * least_gain:
        return best_gain, best_cut
    mean = mean_of_run(levels, cum_counts, cum_sums, first, last)
    middle = min(levels_up_to(levels, last, mean), last - 1)
    for step in range(2 * N_CUTS):
        low, high = levels[first], levels[last - 1]
        if step >= N_CUTS:  # An outlier stretches the whole range, but hardly moves the means of its halves.
            low = mean_of_run(levels, cum_counts, cum_sums, first, middle)
            high = mean_of_run(levels, cum_counts, cum_sums, middle, last)
        share = (f64(step % N_CUTS) + f64(0.5)) / f64(N_CUTS)
        threshold = low * (f64(1) - share) + high * share
        cut = min(max(levels_up_to(levels, last, threshold), first + 1), last - 1)
        below = f64(cum_counts[cut] - cum_counts[first])
        low = mean_of_run(levels, cum_counts, cum_sums, first, cut)
        high = mean_of_run(levels, cum_counts, cum_sums, cut, last)
        gain = below * (count - below) / count * squared_distance(low, high, half_range)
        if gain > best_gain:
            reach = high * f64(VALLEY_REACH) - low * f64(VALLEY_REACH)
            # The two levels beside the cut always count, since the gap between any two levels is empty.
            start = min(levels_up_to(levels, last, threshold - reach), cut - 1)
            end = max(levels_up_to(levels, last, threshold + reach), cut + 1)
            if f64(VALLEY_DEPTH) * f64(cum_counts[end] - cum_counts[start]) < min(below, count - below):
                best_gain, best_cut = gain, cut
    return best_gain, best_cut


def move_spare_centre(
    levels: Array, cum_counts: Array, cum_sums: Array, centres: Array, edges: Array, k: Number
) -> Number:
    """Give a missed class the centre that is needed least. Returns 1 if there was one, and otherwise 0."""
    half_range = levels[edges[k] - 1] * f64(0.5) - levels[0] * f64(0.5)
    if half_range <= f64(0):  # Halving the smallest floats rounds them.
        return index(0)
    best_gain, best_cut, split, spare = f64(0), index(0), index(0), index(0)
    for i in range(k):
        least_cost, cheapest = f64(cum_counts[edges[k]]), index(0)
        for j in range(k):
            is_rare = OUTLIER_RARITY * f64(cum_counts[edges[j + 1]] - cum_counts[edges[j]]) < f64(
                cum_counts[edges[k]]
            )
            cost = cost_of_dropping(cum_counts, centres, edges, k, j, half_range)
            if j != i and cost < least_cost and (k > 2 or is_rare):
                least_cost, cheapest = cost, index(j)
        least_gain = max(best_gain, f64(MIN_GAIN) * least_cost)
        gain, cut = best_valley(levels, cum_counts, cum_sums, edges[i], edges[i + 1], half_range, least_gain)
        if cut > 0:
            best_gain, best_cut, split, spare = gain, cut, index(i), cheapest
    if best_cut == 0:
        return index(0)
    # The centres between the two shift by one place, which keeps all of them in ascending order.
    for j in range(spare, split):
        centres[j] = centres[j + 1]
    for shifted in range(spare - split):
        centres[spare - shifted] = centres[spare - shifted - 1]
    place = split - index(spare < split)
    centres[place] = mean_of_run(levels, cum_counts, cum_sums, edges[split], best_cut)
    centres[place + 1] = mean_of_run(levels, cum_counts, cum_sums, best_cut, edges[split + 1])
    return index(1)
