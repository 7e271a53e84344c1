"""Two-means of 8-bit pixels without a histogram.

On the CPU a vectorised pass over the pixels costs a fifteenth of a histogram, and about seven passes are
needed. The iterations are exactly those of `kernels.grey.kmeans.lloyd`, so the results have the same bits.
"""

from ...kernels.definition import kernel
from ...kernels.fit_report import HAS_CONVERGED, N_CLUSTERS, N_ITER
from ...kernels.grey.labelling import threshold_between
from ...kernels.grey.missed_classes import NEEDS_TABLE, OUTLIER_RARITY
from ...kernels.language import Array, Number, Task, f64, locate, scratch, u8, u16, unsigned

MAX_PIXELS = 1 << 21  # a larger image does not stay in cache between passes
# Pixels are summed in blocks of this shape. A column's count then fits in 8 bits and its sum in 16, so a
# vector register holds many columns.
BLOCK_COLUMNS, BLOCK_ROWS = 128, 255


def count_and_sum_above(pixels: Array, threshold: Number) -> tuple[Number, Number]:
    """The number and the sum of one image's pixels above `threshold`."""
    counts, sums = scratch(u8, BLOCK_COLUMNS), scratch(u16, BLOCK_COLUMNS)
    count, total, n_rows = 0, 0, pixels.shape[0] // BLOCK_COLUMNS
    for first in range(0, n_rows, BLOCK_ROWS):
        for t in range(BLOCK_COLUMNS):
            counts[t], sums[t] = 0, 0
        for row in range(first, min(first + BLOCK_ROWS, n_rows)):
            for t in range(BLOCK_COLUMNS):
                value = pixels[unsigned(row * BLOCK_COLUMNS + t)]
                counts[t] += u8(value > threshold)
                sums[t] += u16(max(value, threshold))
        for t in range(BLOCK_COLUMNS):
            count += counts[t]
            total += sums[t]
    for i in range(n_rows * BLOCK_COLUMNS, pixels.shape[0]):
        count += pixels[i] > threshold
        total += max(pixels[i], threshold)
    # To avoid a branch, each of the other pixels was added as the threshold itself.
    return count, total - (pixels.shape[0] - count) * threshold


def min_and_max(pixels: Array) -> tuple[Number, Number]:
    low, high = u8(255), u8(0)
    for i in range(pixels.shape[0]):
        low, high = min(low, pixels[i]), max(high, pixels[i])
    return f64(low), f64(high)


@kernel()
def two_means_of_bytes(task: Task, pixels: Array, from_mean: bool, centres: Array, report: Array) -> None:
    """Fit each of (n, size) images until it converges, and fill the (n, 2) `centres` and the `report`.

    The centres start at the image's mean if `from_mean`, and otherwise equally spaced over its range.
    """
    p, _, _ = locate(task)
    row, size = pixels[p], pixels.shape[1]
    sum_of_all = count_and_sum_above(row, u8(0))[1]
    low = high = sum_of_all / size
    if not from_mean:
        darkest, lightest = min_and_max(row)
        low, high = darkest + (lightest - darkest) * 0.25, darkest + (lightest - darkest) * 0.75
    n_iter, threshold, count = 1, -1, 1  # `n_iter` includes the last iteration, in which nothing moves
    while count > 0 and int(threshold_between(low, high)) != threshold:
        threshold = int(threshold_between(low, high))
        count, total = count_and_sum_above(row, u8(threshold))
        previous = low, high
        if count > 0:
            low, high = (sum_of_all - total) / (size - count), total / count
        n_iter += (low, high) != previous
    if low == int(low) and high == int(high) and (low, high) == min_and_max(row):
        n_iter = 1  # which is what `lloyd` reports for an image of one or two levels
    centres[p, 0], centres[p, 1] = low, high
    report[N_CLUSTERS, p], report[N_ITER, p], report[HAS_CONVERGED, p] = 1 + (count > 0), n_iter, 1
    if not from_mean and 0 < OUTLIER_RARITY * min(count, size - count) < size:
        report[HAS_CONVERGED, p] = NEEDS_TABLE
