"""Keep compiled functions on disk with Numba's `cache=True`, and guard against its two weaknesses.

Numba trusts its files, though damaged machine code can load and then crash the process. So a checksum is kept
beside them, and files that do not match it are deleted before Numba sees them.

Numba also lists all the signatures of a function in one index file, which it updates without a lock. Two
processes that compile at once can leave an entry that points to another signature's code. So each signature
is compiled under a name of its own.
"""

import hashlib
import sys
import threading
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name

from ...kernels.definition import Function

_compile_lock = threading.Lock()


class CachedFunction:
    """Like `numba.njit(function, cache=True, **options)`, for a copy of `compiler.run_tasks`.

    A damaged, missing or unwritable cache costs a compilation and nothing else.
    """

    def __init__(self, function: Function, options: dict[str, Any]) -> None:
        self._function, self._options = function, options
        self._by_key: dict[tuple[Any, ...], Function] = {}
        self._by_signature: dict[tuple[Any, ...], Function] = {}

    def __call__(self, first: int, stop: int, parts: int, *args: Any) -> None:
        # This key determines the signature, and is several times faster to make.
        key = tuple([(x.dtype, x.ndim, x.flags.num) if type(x) is np.ndarray else type(x) for x in args])
        if key not in self._by_key:
            signature = tuple(map(numba.typeof, args))
            with _compile_lock:
                if signature not in self._by_signature:
                    self._by_signature[signature] = self._load_or_compile(signature, args)
                self._by_key[key] = self._by_signature[signature]
        self._by_key[key](first, stop, parts, *args)

    def _load_or_compile(self, signature: tuple[Any, ...], args: tuple[Any, ...]) -> Function:
        njit: Any = numba.njit
        function = _renamed(self._function, signature)
        with suppress(OSError, RuntimeError):  # Numba raises RuntimeError if no cache folder is writable.
            dispatcher = njit(function, cache=True, **self._options)
            files = _CacheFiles(Path(dispatcher.stats.cache_path), function.__qualname__)
            files.delete_unless_intact()
            with suppress(OSError):  # On a full disk, the compiled code still serves this process.
                dispatcher(0, 0, 1, *args)  # With no tasks to run, this only loads or compiles.
                if dispatcher.stats.cache_misses:
                    files.write_checksum()
            if dispatcher.signatures:
                return dispatcher
        return njit(function, **self._options)


def _renamed(function: Function, signature: tuple[Any, ...]) -> Function:
    """A copy whose name is unique to the signature, and to what else may differ between users of a folder."""
    context = repr((signature, sys.version, numba.__version__, get_host_cpu_name()))
    copy = FunctionType(function.__code__, function.__globals__, function.__name__)
    copy.__qualname__ = f"{function.__qualname__}_{hashlib.sha256(context.encode()).hexdigest()[:12]}"
    return copy


class _CacheFiles:
    """The index (.nbi) and data (.nbc) files that Numba keeps for one function, and their checksum."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._pattern = folder, f"*{name}*.nb[ic]"
        self._checksum_file = folder / f"{name}.sha256"

    def _checksum(self) -> bytes:
        paths = sorted(self._folder.glob(self._pattern))
        return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()

    def write_checksum(self) -> None:
        self._checksum_file.write_bytes(self._checksum())

    def delete_unless_intact(self) -> None:
        with suppress(OSError):
            if self._checksum_file.read_bytes() == self._checksum():
                return
        for path in self._folder.glob(self._pattern):
            path.unlink(missing_ok=True)
