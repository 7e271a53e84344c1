"""Label each grey pixel with the number of its nearest centre, and turn labels into a mask."""

from typing import Any

from ..constants import SMALL_INTEGERS, pixel_type
from ..definition import Constant, kernel
from ..floats import round_down_to_f32
from ..language import (
    LANES,
    PART_SIZE,
    Array,
    Number,
    Task,
    barrier,
    f64,
    i32,
    index,
    locate,
    scratch,
    u8,
    unsigned,
)

MAX_LEVEL: Any = Constant()  # int or float: a value of `pixel_type` that no pixel exceeds
FLOAT32_PIXELS: Any = Constant()  # bool: `pixel_type` is float32

MAX_THRESHOLDS = 256 + 8  # with the padding that lets them be read eight at a time


def threshold_between(low: Number, high: Number) -> Number:
    """The threshold between two centres. A pixel on it goes with the lower, and `high` is always above it."""
    middle = low * f64(0.5) + high * f64(0.5)
    return middle if middle < high else low


def count_of_eight_below(value: Number, thresholds: Array, j: Number) -> Number:
    """How many of the eight thresholds from j on are below `value`."""
    a = u8(value > thresholds[j]) + u8(value > thresholds[j + 1])
    b = u8(value > thresholds[j + 2]) + u8(value > thresholds[j + 3])
    c = u8(value > thresholds[j + 4]) + u8(value > thresholds[j + 5])
    d = u8(value > thresholds[j + 6]) + u8(value > thresholds[j + 7])
    return u8(a + b + c + d)


@kernel(constants=("pixel_type", "MAX_LEVEL", "SMALL_INTEGERS", "FLOAT32_PIXELS"), lanes=256)
def label_levels(task: Task, pixels: Array, centres: Array, n_clusters: Array, labels: Array) -> None:
    """Label (n, size) pixels, given (n, k) ascending centres of which `n_clusters` are in use.

    A label is the number of thresholds below the pixel. They are counted eight in a pass, because comparisons
    vectorise and look-ups do not. Thresholds are rounded down to `pixel_type`, which changes no comparison.
    """
    p, part, lane = locate(task)
    thresholds = scratch(pixel_type, MAX_THRESHOLDS)
    n_thresholds = index(n_clusters[p]) - 1
    for j in range(lane, n_thresholds + 9, LANES):
        thresholds[j] = pixel_type(MAX_LEVEL)
        if j < n_thresholds:
            threshold = threshold_between(centres[p, j], centres[p, j + 1])
            if SMALL_INTEGERS:  # a cast rounds towards zero, which is up for negative numbers
                threshold = f64(i32(threshold) - i32(f64(i32(threshold)) > threshold))
            if FLOAT32_PIXELS:
                threshold = f64(round_down_to_f32(threshold))
            thresholds[j] = pixel_type(threshold)
    barrier()
    row = pixels[p]
    out = labels[p]
    first = part * PART_SIZE + lane
    last = min(part * PART_SIZE + PART_SIZE, index(pixels.shape[1]))
    if n_thresholds <= 1:
        for i in range(first, last, LANES):
            out[unsigned(i)] = u8(pixel_type(row[unsigned(i)]) > thresholds[0])
        return
    for i in range(first, last, LANES):
        out[unsigned(i)] = count_of_eight_below(pixel_type(row[unsigned(i)]), thresholds, 0)
    for j in range(8, n_thresholds, 8):
        for i in range(first, last, LANES):
            out[unsigned(i)] += count_of_eight_below(pixel_type(row[unsigned(i)]), thresholds, j)


@kernel(lanes=256)
def labels_to_mask(task: Task, labels: Array, is_foreground: Array, mask: Array) -> None:
    """`mask = is_foreground[labels]` for each image. `is_foreground` is (n, k), and the others (n, size)."""
    p, part, lane = locate(task)
    row = labels[p]
    lookup = is_foreground[p]
    out = mask[p]
    for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(labels.shape[1])), LANES):
        out[unsigned(i)] = lookup[row[unsigned(i)]]
