"""One iteration of two-means, directly on float pixels. So few are needed that sorting would cost more."""

from ..constants import MASKED, real
from ..definition import kernel
from ..floats import COMPENSATED, compensated_add, compensated_total, round_down_to_f32
from ..language import LANES, PART_SIZE, Array, Task, f64, index, locate, team_sum, unsigned

MAX_THRESHOLD = 1e300  # an image whose threshold is above this is skipped
SUM_BELOW, SUM_ABOVE, COUNT_ABOVE = range(3)  # the columns of `sums`


@kernel(constants=("MASKED", "real", "COMPENSATED"), lanes=128, fastmath=True)
def sum_both_sides(task: Task, pixels: Array, valid: Array, thresholds: Array, sums: Array) -> None:
    """Sum the (n, size) pixels on each side of the (n,) thresholds, into (n, parts, 3) `sums`.

    A pixel on the threshold counts as below it. `valid` is read only if MASKED.
    """
    p, part, lane = locate(task)
    row, is_valid = pixels[p], valid[p]
    if thresholds[p] > f64(MAX_THRESHOLD):
        return
    threshold = real(thresholds[p])
    if COMPENSATED:  # `real` is float32
        threshold = round_down_to_f32(thresholds[p])
    below, below_error, above, above_error, count = real(0), real(0), real(0), real(0), index(0)
    for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(pixels.shape[1])), LANES):
        value = real(row[unsigned(i)])
        is_above = value > threshold
        if MASKED:
            value = value if is_valid[unsigned(i)] else real(0)
            is_above = (value > threshold) & is_valid[unsigned(i)]
        below, below_error = compensated_add(below, below_error, real(0) if is_above else value)
        above, above_error = compensated_add(above, above_error, value if is_above else real(0))
        count += index(is_above)
    sum_below = team_sum(compensated_total(below, below_error))
    sum_above = team_sum(compensated_total(above, above_error))
    count_above = team_sum(count)
    if lane == 0:
        sums[p, part, SUM_BELOW] = sum_below
        sums[p, part, SUM_ABOVE] = sum_above
        sums[p, part, COUNT_ABOVE] = f64(count_above)
