"""Images at another size."""

from .switches import ROUNDING, STEP, level
from .team import LANES, Array, Task, at, f64, i64, index, place, vectorize


@vectorize(lanes=128)
def average(task: Task, source: Array, target: Array) -> None:
    """(n, rows, columns * STEP) to any size: each pixel is the mean of the area that it covers."""
    p, y, lane = place(task)
    height, width = index(source.shape[1]), index(source.shape[2]) // STEP
    tall = f64(height) / f64(target.shape[1])
    wide = f64(width) / f64(index(target.shape[2]) // STEP)
    top, bottom = f64(y) * tall, f64(y + 1) * tall
    out = target[p, y]
    for x in range(lane, index(target.shape[2]) // STEP, LANES):
        left, right = f64(x) * wide, f64(x + 1) * wide
        for c in range(STEP):
            total = f64(0)
            for line in range(index(top), min(index(bottom - f64(1e-6)) + 1, height)):
                row = source[p, line]
                weight = min(bottom, f64(line + 1)) - max(top, f64(line))
                for i in range(index(left), min(index(right - f64(1e-6)) + 1, width)):
                    total += (
                        weight * (min(right, f64(i + 1)) - max(left, f64(i))) * f64(row[at(i * STEP + c)])
                    )
            out[at(x * STEP + c)] = level(total / (tall * wide) + f64(ROUNDING))


@vectorize(lanes=128)
def nearest(task: Task, source: Array, target: Array) -> None:
    """(n, rows, columns) to any size: each pixel is the one under its centre."""
    p, y, lane = place(task)
    row = source[p, index(i64(2 * y + 1) * i64(source.shape[1]) // i64(2 * target.shape[1]))]
    out = target[p, y]
    wide = f64(source.shape[2]) / f64(target.shape[2])
    for x in range(lane, index(target.shape[2]), LANES):
        out[at(x)] = row[at(index((f64(x) + f64(0.5)) * wide))]
