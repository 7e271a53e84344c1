"""The local features of a pixel, which are computed at full resolution from the planes of `planes`."""

import math

from ..definition import kernel
from ..language import LANES, Array, Number, Task, f32, index, locate, scratch, unsigned
from .planes import MARGIN, N_PLANES
from .pyramid import CELL, MAX_LEVEL_PLANES, STRIP, interpolate, second_order

# The features of the intensity, by number. Each further plane adds two: its value and its 3 x 3 mean.
RAW, SMOOTHED, ABSOLUTE = 0, 1, 2  # ABSOLUTE is SMOOTHED without the image's own normalisation
LAPLACIAN, ANISOTROPY, GRADIENT = 3, 4, 5
DARKEST_LINE, BRIGHTEST_LINE, MEAN_LINE = 6, 7, 8
N_INTENSITY_FEATURES = 9
LOCAL_SCRATCH = (N_INTENSITY_FEATURES + 2 * (MAX_LEVEL_PLANES - 2)) * STRIP

HESSIAN_STEP = 2  # pixels between the samples of the stencil
DIRECTIONS = 8
LINE_STEPS = (2, 5, 8)  # pixels from the middle to the samples along a line, on either side
N_LINE_STEPS = len(LINE_STEPS)
MEDIAN, RANGE = 0, 1  # the columns of `statistics`: what was subtracted from an intensity, and its divisor


def count_local_features(n_planes: int) -> int:
    return N_INTENSITY_FEATURES + 2 * (n_planes - 1)


def line_offsets() -> list[list[tuple[int, int]]]:
    """For each direction, the (down, across) steps to the samples of one half of its line."""
    angles = [math.pi * i / DIRECTIONS for i in range(DIRECTIONS)]
    return [[(round(r * math.sin(a)), round(r * math.cos(a))) for r in LINE_STEPS] for a in angles]


def fill_line_features(
    smoothed: Array, offsets: Array, y: Number, start: Number, count: Number, features: Array, lane: Number
) -> None:
    """The mean along a line through each pixel, in every direction (Ricci and Perfetti, 2007).

    A vessel or a crack shows as one direction that is darker or brighter than the others, even in noise.
    """
    for s in range(lane, count, LANES):
        features[DARKEST_LINE * STRIP + s], features[BRIGHTEST_LINE * STRIP + s] = f32(1e9), f32(-1e9)
        features[MEAN_LINE * STRIP + s] = f32(0)
    for direction in range(DIRECTIONS):
        steps = offsets[direction]
        for s in range(lane, count, LANES):
            total = f32(0)
            for step in range(N_LINE_STEPS):
                down, across = index(steps[step, 0]), index(steps[step, 1])
                total += smoothed[unsigned(y + down)][unsigned(start + s + across)]
                total += smoothed[unsigned(y - down)][unsigned(start + s - across)]
            features[DARKEST_LINE * STRIP + s] = min(features[DARKEST_LINE * STRIP + s], total)
            features[BRIGHTEST_LINE * STRIP + s] = max(features[BRIGHTEST_LINE * STRIP + s], total)
            features[MEAN_LINE * STRIP + s] += total * f32(1 / DIRECTIONS)
    for s in range(lane, count, LANES):
        features[DARKEST_LINE * STRIP + s] -= features[MEAN_LINE * STRIP + s]
        features[BRIGHTEST_LINE * STRIP + s] -= features[MEAN_LINE * STRIP + s]


def fill_local_features(
    planes: Array,
    smoothed: Array,
    statistics: Array,
    offsets: Array,
    row: Number,
    column: Number,
    count: Number,
    features: Array,
    lane: Number,
) -> None:
    """Set `features[f * STRIP + s]` to feature f of the pixel at (row, column + s), for `count` pixels.

    Each lane reads and writes only the slots of its own pixels.
    """
    y, start = row + MARGIN, column + MARGIN
    raw, middle = planes[0, y], smoothed[y]
    above, below = smoothed[y - HESSIAN_STEP], smoothed[y + HESSIAN_STEP]
    median, spread = statistics[MEDIAN], statistics[RANGE]
    for s in range(lane, count, LANES):
        x = unsigned(start + s)
        features[RAW * STRIP + s], features[SMOOTHED * STRIP + s] = raw[x], middle[x]
        features[ABSOLUTE * STRIP + s] = middle[x] * spread + median
        laplacian, anisotropy, gradient = second_order(
            above, middle, below, unsigned(start + s - HESSIAN_STEP), x, unsigned(start + s + HESSIAN_STEP)
        )
        features[LAPLACIAN * STRIP + s], features[ANISOTROPY * STRIP + s] = laplacian, anisotropy
        features[GRADIENT * STRIP + s] = gradient
    fill_line_features(smoothed, offsets, y, start, count, features, lane)
    for plane in range(1, N_PLANES):
        a, b, c = planes[plane, y - 1], planes[plane, y], planes[plane, y + 1]
        slot = (N_INTENSITY_FEATURES + 2 * (plane - 1)) * STRIP
        for s in range(lane, count, LANES):
            left, x, right = unsigned(start + s - 1), unsigned(start + s), unsigned(start + s + 1)
            total = (a[left] + b[left] + c[left]) + (a[x] + b[x] + c[x]) + (a[right] + b[right] + c[right])
            features[slot + s], features[slot + STRIP + s] = b[x], total * f32(1 / 9)


@kernel(constants=("N_PLANES",))
def sample_features(
    task: Task,
    planes: Array,
    smoothed: Array,
    statistics: Array,
    offsets: Array,
    context: Array,
    rows: Array,
    columns: Array,
    samples: Array,
) -> None:
    """Fill a row of `samples` for one pixel of one image: its local features, and then those of `context`."""
    p, point, lane = locate(task)
    features = scratch(f32, LOCAL_SCRATCH)
    y, x, out = index(rows[point]), index(columns[point]), samples[point]
    n_local = N_INTENSITY_FEATURES + 2 * (N_PLANES - 1)
    fill_local_features(planes[p], smoothed[p], statistics[p], offsets, y, x, index(1), features, lane)
    if lane == 0:
        for feature in range(n_local):
            out[feature] = features[feature * STRIP]
    for feature in range(lane, index(context.shape[1]), LANES):
        out[n_local + feature] = interpolate(context[p, feature], y, x, CELL)
