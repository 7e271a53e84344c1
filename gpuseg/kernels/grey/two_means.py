"""Two-means straight on float pixels. It settles in so few passes that sorting them would cost more."""

from ..constants import MASKED, real
from ..definition import kernel
from ..floats import COMPENSATED, compensated_add, compensated_total, round_down_to_f32
from ..language import LANES, PART_SIZE, Array, Task, f64, index, locate, team_sum, unsigned

FAR = 1e300  # a cut beyond this skips its image


@kernel(lanes=128, fastmath=True)
def add_sides(task: Task, pixels: Array, valid: Array, cuts: Array, sums: Array) -> None:
    """Into (n, parts, 3): the sum of the pixels up to an image's cut, that of the rest, and their number."""
    p, part, lane = locate(task)
    row, keep = pixels[p], valid[p]
    if cuts[p] > f64(FAR):
        return
    cut = real(cuts[p])
    if COMPENSATED:
        cut = round_down_to_f32(cuts[p])
    low, low_lost, high, high_lost, count = real(0), real(0), real(0), real(0), index(0)
    for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(pixels.shape[1])), LANES):
        value = real(row[unsigned(i)])
        above = value > cut
        if MASKED:
            value = value if keep[unsigned(i)] else real(0)
            above = (value > cut) & keep[unsigned(i)]
        low, low_lost = compensated_add(low, low_lost, real(0) if above else value)
        high, high_lost = compensated_add(high, high_lost, value if above else real(0))
        count += index(above)
    below, beyond, number = (
        team_sum(compensated_total(low, low_lost)),
        team_sum(compensated_total(high, high_lost)),
        team_sum(count),
    )
    if lane == 0:
        sums[p, part, 0], sums[p, part, 1], sums[p, part, 2] = below, beyond, f64(number)
