"""The one number that stands for each pixel, and the first level of its pyramid."""

from ..constants import CHANNELS, PIXEL_STRIDE, real
from ..definition import kernel
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    absolute,
    barrier,
    f32,
    i32,
    index,
    locate,
    scratch,
    unsigned,
)
from .rows import NAN, STRIP, clamp

# Columns of `views`. The plane is the channels times their WEIGHTS, less the size of RGB times ASIDE. It is
# held between LEAST and MOST, and a lone pixel beyond them that is SPIKE above its neighbours is mended.
ORIGIN, LEAST, MOST, SPIKE, ASIDE = range(5)
WEIGHTS = ASIDE + 3
ROWS = 8  # of the first level, in one part


def plane_at(row: Array, x: Number, view: Array) -> Number:
    total, aside = real(0), real(0)
    for c in range(CHANNELS):
        value = real(row[unsigned(PIXEL_STRIDE * x + c)]) - view[ORIGIN]
        total += view[WEIGHTS + c] * value
        if CHANNELS == 3:
            aside += view[ASIDE + c] * value
    return f32(total - absolute(aside))


def mended(pixels: Array, y: Number, x: Number, view: Array) -> Number:
    """The mean of a pixel's neighbours if it is far from them all, as a hot or dead pixel is; else NaN."""
    value, total, count = plane_at(pixels[y], x, view), f32(0), f32(0)
    for i in range(9):
        line = clamp(y + i // 3 - 1, index(pixels.shape[0]))
        column = clamp(x + i % 3 - 1, index(pixels.shape[1]) // PIXEL_STRIDE)
        if line == y and column == x:
            continue
        other = plane_at(pixels[line], column, view)
        if not absolute(value - other) > f32(view[SPIKE]):
            return f32(NAN)
        total += other
        count += f32(1)
    return total / count


def mend(pixels: Array, y: Number, left: Number, s: Number, view: Array, out: Array) -> None:
    least, most = f32(view[LEAST]), f32(view[MOST])
    if out[s] == least or out[s] == most:
        value = mended(pixels, y, left + s, view)
        if value == value:
            out[s] = min(max(value, least), most)


def load_row(
    pixels: Array,
    y: Number,
    left: Number,
    count: Number,
    keep: Array,
    masked: Number,
    view: Array,
    out: Array,
    lane: Number,
) -> None:
    """A stretch of the plane, from (rows, width * PIXEL_STRIDE) pixels. Lanes take values in turn."""
    row = pixels[y]
    least, most = f32(view[LEAST]), f32(view[MOST])
    beyond = i32(0)
    for s in range(lane, count, LANES):
        value = plane_at(row, left + s, view)
        held = value if value > least else least
        held = held if held < most else most
        out[s] = held
        beyond = i32(beyond | i32(held != value))
    if masked and beyond != 0:
        beyond = i32(0)
        for s in range(lane, count, LANES):
            beyond = i32(beyond | i32(keep[unsigned(left + s)] & ((out[s] == least) | (out[s] == most))))
    if beyond == 0:
        return
    # Rows that cross a frame or a bright object get this far too, and must not go pixel by pixel.
    width, lone = index(pixels.shape[1]) // PIXEL_STRIDE, i32(0)
    first = lane + LANES * index(left + lane == 0)
    for s in range(first, min(count, width - 1 - left), LANES):
        value, spike = plane_at(row, left + s, view), f32(view[SPIKE])
        before = absolute(value - plane_at(row, left + s - 1, view)) > spike
        lone = i32(lone | i32(before & (absolute(value - plane_at(row, left + s + 1, view)) > spike)))
    for s in range(lane, count * lone, LANES):
        mend(pixels, y, left, s, view, out)
    for end in range(2):
        s = end * (width - 1) - left
        if lone == 0 and s >= 0 and s < count and s % LANES == lane:
            mend(pixels, y, left, s, view, out)


@kernel(lanes=128)
def shrink(
    task: Task,
    pixels: Array,
    valid: Array,
    masked: int,
    top: int,
    first: int,
    last: int,
    views: Array,
    shift: int,
    pitch: int,
    pyramid: Array,
) -> None:
    """Means of the valid pixels in squares of 2^shift, for lines `first` to `last` of a band from `top`."""
    p, part, lane = locate(task)
    values, totals, counts = scratch(f32, STRIP), scratch(f32, STRIP), scratch(f32, STRIP)
    band, view, out = pixels[p], views[p], pyramid[p]
    width = index(pixels.shape[2]) // PIXEL_STRIDE
    strips = ((pitch << shift) + STRIP - 1) // STRIP
    left = part % strips * STRIP
    count, cells = max(min(STRIP, width - left), 0), min(STRIP >> shift, pitch - (left >> shift))
    start = (first >> shift) + part // strips * ROWS
    for y in range(start, min(start + ROWS, ((last - 1) >> shift) + 1)):
        for s in range(lane, cells << shift, LANES):
            totals[s] = f32(0)
            counts[s] = f32(0)
        for line in range((y << shift) - top, min((y + 1) << shift, last) - top):
            keep = valid[p, line]
            load_row(band, line, left, count, keep, masked, view, values, lane)
            if masked:
                for s in range(lane, count, LANES):
                    totals[s] += values[s] if keep[unsigned(left + s)] else f32(0)
                    counts[s] += f32(keep[unsigned(left + s)])
            else:
                for s in range(lane, count, LANES):
                    totals[s] += values[s]
                    counts[s] += f32(1)
        barrier()
        to = y * pitch + (left >> shift)
        if shift == 1:  # the usual case, in a form that is SIMD
            for s in range(lane, cells, LANES):
                out[unsigned(to + s)] = (totals[2 * s] + totals[2 * s + 1]) / (
                    counts[2 * s] + counts[2 * s + 1]
                )
        else:
            for s in range(lane, cells, LANES):
                total, weight = f32(0), f32(0)
                for t in range(s << shift, (s + 1) << shift):
                    total += totals[t]
                    weight += counts[t]
                out[unsigned(to + s)] = total / weight
        barrier()
