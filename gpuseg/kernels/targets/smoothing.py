"""The fine level, smoothed: along lines where those are sought, and at the points of a sample."""

from ..definition import kernel
from ..language import LANES, Array, Number, Task, barrier, f32, i64, index, locate, scratch, unsigned
from .cells import CELL, EDGE, FINE, GROUND, LEFT, SHARPNESS, SIGN, SMOOTH, TALL, TOP, WIDE
from .pyramid import HEIGHT, PITCH, START, WIDTH
from .rows import INF, NAN, REACH, between, blend, clamp, fetch, greater

TAPS = 2 * REACH + 1  # pixels along a line
SPAN = 256  # columns in one part
ROWS = 16  # and rows
LINE = SPAN + 2 * REACH
BLOCK = (ROWS + 2 * REACH) * LINE
ALONG = 0.7  # the share of a smoothed value that is its line's mean; the rest is its own
PLAIN, SOFT, BELOW, SHARP = range(4)  # rows of `probes`


@kernel(lanes=256)
def follow(task: Task, pyramid: Array, shapes: Array, layouts: Array, plans: Array, steps: Array) -> None:
    """Draw each pixel towards the highest mean of the short lines through it, whose offsets are `steps`."""
    p, part, lane = locate(task)
    block, best = scratch(f32, BLOCK), scratch(f32, SPAN)
    flat, layout, sign = pyramid[p], layouts[p], plans[p, SIGN]
    shape = shapes[layout[FINE]]
    height, width, pitch = index(shape[HEIGHT]), index(shape[WIDTH]), index(shape[PITCH])
    strips = (pitch + SPAN - 1) // SPAN
    top, left = part // strips * ROWS, part % strips * SPAN
    if layout[SMOOTH] == shape[START] or top >= height:
        return
    count = min(SPAN, pitch - left)
    for line in range(ROWS + 2 * REACH):
        start = index(shape[START]) + clamp(top + line - REACH, height) * pitch
        fetch(flat, start, width, left - REACH, count + 2 * REACH, block, line * LINE, lane)
    barrier()
    for y in range(top, min(top + ROWS, height + (height & 1))):
        centre = (y - top + REACH) * LINE + REACH
        for s in range(lane, count, LANES):
            best[s] = f32(-INF)
        for way in range(index(steps.shape[0])):
            step = steps[way]
            for s in range(lane, count, LANES):
                total = f32(0)
                for tap in range(TAPS):
                    total += block[unsigned(centre + index(step[tap]) + s)]
                best[s] = greater(sign * total, best[s])
        for s in range(lane, count, LANES):
            own = block[unsigned(centre + s)] if y < height and left + s < width else f32(NAN)
            along = blend(own, sign * best[s] * f32(1 / TAPS), f32(ALONG))
            flat[unsigned(index(layout[SMOOTH]) + y * pitch + left + s)] = (
                along if best[s] > f32(-INF) else own
            )


def binomial(west: Number, middle: Number, east: Number) -> Number:
    return (west + east + f32(2) * middle) * f32(0.25)


def along_row(flat: Array, start: Number, x: Number, width: Number) -> Number:
    return binomial(
        flat[unsigned(start + max(x - 1, 0))],
        flat[unsigned(start + x)],
        flat[unsigned(start + min(x + 1, width - 1))],
    )


@kernel(lanes=256)
def probe(
    task: Task,
    pyramid: Array,
    shapes: Array,
    layouts: Array,
    grids: Array,
    grounded: int,
    points: Array,
    probes: Array,
) -> None:
    """At `points`, in 65,536ths of an image's box: the fine level, plain and soft; ground; and sharpness."""
    p, part, lane = locate(task)
    flat, layout, out = pyramid[p], layouts[p], probes[p]
    shape, cell = shapes[layout[FINE]], index(layout[CELL])
    height, width, pitch = index(shape[HEIGHT]), index(shape[WIDTH]), index(shape[PITCH])
    for s in range(part * 1024 + lane, min(part * 1024 + 1024, index(points.shape[1])), LANES):
        line = index(layout[TOP]) + index(i64(points[0, s]) * i64(layout[TALL]) >> 16)
        column = index(layout[LEFT]) + index(i64(points[1, s]) * i64(layout[WIDE]) >> 16)
        y, x = line >> index(layout[FINE]), column >> index(layout[FINE])
        start = index(layout[SMOOTH]) + y * pitch
        above, below = start - (pitch if y > 0 else 0), start + (pitch if y + 1 < height else 0)
        own = flat[unsigned(start + x)]
        soft = binomial(
            along_row(flat, above, x, width),
            along_row(flat, start, x, width),
            along_row(flat, below, x, width),
        )
        out[PLAIN, s] = own
        out[SOFT, s] = soft if soft == soft else own
        if grounded:
            y, down = between(line, cell)
            x, across = between(column, cell)
            upper, lower = grids[p, GROUND, y + REACH], grids[p, GROUND, y + REACH + 1]
            x += REACH
            out[BELOW, s] = blend(
                blend(upper[unsigned(x)], upper[unsigned(x + 1)], across),
                blend(lower[unsigned(x)], lower[unsigned(x + 1)], across),
                down,
            )
            out[SHARP, s] = f32(0)
            if layout[EDGE] > 0:
                out[SHARP, s] = grids[
                    p, SHARPNESS, unsigned((line >> cell) + REACH), unsigned((column >> cell) + REACH)
                ]
