"""The start of a colour fit: whole K-means fits on a sample, each from a greedy k-means++ with fixed luck."""

from ..constants import CHANNELS
from ..definition import kernel
from ..fuzzy.memberships import FIRST
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    barrier,
    f32,
    f64,
    i32,
    i64,
    index,
    locate,
    sqrt,
    team_max,
    team_sum,
    unsigned,
)
from .features import PACKED, feature, is_valid
from .kmeans import add_pixels, drop_empty, recentre

SAMPLE = 4096
CANDIDATES = 3  # drawn for each centre; the one that lowers the error most is kept
SAMPLE_STEPS = 40
SETTLED = 0.004  # of the root mean square error
APART = 33  # packed centres closer than the root of this can lose all their pixels to rounding


def squared(planes: Array, i: Number, centre: Array) -> Number:
    total = f32(0)
    for c in range(FIRST, CHANNELS):
        gap = f32(i32(feature(planes, i, c) - centre[c]))
        total += gap * gap
    return total


def whole(distance: Number) -> Number:
    """As an integer, so that a sum does not depend on the size of the team."""
    if PACKED:
        return i64(i32(distance))
    else:
        return i64(distance * f32(1 / 64))


def draw(errors: Array, luck: Array, turn: Number, lane: Number) -> Number:
    """A pixel, with a chance in proportion to its error: `luck` holds reciprocals of exponential variates."""
    size = index(errors.shape[0])
    offset = (turn * 977) & (SAMPLE - 1)
    best = i64(0)
    for i in range(lane, size, LANES):
        ticket = i32(
            sqrt(sqrt(errors[unsigned(i)] * luck[unsigned(offset + i)])) * f32(4096)
        )  # roots, to fit 32 bits
        best = max(best, i64(ticket) * SAMPLE + i)
    return index(i64(team_max(best)) & (SAMPLE - 1))


def copy_pixel(planes: Array, i: Number, centre: Array, lane: Number) -> None:
    barrier()
    for c in range(lane, CHANNELS, LANES):
        centre[c] = feature(planes, i, c)
    barrier()


def lower(planes: Array, centre: Array, errors: Array, lane: Number) -> None:
    for i in range(lane, index(errors.shape[0]), LANES):
        errors[unsigned(i)] = min(errors[unsigned(i)], squared(planes, i, centre))


def error_with(planes: Array, centre: Array, errors: Array, lane: Number) -> Number:
    total = i64(0)
    for i in range(lane, index(errors.shape[0]), LANES):
        total += whole(min(errors[unsigned(i)], squared(planes, i, centre)))
    # In two halves, each of which is exact in a wide team's float64.
    return (i64(team_sum(total >> 24)) << 24) + i64(team_sum(total & 0xFFFFFF))


def reset(planes: Array, errors: Array, error: Number, lane: Number) -> None:
    for i in range(lane, index(errors.shape[0]), LANES):
        errors[unsigned(i)] = error if is_valid(planes, i) else f32(0)


@kernel()
def try_start(
    task: Task, sample: Array, luck: Array, errors: Array, sums: Array, centres: Array, outcome: Array
) -> None:
    """One try to a part. `outcome` gets the number of centres and their root mean square error.

    The last tries have a row of `luck` each, and the others share its first.
    """
    p, attempt, lane = locate(task)
    planes = sample[p]
    error = errors[p, attempt]
    centre = centres[p, attempt]
    total = sums[p, attempt]
    size = index(sample.shape[2])
    k = index(centres.shape[2])
    own_luck = luck[max(attempt + index(luck.shape[0]) - index(centres.shape[1]), 0)]
    pixels = 0
    for i in range(lane, size, LANES):
        pixels += i32(is_valid(planes, i))
    pixels = i32(team_sum(pixels))

    reset(planes, error, f32(1 << 20), lane)  # the first centre is any valid pixel
    live = index(0)
    cost = i64(0)
    while live < k:
        chosen = index(-1)
        for candidate in range(CANDIDATES if live > 0 else 1):
            i = draw(error, own_luck, (attempt * 256 + live) * CANDIDATES + candidate, lane)
            barrier()
            if error[i] >= f32(APART):
                copy_pixel(planes, i, centre[live], lane)
                with_it = error_with(planes, centre[live], error, lane)
                if chosen < 0 or with_it < cost:
                    chosen = i
                    cost = with_it
        if chosen < 0:
            break
        copy_pixel(planes, chosen, centre[live], lane)
        if live == 0:
            reset(planes, error, f32(1e30), lane)
        lower(planes, centre[live], error, lane)
        live += 1

    settled = root_mean(cost, pixels) * f64(SETTLED)
    for _ in range(SAMPLE_STEPS * index(live > 0)):
        add_pixels(planes, index(0), size, centre, live, total, lane)
        barrier()
        shift = recentre(total, centre, live, lane)
        barrier()
        if f64(shift) <= settled:
            break

    reset(planes, error, f32(1e30), lane)
    for j in range(live):
        lower(planes, centre[j], error, lane)
    if live > 0:
        cost = error_with(planes, centre[0], error, lane)
    barrier()
    if lane == 0:
        outcome[p, attempt, 0] = f64(drop_empty(total, centre, live))
        outcome[p, attempt, 1] = root_mean(cost, pixels)


def root_mean(cost: Number, pixels: Number) -> Number:
    return sqrt(f64(cost) * (f64(1) + f64(63) * f64(not PACKED)) / f64(max(pixels, 1)))
