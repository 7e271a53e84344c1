"""Split the working image into superpixels by SLIC (Achanta et al., 2012), and build their adjacency graph.

The image is a square of `n_tiles` by `n_tiles` tiles. Each tile seeds one superpixel, which takes pixels only
from that tile and the eight around it. Superpixels are numbered like their tiles, in reading order, by `s`.

- `features` is (n, 1, size): packed words, as in `colour.features`, which are 0 where a pixel is invalid.
- `labels` is int32 (n, size): each pixel's superpixel, or -1 if the pixel is invalid.
- `centres` is float32 (n, superpixels, N_CENTRE_COLUMNS): each one's mean colour and position, and its area.

A superpixel has an edge in each of N_DIRECTIONS, to the neighbours that come after it: right, below left,
below and below right. Its edges to the other four neighbours belong to those.
"""

from ..definition import kernel
from ..language import LANES, Array, Number, Task, f32, i32, index, locate, u8, unsigned
from .working_image import STEPS_PER_LAB_UNIT

LAB_L, LAB_A, LAB_B, ROW, COLUMN, AREA = range(6)  # the last axis of `centres`
N_CENTRE_COLUMNS = 6
N_DIRECTIONS = 4

TILE_SIDE = 4  # pixels of the working image
COMPACTNESS = 2.5 * STEPS_PER_LAB_UNIT  # Being one pixel apart counts as much as 2.5 units of Lab.
EMPTY_ROW = 1e6  # the ROW of a superpixel with no pixels, which is so far away that it gets none back
VALID_BIT = 30  # of a packed word


def unpack_channels(word: Number) -> tuple[Number, Number, Number]:
    return i32(word & 1023), i32((word >> 10) & 1023), i32((word >> 20) & 1023)


def colour_distance(centres: Array, s: Number, lightness: Number, a: Number, b: Number) -> Number:
    """The squared distance from a colour to that of superpixel s."""
    dl = lightness - centres[unsigned(s), LAB_L]
    da = a - centres[unsigned(s), LAB_A]
    db = b - centres[unsigned(s), LAB_B]
    return dl * dl + da * da + db * db


def spatial_distance(centres: Array, s: Number, row: Number, column: Number) -> Number:
    """The squared distance from a position to that of superpixel s, in the units of `colour_distance`."""
    dy, dx = row - centres[unsigned(s), ROW], column - centres[unsigned(s), COLUMN]
    return (dy * dy + dx * dx) * f32(COMPACTNESS * COMPACTNESS)


def nearby_tiles(tile: Number, n_tiles: Number) -> tuple[Number, Number]:
    """Along one axis, the start and stop of a tile and its two neighbours."""
    return max(tile - 1, 0), min(tile + 2, n_tiles)


def neighbour_offset(direction: Number, n_tiles: Number) -> Number:
    """What to add to the number of a superpixel to get that of its neighbour in a direction."""
    return index(1) if direction == 0 else index(n_tiles + direction - 2)


@kernel()
def update_superpixels(task: Task, features: Array, labels: Array, n_tiles: int, centres: Array) -> None:
    """Compute `centres` from `labels`. A part is a row of tiles."""
    p, tile_row, lane = locate(task)
    words = features[p, 0]
    image_labels = labels[p]
    top, bottom = nearby_tiles(tile_row, n_tiles)
    for tile_column in range(lane, n_tiles, LANES):
        s = tile_row * n_tiles + tile_column
        left, right = nearby_tiles(tile_column, n_tiles)
        sum_l, sum_a, sum_b = index(0), index(0), index(0)
        sum_rows, sum_columns, area = index(0), index(0), index(0)
        for row in range(top * TILE_SIDE, bottom * TILE_SIDE):
            for tile in range(left, right):
                for x in range(TILE_SIDE):
                    i = (row * n_tiles + tile) * TILE_SIDE + x
                    # Another superpixel's word becomes 0 and adds nothing, so the loop needs no branch.
                    word = words[unsigned(i)] * index(image_labels[unsigned(i)] == s)
                    lightness, a, b = unpack_channels(word)
                    sum_l += lightness
                    sum_a += a
                    sum_b += b
                    sum_rows += row * (word >> VALID_BIT)
                    sum_columns += (tile * TILE_SIDE + x) * (word >> VALID_BIT)
                    area += word >> VALID_BIT
        inverse_area = f32(1) / f32(max(area, 1))
        centre = centres[p, s]
        centre[LAB_L] = f32(sum_l) * inverse_area
        centre[LAB_A] = f32(sum_a) * inverse_area
        centre[LAB_B] = f32(sum_b) * inverse_area
        centre[ROW] = f32(sum_rows) * inverse_area if area > 0 else f32(EMPTY_ROW)
        centre[COLUMN] = f32(sum_columns) * inverse_area
        centre[AREA] = f32(area)


@kernel(lanes=128)
def assign_to_superpixels(task: Task, features: Array, centres: Array, n_tiles: int, labels: Array) -> None:
    """Label each pixel with the superpixel that is nearest in colour and position. A part is a row."""
    p, row, lane = locate(task)
    words = features[p, 0]
    image_centres = centres[p]
    top, bottom = nearby_tiles(row // TILE_SIDE, n_tiles)
    for column in range(lane, n_tiles * TILE_SIDE, LANES):
        i = row * n_tiles * TILE_SIDE + column
        word = words[unsigned(i)]
        packed_l, packed_a, packed_b = unpack_channels(word)
        lightness, a, b = f32(packed_l), f32(packed_a), f32(packed_b)
        left, right = nearby_tiles(column // TILE_SIDE, n_tiles)
        min_distance, nearest = f32(1e30), index(0)
        for tile_row in range(top, bottom):
            for s in range(tile_row * n_tiles + left, tile_row * n_tiles + right):
                distance = colour_distance(image_centres, s, lightness, a, b)
                distance += spatial_distance(image_centres, s, f32(row), f32(column))
                nearest = s if distance < min_distance else nearest
                min_distance = min(min_distance, distance)
        labels[p, unsigned(i)] = i32(nearest) if word > 0 else i32(-1)


def add_boundary(boundaries: Array, s: Number, other: Number, n_tiles: Number) -> None:
    """Add one pixel's side to the boundary from s to `other`, if s has an edge to that superpixel."""
    direction = index(0) if other == s + 1 else index(other - s - n_tiles + 2)
    if other == s + 1 or (direction >= 1 and direction < N_DIRECTIONS):
        boundaries[direction, s] += f32(1 / TILE_SIDE)


@kernel()
def build_graph(
    task: Task, labels: Array, palette_labels: Array, n_tiles: int, histograms: Array, boundaries: Array
) -> None:
    """Count each superpixel's colours, and measure its boundaries. A part is a row of tiles.

    `palette_labels` is (n, size): each pixel's colour in its image's palette. Both outputs start as zeros.
    `histograms` is uint8 (n, palette, superpixels), and `boundaries` is float32 (n, N_DIRECTIONS,
    superpixels): the length of the boundary with each neighbour, in sides of a tile.
    """
    p, tile_row, lane = locate(task)
    image_labels = labels[p]
    lengths = boundaries[p]
    side = n_tiles * TILE_SIDE
    top, bottom = nearby_tiles(tile_row, n_tiles)
    for tile_column in range(lane, n_tiles, LANES):
        s = tile_row * n_tiles + tile_column
        left, right = nearby_tiles(tile_column, n_tiles)
        for row in range(top * TILE_SIDE, bottom * TILE_SIDE):
            for column in range(left * TILE_SIDE, right * TILE_SIDE):
                i = row * side + column
                if image_labels[unsigned(i)] == s:
                    histograms[p, palette_labels[p, unsigned(i)], s] += u8(1)
                    # At the border of the image a pixel is its own neighbour, which adds nothing.
                    add_boundary(lengths, s, image_labels[unsigned(i - index(column > 0))], n_tiles)
                    add_boundary(lengths, s, image_labels[unsigned(i + index(column + 1 < side))], n_tiles)
                    add_boundary(lengths, s, image_labels[unsigned(i - side * index(row > 0))], n_tiles)
                    add_boundary(
                        lengths, s, image_labels[unsigned(i + side * index(row + 1 < side))], n_tiles
                    )
