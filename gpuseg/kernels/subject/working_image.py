"""Make the *working image*, a small square copy of an image in which the subject is sought.

It covers the bounding box of the image's valid pixels. Each of its pixels is the mean of the pixels under it,
stretched from black to white, converted to Lab, and packed into one word as in `colour.features`.

An image may arrive in several pieces. The kernels that read a piece share these arguments:

- `pixels` is (n, size * PIXEL_STRIDE), and `valid` is bool (n, size) if MASKED.
- `extent` is (4,): the rectangle that the piece covers in its image.
- `boxes` is (n, 4): each image's bounding box.
- `scales` is (n, 2): what turns floats and wide integers into levels, as `(value - ORIGIN) * ZOOM`.
"""

from ..colour.features import pack_channels
from ..colour_spaces import HEADROOM, rgb_to_lab
from ..constants import CHANNELS, MASKED, PIXEL_STRIDE, SMALL_INTEGERS, real
from ..definition import kernel
from ..floats import apply_scale, split_scale
from ..language import LANES, Array, Number, Task, barrier, f32, f64, i64, index, locate, team_max, unsigned

TOP, LEFT, HEIGHT, WIDTH = range(4)  # the columns of `boxes`, and the entries of `extent`
ORIGIN, ZOOM = range(2)  # the columns of `scales`
BLACK, GAIN = range(2)  # the columns of `stretches`, which take levels to 0 to 1 as `(level - BLACK) * GAIN`
RED, GREEN, BLUE, COUNT = range(4)  # the last axis of `sums`
N_SUMS = 4
N_STRETCH_COLUMNS = 2

WHITE_LEVEL = 1 << 18  # for floats and wide integers
LEVELS_PER_VALUE = 16  # for small integers, so that the mean of several channels keeps its fraction
LIGHTNESS_WEIGHT = 0.5  # Shading changes lightness far more than colour, so lightness counts for less.
STEPS_PER_LAB_UNIT = 4  # of a packed channel
PACKED_ZERO = 512  # the value of a packed channel at 0 in Lab

PIECE_CONSTANTS = ("PIXEL_STRIDE", "CHANNELS", "SMALL_INTEGERS", "MASKED", "real")


def rgb_level(
    row: Array, i: Number, third: Number, origin_a: Number, origin_b: Number, zoom_a: Number, zoom_b: Number
) -> Number:
    """The red, green or blue of pixel i, as an integer level.

    It is the mean of the first, second or last `third` of the channels, so any number of channels will do.
    The last four arguments come from `split_scale`.
    """
    first = third * CHANNELS // 3
    stop = max(first + 1, (third + 1) * CHANNELS // 3)
    total = index(0)
    for c in range(first, stop):
        if SMALL_INTEGERS:
            total += index(row[unsigned(PIXEL_STRIDE * i + c)]) * LEVELS_PER_VALUE
        else:
            value = apply_scale(row[unsigned(PIXEL_STRIDE * i + c)], origin_a, origin_b, zoom_a, zoom_b)
            total += index(min(value, real(HEADROOM * WHITE_LEVEL))) if value > 0 else index(0)
    return total // (stop - first)


def working_colour(red: Number, green: Number, blue: Number, stretch: Array) -> tuple[Number, Number, Number]:
    """Convert levels to the working image's L, a and b, as floats in the steps of a packed channel."""
    black, gain = stretch[BLACK], stretch[GAIN]
    lightness, a, b = rgb_to_lab((red - black) * gain, (green - black) * gain, (blue - black) * gain)
    return (
        lightness * f32(STEPS_PER_LAB_UNIT * LIGHTNESS_WEIGHT) + f32(PACKED_ZERO),
        a * f32(STEPS_PER_LAB_UNIT) + f32(PACKED_ZERO),
        b * f32(STEPS_PER_LAB_UNIT) + f32(PACKED_ZERO),
    )


def source_range(i: Number, side: Number, box_start: Number, box_length: Number) -> tuple[Number, Number]:
    """Along one axis, the start and stop of the pixels whose centres lie under working pixel i of `side`.

    If the box is so small that none does, the range holds the nearest pixel.
    """
    step = f64(box_length) / f64(side)
    nearest = index((f64(i) + f64(0.5)) * step)
    start = min(index(f64(i) * step + f64(0.5)), nearest)
    stop = max(index(f64(i + 1) * step + f64(0.5)), nearest + 1)
    return index(box_start) + start, index(box_start) + stop


@kernel(constants=PIECE_CONSTANTS, lanes=128)
def sum_blocks(
    task: Task, pixels: Array, valid: Array, extent: Array, boxes: Array, scales: Array, sums: Array
) -> None:
    """Add a piece's valid pixels to the working pixels that they lie under. A part is a row of those.

    `sums` is int64 (n, side, side, N_SUMS), and starts as zeros.
    """
    p, y, lane = locate(task)
    row = pixels[p]
    box = boxes[p]
    origin_a, origin_b, zoom_a, zoom_b = split_scale(scales[p, ORIGIN], scales[p, ZOOM])
    side = index(sums.shape[1])
    top, left, width = index(extent[TOP]), index(extent[LEFT]), index(extent[WIDTH])
    y_start, y_stop = source_range(y, side, box[TOP], box[HEIGHT])
    for x in range(lane, side, LANES):
        x_start, x_stop = source_range(x, side, box[LEFT], box[WIDTH])
        red, green, blue, count = i64(0), i64(0), i64(0), i64(0)
        for j in range(max(y_start - top, 0), min(y_stop - top, index(extent[HEIGHT]))):
            for i in range(j * width + max(x_start - left, 0), j * width + min(x_stop - left, width)):
                if MASKED:  # noqa: SIM102  (decided at compile time)
                    if not valid[p, unsigned(i)]:
                        continue
                # Without `index`, Numba would compile `rgb_level` once for each of the three numbers.
                red += rgb_level(row, i, index(RED), origin_a, origin_b, zoom_a, zoom_b)
                green += rgb_level(row, i, index(GREEN), origin_a, origin_b, zoom_a, zoom_b)
                blue += rgb_level(row, i, index(BLUE), origin_a, origin_b, zoom_a, zoom_b)
                count += 1
        sums[p, y, x, RED] += red
        sums[p, y, x, GREEN] += green
        sums[p, y, x, BLUE] += blue
        sums[p, y, x, COUNT] += count


def mean_levels(sums: Array, i: Number) -> tuple[Number, Number, Number]:
    count = f64(sums[N_SUMS * i + COUNT])
    return (
        f32(f64(sums[N_SUMS * i + RED]) / count),
        f32(f64(sums[N_SUMS * i + GREEN]) / count),
        f32(f64(sums[N_SUMS * i + BLUE]) / count),
    )


@kernel(lanes=256)
def sums_to_features(task: Task, sums: Array, stretches: Array, features: Array) -> None:
    """Turn (n, size * N_SUMS) sums into the working images, whose (n, 1, size) `features` start as zeros.

    Each image's darkest level becomes black and its lightest white, so that exposure does not matter. That
    stretch is written to (n, 2) `stretches`, for `full_size_mask` to apply to the original pixels.
    """
    p, _, lane = locate(task)
    row = sums[p]
    out = features[p, 0]
    size = index(sums.shape[1]) // N_SUMS
    low, high = f32(1e9), f32(-1e9)
    for i in range(lane, size, LANES):
        if row[unsigned(N_SUMS * i + COUNT)] > 0:
            red, green, blue = mean_levels(row, i)
            low = min(min(low, red), min(green, blue))
            high = max(max(high, red), max(green, blue))
    low, high = -f32(team_max(-low)), f32(team_max(high))
    if lane == 0:
        stretches[p, BLACK] = low
        stretches[p, GAIN] = f32(1) / (high - low) if high > low else f32(0)
    barrier()
    for i in range(lane, size, LANES):
        if row[unsigned(N_SUMS * i + COUNT)] > 0:
            red, green, blue = mean_levels(row, i)
            lightness, a, b = working_colour(red, green, blue, stretches[p])
            out[unsigned(i)] = pack_channels(lightness + f32(0.5), a + f32(0.5), b + f32(0.5))
