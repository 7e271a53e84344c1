"""Masks from large collections of images, with no training and no labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `import gpuseg` and `gpuseg --help` never wait for NumPy or Numba.
_HOMES = {
    "Picture": "picture",
    "Segmentation": "methods.result",
    "adaptive_kmeans": "methods.adaptive",
    "fcm": "methods.clustering",
    "kmeans": "methods.clustering",
    "read": "files",
    "subject": "methods.subject",
    "threshold": "methods.clustering",
}
__all__ = [
    "Picture",
    "Segmentation",
    "adaptive_kmeans",
    "fcm",
    "kmeans",
    "metrics",
    "read",
    "subject",
    "threshold",
]

if TYPE_CHECKING:
    from . import metrics
    from .files import read
    from .methods.adaptive import adaptive_kmeans
    from .methods.clustering import fcm, kmeans, threshold
    from .methods.result import Segmentation
    from .methods.subject import subject
    from .picture import Picture


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module(".metrics", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuseg' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
