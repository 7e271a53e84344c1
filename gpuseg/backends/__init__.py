"""The devices that run rules, and the choice between them."""

from .errors import DeviceError
from .selection import Choice, backend_named, backend_of, choose, survey

__all__ = ["Choice", "DeviceError", "backend_named", "backend_of", "choose", "survey"]
