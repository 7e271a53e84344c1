"""Find the GPUs, choose the device that will finish first, and fall back to the CPU when a GPU fails.

A user asks for "cpu", "cuda", "cuda:N" or "auto". Only "auto" may fall back: a GPU that was asked for by name
raises `DeviceError` when it fails. To *probe* a GPU is to run a trivial kernel on it. The estimates of time
by which "auto" chooses are gpuseg's own, and need to be right only to an order of magnitude.
"""

import os
import platform
import re
from functools import cache
from importlib import metadata, util
from typing import TYPE_CHECKING, NamedTuple

from . import gpu_cache, install_advice, notices, threads
from .errors import DeviceError, DeviceFull

if TYPE_CHECKING:
    from ..kernels.language import Array
    from .base import Backend
    from .cuda.backend import Cuda

# Speeds in pixels a second, for arrays that start and end on the host. The keys are the kinds of work:
# grey images, colour images, mammograms ("film"), and the classifier of a learned model.
CPU_THREAD_RATE = {"grey": 2e9, "colour": 2e8, "film": 6e7, "classifier": 6e7}
CPU_MEMORY_RATE = 2e10  # the limit that memory bandwidth sets, however many threads there are
GPU_RATE = {"grey": 1e10, "colour": 4e9, "film": 1e9, "classifier": 3e9}
GPU_START_SECONDS = 1.5  # to import CuPy and initialise the driver
GPU_CALL_SECONDS = 1e-3  # for the round trips of one call
GPU_COMPILE_SECONDS = {
    "grey": 7.0,
    "colour": 15.0,
    "film": 40.0,
    "classifier": 8.0,
}  # on a first run; about one for each kernel


class AutoChosenGpu(str):
    """The name of a GPU that "auto" has chosen for a whole run. If it fails, the CPU takes over."""


class DeviceChoice(NamedTuple):
    """A device, and a clause that tells the user why it was chosen."""

    device: str
    reason: str


class GpuStatus(NamedTuple):
    """How many GPUs this process can use or, if it can use none, why."""

    number: int
    problem: str = ""
    fixable: bool = False  # Installing something else would solve the problem.
    present: bool = False  # The machine has a GPU despite the problem.


_cuda_pids: set[int] = set()  # the processes that initialised CUDA: this one, or one that it was forked from
_in_use: dict[str, "Cuda"] = {}  # the backends made so far, by name
_probed: set[str] = set()  # the GPUs that have passed their probe
_excluded: dict[str, str] = {}  # the GPUs that "auto" no longer chooses, each with its error


def _is_forked() -> bool:
    """Whether this process was forked from one that had initialised CUDA."""
    return bool(_cuda_pids - {os.getpid()})


def gpu_status() -> GpuStatus:
    """Look for GPUs. The first call imports CuPy, if it is installed."""
    if _is_forked():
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
        # "No device" means that there is none or that it is hidden, and no installation would change that.
        if "cudaErrorNoDevice" not in cause and install_advice.cards():
            return GpuStatus(0, f"CuPy cannot start ({cause})", fixable=True, present=True)
        return GpuStatus(0, f"CuPy finds no NVIDIA GPU and driver ({cause})")
    _cuda_pids.add(os.getpid())
    return GpuStatus(number, "" if number else "CuPy finds no NVIDIA GPU")


def _problem_with_advice(gpus: GpuStatus) -> str:
    return f"{gpus.problem}; {install_advice.what_to_install()}" if gpus.fixable else gpus.problem


def check_device(device: object) -> None:
    """Raise `ValueError` unless `device` is a valid value of the option of that name."""
    if device not in ("auto", "cpu") and not (
        isinstance(device, str) and re.fullmatch(r"cuda(:\d+)?", device)
    ):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {device!r}")


def choose(device: str, pixels: float, work: str, *, probe: bool = True) -> DeviceChoice:
    """Choose the device for this many pixels, which are on the host. `work` is a key of `GPU_RATE`.

    Without `probe`, no context is opened on a GPU, so the one that is chosen may turn out to be unusable.
    """
    check_device(device)
    if device == "cpu":
        return DeviceChoice("cpu", "as asked")
    if device == "auto" and (reason := _reason_for_cpu(pixels, work)):
        return DeviceChoice("cpu", reason)
    try:
        name = _resolve_gpu_name(device)
        if probe:
            _check_usable(name, may_fall_back(device))
    except DeviceError as error:
        if not may_fall_back(device):
            raise
        return DeviceChoice("cpu", report_fallback(error))
    return DeviceChoice(
        name, "there is enough work to repay starting and feeding it" if device == "auto" else "as asked"
    )


def _reason_for_cpu(pixels: float, work: str) -> str:
    """Why "auto" should not try a GPU, or "" if it should."""
    if not (_cuda_pids or _has_cupy()):
        return "CuPy is not installed; `gpuseg info` says how to get it"
    cpu_seconds = pixels / min(CPU_THREAD_RATE[work] * threads.available(), CPU_MEMORY_RATE)
    gpu_seconds = pixels / GPU_RATE[work] + (GPU_CALL_SECONDS if _cuda_pids else GPU_START_SECONDS)
    if cpu_seconds <= gpu_seconds:
        return "it will finish before a GPU could be started and fed"
    if cpu_seconds <= gpu_seconds + GPU_COMPILE_SECONDS[work] and not gpu_cache.has_kernels(work):
        return "it will finish before a GPU's kernels could be compiled, which device 'cuda' does once"
    # A GPU that is present but unusable is tried all the same, so that the user is told what is wrong.
    return "" if gpu_status().present else gpu_status().problem


def _resolve_gpu_name(device: str) -> str:
    """The full name, "cuda:N", of the GPU that `device` stands for."""
    gpus = gpu_status()
    if gpus.problem:
        subject = "the GPU" if may_fall_back(device) else f"device={device!r}"
        raise DeviceError(f"{subject} cannot be used: {_problem_with_advice(gpus)}")
    if device in ("auto", "cuda"):
        return _current_gpu()
    if int(device[5:]) >= gpus.number:
        raise DeviceError(f"device must be at most 'cuda:{gpus.number - 1}' on this machine, got {device!r}")
    return f"cuda:{int(device[5:])}"


def _check_usable(name: str, optional: bool) -> None:
    """Raise `DeviceError` unless the GPU can run a kernel.

    An `optional` GPU, whose work the CPU may take, is also refused if it is full or has failed before.
    """
    if optional and name in _excluded:
        raise DeviceError(_excluded[name])
    try:
        gpu = _gpu_backend(name)
        if name not in _probed:
            gpu.probe()
            _probed.add(name)
        if optional and gpu.is_full():
            raise MemoryError
    except MemoryError as error:
        raise DeviceFull.of(name) from error
    except DeviceError as error:
        exclude_from_auto(name, error)
        raise


def may_fall_back(device: str) -> bool:
    """Whether the CPU may take over if the GPU that `device` stands for fails."""
    return device == "auto" or isinstance(device, AutoChosenGpu)


def device_for_run(asked: str, chosen: str) -> str:
    """The `device` to pass to each call of a run: the one chosen, which may fall back if `asked` could."""
    return AutoChosenGpu(chosen) if may_fall_back(asked) and chosen != "cpu" else chosen


def exclude_from_auto(name: str, error: DeviceError) -> None:
    """Stop "auto" from choosing a GPU that has failed. After a fault, this process cannot use it again."""
    _excluded.setdefault(name, str(error))
    _probed.discard(name)


def report_fallback(error: DeviceError) -> str:
    """Tell the user that the CPU takes over a GPU's work, and return the reason."""
    notices.warn_once(notices.FELL_BACK, f"using the CPU, since {error}")
    return str(error)


def devices_used(choice: DeviceChoice, recorded: notices.Notices) -> DeviceChoice:
    """`choice`, with the CPU added if the notices recorded during a run show that it took over."""
    if choice.device == "cpu" or recorded.get(notices.FELL_BACK, "") in choice.reason:
        return choice
    devices = choice.device if "cpu" in choice.device else f"{choice.device}, cpu"
    return DeviceChoice(devices, f"{choice.reason}; then {recorded[notices.FELL_BACK]}")


def _current_gpu() -> str:
    import cupy

    return f"cuda:{cupy.cuda.runtime.getDevice()}"


@cache
def backend_named(name: str) -> "Backend":
    """The backend of "cpu" or "cuda:N". Numba or CuPy is imported only now, since each is slow to load."""
    if name == "cpu":
        from .cpu.backend import Cpu

        return Cpu()
    return _gpu_backend(name)


def _gpu_backend(name: str) -> "Cuda":
    if name not in _in_use:
        from .cuda.backend import Cuda

        _cuda_pids.add(os.getpid())
        _in_use.setdefault(name, Cuda(int(name[5:])))
    return _in_use[name]


def gpus_in_use() -> list["Cuda"]:
    """The backends of the GPUs that this process has used."""
    return [] if _is_forked() else list(_in_use.values())


def backend_of(array: "Array") -> "Backend":
    """The backend on whose device a NumPy or CuPy array lies."""
    return backend_named("cpu" if isinstance(array.device, str) else f"cuda:{array.device.id}")


def describe_machine() -> dict[str, str]:
    """The versions and devices that `gpuseg info` shows, by their labels."""
    found = {"Python": platform.python_version()}
    found |= {name: metadata.version(name) for name in ("NumPy", "Numba")}
    found["CPU"] = f"{platform.machine()}, {threads.count()} threads"
    gpus = gpu_status()
    if gpus.problem:
        return found | {"GPU": f"none: {_problem_with_advice(gpus)}"}
    import cupy

    found["CuPy"] = cupy.__version__
    return found | {f"cuda:{number}": _describe_gpu(number) for number in range(gpus.number)}


def _describe_gpu(number: int) -> str:
    import cupy

    about = "unknown"
    try:
        gpu = cupy.cuda.runtime.getDeviceProperties(number)
        about = f"{gpu['name'].decode()}, {gpu['totalGlobalMem'] / 2**30:.0f} GiB"
        _check_usable(f"cuda:{number}", optional=False)
    except RuntimeError as error:
        return f"{about}; {error}"
    return about
