"""Kernels that copy three-channel images into interleaved RGB order, faster than NumPy does.

Each writes `out`, of shape (n, 3 * size).
"""

from ...kernels.definition import kernel
from ...kernels.language import PART_SIZE, Array, Task, locate, unsigned


@kernel()
def interleave_planes(task: Task, source: Array, out: Array) -> None:
    """`source` is (n, 3, size): one plane for each channel, as PyTorch stores images."""
    p, part, _ = locate(task)
    red, green, blue, row = source[p, 0], source[p, 1], source[p, 2], out[p]
    for i in range(part * PART_SIZE, min(part * PART_SIZE + PART_SIZE, source.shape[2])):
        row[unsigned(3 * i)], row[unsigned(3 * i + 1)], row[unsigned(3 * i + 2)] = (
            red[unsigned(i)],
            green[unsigned(i)],
            blue[unsigned(i)],
        )


@kernel()
def bgr_to_rgb(task: Task, source: Array, out: Array) -> None:
    """`source` is (n, 3 * size), with each pixel's channels reversed, as OpenCV stores images."""
    p, part, _ = locate(task)
    bgr, row = source[p], out[p]
    for i in range(part * PART_SIZE, min(part * PART_SIZE + PART_SIZE, source.shape[1] // 3)):
        blue, green, red = bgr[unsigned(3 * i)], bgr[unsigned(3 * i + 1)], bgr[unsigned(3 * i + 2)]
        row[unsigned(3 * i)], row[unsigned(3 * i + 1)], row[unsigned(3 * i + 2)] = red, green, blue
