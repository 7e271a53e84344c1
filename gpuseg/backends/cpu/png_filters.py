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
ONE_BYTE: Any = Constant()  # bool: whether a pixel is one byte, so that the left one stays in a register


def paeth(left: Number, above: Number, corner: Number) -> Number:
    """Whichever is nearest to left + above - corner. This form of the test has no branch."""
    threshold = i32(3 * corner - above - left)
    low, high = min(left, above), max(left, above)
    return high if threshold <= low else (low if high <= threshold else corner)


def unfilter_four_paeth_rows(stored: Array, y: Number, step: Number, above: Array, out: Array) -> None:
    """Each byte waits for the one to its left, so the processor can work on four rows in the time of one."""
    first, second, third, fourth = stored[y], stored[y + 1], stored[y + 2], stored[y + 3]
    out_first, out_second, out_third, out_fourth = out[y], out[y + 1], out[y + 2], out[y + 3]
    for channel in range(step):
        # The latest bytes of the row above and of the four rows. Left of the picture they are 0.
        top, a, b, c, d = i32(0), i32(0), i32(0), i32(0), i32(0)
        for i in range(channel, out.shape[1], step):
            at, stored_at = unsigned(i), unsigned(i + 1)
            new_top = i32(above[at])
            new_a = i32(u8(first[stored_at] + paeth(a, new_top, top)))
            new_b = i32(u8(second[stored_at] + paeth(b, new_a, a)))
            new_c = i32(u8(third[stored_at] + paeth(c, new_b, b)))
            d = i32(u8(fourth[stored_at] + paeth(d, new_c, c)))
            top, a, b, c = new_top, new_a, new_b, new_c
            out_first[at], out_second[at], out_third[at], out_fourth[at] = a, b, c, d


@kernel(constants=("ONE_BYTE",))
def unfilter_rows(task: Task, stored: Array, step: int, zeros: Array, out: Array) -> None:
    """From (H, 1 + bytes) to (H, bytes), for pixels of `step` bytes. `zeros` lies above the first row."""
    height, size = out.shape
    n_done = 0
    for y in range(height):
        if y < n_done:
            continue
        source, row, above, kind = stored[y], out[y], out[y - 1] if y else zeros, stored[y, 0]
        if y + 3 < height and kind == stored[y + 1, 0] == stored[y + 2, 0] == stored[y + 3, 0] == PAETH:
            unfilter_four_paeth_rows(stored, y, 1 if ONE_BYTE else step, above, out)
            n_done = y + 4
        elif kind == NONE:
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
