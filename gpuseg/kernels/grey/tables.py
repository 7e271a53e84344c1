"""Reduce grey pixels, exactly, to a table of their distinct levels.

For each image: `values[i]` ascending, for i below `sizes`; `counts[i]`, the pixels below level i; and
`totals[i]`, their sum up to a constant. Any run of levels then has its weight and mean in two subtractions.
"""

from ..definition import WARP, kernel
from ..language import LANES, Array, Number, Task, f64, i64, index, locate, team_scan, unsigned

SORTED = False  # the source is sorted pixels, not a histogram
SHRINK = 2.0**-64  # totals are scaled by it, exactly, so that the largest floats can be summed
LEVELS, PIXELS, TOTAL = range(3)  # columns of `shares`, which sum up each part of a source
RUN, CHAIN, SHIFT = range(3)  # stages of `total_up`


def length_of(source: Array, lengths: Array, p: Number) -> Number:
    if SORTED:
        return index(lengths[p])
    else:
        return index(source.shape[1])


def entry(row: Array, i: Number, size: Number, lowest: Number) -> tuple[Number, Number]:
    """The pixels at place i of the source, and whether a level ends there."""
    if SORTED:
        return i64(1), i + 1 == size or row[unsigned(i)] != row[unsigned(min(i + 1, size - 1))]
    else:
        # Signed pixels were counted by their bits, so their negative half comes second.
        pixels = i64(row[unsigned((i + lowest) & (size - 1))])
        return pixels, pixels > 0


def levels_up_to(values: Array, size: Number, cut: Number) -> Number:
    """How many of the first `size` ascending values are at most `cut`."""
    low = index(0)
    while size > 1:
        half = size >> 1
        low += half if values[unsigned(low + half - 1)] <= cut else 0
        size -= half
    return low + index(size > 0 and values[unsigned(low)] <= cut)


@kernel(lanes=256)
def sum_up(task: Task, source: Array, lowest: int, span: int, lengths: Array, shares: Array) -> None:
    """What each part adds to the table, so that `tabulate` knows where the next one starts."""
    p, part, lane = locate(task)
    size = length_of(source, lengths, p)
    levels, pixels, total = i64(0), i64(0), i64(0)
    for i in range(part * span + lane, min(size, part * span + span), LANES):
        weight, ends = entry(source[p], i, size, lowest)
        levels += i64(ends)
        pixels += weight
        total += weight * (i + lowest)
    levels, pixels, total = team_scan(levels)[1], team_scan(pixels)[1], team_scan(total)[1]
    if lane == 0:
        shares[p, part, LEVELS], shares[p, part, PIXELS], shares[p, part, TOTAL] = levels, pixels, total


def before_part(shares: Array, part: Number, column: Number, lane: Number) -> Number:
    total = i64(0)
    for earlier in range(lane, part, LANES):
        total += shares[earlier, column]
    return team_scan(total)[1]


@kernel(lanes=256)
def tabulate(
    task: Task,
    source: Array,
    lowest: int,
    span: int,
    lengths: Array,
    shares: Array,
    values: Array,
    counts: Array,
    totals: Array,
    sizes: Array,
) -> None:
    """`source` is histograms whose first level is `lowest`, or sorted pixels of which `lengths` are valid.

    The totals of a histogram are sums of integers, and are written here. The others need `total_up`.
    """
    p, part, lane = locate(task)
    row, value, count, running = source[p], values[p], counts[p], totals[p]
    size = length_of(source, lengths, p)
    levels = before_part(shares[p], part, index(LEVELS), lane)
    pixels = before_part(shares[p], part, index(PIXELS), lane)
    total = before_part(shares[p], part, index(TOTAL), lane)
    for start in range(part * span, min(size, part * span + span), LANES):
        i = min(start + lane, size - 1)
        weight, ends = entry(row, i, size, lowest)
        ends = ends and start + lane < size
        earlier, more = team_scan(i64(ends))
        if SORTED:
            if ends:
                value[unsigned(levels + earlier)] = f64(row[unsigned(i)])
                count[unsigned(levels + earlier + 1)] = i64(i + 1)
        else:
            moment = weight * (i + lowest)
            pixels_before, more_pixels = team_scan(weight)
            total_before, more_total = team_scan(moment)
            if ends:
                value[unsigned(levels + earlier)] = f64(i + lowest)
                count[unsigned(levels + earlier + 1)] = pixels + pixels_before + weight
                running[unsigned(levels + earlier + 1)] = f64(total + total_before + moment) * f64(SHRINK)
            pixels += more_pixels
            total += more_total
        levels += more
    if lane == 0 and part == index(shares.shape[1]) - 1:
        sizes[p] = levels
        count[0] = i64(0)
        running[0] = f64(0)


@kernel()
def total_up(
    task: Task,
    values: Array,
    counts: Array,
    totals: Array,
    sizes: Array,
    length: int,
    ends: Array,
    stage: int,
) -> None:
    """Running totals, outward from the first level that is not negative, in segments of `length` levels.

    So a vast outlier, such as a fill value, never rounds the others' totals, and the order of rounding is the
    same on every device. RUN sums up within each segment, WARP of them to a part; CHAIN sums up their
    (n, 2, segments) `ends`, in one part; and SHIFT adds those to each segment, one to a part.
    """
    p, part, lane = locate(task)
    value, count, running = values[p], counts[p], totals[p]
    size, segments = index(sizes[p]), index(ends.shape[2])
    zero = levels_up_to(value, size, f64(0))
    if stage == RUN and part == 0 and lane == 0:
        running[zero] = f64(0)
    for side in range(2):
        way, steps, end = 2 * side - 1, zero if side == 0 else size - zero, ends[p, side]
        if stage == RUN:
            for segment in range(part * WARP + lane, min(segments, part * WARP + WARP), LANES):
                total = f64(0)
                for step in range(segment * length, min(steps, segment * length + length)):
                    i = zero + step if way > 0 else zero - 1 - step
                    total += (
                        value[unsigned(i)]
                        * f64(SHRINK)
                        * f64((count[unsigned(i + 1)] - count[unsigned(i)]) * way)
                    )
                    running[unsigned(zero + way * (step + 1))] = total
                end[segment] = total
        elif stage == CHAIN:
            if lane == 0:
                for segment in range(1, (steps + length - 1) // length):
                    end[segment] += end[segment - 1]
        elif part > 0:
            offset = end[part - 1]
            for step in range(part * length + lane, min(steps, part * length + length), LANES):
                running[unsigned(zero + way * (step + 1))] += offset


def mean_of(values: Array, counts: Array, totals: Array, first: Number, last: Number) -> Number:
    """The mean of the pixels at levels `first` to `last` - 1; of one level, exactly that level."""
    mean = (
        (totals[unsigned(last)] - totals[unsigned(first)])
        / f64(counts[unsigned(last)] - counts[unsigned(first)])
        / f64(SHRINK)
    )
    return min(max(mean, values[unsigned(first)]), values[unsigned(last - 1)])
