"""One GPU: launching kernels on it, its streams, and copies to and from it."""

import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import cupy
import numpy as np

from ...kernels.definition import WARP, Constants, Kernel
from ...kernels.language import Array
from .. import threads
from ..base import Backend, T
from ..errors import DeviceError
from . import compiler, copies
from . import probe as cuda_probe
from .context import Using

MOST_PIXELS = 1 << 30  # in one chunk, so that positions fit in 32 bits
TRANSFER_PIXELS = 1 << 24  # in one chunk from the host: enough to hide launches, few enough to overlap
STREAMS = 8  # filling a pinned buffer is slower than the bus, so several threads do it
PINNED_FROM = 1 << 16  # bytes
FULL = 1 << 26  # with fewer bytes than this to be had, a GPU is not worth trying
# The share of a GPU that stays in CuPy's pool between calls. PyTorch cannot take memory from that pool.
KEPT, KEPT_BESIDE_TORCH = 1 / 16, 1 / 64
SCALARS: dict[type, Any] = {int: np.int32, float: np.float64, bool: np.bool_}


class CudaDevice(Backend):
    xp = cupy
    iterations_per_sync = 4
    _compiling = threading.Lock()

    def __init__(self, number: int) -> None:
        self.name = f"cuda:{number}"
        self.number = number
        with self.current():
            self._memory = cupy.cuda.runtime.memGetInfo()[1]
        self._local = threading.local()

    def probe(self) -> None:
        """Raise `DeviceError` unless a kernel compiles, runs and answers."""
        with self.current():
            counts = cupy.empty(1, np.int32)
            self.run(cuda_probe.count_lanes, (1, 1), counts)
            if counts.get()[0] != WARP:
                raise DeviceError(f"{self.name} cannot be used: a trial kernel gave a wrong answer")

    def _execute(
        self, kernel: Kernel, grid: tuple[int, int], args: tuple[Any, ...], constants: Constants
    ) -> None:
        if grid[0] * grid[1] == 0:
            return
        args = tuple(SCALARS[type(arg)](arg) if type(arg) in SCALARS else arg for arg in (grid[1], *args))
        signature = tuple(map(compiler.describe, args))
        with self._compiling:  # else each stream builds a copy, and spare ones are unloaded while they run
            launch = compiler.compiled(kernel, constants, signature, self.number)
        launch((grid[0] * grid[1], 1, 1), (dict(constants).get("LANES", kernel.lanes), 1, 1), args)

    def chunk_pixels(self, cost: int, resident: bool) -> int:
        # Callers halve this when other users of the GPU have left less.
        if resident:
            return min(MOST_PIXELS, self._memory // 4 // cost)
        return min(TRANSFER_PIXELS, self._memory // 2 // STREAMS // cost)

    def free_bytes(self) -> int:
        with self.current():
            return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    def is_full(self) -> bool:
        return self.free_bytes() < FULL

    def release(self) -> int:
        """Empty CuPy's pools of what no array uses, and return how many bytes of this GPU that was."""
        with self.current():
            pool = cupy.get_default_memory_pool()
            before = pool.free_bytes()
            pool.free_all_blocks()
            cupy.get_default_pinned_memory_pool().free_all_blocks()
            return before - pool.free_bytes()

    def trim_memory_pool(self) -> None:
        # Allocating anew takes milliseconds, so a pool of modest size is left alone.
        with self.current():
            pool = cupy.get_default_memory_pool()
            if pool.free_bytes() > self._memory * (KEPT_BESIDE_TORCH if "torch" in sys.modules else KEPT):
                pool.free_all_blocks()

    def for_each_chunk(self, job: Callable[[T], object], chunks: Sequence[T], resident: bool) -> None:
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
        threads.for_each(on_own_stream, chunks, STREAMS)

    def current(self) -> AbstractContextManager[Any]:
        return Using(self.number)

    def put(self, array: Array, dtype: Any = None) -> Array:
        dtype = dtype or array.dtype.newbyteorder("=")
        if self.owns(array):
            return cupy.ascontiguousarray(array, dtype)
        if array.nbytes < PINNED_FROM:
            return cupy.asarray(np.ascontiguousarray(array, dtype))
        result = cupy.empty(array.shape, dtype)
        copies.upload(array, result)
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
            copies.download(cupy.ascontiguousarray(array).reshape(target.shape), target)
