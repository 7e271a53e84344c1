"""Reduce grey pixels, without loss, to a *table* of their distinct levels.

The tables of n images are four arrays. In the row of each image:

- `levels[i]` are the distinct values, ascending, for i below `n_levels`;
- `cum_counts[i]` is the number of pixels below level i, for i up to and including `n_levels`;
- `cum_sums[i]` is the sum of those pixels, times SUM_SCALE, plus a constant.

So the pixel count and the mean of any run of levels take two subtractions, however large the image is.

The *source* of a table is a histogram for each image, or its sorted pixels.
"""

from typing import Any

from ..definition import WARP, Constant, kernel
from ..language import LANES, Array, Number, Task, f64, i64, index, locate, team_scan, unsigned

SORTED: Any = Constant()  # bool: the source is sorted pixels, not histograms

SUM_SCALE = 2.0**-64  # multiplying by it is exact, and lets even the largest floats be summed
LEVEL_COUNT, PIXEL_COUNT, PIXEL_SUM = range(3)  # the columns of `part_totals`
SCAN_SEGMENTS, SCAN_SEGMENT_SUMS, ADD_SEGMENT_OFFSETS = range(3)  # the stages of `accumulate_sums`


def source_length(source: Array, n_valid: Array, p: Number) -> Number:
    if SORTED:
        return index(n_valid[p])
    else:
        return index(source.shape[1])


def source_entry(row: Array, i: Number, length: Number, min_level: Number) -> tuple[Number, Number]:
    """How many pixels entry i of one image's source stands for, and whether it is the last of a level."""
    if SORTED:
        return i64(1), i + 1 == length or row[unsigned(i)] != row[unsigned(min(i + 1, length - 1))]
    else:
        # Signed pixels were counted as if unsigned, so the negative levels are in the upper half of the bins.
        count = i64(row[unsigned((i + min_level) & (length - 1))])
        return count, count > 0


def levels_up_to(levels: Array, n_levels: Number, threshold: Number) -> Number:
    """How many of one image's levels are at most `threshold`, by binary search."""
    low = index(0)
    remaining = n_levels
    while remaining > 1:
        half = remaining >> 1
        low += half if levels[unsigned(low + half - 1)] <= threshold else 0
        remaining -= half
    return low + index(remaining > 0 and levels[unsigned(low)] <= threshold)


def mean_of_run(levels: Array, cum_counts: Array, cum_sums: Array, first: Number, last: Number) -> Number:
    """The mean of the pixels at levels `first` to `last` - 1. That of a single level is exactly the level."""
    mean = (
        (cum_sums[unsigned(last)] - cum_sums[unsigned(first)])
        / f64(cum_counts[unsigned(last)] - cum_counts[unsigned(first)])
        / f64(SUM_SCALE)
    )
    return min(max(mean, levels[unsigned(first)]), levels[unsigned(last - 1)])


@kernel(constants=("SORTED",), lanes=256)
def total_parts(
    task: Task, source: Array, min_level: int, part_size: int, n_valid: Array, part_totals: Array
) -> None:
    """Fill the (n, parts, 3) `part_totals` with what each part adds to the table. See `tabulate`."""
    p, part, lane = locate(task)
    length = source_length(source, n_valid, p)
    n_levels, n_pixels, total = i64(0), i64(0), i64(0)
    for i in range(part * part_size + lane, min(length, part * part_size + part_size), LANES):
        count, ends_level = source_entry(source[p], i, length, min_level)
        n_levels += i64(ends_level)
        n_pixels += count
        total += count * (i + min_level)
    # The total of a scan is an exact int64, where `team_sum` would round to float64.
    n_levels, n_pixels, total = team_scan(n_levels)[1], team_scan(n_pixels)[1], team_scan(total)[1]
    if lane == 0:
        part_totals[p, part, LEVEL_COUNT] = n_levels
        part_totals[p, part, PIXEL_COUNT] = n_pixels
        part_totals[p, part, PIXEL_SUM] = total


def total_before(part_totals: Array, part: Number, column: Number, lane: Number) -> Number:
    """The sum of a column of one image's `part_totals`, over the parts before `part`."""
    total = i64(0)
    for earlier in range(lane, part, LANES):
        total += part_totals[earlier, column]
    return team_scan(total)[1]


@kernel(constants=("SORTED",), lanes=256)
def tabulate(
    task: Task,
    source: Array,
    min_level: int,
    part_size: int,
    n_valid: Array,
    part_totals: Array,
    levels: Array,
    cum_counts: Array,
    cum_sums: Array,
    n_levels: Array,
) -> None:
    """Fill the tables. With several parts, `total_parts` must run first, to say where each one starts.

    `source` is histograms whose lowest level is `min_level`, or sorted pixels of which the first `n_valid`
    count. The `cum_sums` of a histogram are exact integers, and are written here. Those of sorted pixels
    are left to `accumulate_sums`.
    """
    p, part, lane = locate(task)
    row, level, cum_count, cum_sum = source[p], levels[p], cum_counts[p], cum_sums[p]
    length = source_length(source, n_valid, p)
    levels_done = total_before(part_totals[p], part, index(LEVEL_COUNT), lane)
    pixels_done = total_before(part_totals[p], part, index(PIXEL_COUNT), lane)
    sum_done = total_before(part_totals[p], part, index(PIXEL_SUM), lane)
    for start in range(part * part_size, min(length, part * part_size + part_size), LANES):
        i = min(start + lane, length - 1)
        count, ends_level = source_entry(row, i, length, min_level)
        ends_level = ends_level and start + lane < length
        levels_before, new_levels = team_scan(i64(ends_level))
        place = levels_done + levels_before
        if SORTED:
            if ends_level:
                level[unsigned(place)] = f64(row[unsigned(i)])
                cum_count[unsigned(place + 1)] = i64(i + 1)
        else:
            bin_sum = count * (i + min_level)
            pixels_before, new_pixels = team_scan(count)
            sum_before, new_sum = team_scan(bin_sum)
            if ends_level:
                level[unsigned(place)] = f64(i + min_level)
                cum_count[unsigned(place + 1)] = pixels_done + pixels_before + count
                cum_sum[unsigned(place + 1)] = f64(sum_done + sum_before + bin_sum) * f64(SUM_SCALE)
            pixels_done += new_pixels
            sum_done += new_sum
        levels_done += new_levels
    if lane == 0 and part == index(part_totals.shape[1]) - 1:
        n_levels[p] = levels_done
        cum_count[0] = i64(0)
        cum_sum[0] = f64(0)


@kernel()
def accumulate_sums(
    task: Task,
    levels: Array,
    cum_counts: Array,
    cum_sums: Array,
    n_levels: Array,
    segment_length: int,
    segment_sums: Array,
    stage: int,
) -> None:
    """Fill `cum_sums` from the rest of the table, by a prefix sum in three stages.

    The sums run outward from zero in both directions, so that a huge outlier, such as a fill value, comes
    last and adds no rounding error to the others. Each side is split into segments of `segment_length`
    levels, which makes the order of rounding the same on every device. `segment_sums` is (n, 2, segments).

    - SCAN_SEGMENTS takes the prefix sums within each segment. A part is WARP segments.
    - SCAN_SEGMENT_SUMS takes the prefix sums of `segment_sums`. There is one part.
    - ADD_SEGMENT_OFFSETS adds to each segment the sum of those before it. A part is one segment.
    """
    p, part, lane = locate(task)
    level, cum_count, cum_sum = levels[p], cum_counts[p], cum_sums[p]
    size, n_segments = index(n_levels[p]), index(segment_sums.shape[2])
    zero = levels_up_to(level, size, f64(0))  # the first positive level
    if stage == SCAN_SEGMENTS and part == 0 and lane == 0:
        cum_sum[zero] = f64(0)
    for side in range(2):
        direction, side_length = 2 * side - 1, zero if side == 0 else size - zero
        side_sums = segment_sums[p, side]
        if stage == SCAN_SEGMENTS:
            for segment in range(part * WARP + lane, min(n_segments, part * WARP + WARP), LANES):
                total = f64(0)
                first = segment * segment_length
                for step in range(first, min(side_length, first + segment_length)):
                    i = zero + step if direction > 0 else zero - 1 - step
                    total += (
                        level[unsigned(i)]
                        * f64(SUM_SCALE)
                        * f64((cum_count[unsigned(i + 1)] - cum_count[unsigned(i)]) * direction)
                    )
                    cum_sum[unsigned(zero + direction * (step + 1))] = total
                side_sums[segment] = total
        elif stage == SCAN_SEGMENT_SUMS:
            if lane == 0:
                for segment in range(1, (side_length + segment_length - 1) // segment_length):
                    side_sums[segment] += side_sums[segment - 1]
        elif part > 0:
            offset = side_sums[part - 1]
            last = min(side_length, part * segment_length + segment_length)
            for step in range(part * segment_length + lane, last, LANES):
                cum_sum[unsigned(zero + direction * (step + 1))] += offset
