"""Reduce grey pixels, exactly, to a table of their distinct levels.

For each image: `values[i]` ascending, for i below `sizes`; `counts[i]`, the pixels below level i; and
`totals[i]`, their sum up to a constant. Any run of levels then has its weight and mean in two subtractions.
"""

from .team import LANES, Array, Number, Task, at, f64, i64, index, place, scratch, sync, vectorize

SORTED = False  # the source is sorted pixels, not a histogram
SHRINK = 2.0**-64  # totals are scaled by it, exactly, so that the largest floats can be summed
SEGMENTS = 256  # the same on every device, and so is the order in which totals are rounded


def entry(row: Array, i: Number, size: Number, lowest: Number) -> tuple[Number, Number]:
    """The pixels at place i of the source, and whether a level ends there."""
    if SORTED:
        return i64(1), i + 1 == size or f64(row[at(i)]) != f64(row[at(min(i + 1, size - 1))])
    else:
        # Signed pixels were counted by their bits, so their negative half comes second.
        pixels = i64(row[at((i + lowest) & (size - 1))])
        return pixels, pixels > 0


def level_at(row: Array, i: Number, lowest: Number) -> Number:
    if SORTED:
        return f64(row[at(i)])
    else:
        return f64(i + lowest)


def add_outward(
    values: Array, counts: Array, totals: Array, zero: Number, size: Number, way: Number, lane: Number
) -> None:
    """Running totals of `size` levels away from `zero`, the first level that is not negative.

    Summing outward means that a vast outlier, such as a fill value, never rounds the others' totals.
    """
    offsets = scratch(f64, SEGMENTS)
    length = max(256, (size + SEGMENTS - 1) // SEGMENTS)
    segments = (size + length - 1) // length
    for segment in range(lane, segments, LANES):
        total = f64(0)
        for step in range(segment * length, min(size, segment * length + length)):
            i = zero + step if way > 0 else zero - 1 - step
            total += values[at(i)] * f64(SHRINK) * f64((counts[at(i + 1)] - counts[at(i)]) * way)
            totals[at(zero + way * (step + 1))] = total
        offsets[segment] = total
    sync()
    offset = f64(0)
    for segment in range(1, segments):
        offset += offsets[segment - 1]
        for step in range(segment * length + lane, min(size, segment * length + length), LANES):
            totals[at(zero + way * (step + 1))] += offset
    sync()


def levels_up_to(values: Array, size: Number, cut: Number) -> Number:
    """How many of the first `size` ascending values are at most `cut`."""
    low = index(0)
    while size > 1:
        half = size >> 1
        low += half if values[at(low + half - 1)] <= cut else 0
        size -= half
    return low + index(size > 0 and values[at(low)] <= cut)


@vectorize(lanes=256)
def tabulate(
    task: Task, source: Array, lowest: int, values: Array, counts: Array, totals: Array, sizes: Array
) -> None:
    """`source` is histograms whose first level is `lowest`, or sorted pixels of which `sizes` are valid."""
    p, _, lane = place(task)
    levels_in = scratch(index, LANES)
    pixels_in = scratch(i64, LANES)
    row = source[p]
    size = index(source.shape[1])
    if SORTED:
        size = index(sizes[p])
    length = (size + LANES - 1) // LANES
    first = min(size, lane * length)
    last = min(size, first + length)

    levels = index(0)
    pixels = i64(0)
    if LANES > 1:  # each lane has to know where its stretch of the table starts
        for i in range(first, last):
            weight, ends = entry(row, i, size, lowest)
            levels += index(ends)
            pixels += weight
        levels_in[lane] = levels
        pixels_in[lane] = pixels
        sync()
        levels = index(0)
        pixels = i64(0)
        for i in range(lane):
            levels += levels_in[i]
            pixels += pixels_in[i]

    value = values[p]
    count = counts[p]
    for i in range(first, last):
        weight, ends = entry(row, i, size, lowest)
        pixels += weight
        if ends:
            value[at(levels)] = level_at(row, i, lowest)
            levels += 1
            count[at(levels)] = pixels
    if lane == LANES - 1:
        sizes[p] = levels
        count[0] = i64(0)
    sync()
    add_totals(value, count, totals[p], index(sizes[p]), lane)


def add_totals(values: Array, counts: Array, totals: Array, size: Number, lane: Number) -> None:
    zero = levels_up_to(values, size, f64(0))
    if lane == 0:
        totals[zero] = f64(0)
    for side in range(2):
        add_outward(values, counts, totals, zero, zero if side == 0 else size - zero, 2 * side - 1, lane)


@vectorize(lanes=256)
def total_up(task: Task, values: Array, counts: Array, totals: Array, sizes: Array) -> None:
    """Complete a table whose values and counts were made elsewhere."""
    p, _, lane = place(task)
    add_totals(values[p], counts[p], totals[p], index(sizes[p]), lane)


def mean_of(values: Array, counts: Array, totals: Array, first: Number, last: Number) -> Number:
    """The mean of the pixels at levels `first` to `last` - 1; of one level, exactly that level."""
    mean = (totals[at(last)] - totals[at(first)]) / f64(counts[at(last)] - counts[at(first)]) / f64(SHRINK)
    return min(max(mean, values[at(first)]), values[at(last - 1)])
