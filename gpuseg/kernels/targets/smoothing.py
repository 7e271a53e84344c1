"""Smooth the fine level along thin lines, and read it at sample points. `tables` defines the terms."""

from ..definition import kernel
from ..language import LANES, Array, Number, Task, barrier, f32, i64, index, locate, scratch, unsigned
from .pyramid import HEIGHT, PITCH, START, WIDTH
from .rows import INF, MARGIN, NAN, binomial_mean, clamp_index, coarse_position, copy_strip, larger, lerp
from .tables import (
    BACKGROUND,
    CELL_LEVEL,
    FINE_LEVEL,
    FINE_START,
    SCENE_HEIGHT,
    SCENE_LEFT,
    SCENE_TOP,
    SCENE_WIDTH,
    SHARPNESS,
    SHARPNESS_RADIUS,
)

# One part of `smooth_along_lines` copies a patch of this size, with its margins, into scratch memory.
PATCH_ROWS, PATCH_COLUMNS = 16, 256
PATCH_PITCH = PATCH_COLUMNS + 2 * MARGIN
PATCH_SIZE = (PATCH_ROWS + 2 * MARGIN) * PATCH_PITCH
LINE_LENGTH = 2 * MARGIN + 1  # in pixels
LINE_WEIGHT = 0.7  # the weight of the line's mean in a smoothed pixel; the pixel itself has the rest

PART_POINTS = 1024  # points in one part of `read_at_points`
# The rows of an image's `readings`.
READ_FINE, READ_BLURRED, READ_BACKGROUND, READ_SHARPNESS = range(4)
N_READINGS = 4


@kernel(lanes=256)
def smooth_along_lines(
    task: Task, pyramid: Array, levels: Array, geometry: Array, polarities: Array, offsets: Array
) -> None:
    """Blend each pixel with the highest mean, after polarity, of the short straight lines through it.

    That averages out noise along a vessel or a crack without blurring across it. The line means are those of
    the line operator of Ricci and Perfetti (2007); the blend is gpuseg's own.

    `offsets` is (directions, LINE_LENGTH): the lines' pixels, relative to their centre in a patch. The result
    is written at FINE_START, and images whose FINE_START is the fine level itself are skipped.
    """
    p, part, lane = locate(task)
    patch, best = scratch(f32, PATCH_SIZE), scratch(f32, PATCH_COLUMNS)
    flat, geom, polarity = pyramid[p], geometry[p], polarities[p]
    level = levels[geom[FINE_LEVEL]]
    height, width, pitch = index(level[HEIGHT]), index(level[WIDTH]), index(level[PITCH])
    patches = (pitch + PATCH_COLUMNS - 1) // PATCH_COLUMNS
    top, left = part // patches * PATCH_ROWS, part % patches * PATCH_COLUMNS
    if geom[FINE_START] == level[START] or top >= height:
        return
    count = min(PATCH_COLUMNS, pitch - left)
    for row in range(PATCH_ROWS + 2 * MARGIN):
        start = index(level[START]) + clamp_index(top + row - MARGIN, height) * pitch
        copy_strip(flat, start, width, left - MARGIN, count + 2 * MARGIN, patch, row * PATCH_PITCH, lane)
    barrier()
    for y in range(top, min(top + PATCH_ROWS, height + (height & 1))):
        centre = (y - top + MARGIN) * PATCH_PITCH + MARGIN
        for s in range(lane, count, LANES):
            best[s] = f32(-INF)
        for direction in range(index(offsets.shape[0])):
            line = offsets[direction]
            for s in range(lane, count, LANES):
                total = f32(0)
                for i in range(LINE_LENGTH):
                    total += patch[unsigned(centre + index(line[i]) + s)]
                best[s] = larger(polarity * total, best[s])
        for s in range(lane, count, LANES):
            value = patch[unsigned(centre + s)] if y < height and left + s < width else f32(NAN)
            smoothed = lerp(value, polarity * best[s] * f32(1 / LINE_LENGTH), f32(LINE_WEIGHT))
            # A pixel keeps its value if every line through it meets an invalid pixel.
            flat[unsigned(index(geom[FINE_START]) + y * pitch + left + s)] = (
                smoothed if best[s] > f32(-INF) else value
            )


def blur_along_row(flat: Array, start: Number, x: Number, width: Number) -> Number:
    return binomial_mean(
        flat[unsigned(start + max(x - 1, 0))],
        flat[unsigned(start + x)],
        flat[unsigned(start + min(x + 1, width - 1))],
    )


@kernel(lanes=256)
def read_at_points(
    task: Task,
    pyramid: Array,
    levels: Array,
    geometry: Array,
    grids: Array,
    has_grids: int,
    points: Array,
    readings: Array,
) -> None:
    """Fill the (n, N_READINGS, points) `readings`: the fine level, its 3 x 3 blur, background and sharpness.

    `points` is (2, points): rows and columns, in 65,536ths of the scene's bounding box. Unless `has_grids`,
    `grids` is not read, and the last two readings are not written.
    """
    p, part, lane = locate(task)
    flat, geom, out = pyramid[p], geometry[p], readings[p]
    level, cell_level = levels[geom[FINE_LEVEL]], index(geom[CELL_LEVEL])
    height, width, pitch = index(level[HEIGHT]), index(level[WIDTH]), index(level[PITCH])
    first = part * PART_POINTS
    for s in range(first + lane, min(first + PART_POINTS, index(points.shape[1])), LANES):
        row = index(geom[SCENE_TOP]) + index(i64(points[0, s]) * i64(geom[SCENE_HEIGHT]) >> 16)
        column = index(geom[SCENE_LEFT]) + index(i64(points[1, s]) * i64(geom[SCENE_WIDTH]) >> 16)
        y, x = row >> index(geom[FINE_LEVEL]), column >> index(geom[FINE_LEVEL])
        start = index(geom[FINE_START]) + y * pitch
        above, below = start - (pitch if y > 0 else 0), start + (pitch if y + 1 < height else 0)
        value = flat[unsigned(start + x)]
        blurred = binomial_mean(
            blur_along_row(flat, above, x, width),
            blur_along_row(flat, start, x, width),
            blur_along_row(flat, below, x, width),
        )
        out[READ_FINE, s] = value
        out[READ_BLURRED, s] = blurred if blurred == blurred else value
        if has_grids:
            y, y_fraction = coarse_position(row, cell_level)
            x, x_fraction = coarse_position(column, cell_level)
            upper, lower = grids[p, BACKGROUND, y + MARGIN], grids[p, BACKGROUND, y + MARGIN + 1]
            x += MARGIN
            out[READ_BACKGROUND, s] = lerp(
                lerp(upper[unsigned(x)], upper[unsigned(x + 1)], x_fraction),
                lerp(lower[unsigned(x)], lower[unsigned(x + 1)], x_fraction),
                y_fraction,
            )
            out[READ_SHARPNESS, s] = f32(0)
            if geom[SHARPNESS_RADIUS] > 0:
                out[READ_SHARPNESS, s] = grids[
                    p,
                    SHARPNESS,
                    unsigned((row >> cell_level) + MARGIN),
                    unsigned((column >> cell_level) + MARGIN),
                ]
