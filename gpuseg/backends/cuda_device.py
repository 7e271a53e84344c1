"""One GPU: launching kernels on it, its streams, and copies to and from it."""

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import cupy
import cupyx
import numpy as np

from ..rules.team import Array, Rule
from . import cuda_compiler, threads
from .protocol import Backend, T

MOST_PIXELS = 1 << 30  # in one chunk, so that positions fit in 32 bits
TRANSFER_PIXELS = 1 << 24  # in one chunk from the host: enough to hide launches, few enough to overlap
STREAMS = 8  # filling a pinned buffer is slower than the bus, so several threads do it
PINNED_FROM = 1 << 16  # bytes
SCALARS: dict[type, Any] = {int: np.int32, float: np.float64, bool: np.bool_}


class CudaDevice(Backend):
    xp = cupy
    patience = 4
    _compiling = threading.Lock()

    def __init__(self, number: int) -> None:
        self.name = f"cuda:{number}"
        self.number = number
        self._memory = cupy.cuda.Device(number).mem_info[1]
        self._local = threading.local()

    def run(self, kernel: Rule, grid: tuple[int, int], *args: Any, **constants: Any) -> None:
        if grid[0] * grid[1] == 0:
            return
        args = tuple(SCALARS[type(arg)](arg) if type(arg) in SCALARS else arg for arg in (grid[1], *args))
        signature = tuple(map(cuda_compiler.describe, args))
        with self._compiling:  # else each stream builds a copy, and spare ones are unloaded while they run
            launch = cuda_compiler.compiled(kernel, tuple(constants.items()), signature, self.number)
        launch((grid[0] * grid[1], 1, 1), (constants.get("LANES", vars(kernel)["lanes"]), 1, 1), args)

    def chunk_pixels(self, cost: int, resident: bool) -> int:
        # Callers halve this when other users of the GPU have left less.
        if resident:
            return min(MOST_PIXELS, self._memory // 4 // cost)
        return min(TRANSFER_PIXELS, self._memory // 2 // STREAMS // cost)

    def each(self, job: Callable[[T], object], chunks: Sequence[T], resident: bool) -> None:
        if resident:  # on the caller's stream, in order with the work that made the data
            with self.current():
                for chunk in chunks:
                    job(chunk)
            return

        def on_own_stream(chunk: T) -> None:
            # While one thread waits for its copy, the others' kernels and copies run.
            with self.current():
                if not hasattr(self._local, "stream"):
                    self._local.stream = cupy.cuda.Stream(non_blocking=True)
                with self._local.stream:
                    job(chunk)

        with self.current():  # the caller's stream may still be making an `roi`
            cupy.cuda.get_current_stream().synchronize()
        threads.spread(on_own_stream, chunks, STREAMS)

    def current(self) -> AbstractContextManager[Any]:
        return cupy.cuda.Device(self.number)

    def put(self, array: Array, dtype: Any = None) -> Array:
        dtype = dtype or array.dtype.newbyteorder("=")
        if self.owns(array):
            return cupy.ascontiguousarray(array, dtype)
        if array.nbytes < PINNED_FROM:
            return cupy.asarray(np.ascontiguousarray(array, dtype))
        pinned = cupyx.empty_pinned(array.shape, dtype)
        pinned[...] = array
        result = cupy.empty(array.shape, dtype)
        result.set(pinned)
        cupy.cuda.get_current_stream().synchronize()  # before the buffer goes back to its pool
        return result

    def get(self, array: Array) -> np.ndarray:
        with self.current():  # on this device's stream, whichever device the caller is using
            return array.get()

    def store(self, target: Array, array: Array) -> None:
        if self.owns(target):
            target[...] = array
        elif array.nbytes < PINNED_FROM:
            target[...] = array.get()
        else:
            pinned = cupyx.empty_pinned(array.shape, array.dtype)
            array.get(out=pinned)
            target[...] = pinned
