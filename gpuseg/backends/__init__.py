"""The devices that run rules, and the choice between them."""

from .choice import Choice, backend_named, backend_of, choose, survey
from .errors import DeviceError

__all__ = ["Choice", "DeviceError", "backend_named", "backend_of", "choose", "survey"]
