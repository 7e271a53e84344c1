"""sRGB to luminance and to CIE Lab (D65).

The two curves are a polynomial and a ratio of polynomials, good to 0.05 Lab units. Unlike tables they are
SIMD, and unlike `pow` they give the same bits on every device.
"""

from .constants import PIXEL_STRIDE, SMALL_INTEGERS, pixel_type
from .definition import kernel
from .language import LANES, PART_SIZE, Array, Number, Task, f32, i32, index, locate, unsigned

RED_WEIGHT, BLUE_WEIGHT = (
    0.2125,
    0.0721,
)  # their shares of luminance (Rec. 709, as in scikit-image); green has the rest
HEADROOM = 1.25  # floats may overshoot white by this much before they are clipped


def linear(v: Number) -> Number:
    """sRGB's gamma, undone."""
    v = min(max(v, f32(-0.25)), f32(HEADROOM))
    w = v * v
    low = f32(0.000873171417) + f32(0.0345499705) * v + (f32(0.496018004) + f32(0.792115097) * v) * w
    high = f32(-0.620917662) + f32(0.472560509) * v + (f32(-0.21911609) + f32(0.0439227269) * v) * w
    return low + high * (w * w) if v > f32(0.04045) else v * f32(1 / 12.92)


def lightness_curve(t: Number) -> Number:
    """The cube root, with Lab's straight toe."""
    over = f32(33.8946579) + t * (f32(911.658217) + t * (f32(3174.58045) + t * f32(1192.96874)))
    under = f32(128.981339) + t * (f32(1728.38651) + t * (f32(3023.70378) + t * f32(431.271054)))
    curved = (f32(0.0978778317) + t * over) / (f32(1) + t * under)
    return curved if t > f32(0.008856) else f32(7.787) * t + f32(16 / 116)


def rgb_to_lab(red: Number, green: Number, blue: Number) -> tuple[Number, Number, Number]:
    """From float32 channels that are 1 at white. A grey has a = b = 0 exactly."""
    g = linear(green)
    r = linear(red) - g
    b = linear(blue) - g
    x = lightness_curve(g + f32(0.433953) * r + f32(0.189828) * b)
    y = lightness_curve(g + f32(0.212671) * r + f32(0.072169) * b)
    z = lightness_curve(g + f32(0.017756) * r + f32(0.872766) * b)
    return f32(116) * y - f32(16), f32(500) * (x - y), f32(200) * (y - z)


def luminance(red: Number, green: Number, blue: Number) -> Number:
    """Of a grey, exactly that grey. Narrow integers stay integers."""
    if SMALL_INTEGERS:
        mixed = i32(RED_WEIGHT * 16384 + 0.5) * i32(i32(red) - i32(green)) + i32(
            BLUE_WEIGHT * 16384 + 0.5
        ) * i32(i32(blue) - i32(green))
        return i32(i32(green) + (i32(mixed + 8192) >> 14))
    else:
        # Shares are taken first, since the difference of two vast values could overflow.
        redder = pixel_type(RED_WEIGHT) * pixel_type(red) - pixel_type(RED_WEIGHT) * pixel_type(green)
        return (
            pixel_type(green)
            + redder
            + (pixel_type(BLUE_WEIGHT) * pixel_type(blue) - pixel_type(BLUE_WEIGHT) * pixel_type(green))
        )


@kernel(lanes=256)
def to_grey(task: Task, pixels: Array, grey: Array) -> None:
    """(n, size * PIXEL_STRIDE) interleaved RGB to (n, size) luminance."""
    p, part, lane = locate(task)
    row = pixels[p]
    out = grey[p]
    for i in range(part * PART_SIZE + lane, min(part * PART_SIZE + PART_SIZE, index(grey.shape[1])), LANES):
        out[unsigned(i)] = pixel_type(
            luminance(
                row[unsigned(PIXEL_STRIDE * i)],
                row[unsigned(PIXEL_STRIDE * i + 1)],
                row[unsigned(PIXEL_STRIDE * i + 2)],
            )
        )
