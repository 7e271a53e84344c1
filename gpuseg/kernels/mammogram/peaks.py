"""Find the local maxima of a map of scores, and rank the highest by greedy non-maximum suppression.

A *mark* is a ranked peak: its position in the pixels of the film, and its score.
"""

import math

from ..definition import kernel
from ..language import LANES, Array, Number, Task, barrier, f32, f64, index, locate, unsigned
from .argmax import team_argmax

X, Y, SCORE = range(3)  # the last axis of `marks`
N_MARK_COLUMNS = 3
NO_MARK = math.nan


@kernel(lanes=128)
def local_maxima(task: Task, planes: Array, radius: int, peaks: Array) -> None:
    """Give each cell of `peaks`, a grid that is no finer than the planes, the highest pixel under it.

    A cell gets 0 if that pixel is not positive, or if one within `radius` pixels along each axis is higher.
    A part is a row of `peaks`.
    """
    p, j, lane = locate(task)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    rows, columns = index(peaks.shape[1]), index(peaks.shape[2])
    top, bottom = (j * height + rows // 2) // rows, ((j + 1) * height + rows // 2) // rows
    for i in range(lane, columns, LANES):
        left, right = (i * width + columns // 2) // columns, ((i + 1) * width + columns // 2) // columns
        peak, peak_y, peak_x = f32(0), top, left
        for y in range(top, bottom):
            for x in range(left, right):
                value = planes[p, unsigned(y), unsigned(x)]
                peak_y = y if value > peak else peak_y
                peak_x = x if value > peak else peak_x
                peak = max(peak, value)
        nearby_maximum = f32(0)
        if peak > f32(0):
            for y in range(max(peak_y - radius, 0), min(peak_y + radius + 1, height)):
                for x in range(max(peak_x - radius, 0), min(peak_x + radius + 1, width)):
                    nearby_maximum = max(nearby_maximum, planes[p, unsigned(y), unsigned(x)])
        peaks[p, j, i] = peak if peak >= nearby_maximum else f32(0)


def parabola_peak(before: Number, middle: Number, after: Number) -> Number:
    """Where a parabola through the scores of three cells peaks, from 0 to 1 across the middle cell."""
    shift = (after - before) / max(f32(4) * middle - f32(2) * (before + after), f32(1e-20))
    return f32(0.5) + min(max(shift, f32(-0.5)), f32(0.5))


def write_mark(scores: Array, y: Number, x: Number, height: Number, width: Number, mark: Array) -> None:
    """Write the mark for the peak in cell (y, x) of one film's scores. The film is `height` by `width`."""
    rows, columns = index(scores.shape[0]), index(scores.shape[1])
    score = scores[y, x]
    dx = parabola_peak(scores[y, max(x - 1, 0)], score, scores[y, min(x + 1, columns - 1)])
    dy = parabola_peak(scores[max(y - 1, 0), x], score, scores[min(y + 1, rows - 1), x])
    mark[X] = (f64(x) + f64(dx)) * (f64(width) / f64(columns)) - f64(0.5)
    mark[Y] = (f64(y) + f64(dy)) * (f64(height) / f64(rows)) - f64(0.5)
    mark[SCORE] = f64(score)


def row_maximum(row: Array) -> Number:
    maximum = f32(0)
    for x in range(index(row.shape[0])):
        if row[unsigned(x)] > maximum:
            maximum = row[unsigned(x)]
    return maximum


@kernel(lanes=256)
def rank_peaks(
    task: Task,
    scores: Array,
    peaks: Array,
    min_distance: float,
    film_height: int,
    film_width: int,
    row_maxima: Array,
    marks: Array,
) -> None:
    """Mark the highest of `peaks`, erase those that are less than `min_distance` cells from it, and repeat.

    `peaks` holds the `local_maxima` of `scores`. `marks` is (n, marks, N_MARK_COLUMNS), and is NaN once the
    peaks run out. (n, rows) `row_maxima` is working memory that keeps the highest peak of each row, so that
    a round has to read only the rows that it changes.
    """
    p, _, lane = locate(task)
    rows, columns = index(peaks.shape[1]), index(peaks.shape[2])
    radius, min_squared_distance = index(min_distance), f32(min_distance * min_distance)
    for j in range(lane, rows, LANES):
        row_maxima[p, j] = row_maximum(peaks[p, j])
    for rank in range(index(marks.shape[1])):
        barrier()
        y = team_argmax(row_maxima[p], lane)
        x = team_argmax(peaks[p, y], lane)
        if lane == 0:
            for column in range(N_MARK_COLUMNS):
                marks[p, rank, column] = f64(NO_MARK)
            if row_maxima[p, y] > f32(0):
                write_mark(scores[p], y, x, film_height, film_width, marks[p, rank])
        barrier()
        for j in range(max(y - radius, 0) + lane, min(y + radius + 1, rows), LANES):
            for i in range(max(x - radius, 0), min(x + radius + 1, columns)):
                if f32((i - x) * (i - x) + (j - y) * (j - y)) < min_squared_distance:
                    peaks[p, j, i] = f32(0)
            row_maxima[p, j] = row_maximum(peaks[p, j])
