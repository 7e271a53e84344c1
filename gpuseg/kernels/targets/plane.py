"""Project each pixel to one number, and average those into the first level of the pyramid.

An image's *plane* is that number at every pixel. It is never stored at full size, but computed from the
pixels wherever it is needed, by the image's row of the (n, columns) table `projections`:

    plane = WEIGHTS . (pixel - ORIGIN) - |PENALTY . (pixel - ORIGIN)|, clipped to [CLIP_LOW, CLIP_HIGH]

A *spike* is a hot or dead pixel: one that is clipped, and differs from each of its neighbours by more than
SPIKE_STEP. It takes the mean of its neighbours.
"""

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
from .rows import NAN, STRIP, clamp_index

# The columns of `projections`. PENALTY is the first of three, for R, G and B, and applies only to RGB images.
ORIGIN, CLIP_LOW, CLIP_HIGH, SPIKE_STEP, PENALTY = range(5)
WEIGHTS = PENALTY + 3  # the first of one column for each channel

PART_ROWS = 8  # rows of the first level in one part


def plane_at(row: Array, x: Number, projection: Array) -> Number:
    """The plane at column x of a row of pixels, before it is clipped."""
    total, penalty = real(0), real(0)
    for c in range(CHANNELS):
        value = real(row[unsigned(PIXEL_STRIDE * x + c)]) - projection[ORIGIN]
        total += projection[WEIGHTS + c] * value
        if CHANNELS == 3:
            penalty += projection[PENALTY + c] * value
    return f32(total - absolute(penalty))


def spike_replacement(pixels: Array, y: Number, x: Number, projection: Array) -> Number:
    """The mean of a pixel's eight neighbours if it is far from them all, or else NaN."""
    value, total, count = plane_at(pixels[y], x, projection), f32(0), f32(0)
    for i in range(9):
        line = clamp_index(y + i // 3 - 1, index(pixels.shape[0]))
        column = clamp_index(x + i % 3 - 1, index(pixels.shape[1]) // PIXEL_STRIDE)
        if line == y and column == x:
            continue
        other = plane_at(pixels[line], column, projection)
        if not absolute(value - other) > f32(projection[SPIKE_STEP]):
            return f32(NAN)
        total += other
        count += f32(1)
    return total / count


def repair_spike(pixels: Array, y: Number, left: Number, s: Number, projection: Array, out: Array) -> None:
    """Replace `out[s]`, which is the plane at row y and column `left + s`, if it is a spike."""
    low, high = f32(projection[CLIP_LOW]), f32(projection[CLIP_HIGH])
    if out[s] == low or out[s] == high:
        value = spike_replacement(pixels, y, left + s, projection)
        if value == value:
            out[s] = min(max(value, low), high)


def load_plane_strip(
    pixels: Array,
    y: Number,
    left: Number,
    count: Number,
    valid_row: Array,
    masked: Number,
    projection: Array,
    out: Array,
    lane: Number,
) -> None:
    """Put `count` values of the plane into `out`, from row y and column `left` on, with spikes repaired.

    `pixels` is (rows, width * PIXEL_STRIDE). `valid_row` is read only if `masked`. A lane writes only the
    values `out[lane::LANES]`, so it can read those back without a barrier.
    """
    row = pixels[y]
    low, high = f32(projection[CLIP_LOW]), f32(projection[CLIP_HIGH])
    any_clipped = i32(0)
    for s in range(lane, count, LANES):
        value = plane_at(row, left + s, projection)
        clipped = value if value > low else low
        clipped = clipped if clipped < high else high
        out[s] = clipped
        any_clipped = i32(any_clipped | i32(clipped != value))
    if masked and any_clipped != 0:  # Invalid pixels need no repair.
        any_clipped = i32(0)
        for s in range(lane, count, LANES):
            any_clipped = i32(
                any_clipped | i32(valid_row[unsigned(left + s)] & ((out[s] == low) | (out[s] == high)))
            )
    if any_clipped == 0:
        return
    # Rows that cross a frame or a bright object are clipped too. The full test for spikes is slow, so a SIMD
    # loop first looks for any pixel that differs from both its left and its right neighbour.
    width, any_isolated = index(pixels.shape[1]) // PIXEL_STRIDE, i32(0)
    first = lane + LANES * index(left + lane == 0)
    for s in range(first, min(count, width - 1 - left), LANES):
        value, step = plane_at(row, left + s, projection), f32(projection[SPIKE_STEP])
        unlike_left = absolute(value - plane_at(row, left + s - 1, projection)) > step
        unlike_right = absolute(value - plane_at(row, left + s + 1, projection)) > step
        any_isolated = i32(any_isolated | i32(unlike_left & unlike_right))
    for s in range(lane, count * any_isolated, LANES):
        repair_spike(pixels, y, left, s, projection, out)
    # That loop left out the image's first and last column, so those always get the full test.
    for end in range(2):
        s = end * (width - 1) - left
        if any_isolated == 0 and s >= 0 and s < count and s % LANES == lane:
            repair_spike(pixels, y, left, s, projection, out)


@kernel(constants=("PIXEL_STRIDE", "CHANNELS", "real"), lanes=128)
def fill_first_level(
    task: Task,
    pixels: Array,
    valid: Array,
    masked: int,
    top: int,
    first: int,
    last: int,
    projections: Array,
    shift: int,
    pitch: int,
    pyramid: Array,
) -> None:
    """Average the plane over the valid pixels in squares of 2^shift, for image rows `first` to `last`.

    `pixels` is (n, rows, width * PIXEL_STRIDE) and starts at image row `top`, as does the (n, rows, width)
    `valid`, which is read only if `masked`. The level's rows in `pyramid` are `pitch` values apart. A part is
    one strip of PART_ROWS rows of the level.
    """
    p, part, lane = locate(task)
    values, totals, counts = scratch(f32, STRIP), scratch(f32, STRIP), scratch(f32, STRIP)
    band, projection, out = pixels[p], projections[p], pyramid[p]
    width = index(pixels.shape[2]) // PIXEL_STRIDE
    strips = ((pitch << shift) + STRIP - 1) // STRIP
    left = part % strips * STRIP
    count, squares = max(min(STRIP, width - left), 0), min(STRIP >> shift, pitch - (left >> shift))
    start = (first >> shift) + part // strips * PART_ROWS
    for y in range(start, min(start + PART_ROWS, ((last - 1) >> shift) + 1)):
        for s in range(lane, squares << shift, LANES):
            totals[s] = f32(0)
            counts[s] = f32(0)
        for line in range((y << shift) - top, min((y + 1) << shift, last) - top):
            valid_row = valid[p, line]
            load_plane_strip(band, line, left, count, valid_row, masked, projection, values, lane)
            if masked:
                for s in range(lane, count, LANES):
                    totals[s] += values[s] if valid_row[unsigned(left + s)] else f32(0)
                    counts[s] += f32(valid_row[unsigned(left + s)])
            else:
                for s in range(lane, count, LANES):
                    totals[s] += values[s]
                    counts[s] += f32(1)
        barrier()
        # A square with no valid pixel becomes 0 / 0, which is NaN.
        out_start = y * pitch + (left >> shift)
        if shift == 1:  # This is the usual case, so it has a form that compiles to SIMD.
            for s in range(lane, squares, LANES):
                out[unsigned(out_start + s)] = (totals[2 * s] + totals[2 * s + 1]) / (
                    counts[2 * s] + counts[2 * s + 1]
                )
        else:
            for s in range(lane, squares, LANES):
                total, weight = f32(0), f32(0)
                for t in range(s << shift, (s + 1) << shift):
                    total += totals[t]
                    weight += counts[t]
                out[unsigned(out_start + s)] = total / weight
        barrier()
