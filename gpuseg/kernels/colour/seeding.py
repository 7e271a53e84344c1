"""Find the initial centres of a colour fit, by several complete K-means fits to a small sample.

Each of these *restarts* is seeded by greedy k-means++ (Arthur and Vassilvitskii, 2007). The host supplies
the random numbers, and they never change, so results are reproducible.

A pixel's *error* is its squared distance from the nearest centre so far, or 0 if the pixel is invalid. The
*inertia* is the sum of the errors. `planes` is one image's sample, in a format of `features.py`.
"""

from ..constants import CHANNELS, FIRST_CHANNEL
from ..definition import kernel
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
from .kmeans import drop_empty_clusters, move_to_means, sum_pixels

SAMPLE_SIZE = 4096  # the most pixels in a sample; a power of two
N_CANDIDATES = 3  # pixels drawn for each centre, of which the one that lowers the inertia most is kept
MAX_SAMPLE_ITER = 40  # iterations of K-means in one restart
SAMPLE_TOL = 0.004  # a restart ends once no centre moves by more than this share of the RMS error
# Packed centres with a smaller squared distance between them can lose all their pixels to rounding.
MIN_SQUARED_GAP = 33
CLUSTER_COUNT, RMS_ERROR = range(2)  # the columns of `outcomes`


def approximate_squared_distance(planes: Array, i: Number, centre: Array) -> Number:
    """From pixel i to a centre, in float32."""
    total = f32(0)
    for c in range(FIRST_CHANNEL, CHANNELS):
        gap = f32(i32(feature(planes, i, c) - centre[c]))
        total += gap * gap
    return total


def integer_error(error: Number) -> Number:
    """An error as an integer, whose sums do not depend on the team's size. Wide errors are divided by 64."""
    if PACKED:
        return i64(i32(error))
    else:
        return i64(error * f32(1 / 64))


def rms_error(inertia: Number, n_valid: Number) -> Number:
    """The root mean square distance from pixel to centre, given a sum of `integer_error`s."""
    unit = f64(1) + f64(63) * f64(not PACKED)
    return sqrt(f64(inertia) * unit / f64(max(n_valid, 1)))


def draw_key(product: Number) -> Number:
    """The fourth root keeps the order of the products of `draw_pixel`, and fits in 32 bits."""
    return i32(sqrt(sqrt(product)) * f32(4096))


def draw_range(errors: Array, random_factors: Array, offset: Number) -> tuple[Number, Number]:
    """A range of pixels that holds the last of those with the greatest key. A backend may narrow it."""
    return index(0), index(errors.shape[0])


def draw_pixel(errors: Array, random_factors: Array, draw_number: Number, lane: Number) -> Number:
    """The index of a pixel, drawn with a probability in proportion to its error.

    `random_factors` holds 2 * SAMPLE_SIZE reciprocals of exponential variates, and each draw reads them from
    another offset. The pixel with the greatest product of error and factor has the probability wanted.
    """
    offset = (draw_number * 977) & (SAMPLE_SIZE - 1)
    first, last = draw_range(errors, random_factors, offset)
    best = i64(0)
    for i in range(first + lane, last, LANES):
        key = draw_key(errors[unsigned(i)] * random_factors[unsigned(offset + i)])
        best = max(best, i64(key) * SAMPLE_SIZE + i)
    return index(i64(team_max(best)) & (SAMPLE_SIZE - 1))


def copy_pixel(planes: Array, i: Number, centre: Array, lane: Number) -> None:
    barrier()
    for c in range(lane, CHANNELS, LANES):
        centre[c] = feature(planes, i, c)
    barrier()


def reset_errors(planes: Array, errors: Array, value: Number, lane: Number) -> None:
    for i in range(lane, index(errors.shape[0]), LANES):
        errors[unsigned(i)] = value if is_valid(planes, i) else f32(0)


def update_errors(planes: Array, centre: Array, errors: Array, lane: Number) -> None:
    """Take a new centre into account."""
    for i in range(lane, index(errors.shape[0]), LANES):
        errors[unsigned(i)] = min(errors[unsigned(i)], approximate_squared_distance(planes, i, centre))


def inertia_with(planes: Array, centre: Array, errors: Array, lane: Number) -> Number:
    """What the inertia would be if `centre` were added."""
    total = i64(0)
    for i in range(lane, index(errors.shape[0]), LANES):
        total += integer_error(min(errors[unsigned(i)], approximate_squared_distance(planes, i, centre)))
    # A team that is wider than a warp sums in float64, in which each of these two halves is exact.
    return (i64(team_sum(total >> 24)) << 24) + i64(team_sum(total & 0xFFFFFF))


@kernel(constants=("PACKED", "CHANNELS", "FIRST_CHANNEL"))
def fit_sample(
    task: Task,
    sample: Array,
    random_factors: Array,
    errors: Array,
    sums: Array,
    centres: Array,
    outcomes: Array,
) -> None:
    """Fit K-means to each image's `sample` of features. Each part is one restart.

    random_factors : rows for `draw_pixel`. The last restarts have one each, and the others share the first.
    errors, sums : working memory, of (n, restarts, sample size) and (n, restarts, k, CHANNELS + 1).
    centres : (n, restarts, k, CHANNELS), which it fills.
    outcomes : (n, restarts, 2), which gets the number of centres found, and their RMS error.
    """
    p, restart, lane = locate(task)
    planes = sample[p]
    own_errors = errors[p, restart]
    own_centres = centres[p, restart]
    own_sums = sums[p, restart]
    size = index(sample.shape[2])
    k = index(centres.shape[2])
    factors = random_factors[max(restart + index(random_factors.shape[0]) - index(centres.shape[1]), 0)]
    n_valid = 0
    for i in range(lane, size, LANES):
        n_valid += i32(is_valid(planes, i))
    n_valid = i32(team_sum(n_valid))

    # Seed by k-means++. The errors start out equal, so that any valid pixel may be the first centre.
    reset_errors(planes, own_errors, f32(1 << 20), lane)
    n_seeded = index(0)
    inertia = i64(0)
    while n_seeded < k:
        chosen = index(-1)
        for candidate in range(N_CANDIDATES if n_seeded > 0 else 1):
            i = draw_pixel(own_errors, factors, (restart * 256 + n_seeded) * N_CANDIDATES + candidate, lane)
            barrier()
            if own_errors[i] >= f32(MIN_SQUARED_GAP):
                copy_pixel(planes, i, own_centres[n_seeded], lane)
                new_inertia = inertia_with(planes, own_centres[n_seeded], own_errors, lane)
                if chosen < 0 or new_inertia < inertia:
                    chosen = i
                    inertia = new_inertia
        if chosen < 0:  # the sample has no other colour
            break
        copy_pixel(planes, chosen, own_centres[n_seeded], lane)
        if n_seeded == 0:
            reset_errors(planes, own_errors, f32(1e30), lane)
        update_errors(planes, own_centres[n_seeded], own_errors, lane)
        n_seeded += 1

    # Run Lloyd's iterations.
    tol = rms_error(inertia, n_valid) * f64(SAMPLE_TOL)
    for _ in range(MAX_SAMPLE_ITER * index(n_seeded > 0)):
        sum_pixels(planes, index(0), size, own_centres, n_seeded, own_sums, lane)
        barrier()
        shift = move_to_means(own_sums, own_centres, n_seeded, lane)
        barrier()
        if f64(shift) <= tol:
            break

    # Measure the final inertia. Adding a centre that is already there changes no error.
    reset_errors(planes, own_errors, f32(1e30), lane)
    for j in range(n_seeded):
        update_errors(planes, own_centres[j], own_errors, lane)
    if n_seeded > 0:
        inertia = inertia_with(planes, own_centres[0], own_errors, lane)
    barrier()
    if lane == 0:
        outcomes[p, restart, CLUSTER_COUNT] = f64(drop_empty_clusters(own_sums, own_centres, n_seeded))
        outcomes[p, restart, RMS_ERROR] = rms_error(inertia, n_valid)
