"""The memberships of fuzzy c-means (Bezdek, 1981), for grey levels and for colours.

With a fuzziness m > 1, a point at distance d_j from centre j has a membership u_j that is proportional to
d_j^(-2 / (m - 1)). Its memberships add up to 1, and it weighs u_j^m in the mean that moves centre j.

A team works on a *tile* of TILE_WIDTH points at a time. `points` is the tile in scratch memory, one channel
after another, and `centres` is one image's (k, CHANNELS).
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ..constants import CHANNELS, FIRST_CHANNEL, real
from ..definition import Constant, kernel
from ..language import LANES, Array, Number, Task, f32, f64, index, locate, power, scratch, team_sum, unsigned

TILE_WIDTH: Any = Constant()  # int: the points in a tile
TILE_VALUES: Any = Constant()  # int: CHANNELS * TILE_WIDTH, since the size of scratch has to be a global
M_IS_TWO: Any = Constant()  # bool: the fuzziness is 2, for which no powers are needed
EPSILON: Any = Constant()  # float: added to squared distances, so that a point on a centre is no special case
MAX_SQUARED_DISTANCE: Any = Constant()  # float: squared distances are clipped to this, to stay finite
# bool: each grey centre is given as the three float32 columns below. That is as accurate as float64, at which
# most GPUs are slow. The centre is halved because the difference of two halves cannot overflow.
SPLIT_CENTRES: Any = Constant()
HALF_HIGH = 0  # the float32 nearest to half the centre
HALF_LOW = 1  # the rest of half the centre
GAIN = 2  # the factor that turns a difference of halves into units of the narrowest gap between centres
MAX_SPLIT_OFFSET = 1e14  # in those units; its square is below MAX_SQUARED_DISTANCE

MAX_TILE_WIDTH = 256

# The constants that a kernel declares if it calls `normalise` or `sum_tile`.
MEMBERSHIP_CONSTANTS = (
    "real",
    "CHANNELS",
    "FIRST_CHANNEL",
    "TILE_WIDTH",
    "TILE_VALUES",
    "M_IS_TWO",
    "EPSILON",
    "MAX_SQUARED_DISTANCE",
    "SPLIT_CENTRES",
)


@cache
def membership_constants(
    float_type: type,
    *,
    m_is_two: bool,
    channels: int = 1,
    first_channel: int = 0,
    split_centres: bool = False,
) -> Mapping[str, Any]:
    """The values of MEMBERSHIP_CONSTANTS, for arithmetic in `np.float32` or `np.float64`."""
    width = MAX_TILE_WIDTH if channels <= 32 else 32  # a tile has to fit in scratch
    return {
        "real": float_type,
        "CHANNELS": channels,
        "FIRST_CHANNEL": first_channel,
        "TILE_WIDTH": width,
        "TILE_VALUES": channels * width,
        "M_IS_TWO": m_is_two,
        "EPSILON": 1e-250 if float_type is f64 else 1e-12,
        "MAX_SQUARED_DISTANCE": 1e300 if float_type is f64 else 1e30,
        "SPLIT_CENTRES": split_centres,
    }


def point_value(points: Array, t: Number, c: Number) -> Number:
    """Channel c of point t."""
    return points[c * TILE_WIDTH + t]


def offset_from(value: Number, centre: Array, c: Number) -> Number:
    """How far a value lies above a centre in channel c."""
    if SPLIT_CENTRES:
        offset = (real(value) * real(0.5) - centre[HALF_HIGH] - centre[HALF_LOW]) * centre[GAIN]
        return min(max(offset, real(-MAX_SPLIT_OFFSET)), real(MAX_SPLIT_OFFSET))
    else:
        return real(value) - real(centre[c])


def point_distance(points: Array, t: Number, centre: Array) -> Number:
    """The squared distance from point t to a centre. It is never 0 or infinite."""
    total = real(EPSILON)
    for c in range(FIRST_CHANNEL, CHANNELS):
        gap = offset_from(point_value(points, t, c), centre, c)
        total += gap * gap
    return min(total, real(MAX_SQUARED_DISTANCE))


def affinity(distance: Number, min_distance: Number, m: Number) -> Number:
    """A membership before it is normalised, from a squared distance.

    It is taken relative to the squared distance of the nearest centre, so that no power overflows.
    """
    if M_IS_TWO:
        return real(1) / distance
    else:
        return real(power(f32(min_distance / distance), f32(1) / f32(m - f64(1))))


def underflow_guard(k: Number, m: Number) -> Number:
    """A factor for all memberships, which moves no weighted mean.

    A large m takes every u towards 1 / k, where u^m would underflow. With this factor it is at least 2^-70.
    """
    return max(f32(1), f32(k) * power(f32(0.5), f32(70) / f32(m)))


def fuzzy_weight(u: Number, guard: Number, m: Number) -> Number:
    """The weight, u^m, of a point whose membership is u. `guard` is the `underflow_guard`."""
    if M_IS_TWO:
        return u * u
    else:
        return real(power(min(f32(u) * guard, f32(1)), f32(m)))


def normalise(
    points: Array, centres: Array, k: Number, m: Number, min_distance: Array, scale: Array, lane: Number
) -> None:
    """Fill `min_distance` and `scale` for each point. Its memberships are its affinities times its scale."""
    for s in range(TILE_WIDTH // LANES):
        min_distance[s * LANES + lane] = real(MAX_SQUARED_DISTANCE)
        scale[s * LANES + lane] = real(0)
    if not M_IS_TWO:
        for j in range(k):
            centre = centres[j]
            for s in range(TILE_WIDTH // LANES):
                t = s * LANES + lane
                min_distance[t] = min(min_distance[t], point_distance(points, t, centre))
    for j in range(k):
        centre = centres[j]
        for s in range(TILE_WIDTH // LANES):
            t = s * LANES + lane
            scale[t] += affinity(point_distance(points, t, centre), min_distance[t], m)
    for s in range(TILE_WIDTH // LANES):
        scale[s * LANES + lane] = real(1) / scale[s * LANES + lane]


def sum_tile(
    points: Array, weights: Array, centres: Array, k: Number, m: Number, sums: Array, lane: Number
) -> None:
    """Add a tile to the (k, CHANNELS + 1) `sums`. Each point stands for as many pixels as `weights` says.

    Row j gets the weighted offsets from centre j in each channel, and then the weights. Offsets are summed
    in place of values because they are small, and so are their rounding errors. Only lane 0 writes.
    """
    min_distance = scratch(real, TILE_WIDTH)
    scale = scratch(real, TILE_WIDTH)
    cluster_weights = scratch(real, TILE_WIDTH)
    normalise(points, centres, k, m, min_distance, scale, lane)
    guard = underflow_guard(k, m)
    for j in range(k):
        centre = centres[j]
        out = sums[j]
        total = real(0)
        for s in range(TILE_WIDTH // LANES):
            t = s * LANES + lane
            u = affinity(point_distance(points, t, centre), min_distance[t], m) * scale[t]
            cluster_weights[t] = weights[t] * fuzzy_weight(u, guard, m)
            total += cluster_weights[t]
        weight = team_sum(total)
        if lane == 0:
            out[CHANNELS] += weight
        for c in range(CHANNELS):
            total = real(0)
            for s in range(TILE_WIDTH // LANES):
                t = s * LANES + lane
                total += cluster_weights[t] * offset_from(point_value(points, t, c), centre, c)
            moment = team_sum(total)
            if lane == 0:
                out[c] += moment


@kernel(constants=MEMBERSHIP_CONSTANTS, fastmath=True)
def plain_memberships(
    task: Task, planes: Array, centres: Array, n_clusters: Array, m: float, out: Array
) -> None:
    """Write the (n, k, size) memberships of (n, CHANNELS, size) pixels. Each part is one tile.

    Only the first `n_clusters` rows of each image are written.
    """
    p, part, lane = locate(task)
    points = scratch(real, TILE_VALUES)
    min_distance = scratch(real, TILE_WIDTH)
    scale = scratch(real, TILE_WIDTH)
    first = part * TILE_WIDTH
    count = min(TILE_WIDTH, index(planes.shape[2]) - first)
    for c in range(CHANNELS):
        for t in range(lane, TILE_WIDTH, LANES):  # the last pixel pads a tile that is not full
            points[c * TILE_WIDTH + t] = real(planes[p, c, unsigned(first + min(t, count - 1))])
    k = index(n_clusters[p])
    normalise(points, centres[p], k, m, min_distance, scale, lane)
    for j in range(k):
        centre = centres[p, j]
        row = out[p, j]
        for t in range(lane, count, LANES):
            u = affinity(point_distance(points, t, centre), min_distance[t], m) * scale[t]
            row[unsigned(first + t)] = f32(u)
