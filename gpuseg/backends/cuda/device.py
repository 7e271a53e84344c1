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
from . import compiler, transfers
from .context import CurrentDevice
from .probe import count_lanes

MAX_CHUNK_PIXELS = 1 << 30  # This keeps positions within 32 bits.
TRANSFER_PIXELS = 1 << 24  # in a chunk from the host: enough to hide launches, few enough to overlap copies
STREAMS = 8  # Filling a pinned buffer is slower than the bus, so this many threads do it, each on a stream.
MIN_PINNED_BYTES = 1 << 16  # Smaller copies are made directly, without a pinned buffer.
MIN_FREE_BYTES = 1 << 26  # A GPU with less free memory is not worth trying.
# The share of a GPU's memory that may stay in CuPy's pool between calls. PyTorch cannot take memory from that
# pool, so less stays if it is loaded.
MAX_POOL_SHARE, MAX_POOL_SHARE_WITH_TORCH = 1 / 16, 1 / 64
# The type that a Python scalar has inside a kernel.
SCALAR_TYPES: dict[type, Any] = {int: np.int32, float: np.float64, bool: np.bool_}


class CudaDevice(Backend):
    """The half of the GPU backend that manages the device. `backend.Cuda` adds its own kernels."""

    xp = cupy
    iterations_per_sync = 4
    _compile_lock = threading.Lock()

    def __init__(self, number: int) -> None:
        self.name = f"cuda:{number}"
        self.number = number
        with self.current():
            self._total_bytes = cupy.cuda.runtime.memGetInfo()[1]
        self._local = threading.local()

    def probe(self) -> None:
        """Raise `DeviceError` unless a trivial kernel compiles, runs and gives the right answer."""
        with self.current():
            counts = cupy.empty(1, np.int32)
            self.launch(count_lanes, (1, 1), counts=counts)
            if counts.get()[0] != WARP:
                raise DeviceError(f"{self.name} cannot be used: a trial kernel gave a wrong answer")

    def _execute(
        self, kernel: Kernel, grid: tuple[int, int], args: tuple[Any, ...], constants: Constants
    ) -> None:
        if grid[0] * grid[1] == 0:
            return
        # On a GPU, a kernel's first argument, `task`, is the number of parts. See `language.locate`.
        args = tuple(
            SCALAR_TYPES[type(arg)](arg) if type(arg) in SCALAR_TYPES else arg for arg in (grid[1], *args)
        )
        signature = tuple(map(compiler.signature_entry, args))
        # Without the lock, each thread would compile a copy, and the spare ones be unloaded while they run.
        with self._compile_lock:
            launch = compiler.compiled(kernel, constants, signature, self.number)
        launch((grid[0] * grid[1], 1, 1), (dict(constants).get("LANES", kernel.lanes), 1, 1), args)

    def chunk_pixels(self, bytes_per_pixel: int, resident: bool) -> int:
        # Callers halve this if other programs have left less memory than it needs.
        if resident:
            return min(MAX_CHUNK_PIXELS, self._total_bytes // 4 // bytes_per_pixel)
        return min(TRANSFER_PIXELS, self._total_bytes // 2 // STREAMS // bytes_per_pixel)

    def free_bytes(self) -> int:
        with self.current():
            return cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()

    def is_full(self) -> bool:
        return self.free_bytes() < MIN_FREE_BYTES

    def free_memory_pools(self) -> int:
        """Free the memory in CuPy's pools that no array uses, and return how many bytes were on this GPU."""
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
            max_share = MAX_POOL_SHARE_WITH_TORCH if "torch" in sys.modules else MAX_POOL_SHARE
            if pool.free_bytes() > self._total_bytes * max_share:
                pool.free_all_blocks()

    def for_each_chunk(self, function: Callable[[T], object], chunks: Sequence[T], resident: bool) -> None:
        if resident:  # The caller's stream keeps this work in order with the work that made the data.
            with self.current():
                for chunk in chunks:
                    function(chunk)
            return

        def on_own_stream(chunk: T) -> None:
            # While one thread waits for its copy, the others' kernels and copies run.
            with self.current():
                if not hasattr(self._local, "stream"):
                    self._local.stream = cupy.cuda.Stream(non_blocking=True)
                with self._local.stream:
                    function(chunk)

        with self.current():  # The caller's stream may still be computing an `roi`.
            cupy.cuda.get_current_stream().synchronize()
        threads.for_each(on_own_stream, chunks, STREAMS)

    def current(self) -> AbstractContextManager[Any]:
        return CurrentDevice(self.number)

    def put(self, array: Array, dtype: Any = None) -> Array:
        dtype = dtype or array.dtype.newbyteorder("=")
        if self.owns(array):
            return cupy.ascontiguousarray(array, dtype)
        if array.nbytes < MIN_PINNED_BYTES:
            return cupy.asarray(np.ascontiguousarray(array, dtype))
        result = cupy.empty(array.shape, dtype)
        transfers.upload(array, result)
        return result

    def get(self, array: Array) -> np.ndarray:
        with self.current():  # This uses this device's stream, whichever device the caller is using.
            return array.get()

    def store(self, target: Array, array: Array) -> None:
        if self.owns(target):
            target[...] = array
        elif array.nbytes < MIN_PINNED_BYTES:
            target[...] = array.get()
        else:
            transfers.download(cupy.ascontiguousarray(array).reshape(target.shape), target)
