"""Large copies between the host and a GPU. They pass through pinned (page-locked) buffers, block by block.

The bus is faster than one thread can fill or empty a buffer, so several threads take turns on it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import cupy
import cupyx
import numpy as np

from ...kernels.language import Array
from .. import threads
from .context import CurrentDevice

BLOCK_BYTES = (
    1 << 23
)  # Pinning is slow and takes memory from the system, so buffers are small and are reused.
MAX_THREADS = 8


def upload(source: np.ndarray, target: Array) -> None:
    """Copy a host array of any layout into a contiguous GPU array of the same shape."""

    def copy(block: Any) -> None:
        part = target[block]
        pinned = cupyx.empty_pinned(part.shape, part.dtype)
        pinned[...] = source[block]
        part.set(pinned)
        cupy.cuda.get_current_stream().synchronize()  # The copy must end before the buffer is reused.

    _copy_in_blocks(copy, target)


def download(source: Array, target: np.ndarray) -> None:
    """Copy a contiguous GPU array into a host array of the same shape and any layout."""

    def copy(block: Any) -> None:
        part = source[block]
        pinned = cupyx.empty_pinned(part.shape, part.dtype)
        part.get(out=pinned)
        target[block] = pinned

    _copy_in_blocks(copy, source)


def _copy_in_blocks(copy: Callable[[Any], None], array: Array) -> None:
    if array.nbytes <= BLOCK_BYTES:
        copy(...)
        return
    stream, number = cupy.cuda.get_current_stream(), array.device.id
    # If this is CUDA's per-thread default stream, the other threads get different ones. So wait for it here.
    stream.synchronize()

    def on_stream(block: Any) -> None:
        with CurrentDevice(number), stream:
            copy(block)

    threads.for_each(on_stream, list(_blocks(array.shape, array.nbytes)), MAX_THREADS)


def _blocks(shape: tuple[int, ...], nbytes: int) -> Iterator[tuple[Any, ...]]:
    """Indices that split a contiguous array into contiguous parts of at most `BLOCK_BYTES` bytes."""
    row_bytes = nbytes // shape[0]
    if row_bytes > BLOCK_BYTES:
        yield from ((i, *rest) for i in range(shape[0]) for rest in _blocks(shape[1:], row_bytes))
    else:
        step = BLOCK_BYTES // row_bytes
        yield from ((slice(first, first + step),) for first in range(0, shape[0], step))
