"""Large copies between the host and a GPU. They pass through pinned buffers, a block at a time.

The bus is faster than one thread can fill or empty a buffer, so several threads take turns on it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import cupy
import cupyx
import numpy as np

from ...kernels.language import Array
from .. import threads
from .context import Using

BLOCK = 1 << 23  # bytes; pinning is slow and takes memory from the system, so buffers are small and reused
THREADS = 8


def upload(source: np.ndarray, target: Array) -> None:
    def copy(block: Any) -> None:
        part = target[block]
        pinned = cupyx.empty_pinned(part.shape, part.dtype)
        pinned[...] = source[block]
        part.set(pinned)
        cupy.cuda.get_current_stream().synchronize()  # before the buffer goes back to its pool

    _by_blocks(copy, target)


def download(source: Array, target: np.ndarray) -> None:
    def copy(block: Any) -> None:
        part = source[block]
        pinned = cupyx.empty_pinned(part.shape, part.dtype)
        part.get(out=pinned)
        target[block] = pinned

    _by_blocks(copy, source)


def _by_blocks(copy: Callable[[Any], None], array: Array) -> None:
    if array.nbytes <= BLOCK:
        copy(...)
        return
    stream, number = cupy.cuda.get_current_stream(), array.device.id
    stream.synchronize()  # CUDA's per-thread default stream is another stream in each thread

    def on_stream(block: Any) -> None:
        with Using(number), stream:
            copy(block)

    threads.for_each(on_stream, list(_blocks(array.shape, array.nbytes)), THREADS)


def _blocks(shape: tuple[int, ...], nbytes: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut a contiguous array into contiguous parts of at most `BLOCK` bytes."""
    each = nbytes // shape[0]
    if each > BLOCK:
        yield from ((i, *rest) for i in range(shape[0]) for rest in _blocks(shape[1:], each))
    else:
        step = BLOCK // each
        yield from ((slice(first, first + step),) for first in range(0, shape[0], step))
