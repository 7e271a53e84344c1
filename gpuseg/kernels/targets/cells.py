"""Grids of cells, and two-means in the tile around each. Tiles overlap, and so leave no seams.

`grids` is (n, layers, rows, columns). An image's cells are the pixels of one level of its pyramid, with REACH
more on every side. Values are multiplied by the image's sign, so that the object is the higher class.
"""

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
from .pyramid import HEIGHT, PITCH, START, WIDTH
from .rows import INF, NAN, PADDED, REACH, STRIP, greater, known

# Columns of `layouts`. CELL and FINE are levels; SMOOTH is where the fine level starts once it is smoothed.
# WINDOW, SPREAD, EDGE and TILE are radii in cells, of the opening, its mean, the sharpness and the two-means.
# STEPS is how many of those an image takes. OVERHANG lets the opening's window hang over the scene's edge.
# The last four are the box around the scene.
CELL, FINE, SMOOTH, WINDOW, SPREAD, EDGE, TILE, STEPS, OVERHANG, TOP, LEFT, TALL, WIDE = range(13)
# Columns of `plans`; see `methods.finding.tiles`.
SIGN, OFFSET, FLOOR, SHARE, SLOPES, TILT, LONE, CEILING, BLUR, SHARP, BLACK, PAPER, SMOOTHING, SOFTENING = (
    range(14)
)
PLAN_COLUMNS = 14
GROUND, SHARPNESS, CUT, FIRST, SECOND, THIRD = range(6)  # layers; the last three are working space
LAYERS = 6

LEAST, MOST, MEAN, SUM = range(4)  # what `spread` takes
BAND = 16  # grid rows in one part
CROWD = 0.12  # a tile with less than this share above its floor may hold mere specks of noise
DARKEST = 0.3  # shade lowers what is asked of ink's sharpness, down to this share
PLATEAU = 0.5  # ground that has this share of a plateau's height is part of it; a fifth less, and it is not
PRIOR = 0.02  # of a tile is imagined at the ground's level in its upper class, which is then never empty


def grid_of(layout: Array, shapes: Array, part: Number) -> tuple[Number, Number, Number, Number]:
    """An image's rows and columns with their margins, and the first and last row of this part."""
    shape = shapes[layout[CELL]]
    rows = index(shape[HEIGHT]) + 2 * REACH
    return rows, index(shape[WIDTH]) + 2 * REACH, part * BAND, min(part * BAND + BAND, rows)


def blocks_of(layout: Array, shapes: Array, y: Number) -> tuple[Number, Number]:
    """Where the two rows of pixels whose 2 x 2 blocks are row y of the grid start, with its margin."""
    shape = shapes[layout[CELL] - 1]
    start = index(layout[SMOOTH] if layout[FINE] == layout[CELL] - 1 else shape[START])
    upper = start + 2 * (y - REACH) * index(shape[PITCH]) - 2 * REACH
    return upper, upper + index(shape[PITCH])


@kernel(lanes=64)
def begin(task: Task, pyramid: Array, shapes: Array, layouts: Array, plans: Array, grids: Array) -> None:
    """Into FIRST the cells, and into SECOND the most that a pixel of each peaks over its neighbours."""
    p, part, lane = locate(task)
    flat, layout, plan = pyramid[p], layouts[p], plans[p]
    shape, sign = shapes[layout[CELL]], plan[SIGN]
    rows, columns, first, last = grid_of(layout, shapes, part)
    for y in range(first, last):
        out, peaks = grids[p, FIRST, y], grids[p, SECOND, y]
        for x in range(lane, columns, LANES):
            out[unsigned(x)] = f32(NAN)
            peaks[unsigned(x)] = f32(NAN)
        barrier()
        if y >= REACH and y < rows - REACH:
            start = index(shape[START]) + (y - REACH) * index(shape[PITCH]) - REACH
            for x in range(REACH + lane, columns - REACH, LANES):
                out[unsigned(x)] = sign * flat[unsigned(start + x)]
            upper, lower = blocks_of(layout, shapes, y)
            above = 2 * upper - lower if y > REACH else upper
            below = 2 * lower - upper if y + 1 < rows - REACH else lower
            for x in range(REACH + 1 + lane, (columns - REACH - 1) * index(layout[EDGE] > 0), LANES):
                # Two of the four pixels, on a diagonal, meet every row and column.
                i, j = upper + 2 * x, lower + 2 * x + 1
                first_peak = peak(
                    flat[unsigned(i)],
                    flat[unsigned(i - 1)],
                    flat[unsigned(i + 1)],
                    flat[unsigned(above + 2 * x)],
                    flat[unsigned(j - 1)],
                )
                last_peak = peak(
                    flat[unsigned(j)],
                    flat[unsigned(j - 1)],
                    flat[unsigned(j + 1)],
                    flat[unsigned(i + 1)],
                    flat[unsigned(below + 2 * x + 1)],
                )
                peaks[unsigned(x)] = greater(sign * first_peak, sign * last_peak)


def peak(value: Number, west: Number, east: Number, north: Number, south: Number) -> Number:
    return value - f32(0.25) * ((west + east) + (north + south))


@kernel(lanes=64)
def spread(
    task: Task, shapes: Array, layouts: Array, grids: Array, source: int, target: int, kind: int, column: int
) -> None:
    """The least, the most, the mean or the sum of the cells within the radius in `column` of each.

    All but the sum pass over invalid cells. Those get values too, so that an opening can hang over an
    edge and keep what rises towards it.
    """
    p, part, lane = locate(task)
    values, counts, totals = scratch(f32, PADDED), scratch(f32, PADDED), scratch(f32, STRIP)
    rows, columns, first, last = grid_of(layouts[p], shapes, part)
    radius = index(layouts[p, column])
    way = f32(-1) if kind == LEAST else f32(1)
    for y in range(first, last):
        out = grids[p, target, y]
        for left in range(0, columns, STRIP):
            count = min(STRIP, columns - left)
            low, high = max(radius - left, 0), min(count + 2 * radius, columns - left + radius)
            for s in range(lane, count + 2 * radius, LANES):
                values[s] = f32(-INF) if kind <= MOST else f32(0)
            for s in range(lane, (count + 2 * radius) * index(kind == MEAN), LANES):
                counts[s] = f32(0)
            barrier()
            for line in range(max(y - radius, 0), min(y + radius + 1, rows)):
                row = grids[p, source, line]
                if kind <= MOST:
                    for s in range(low + lane, high, LANES):
                        values[unsigned(s)] = greater(
                            way * row[unsigned(left - radius + s)], values[unsigned(s)]
                        )
                elif kind == SUM:
                    for s in range(low + lane, high, LANES):
                        values[unsigned(s)] += row[unsigned(left - radius + s)]
                else:
                    for s in range(low + lane, high, LANES):
                        value = row[unsigned(left - radius + s)]
                        values[unsigned(s)] += known(value)
                        counts[unsigned(s)] += f32(value == value)
            barrier()
            across(values, totals, count, radius, kind, lane)
            for s in range(lane, count, LANES):
                out[unsigned(left + s)] = way * totals[s] if totals[s] > f32(-INF) else f32(NAN)
            own = grids[p, source, y]
            for s in range(lane, count * index(kind == LEAST and layouts[p, OVERHANG] == 0), LANES):
                out[unsigned(left + s)] = (
                    out[unsigned(left + s)]
                    if own[unsigned(left + s)] == own[unsigned(left + s)]
                    else f32(NAN)
                )
            if kind == MEAN:
                across(counts, totals, count, radius, kind, lane)
                for s in range(lane, count, LANES):
                    out[unsigned(left + s)] /= totals[s]
            barrier()


@kernel(lanes=64)
def lay_light(task: Task, shapes: Array, layouts: Array, terms: Array, grids: Array) -> None:
    """Make a quadratic the GROUND. An opened one gives way to it on plateaus, whose height is the last term.

    NaN `terms` skip their image.
    """
    p, part, lane = locate(task)
    layout, term = layouts[p], terms[p]
    _, columns, first, last = grid_of(layout, shapes, part)
    side, left, step = f32(1 << index(layout[CELL])), f32(layout[LEFT]), f32(1) / f32(layout[WIDE])
    opened = layout[WINDOW] > 0
    for y in range(first, last * index(term[0] == term[0])):
        out = grids[p, GROUND, y]
        v = ((f32(y - REACH) + f32(0.5)) * side - f32(layout[TOP])) / f32(layout[TALL]) - f32(0.5)
        level, tilt, bend = term[0] + v * (term[1] + v * term[3]), term[2] + v * term[5], term[4]
        for x in range(lane, columns, LANES):
            u = ((f32(x - REACH) + f32(0.5)) * side - left) * step - f32(0.5)
            light = level + u * (tilt + u * bend)
            if opened:
                rise = out[unsigned(x)] - light
                light += rise * min(max((f32(PLATEAU) - rise / term[6]) * f32(5), f32(0)), f32(1))
            out[unsigned(x)] = light


def across(values: Array, totals: Array, count: Number, radius: Number, kind: Number, lane: Number) -> None:
    for s in range(lane, count, LANES):
        totals[s] = values[s]
    for step in range(radius):
        if kind <= MOST:
            for s in range(lane, count, LANES):
                pair = greater(values[unsigned(s + 2 * step + 1)], values[unsigned(s + 2 * step + 2)])
                totals[s] = greater(pair, totals[s])
        else:
            for s in range(lane, count, LANES):
                totals[s] += values[unsigned(s + 2 * step + 1)] + values[unsigned(s + 2 * step + 2)]


@kernel(lanes=64)
def split(task: Task, pyramid: Array, shapes: Array, layouts: Array, plans: Array, grids: Array) -> None:
    """Into FIRST the share of each cell that is above its cut, and into SECOND that share's mean height."""
    p, part, lane = locate(task)
    flat, layout, sign, offset = pyramid[p], layouts[p], plans[p, SIGN], plans[p, OFFSET]
    rows, columns, first, last = grid_of(layout, shapes, part)
    for y in range(first, last):
        shares, heights = grids[p, FIRST, y], grids[p, SECOND, y]
        for x in range(lane, columns, LANES):
            shares[unsigned(x)] = f32(0)
            heights[unsigned(x)] = f32(0)
        barrier()
        if y >= REACH and y < rows - REACH:
            cuts, ground = grids[p, CUT, y], grids[p, GROUND, y]
            upper, lower = blocks_of(layout, shapes, y)
            for x in range(REACH + lane, columns - REACH, LANES):
                cut, base = cuts[unsigned(x)], ground[unsigned(x)] + offset
                a, b = sign * flat[unsigned(upper + 2 * x)], sign * flat[unsigned(upper + 2 * x + 1)]
                c, d = sign * flat[unsigned(lower + 2 * x)], sign * flat[unsigned(lower + 2 * x + 1)]
                shares[unsigned(x)] = (f32(a > cut) + f32(b > cut) + f32(c > cut) + f32(d > cut)) * f32(0.25)
                total = over(a, cut, base) + over(b, cut, base) + over(c, cut, base) + over(d, cut, base)
                heights[unsigned(x)] = total * f32(0.25)


def over(value: Number, cut: Number, base: Number) -> Number:
    return value - base if value > cut else f32(0)


@kernel(lanes=64)
def cut(task: Task, shapes: Array, layouts: Array, plans: Array, grids: Array, step: int) -> None:
    """Each cell's CUT: its floor and, from step 1, a share of its tile's upper centre.

    The tile's sums of `split`'s two layers are in THIRD and FIRST.
    """
    p, part, lane = locate(task)
    layout, plan = layouts[p], plans[p]
    rows, columns, first, last = grid_of(layout, shapes, part)
    offset, floor, slopes, blur, sharp = plan[OFFSET], plan[FLOOR], plan[SLOPES], plan[BLUR], plan[SHARP]
    share, lone, black, paper = plan[SHARE], plan[LONE], plan[BLACK], plan[PAPER]
    # At the edge the ground is known from one side only, and light that rises there would pass for a thing.
    ceiling, tilt, reach = plan[CEILING], plan[TILT], 1 + index(layout[WINDOW] * (1 - layout[OVERHANG]))
    area = f32((2 * layout[TILE] + 1) * (2 * layout[TILE] + 1))
    prior, crowd = f32(PRIOR) * area, f32(1) / (f32(CROWD) * area)
    floors = scratch(f32, STRIP)
    for y in range(max(first, 1), min(last, rows - 1) * index(step <= layout[STEPS])):
        above, here, below = grids[p, GROUND, y - 1], grids[p, GROUND, y], grids[p, GROUND, y + 1]
        sharpness, out = grids[p, SHARPNESS, y], grids[p, CUT, y]
        shares, heights = grids[p, THIRD, y], grids[p, FIRST, y]
        for left in range(1, columns - 1, STRIP):
            count = min(STRIP, columns - 1 - left)
            for s in range(lane, count, LANES):
                x = left + s
                slope = absolute(known(here[unsigned(x + 1)] - here[unsigned(x - 1)]))
                slope += absolute(known(below[unsigned(x)] - above[unsigned(x)]))
                inward = min(min(x, columns - 1 - x), min(y, rows - 1 - y)) - REACH
                floors[s] = floor + f32(0.5) * slopes * slope + tilt * f32(i32(max(reach - inward, 0)))
            for s in range(lane, count * index(blur > 0), LANES):
                lit = min(greater((black - here[unsigned(left + s)]) * paper, f32(DARKEST)), f32(1))
                floors[s] += blur * greater(lit - sharpness[unsigned(left + s)] * sharp, f32(0))
            for s in range(lane, count * index(step > 0), LANES):
                marked = shares[unsigned(left + s)]
                least = greater(lone * (f32(1) - marked * crowd), floors[s])
                floors[s] = greater(share * heights[unsigned(left + s)] / (marked + prior), least)
            for s in range(lane, count, LANES):
                out[unsigned(left + s)] = here[unsigned(left + s)] + offset + min(floors[s], ceiling)
