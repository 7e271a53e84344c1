"""Copy a picture that is turned by a quarter, as most photographs of a camera that was held upright are."""

from typing import Any

import numpy as np

from ...kernels.definition import Constant, kernel
from ...kernels.language import Array, Task, count_parts, locate
from ..selection import backend_named
from .language import copy_bytes

TILE_ROWS, TILE_COLUMNS = 512, 64  # Pixels are copied in tiles of this size, which stay in the cache.
PIXEL_BYTES: Any = Constant()  # int
WORD_BYTES: Any = Constant()  # int: that or one more, which the next pixel overwrites


@kernel(constants=("PIXEL_BYTES", "WORD_BYTES"))
def copy_turned(task: Task, source: Array, start: int, down: int, across: int, out: Array) -> None:
    """Fill (H, W * PIXEL_BYTES) `out` from flat bytes, in which a step down or across it is so long."""
    _, part, _ = locate(task)
    width = out.shape[1] // PIXEL_BYTES
    top, bottom = part * TILE_ROWS, min((part + 1) * TILE_ROWS, out.shape[0])
    for left in range(1, width - 1, TILE_COLUMNS):
        for y in range(top, bottom):
            row = out[y]
            for x in range(left, min(left + TILE_COLUMNS, width - 1)):
                copy_bytes(row, x * PIXEL_BYTES, source, start + y * down + x * across, WORD_BYTES)
    # A whole word would run past the end of `source` or of a row at these pixels.
    for y in range(top, bottom):
        for x in range(0, width, max(width - 1, 1)):
            copy_bytes(out[y], x * PIXEL_BYTES, source, start + y * down + x * across, PIXEL_BYTES)


def turned(stored: np.ndarray, down: int, across: int) -> np.ndarray:
    """`stored.swapaxes(0, 1)[::down, ::across]` of contiguous (H, W, C) pixels, as a contiguous copy."""
    width, height, channels = stored.shape
    out, pixel_bytes = np.empty((height, width, channels), stored.dtype), channels * stored.itemsize
    backend_named("cpu").launch(
        copy_turned,
        (1, count_parts(height, TILE_ROWS)),
        source=stored.reshape(-1).view(np.uint8),
        start=((height - 1) * (down < 0) + (width - 1) * height * (across < 0)) * pixel_bytes,
        down=down * pixel_bytes,
        across=across * height * pixel_bytes,
        out=out.reshape(height, -1).view(np.uint8),
        PIXEL_BYTES=pixel_bytes,
        WORD_BYTES=4 if pixel_bytes == 3 else pixel_bytes,
    )
    return out
