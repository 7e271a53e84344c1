"""Encode colour pixels as *features*: small integers, whose sums do not depend on the order of the terms.

The features of n images are an int32 array (n, planes, size), padded with invalid pixels to a multiple of
TILE. They have one of two formats:

- *Packed*, for 8-bit RGB. There is one plane, in which a word holds three 10-bit channels. Bit 30 is set if
  the pixel is valid, and an invalid pixel is 0. `feature` returns a channel times SUBSTEPS, so that integer
  centres can lie between the values that pixels take.
- *Wide*, for other pixels. Each channel has a plane, of up to 23 bits. An invalid pixel is -1 in every plane.

In both formats a centre is `(colour - origin) * zoom`, in the units that `feature` returns.
"""

from typing import Any

from ..colour_spaces import rgb_to_xyz, xyz_to_lab
from ..constants import CHANNELS, PIXEL_STRIDE, real
from ..definition import Constant, kernel
from ..floats import apply_scale, split_scale
from ..language import LANES, PART_SIZE, Array, Number, Task, f32, f64, i32, i64, index, locate, unsigned

PACKED: Any = Constant()  # bool: the features are packed, not wide
LAB: Any = Constant()  # bool: RGB is converted to Lab as it is encoded

TILE = 256  # the pixels that a team clusters at a time
SUBSTEPS = 8  # the units of a centre in one step of a packed channel
PACKED_ORIGIN, PACKED_ZOOM = -128.0, 4.0 * SUBSTEPS  # for Lab; packed RGB has this zoom, and its origin is 0
WIDE_ORIGIN, WIDE_ZOOM = -256.0, 16384.0  # for Lab; other wide channels get theirs from the pixels' range


def feature(planes: Array, i: Number, c: Number) -> Number:
    """Channel c of pixel i of one image's features, in the units of centres."""
    if PACKED:
        return i32(((planes[0][unsigned(i)] >> (10 * c)) & 1023) * SUBSTEPS)
    else:
        return planes[c][unsigned(i)]


def is_valid(planes: Array, i: Number) -> Number:
    if PACKED:
        return planes[0][unsigned(i)] > 0
    else:
        return planes[0][unsigned(i)] >= 0


def pack_channels(x: Number, y: Number, z: Number) -> Number:
    """The packed word of a valid pixel, from three channels of 0 to 1023. Their fractions are dropped."""
    return i32(i32(x) | (i32(y) << 10) | (i32(z) << 20) | (1 << 30))


def wide_lab_channel(value: Number) -> Number:
    """A Lab channel as a wide feature. NaN becomes 0 here, and the host then marks its pixel invalid."""
    clipped = min(value, f32(255)) if value > f32(WIDE_ORIGIN) else f32(WIDE_ORIGIN)
    return i32((clipped - f32(WIDE_ORIGIN)) * f32(WIDE_ZOOM) + f32(0.5))


def read_rgb(row: Array, i: Number, gain: Number) -> tuple[Number, Number, Number]:
    """The channels of pixel i of interleaved RGB, times `gain`."""
    red = f32(row[unsigned(PIXEL_STRIDE * i)])
    green = f32(row[unsigned(PIXEL_STRIDE * i + 1)])
    blue = f32(row[unsigned(PIXEL_STRIDE * i + 2)])
    return red * gain, green * gain, blue * gain


def store_as_lab(out: Array, i: Number, x: Number, y: Number, z: Number) -> None:
    """Make a colour in XYZ pixel i of one image's Lab features."""
    lightness, a, b = xyz_to_lab(x, y, z)
    if PACKED:  # in quarters of a Lab unit above PACKED_ORIGIN, rounded
        out[0][unsigned(i)] = pack_channels(
            lightness * f32(4) + f32(512.5), a * f32(4) + f32(512.5), b * f32(4) + f32(512.5)
        )
    else:
        out[0][unsigned(i)] = wide_lab_channel(lightness)
        out[1][unsigned(i)] = wide_lab_channel(a)
        out[2][unsigned(i)] = wide_lab_channel(b)


def encode_lab(row: Array, first: Number, last: Number, gain: Number, out: Array, lane: Number) -> None:
    """Encode the pixels `first` to `last` - 1 of one image, whose white times `gain` is 1."""
    for i in range(first + lane, last, LANES):
        red, green, blue = read_rgb(row, i, gain)
        x, y, z = rgb_to_xyz(red, green, blue)
        store_as_lab(out, i, x, y, z)


@kernel(constants=("PIXEL_STRIDE", "PACKED", "LAB"), lanes=256)
def encode_rgb(task: Task, pixels: Array, whites: Array, features: Array) -> None:
    """Encode (n, size * PIXEL_STRIDE) interleaved RGB as Lab in either format, or as packed RGB.

    `whites` is (n,): the value of white in each image. Only Lab needs it.
    """
    p, part, lane = locate(task)
    row = pixels[p]
    out = features[p]
    last = min(part * PART_SIZE + PART_SIZE, index(pixels.shape[1]) // PIXEL_STRIDE)
    if LAB:
        encode_lab(row, part * PART_SIZE, last, f32(f64(1) / whites[p]), out, lane)
    else:
        for i in range(part * PART_SIZE + lane, last, LANES):
            red, green, blue = read_rgb(row, i, f32(4))
            out[0][unsigned(i)] = pack_channels(red, green, blue)


@kernel(constants=("PIXEL_STRIDE", "CHANNELS", "real"), lanes=256)
def encode_channels(task: Task, pixels: Array, origins: Array, zooms: Array, features: Array) -> None:
    """Encode the first CHANNELS of (n, size * PIXEL_STRIDE) interleaved values as wide features.

    `origins` and `zooms` are (n,). The colour space does not change.
    """
    p, part, lane = locate(task)
    row = pixels[p]
    size = index(pixels.shape[1]) // PIXEL_STRIDE
    origin_high, origin_low, gain, extra_gain = split_scale(origins[p], zooms[p])
    for c in range(CHANNELS):
        out = features[p, c]
        for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, size), LANES):
            stored = row[unsigned(PIXEL_STRIDE * i + c)]
            value = apply_scale(stored, origin_high, origin_low, gain, extra_gain) + real(0.5)
            out[unsigned(i)] = i32(min(value, real(1 << 23))) if value > 0 else i32(0)


@kernel(constants=("PACKED",), lanes=256)
def draw_sample(
    task: Task,
    features: Array,
    piece_offset: int,
    piece_size: int,
    image_size: int,
    jitter: Array,
    sample: Array,
) -> None:
    """Copy a stratified sample of each image's pixels into `sample`, which starts as invalid features.

    An image is divided into equal strata in reading order, one for each place in `sample`. Stratum s gives
    its first valid pixel that is at least the fraction `jitter[s]` of the way through it.

    `features` holds the `piece_size` pixels from `piece_offset` on. A large image takes one launch for each
    piece, in order. Places that are already filled are kept, so the sample does not depend on the pieces.
    """
    p, _, lane = locate(task)
    planes = features[p]
    out = sample[p]
    n_strata = min(image_size, i64(index(sample.shape[2])))
    for s in range(lane, index(n_strata), LANES):
        first = i64(s) * image_size // n_strata
        last = i64(s + 1) * image_size // n_strata
        i = max(first + i64(f64(last - first) * f64(jitter[s])) - piece_offset, i64(0))
        last = min(last - piece_offset, i64(piece_size))
        while i < last and not is_valid(planes, i):
            i += 1
        if i < last and not is_valid(out, s):
            for c in range(index(sample.shape[1])):
                out[c][s] = planes[c][i]
