"""Fuzzy c-means on features. Float sums, in an order that depends on nothing but the image's size."""

from ..constants import CHANNELS
from ..definition import kernel
from ..fuzzy.memberships import POINTS, WIDTH, add_tile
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
from .kmeans import FOUND, MOVING, STATE, gather, record_step


def load_points(planes: Array, start: Number, points: Array, weights: Array, lane: Number) -> None:
    for c in range(CHANNELS):
        for s in range(WIDTH // LANES):
            points[c * WIDTH + s * LANES + lane] = f32(feature(planes, start + s * LANES + lane, c))
    for s in range(WIDTH // LANES):
        weights[s * LANES + lane] = f32(is_valid(planes, start + s * LANES + lane))


def add_points(
    planes: Array,
    first: Number,
    last: Number,
    centres: Array,
    k: Number,
    m: Number,
    sums: Array,
    lane: Number,
) -> None:
    """Set `sums` to those of `fuzzy.add_tile`, over whole tiles."""
    points = scratch(f32, POINTS)
    weights = scratch(f32, WIDTH)
    for j in range(lane, k, LANES):
        for c in range(CHANNELS + 1):
            sums[j, c] = f32(0)
    barrier()
    for start in range(first, last, WIDTH):
        load_points(planes, start, points, weights, lane)
        add_tile(points, weights, centres, k, m, sums, lane)


@kernel(fastmath=True)
def add_up_fuzzy(
    task: Task, features: Array, span: int, centres: Array, report: Array, sums: Array, m: float
) -> None:
    p, part, lane = locate(task)
    if report[STATE, p] == MOVING:
        last = min(part * span + span, index(features.shape[2]))
        k = index(report[FOUND, p])
        add_points(features[p], part * span, last, centres[p], k, m, sums[p, part], lane)


@kernel(lanes=512)
def update_fuzzy(task: Task, sums: Array, centres: Array, report: Array, tols: Array, max_iter: int) -> None:
    p, _, lane = locate(task)
    if report[STATE, p] == MOVING:
        k = index(report[FOUND, p])
        gather(sums[p], k, lane)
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
            record_step(report, p, f64(shift) <= tols[p], max_iter)
