"""Numba's disk cache of compiled kernels, made to take a damaged or unwritable file for a missing one."""

import pickle
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")


class _CheckedFiles(caching.IndexDataCacheFile):
    """Data files end in a checksum, because damaged machine code can load and then crash the process."""

    def _dump(self, value: Any) -> bytes:
        data = super()._dump(value)
        return data + _checksum(data)

    def _load_data(self, name: str) -> Any:
        data = Path(self._data_path(name)).read_bytes()
        return pickle.loads(data) if len(data) > 4 and _checksum(data[:-4]) == data[-4:] else None

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # unpickling damaged bytes can raise anything
            return {}

    # A new index numbers its data files afresh, so an entry could point to another signature's code.
    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        stored = super().load(key)
        return stored[1] if stored is not None and stored[0] == key else None


class KernelCache(caching.FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own first imports all that it could compile, SciPy too, which loading does not need."""
        with suppress(OSError, ValueError):  # a damaged index can name an impossible path
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, ValueError):  # on a full disk, the kernel still serves this process
            self._save_overload(sig, data)
