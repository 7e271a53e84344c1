"""The areas of objects' convex hulls, by the monotone chain algorithm (Andrew, 1979).

As in scikit-image, the hull is that of the midpoints of the pixels' sides, and its area is the number of
pixel centres in it. Coordinates are doubled, so that those midpoints are integers and every test is exact.
"""

import numpy as np

from ...kernels.definition import kernel
from ...kernels.language import Array, Task
from ..selection import backend_named


@kernel()
def sum_hull_side(task: Task, ends: Array, first_rows: Array, ys: Array, xs: Array, sums: Array) -> None:
    """For each object, add to `sums` the last column of its convex hull in each of its rows.

    `ends` has the last column of the object itself in each row, and the rows of object i start at
    `first_rows[i]`. `ys` and `xs` are working space for the stack of the hull's vertices.
    """
    for i in range(len(sums)):
        top, rows, n = first_rows[i], first_rows[i + 1] - first_rows[i], 0
        # An even y is the middle of a row, and an odd y is the boundary between two rows.
        for y in range(-1, 2 * rows):
            x = 2 * max(ends[top + max(y, 0) // 2], ends[top + min((y + 1) // 2, rows - 1)]) + 1 - (y & 1)
            # Drop the vertices at which the chain would not be convex.
            while n > 1 and (xs[n - 1] - xs[n - 2]) * (y - ys[n - 2]) <= (x - xs[n - 2]) * (
                ys[n - 1] - ys[n - 2]
            ):
                n -= 1
            ys[n], xs[n] = y, x
            n += 1
        # Interpolate each edge of the hull at the middle of every row that it crosses, and round down.
        for j in range(1, n):
            rise = ys[j] - ys[j - 1]
            for y in range(ys[j - 1] + 2 - (ys[j - 1] & 1), ys[j] + 1, 2):
                sums[i] += (xs[j - 1] * rise + (xs[j] - xs[j - 1]) * (y - ys[j - 1])) // (2 * rise)


def hull_areas(lefts: np.ndarray, rights: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The number of pixels in each object's convex hull.

    `heights` has each object's number of rows. `lefts` and `rights` have the first and the last column of
    each row, for one object after another.
    """
    # A row has right - left + 1 pixels. The ones add up to the height, and the left side is a mirrored right.
    first_rows, areas = np.append(0, heights.cumsum()), heights.copy()
    ys, xs = np.empty((2, 2 * heights.max(initial=0) + 1), np.int64)
    for ends in (rights, -lefts):
        backend_named("cpu").launch(
            sum_hull_side, (1, 1), ends=ends, first_rows=first_rows, ys=ys, xs=xs, sums=areas
        )
    return areas
