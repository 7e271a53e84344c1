"""Separate the breast from the air, check that it is one, and measure how much of it is dense.

Planes and masks are flat here: (n, cells). `centres` is (n, k): ascending cluster centres, in the levels of
`thresholding`.
"""

from ..definition import kernel
from ..language import LANES, PART_SIZE, Array, Task, f32, f64, index, locate, team_sum, unsigned
from .thresholding import MAX_LEVEL

# The threshold lies this fraction of the way from the centre of the air to the next centre. It is under a
# half because the skin line is nearly as dark as air.
AIR_THRESHOLD = 0.4
MIN_AREA = 2500.0  # square mm: more than a label on the film, and less than any breast
MIN_CONTRAST = 0.25  # as a fraction of the film's range. A smoothed film of noise alone has far less.


@kernel(lanes=256)
def mask_above_air(task: Task, planes: Array, centres: Array, masks: Array) -> None:
    """Mark all that is clearly brighter than the darkest cluster, which is the air."""
    p, part, lane = locate(task)
    row, out = planes[p], masks[p]
    level = centres[p, 0] * f64(1 - AIR_THRESHOLD) + centres[p, 1] * f64(AIR_THRESHOLD)
    threshold = f32(level * f64(1 / MAX_LEVEL))
    for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(planes.shape[1])), LANES):
        out[unsigned(i)] = row[unsigned(i)] > threshold


@kernel(lanes=256)
def measure_or_reject_breast(
    task: Task, masks: Array, centres: Array, cell_area: float, areas: Array
) -> None:
    """Write each mask's area in square mm. A mask that is too small or faint for a breast is cleared."""
    p, _, lane = locate(task)
    mask, size = masks[p], index(masks.shape[1])
    count = index(0)
    for i in range(lane, size, LANES):
        count += index(mask[unsigned(i)])
    area = f64(team_sum(count)) * cell_area
    contrast = centres[p, index(centres.shape[1]) - 1] - centres[p, 0]
    if area < f64(MIN_AREA) or contrast < f64(MIN_CONTRAST * MAX_LEVEL):
        area = f64(0)
        for i in range(lane, size, LANES):
            mask[unsigned(i)] = False
    if lane == 0:
        areas[p] = area


@kernel(lanes=256)
def measure_dense_share(task: Task, films: Array, tissue: Array, centres: Array, shares: Array) -> None:
    """Write the share of each `tissue` mask that is nearer to white than to the darkest centre."""
    p, _, lane = locate(task)
    film, is_tissue = films[p], tissue[p]
    threshold = f32((centres[p, 0] / f64(MAX_LEVEL) + f64(1)) * f64(0.5))
    n_dense, n_tissue = index(0), index(0)
    for i in range(lane, index(films.shape[1]), LANES):
        n_dense += index(is_tissue[unsigned(i)] & (film[unsigned(i)] > threshold))
        n_tissue += index(is_tissue[unsigned(i)])
    total_dense = f64(team_sum(n_dense))
    total_tissue = f64(team_sum(n_tissue))
    if lane == 0:
        shares[p] = total_dense / max(total_tissue, f64(1))
