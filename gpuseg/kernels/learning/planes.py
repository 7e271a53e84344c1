"""From pixels to the float32 planes that features are computed on.

Plane 0 is the intensity, and the others hold colour. After them comes one spare plane, which holds each
pixel's validity until invalid pixels have been filled in, and then the intensity's fine detail.

A plane is stored flat, as rows of `pitch` values. It has a margin of `MARGIN` repeated edge pixels on every
side, so that a stencil needs no test for the border.
"""

from typing import Any

from ..constants import CHANNELS, MASKED, PIXEL_STRIDE, real
from ..definition import Constant, kernel
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    absolute,
    barrier,
    f32,
    index,
    locate,
    scratch,
    sqrt,
    unsigned,
)
from .pyramid import CELL, interpolate

N_PLANES: Any = Constant()  # int: without the spare plane

MARGIN = 12  # pixels: the reach of the line filter and of the smoothing before it, rounded up to whole cells
MAX_VALUE = 16.0  # planes are clipped to this magnitude, so that a hot pixel or a fill value stays local
MIN_DENOMINATOR = 0.05
SMOOTHING_STRIP = 512  # pixels of a row that are smoothed at once
SMOOTHING_SCRATCH = SMOOTHING_STRIP + 4


def plane_value(row: Array, x: Number, black: Number, gain: Number, upper: Array, lower: Array) -> Number:
    """The ratio of two affine functions of a pixel's channels. Each has its offset last."""
    numerator, denominator = upper[CHANNELS], lower[CHANNELS]
    for c in range(CHANNELS):
        value = (real(row[unsigned(x * PIXEL_STRIDE + c)]) - black) * gain
        clipped = f32(max(min(value, real(1e4)), real(-1e4)))
        numerator += upper[c] * clipped
        denominator += lower[c] * clipped
    return max(min(numerator / max(denominator, f32(MIN_DENOMINATOR)), f32(MAX_VALUE)), f32(-MAX_VALUE))


@kernel(constants=("N_PLANES", "CHANNELS", "PIXEL_STRIDE", "MASKED", "real"), lanes=128)
def convert(
    task: Task,
    pixels: Array,
    valid: Array,
    scaling: Array,
    numerators: Array,
    denominators: Array,
    planes: Array,
) -> None:
    """Fill one row of (n, N_PLANES + 1, rows, pitch) planes from (n, H, W * PIXEL_STRIDE) pixels.

    `scaling` holds the value of black and the factor that brings white to 1. `numerators` is
    (n, N_PLANES, CHANNELS + 1), and `denominators` is the same for all images. Invalid pixels become 0.
    """
    p, y, lane = locate(task)
    width, pitch = index(pixels.shape[2]) // PIXEL_STRIDE, index(planes.shape[3])
    source = min(max(y - MARGIN, 0), index(pixels.shape[1]) - 1)
    row = pixels[p, source]
    black, gain = real(scaling[0]), real(scaling[1])
    for plane in range(N_PLANES):
        out, upper, lower = planes[p, plane, y], numerators[p, plane], denominators[plane]
        for x in range(lane, width, LANES):
            value = plane_value(row, x, black, gain, upper, lower)
            if MASKED:
                value = value if valid[p, source][unsigned(x)] else f32(0)
            out[unsigned(MARGIN + x)] = value
    if MASKED:
        out = planes[p, N_PLANES, y]
        for x in range(lane, width, LANES):
            out[unsigned(MARGIN + x)] = f32(valid[p, source][unsigned(x)])
    barrier()
    for plane in range(N_PLANES + index(MASKED)):
        out = planes[p, plane, y]
        for x in range(lane, MARGIN, LANES):
            out[x] = out[MARGIN]
        for x in range(MARGIN + width + lane, pitch, LANES):
            out[x] = out[MARGIN + width - 1]


@kernel(constants=("N_PLANES",), lanes=128)
def fill_invalid(task: Task, sums: Array, planes: Array) -> None:
    """Give each invalid pixel of a row the weighted mean of the valid pixels around it.

    This is normalised convolution (Knutsson and Westin, 1993). `sums` holds the planes and their validity,
    blurred, with one value for each cell. Far from any valid pixel, the result falls to 0.
    """
    p, y, lane = locate(task)
    validity = planes[p, N_PLANES, y]
    for x in range(lane, index(planes.shape[3]), LANES):
        if validity[x] == f32(0):
            weight = interpolate(sums[p, N_PLANES], y - MARGIN, x - MARGIN, CELL) + f32(1e-5)
            for plane in range(N_PLANES):
                planes[p, plane, y, x] = interpolate(sums[p, plane], y - MARGIN, x - MARGIN, CELL) / weight


def binomial(a: Number, b: Number, c: Number, d: Number, e: Number) -> Number:
    """The five-tap approximation of a Gaussian with a sigma of one pixel."""
    return ((a + e) + f32(4) * (b + d) + f32(6) * c) * f32(1 / 16)


@kernel(constants=("N_PLANES",), lanes=128)
def smooth_intensity(task: Task, planes: Array, smoothed: Array) -> None:
    """Blur one row of the intensity, and put the root of what that removed in the spare plane.

    The grid has a part for each row but the outer two, which like the outer two columns stay unwritten.
    """
    p, part, lane = locate(task)
    y, pitch = part + 2, index(planes.shape[3])
    columns = scratch(f32, SMOOTHING_SCRATCH)
    source, out, detail = planes[p, 0], smoothed[p, y], planes[p, N_PLANES, y]
    a, b, c, d, e = source[y - 2], source[y - 1], source[y], source[y + 1], source[y + 2]
    for start in range(2, pitch - 2, SMOOTHING_STRIP):
        count = min(SMOOTHING_STRIP, pitch - 2 - start)
        for s in range(lane, count + 4, LANES):
            x = unsigned(start - 2 + s)
            columns[s] = binomial(a[x], b[x], c[x], d[x], e[x])
        barrier()
        for s in range(lane, count, LANES):
            x = unsigned(start + s)
            value = binomial(columns[s], columns[s + 1], columns[s + 2], columns[s + 3], columns[s + 4])
            out[x] = value
            detail[x] = sqrt(absolute(c[x] - value))
        barrier()


@kernel(lanes=128)
def average_cells(task: Task, planes: Array, cells: Array) -> None:
    """Fill one row of (n, planes, rows, columns) `cells` with the means of blocks of CELL x CELL pixels."""
    p, y, lane = locate(task)
    for plane in range(index(cells.shape[1])):
        source, out, top = planes[p, plane], cells[p, plane, y], MARGIN + CELL * y
        a, b, c, d = source[top], source[top + 1], source[top + 2], source[top + 3]
        for cell in range(lane, index(cells.shape[3]), LANES):
            total = f32(0)
            for step in range(CELL):
                x = unsigned(MARGIN + CELL * cell + step)
                total += (a[x] + b[x]) + (c[x] + d[x])
            out[unsigned(cell)] = total * f32(1 / (CELL * CELL))
