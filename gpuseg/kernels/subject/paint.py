"""From regions to a mask at full size. Along the outline, nearby regions vote on each pixel."""

from ..constants import MASKED
from ..definition import kernel
from ..floats import split_scale
from ..language import LANES, Array, Number, Task, barrier, f32, i32, index, locate, scratch, unsigned
from .cut import GRID
from .picture import FINE, HEIGHT, LEFT, TOP, WIDTH, colour, primary
from .regions import TILE, around, remoteness, unlikeness

OUTSIDE, INSIDE = 1, 2  # bits: the sides of the regions that can reach a tile
GRID_EDGES = GRID + 1
RUN = 256  # pixels of one tile that vote together, which is SIMD
TOLERANCE = 5.0 * FINE  # regions nearer than this have much the same vote


def sides_near(sides: Array, tile_row: Number, tile_column: Number, grid: Number) -> Number:
    top, bottom = around(tile_row, grid)
    left, right = around(tile_column, grid)
    seen = index(0)
    for row in range(top, bottom):
        for r in range(row * grid + left, row * grid + right):
            seen |= INSIDE * index(sides[unsigned(r)] > 0) + OUTSIDE * index(sides[unsigned(r)] < 0)
    return i32(seen)


def position(i: Number, start: Number, scale: Number) -> Number:
    """Of a pixel's centre, in pixels of the working picture."""
    return (f32(i32(i - index(start))) + f32(0.5)) * scale


def tile_at(where: Number, grid: Number) -> Number:
    return index(min(max(where * f32(1 / TILE), f32(0)), f32(grid - 1)))


def first_column(tile: Number, start: Number, scale: Number, width: Number, grid: Number) -> Number:
    """The first of a piece's columns that lies in this tile or a later one."""
    low, high = index(0), index(width)
    while low < high:
        middle = (low + high) >> 1
        if tile_at(position(middle, start, scale), grid) < tile:
            low = middle + 1
        else:
            high = middle
    return low


@kernel()
def paint(
    task: Task,
    pixels: Array,
    valid: Array,
    piece: Array,
    boxes: Array,
    tones: Array,
    stretches: Array,
    centres: Array,
    sides: Array,
    grid: int,
    masks: Array,
) -> None:
    """A part is a row of the piece."""
    p, line, lane = locate(task)
    row = pixels[p]
    out = masks[p]
    box = boxes[p]
    centre = centres[p]
    side = sides[p]
    stretch = stretches[p]
    half, rest, gain, more = split_scale(tones[p, 0], tones[p, 1])
    width = index(piece[WIDTH])
    down = position(index(piece[TOP]) + line, box[TOP], f32(grid * TILE) / f32(box[HEIGHT]))
    start, scale = index(box[LEFT]) - index(piece[LEFT]), f32(grid * TILE) / f32(box[WIDTH])
    top, bottom = around(tile_at(down, grid), grid)
    seen, starts = scratch(i32, GRID), scratch(i32, GRID_EDGES)
    xs, ys, zs, votes = scratch(f32, RUN), scratch(f32, RUN), scratch(f32, RUN), scratch(f32, RUN)
    for t in range(lane, grid + 1, LANES):
        starts[t] = i32(first_column(t, start, scale, width, grid))
        if t < grid:
            seen[t] = sides_near(side, tile_at(down, grid), t, grid)
    barrier()
    for tile in range(grid):
        left, right = around(tile, grid)
        for first in range(index(starts[tile]), index(starts[tile + 1]), RUN):
            count, i = min(RUN, index(starts[tile + 1]) - first), line * width + first
            for s in range(lane, count, LANES):
                votes[s] = f32(seen[tile] == INSIDE)
            if seen[tile] == INSIDE + OUTSIDE:
                for s in range(lane, count, LANES):
                    red = f32(primary(row, i + s, index(0), half, rest, gain, more))
                    green = f32(primary(row, i + s, index(1), half, rest, gain, more))
                    blue = f32(primary(row, i + s, index(2), half, rest, gain, more))
                    xs[s], ys[s], zs[s] = colour(red, green, blue, stretch)
                for tile_row in range(top, bottom):
                    for r in range(tile_row * grid + left, tile_row * grid + right):
                        for s in range(lane, count, LANES):
                            across = position(first + s, start, scale)
                            distance = remoteness(centre, r, down - f32(0.5), across - f32(0.5))
                            distance += unlikeness(centre, r, xs[s], ys[s], zs[s]) + f32(
                                TOLERANCE * TOLERANCE
                            )
                            votes[s] += side[unsigned(r)] / (distance * distance * distance)
            for s in range(lane, count, LANES):
                if MASKED:
                    votes[s] *= f32(valid[p, unsigned(i + s)])
                out[unsigned(i + s)] = votes[s] > 0
