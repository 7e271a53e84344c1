"""Spots and edges in (n, rows, columns) float32 planes of a film."""

from .team import LANES, Array, Task, at, f32, index, magnitude, place, root, vectorize

# A curve is x = START + SLOPE * t + BEND * t * t, t rows below the breast's top and x columns from the wall.
START, SLOPE, BEND = range(3)
TOP, BOTTOM, WALL = range(3)  # the columns of `frames`
SUPPORT, AGREEMENT = range(2)  # the first axis of `scores`


@vectorize(lanes=128)
def curvature(task: Task, planes: Array, peaked: Array, rough: Array) -> None:
    """Of the negated Hessian's eigenvalues: the smaller, high on a spot but not on a ridge, and |mean|."""
    p, y, lane = place(task)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    above = planes[p, max(y - 1, 0)]
    row = planes[p, y]
    below = planes[p, min(y + 1, height - 1)]
    peaks = peaked[p, y]
    sizes = rough[p, y]
    for x in range(lane, width - 2, LANES):
        left, middle, right = at(x), at(x + 1), at(x + 2)
        xx = (row[middle] - row[left]) + (row[middle] - row[right])
        yy = (row[middle] - above[middle]) + (row[middle] - below[middle])
        xy = ((above[left] - above[right]) - (below[left] - below[right])) * f32(0.25)
        mean, half = (xx + yy) * f32(0.5), (xx - yy) * f32(0.5)
        peaks[middle] = mean - root(half * half + xy * xy)
        sizes[middle] = magnitude(mean)
    for side in range(lane, 2, LANES):
        peaks[side * (width - 1)] = f32(0)
        sizes[side * (width - 1)] = f32(0)


@vectorize(lanes=128)
def summits(task: Task, planes: Array, reach: int, cells: Array) -> None:
    """In each cell of an equal or coarser grid: its highest pixel, if none within `reach` is higher, or 0."""
    p, j, lane = place(task)
    height, width = index(planes.shape[1]), index(planes.shape[2])
    rows, columns = index(cells.shape[1]), index(cells.shape[2])
    first, last = (j * height + rows // 2) // rows, ((j + 1) * height + rows // 2) // rows
    for i in range(lane, columns, LANES):
        left, right = (i * width + columns // 2) // columns, ((i + 1) * width + columns // 2) // columns
        best, v, u = f32(0), first, left
        for y in range(first, last):
            for x in range(left, right):
                value = planes[p, at(y), at(x)]
                v = y if value > best else v
                u = x if value > best else u
                best = max(best, value)
        around = f32(0)
        if best > f32(0):
            for y in range(max(v - reach, 0), min(v + reach + 1, height)):
                for x in range(max(u - reach, 0), min(u + reach + 1, width)):
                    around = max(around, planes[p, at(y), at(x)])
        cells[p, j, i] = best if best >= around else f32(0)


@vectorize(lanes=128)
def follow(
    task: Task,
    fall_x: Array,
    fall_y: Array,
    weights: Array,
    frames: Array,
    curves: Array,
    judged: float,
    scores: Array,
) -> None:
    """Score (n, groups, curves, 3) curves by how squarely the film darkens across them, away from the wall.

    `fall_x` and `fall_y` are the unit direction of darkening. Only the upper `judged` share of a curve
    counts. Curves that miss the wall above BOTTOM score 0.
    """
    p, group, lane = place(task)
    top, wall = index(frames[p, TOP]), f32(frames[p, WALL])
    most, width = f32(index(frames[p, BOTTOM]) - top), index(weights.shape[2])
    for c in range(lane, index(curves.shape[2]), LANES):
        curve = curves[p, group, c]
        start, slope, bend = curve[START], curve[SLOPE], curve[BEND]
        square = slope * slope - f32(4) * start * bend
        length = f32(2) * start / max(root(max(square, f32(0))) - slope, f32(1e-6))
        support, agreement = f32(0), f32(0)
        rows = index(f32(judged) * length) if square >= f32(0) and length <= most else index(0)
        for t in range(rows):
            lean = slope + f32(2) * bend * f32(t)
            x = wall + start + (slope + bend * f32(t)) * f32(t)
            y, i = at(top + t), at(min(max(index(x + f32(0.5)), 0), width - 1))
            along = max(fall_x[p, y, i] - lean * fall_y[p, y, i], f32(0))
            square = along * along / (f32(1) + lean * lean)
            match = (square * square) * (square * square)  # the eighth power of the cosine
            support += match * weights[p, y, i]
            agreement += match
        scores[SUPPORT, p, group, c] = support / root(f32(max(rows, 1)))
        scores[AGREEMENT, p, group, c] = agreement / f32(max(rows, 1))
