"""Fuzzy c-means on a tile of points: u_j is proportional to d_j^(-2 / (m - 1)), and a point weighs u_j^m."""

from ..constants import CHANNELS, real
from ..definition import kernel
from ..language import LANES, Array, Number, Task, f32, f64, index, locate, power, scratch, team_sum, unsigned

WIDTH = 256  # points in a tile
POINTS = 256  # CHANNELS * WIDTH
SQUARE = True  # m is 2, which needs no powers
TINY = 1e-12  # added to squared distances, so that a point on a centre belongs to it and stays finite
HUGE = 1e30
# Half a grey centre comes as three float32: its nearest, what that lacks, and a gain that brings the gaps
# between centres near 1. That is as good as float64, which most GPUs are slow at, and halves cannot overflow.
SPLIT = False
FARTHEST = 1e14  # in those gaps: the square is below HUGE
FIRST = 0  # channels before this one are averaged, but play no part in distances


def offset(value: Number, centre: Array, c: Number) -> Number:
    """How far a value lies above a centre in channel c."""
    if SPLIT:
        gap = (real(value) * real(0.5) - centre[0] - centre[1]) * centre[2]
        return min(max(gap, real(-FARTHEST)), real(FARTHEST))
    else:
        return real(value) - real(centre[c])


def squared(points: Array, t: Number, centre: Array) -> Number:
    total = real(TINY)
    for c in range(FIRST, CHANNELS):
        gap = offset(points[c * WIDTH + t], centre, c)
        total += gap * gap
    return min(total, real(HUGE))


def closeness(distance: Number, nearest: Number, m: Number) -> Number:
    """A membership before normalising. Relative to the nearest centre, so that no power overflows."""
    if SQUARE:
        return real(1) / distance
    else:
        return real(power(f32(nearest / distance), f32(1) / f32(m - f64(1))))


def lift_for(k: Number, m: Number) -> Number:
    """A large m takes u to 1 / k, where u^m underflows. A common factor, which moves no mean, stops that."""
    return max(f32(1), f32(k) * power(f32(0.5), f32(70) / f32(m)))


def pull(u: Number, lift: Number, m: Number) -> Number:
    """The weight of a point whose membership is u."""
    if SQUARE:
        return u * u
    else:
        return real(power(min(f32(u) * lift, f32(1)), f32(m)))


def normalise(
    points: Array, centres: Array, k: Number, m: Number, nearest: Array, scale: Array, lane: Number
) -> None:
    """Fill `nearest` and `scale`, so that a membership is `closeness(distance, nearest, m) * scale`."""
    for s in range(WIDTH // LANES):
        nearest[s * LANES + lane] = real(HUGE)
        scale[s * LANES + lane] = real(0)
    if not SQUARE:
        for j in range(k):
            centre = centres[j]
            for s in range(WIDTH // LANES):
                t = s * LANES + lane
                nearest[t] = min(nearest[t], squared(points, t, centre))
    for j in range(k):
        centre = centres[j]
        for s in range(WIDTH // LANES):
            t = s * LANES + lane
            scale[t] += closeness(squared(points, t, centre), nearest[t], m)
    for s in range(WIDTH // LANES):
        scale[s * LANES + lane] = real(1) / scale[s * LANES + lane]


def add_tile(
    points: Array, weights: Array, centres: Array, k: Number, m: Number, sums: Array, lane: Number
) -> None:
    """Add weighted offsets from centre j to `sums[j, :-1]`, and weights to `sums[j, -1]`, on lane 0."""
    nearest = scratch(real, WIDTH)
    scale = scratch(real, WIDTH)
    pulls = scratch(real, WIDTH)
    normalise(points, centres, k, m, nearest, scale, lane)
    lift = lift_for(k, m)
    for j in range(k):
        centre = centres[j]
        out = sums[j]
        total = real(0)
        for s in range(WIDTH // LANES):
            t = s * LANES + lane
            u = closeness(squared(points, t, centre), nearest[t], m) * scale[t]
            pulls[t] = weights[t] * pull(u, lift, m)
            total += pulls[t]
        weight = team_sum(total)
        if lane == 0:
            out[CHANNELS] += weight
        for c in range(CHANNELS):
            total = real(0)
            for s in range(WIDTH // LANES):
                t = s * LANES + lane
                total += pulls[t] * offset(points[c * WIDTH + t], centre, c)  # small, so rounding is too
            moment = team_sum(total)
            if lane == 0:
                out[c] += moment


@kernel(fastmath=True)
def memberships(task: Task, planes: Array, centres: Array, found: Array, m: float, out: Array) -> None:
    """(n, k, size) memberships of (n, CHANNELS, size) points, in parts of WIDTH."""
    p, part, lane = locate(task)
    points = scratch(real, POINTS)
    nearest = scratch(real, WIDTH)
    scale = scratch(real, WIDTH)
    first = part * WIDTH
    count = min(WIDTH, index(planes.shape[2]) - first)
    for c in range(CHANNELS):
        for t in range(lane, WIDTH, LANES):
            points[c * WIDTH + t] = real(planes[p, c, unsigned(first + min(t, count - 1))])
    k = index(found[p])
    normalise(points, centres[p], k, m, nearest, scale, lane)
    for j in range(k):
        centre = centres[p, j]
        row = out[p, j]
        for t in range(lane, count, LANES):
            row[unsigned(first + t)] = f32(closeness(squared(points, t, centre), nearest[t], m) * scale[t])
