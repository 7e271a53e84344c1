"""Apply a bool mask to float32 planes, or to another mask."""

from ..definition import kernel
from ..language import LANES, Array, Number, Task, f32, index, locate, unsigned


@kernel(lanes=128)
def zero_outside(task: Task, planes: Array, mask: Array, scale: float, out: Array) -> None:
    """Write (n, rows, columns) planes times `scale` inside the mask, and 0 outside it. A part is a row."""
    p, y, lane = locate(task)
    row, mask_row, out_row = planes[p, y], mask[p, y], out[p, y]
    factor = f32(scale)
    for x in range(lane, index(planes.shape[2]), LANES):
        value = row[unsigned(x)] * factor
        out_row[unsigned(x)] = value if mask_row[unsigned(x)] else f32(0)


def intersect_row(row: Array, other: Array, lane: Number) -> None:
    """Clear `row` wherever `other` is false."""
    for x in range(lane, index(row.shape[0]), LANES):
        row[unsigned(x)] &= other[unsigned(x)]
