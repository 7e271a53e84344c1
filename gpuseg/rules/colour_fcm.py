"""Fuzzy c-means on features. Float sums, in an order that depends on nothing but the image's size."""

from .colour_kmeans import FOUND, MOVING, STATE, gather, record_step
from .features import feature, is_valid
from .fuzzy import POINTS, WIDTH, add_tile
from .switches import CHANNELS
from .team import (
    LANES,
    SPAN,
    Array,
    Task,
    f32,
    f64,
    index,
    magnitude,
    place,
    scratch,
    sync,
    team_max,
    vectorize,
)


@vectorize(loose=True)
def add_up_fuzzy(task: Task, features: Array, centres: Array, report: Array, sums: Array, m: float) -> None:
    p, part, lane = place(task)
    points = scratch(f32, POINTS)
    weights = scratch(f32, WIDTH)
    if report[STATE, p] != MOVING:
        return
    planes = features[p]
    out = sums[p, part]
    k = index(report[FOUND, p])
    for j in range(lane, k, LANES):
        for c in range(CHANNELS + 1):
            out[j, c] = f64(0)
    sync()
    for start in range(part * SPAN, min(part * SPAN + SPAN, index(features.shape[2])), WIDTH):
        for c in range(CHANNELS):
            for s in range(WIDTH // LANES):
                points[c * WIDTH + s * LANES + lane] = f32(feature(planes, start + s * LANES + lane, c))
        for s in range(WIDTH // LANES):
            weights[s * LANES + lane] = f32(is_valid(planes, start + s * LANES + lane))
        add_tile(points, weights, centres[p], k, m, out, lane)


@vectorize()
def update_fuzzy(task: Task, sums: Array, centres: Array, report: Array, tols: Array, max_iter: int) -> None:
    p, _, lane = place(task)
    if report[STATE, p] == MOVING:
        k = index(report[FOUND, p])
        gather(sums[p], k, lane)
        shift = f32(0)
        for j in range(lane, k, LANES):
            weight = sums[p, 0, j, CHANNELS]
            for c in range(CHANNELS * index(weight > 0)):
                moved = f32(f64(centres[p, j, c]) + sums[p, 0, j, c] / weight)
                shift = max(shift, magnitude(moved - centres[p, j, c]))
                centres[p, j, c] = moved
        shift = team_max(shift)
        sync()
        if lane == 0:
            record_step(report, p, f64(shift) <= tols[p], max_iter)
