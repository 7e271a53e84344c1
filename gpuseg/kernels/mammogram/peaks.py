"""The peaks of a map of scores, and the highest few of them."""

import math

from ..definition import kernel
from ..language import LANES, Array, Number, Task, barrier, f32, f64, index, locate, unsigned
from .search import highest

X, Y, SCORE = range(3)  # the columns of a film's `marks`
NOTHING = math.nan


@kernel(lanes=128)
def summits(task: Task, planes: Array, reach: int, cells: Array) -> None:
    """In each cell of an equal or coarser grid: its highest pixel, if none within `reach` is higher, or 0."""
    p, j, lane = locate(task)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    rows, columns = index(cells.shape[1]), index(cells.shape[2])
    first, last = (j * height + rows // 2) // rows, ((j + 1) * height + rows // 2) // rows
    for i in range(lane, columns, LANES):
        left, right = (i * width + columns // 2) // columns, ((i + 1) * width + columns // 2) // columns
        best, v, u = f32(0), first, left
        for y in range(first, last):
            for x in range(left, right):
                value = planes[p, unsigned(y), unsigned(x)]
                v = y if value > best else v
                u = x if value > best else u
                best = max(best, value)
        around = f32(0)
        if best > f32(0):
            for y in range(max(v - reach, 0), min(v + reach + 1, height)):
                for x in range(max(u - reach, 0), min(u + reach + 1, width)):
                    around = max(around, planes[p, unsigned(y), unsigned(x)])
        cells[p, j, i] = best if best >= around else f32(0)


def vertex(before: Number, middle: Number, after: Number) -> Number:
    """Where in its cell a parabola through three scores peaks, from 0 to 1."""
    shift = (after - before) / max(f32(4) * middle - f32(2) * (before + after), f32(1e-20))
    return f32(0.5) + min(max(shift, f32(-0.5)), f32(0.5))


def describe(scores: Array, y: Number, x: Number, height: Number, width: Number, mark: Array) -> None:
    """The peak in one cell, in the pixels of a film of this height and width."""
    rows, columns = index(scores.shape[0]), index(scores.shape[1])
    score = scores[y, x]
    across = vertex(scores[y, max(x - 1, 0)], score, scores[y, min(x + 1, columns - 1)])
    down = vertex(scores[max(y - 1, 0), x], score, scores[min(y + 1, rows - 1), x])
    mark[X] = (f64(x) + f64(across)) * (f64(width) / f64(columns)) - f64(0.5)
    mark[Y] = (f64(y) + f64(down)) * (f64(height) / f64(rows)) - f64(0.5)
    mark[SCORE] = f64(score)


def top_of(row: Array) -> Number:
    top = f32(0)
    for x in range(index(row.shape[0])):
        if row[unsigned(x)] > top:
            top = row[unsigned(x)]
    return top


@kernel(lanes=256)
def rank(
    task: Task, scores: Array, peaks: Array, apart: float, height: int, width: int, tops: Array, marks: Array
) -> None:
    """Mark the highest peak, erase all that are less than `apart` from it, and repeat.

    `tops` keeps the highest peak of each row, so that a round reads only the rows that it has changed.
    """
    p, _, lane = locate(task)
    rows, columns = index(peaks.shape[1]), index(peaks.shape[2])
    reach, square = index(apart), f32(apart * apart)
    for j in range(lane, rows, LANES):
        tops[p, j] = top_of(peaks[p, j])
    for number in range(index(marks.shape[1])):
        barrier()
        y = highest(tops[p], lane)
        x = highest(peaks[p, y], lane)
        if lane == 0:
            for field in range(3):
                marks[p, number, field] = f64(NOTHING)
            if tops[p, y] > f32(0):
                describe(scores[p], y, x, height, width, marks[p, number])
        barrier()
        for j in range(max(y - reach, 0) + lane, min(y + reach + 1, rows), LANES):
            for i in range(max(x - reach, 0), min(x + reach + 1, columns)):
                if f32((i - x) * (i - x) + (j - y) * (j - y)) < square:
                    peaks[p, j, i] = f32(0)
            tops[p, j] = top_of(peaks[p, j])
