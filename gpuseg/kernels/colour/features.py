"""Colour pixels as small integers, whose sums do not depend on order.

Features are int32 (n, planes, size), padded with invalid pixels to whole tiles, in one of two forms:

- Packed, for 8-bit RGB: one word holds three 10-bit channels, and bit 30 if it is valid (else it is 0).
  Centres are in eighths of a channel's step.
- Wide, for the rest: a plane for each channel, of up to 23 bits. An invalid pixel is -1 in every plane.

Either way a centre is `(colour - origin) * zoom`, in the units that `feature` returns.
"""

from ..colour_spaces import rgb_to_lab
from ..constants import CHANNELS, PIXEL_STRIDE, real
from ..definition import kernel
from ..floats import apply_scale, split_scale
from ..language import LANES, PART_SIZE, Array, Number, Task, f32, f64, i32, i64, index, locate, unsigned

TILE = 256
PACKED = True
LAB = True
EIGHTHS = 8
PACKED_ORIGIN, PACKED_ZOOM = -128.0, 4.0 * EIGHTHS  # for Lab; RGB starts at 0
WIDE_ORIGIN, WIDE_ZOOM = -256.0, 16384.0  # for Lab; other channels get theirs from their range


def feature(planes: Array, i: Number, c: Number) -> Number:
    if PACKED:
        return i32(((planes[0][unsigned(i)] >> (10 * c)) & 1023) * EIGHTHS)
    else:
        return planes[c][unsigned(i)]


def is_valid(planes: Array, i: Number) -> Number:
    if PACKED:
        return planes[0][unsigned(i)] > 0
    else:
        return planes[0][unsigned(i)] >= 0


def pack_channels(x: Number, y: Number, z: Number) -> Number:
    return i32(i32(x) | (i32(y) << 10) | (i32(z) << 20) | (1 << 30))


@kernel(lanes=256)
def from_rgb(task: Task, pixels: Array, whites: Array, features: Array) -> None:
    """From (n, size * PIXEL_STRIDE) interleaved RGB that is `whites` at white."""
    p, part, lane = locate(task)
    row = pixels[p]
    out = features[p]
    gain = f32(f64(1) / whites[p])
    size = index(pixels.shape[1]) // PIXEL_STRIDE
    for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, size), LANES):
        red = f32(row[unsigned(PIXEL_STRIDE * i)])
        green = f32(row[unsigned(PIXEL_STRIDE * i + 1)])
        blue = f32(row[unsigned(PIXEL_STRIDE * i + 2)])
        if LAB:
            x, y, z = rgb_to_lab(red * gain, green * gain, blue * gain)
            if PACKED:
                out[0][unsigned(i)] = pack_channels(
                    x * f32(4) + f32(512.5), y * f32(4) + f32(512.5), z * f32(4) + f32(512.5)
                )
            else:
                out[0][unsigned(i)] = widen(x)
                out[1][unsigned(i)] = widen(y)
                out[2][unsigned(i)] = widen(z)
        else:
            out[0][unsigned(i)] = pack_channels(red * f32(4), green * f32(4), blue * f32(4))


def widen(value: Number) -> Number:
    """A Lab channel as a wide feature. Clipping also tames NaN, whose pixel is then marked invalid."""
    clipped = min(value, f32(255)) if value > f32(WIDE_ORIGIN) else f32(WIDE_ORIGIN)
    return i32((clipped - f32(WIDE_ORIGIN)) * f32(WIDE_ZOOM) + f32(0.5))


@kernel(lanes=256)
def from_channels(task: Task, pixels: Array, origins: Array, zooms: Array, features: Array) -> None:
    """Wide features from the first CHANNELS of (n, size * PIXEL_STRIDE) interleaved values, as they are."""
    p, part, lane = locate(task)
    row = pixels[p]
    size = index(pixels.shape[1]) // PIXEL_STRIDE
    half, rest, gain, more = split_scale(origins[p], zooms[p])
    for c in range(CHANNELS):
        out = features[p, c]
        for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, size), LANES):
            value = apply_scale(row[unsigned(PIXEL_STRIDE * i + c)], half, rest, gain, more) + real(0.5)
            out[unsigned(i)] = i32(min(value, real(1 << 23))) if value > 0 else i32(0)


@kernel(lanes=256)
def draw_sample(
    task: Task, features: Array, before: int, size: int, total: int, jitter: Array, sample: Array
) -> None:
    """One pixel from each of equal stretches of a `total`-pixel image, given its piece from `before`.

    Each is the first valid pixel from a fixed, irregular place in its stretch, however the image was cut.
    """
    p, _, lane = locate(task)
    planes = features[p]
    out = sample[p]
    stretches = min(total, i64(index(sample.shape[2])))
    for s in range(lane, index(stretches), LANES):
        first = i64(s) * total // stretches
        last = i64(s + 1) * total // stretches
        i = max(first + i64(f64(last - first) * f64(jitter[s])) - before, i64(0))
        last = min(last - before, i64(size))
        while i < last and not is_valid(planes, i):
            i += 1
        if i < last and not is_valid(out, s):
            for c in range(index(sample.shape[1])):
                out[c][s] = planes[c][i]
