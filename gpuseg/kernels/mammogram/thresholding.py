"""Quantise planes to *levels* from 0 to 255, which can be clustered, and threshold planes or levels."""

from ..definition import kernel
from ..grey.labelling import threshold_between
from ..language import LANES, PART_SIZE, Array, Task, f32, i32, index, locate, u8, unsigned
from ..operations.masking import intersect_row

MAX_LEVEL = 255  # the level of a plane's value 1


@kernel(lanes=128)
def quantise(task: Task, planes: Array, levels: Array) -> None:
    """Clip planes to the range from 0 to 1, and round them to uint8 levels. A part is a row."""
    p, y, lane = locate(task)
    row, out_row = planes[p, y], levels[p, y]
    for x in range(lane, index(planes.shape[2]), LANES):
        clipped = min(max(row[unsigned(x)], f32(0)), f32(1))
        out_row[unsigned(x)] = u8(i32(clipped * f32(MAX_LEVEL) + f32(0.5)))


@kernel(lanes=256)
def mask_brightest_cluster(
    task: Task, levels: Array, centres: Array, n_clusters: Array, masks: Array
) -> None:
    """Mark the (n, size) levels that are nearest to the last of an image's ascending centres.

    `centres` is (n, k), of which (n,) `n_clusters` are in use. An image with one cluster gets an empty mask.
    """
    p, part, lane = locate(task)
    row, out = levels[p], masks[p]
    top = index(n_clusters[p]) - 1
    threshold = u8(i32(threshold_between(centres[p, top - 1], centres[p, top]))) if top > 0 else u8(MAX_LEVEL)
    for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(levels.shape[1])), LANES):
        out[unsigned(i)] = row[unsigned(i)] > threshold


@kernel(lanes=128)
def mask_above(
    task: Task, planes: Array, threshold: float, margin: float, within: Array, masked: bool, masks: Array
) -> None:
    """Mark the cells above `threshold`, except `margin` cells along the border. A part is a row.

    If `masked`, the result is also limited to the mask `within`.
    """
    p, y, lane = locate(task)
    row, out_row = planes[p, y], masks[p, y]
    height, width = index(planes.shape[1]), index(planes.shape[2])
    limit, border = f32(threshold), index(f32(margin) + f32(0.5))
    stop = width - border if y >= border and y < height - border else index(0)
    for x in range(lane, width, LANES):
        out_row[unsigned(x)] = (row[unsigned(x)] > limit) & (x >= border) & (x < stop)
    if masked:
        intersect_row(out_row, within[p, y], lane)
