"""Tell whether the GPU's kernels have been compiled before, without the second that importing CuPy takes.

For each kind of work (a key of `selection.GPU_RATE`) that has run on a GPU, an empty marker file is left in
CuPy's cache folder. Whoever deletes the compiled kernels deletes the markers with them.
"""

import os
from contextlib import suppress
from pathlib import Path

from .. import __version__

_used: set[str] = set()  # the kinds of work that this process has run on a GPU


def _marker(work: str) -> Path:
    folder = os.environ.get("CUPY_CACHE_DIR") or os.path.expanduser("~/.cupy/kernel_cache")
    return Path(folder, f"gpuseg-{__version__}-{work}")


def has_kernels(work: str) -> bool:
    """Whether this process or an earlier one has compiled the kernels for this kind of work."""
    return work in _used or os.path.exists(_marker(work))


def record_use(work: str) -> None:
    """Record that this kind of work runs on a GPU, so that later processes expect its kernels."""
    if work in _used:
        return
    _used.add(work)
    if os.environ.get("CUPY_CACHE_IN_MEMORY", "0") in ("", "0"):  # Otherwise CuPy saves no kernels.
        with suppress(OSError):
            _marker(work).touch()
