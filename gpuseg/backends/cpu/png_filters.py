"""Undo the filters of a PNG's rows. With libdeflate, this decodes about twice as fast as libpng.

Each byte of a row is stored as its difference from a prediction, which is made from the same byte of the
pixels to the left, above, and above left. The first byte of each row names the prediction.
"""

from typing import Any

import numpy as np

from ...kernels.definition import Constant, kernel
from ...kernels.language import Array, Number, Task, i32, u8, unsigned
from ..selection import backend_named

NONE, SUB, UP, AVERAGE, PAETH = range(5)
ONE_BYTE: Any = (
    Constant()
)  # bool: whether a pixel is one byte, so that the one to the left stays in a register


def paeth(left: Number, above: Number, corner: Number) -> Number:
    """Whichever is nearest to left + above - corner. This form of the test has no branch."""
    threshold = i32(3 * corner - above - left)
    low, high = min(left, above), max(left, above)
    return high if threshold <= low else (low if high <= threshold else corner)


@kernel(constants=("ONE_BYTE",))
def unfilter_rows(task: Task, stored: Array, step: int, zeros: Array, out: Array) -> None:
    """From (H, 1 + bytes) to (H, bytes), for pixels of `step` bytes. `zeros` lies above the first row."""
    size = out.shape[1]
    for y in range(out.shape[0]):
        source, row, above, kind = stored[y], out[y], out[y - 1] if y else zeros, stored[y, 0]
        if kind == NONE:
            for i in range(size):
                row[unsigned(i)] = source[unsigned(i + 1)]
        elif kind == UP:
            for i in range(size):
                row[unsigned(i)] = u8(source[unsigned(i + 1)] + above[unsigned(i)])
        else:
            for i in range(step):  # The first pixel has nothing to its left.
                row[i] = u8(source[i + 1] + (0 if kind == SUB else above[i] >> (kind == AVERAGE)))
            value = i32(row[0])
            if kind == PAETH:
                for i in range(step, size):
                    left = value if ONE_BYTE else i32(row[unsigned(i - step)])
                    prediction = paeth(left, i32(above[unsigned(i)]), i32(above[unsigned(i - step)]))
                    value = i32(u8(source[unsigned(i + 1)] + prediction))
                    row[unsigned(i)] = value
            else:
                for i in range(step, size):
                    left = value if ONE_BYTE else i32(row[unsigned(i - step)])
                    prediction = left if kind == SUB else i32((left + above[unsigned(i)]) >> 1)
                    value = i32(u8(source[unsigned(i + 1)] + prediction))
                    row[unsigned(i)] = value


def unfilter(stored: np.ndarray, step: int) -> np.ndarray:
    """The bytes of the rows, whose filters must all be known."""
    out = np.empty((len(stored), stored.shape[1] - 1), np.uint8)
    zeros = np.zeros(out.shape[1], np.uint8)
    backend_named("cpu").launch(
        unfilter_rows, (1, 1), stored=stored, step=step, zeros=zeros, out=out, ONE_BYTE=step == 1
    )
    return out
