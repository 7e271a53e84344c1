"""Find the GPUs, and pick the device that will finish first."""

import os
import platform
import re
from functools import cache
from importlib import metadata, util
from typing import TYPE_CHECKING, Any, NamedTuple

from . import gpu_cache, install_advice, notices, threads
from .errors import DeviceError, DeviceFull

if TYPE_CHECKING:
    from .base import Backend
    from .cuda.backend import Cuda

# Orders of magnitude, in pixels a second, for arrays that start and end on the host.
CPU_THREAD_RATE = {"grey": 2e9, "colour": 2e8, "film": 6e7}
CPU_MEMORY_RATE = 2e10
GPU_RATE = {"grey": 1e10, "colour": 4e9, "film": 1e9}
GPU_START, GPU_CALL = 1.5, 1e-3  # seconds to load CuPy and wake the driver; for one call's round trips
GPU_COMPILE = {"grey": 7.0, "colour": 15.0, "film": 40.0}  # seconds on a first run, at about one a kernel


class AutoChosenGpu(str):
    """The name of a GPU that "auto" has chosen for a whole run. Should it fail, the CPU takes over."""


class DeviceChoice(NamedTuple):
    device: str
    reason: str


class GpuStatus(NamedTuple):
    number: int
    trouble: str = ""
    fixable: bool = False  # by installing something else
    present: bool = False  # whether there is a GPU all the same


_started_in: set[int] = set()  # processes that have woken the driver
_in_use: dict[str, "Cuda"] = {}
_proven: set[str] = set()  # GPUs that have run a kernel
_retired: dict[str, str] = {}  # GPUs that "auto" has given up, and why


def gpu_status() -> GpuStatus:
    if _started_in - {os.getpid()}:
        return GpuStatus(
            0, "CUDA does not survive a fork; start processes with the 'spawn' method", present=True
        )
    return _look_for_gpus()


@cache
def _has_cupy() -> bool:
    return util.find_spec("cupy") is not None


@cache
def _look_for_gpus() -> GpuStatus:
    if not _has_cupy():
        return GpuStatus(0, "CuPy is not installed", fixable=True)
    try:
        import cupy

        number = cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError, OSError) as error:
        cause = " ".join(str(error).split())[:200]
        if "cudaErrorNoDevice" not in cause and install_advice.cards():  # else there is none, or it is hidden
            return GpuStatus(0, f"CuPy cannot start ({cause})", fixable=True, present=True)
        return GpuStatus(0, f"CuPy finds no NVIDIA GPU and driver ({cause})")
    _started_in.add(os.getpid())
    return GpuStatus(number, "" if number else "CuPy finds no NVIDIA GPU")


def _explained(gpus: GpuStatus) -> str:
    return f"{gpus.trouble}; {install_advice.what_to_install()}" if gpus.fixable else gpus.trouble


def check_device(device: Any) -> None:
    if device not in ("auto", "cpu") and not (
        isinstance(device, str) and re.fullmatch(r"cuda(:\d+)?", device)
    ):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {device!r}")


def choose(device: str, pixels: float, work: str, *, probe: bool = True) -> DeviceChoice:
    """Where to segment so many pixels that are on the host. `work` is a key of `GPU_RATE`.

    Without `probe`, no GPU is opened, and one that is named may turn out to be unusable.
    """
    check_device(device)
    if device == "cpu":
        return DeviceChoice("cpu", "as asked")
    if device == "auto" and (reason := _against_gpu(pixels, work)):
        return DeviceChoice("cpu", reason)
    try:
        name = _gpu_named(device)
        if probe:
            _prove(name, may_fall_back(device))
    except DeviceError as error:
        if not may_fall_back(device):
            raise
        return DeviceChoice("cpu", report_fallback(error))
    return DeviceChoice(
        name, "there is enough work to repay starting and feeding it" if device == "auto" else "as asked"
    )


def _against_gpu(pixels: float, work: str) -> str:
    """Why "auto" need not try a GPU."""
    if not (_started_in or _has_cupy()):
        return "CuPy is not installed; `gpuseg info` says how to get it"
    on_cpu = pixels / min(CPU_THREAD_RATE[work] * threads.available(), CPU_MEMORY_RATE)
    on_gpu = pixels / GPU_RATE[work] + (GPU_CALL if _started_in else GPU_START)
    if on_cpu <= on_gpu:
        return "it will finish before a GPU could be started and fed"
    if on_cpu <= on_gpu + GPU_COMPILE[work] and not gpu_cache.has_kernels(work):
        return "it will finish before a GPU's kernels could be compiled, which device 'cuda' does once"
    return "" if gpu_status().present else gpu_status().trouble


def _gpu_named(device: str) -> str:
    gpus = gpu_status()
    if gpus.trouble:
        subject = "the GPU" if may_fall_back(device) else f"device={device!r}"
        raise DeviceError(f"{subject} cannot be used: {_explained(gpus)}")
    if device in ("auto", "cuda"):
        return _current_gpu()
    if int(device[5:]) >= gpus.number:
        raise DeviceError(f"device must be at most 'cuda:{gpus.number - 1}' on this machine, got {device!r}")
    return f"cuda:{int(device[5:])}"


def _prove(name: str, optional: bool) -> None:
    """Raise `DeviceError` unless the GPU runs a kernel. An `optional` one must also have room and no past."""
    if optional and name in _retired:
        raise DeviceError(_retired[name])
    try:
        gpu = _gpu(name)
        if name not in _proven:
            gpu.probe()
            _proven.add(name)
        if optional and gpu.is_full():
            raise MemoryError
    except MemoryError as error:
        raise DeviceFull.of(name) from error
    except DeviceError as error:
        exclude_from_auto(name, error)
        raise


def may_fall_back(device: str) -> bool:
    return device == "auto" or isinstance(device, AutoChosenGpu)


def device_for_run(asked: str, chosen: str) -> str:
    """The device to give each call of a run, once the choice has been made for them all."""
    return AutoChosenGpu(chosen) if may_fall_back(asked) and chosen != "cpu" else chosen


def exclude_from_auto(name: str, error: DeviceError) -> None:
    """Keep "auto" off a GPU that has failed, since a fault spoils its context until the process ends."""
    _retired.setdefault(name, str(error))
    _proven.discard(name)


def report_fallback(error: DeviceError) -> str:
    """Say that the CPU takes a GPU's work, and return why."""
    notices.warn_once(notices.FELL_BACK, f"using the CPU, since {error}")
    return str(error)


def devices_used(choice: DeviceChoice, heard: notices.Notices) -> DeviceChoice:
    """The devices that did the work of a run, which has heard these notices."""
    if choice.device == "cpu" or heard.get(notices.FELL_BACK, "") in choice.reason:
        return choice
    devices = choice.device if "cpu" in choice.device else f"{choice.device}, cpu"
    return DeviceChoice(devices, f"{choice.reason}; then {heard[notices.FELL_BACK]}")


def _current_gpu() -> str:
    import cupy

    return f"cuda:{cupy.cuda.runtime.getDevice()}"


@cache
def backend_named(name: str) -> "Backend":
    if name == "cpu":
        from .cpu.backend import Cpu

        return Cpu()
    return _gpu(name)


def _gpu(name: str) -> "Cuda":
    if name not in _in_use:
        from .cuda.backend import Cuda

        _started_in.add(os.getpid())
        _in_use.setdefault(name, Cuda(int(name[5:])))
    return _in_use[name]


def gpus_in_use() -> list["Cuda"]:
    return [] if _started_in - {os.getpid()} else list(_in_use.values())


def backend_of(array: Any) -> "Backend":
    """The backend on whose device a NumPy or CuPy array lies."""
    return backend_named("cpu" if isinstance(array.device, str) else f"cuda:{array.device.id}")


def describe_machine() -> dict[str, str]:
    """What gpuseg finds on this machine."""
    found = {"Python": platform.python_version()}
    found |= {name: metadata.version(name) for name in ("NumPy", "Numba")}
    found["CPU"] = f"{platform.machine()}, {threads.count()} threads"
    gpus = gpu_status()
    if gpus.trouble:
        return found | {"GPU": f"none: {_explained(gpus)}"}
    import cupy

    found["CuPy"] = cupy.__version__
    return found | {f"cuda:{number}": _described(number) for number in range(gpus.number)}


def _described(number: int) -> str:
    import cupy

    about = "unknown"
    try:
        gpu = cupy.cuda.runtime.getDeviceProperties(number)
        about = f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB"
        _prove(f"cuda:{number}", False)
    except RuntimeError as error:
        return f"{about}; {error}"
    return about
