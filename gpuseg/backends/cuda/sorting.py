"""Keys with which one radix sort orders many short rows: a pixel's row above, and its value below."""

from ...kernels.constants import pixel_type
from ...kernels.definition import kernel
from ...kernels.language import LANES, Array, Number, Task, i32, i64, locate

FLOAT = False  # pixels are the bits of float32, read as int32


def ordered(bits: Number) -> Number:
    """An integer that ascends with the pixel, or the pixel again from that."""
    if FLOAT:  # negative floats descend as their bits ascend
        return i32(bits) ^ ((i32(bits) >> 31) & 0x7FFFFFFF)
    else:
        return bits


@kernel(lanes=256)
def to_keys(task: Task, pixels: Array, size: int, keys: Array) -> None:
    p, part, lane = locate(task)
    for i in range(part * LANES + lane, size, task * LANES):
        keys[p, i] = (i64(p) << i64(32)) + i64(ordered(pixels[p, i]))


@kernel(lanes=256)
def from_keys(task: Task, keys: Array, size: int, pixels: Array) -> None:
    p, part, lane = locate(task)
    for i in range(part * LANES + lane, size, task * LANES):
        pixels[p, i] = pixel_type(ordered(keys[p, i] - (i64(p) << i64(32))))
