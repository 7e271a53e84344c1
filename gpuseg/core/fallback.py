"""When a GPU fails in the middle of a call: the CPU under "auto", and else one error."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..backends import backend_named, selection
from ..backends.base import Backend
from ..backends.errors import DeviceError, DeviceFull
from .on_demand import Banded


def give_up(backend: Backend, device: str, error: Exception) -> None:
    """Raise, unless the CPU may take over."""
    if backend.name == "cpu":
        raise error
    if not selection.may_fall_back(device):
        if isinstance(error, MemoryError) and backend.is_full():  # no fault of this image
            raise DeviceFull.of(backend.name) from error
        raise error
    if isinstance(error, DeviceError):
        selection.retire(backend.name, error)
    selection.fall_back(error if isinstance(error, DeviceError) else DeviceFull.of(backend.name))


def banded(backend: Backend, make: Callable[[Backend], Banded], device: str) -> Banded:
    """The result for a picture that is read on demand. A GPU may also fail between two of its bands."""
    if backend.name == "cpu":
        return make(backend)
    try:
        result = make(backend)
    except (DeviceError, MemoryError) as error:
        give_up(backend, device, error)
        return make(backend_named("cpu"))

    def bands() -> Iterator[tuple[int, Any, Any]]:
        row = 0
        try:
            for top, labels, mask in result.bands():
                yield top, labels, mask
                row = top + len(mask)
            return
        except (DeviceError, MemoryError) as error:
            give_up(backend, device, error)
        for top, labels, mask in make(backend_named("cpu")).bands():
            if (skipped := max(row - top, 0)) < len(mask):
                yield top + skipped, None if labels is None else labels[skipped:], mask[skipped:]

    return replace(result, bands=bands)
