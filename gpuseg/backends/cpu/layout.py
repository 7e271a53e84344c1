"""Interleave RGB that lies plane by plane (as in PyTorch) or backwards (as in OpenCV). NumPy is slower."""

from ...kernels.definition import kernel
from ...kernels.language import PART_SIZE, Array, Task, locate, unsigned


@kernel()
def from_planes(task: Task, planes: Array, out: Array) -> None:
    p, part, _ = locate(task)
    red, green, blue, row = planes[p, 0], planes[p, 1], planes[p, 2], out[p]
    for i in range(part * PART_SIZE, min(part * PART_SIZE + PART_SIZE, planes.shape[2])):
        row[unsigned(3 * i)], row[unsigned(3 * i + 1)], row[unsigned(3 * i + 2)] = (
            red[unsigned(i)],
            green[unsigned(i)],
            blue[unsigned(i)],
        )


@kernel()
def from_backwards(task: Task, pixels: Array, out: Array) -> None:
    p, part, _ = locate(task)
    source, row = pixels[p], out[p]
    for i in range(part * PART_SIZE, min(part * PART_SIZE + PART_SIZE, pixels.shape[1] // 3)):
        blue, green, red = source[unsigned(3 * i)], source[unsigned(3 * i + 1)], source[unsigned(3 * i + 2)]
        row[unsigned(3 * i)], row[unsigned(3 * i + 1)], row[unsigned(3 * i + 2)] = red, green, blue
