"""From the cells' cuts to a mask.

A pixel is marked if a blend of itself and the fine level exceeds the cut. The fine level's part is taken
from the cut beforehand, which leaves one *bar* at that level for each pixel's own part to clear.
"""

from ..constants import PIXEL_STRIDE
from ..definition import kernel
from ..language import LANES, Array, Number, Task, barrier, f32, index, locate, scratch, unsigned
from .cells import CELL, CUT, FINE, SIGN, SMOOTH, SMOOTHING, SOFTENING
from .plane import load_row
from .pyramid import HEIGHT, PITCH, WIDTH
from .rows import PADDED, REACH, STRIP, between, blend, clamp, fetch, known, widen
from .smoothing import binomial

LINES = 32  # in one part
TWO_ROWS, THREE_ROWS = 2 * STRIP, 3 * PADDED


def valid_binomial(row: Array, s: Number) -> tuple[Number, Number]:
    """The weighted sum of those of three values from s that are valid, and their weight."""
    a, b, c = row[unsigned(s)], row[unsigned(s + 1)], row[unsigned(s + 2)]
    return binomial(known(a), known(b), known(c)), binomial(f32(a == a), f32(b == b), f32(c == c))


@kernel(lanes=128)
def set_bars(
    task: Task,
    pyramid: Array,
    shapes: Array,
    layouts: Array,
    plans: Array,
    grids: Array,
    pitch: int,
    bars: Array,
) -> None:
    """`grids` has its rows of `pitch` cells run together."""
    p, part, lane = locate(task)
    coarse, cuts, rows = scratch(f32, PADDED), scratch(f32, TWO_ROWS), scratch(f32, THREE_ROWS)
    flat, layout, out = pyramid[p], layouts[p], bars[p]
    shape, shift = shapes[layout[FINE]], index(layout[CELL] - layout[FINE])
    height, width, step = index(shape[HEIGHT]), index(shape[WIDTH]), index(shape[PITCH])
    columns, rows_of_cells = index(shapes[layout[CELL], WIDTH]), index(shapes[layout[CELL], HEIGHT])
    sign, smoothing, softening = plans[p, SIGN], plans[p, SMOOTHING], plans[p, SOFTENING]
    strips = (width + STRIP - 1) // STRIP
    left, first = part % strips * STRIP, part // strips * LINES
    count, held = min(STRIP, width - left), index(-2)
    for y in range(first, min(first + LINES, height)):
        above, down = between(y, shift)
        for line in range(max(above, held + 1), above + 2):  # each row of cells is widened once
            start = (clamp(line, rows_of_cells) + REACH) * pitch + REACH
            widen(grids[p, CUT], start, columns, left, count, shift, coarse, cuts, (line & 1) * STRIP, lane)
        held = above + 1
        barrier()
        for line in range(index(softening == 0), 3 - index(softening == 0)):
            start = index(layout[SMOOTH]) + clamp(y + line - 1, height) * step
            fetch(flat, start, width, left - 1, count + 2, rows, line * PADDED, lane)
        barrier()
        for s in range(lane, count * index(softening > 0), LANES):
            upper, upper_weight = valid_binomial(rows, s)
            middle, middle_weight = valid_binomial(rows, PADDED + s)
            lower, lower_weight = valid_binomial(rows, 2 * PADDED + s)
            soft = binomial(upper, middle, lower) / binomial(upper_weight, middle_weight, lower_weight)
            coarse[s] = blend(rows[PADDED + s + 1], soft, softening)
        for s in range(lane, count * index(softening == 0), LANES):
            coarse[s] = rows[PADDED + s + 1]
        upper_cuts, lower_cuts = (above & 1) * STRIP, (held & 1) * STRIP
        for s in range(lane, count, LANES):
            cut, value = (
                blend(cuts[unsigned(upper_cuts + s)], cuts[unsigned(lower_cuts + s)], down),
                sign * coarse[s],
            )
            out[unsigned(y * step + left + s)] = cut - smoothing * (value if value == value else cut)


@kernel(lanes=128)
def mark(
    task: Task,
    pixels: Array,
    valid: Array,
    masked: int,
    top: int,
    first: int,
    last: int,
    views: Array,
    shapes: Array,
    layouts: Array,
    plans: Array,
    bars: Array,
    mask: Array,
) -> None:
    """Fill `mask`, which holds lines `first` to `last`, from a band of pixels that starts at line `top`."""
    p, part, lane = locate(task)
    coarse, cuts, values = scratch(f32, PADDED), scratch(f32, TWO_ROWS), scratch(f32, STRIP)
    shift = index(layouts[p, FINE])
    height, columns, pitch = (
        index(shapes[shift, HEIGHT]),
        index(shapes[shift, WIDTH]),
        index(shapes[shift, PITCH]),
    )
    width, own = index(pixels.shape[2]) // PIXEL_STRIDE, plans[p, SIGN] * (f32(1) - plans[p, SMOOTHING])
    strips = (width + STRIP - 1) // STRIP
    left, start = part % strips * STRIP, first + part // strips * LINES
    count, held = min(STRIP, width - left), index(-2)
    for s in range(lane, count, LANES):
        values[s] = f32(0)
    for y in range(start, min(start + LINES, last)):
        above, down = between(y, shift)
        for line in range(max(above, held + 1), above + 2):  # each row of bars is widened once
            source = clamp(line, height) * pitch
            widen(bars[p], source, columns, left, count, shift, coarse, cuts, (line & 1) * STRIP, lane)
        held = above + 1
        keep = valid[p, y - top]
        if own != 0:
            load_row(pixels[p], y - top, left, count, keep, masked, views[p], values, lane)
        out, upper, lower = mask[p, y - first], (above & 1) * STRIP, (held & 1) * STRIP
        for s in range(lane, count, LANES):
            out[unsigned(left + s)] = own * values[s] > blend(
                cuts[unsigned(upper + s)], cuts[unsigned(lower + s)], down
            )
        if masked:
            for s in range(lane, count, LANES):
                out[unsigned(left + s)] = out[unsigned(left + s)] & keep[unsigned(left + s)]
