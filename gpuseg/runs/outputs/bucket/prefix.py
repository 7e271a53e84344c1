"""Write and delete the objects of OUT so that none is lost, whatever others do to them meanwhile.

Each change is conditional on the ETag that this run knows. If the object has another, it is not gpuseg's, and
is copied to `set-aside/` before the change is tried again.
"""

import errno
import os
import posixpath
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ....files.names import split_suffix
from ....files.remote.s3 import S3Store, etag_of
from ...errors import RunError
from .. import checksums
from ..layout import SET_ASIDE, STATE
from .lease import Lease

_NO_ETAG = '"00000000000000000000000000000000"'  # No object has it.
ADVICE = "write to a local folder, and copy that afterwards"


class Prefix:
    """Names are relative to OUT. It holds the lease until `close`."""

    def __init__(self, store: S3Store, out: str, scratch: Path) -> None:
        self.store, self.out, self._scratch = store, out, scratch
        self._start = f"{store.address.place.rstrip('/')}/"
        self.moved_aside: list[str] = []
        # The test takes several requests, during which the run can go on until its first write.
        pool = ThreadPoolExecutor(1)
        self._conditions = pool.submit(self._try_conditions)
        pool.shutdown(wait=False)
        try:
            self._lease = Lease(store, f"{self._start}{STATE}/lease", out)
        except OSError:
            self.can_delete()
            raise

    def can_delete(self) -> bool:
        """Whether a deletion can be conditional. Raises `RunError` if not even a write can."""
        return self._conditions.result()

    def close(self) -> None:
        self._lease.release()
        self._conditions.exception()  # This waits until the test has removed its object.

    def listing(self) -> dict[str, tuple[int, str]]:
        """The size and ETag of each object."""
        found = self.store.below(self._start[:-1])
        return {each.name[len(self._start) :]: (each.size, etag_of(each)) for each in found}

    def fetch(self, name: str, path: str) -> None:
        self.store.fetch(self._start + name, path)

    def write(self, name: str, path: str, etag: str | None) -> str:
        """Upload a file in place of the object that has `etag`, or of none, and return its own ETag."""
        while True:
            self._lease.check()
            if written := self.store.put(self._start + name, path, replacing=etag):
                return written
            with self._present(name) as (etag, content):
                # A request that is repeated, after its answer was lost, finds its own write in the way.
                if etag and checksums.of_file(content) == checksums.of_file(path):
                    return etag
                if etag:
                    self._save_users(name, content)

    def delete(self, name: str, etag: str | None) -> None:
        while etag:
            self._lease.check()
            if self.store.delete(self._start + name, holding=etag):
                return
            with self._present(name) as (etag, content):
                if etag:
                    self._save_users(name, content)

    def forget(self, name: str) -> None:
        """Delete a file of the run's state, which only the holder of the lease writes."""
        self._lease.check()
        self.store.delete(self._start + name, holding=None)

    def set_aside(self, name: str, path: str) -> tuple[str, str]:
        """Upload a file as `set-aside/name`, numbered if that is taken, and return its name and its ETag."""
        folder, leaf = posixpath.split(f"{SET_ASIDE}/{name}")
        stem, suffix = split_suffix(leaf)
        numbers = count(1)
        while True:
            free = f"{folder}/{leaf}" if (n := next(numbers)) == 1 else f"{folder}/{stem}~{n}{suffix}"
            self._lease.check()
            if etag := self.store.put(self._start + free, path, replacing=None):
                return free, etag

    def _save_users(self, name: str, content: str) -> None:
        if name.startswith(f"{STATE}/"):
            raise RunError(f"{self.out}/{name} was changed during the run; the same command resumes")
        self.moved_aside.append(self.set_aside(name, content)[0])

    @contextmanager
    def _present(self, name: str) -> Iterator[tuple[str | None, str]]:
        """The ETag of the object that is in the way, if there still is one, and the path of a copy."""
        self._lease.renew()  # It is another run's if that has taken over.
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            if found := self.store.find(self._start + name):
                self.fetch(name, f"{folder}/object")
            yield found and etag_of(found), f"{folder}/object"

    def _try_conditions(self) -> bool:
        """Refuse a store that ignores the conditions of a write. Return whether it heeds a deletion's."""
        store, name = self.store, f"{self._start}{STATE}/probe-{os.urandom(8).hex()}"
        refusal = RunError(
            f"{self.out} cannot be an output folder: its server has no conditional writes, without which a "
            f"retouched mask or another run's could be overwritten; {ADVICE}"
        )
        try:
            etag = store.put(name, b"1", replacing=None)
        except OSError as error:
            raise refusal if error.errno == errno.ENOSYS else error from None
        try:
            if store.put(name, b"2", replacing=None) or store.put(name, b"2", replacing=_NO_ETAG):
                raise refusal
            if etag and not store.put(name, b"1", replacing=etag):
                raise refusal
            try:
                return not store.delete(name, holding=_NO_ETAG)
            except OSError:
                return False
        except OSError as error:
            raise refusal if error.errno == errno.ENOSYS else error from None
        finally:
            store.delete(name, holding=None)
