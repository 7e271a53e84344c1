"""The devices that run rules, and the choice between them."""

from .errors import DeviceError
from .selection import DeviceChoice, backend_named, backend_of, choose, describe_machine

__all__ = ["DeviceChoice", "DeviceError", "backend_named", "backend_of", "choose", "describe_machine"]
