"""Convert sRGB to luminance and to CIE Lab (D65).

The two curves of Lab are approximated, by a polynomial and by a ratio of polynomials, to within 0.05 Lab
units. Unlike look-up tables these vectorise, and unlike `pow` they give the same bits on every device.
"""

from .constants import PIXEL_STRIDE, SMALL_INTEGERS, pixel_type
from .definition import kernel
from .language import LANES, PART_SIZE, Array, Number, Task, f32, i32, index, locate, unsigned

# The shares of red and blue in luminance (Rec. 709, as in scikit-image). Green has the rest.
RED_WEIGHT, BLUE_WEIGHT = 0.2125, 0.0721
HEADROOM = 1.25  # float pixels are clipped at this multiple of white


def srgb_to_linear(v: Number) -> Number:
    """Undo sRGB's gamma, for a channel that is 1 at white."""
    v = min(max(v, f32(-0.25)), f32(HEADROOM))
    w = v * v
    low = f32(0.000873171417) + f32(0.0345499705) * v + (f32(0.496018004) + f32(0.792115097) * v) * w
    high = f32(-0.620917662) + f32(0.472560509) * v + (f32(-0.21911609) + f32(0.0439227269) * v) * w
    return low + high * (w * w) if v > f32(0.04045) else v * f32(1 / 12.92)


def lightness_curve(t: Number) -> Number:
    """Lab's function f: the cube root, with a straight segment near 0."""
    numerator = f32(33.8946579) + t * (f32(911.658217) + t * (f32(3174.58045) + t * f32(1192.96874)))
    denominator = f32(128.981339) + t * (f32(1728.38651) + t * (f32(3023.70378) + t * f32(431.271054)))
    cube_root = (f32(0.0978778317) + t * numerator) / (f32(1) + t * denominator)
    return cube_root if t > f32(0.008856) else f32(7.787) * t + f32(16 / 116)


def rgb_to_xyz(red: Number, green: Number, blue: Number) -> tuple[Number, Number, Number]:
    """X, Y and Z as shares of white's, from float32 channels that are 1 at white.

    Red and blue enter as differences from green, so that a grey has exactly X = Y = Z, and a = b = 0.
    """
    g = srgb_to_linear(green)
    r = srgb_to_linear(red) - g
    b = srgb_to_linear(blue) - g
    x = g + f32(0.433953) * r + f32(0.189828) * b
    y = g + f32(0.212671) * r + f32(0.072169) * b
    z = g + f32(0.017756) * r + f32(0.872766) * b
    return x, y, z


def xyz_to_lab(x: Number, y: Number, z: Number) -> tuple[Number, Number, Number]:
    fx, fy, fz = lightness_curve(x), lightness_curve(y), lightness_curve(z)
    return f32(116) * fy - f32(16), f32(500) * (fx - fy), f32(200) * (fy - fz)


def rgb_to_lab(red: Number, green: Number, blue: Number) -> tuple[Number, Number, Number]:
    """L, a and b, from float32 channels that are 1 at white."""
    x, y, z = rgb_to_xyz(red, green, blue)
    return xyz_to_lab(x, y, z)


def luminance(red: Number, green: Number, blue: Number) -> Number:
    """The luminance of a pixel, rounded if it is of small integers. That of a grey is exactly its level."""
    if SMALL_INTEGERS:  # in fixed point, with 14 bits of fraction
        red_term = i32(RED_WEIGHT * 16384 + 0.5) * i32(i32(red) - i32(green))
        blue_term = i32(BLUE_WEIGHT * 16384 + 0.5) * i32(i32(blue) - i32(green))
        return i32(i32(green) + (i32(red_term + blue_term + 8192) >> 14))
    else:
        # The weights are applied first, since the difference of two very large values could overflow.
        red_part = pixel_type(RED_WEIGHT) * pixel_type(red) - pixel_type(RED_WEIGHT) * pixel_type(green)
        blue_part = pixel_type(BLUE_WEIGHT) * pixel_type(blue) - pixel_type(BLUE_WEIGHT) * pixel_type(green)
        return pixel_type(green) + red_part + blue_part


@kernel(constants=("PIXEL_STRIDE", "SMALL_INTEGERS", "pixel_type"), lanes=256)
def rgb_to_luminance(task: Task, pixels: Array, out: Array) -> None:
    """From (n, size * PIXEL_STRIDE) interleaved RGB to (n, size) luminance."""
    p, part, lane = locate(task)
    row = pixels[p]
    grey = out[p]
    for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(out.shape[1])), LANES):
        grey[unsigned(i)] = pixel_type(
            luminance(
                row[unsigned(PIXEL_STRIDE * i)],
                row[unsigned(PIXEL_STRIDE * i + 1)],
                row[unsigned(PIXEL_STRIDE * i + 2)],
            )
        )
