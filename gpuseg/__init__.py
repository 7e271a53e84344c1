"""Masks from large collections of images, with no training and no labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names load on first use, so that `import gpuseg` and `gpuseg --help` never wait for NumPy or Numba.
_HOMES = {
    "DeviceError": "backends.errors",
    "Mammogram": "methods.mammogram.result",
    "Model": "methods.model",
    "Picture": "picture",
    "Segmentation": "methods.result",
    "adaptive_kmeans": "methods.adaptive",
    "clean": "methods.cleaning",
    "enhance": "methods.filtering",
    "fcm": "methods.clustering",
    "fit": "runs.fit",
    "free_gpu_memory": "backends.memory",
    "kmeans": "methods.clustering",
    "mammogram": "methods.mammogram",
    "read": "files",
    "regions": "methods.measuring",
    "segment": "methods.finding",
    "smooth": "methods.filtering",
    "stream": "runs.iterator",
    "subject": "methods.subject",
    "threshold": "methods.clustering",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    # ruff: noqa: F401
    from . import files, metrics
    from .backends.errors import DeviceError
    from .backends.memory import free_gpu_memory
    from .core.result import Segmentation
    from .files import read
    from .methods.adaptive import adaptive_kmeans
    from .methods.clustering import fcm, kmeans, threshold
    from .methods.clustering.model import Model
    from .methods.mammogram import mammogram
    from .methods.mammogram.result import Mammogram
    from .methods.subject import subject
    from .methods.targets import segment
    from .operations.cleaning import clean
    from .operations.filtering import enhance, smooth
    from .operations.regions import regions
    from .picture import Picture
    from .runs.fit import fit
    from .runs.iterator import stream


def __getattr__(name: str) -> Any:
    if name in ("files", "metrics"):
        return import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuseg' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
