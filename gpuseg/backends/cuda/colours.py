"""The GPU's way to add up colour clusters. The mathematics is that of `rules`; only the walk differs.

The rules go over a tile once for each cluster, which suits SIMD. Here the number of clusters is fixed when
compiling, so centres stay in registers, each lane keeps its own sums, and a team adds those up once.
"""

from typing import Any

from cupyx import jit

from ...kernels.colour import fcm, kmeans, seeding
from ...kernels.colour.fcm import load_points
from ...kernels.colour.features import PACKED, TILE, feature, is_valid
from ...kernels.colour.kmeans import coefficients, field, score, squared, summand
from ...kernels.constants import CHANNELS
from ...kernels.definition import WARP, Kernel
from ...kernels.fuzzy.memberships import HUGE, SQUARE, closeness, lift_for, offset, pull
from ...kernels.fuzzy.memberships import squared as fuzzy_squared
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

K = 1  # room for clusters; fewer may be in use
MOST_CLUSTERS = 24  # beyond this, centres no longer fit in registers
SHARED_BYTES = 47 << 10
FEWEST_STEPS, MOST_STEPS = 16, 128  # pixels for each lane: enough to hide its set-up, few enough for its sums
BUSY_LANES = 1 << 19  # twice what the largest GPUs hold at once


def plan(
    kernel: Kernel, n: int, size: int, k: int, channels: int, packed: bool
) -> tuple[int, dict[str, Any]]:
    """The pixels in one part, and the constants that put this file's walks in place of the rules' own."""
    fuzzy = kernel is fcm.add_up_fuzzy
    if kernel is seeding.try_start:  # choosing k tries many, and each would be compiled on its own
        k = count_parts(k, 8) * 8
    lane_bytes = 8 * k if packed and not fuzzy else 4 * (k + fuzzy) * (channels + 1)
    lanes = next((width for width in (256, 128, 64) if width * lane_bytes <= SHARED_BYTES), WARP)
    own: dict[str, Any] = {}
    if lanes == WARP or k > MOST_CLUSTERS or kernel is kmeans.find_farthest:
        lanes = WARP
    elif fuzzy:
        own = {"LANES": lanes, "K": k, "add_points": add_points, "WIDTH": lanes}
    else:
        own = {"LANES": lanes, "K": k, "add_pixels": add_pixels, "label_pixels": label_pixels}
    # Float sums round by the part, so their parts must not depend on the other images.
    steps = min(max((size if fuzzy else n * size) // BUSY_LANES, FEWEST_STEPS), MOST_STEPS)
    # A part's sums take no more memory than half of its pixels do.
    return count_parts(max(steps * lanes, 4 * k * (channels + 1)), TILE) * TILE, own


def prepare(centres: Array, k: Number, table: Array, lane: Number) -> None:
    """Tabulate the coefficients of packed scores. Left to itself, the compiler redoes them for each pixel."""
    if PACKED:
        if lane < K:
            base, x, y, z = coefficients(centres[min(lane, k - 1)], lane)
            table[4 * lane], table[4 * lane + 1], table[4 * lane + 2], table[4 * lane + 3] = base, x, y, z
        barrier()


def nearest(planes: Array, i: Number, centres: Array, k: Number, table: Array) -> Number:
    """The first of pixel i's nearest centres. Places beyond k repeat the last centre, and so never win."""
    if PACKED:
        word = u32(planes[0][i])
        best = u32(0xFFFFFFFF)
        for j in jit.range(K, unroll=True):
            best = min(best, score(word, table[4 * j], table[4 * j + 1], table[4 * j + 2], table[4 * j + 3]))
        return i32(best & u32(255))
    else:
        least = i64(1 << 60)
        winner = 0
        for j in jit.range(K, unroll=True):
            distance = squared(planes, i, centres[min(j, k - 1)])
            winner = j if distance < least else winner
            least = min(least, distance)
        return winner


def add_pixels(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, sums: Array, lane: Number
) -> None:
    """As `colour_kmeans.add_pixels`, for up to 256 pixels a lane."""
    table = scratch(u32, 4 * K)
    prepare(centres, k, table, lane)
    if PACKED:
        own = scratch(u64, K * LANES)
        for j in jit.range(K, unroll=True):
            own[j * LANES + lane] = u64(0)
        for i in range(first + lane, last, 2 * LANES):
            # Two loads in flight hide more of the memory's latency.
            other = min(i + LANES, last - 1)
            term = summand(u32(planes[0][i]))
            second = summand(u32(planes[0][other]) if i + LANES < last else u32(0))
            here, there = nearest(planes, i, centres, k, table), nearest(planes, other, centres, k, table)
            own[here * LANES + lane] += term
            own[there * LANES + lane] += second
    else:
        own = scratch(u32, K * (CHANNELS + 1) * LANES)
        for slot in range(K * (CHANNELS + 1)):
            own[slot * LANES + lane] = u32(0)
        for i in range(first + lane, last, LANES):
            if is_valid(planes, i):
                start = nearest(planes, i, centres, k, table) * (CHANNELS + 1) * LANES + lane
                for c in jit.range(CHANNELS, unroll=True):
                    own[start + c * LANES] += u32(feature(planes, i, c))
                own[start + CHANNELS * LANES] += u32(1)
    barrier()
    for j in range(lane // WARP, k, LANES // WARP):
        for c in jit.range(CHANNELS + 1, unroll=True):
            total = i64(0)
            for t in jit.range(LANES // WARP, unroll=True):
                column = t * WARP + lane % WARP
                if PACKED:
                    total += field(own[j * LANES + column], c)
                else:
                    total += i64(own[(j * (CHANNELS + 1) + c) * LANES + column])
            total = warp_sum(total)
            if lane % WARP == 0:
                sums[j, c] = total


def label_pixels(
    planes: Array, first: Number, last: Number, centres: Array, k: Number, labels: Array, lane: Number
) -> None:
    """As `colour_kmeans.label_pixels`."""
    table = scratch(u32, 4 * K)
    prepare(centres, k, table, lane)
    # A store to `labels` might change a centre, for all the compiler knows, so they wait in shared memory.
    waiting = scratch(u8, FEWEST_STEPS * LANES)
    for start in range(first, last, FEWEST_STEPS * LANES):
        count = min(FEWEST_STEPS * LANES, last - start)
        for t in range(lane, count, LANES):
            waiting[t] = u8(nearest(planes, start + t, centres, k, table))
        for t in range(lane, count, LANES):
            labels[start + t] = waiting[t]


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
    """As `colour_fcm.add_points`, for tiles of one point a lane."""
    points, weights = scratch(f32, CHANNELS * LANES), scratch(f32, LANES)
    own = scratch(f32, K * (CHANNELS + 1) * LANES)
    for slot in jit.range(K * (CHANNELS + 1), unroll=True):
        own[slot * LANES + lane] = f32(0)
    lift = lift_for(k, m)
    for start in range(first, last, LANES):
        load_points(planes, start, points, weights, lane)
        least = f32(HUGE)
        if not SQUARE:
            for j in jit.range(K, unroll=True):
                least = min(least, fuzzy_squared(points, lane, centres[min(j, k - 1)]))
        total = f32(0)
        for j in jit.range(K, unroll=True):
            total += f32(j < k) * closeness(fuzzy_squared(points, lane, centres[min(j, k - 1)]), least, m)
        scale = f32(1) / total
        for j in jit.range(K, unroll=True):
            centre = centres[min(j, k - 1)]
            u = closeness(fuzzy_squared(points, lane, centre), least, m) * scale
            weight = weights[lane] * pull(u, lift, m)
            row = j * (CHANNELS + 1) * LANES + lane
            for c in jit.range(CHANNELS, unroll=True):
                own[row + c * LANES] += weight * offset(points[c * LANES + lane], centre, c)
            own[row + CHANNELS * LANES] += weight
    barrier()
    for slot in range(lane // WARP, k * (CHANNELS + 1), LANES // WARP):
        total = f32(0)
        for t in jit.range(LANES // WARP, unroll=True):
            total += own[slot * LANES + t * WARP + lane % WARP]
        total = warp_sum(total)
        if lane % WARP == 0:
            sums[slot // (CHANNELS + 1), slot % (CHANNELS + 1)] = total
