"""Small regions by local K-means seeded on tiles (SLIC), and what they hold and touch.

There is one region to a tile, and it takes pixels only from its own tile and the eight around it.
"""

from ..definition import kernel
from ..language import LANES, Array, Number, Task, f32, i32, index, locate, u8, unsigned
from .picture import FINE

TILE = 4  # pixels of the working picture
ROW, COLUMN, AREA = 3, 4, 5  # a centre's fields, after its three channels
FIELDS = 6
STRIDE = 2.5 * FINE  # one pixel apart counts as much as 2.5 units of Lab
NOWHERE = 1e6  # the row of a region with no pixels


def unpack(word: Number) -> tuple[Number, Number, Number]:
    return i32(word & 1023), i32((word >> 10) & 1023), i32((word >> 20) & 1023)


def unlikeness(centres: Array, r: Number, x: Number, y: Number, z: Number) -> Number:
    u, v, w = x - centres[unsigned(r), 0], y - centres[unsigned(r), 1], z - centres[unsigned(r), 2]
    return u * u + v * v + w * w


def remoteness(centres: Array, r: Number, row: Number, column: Number) -> Number:
    down, across = row - centres[unsigned(r), ROW], column - centres[unsigned(r), COLUMN]
    return (down * down + across * across) * f32(STRIDE * STRIDE)


def around(i: Number, grid: Number) -> tuple[Number, Number]:
    """The tiles next to the i-th along an axis, with itself."""
    return max(i - 1, 0), min(i + 2, grid)


def step(k: Number, grid: Number) -> Number:
    """From a region to its k-th later neighbour: right, below left, below, below right."""
    return index(1) if k == 0 else index(grid + k - 2)


@kernel()
def recentre(task: Task, features: Array, owners: Array, grid: int, centres: Array) -> None:
    """Each region's mean colour and place, and its area. A part is a row of tiles."""
    p, tile_row, lane = locate(task)
    words = features[p, 0]
    owner = owners[p]
    top, bottom = around(tile_row, grid)
    for tile_column in range(lane, grid, LANES):
        r = tile_row * grid + tile_column
        left, right = around(tile_column, grid)
        x, y, z, rows, columns, area = index(0), index(0), index(0), index(0), index(0), index(0)
        for row in range(top * TILE, bottom * TILE):
            for tile in range(left, right):
                for s in range(TILE):
                    i = (row * grid + tile) * TILE + s
                    word = words[unsigned(i)] * index(owner[unsigned(i)] == r)
                    u, v, w = unpack(word)
                    x += u
                    y += v
                    z += w
                    rows += row * (word >> 30)
                    columns += (tile * TILE + s) * (word >> 30)
                    area += word >> 30
        share = f32(1) / f32(max(area, 1))
        centre = centres[p, r]
        centre[0] = f32(x) * share
        centre[1] = f32(y) * share
        centre[2] = f32(z) * share
        centre[ROW] = f32(rows) * share if area > 0 else f32(NOWHERE)
        centre[COLUMN] = f32(columns) * share
        centre[AREA] = f32(area)


@kernel(lanes=128)
def assign(task: Task, features: Array, centres: Array, grid: int, owners: Array) -> None:
    """Each pixel's nearest region, or -1 if it is invalid. A part is a row of pixels."""
    p, row, lane = locate(task)
    words = features[p, 0]
    centre = centres[p]
    top, bottom = around(row // TILE, grid)
    for column in range(lane, grid * TILE, LANES):
        i = row * grid * TILE + column
        word = words[unsigned(i)]
        u, v, w = unpack(word)
        x, y, z = f32(u), f32(v), f32(w)
        left, right = around(column // TILE, grid)
        least, best = f32(1e30), index(0)
        for tile_row in range(top, bottom):
            for r in range(tile_row * grid + left, tile_row * grid + right):
                distance = unlikeness(centre, r, x, y, z) + remoteness(centre, r, f32(row), f32(column))
                best = r if distance < least else best
                least = min(least, distance)
        owners[p, unsigned(i)] = i32(best) if word > 0 else i32(-1)


def touch(bonds: Array, r: Number, other: Number, grid: Number) -> None:
    k = index(0) if other == r + 1 else index(other - r - grid + 2)
    if other == r + 1 or (k >= 1 and k <= 3):
        bonds[k, r] += f32(1 / TILE)


@kernel()
def link(task: Task, owners: Array, shades: Array, grid: int, counts: Array, bonds: Array) -> None:
    """Fill zeroed (n, palette, regions) `counts` of shades, and (n, 4, regions) `bonds`.

    A bond is the length, in tiles, of the boundary shared with a later neighbour.
    """
    p, tile_row, lane = locate(task)
    owner = owners[p]
    bond = bonds[p]
    side = grid * TILE
    top, bottom = around(tile_row, grid)
    for tile_column in range(lane, grid, LANES):
        r = tile_row * grid + tile_column
        left, right = around(tile_column, grid)
        for row in range(top * TILE, bottom * TILE):
            for column in range(left * TILE, right * TILE):
                i = row * side + column
                if owner[unsigned(i)] == r:
                    counts[p, shades[p, unsigned(i)], r] += u8(1)
                    touch(bond, r, owner[unsigned(i - index(column > 0))], grid)
                    touch(bond, r, owner[unsigned(i + index(column + 1 < side))], grid)
                    touch(bond, r, owner[unsigned(i - side * index(row > 0))], grid)
                    touch(bond, r, owner[unsigned(i + side * index(row + 1 < side))], grid)
