"""Decide whether the CPU takes over when a GPU fails in the middle of a call."""

from ..backends import selection
from ..backends.base import Backend
from ..backends.errors import DeviceError, DeviceFull


def raise_unless_cpu_can_finish(backend: Backend, device: str, error: Exception) -> None:
    """`device` is what the user asked for. A GPU that has broken down is not chosen again."""
    if backend.name == "cpu":
        raise error
    if not selection.may_fall_back(device):
        if isinstance(error, MemoryError) and backend.is_full():  # no fault of this image
            raise DeviceFull.of(backend.name) from error
        raise error
    if isinstance(error, DeviceError):
        selection.exclude_from_auto(backend.name, error)
    selection.report_fallback(error if isinstance(error, DeviceError) else DeviceFull.of(backend.name))
