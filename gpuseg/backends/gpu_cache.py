"""Whether an earlier process has compiled the GPU's kernels, told without the second that CuPy takes to load.

An empty file for each kind of work lies in CuPy's cache, and so is deleted along with the kernels.
"""

import os
from contextlib import suppress
from pathlib import Path

from .. import __version__

_used: set[str] = set()  # by this process


def _stamp(work: str) -> Path:
    folder = os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache")
    return Path(folder, f"gpuseg-{__version__}-{work}")


def has_kernels(work: str) -> bool:
    return work in _used or os.path.exists(_stamp(work))


def record_use(work: str) -> None:
    if work in _used:
        return
    _used.add(work)
    if os.environ.get("CUPY_CACHE_IN_MEMORY", "0") in ("", "0"):
        with suppress(OSError):
            _stamp(work).touch()
