"""The CPU's versions of the inner loops of colour K-means.

The results are those of `kernels.colour`, bit for bit. For packed features, a word here holds two channels,
so that one instruction multiplies or adds both, and pixels stay in registers for all the centres.
"""

from functools import cache
from typing import Any

from ...kernels.colour import kmeans, seeding
from ...kernels.colour.features import SUBSTEPS, TILE, read_rgb, store_as_lab
from ...kernels.colour.kmeans import LABEL_MASK, score_coefficients
from ...kernels.colour.seeding import draw_key
from ...kernels.colour_spaces import rgb_to_xyz
from ...kernels.definition import Kernel, kernel
from ...kernels.fit_report import RUNNING, STATE
from ...kernels.language import Array, Number, Task, f32, i32, i64, locate, scratch, u8, u32, unsigned
from .language import reinterpret
from .vectors import (
    TOTALS,
    WIDTH,
    Vector,
    accumulate,
    add_products,
    bit_and,
    bit_or,
    bit_xor,
    load,
    minimum,
    multiply_add_instruction,
    shift_left,
    shift_right,
    store_bytes,
)

# The row of each centre in the table of `tabulate_coefficients`.
BASE, XY_FACTORS, Z_FACTOR = range(3)
ROW_LENGTH = 3
TABLE_LENGTH = ROW_LENGTH * (LABEL_MASK + 1)
TOTALS_LENGTH = 2 * TOTALS * (LABEL_MASK + 1)
RUN = 64 * TOTALS  # the pixels after which the totals are emptied, since 16 bits hold the sum of 64 channels
LAB_RUN = 1024  # the pixels whose XYZ is held between the two halves of their conversion
MAX_CONVERGE_PIXELS = 1 << 18  # above this, `converge` saves little, and threads should share each iteration

_sum_clusters, _update_centres = kmeans.sum_clusters.function, kmeans.update_centres.function


@kernel(constants=("PACKED", "CHANNELS", "FIRST_CHANNEL"))
def converge(
    task: Task, features: Array, centres: Array, report: Array, sums: Array, tols: Array, max_iter: int
) -> None:
    """Iterate on each image, as a single part, while it is RUNNING. That spares two launches an iteration."""
    p, _, _ = locate(task)
    while report[STATE, p] == RUNNING:
        _sum_clusters(task, features, features.shape[2], centres, report, sums)
        _update_centres(task, sums, centres, report, tols, max_iter)


@cache
def variant_for(portable: Kernel, packed: bool) -> Kernel:
    """A colour kernel with those of this file's loops that it has a use for, and the processor can run."""
    loops: dict[str, Any] = {}
    if portable is seeding.fit_sample:
        loops["draw_range"] = best_tile
    if packed and multiply_add_instruction():
        if portable is kmeans.label_colours:
            loops["label_pixels"] = label_vectors
        elif portable in (converge, kmeans.sum_clusters, seeding.fit_sample):
            loops["sum_pixels"] = sum_vectors
    return portable.variant(**loops)


def encode_lab_in_halves(
    row: Array, first: Number, last: Number, gain: Number, out: Array, lane: Number
) -> None:
    """Replaces `features.encode_lab`. The constants of each half of the conversion fit in the registers."""
    xs, ys, zs = scratch(f32, LAB_RUN), scratch(f32, LAB_RUN), scratch(f32, LAB_RUN)
    for start in range(first, last, LAB_RUN):
        count = min(LAB_RUN, last - start)
        for t in range(count):
            red, green, blue = read_rgb(row, start + t, gain)
            xs[t], ys[t], zs[t] = rgb_to_xyz(red, green, blue)
        for t in range(count):
            store_as_lab(out, start + t, xs[t], ys[t], zs[t])


def best_tile(errors: Array, random_factors: Array, offset: Number) -> tuple[Number, Number]:
    """Replaces `seeding.draw_range`, so that only one tile's keys need their costly square roots."""
    best_key, best_start = i32(0), 0
    for start in range(0, errors.shape[0], TILE):
        greatest = i32(0)  # the bits of positive floats are in the same order, and their maximum vectorises
        for t in range(TILE):
            product = errors[unsigned(start + t)] * random_factors[unsigned(offset + start + t)]
            greatest = max(greatest, reinterpret(product, i32))
        key = draw_key(reinterpret(greatest, f32))
        if key >= best_key:
            best_key, best_start = key, start
    return best_start, best_start + TILE


def tabulate_coefficients(centres: Array, k: Number, table: Array) -> None:
    """Store each centre's `score_coefficients`, in the form that `nearest_centres` needs.

    A factor times a channel is -factor / 32 times 32 * (1023 - channel), plus a constant. Both fit in int16.
    """
    for j in range(k):
        base, x, y, z = score_coefficients(centres[j], j)
        row = ROW_LENGTH * j
        table[row + BASE] = u32(base + u32(1023) * (x + y + z))
        table[row + XY_FACTORS] = u32(((-i32(x) >> 5) & 0xFFFF) | ((-i32(y) >> 5) << 16))
        table[row + Z_FACTOR] = u32((-i32(z) >> 5) & 0xFFFF)


def to_halves(words: Vector) -> tuple[Vector, Vector]:
    """Packed pixels as pairs of 16 bits: the first two channels, and then the third with 1 if it is valid."""
    xy = bit_or(bit_and(words, 1023), bit_and(shift_left(words, 6), 1023 << 16))
    return xy, bit_or(bit_and(shift_right(words, 20), 1023), bit_and(shift_right(words, 14), 1 << 16))


def nearest_centres(xy: Vector, z: Vector, table: Array, k: Number) -> Vector:
    """The least `packed_score` of each pixel, whose low byte names its centre."""
    xy, z = shift_left(bit_xor(xy, 1023 << 16 | 1023), 5), shift_left(bit_xor(z, 1023), 5)
    best = bit_or(xy, -1)
    for row in range(0, ROW_LENGTH * k, ROW_LENGTH):
        score = add_products(table[row + BASE], xy, table[row + XY_FACTORS])
        best = minimum(best, add_products(score, z, table[row + Z_FACTOR]))
    return best


def sum_vectors(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, sums: Array, lane: Number
) -> None:
    """Replaces `kmeans.sum_pixels`, for up to 2^16 RUNs of pixels."""
    table, totals = scratch(u32, TABLE_LENGTH), scratch(u32, TOTALS_LENGTH)  # totals as (k, 2, TOTALS)
    lows, highs = scratch(u32, TOTALS_LENGTH), scratch(u32, TOTALS_LENGTH)  # the sums of the totals' halves
    tabulate_coefficients(centres, k, table)
    for t in range(2 * TOTALS * k):
        totals[t], lows[t], highs[t] = 0, 0, 0
    for start in range(first, last, RUN):
        for i in range(start, min(start + RUN, last), WIDTH):
            xy, z = to_halves(load(planes, i))
            labels = bit_and(nearest_centres(xy, z, table, k), LABEL_MASK)
            for j in range(k):  # an invalid pixel is 0, so it adds nothing
                accumulate(totals, 2 * j * TOTALS, xy, labels, j)
                accumulate(totals, (2 * j + 1) * TOTALS, z, labels, j)
        for t in range(2 * TOTALS * k):
            lows[t] += totals[t] & u32(0xFFFF)
            highs[t] += totals[t] >> u32(16)
            totals[t] = 0
    for j in range(k):
        sums[j, 0], sums[j, 1] = add_up(lows, 2 * j) * SUBSTEPS, add_up(highs, 2 * j) * SUBSTEPS
        sums[j, 2], sums[j, 3] = add_up(lows, 2 * j + 1) * SUBSTEPS, add_up(highs, 2 * j + 1)


def add_up(totals: Array, row: Number) -> Number:
    total = i64(0)
    for t in range(TOTALS):
        total += i64(totals[row * TOTALS + t])
    return total


def label_vectors(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, labels: Array, lane: Number
) -> None:
    """Replaces `kmeans.label_pixels`."""
    table, tail = scratch(u32, TABLE_LENGTH), scratch(u8, WIDTH)
    tabulate_coefficients(centres, k, table)
    for i in range(first, last, WIDTH):
        xy, z = to_halves(load(planes, i))
        best = nearest_centres(xy, z, table, k)
        if i + WIDTH <= last:
            store_bytes(labels, i, best)
        else:  # the features are padded, but the labels are not
            store_bytes(tail, 0, best)
            for t in range(last - i):
                labels[i + t] = tail[t]
