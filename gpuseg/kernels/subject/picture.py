"""The square working picture: the box around an image's valid pixels, averaged, stretched and in Lab."""

from ..colour.features import pack_channels
from ..colour_spaces import HEADROOM, rgb_to_lab
from ..constants import CHANNELS, MASKED, PIXEL_STRIDE, SMALL_INTEGERS, real
from ..definition import kernel
from ..floats import apply_scale, split_scale
from ..language import LANES, Array, Number, Task, barrier, f32, f64, i64, index, locate, team_max, unsigned

TOP, LEFT, HEIGHT, WIDTH = range(4)  # of a box or a piece
WHITE = 1 << 18  # the level of white, for pixels that are not narrow integers
LIGHT_WEIGHT = 0.5  # shade changes lightness far more than colour
FINE = 4  # steps of a packed channel in one unit of Lab


def primary(
    row: Array, i: Number, k: Number, half: Number, rest: Number, gain: Number, more: Number
) -> Number:
    """Red, green or blue as an integer: the mean of the k-th third of the channels, however many they are."""
    first = k * CHANNELS // 3
    last = max(first + 1, (k + 1) * CHANNELS // 3)
    total = index(0)
    for c in range(first, last):
        if SMALL_INTEGERS:
            total += index(row[unsigned(PIXEL_STRIDE * i + c)]) * 16
        else:
            value = apply_scale(row[unsigned(PIXEL_STRIDE * i + c)], half, rest, gain, more)
            total += index(min(value, real(HEADROOM * WHITE))) if value > 0 else index(0)
    return total // (last - first)


def colour(red: Number, green: Number, blue: Number, stretch: Array) -> tuple[Number, Number, Number]:
    """The three channels of a packed feature."""
    low, gain = stretch[0], stretch[1]
    x, y, z = rgb_to_lab((red - low) * gain, (green - low) * gain, (blue - low) * gain)
    return x * f32(FINE * LIGHT_WEIGHT) + f32(512), y * f32(FINE) + f32(512), z * f32(FINE) + f32(512)


def covered(i: Number, side: Number, start: Number, length: Number) -> tuple[Number, Number]:
    """The pixels whose centres lie in the i-th of `side` shares of `length`; if none do, the nearest."""
    share = f64(length) / f64(side)
    middle = index((f64(i) + f64(0.5)) * share)
    first = min(index(f64(i) * share + f64(0.5)), middle)
    last = max(index(f64(i + 1) * share + f64(0.5)), middle + 1)
    return index(start) + first, index(start) + last


@kernel(lanes=128)
def shrink(
    task: Task, pixels: Array, valid: Array, piece: Array, boxes: Array, tones: Array, sums: Array
) -> None:
    """Add a piece of each image to (n, side, side, 4) `sums` of red, green, blue and valid pixels."""
    p, y, lane = locate(task)
    row = pixels[p]
    box = boxes[p]
    half, rest, gain, more = split_scale(tones[p, 0], tones[p, 1])
    side = index(sums.shape[1])
    top, left, width = index(piece[TOP]), index(piece[LEFT]), index(piece[WIDTH])
    above, below = covered(y, side, box[TOP], box[HEIGHT])
    for x in range(lane, side, LANES):
        first, last = covered(x, side, box[LEFT], box[WIDTH])
        red, green, blue, count = i64(0), i64(0), i64(0), i64(0)
        for line in range(max(above - top, 0), min(below - top, index(piece[HEIGHT]))):
            for i in range(line * width + max(first - left, 0), line * width + min(last - left, width)):
                if MASKED:  # noqa: SIM102  (decided at compile time)
                    if not valid[p, unsigned(i)]:
                        continue
                # Numba would compile `primary` anew for each bare literal.
                red += primary(row, i, index(0), half, rest, gain, more)
                green += primary(row, i, index(1), half, rest, gain, more)
                blue += primary(row, i, index(2), half, rest, gain, more)
                count += 1
        sums[p, y, x, 0] += red
        sums[p, y, x, 1] += green
        sums[p, y, x, 2] += blue
        sums[p, y, x, 3] += count


def means(sums: Array, i: Number) -> tuple[Number, Number, Number]:
    count = f64(sums[4 * i + 3])
    return f32(f64(sums[4 * i]) / count), f32(f64(sums[4 * i + 1]) / count), f32(f64(sums[4 * i + 2]) / count)


@kernel(lanes=256)
def develop(task: Task, sums: Array, stretches: Array, features: Array) -> None:
    """(n, size * 4) sums to packed features, stretched from black to white so that exposure is no matter."""
    p, _, lane = locate(task)
    row = sums[p]
    out = features[p, 0]
    size = index(sums.shape[1]) // 4
    low, high = f32(1e9), f32(-1e9)
    for i in range(lane, size, LANES):
        if row[unsigned(4 * i + 3)] > 0:
            red, green, blue = means(row, i)
            low = min(min(low, red), min(green, blue))
            high = max(max(high, red), max(green, blue))
    low, high = -f32(team_max(-low)), f32(team_max(high))
    if lane == 0:
        stretches[p, 0] = low
        stretches[p, 1] = f32(1) / (high - low) if high > low else f32(0)
    barrier()
    for i in range(lane, size, LANES):
        if row[unsigned(4 * i + 3)] > 0:
            red, green, blue = means(row, i)
            x, y, z = colour(red, green, blue, stretches[p])
            out[unsigned(i)] = pack_channels(x + f32(0.5), y + f32(0.5), z + f32(0.5))
