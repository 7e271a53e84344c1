"""Fuzzy c-means (Bezdek, 1981) on colour features.

The arrays are those of `kmeans.py`, but centres and sums are floats, and the sums are those of
`memberships.sum_tile`. The order of the additions depends only on the image's size, so that on one device
an image's result does not depend on the other images.
"""

from ..constants import CHANNELS
from ..definition import kernel
from ..fit_report import N_CLUSTERS, RUNNING, STATE
from ..fuzzy.memberships import MEMBERSHIP_CONSTANTS, TILE_VALUES, TILE_WIDTH, sum_tile
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    absolute,
    barrier,
    f32,
    f64,
    index,
    locate,
    scratch,
    team_max,
)
from .features import feature, is_valid
from .kmeans import merge_part_sums, record_iteration


def load_points(planes: Array, start: Number, points: Array, weights: Array, lane: Number) -> None:
    """Copy the pixels from `start` into a tile of points. A valid pixel weighs 1, and any other 0."""
    for c in range(CHANNELS):
        for s in range(TILE_WIDTH // LANES):
            points[c * TILE_WIDTH + s * LANES + lane] = f32(feature(planes, start + s * LANES + lane, c))
    for s in range(TILE_WIDTH // LANES):
        weights[s * LANES + lane] = f32(is_valid(planes, start + s * LANES + lane))


def sum_fuzzy_pixels(
    planes: Array,
    first: Number,
    last: Number,
    centres: Array,
    k: Number,
    m: Number,
    sums: Array,
    lane: Number,
) -> None:
    """Set the (k, CHANNELS + 1) `sums` from the pixels `first` to `last` - 1, which are whole tiles."""
    points = scratch(f32, TILE_VALUES)
    weights = scratch(f32, TILE_WIDTH)
    for j in range(lane, k, LANES):
        for c in range(CHANNELS + 1):
            sums[j, c] = f32(0)
    barrier()
    for start in range(first, last, TILE_WIDTH):
        load_points(planes, start, points, weights, lane)
        sum_tile(points, weights, centres, k, m, sums, lane)


@kernel(constants=("PACKED", *MEMBERSHIP_CONSTANTS), fastmath=True)
def sum_fuzzy_clusters(
    task: Task, features: Array, part_size: int, centres: Array, report: Array, sums: Array, m: float
) -> None:
    """Fill one part's `sums`, with the fuzziness `m`."""
    p, part, lane = locate(task)
    if report[STATE, p] == RUNNING:
        last = min(part * part_size + part_size, index(features.shape[2]))
        k = index(report[N_CLUSTERS, p])
        sum_fuzzy_pixels(features[p], part * part_size, last, centres[p], k, m, sums[p, part], lane)


@kernel(constants=("CHANNELS",), lanes=512)
def update_fuzzy_centres(
    task: Task, sums: Array, centres: Array, report: Array, tols: Array, max_iter: int
) -> None:
    """Move each centre by the weighted mean of the pixels' offsets from it. `sums` is overwritten.

    An image has converged once no centre moves by more than its entry in the (n,) `tols`.
    """
    p, _, lane = locate(task)
    if report[STATE, p] == RUNNING:
        k = index(report[N_CLUSTERS, p])
        merge_part_sums(sums[p], k, lane)
        shift = f32(0)
        for j in range(lane, k, LANES):
            weight = sums[p, 0, j, CHANNELS]
            for c in range(CHANNELS * index(weight > 0)):
                moved = f32(f64(centres[p, j, c]) + f64(sums[p, 0, j, c]) / f64(weight))
                shift = max(shift, absolute(moved - centres[p, j, c]))
                centres[p, j, c] = moved
        shift = f32(team_max(shift))
        barrier()
        if lane == 0:
            record_iteration(report, p, f64(shift) <= tols[p], max_iter)
