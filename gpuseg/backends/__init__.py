"""The devices that run kernels, and the choice between them. `base.Backend` is what a device must offer."""

from .errors import DeviceError
from .selection import DeviceChoice, backend_named, backend_of, choose, describe_machine

__all__ = ["DeviceChoice", "DeviceError", "backend_named", "backend_of", "choose", "describe_machine"]
