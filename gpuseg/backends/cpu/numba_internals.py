"""Start faster than Numba's public interface allows, by overriding some of its private classes.

`compiler` imports this module only on the releases of Numba that it was tested with. Everywhere else it uses
`public_cache`, which is as safe against a damaged or unwritable cache. The two give the same results, except
that a kernel declared `fastmath` may round differently.
"""

import pickle
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, codegen, compiler

from ...kernels.definition import Function

CHECKSUM_BYTES = 4


class _UnoptimisedLibrary(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass


class _CalleeCompiler(compiler.Compiler):
    """Skips LLVM's optimiser. A callee is inlined and optimised in its caller, so once is enough."""

    def __init__(self, typing: Any, target: Any, _library: Any, *more: Any) -> None:
        super().__init__(typing, target, _UnoptimisedLibrary(target.codegen(), "callee"), *more)


# Kernels allocate nothing, so they do without Numba's runtime (NRT) and its reference counts.
OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}
CALLEE_OPTIONS = {"no_cpython_wrapper": True, "pipeline_class": _CalleeCompiler}


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(CHECKSUM_BYTES, "little")


class _CheckedFiles(caching.IndexDataCacheFile):
    """Data files end in a checksum, because damaged machine code can load and then crash the process."""

    def _dump(self, value: Any) -> bytes:
        data = super()._dump(value)
        return data + _checksum(data)

    def _load_data(self, name: str) -> Any:
        stored = Path(self._data_path(name)).read_bytes()
        data, checksum = stored[:-CHECKSUM_BYTES], stored[-CHECKSUM_BYTES:]
        return pickle.loads(data) if data and _checksum(data) == checksum else None

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # Unpickling damaged bytes can raise anything.
            return {}

    # A new index numbers its data files afresh, so an entry could point to another signature's code.
    # Each data file therefore holds its own key.
    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        stored_key, data = super().load(key) or (None, None)
        return data if stored_key == key else None


class _KernelCache(caching.FunctionCache):
    """Numba's disk cache, which here treats a damaged or unwritable file as a missing one."""

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports everything that it could compile, including SciPy. Loading does not
        # need that, and it slows every start.
        with suppress(OSError, ValueError):  # A damaged index can name an impossible path.
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, ValueError):  # On a full disk, the compiled code still serves this process.
            self._save_overload(sig, data)


def cached_function(function: Function, options: dict[str, Any]) -> Function:
    """Like `numba.njit(function, cache=True, **options)`."""
    njit: Any = numba.njit
    dispatcher = njit(function, **options)
    with suppress(RuntimeError):  # If no folder is writable, each process compiles for itself.
        dispatcher._cache = _KernelCache(function)
    return dispatcher
