"""Kernels that let one radix sort order many short rows at once.

Each pixel becomes a 64-bit key, with its row's number in the high half and its value in the low half. Sorting
all the keys together then sorts each row. `pixels` and `keys` are (n, size), and `task` is the number of
parts, as it always is on a GPU.
"""

from typing import Any

from ...kernels.constants import pixel_type
from ...kernels.definition import Constant, kernel
from ...kernels.language import LANES, Array, Number, Task, i32, i64, locate

FLOAT: Any = Constant()  # bool: the pixels are the bits of float32 values, read as int32


def sortable(bits: Number) -> Number:
    """An integer that sorts as the pixel does. The function is its own inverse."""
    if FLOAT:  # Negative floats descend as their bits ascend, so those bits are flipped.
        return i32(bits) ^ ((i32(bits) >> 31) & 0x7FFFFFFF)
    else:
        return bits


@kernel(constants=("FLOAT",), lanes=256)
def to_sort_keys(task: Task, pixels: Array, size: int, keys: Array) -> None:
    p, part, lane = locate(task)
    for i in range(part * LANES + lane, size, task * LANES):
        keys[p, i] = (i64(p) << i64(32)) + i64(sortable(pixels[p, i]))


@kernel(constants=("FLOAT", "pixel_type"), lanes=256)
def from_sort_keys(task: Task, keys: Array, size: int, pixels: Array) -> None:
    p, part, lane = locate(task)
    for i in range(part * LANES + lane, size, task * LANES):
        pixels[p, i] = pixel_type(sortable(keys[p, i] - (i64(p) << i64(32))))
