"""Grids of cells. A tile is a cell with its eight neighbours, so tiles overlap and leave no seams.

`grids` is (n, layers, rows, columns). Each image uses as much of it as its own cell size needs, from (1, 1);
the rest is NaN. Values are multiplied by the image's sign, so that the object is the higher class.
"""

import math

from ..team import LANES, Array, Number, Task, at, f32, index, place, scratch, sync, vectorize
from .plane import known

# Columns of `layouts`: the pyramid level that cells are read from, a cell's side there, and the grid.
START, HEIGHT, WIDTH, SIDE, ROWS, COLUMNS, SCALE = range(7)
# Columns of `plans`. See `methods.adaptive.plan`; `ground.weigh` fills the last four.
SIGN, FLAT_GROUND, FAINTEST, FIRST_SHARE, SHARE, QUANTUM, OFFSET, NOISE, GAP, SMOOTHING = range(10)
PLAN_COLUMNS = 10
# Layers. Those from SPARE on are working space.
LOW, HIGH, MEAN, GROUND, SPARE = range(5)
LAYERS = SPARE + 6

LEAST, MOST, AVERAGE = range(3)  # what `neighbourhood` takes
BAND = 8  # grid rows in one part
STRIP = 1024  # pixel columns summarised at once
NAN = math.nan
INF = math.inf


def band_of(layout: Array, part: Number) -> tuple[Number, Number]:
    return part * BAND + 1, min(part * BAND + BAND, index(layout[ROWS])) + 1


def lesser(value: Number, other: Number) -> Number:
    """`other`, if `value` is NaN."""
    return value if value < other else other


def greater(value: Number, other: Number) -> Number:
    return value if value > other else other


@vectorize(lanes=128)
def summarise(task: Task, pyramid: Array, layouts: Array, plans: Array, grids: Array) -> None:
    """Each cell's LOW, HIGH and MEAN: down the columns first, which is SIMD, and then across."""
    p, part, lane = place(task)
    lows, highs = scratch(f32, STRIP), scratch(f32, STRIP)
    totals, counts = scratch(f32, STRIP), scratch(f32, STRIP)
    row = pyramid[p]
    layout = layouts[p]
    side, width = index(layout[SIDE]), index(layout[WIDTH])
    sign = plans[p, SIGN]
    first, last = band_of(layout, part)
    for y in range(first, last):
        low_row, high_row, mean_row = grids[p, LOW, y], grids[p, HIGH, y], grids[p, MEAN, y]
        for left in range(0, index(layout[COLUMNS]), STRIP // side):
            cells = min(STRIP // side, index(layout[COLUMNS]) - left)
            for s in range(lane, cells * side, LANES):
                lows[s] = f32(INF)
                highs[s] = f32(-INF)
                totals[s] = f32(0)
                counts[s] = f32(0)
            for line in range((y - 1) * side, min(y * side, index(layout[HEIGHT]))):
                start = index(layout[START]) + line * width + left * side
                for s in range(lane, min(cells * side, width - left * side), LANES):
                    value = sign * row[at(start + s)]
                    lows[s] = lesser(value, lows[s])
                    highs[s] = greater(value, highs[s])
                    totals[s] += known(value)
                    counts[s] += f32(value == value)
            sync()
            for cell in range(lane, cells, LANES):
                low, high, total, count = f32(INF), f32(-INF), f32(0), f32(0)
                for s in range(cell * side, cell * side + side):
                    low, high = lesser(lows[s], low), greater(highs[s], high)
                    total += totals[s]
                    count += counts[s]
                low_row[at(left + cell + 1)] = low if count > 0 else f32(NAN)
                high_row[at(left + cell + 1)] = high if count > 0 else f32(NAN)
                mean_row[at(left + cell + 1)] = total / count
            sync()


@vectorize(lanes=128)
def split(
    task: Task, pyramid: Array, layouts: Array, plans: Array, grids: Array, cuts: int, shares: int
) -> None:
    """The share of each cell that is above its cut, and in the next layer its sum over the ground."""
    p, part, lane = place(task)
    limits, totals = scratch(f32, STRIP), scratch(f32, STRIP)
    highs, counts = scratch(f32, STRIP), scratch(f32, STRIP)
    row = pyramid[p]
    layout = layouts[p]
    side, width = index(layout[SIDE]), index(layout[WIDTH])
    sign = plans[p, SIGN]
    first, last = band_of(layout, part)
    for y in range(first, last):
        cut_row, ground_row = grids[p, cuts, y], grids[p, GROUND, y]
        share_row, sum_row = grids[p, shares, y], grids[p, shares + 1, y]
        for left in range(0, index(layout[COLUMNS]), STRIP // side):
            cells = min(STRIP // side, index(layout[COLUMNS]) - left)
            for s in range(lane, cells * side, LANES):
                limits[s] = cut_row[at(left + 1 + index((f32(s) + f32(0.5)) / f32(side)))]
                totals[s] = f32(0)
                highs[s] = f32(0)
                counts[s] = f32(0)
            for line in range((y - 1) * side, min(y * side, index(layout[HEIGHT]))):
                start = index(layout[START]) + line * width + left * side
                for s in range(lane, min(cells * side, width - left * side), LANES):
                    value = sign * row[at(start + s)]
                    totals[s] += value if value > limits[s] else f32(0)
                    highs[s] += f32(value > limits[s])
                    counts[s] += f32(value == value)
            sync()
            for cell in range(lane, cells, LANES):
                total, high, count = f32(0), f32(0), f32(0)
                for s in range(cell * side, cell * side + side):
                    total += totals[s]
                    high += highs[s]
                    count += counts[s]
                share_row[at(left + cell + 1)] = high / count
                sum_row[at(left + cell + 1)] = (total - high * ground_row[at(left + cell + 1)]) / count
            sync()


def least_of_three(row: Array, x: Number, least: Number) -> Number:
    return lesser(row[at(x - 1)], lesser(row[at(x)], lesser(row[at(x + 1)], least)))


def most_of_three(row: Array, x: Number, most: Number) -> Number:
    return greater(row[at(x - 1)], greater(row[at(x)], greater(row[at(x + 1)], most)))


def sum_of_three(row: Array, x: Number) -> tuple[Number, Number]:
    a, b, c = row[at(x - 1)], row[at(x)], row[at(x + 1)]
    return known(a) + known(b) + known(c), f32(a == a) + f32(b == b) + f32(c == c)


@vectorize(lanes=64)
def neighbourhood(task: Task, layouts: Array, grids: Array, source: int, target: int, kind: int) -> None:
    """The least, the most or the average of the valid cells in each tile."""
    p, part, lane = place(task)
    columns = index(layouts[p, COLUMNS])
    first, last = band_of(layouts[p], part)
    for y in range(first, last):
        above, here, below = grids[p, source, y - 1], grids[p, source, y], grids[p, source, y + 1]
        out = grids[p, target, y]
        if kind == LEAST:
            for x in range(lane + 1, columns + 1, LANES):
                least = least_of_three(above, x, least_of_three(here, x, least_of_three(below, x, f32(INF))))
                out[at(x)] = least if least < f32(INF) else f32(NAN)
        elif kind == MOST:
            for x in range(lane + 1, columns + 1, LANES):
                most = most_of_three(above, x, most_of_three(here, x, most_of_three(below, x, f32(-INF))))
                out[at(x)] = most if most > f32(-INF) else f32(NAN)
        else:
            for x in range(lane + 1, columns + 1, LANES):
                upper, upper_count = sum_of_three(above, x)
                middle, middle_count = sum_of_three(here, x)
                lower, lower_count = sum_of_three(below, x)
                out[at(x)] = (upper + middle + lower) / (upper_count + middle_count + lower_count)


def between_cells(position: Number, scale: Number, cells: Number) -> tuple[Number, Number, Number]:
    """The two cells whose centres a pixel lies between, and how far it is towards the second."""
    where = min(max((f32(position) + f32(0.5)) / f32(scale) + f32(0.5), f32(1)), f32(cells))
    cell = index(where)
    return cell, min(cell + 1, cells), where - f32(cell)


def blend(first: Number, second: Number, towards: Number) -> Number:
    return first + towards * (second - first)
