"""Make a GPU current without opening a context on another, and turn CUDA's errors into `DeviceError`."""

import ctypes
import sys
import traceback
from functools import cache

import cupy
from cupy.cuda.compiler import CompileException
from cupy.cuda.runtime import CUDARuntimeError
from cupy_backends.cuda.api.driver import CUDADriverError

from .. import install_advice
from ..errors import CompileError, DeviceError

OUT_OF_MEMORY = 2  # the error code, in both CUDA's runtime and its driver interface
CUPY_PACKAGES = ("cupy", "cupyx", "cupy_backends", "cuda")  # CuPy finds its libraries through the last.


class CurrentDevice:
    """A context manager that makes a GPU current, and translates the errors that are raised inside it.

    `cupy.cuda.Device` always restores the earlier device on leaving. Since CUDA 12, that opens a context of
    some hundred megabytes there, and a new thread's earlier device is always 0. So this class restores the
    earlier device only if the process already has a context on it.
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

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if self._earlier != self.number and has_context(self._earlier):
            cupy.cuda.runtime.setDevice(self._earlier)
        if error is not None:
            self._translate(error)

    def _translate(self, error: BaseException) -> None:
        """Raise gpuseg's own exception for an error of CUDA or CuPy. Return for any other error."""
        name = f"cuda:{self.number}"
        if isinstance(error, CUDARuntimeError | CUDADriverError):
            if error.status == OUT_OF_MEMORY:
                raise MemoryError(f"{name}: {_one_line(error)}") from error
            raise DeviceError(f"{name} cannot be used: {_one_line(error)}") from error
        if isinstance(error, CompileException) or _raised_by_cupy(error):
            cause = _one_line(error)
            if "cudaError" in cause:  # Thrust and CUB report a fault of the GPU as a bare RuntimeError.
                raise DeviceError(f"{name} cannot be used: {cause}") from error
            raise CompileError(
                f"{name} cannot be used: {cause}; {install_advice.what_to_install()}"
            ) from error


def _raised_by_cupy(error: BaseException) -> bool:
    """Whether CuPy raised the error. That is the only sign of a missing CUDA library or header."""
    if not isinstance(error, RuntimeError | OSError | ImportError) or isinstance(error, NotImplementedError):
        return False
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return bool(frames) and frames[-1].f_globals.get("__name__", "").partition(".")[0] in CUPY_PACKAGES


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split())[:200].rstrip(".")


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def has_context(number: int) -> bool:
    """Whether this process has a context on that GPU, or True if that cannot be found out.

    CuPy has no call for this, so the driver is asked directly. Its functions return 0 on success.
    """
    driver, device, flags, active = _driver(), ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    return bool(
        driver is None
        or driver.cuDeviceGet(ctypes.byref(device), number)
        or driver.cuDevicePrimaryCtxGetState(device, ctypes.byref(flags), ctypes.byref(active))
        or active.value
    )
