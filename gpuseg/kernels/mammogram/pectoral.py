"""The chest wall, and the search for the muscle's edge.

Columns and curves are reckoned as if the wall were on the left; `facing` gives a film's own column.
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
from .search import highest

# A curve is x = START + SLOPE * t + BEND * t * t, t rows below the breast's top and x columns from the wall.
START, SLOPE, BEND = range(3)
TOP, BOTTOM, WALL, MIRRORED = range(4)  # the columns of `frames`
HEIGHT, LIGHT = range(2)  # the rows of a film's `profiles`
ACROSS, DOWN, WEIGHT = range(3)  # the last axis of `falls`
SUPPORT, AGREEMENT = range(2)  # the rows of a film's `scores`

LENGTH = 0.9  # of the breast's height: the most that the muscle reaches down
LEAST_AGREEMENT = 0.6  # texture with no direction scores 0.14, and a clean edge 1


def facing(x: Number, width: Number, mirrored: Number) -> Number:
    return width - 1 - x if mirrored else x


def leans_right(profile: Array, width: Number) -> Number:
    """A breast is tall and bright at the chest wall, and tapers to the nipple."""
    first, last = width, index(0)
    for x in range(width):
        if profile[HEIGHT, x] > f32(0):
            first, last = min(first, x), x
    moment = f32(0)
    for x in range(first, last + 1):
        offset = f32(2 * x - first - last)
        moment += profile[LIGHT, x] * (offset * offset * offset)
    return moment > f32(0)


@kernel(lanes=256)
def orient(task: Task, films: Array, breasts: Array, profiles: Array, frames: Array, right: Array) -> None:
    """Frame each breast. Its wall is the first column with more than half the height of the tallest."""
    p, _, lane = locate(task)
    rows, width = index(films.shape[1]), index(films.shape[2])
    profile = profiles[p]
    top, bottom, tallest = rows - 1, index(0), index(0)
    for x in range(lane, width, LANES):
        height, light = index(0), f32(0)
        for y in range(rows):
            if breasts[p, unsigned(y), unsigned(x)]:
                height, light = height + 1, light + films[p, unsigned(y), unsigned(x)]
                top, bottom = min(top, y), max(bottom, y)
        profile[HEIGHT, x] = f32(height)
        profile[LIGHT, x] = light
        tallest = max(tallest, height)
    top = -index(team_max(-top))
    bottom = index(team_max(bottom))
    tallest = index(team_max(tallest))
    barrier()
    if lane == 0:
        mirrored = leans_right(profile, width)
        wall = index(0)
        while wall < width - 1 and 2 * index(profile[HEIGHT, facing(wall, width, mirrored)]) <= tallest:
            wall += 1
        frames[p, TOP] = top
        frames[p, BOTTOM] = index(f64(top) + f64(bottom - top) * f64(LENGTH))
        frames[p, WALL] = wall
        frames[p, MIRRORED] = index(mirrored)
        right[p] = mirrored


@kernel(lanes=128)
def darkening(task: Task, planes: Array, inside: Array, frames: Array, step: float, falls: Array) -> None:
    """The unit direction in which the film darkens, and a weight that favours long edges over strong ones."""
    p, y, lane = locate(task)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    row, keep, out = planes[p, y], inside[p, y], falls[p, y]
    reach = index(y > 0 and y < height - 1)
    above, below = planes[p, y - reach], planes[p, y + reach]
    sign, distance = f32(1 - 2 * frames[p, MIRRORED]), f32(2) * f32(step)
    for x in range(lane, width, LANES):
        across, down, weight = f32(0), f32(0), f32(0)
        if keep[unsigned(x)]:
            reach = index(x > 0 and x < width - 1)
            across, down = (
                sign * (row[unsigned(x - reach)] - row[unsigned(x + reach)]),
                above[unsigned(x)] - below[unsigned(x)],
            )
            size = sqrt(across * across + down * down)
            unit = f32(1) / max(size, f32(1e-9))
            across, down, weight = across * unit, down * unit, sqrt(size / distance)
        out[unsigned(x), ACROSS] = across
        out[unsigned(x), DOWN] = down
        out[unsigned(x), WEIGHT] = weight


@kernel(lanes=128)
def follow(
    task: Task,
    falls: Array,
    frames: Array,
    curves: Array,
    judged: float,
    scores: Array,
) -> None:
    """Score (n, groups, curves, 3) curves by how squarely the film darkens across them, away from the wall.

    One film's curves may serve for all. Only the upper `judged` share of a curve counts. Curves that miss
    the wall above BOTTOM score 0.
    """
    p, group, lane = locate(task)
    top, wall = index(frames[p, TOP]), f32(frames[p, WALL])
    most, width = f32(index(frames[p, BOTTOM]) - top), index(falls.shape[2])
    mirrored, share = frames[p, MIRRORED] > 0, f32(judged)
    count = index(curves.shape[2])
    for c in range(lane, count, LANES):
        curve = curves[min(p, index(curves.shape[0]) - 1), group, c]
        start, slope, bend = curve[START], curve[SLOPE], curve[BEND]
        square = slope * slope - f32(4) * start * bend
        length = f32(2) * start / max(sqrt(max(square, f32(0))) - slope, f32(1e-6))
        support, agreement = f32(0), f32(0)
        rows = index(share * length) if square >= f32(0) and length <= most else index(0)
        for t in range(rows):
            lean = slope + f32(2) * bend * f32(t)
            x = wall + start + (slope + bend * f32(t)) * f32(t)
            i = min(max(index(x + f32(0.5)), 0), width - 1)
            fall = falls[p, unsigned(top + t), unsigned(facing(i, width, mirrored))]
            along = max(fall[ACROSS] - lean * fall[DOWN], f32(0))
            square = along * along / (f32(1) + lean * lean)
            match = (square * square) * (square * square)  # the eighth power of the cosine
            support += match * fall[WEIGHT]
            agreement += match
        scores[p, SUPPORT, group * count + c] = support / sqrt(f32(max(rows, 1)))
        scores[p, AGREEMENT, group * count + c] = agreement / f32(max(rows, 1))


@kernel(lanes=256)
def nudge(task: Task, lines: Array, scores: Array, moves: Array, curves: Array) -> None:
    """(n, 1, moves, 3) parabolas: the best of the (lines, 3), with its top, middle and tip moved."""
    p, _, lane = locate(task)
    line = lines[highest(scores[p, SUPPORT], lane)]
    length = -line[START] / line[SLOPE]
    for c in range(lane, index(moves.shape[0]), LANES):
        top, middle, tip = moves[c, 0], moves[c, 1], moves[c, 2]
        curves[p, 0, c, START] = line[START] + top
        curves[p, 0, c, SLOPE] = line[SLOPE] + (f32(4) * middle - f32(3) * top - tip) / length
        curves[p, 0, c, BEND] = f32(2) * (top + tip - f32(2) * middle) / (length * length)


@kernel(lanes=256)
def cut_off(
    task: Task,
    breasts: Array,
    frames: Array,
    line_scores: Array,
    curves: Array,
    scores: Array,
    cell: float,
    muscles: Array,
    areas: Array,
) -> None:
    """The breast between the wall and the best curve, down to where they meet, if the best line was clear."""
    p, _, lane = locate(task)
    rows, width = index(breasts.shape[1]), index(breasts.shape[2])
    top, wall, mirrored = index(frames[p, TOP]), index(frames[p, WALL]), frames[p, MIRRORED] > 0
    line = highest(line_scores[p, SUPPORT], lane)
    curve = curves[p, 0, highest(scores[p, SUPPORT], lane)]
    start, slope, bend = curve[START], curve[SLOPE], curve[BEND]
    present = line_scores[p, AGREEMENT, line] >= f32(LEAST_AGREEMENT)
    count = index(0)
    for y in range(rows):
        edge = start + (slope + bend * f32(y - top)) * f32(y - top)
        if y > top and edge < f32(0):
            present = False
        breast, out = breasts[p, y], muscles[p, y]
        for x in range(lane, width, LANES):
            inside = present & breast[unsigned(x)] & (f32(facing(x, width, mirrored) - wall) < edge)
            out[unsigned(x)] = inside
            count += index(inside)
    area = f64(team_sum(count)) * cell
    if lane == 0:
        areas[p] = area
