"""Copy a picture that is turned by a quarter, as most photographs of a camera that was held upright are."""

from typing import Any

import numpy as np

from ...kernels.definition import Constant, kernel
from ...kernels.language import Array, Task, count_parts, locate, unsigned
from ..selection import backend_named

TILE = 64  # Pixels are copied in squares of this side, whose rows stay in the cache.
PIXEL_BYTES: Any = Constant()  # int


@kernel(constants=("PIXEL_BYTES",))
def copy_turned(task: Task, source: Array, start: int, down: int, across: int, out: Array) -> None:
    """Fill (H, W * PIXEL_BYTES) `out` from flat bytes, in which a step down or across it is so long."""
    _, part, _ = locate(task)
    width = out.shape[1] // PIXEL_BYTES
    for left in range(0, width, TILE):
        for y in range(part * TILE, min(part * TILE + TILE, out.shape[0])):
            row = out[y]
            for x in range(left, min(left + TILE, width)):
                at = start + y * down + x * across
                for i in range(PIXEL_BYTES):
                    row[unsigned(x * PIXEL_BYTES + i)] = source[unsigned(at + i)]


def turned(stored: np.ndarray, down: int, across: int) -> np.ndarray:
    """`stored.swapaxes(0, 1)[::down, ::across]` of contiguous (H, W, C) pixels, as a contiguous copy."""
    width, height, channels = stored.shape
    out, pixel_bytes = np.empty((height, width, channels), stored.dtype), channels * stored.itemsize
    backend_named("cpu").launch(
        copy_turned,
        (1, count_parts(height, TILE)),
        source=stored.reshape(-1).view(np.uint8),
        start=((height - 1) * (down < 0) + (width - 1) * height * (across < 0)) * pixel_bytes,
        down=down * pixel_bytes,
        across=across * height * pixel_bytes,
        out=out.reshape(height, -1).view(np.uint8),
        PIXEL_BYTES=pixel_bytes,
    )
    return out
