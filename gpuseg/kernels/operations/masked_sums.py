"""The sum of the pixels inside a mask."""

from ..constants import CHANNELS, PIXEL_STRIDE, real
from ..definition import kernel
from ..floats import compensated_add, compensated_total
from ..language import LANES, PART_SIZE, Array, Task, f64, index, locate, team_sum, unsigned


@kernel(constants=("PIXEL_STRIDE", "CHANNELS", "COMPENSATED", "real"), lanes=128, fastmath=True)
def sum_inside_mask(task: Task, pixels: Array, mask: Array, sums: Array) -> None:
    """Add up (n, size * PIXEL_STRIDE) pixels where the (n, size) mask is true.

    `sums` is float64 (n, parts, CHANNELS + 1): the sum of each channel, and then the number of pixels.
    """
    p, part, lane = locate(task)
    row = pixels[p]
    inside = mask[p]
    stop = min(part * PART_SIZE + PART_SIZE, index(mask.shape[1]))
    count = 0
    for i in range(part * PART_SIZE + lane, stop, LANES):
        count += index(inside[unsigned(i)])
    count = index(team_sum(count))
    for c in range(CHANNELS):
        total, error = real(0), real(0)
        for i in range(part * PART_SIZE + lane, stop, LANES):
            value = real(row[unsigned(PIXEL_STRIDE * i + c)])
            total, error = compensated_add(total, error, value if inside[unsigned(i)] else real(0))
        team_total = team_sum(compensated_total(total, error))
        if lane == 0:
            sums[p, part, c] = team_total
    if lane == 0:
        sums[p, part, CHANNELS] = f64(count)
