"""Estimate a background and a threshold for each cell of an image. `tables` defines the terms and the arrays.

The background is a grey-level morphological opening (Serra, 1982) or a quadratic surface. The threshold comes
from two-means in the tile around the cell, with the lower centre held at the background. Each cell has its
own tile, so tiles overlap and leave no seams. The thresholds' formula is gpuseg's own.

In every kernel here, a part is PART_ROWS rows of an image's grid.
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
from .rows import INF, MARGIN, NAN, PADDED_STRIP, STRIP, larger, nan_to_zero
from .tables import (
    BACKGROUND,
    BLACK_LEVEL,
    BLUR_PENALTY,
    BRIGHTNESS_SCALE,
    CEILING,
    CELL_CONTRAST,
    CELL_LEVEL,
    CELL_MEANS,
    CELL_SHARE,
    EDGE_RISE,
    FINE_LEVEL,
    FINE_START,
    FLOOR,
    LARGE_OBJECT_CONTRAST,
    N_ITER,
    OFFSET,
    OPENING_RADIUS,
    OVERHANG,
    PEAKS,
    POLARITY,
    SCENE_HEIGHT,
    SCENE_LEFT,
    SCENE_TOP,
    SCENE_WIDTH,
    SHARPNESS,
    SHARPNESS_RADIUS,
    SHARPNESS_SCALE,
    SLOPE_FACTOR,
    SPECK_FLOOR,
    TERM_1,
    TERM_U,
    TERM_UU,
    TERM_UV,
    TERM_V,
    TERM_VV,
    THRESHOLD,
    THRESHOLD_FRACTION,
    TILE_CONTRAST,
    TILE_RADIUS,
    TILE_SHARE,
)

MINIMUM, MAXIMUM, MEAN, SUM = range(4)  # the operations of `box_filter`, which relies on this order
PART_ROWS = 16
SPARSE_SHARE = 0.12  # A tile with less than this share above its threshold may hold only specks of noise.
MIN_ILLUMINATION = 0.3  # Edges are weaker in shade, so less sharpness is required there, down to this share.
# An opening that has risen by this share of a large object's contrast lies on that object. One that has
# risen by 0.2 less does not, and between the two the surface and the opening are blended.
LARGE_OBJECT_RISE = 0.5
# This share of a tile is added to its object class with no contrast, so it is never empty.
PRIOR_SHARE = 0.02


def grid_extent(geom: Array, levels: Array, part: Number) -> tuple[Number, Number, Number, Number]:
    """The rows and columns of an image's grid with its margins, and the first and end row of this part.

    `geom` is the image's row of `geometry`, here and below.
    """
    level = levels[geom[CELL_LEVEL]]
    rows = index(level[HEIGHT]) + 2 * MARGIN
    return rows, index(level[WIDTH]) + 2 * MARGIN, part * PART_ROWS, min(part * PART_ROWS + PART_ROWS, rows)


def child_rows(geom: Array, levels: Array, y: Number) -> tuple[Number, Number]:
    """Where the two rows that make up grid row y start, in the level below the cell level.

    They are offset for the margin, so the cell in grid column x covers the values 2x and 2x + 1 of each.
    """
    level = levels[geom[CELL_LEVEL] - 1]
    start = index(geom[FINE_START] if geom[FINE_LEVEL] == geom[CELL_LEVEL] - 1 else level[START])
    upper = start + 2 * (y - MARGIN) * index(level[PITCH]) - 2 * MARGIN
    return upper, upper + index(level[PITCH])


def above_neighbours(value: Number, west: Number, east: Number, north: Number, south: Number) -> Number:
    return value - f32(0.25) * ((west + east) + (north + south))


@kernel(lanes=64)
def load_cells(
    task: Task, pyramid: Array, levels: Array, geometry: Array, polarities: Array, grids: Array
) -> None:
    """Fill CELL_MEANS and, for images that use sharpness, PEAKS. Their margins are NaN."""
    p, part, lane = locate(task)
    flat, geom = pyramid[p], geometry[p]
    level, polarity = levels[geom[CELL_LEVEL]], polarities[p]
    rows, columns, first, last = grid_extent(geom, levels, part)
    for y in range(first, last):
        means, peaks = grids[p, CELL_MEANS, y], grids[p, PEAKS, y]
        for x in range(lane, columns, LANES):
            means[unsigned(x)] = f32(NAN)
            peaks[unsigned(x)] = f32(NAN)
        barrier()
        if y >= MARGIN and y < rows - MARGIN:
            start = index(level[START]) + (y - MARGIN) * index(level[PITCH]) - MARGIN
            for x in range(MARGIN + lane, columns - MARGIN, LANES):
                means[unsigned(x)] = polarity * flat[unsigned(start + x)]
            upper, lower = child_rows(geom, levels, y)
            above = 2 * upper - lower if y > MARGIN else upper
            below = 2 * lower - upper if y + 1 < rows - MARGIN else lower
            end = (columns - MARGIN - 1) * index(geom[SHARPNESS_RADIUS] > 0)
            for x in range(MARGIN + 1 + lane, end, LANES):
                # Two of a cell's four pixels are enough, since a diagonal meets every row and column.
                i, j = upper + 2 * x, lower + 2 * x + 1
                upper_peak = above_neighbours(
                    flat[unsigned(i)],
                    flat[unsigned(i - 1)],
                    flat[unsigned(i + 1)],
                    flat[unsigned(above + 2 * x)],
                    flat[unsigned(j - 1)],
                )
                lower_peak = above_neighbours(
                    flat[unsigned(j)],
                    flat[unsigned(j - 1)],
                    flat[unsigned(j + 1)],
                    flat[unsigned(i + 1)],
                    flat[unsigned(below + 2 * x + 1)],
                )
                peaks[unsigned(x)] = larger(polarity * upper_peak, polarity * lower_peak)


def filter_along_row(
    values: Array, out: Array, count: Number, radius: Number, operation: Number, lane: Number
) -> None:
    """Set each `out[s]` to the maximum, or the sum, of `values[s : s + 2 * radius + 1]`."""
    for s in range(lane, count, LANES):
        out[s] = values[s]
    for step in range(radius):
        if operation <= MAXIMUM:
            for s in range(lane, count, LANES):
                pair = larger(values[unsigned(s + 2 * step + 1)], values[unsigned(s + 2 * step + 2)])
                out[s] = larger(pair, out[s])
        else:
            for s in range(lane, count, LANES):
                out[s] += values[unsigned(s + 2 * step + 1)] + values[unsigned(s + 2 * step + 2)]


@kernel(lanes=64)
def box_filter(
    task: Task,
    levels: Array,
    geometry: Array,
    grids: Array,
    source: int,
    target: int,
    operation: int,
    radius_column: int,
) -> None:
    """Filter the layer `source` into `target` over a square, whose radius is a column of `geometry`.

    The filter is separable, and runs down the columns and then along the row. Every operation but SUM skips
    invalid cells. Invalid cells and the margin get results too, so that an opening's window can hang over the
    scene's edge and follow a background that rises towards it. Without OVERHANG, MINIMUM leaves them invalid.
    """
    p, part, lane = locate(task)
    values, counts, totals = scratch(f32, PADDED_STRIP), scratch(f32, PADDED_STRIP), scratch(f32, STRIP)
    rows, columns, first, last = grid_extent(geometry[p], levels, part)
    radius = index(geometry[p, radius_column])
    sign = f32(-1) if operation == MINIMUM else f32(1)  # A minimum is the maximum of the negated values.
    for y in range(first, last):
        out = grids[p, target, y]
        for left in range(0, columns, STRIP):
            count = min(STRIP, columns - left)
            low, high = max(radius - left, 0), min(count + 2 * radius, columns - left + radius)
            for s in range(lane, count + 2 * radius, LANES):
                values[s] = f32(-INF) if operation <= MAXIMUM else f32(0)
            for s in range(lane, (count + 2 * radius) * index(operation == MEAN), LANES):
                counts[s] = f32(0)
            barrier()
            for line in range(max(y - radius, 0), min(y + radius + 1, rows)):
                row = grids[p, source, line]
                if operation <= MAXIMUM:
                    for s in range(low + lane, high, LANES):
                        values[unsigned(s)] = larger(
                            sign * row[unsigned(left - radius + s)], values[unsigned(s)]
                        )
                elif operation == SUM:
                    for s in range(low + lane, high, LANES):
                        values[unsigned(s)] += row[unsigned(left - radius + s)]
                else:
                    for s in range(low + lane, high, LANES):
                        value = row[unsigned(left - radius + s)]
                        values[unsigned(s)] += nan_to_zero(value)
                        counts[unsigned(s)] += f32(value == value)
            barrier()
            filter_along_row(values, totals, count, radius, operation, lane)
            for s in range(lane, count, LANES):
                out[unsigned(left + s)] = sign * totals[s] if totals[s] > f32(-INF) else f32(NAN)
            centre = grids[p, source, y]
            for s in range(lane, count * index(operation == MINIMUM and geometry[p, OVERHANG] == 0), LANES):
                out[unsigned(left + s)] = (
                    out[unsigned(left + s)]
                    if centre[unsigned(left + s)] == centre[unsigned(left + s)]
                    else f32(NAN)
                )
            if operation == MEAN:
                filter_along_row(counts, totals, count, radius, operation, lane)
                for s in range(lane, count, LANES):
                    out[unsigned(left + s)] /= totals[s]
            barrier()


@kernel(lanes=64)
def apply_surface(task: Task, levels: Array, geometry: Array, surfaces: Array, grids: Array) -> None:
    """Set BACKGROUND to a quadratic surface. Images whose row of `surfaces` is NaN are skipped.

    An image that has an opening keeps it, except where it has risen onto an object too large for its window.
    """
    p, part, lane = locate(task)
    geom, terms = geometry[p], surfaces[p]
    _, columns, first, last = grid_extent(geom, levels, part)
    cell_size, top, left = f32(1 << index(geom[CELL_LEVEL])), f32(geom[SCENE_TOP]), f32(geom[SCENE_LEFT])
    u_per_pixel = f32(1) / f32(geom[SCENE_WIDTH])
    has_opening = geom[OPENING_RADIUS] > 0
    for y in range(first, last * index(terms[TERM_1] == terms[TERM_1])):
        out = grids[p, BACKGROUND, y]
        v = ((f32(y - MARGIN) + f32(0.5)) * cell_size - top) / f32(geom[SCENE_HEIGHT]) - f32(0.5)
        intercept = terms[TERM_1] + v * (terms[TERM_V] + v * terms[TERM_VV])
        slope, curvature = terms[TERM_U] + v * terms[TERM_UV], terms[TERM_UU]
        for x in range(lane, columns, LANES):
            u = ((f32(x - MARGIN) + f32(0.5)) * cell_size - left) * u_per_pixel - f32(0.5)
            background = intercept + u * (slope + u * curvature)
            if has_opening:
                rise = out[unsigned(x)] - background
                opening_weight = (f32(LARGE_OBJECT_RISE) - rise / terms[LARGE_OBJECT_CONTRAST]) * f32(5)
                background += rise * min(max(opening_weight, f32(0)), f32(1))
            out[unsigned(x)] = background


def object_contrast(value: Number, threshold: Number, background: Number) -> Number:
    """The contrast of a value that lies above the threshold, and 0 for any other."""
    return value - background if value > threshold else f32(0)


@kernel(lanes=64)
def assign_classes(
    task: Task, pyramid: Array, levels: Array, geometry: Array, params: Array, grids: Array
) -> None:
    """The assignment step of two-means: fill CELL_SHARE and CELL_CONTRAST from each cell's four pixels."""
    p, part, lane = locate(task)
    flat, geom, polarity, offset = pyramid[p], geometry[p], params[p, POLARITY], params[p, OFFSET]
    rows, columns, first, last = grid_extent(geom, levels, part)
    for y in range(first, last):
        shares, contrasts = grids[p, CELL_SHARE, y], grids[p, CELL_CONTRAST, y]
        for x in range(lane, columns, LANES):
            shares[unsigned(x)] = f32(0)
            contrasts[unsigned(x)] = f32(0)
        barrier()
        if y >= MARGIN and y < rows - MARGIN:
            thresholds, backgrounds = grids[p, THRESHOLD, y], grids[p, BACKGROUND, y]
            upper, lower = child_rows(geom, levels, y)
            for x in range(MARGIN + lane, columns - MARGIN, LANES):
                threshold, background = thresholds[unsigned(x)], backgrounds[unsigned(x)] + offset
                a, b = polarity * flat[unsigned(upper + 2 * x)], polarity * flat[unsigned(upper + 2 * x + 1)]
                c, d = polarity * flat[unsigned(lower + 2 * x)], polarity * flat[unsigned(lower + 2 * x + 1)]
                count = f32(a > threshold) + f32(b > threshold) + f32(c > threshold) + f32(d > threshold)
                shares[unsigned(x)] = count * f32(0.25)
                total = (
                    object_contrast(a, threshold, background)
                    + object_contrast(b, threshold, background)
                    + object_contrast(c, threshold, background)
                    + object_contrast(d, threshold, background)
                )
                contrasts[unsigned(x)] = total * f32(0.25)


@kernel(lanes=64)
def set_thresholds(
    task: Task, levels: Array, geometry: Array, params: Array, grids: Array, iteration: int
) -> None:
    """The update step of two-means: THRESHOLD = BACKGROUND + OFFSET + min(required contrast, CEILING).

    At iteration 0, the required contrast is FLOOR, raised where the background is steep, near the image's
    edge, and where nothing is sharp. Later iterations also read TILE_SHARE and TILE_CONTRAST. They require
    at least THRESHOLD_FRACTION of the mean contrast of the tile's objects, and up to SPECK_FLOOR in a tile
    that has few. An image that has had its N_ITER iterations is skipped.
    """
    p, part, lane = locate(task)
    geom, param = geometry[p], params[p]
    rows, columns, first, last = grid_extent(geom, levels, part)
    offset, floor, ceiling = param[OFFSET], param[FLOOR], param[CEILING]
    slope_factor, fraction, speck_floor = param[SLOPE_FACTOR], param[THRESHOLD_FRACTION], param[SPECK_FLOOR]
    blur_penalty, sharpness_scale = param[BLUR_PENALTY], param[SHARPNESS_SCALE]
    black, brightness_scale = param[BLACK_LEVEL], param[BRIGHTNESS_SCALE]
    # At the image's edge the background is known from one side only, and illumination that rises there would
    # pass for an object. So the floor rises over the outermost `edge_cells`.
    edge_rise, edge_cells = param[EDGE_RISE], 1 + index(geom[OPENING_RADIUS] * (1 - geom[OVERHANG]))
    tile_area = f32((2 * geom[TILE_RADIUS] + 1) * (2 * geom[TILE_RADIUS] + 1))
    prior_area, sparse_scale = f32(PRIOR_SHARE) * tile_area, f32(1) / (f32(SPARSE_SHARE) * tile_area)
    required = scratch(f32, STRIP)
    for y in range(max(first, 1), min(last, rows - 1) * index(iteration <= geom[N_ITER])):
        above, here, below = grids[p, BACKGROUND, y - 1], grids[p, BACKGROUND, y], grids[p, BACKGROUND, y + 1]
        sharpness, out = grids[p, SHARPNESS, y], grids[p, THRESHOLD, y]
        shares, contrasts = grids[p, TILE_SHARE, y], grids[p, TILE_CONTRAST, y]
        for left in range(1, columns - 1, STRIP):
            count = min(STRIP, columns - 1 - left)
            for s in range(lane, count, LANES):
                x = left + s
                slope = absolute(nan_to_zero(here[unsigned(x + 1)] - here[unsigned(x - 1)]))
                slope += absolute(nan_to_zero(below[unsigned(x)] - above[unsigned(x)]))
                from_edge = min(min(x, columns - 1 - x), min(y, rows - 1 - y)) - MARGIN
                near_edge = f32(i32(max(edge_cells - from_edge, 0)))
                required[s] = floor + f32(0.5) * slope_factor * slope + edge_rise * near_edge
            # A condition that multiplies a loop's length skips the loop where it is false.
            for s in range(lane, count * index(blur_penalty > 0), LANES):
                brightness = (black - here[unsigned(left + s)]) * brightness_scale
                illumination = min(larger(brightness, f32(MIN_ILLUMINATION)), f32(1))
                blurriness = larger(illumination - sharpness[unsigned(left + s)] * sharpness_scale, f32(0))
                required[s] += blur_penalty * blurriness
            for s in range(lane, count * index(iteration > 0), LANES):
                object_area = shares[unsigned(left + s)]
                lowest = larger(speck_floor * (f32(1) - object_area * sparse_scale), required[s])
                required[s] = larger(
                    fraction * contrasts[unsigned(left + s)] / (object_area + prior_area), lowest
                )
            for s in range(lane, count, LANES):
                out[unsigned(left + s)] = here[unsigned(left + s)] + offset + min(required[s], ceiling)
