"""Turn the superpixels that the graph cut chose into a mask of the original pixels. This is gpuseg's own.

Where the superpixels around a tile agree, all the pixels under that tile follow them. Elsewhere those
superpixels vote on each pixel, with a weight that falls steeply with their distance in colour and position.
"""

from ..constants import MASKED
from ..definition import kernel
from ..floats import split_scale
from ..language import LANES, Array, Number, Task, barrier, f32, i32, index, locate, scratch, unsigned
from .graph_cut import MAX_TILES
from .superpixels import TILE_SIDE, colour_distance, nearby_tiles, spatial_distance
from .working_image import (
    BLUE,
    GREEN,
    HEIGHT,
    LEFT,
    ORIGIN,
    PIECE_CONSTANTS,
    RED,
    STEPS_PER_LAB_UNIT,
    TOP,
    WIDTH,
    ZOOM,
    rgb_level,
    working_colour,
)

HAS_BACKGROUND, HAS_FOREGROUND = 1, 2  # the bits that `classes_near` gives
MAX_TILE_EDGES = MAX_TILES + 1
RUN_LENGTH = 256  # pixels under one tile that are voted on together, in loops that the CPU can vectorise
VOTE_TOLERANCE = 5.0 * STEPS_PER_LAB_UNIT  # Superpixels nearer than this all have much the same weight.


def classes_near(signs: Array, tile_row: Number, tile_column: Number, n_tiles: Number) -> Number:
    """Whether there is background, and whether foreground, among the superpixels that can reach a tile."""
    top, bottom = nearby_tiles(tile_row, n_tiles)
    left, right = nearby_tiles(tile_column, n_tiles)
    classes = index(0)
    for row in range(top, bottom):
        for s in range(row * n_tiles + left, row * n_tiles + right):
            sign = signs[unsigned(s)]
            classes |= HAS_FOREGROUND * index(sign > 0) + HAS_BACKGROUND * index(sign < 0)
    return i32(classes)


def working_position(i: Number, box_start: Number, scale: Number) -> Number:
    """Along one axis, how far the centre of pixel i is from the edge of the working image, in its pixels."""
    return (f32(i32(i - index(box_start))) + f32(0.5)) * scale


def tile_at(position: Number, n_tiles: Number) -> Number:
    return index(min(max(position * f32(1 / TILE_SIDE), f32(0)), f32(n_tiles - 1)))


def first_column(tile: Number, box_start: Number, scale: Number, width: Number, n_tiles: Number) -> Number:
    """The first of a piece's columns that lies under this tile or a later one, by binary search."""
    low, high = index(0), index(width)
    while low < high:
        middle = (low + high) >> 1
        if tile_at(working_position(middle, box_start, scale), n_tiles) < tile:
            low = middle + 1
        else:
            high = middle
    return low


@kernel(constants=PIECE_CONSTANTS)
def vote_on_pixels(
    task: Task,
    pixels: Array,
    valid: Array,
    extent: Array,
    boxes: Array,
    scales: Array,
    stretches: Array,
    centres: Array,
    signs: Array,
    n_tiles: int,
    masks: Array,
) -> None:
    """Fill the (n, size) masks of a piece. A part is a row of the piece.

    `working_image` describes the arrays up to `stretches`, `superpixels` the `centres`, and `graph_cut` the
    `signs`.
    """
    p, y, lane = locate(task)
    row = pixels[p]
    out = masks[p]
    box = boxes[p]
    image_centres = centres[p]
    image_signs = signs[p]
    stretch = stretches[p]
    origin_a, origin_b, zoom_a, zoom_b = split_scale(scales[p, ORIGIN], scales[p, ZOOM])
    width, side = index(extent[WIDTH]), f32(n_tiles * TILE_SIDE)
    working_y = working_position(index(extent[TOP]) + y, box[TOP], side / f32(box[HEIGHT]))
    box_left, x_scale = index(box[LEFT]) - index(extent[LEFT]), side / f32(box[WIDTH])
    top, bottom = nearby_tiles(tile_at(working_y, n_tiles), n_tiles)
    classes, tile_starts = scratch(i32, MAX_TILES), scratch(i32, MAX_TILE_EDGES)
    run_l, run_a, run_b = scratch(f32, RUN_LENGTH), scratch(f32, RUN_LENGTH), scratch(f32, RUN_LENGTH)
    votes = scratch(f32, RUN_LENGTH)
    for t in range(lane, n_tiles + 1, LANES):
        tile_starts[t] = i32(first_column(t, box_left, x_scale, width, n_tiles))
        if t < n_tiles:
            classes[t] = classes_near(image_signs, tile_at(working_y, n_tiles), t, n_tiles)
    barrier()
    for tile in range(n_tiles):
        left, right = nearby_tiles(tile, n_tiles)
        for run_x in range(index(tile_starts[tile]), index(tile_starts[tile + 1]), RUN_LENGTH):
            count, start = min(RUN_LENGTH, index(tile_starts[tile + 1]) - run_x), y * width + run_x
            for i in range(lane, count, LANES):
                votes[i] = f32(classes[tile] == HAS_FOREGROUND)
            if classes[tile] == HAS_FOREGROUND + HAS_BACKGROUND:
                for i in range(lane, count, LANES):
                    red = f32(rgb_level(row, start + i, index(RED), origin_a, origin_b, zoom_a, zoom_b))
                    green = f32(rgb_level(row, start + i, index(GREEN), origin_a, origin_b, zoom_a, zoom_b))
                    blue = f32(rgb_level(row, start + i, index(BLUE), origin_a, origin_b, zoom_a, zoom_b))
                    run_l[i], run_a[i], run_b[i] = working_colour(red, green, blue, stretch)
                for tile_row in range(top, bottom):
                    for s in range(tile_row * n_tiles + left, tile_row * n_tiles + right):
                        for i in range(lane, count, LANES):
                            working_x = working_position(run_x + i, box_left, x_scale)
                            # A superpixel's position is measured from the first pixel's centre, not its edge.
                            distance = spatial_distance(
                                image_centres, s, working_y - f32(0.5), working_x - f32(0.5)
                            )
                            in_colour = colour_distance(image_centres, s, run_l[i], run_a[i], run_b[i])
                            distance += in_colour + f32(VOTE_TOLERANCE * VOTE_TOLERANCE)
                            votes[i] += image_signs[unsigned(s)] / (distance * distance * distance)
            for i in range(lane, count, LANES):
                if MASKED:
                    votes[i] *= f32(valid[p, unsigned(start + i)])
                out[unsigned(start + i)] = votes[i] > 0
