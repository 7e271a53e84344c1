"""Write points as decimal text, without making a Python object of each number."""

import numpy as np

from ...kernels.definition import kernel
from ...kernels.language import Array, Number, Task, u64, unsigned
from ..selection import backend_named


@kernel()
def write_points(
    task: Task, points: Array, scales: Array, decimals: Number, after: Array, text: Array, start: Array
) -> None:
    """Fill `text` from its end, since the last digit of a number is found first, and note its `start`.

    Each coordinate is scaled and rounded, and is followed by its byte of `after`.
    """
    n, ten = len(text), u64(10)
    for i in range(len(after) - 1, -1, -1):
        n -= 1
        text[unsigned(n)] = after[i]
        rest, n_digits = u64(points[i] * scales[i & 1] + 0.5), 0
        while rest or n_digits <= decimals:
            if decimals and n_digits == decimals:
                n -= 1
                text[unsigned(n)] = 46  # the decimal point
            n -= 1
            text[unsigned(n)] = u64(48) + rest % ten
            rest //= ten
            n_digits += 1
    start[0] = n


def as_text(points: np.ndarray, units: tuple[int, int], decimals: int, after: np.ndarray) -> bytes:
    """(n, 2) points in pixels, divided by `units`. `after` is (n, 2) too, with the byte that follows each."""
    # No plane has a side of more than 12 digits.
    text, start = np.empty(after.size * (decimals + 14), np.uint8), np.zeros(1, np.int64)
    scales = np.array([10**decimals / unit for unit in units])
    arrays = {"points": points.reshape(-1), "scales": scales, "after": after.reshape(-1)}
    backend_named("cpu").launch(write_points, (1, 1), decimals=decimals, text=text, start=start, **arrays)
    return text[start[0] :].tobytes()
