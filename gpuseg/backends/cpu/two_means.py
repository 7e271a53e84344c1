"""Two-means of bytes without a histogram: a SIMD pass costs a fifteenth of one, and about seven are needed.

It takes the very steps of `rules.grey_kmeans.lloyd`, and so gives the same bits.
"""

from ...kernels.definition import kernel
from ...kernels.grey.kmeans import CONVERGED, FOUND, STEPS
from ...kernels.grey.labelling import threshold_between
from ...kernels.language import Array, Number, Task, f64, locate, scratch, u8, u16, unsigned

MOST_PIXELS = 1 << 21  # a larger image does not stay in cache between passes
COLUMNS, ROWS = 128, 255  # a column's count fits 8 bits and its sum 16, so many fit in a register


def above(row: Array, cut: Number) -> tuple[Number, Number]:
    """The number and the sum of the pixels above `cut`."""
    counts, sums = scratch(u8, COLUMNS), scratch(u16, COLUMNS)
    count, total, rows = 0, 0, row.shape[0] // COLUMNS
    for first in range(0, rows, ROWS):
        for t in range(COLUMNS):
            counts[t], sums[t] = 0, 0
        for line in range(first, min(first + ROWS, rows)):
            for t in range(COLUMNS):
                value = row[unsigned(line * COLUMNS + t)]
                counts[t] += u8(value > cut)
                sums[t] += u16(max(value, cut))
        for t in range(COLUMNS):
            count += counts[t]
            total += sums[t]
    for i in range(rows * COLUMNS, row.shape[0]):
        count += row[i] > cut
        total += max(row[i], cut)
    return count, total - (row.shape[0] - count) * cut


def ends(row: Array) -> tuple[Number, Number]:
    low, high = u8(255), u8(0)
    for i in range(row.shape[0]):
        low, high = min(low, row[i]), max(high, row[i])
    return f64(low), f64(high)


@kernel()
def settle(task: Task, pixels: Array, from_mean: bool, centres: Array, report: Array) -> None:
    p, _, _ = locate(task)
    row, size = pixels[p], pixels.shape[1]
    everything = above(row, u8(0))[1]
    low = high = everything / size
    if not from_mean:
        least, most = ends(row)
        low, high = least + (most - least) * 0.25, least + (most - least) * 0.75
    steps, last_cut, count = 1, -1, 1
    while count > 0 and int(threshold_between(low, high)) != last_cut:
        last_cut = int(threshold_between(low, high))
        count, total = above(row, u8(last_cut))
        before = low, high
        if count > 0:
            low, high = (everything - total) / (size - count), total / count
        steps += (low, high) != before
    if low == int(low) and high == int(high) and (low, high) == ends(row):
        steps = 1  # one or two levels, which need no search
    centres[p, 0], centres[p, 1] = low, high
    report[FOUND, p], report[STEPS, p], report[CONVERGED, p] = 1 + (count > 0), steps, 1
