"""Find the GPUs, and pick the device that will finish first."""

import os
import platform
import re
from functools import cache
from importlib import metadata, util
from typing import TYPE_CHECKING, Any, NamedTuple

from . import threads

if TYPE_CHECKING:
    from .protocol import Backend

INSTALL = "install gpuseg with the extra [cuda12] or [cuda13], whichever CUDA version `nvidia-smi` shows"

# Orders of magnitude, in pixels a second, for arrays that start and end on the host.
CPU_THREAD_RATE = {"grey": 2e9, "colour": 2e8, "film": 4e7}
CPU_MEMORY_RATE = 2e10
GPU_RATE = {"grey": 1e10, "colour": 4e9, "film": 1e9}
GPU_START, GPU_CALL = 1.5, 1e-3  # seconds to load CuPy and wake the driver; for one call's round trips


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used."""


class Choice(NamedTuple):
    device: str
    reason: str


class Gpus(NamedTuple):
    number: int
    trouble: str = ""


_started_in: set[int] = set()  # processes that have woken the driver


def _gpus() -> Gpus:
    if _started_in - {os.getpid()}:
        return Gpus(0, "CUDA does not survive a fork; start processes with the 'spawn' method")
    return _look_for_gpus()


@cache
def _has_cupy() -> bool:
    return util.find_spec("cupy") is not None


@cache
def _look_for_gpus() -> Gpus:
    if not _has_cupy():
        return Gpus(0, f"CuPy is not installed; {INSTALL}")
    try:
        import cupy

        number = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as error:
        return Gpus(0, f"CuPy finds no NVIDIA GPU and driver ({' '.join(str(error).split())[:200]})")
    _started_in.add(os.getpid())
    return Gpus(number, "" if number else "CuPy finds no NVIDIA GPU")


def check(device: Any) -> None:
    if device not in ("auto", "cpu") and not (
        isinstance(device, str) and re.fullmatch(r"cuda(:\d+)?", device)
    ):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {device!r}")


def choose(device: str, pixels: float, work: str) -> Choice:
    """Where to segment so many pixels that are on the host. `work` is a key of `GPU_RATE`."""
    check(device)
    if device == "cpu":
        return Choice("cpu", "as asked")
    if device == "auto":
        on_cpu = pixels / min(CPU_THREAD_RATE[work] * threads.available(), CPU_MEMORY_RATE)
        on_gpu = pixels / GPU_RATE[work] + (GPU_CALL if _started_in else GPU_START)
        if on_cpu <= on_gpu and (_started_in or _has_cupy()):
            return Choice("cpu", "it will finish before a GPU could be started and fed")
        if _gpus().trouble:
            return Choice("cpu", _gpus().trouble)
        return Choice(_current_gpu(), "there is enough work to repay starting and feeding it")
    gpus = _gpus()
    if gpus.trouble:
        raise DeviceError(f"device={device!r} cannot be used: {gpus.trouble}")
    if device == "cuda":
        return Choice(_current_gpu(), "as asked")
    if int(device[5:]) >= gpus.number:
        raise DeviceError(f"device must be at most 'cuda:{gpus.number - 1}' on this machine, got {device!r}")
    return Choice(f"cuda:{int(device[5:])}", "as asked")


def _current_gpu() -> str:
    import cupy

    return f"cuda:{cupy.cuda.runtime.getDevice()}"


@cache
def backend_named(name: str) -> "Backend":
    if name == "cpu":
        from .cpu import Cpu

        return Cpu()
    from .cuda import Cuda

    _started_in.add(os.getpid())
    return Cuda(int(name[5:]))


def backend_of(array: Any) -> "Backend":
    """The backend on whose device a NumPy or CuPy array lies."""
    return backend_named("cpu" if isinstance(array.device, str) else f"cuda:{array.device.id}")


def survey() -> dict[str, str]:
    """What gpuseg finds on this machine."""
    found = {"Python": platform.python_version()}
    found |= {name: metadata.version(name) for name in ("NumPy", "Numba")}
    found["CPU"] = f"{platform.machine()}, {threads.count()} threads"
    gpus = _gpus()
    if gpus.trouble:
        return found | {"GPU": f"none: {gpus.trouble}"}
    import cupy

    found["CuPy"] = cupy.__version__
    for number in range(gpus.number):
        gpu = cupy.cuda.runtime.getDeviceProperties(number)
        found[f"cuda:{number}"] = f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB"
    return found
