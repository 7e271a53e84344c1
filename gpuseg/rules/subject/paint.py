"""From regions to a mask at full size. Along the outline, nearby regions vote on each pixel."""

from ..floats import scaling
from ..switches import MASKED
from ..team import LANES, Array, Number, Task, at, f32, i32, index, place, scratch, sync, vectorize
from .cut import GRID
from .picture import FINE, HEIGHT, LEFT, TOP, WIDTH, colour, primary
from .regions import TILE, around, remoteness, unlikeness

OUTSIDE, INSIDE = 1, 2  # bits: the sides of the regions that can reach a tile
TOLERANCE = 5.0 * FINE  # regions nearer than this have much the same vote


def sides_near(sides: Array, tile_row: Number, tile_column: Number, grid: Number) -> Number:
    top, bottom = around(tile_row, grid)
    left, right = around(tile_column, grid)
    seen = index(0)
    for row in range(top, bottom):
        for r in range(row * grid + left, row * grid + right):
            seen |= INSIDE * index(sides[at(r)] > 0) + OUTSIDE * index(sides[at(r)] < 0)
    return i32(seen)


def position(i: Number, start: Number, scale: Number) -> Number:
    """Of a pixel's centre, in pixels of the working picture."""
    return (f32(i - index(start)) + f32(0.5)) * scale


def tile_at(where: Number, grid: Number) -> Number:
    return index(min(max(where * f32(1 / TILE), f32(0)), f32(grid - 1)))


@vectorize(lanes=128)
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
    p, line, lane = place(task)
    row = pixels[p]
    out = masks[p]
    box = boxes[p]
    centre = centres[p]
    side = sides[p]
    stretch = stretches[p]
    half, rest, gain, more = scaling(tones[p, 0], tones[p, 1])
    width = index(piece[WIDTH])
    down = position(index(piece[TOP]) + line, box[TOP], f32(grid * TILE) / f32(box[HEIGHT]))
    start, scale = index(box[LEFT]) - index(piece[LEFT]), f32(grid * TILE) / f32(box[WIDTH])
    top, bottom = around(tile_at(down, grid), grid)
    seen = scratch(i32, GRID)
    for t in range(lane, grid, LANES):
        seen[t] = sides_near(side, tile_at(down, grid), t, grid)
    sync()
    for column in range(lane, width, LANES):
        i = line * width + column
        across = position(column, start, scale)
        tile = tile_at(across, grid)
        vote = f32(seen[tile] == INSIDE)
        if seen[tile] == INSIDE + OUTSIDE:
            red = f32(primary(row, i, index(0), half, rest, gain, more))
            green = f32(primary(row, i, index(1), half, rest, gain, more))
            blue = f32(primary(row, i, index(2), half, rest, gain, more))
            x, y, z = colour(red, green, blue, stretch)
            left, right = around(tile, grid)
            for tile_row in range(top, bottom):
                for r in range(tile_row * grid + left, tile_row * grid + right):
                    distance = remoteness(centre, r, down - f32(0.5), across - f32(0.5))
                    distance += unlikeness(centre, r, x, y, z) + f32(TOLERANCE * TOLERANCE)
                    vote += side[at(r)] / (distance * distance * distance)
        if MASKED:
            vote *= f32(valid[p, at(i)])
        out[at(i)] = vote > 0
