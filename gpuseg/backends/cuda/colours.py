"""The GPU's versions of the inner loops of the colour kernels.

The arithmetic is that of `kernels.colour`; only the order in which pixels are visited differs. The portable
loops read a tile once for each cluster, which suits SIMD. Here the number of clusters is fixed at compile
time, so centres stay in registers, each lane keeps sums of its own, and the team adds those up once.
"""

from functools import cache
from typing import Any

from cupyx import jit

from ...kernels.colour import fcm, kmeans, seeding
from ...kernels.colour.features import PACKED, TILE, feature, is_valid
from ...kernels.colour.kmeans import (
    LABEL_MASK,
    packed_score,
    read_field,
    score_coefficients,
    squared_distance,
    to_fields,
)
from ...kernels.constants import CHANNELS
from ...kernels.definition import WARP, Constant, Kernel
from ...kernels.fuzzy.memberships import (
    M_IS_TWO,
    MAX_SQUARED_DISTANCE,
    affinity,
    fuzzy_weight,
    offset_from,
    point_distance,
    underflow_guard,
)
from ...kernels.language import (
    LANES,
    Array,
    Number,
    barrier,
    count_parts,
    f32,
    i32,
    i64,
    scratch,
    u8,
    u32,
    u64,
)
from .language import warp_sum

K: Any = (
    Constant()
)  # int: the clusters that there is room for; an image may use fewer. Set by `_variant_for`.

MAX_UNROLLED_CLUSTERS = 24  # beyond this, centres no longer fit in registers
MAX_SUMS_BYTES = 47 << 10  # the shared memory that a block may use for its lanes' sums
MIN_LANE_PIXELS = 16  # a lane takes enough pixels to be worth its set-up,
MAX_LANE_PIXELS = 128  # and few enough that its sums cannot overflow
TARGET_LANES = 1 << 19  # in one launch: twice what the largest GPUs run at once
# The row of each centre in the table of `tabulate_coefficients`.
BASE, X_FACTOR, Y_FACTOR, Z_FACTOR = range(4)
ROW_LENGTH = 4


def plan_pass(kernel: Kernel, n: int, size: int, k: int, channels: int, packed: bool) -> tuple[Kernel, int]:
    """The variant of a colour kernel that suits the GPU, and its part size. See `Backend.colour_pass`."""
    if kernel is seeding.fit_sample:  # k="auto" tries many values of k, and each would be compiled separately
        k = count_parts(k, 8) * 8
    variant = _variant_for(kernel, k, channels, packed)
    # Float sums are rounded part by part, so the size of their parts must not depend on the other images.
    pixels = size if kernel is fcm.sum_fuzzy_clusters else n * size
    lane_pixels = min(max(pixels // TARGET_LANES, MIN_LANE_PIXELS), MAX_LANE_PIXELS)
    # A part is long enough that its sums take no more than half as much memory as its pixels.
    part_size = max(lane_pixels * variant.lanes, 4 * k * (channels + 1))
    return variant, count_parts(part_size, TILE) * TILE


@cache
def _variant_for(kernel: Kernel, k: int, channels: int, packed: bool) -> Kernel:
    """`kernel` with this file's loops and the widest block whose sums fit; or as it is, if none does."""
    fuzzy = kernel is fcm.sum_fuzzy_clusters
    lane_bytes = 8 * k if packed and not fuzzy else 4 * (k + fuzzy) * (channels + 1)
    lanes = next((width for width in (256, 128, 64) if width * lane_bytes <= MAX_SUMS_BYTES), None)
    if lanes is None or k > MAX_UNROLLED_CLUSTERS or kernel is kmeans.find_farthest:
        return kernel
    if fuzzy:
        return kernel.variant(lanes, K=k, sum_fuzzy_pixels=sum_fuzzy_unrolled, point_value=lane_point_value)
    return kernel.variant(lanes, K=k, sum_pixels=sum_unrolled, label_pixels=label_unrolled)


def tabulate_coefficients(centres: Array, k: Number, table: Array, lane: Number) -> None:
    """Store each centre's `score_coefficients`. Otherwise the compiler computes them again for each pixel."""
    if PACKED:
        if lane < K:
            base, x, y, z = score_coefficients(centres[min(lane, k - 1)], lane)
            row = ROW_LENGTH * lane
            table[row + BASE] = base
            table[row + X_FACTOR] = x
            table[row + Y_FACTOR] = y
            table[row + Z_FACTOR] = z
        barrier()


def nearest_centre(planes: Array, i: Number, centres: Array, k: Number, table: Array) -> Number:
    """The centre nearest to pixel i. Places from k to K repeat the last centre, and lose the tie with it."""
    if PACKED:
        word = u32(planes[0][i])
        best = u32(0xFFFFFFFF)
        for j in jit.range(K, unroll=True):
            row = ROW_LENGTH * j
            x, y, z = table[row + X_FACTOR], table[row + Y_FACTOR], table[row + Z_FACTOR]
            best = min(best, packed_score(word, table[row + BASE], x, y, z))
        return i32(best & u32(LABEL_MASK))
    else:
        min_distance = i64(1 << 60)
        nearest = 0
        for j in jit.range(K, unroll=True):
            distance = squared_distance(planes, i, centres[min(j, k - 1)])
            nearest = j if distance < min_distance else nearest
            min_distance = min(min_distance, distance)
        return nearest


def sum_unrolled(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, sums: Array, lane: Number
) -> None:
    """Replaces `kmeans.sum_pixels`, for up to 256 pixels in each lane."""
    table = scratch(u32, ROW_LENGTH * K)
    tabulate_coefficients(centres, k, table, lane)
    if PACKED:
        lane_sums = scratch(u64, K * LANES)  # as (K, LANES)
        for j in jit.range(K, unroll=True):
            lane_sums[j * LANES + lane] = u64(0)
        for i in range(first + lane, last, 2 * LANES):
            # Two pixels are loaded at once, which hides more of the memory's latency.
            other = min(i + LANES, last - 1)
            term = to_fields(u32(planes[0][i]))
            other_term = to_fields(u32(planes[0][other]) if i + LANES < last else u32(0))
            label = nearest_centre(planes, i, centres, k, table)
            other_label = nearest_centre(planes, other, centres, k, table)
            lane_sums[label * LANES + lane] += term
            lane_sums[other_label * LANES + lane] += other_term
    else:
        lane_sums = scratch(u32, K * (CHANNELS + 1) * LANES)  # as (K, CHANNELS + 1, LANES)
        for slot in range(K * (CHANNELS + 1)):
            lane_sums[slot * LANES + lane] = u32(0)
        for i in range(first + lane, last, LANES):
            if is_valid(planes, i):
                start = nearest_centre(planes, i, centres, k, table) * (CHANNELS + 1) * LANES + lane
                for c in jit.range(CHANNELS, unroll=True):
                    lane_sums[start + c * LANES] += u32(feature(planes, i, c))
                lane_sums[start + CHANNELS * LANES] += u32(1)
    barrier()
    # Each warp adds up all the lanes' sums for some of the clusters.
    for j in range(lane // WARP, k, LANES // WARP):
        for c in jit.range(CHANNELS + 1, unroll=True):
            total = i64(0)
            for t in jit.range(LANES // WARP, unroll=True):
                column = t * WARP + lane % WARP
                if PACKED:
                    total += read_field(lane_sums[j * LANES + column], c)
                else:
                    total += i64(lane_sums[(j * (CHANNELS + 1) + c) * LANES + column])
            total = warp_sum(total)
            if lane % WARP == 0:
                sums[j, c] = total


def label_unrolled(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, labels: Array, lane: Number
) -> None:
    """Replaces `kmeans.label_pixels`."""
    table = scratch(u32, ROW_LENGTH * K)
    tabulate_coefficients(centres, k, table, lane)
    # The compiler must assume that a store to `labels` changes the centres, and would load them again after
    # each. So labels are collected in shared memory, and stored in a loop of their own.
    buffered = scratch(u8, MIN_LANE_PIXELS * LANES)
    for start in range(first, last, MIN_LANE_PIXELS * LANES):
        count = min(MIN_LANE_PIXELS * LANES, last - start)
        for t in range(lane, count, LANES):
            buffered[t] = u8(nearest_centre(planes, start + t, centres, k, table))
        for t in range(lane, count, LANES):
            labels[start + t] = buffered[t]


def lane_point_value(points: Array, t: Number, c: Number) -> Number:
    """Replaces `memberships.point_value`, for a tile of one point for each lane."""
    return points[c * LANES + t]


def sum_fuzzy_unrolled(
    planes: Array,
    first: Number,
    last: Number,
    centres: Array,
    k: Number,
    m: Number,
    sums: Array,
    lane: Number,
) -> None:
    """Replaces `fcm.sum_fuzzy_pixels`."""
    points = scratch(f32, CHANNELS * LANES)
    lane_sums = scratch(f32, K * (CHANNELS + 1) * LANES)  # as (K, CHANNELS + 1, LANES)
    for slot in jit.range(K * (CHANNELS + 1), unroll=True):
        lane_sums[slot * LANES + lane] = f32(0)
    guard = underflow_guard(k, m)
    for start in range(first, last, LANES):
        for c in range(CHANNELS):
            points[c * LANES + lane] = f32(feature(planes, start + lane, c))
        validity = f32(is_valid(planes, start + lane))
        min_distance = f32(MAX_SQUARED_DISTANCE)
        if not M_IS_TWO:
            for j in jit.range(K, unroll=True):
                min_distance = min(min_distance, point_distance(points, lane, centres[min(j, k - 1)]))
        total = f32(0)
        for j in jit.range(K, unroll=True):
            total += f32(j < k) * affinity(
                point_distance(points, lane, centres[min(j, k - 1)]), min_distance, m
            )
        scale = f32(1) / total
        for j in jit.range(K, unroll=True):
            centre = centres[min(j, k - 1)]
            u = affinity(point_distance(points, lane, centre), min_distance, m) * scale
            weight = validity * fuzzy_weight(u, guard, m)
            row = j * (CHANNELS + 1) * LANES + lane
            for c in jit.range(CHANNELS, unroll=True):
                lane_sums[row + c * LANES] += weight * offset_from(points[c * LANES + lane], centre, c)
            lane_sums[row + CHANNELS * LANES] += weight
    barrier()
    # Each warp adds up all the lanes' values for some of the sums.
    for slot in range(lane // WARP, k * (CHANNELS + 1), LANES // WARP):
        total = f32(0)
        for t in jit.range(LANES // WARP, unroll=True):
            total += lane_sums[slot * LANES + t * WARP + lane % WARP]
        total = warp_sum(total)
        if lane % WARP == 0:
            sums[slot // (CHANNELS + 1), slot % (CHANNELS + 1)] = total
