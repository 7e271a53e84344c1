"""Make a GPU current without waking another, and turn CUDA's failures on it into `DeviceError`."""

import ctypes
import sys
import traceback
from functools import cache
from typing import Any

import cupy
from cupy.cuda.compiler import CompileException
from cupy.cuda.runtime import CUDARuntimeError
from cupy_backends.cuda.api.driver import CUDADriverError

from .. import install_advice
from ..errors import CompileError, DeviceError

OUT_OF_MEMORY = 2  # the status in both of CUDA's interfaces
CUPY = ("cupy", "cupyx", "cupy_backends", "cuda")  # its packages, and the one that finds its libraries


class Using:
    """As `cupy.cuda.Device`, which however sets the earlier device on leaving.

    Since CUDA 12 that opens a context there, of some hundred megabytes, and a new thread's earlier device is
    always 0. So a thread goes back only to a device that this process has already opened.
    """

    def __init__(self, number: int) -> None:
        self.number = number

    def __enter__(self) -> None:
        try:
            self._earlier = cupy.cuda.runtime.getDevice()
            if self._earlier != self.number:
                cupy.cuda.runtime.setDevice(self.number)
        except RuntimeError as error:
            self._translate(error)
            raise

    def __exit__(self, kind: Any, error: BaseException | None, frames: Any) -> None:
        if self._earlier != self.number and is_open(self._earlier):
            cupy.cuda.runtime.setDevice(self._earlier)
        if error is not None:
            self._translate(error)

    def _translate(self, error: BaseException) -> None:
        name = f"cuda:{self.number}"
        if isinstance(error, CUDARuntimeError | CUDADriverError):
            if error.status == OUT_OF_MEMORY:
                raise MemoryError(f"{name}: {in_a_line(error)}") from error
            raise DeviceError(f"{name} cannot be used: {in_a_line(error)}") from error
        if isinstance(error, CompileException) or _is_cupys(error):
            cause = in_a_line(error)
            if "cudaError" in cause:  # Thrust and CUB report a fault of the GPU as a bare RuntimeError
                raise DeviceError(f"{name} cannot be used: {cause}") from error
            raise CompileError(
                f"{name} cannot be used: {cause}; {install_advice.what_to_install()}"
            ) from error


def _is_cupys(error: BaseException) -> bool:
    """A missing library or header has no type of its own, and is known by where it was raised."""
    if not isinstance(error, RuntimeError | OSError | ImportError) or isinstance(error, NotImplementedError):
        return False
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and frames[-1].f_globals.get("__name__", "").partition(".")[0] in CUPY


def in_a_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200].rstrip(".")


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def is_open(number: int) -> bool:
    """Whether this process has a context on that GPU, which CuPy has no way to ask. In doubt, it has."""
    driver, device, flags, active = _driver(), ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    return bool(
        driver is None
        or driver.cuDeviceGet(ctypes.byref(device), number)
        or driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        or active.value
    )
