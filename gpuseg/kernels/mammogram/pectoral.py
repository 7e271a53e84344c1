"""Find the chest wall, and search for the edge of the pectoral muscle.

Columns are counted as if the wall were on the left, and `mirror` gives the column in the film itself.

A candidate for the edge is a *curve*, x = START + SLOPE * t + BEND * t * t, where t is the number of rows
below the top of the breast and x the number of columns from the wall. It ends where it meets the wall. The
muscle is brighter than what lies beyond it, so a curve is scored by how nearly the direction in which the
film darkens is the curve's normal:

- Its AGREEMENT is the mean, along the curve, of the eighth power of the cosine between the two.
- Its SUPPORT, by which curves are ranked, is the sum of the same weighted by the strength of the gradient,
  over the square root of the curve's length.
"""

from ..definition import kernel
from ..language import (
    LANES,
    Array,
    Number,
    Task,
    barrier,
    f32,
    f64,
    index,
    locate,
    sqrt,
    team_max,
    team_sum,
    unsigned,
)
from .argmax import team_argmax

START, SLOPE, BEND = range(3)  # the last axis of `curves` and `lines`
TOP_SHIFT, MIDDLE_SHIFT, TIP_SHIFT = range(3)  # the columns of `shifts`
# The columns of int32 `layouts`: the breast's top row, the lowest row that the muscle may reach, the column
# of the wall, and whether the wall is on the right.
TOP, MAX_TIP, WALL, MIRRORED = range(4)
HEIGHT, BRIGHTNESS = range(2)  # the rows of a film's `profiles`: sums over the breast's cells in each column
DIRECTION_X, DIRECTION_Y, WEIGHT = range(3)  # the last axis of `gradients`
SUPPORT, AGREEMENT = range(2)  # the rows of a film's `scores`
N_COEFFICIENTS, N_LAYOUT_COLUMNS, N_PROFILES, N_GRADIENT_COLUMNS, N_SCORES = 3, 4, 2, 3, 2

MAX_MUSCLE_HEIGHT = 0.9  # as a fraction of the breast's height
MIN_AGREEMENT = 0.6  # for a muscle to be present. Texture with no direction scores 0.14, and a clean edge 1.


def mirror(x: Number, width: Number, mirrored: Number) -> Number:
    return width - 1 - x if mirrored else x


def wall_is_right(profile: Array, width: Number) -> Number:
    """Whether the third moment of the brightness, about the middle of the breast, is positive.

    A breast is tall and bright at the chest wall, and tapers to the nipple.
    """
    first, last = width, index(0)
    for x in range(width):
        if profile[HEIGHT, x] > f32(0):
            first, last = min(first, x), x
    moment = f32(0)
    for x in range(first, last + 1):
        offset = f32(2 * x - first - last)
        moment += profile[BRIGHTNESS, x] * (offset * offset * offset)
    return moment > f32(0)


@kernel(lanes=256)
def find_chest_wall(
    task: Task, films: Array, breasts: Array, profiles: Array, layouts: Array, wall_right: Array
) -> None:
    """Fill (n, N_LAYOUT_COLUMNS) `layouts`, and (n,) `wall_right` with their MIRRORED as bools.

    The wall is the first column in which the breast has more than half of its greatest height.
    (n, N_PROFILES, columns) `profiles` is working memory.
    """
    p, _, lane = locate(task)
    rows, width = index(films.shape[1]), index(films.shape[2])
    profile = profiles[p]
    top, bottom, max_height = rows - 1, index(0), index(0)
    for x in range(lane, width, LANES):
        height, brightness = index(0), f32(0)
        for y in range(rows):
            if breasts[p, unsigned(y), unsigned(x)]:
                height, brightness = height + 1, brightness + films[p, unsigned(y), unsigned(x)]
                top, bottom = min(top, y), max(bottom, y)
        profile[HEIGHT, x] = f32(height)
        profile[BRIGHTNESS, x] = brightness
        max_height = max(max_height, height)
    top = -index(team_max(-top))
    bottom = index(team_max(bottom))
    max_height = index(team_max(max_height))
    barrier()
    if lane == 0:
        mirrored = wall_is_right(profile, width)
        wall = index(0)
        while wall < width - 1 and 2 * index(profile[HEIGHT, mirror(wall, width, mirrored)]) <= max_height:
            wall += 1
        layouts[p, TOP] = top
        layouts[p, MAX_TIP] = index(f64(top) + f64(bottom - top) * f64(MAX_MUSCLE_HEIGHT))
        layouts[p, WALL] = wall
        layouts[p, MIRRORED] = index(mirrored)
        wall_right[p] = mirrored


@kernel(lanes=128)
def darkening_gradients(
    task: Task, planes: Array, mask: Array, layouts: Array, cell_size: float, gradients: Array
) -> None:
    """Write the unit direction in which the planes darken, and its weight; 0 outside `mask`. A part is a row.

    `gradients` is (n, rows, columns, N_GRADIENT_COLUMNS), and its x points away from the wall. The weight is
    the square root of the slope per mm, so that a long edge counts for more than a short, strong one.
    """
    p, y, lane = locate(task)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    row, mask_row, out_row = planes[p, y], mask[p, y], gradients[p, y]
    y_step = index(y > 0 and y < height - 1)  # The difference across the border is taken as 0.
    above, below = planes[p, y - y_step], planes[p, y + y_step]
    sign, distance = f32(1 - 2 * layouts[p, MIRRORED]), f32(2) * f32(cell_size)
    for x in range(lane, width, LANES):
        dx, dy, weight = f32(0), f32(0), f32(0)
        if mask_row[unsigned(x)]:
            x_step = index(x > 0 and x < width - 1)
            dx = sign * (row[unsigned(x - x_step)] - row[unsigned(x + x_step)])
            dy = above[unsigned(x)] - below[unsigned(x)]
            magnitude = sqrt(dx * dx + dy * dy)
            inverse = f32(1) / max(magnitude, f32(1e-9))
            dx, dy, weight = dx * inverse, dy * inverse, sqrt(magnitude / distance)
        out_row[unsigned(x), DIRECTION_X] = dx
        out_row[unsigned(x), DIRECTION_Y] = dy
        out_row[unsigned(x), WEIGHT] = weight


@kernel(lanes=128)
def score_curves(
    task: Task, gradients: Array, layouts: Array, curves: Array, scored_fraction: float, scores: Array
) -> None:
    """Fill (n, N_SCORES, groups * count) `scores` for (n, groups, count, N_COEFFICIENTS) `curves`.

    A part is a group. If the first axis of `curves` has length 1, all films share them. Only the upper
    `scored_fraction` of a curve counts, and a curve that does not meet the wall by MAX_TIP scores 0.
    """
    p, group, lane = locate(task)
    top, wall = index(layouts[p, TOP]), f32(layouts[p, WALL])
    max_length, width = f32(index(layouts[p, MAX_TIP]) - top), index(gradients.shape[2])
    mirrored, fraction = layouts[p, MIRRORED] > 0, f32(scored_fraction)
    count = index(curves.shape[2])
    for c in range(lane, count, LANES):
        curve = curves[min(p, index(curves.shape[0]) - 1), group, c]
        start, slope, bend = curve[START], curve[SLOPE], curve[BEND]
        # The length is the first root of the curve, in a form that also holds for a straight line.
        discriminant = slope * slope - f32(4) * start * bend
        length = f32(2) * start / max(sqrt(max(discriminant, f32(0))) - slope, f32(1e-6))
        support, agreement = f32(0), f32(0)
        rows = index(fraction * length) if discriminant >= f32(0) and length <= max_length else index(0)
        for t in range(rows):
            local_slope = slope + f32(2) * bend * f32(t)
            x = wall + start + (slope + bend * f32(t)) * f32(t)
            column = min(max(index(x + f32(0.5)), 0), width - 1)
            gradient = gradients[p, unsigned(top + t), unsigned(mirror(column, width, mirrored))]
            # The normal that points away from the wall is (1, -local_slope), in x and y.
            along_normal = max(gradient[DIRECTION_X] - local_slope * gradient[DIRECTION_Y], f32(0))
            cosine_2 = along_normal * along_normal / (f32(1) + local_slope * local_slope)
            cosine_8 = (cosine_2 * cosine_2) * (cosine_2 * cosine_2)
            support += cosine_8 * gradient[WEIGHT]
            agreement += cosine_8
        scores[p, SUPPORT, group * count + c] = support / sqrt(f32(max(rows, 1)))
        scores[p, AGREEMENT, group * count + c] = agreement / f32(max(rows, 1))


@kernel(lanes=256)
def bend_best_line(task: Task, lines: Array, line_scores: Array, shifts: Array, curves: Array) -> None:
    """Make (n, 1, shifts, N_COEFFICIENTS) `curves` from each film's best of (lines, N_COEFFICIENTS) `lines`.

    Each is the parabola through the line's top, middle and tip, once a row of `shifts` has moved those in x.
    """
    p, _, lane = locate(task)
    line = lines[team_argmax(line_scores[p, SUPPORT], lane)]
    length = -line[START] / line[SLOPE]
    for c in range(lane, index(shifts.shape[0]), LANES):
        top, middle, tip = shifts[c, TOP_SHIFT], shifts[c, MIDDLE_SHIFT], shifts[c, TIP_SHIFT]
        curves[p, 0, c, START] = line[START] + top
        curves[p, 0, c, SLOPE] = line[SLOPE] + (f32(4) * middle - f32(3) * top - tip) / length
        curves[p, 0, c, BEND] = f32(2) * (top + tip - f32(2) * middle) / (length * length)


@kernel(lanes=256)
def mask_muscle(
    task: Task,
    breasts: Array,
    layouts: Array,
    line_scores: Array,
    curves: Array,
    curve_scores: Array,
    cell_area: float,
    muscles: Array,
    areas: Array,
) -> None:
    """Mark the breast between the wall and the best curve, down to where they meet, and write its area.

    The mask is empty unless the best straight line has MIN_AGREEMENT.
    """
    p, _, lane = locate(task)
    rows, width = index(breasts.shape[1]), index(breasts.shape[2])
    top, wall, mirrored = index(layouts[p, TOP]), index(layouts[p, WALL]), layouts[p, MIRRORED] > 0
    best_line = team_argmax(line_scores[p, SUPPORT], lane)
    curve = curves[p, 0, team_argmax(curve_scores[p, SUPPORT], lane)]
    start, slope, bend = curve[START], curve[SLOPE], curve[BEND]
    has_muscle = line_scores[p, AGREEMENT, best_line] >= f32(MIN_AGREEMENT)
    count = index(0)
    for y in range(rows):
        edge = start + (slope + bend * f32(y - top)) * f32(y - top)
        if y > top and edge < f32(0):  # The curve has met the wall, so no later row has muscle.
            has_muscle = False
        breast_row, out_row = breasts[p, y], muscles[p, y]
        for x in range(lane, width, LANES):
            inside = has_muscle & breast_row[unsigned(x)] & (f32(mirror(x, width, mirrored) - wall) < edge)
            out_row[unsigned(x)] = inside
            count += index(inside)
    area = f64(team_sum(count)) * cell_area
    if lane == 0:
        areas[p] = area
