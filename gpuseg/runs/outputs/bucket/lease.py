"""The lock of a prefix: an object that its holder keeps rewriting, and that others take over once that stops.

Every write is conditional on the ETag that the writer last saw, so of two rivals only one succeeds. No two
machines' clocks are compared.
"""

import os
import threading
import time
from contextlib import suppress
from itertools import count

from ....files.remote.s3 import S3Store, etag_of
from ...errors import RunError

RENEWAL_SECONDS = 1.0
EXPIRY_SECONDS = 12.0  # A lease that stays the same for so long was left by a run that died.


class Lease:
    def __init__(self, store: S3Store, name: str, out: str) -> None:
        """Take it, or raise `RunError` if another run holds it."""
        self._store, self._name, self._out = store, name, out
        self._token, self._numbers = os.urandom(16).hex().encode(), count()
        self._lock, self._released = threading.Lock(), threading.Event()
        self._etag: str | None = None
        self._renewed = 0.0
        if not self._write():
            self._etag = self._await_expiry()
            if not self._write():
                raise self._in_use()
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def check(self) -> None:
        """Call this before each write. A run that was suspended may have lost its lease meanwhile."""
        # A monotonic clock stands still while the machine sleeps.
        if not 0 <= time.time() - self._renewed < EXPIRY_SECONDS / 2:
            self.renew()

    def renew(self) -> None:
        with self._lock:
            if self._released.is_set() or not self._write():
                self._released.set()
                self._renewed = 0.0
                raise RunError(f"another gpuseg run has taken over {self._out}; this one has stopped")

    def release(self) -> None:
        with suppress(OSError, RunError):  # It then expires.
            self.check()
            with self._lock:
                self._released.set()
                self._renewed = 0.0
                self._store.delete(self._name, holding=None)
        self._released.set()

    def _write(self) -> bool:
        began, content = time.time(), b"%s %d" % (self._token, next(self._numbers))
        etag = self._store.put(self._name, content, replacing=self._etag)
        # A write whose answer was lost may have succeeded.
        if not etag and (found := self._store.find(self._name)):
            with suppress(FileNotFoundError):
                if found.size and self._store.start_of(self._name, len(self._token)) == self._token:
                    etag = self._store.put(self._name, content, replacing=etag_of(found))
        if etag:
            self._etag, self._renewed = etag, began
        return bool(etag)

    def _await_expiry(self) -> str | None:
        """The ETag of a lease that nobody renews, or None if it is given up."""
        first, deadline = self._store.find(self._name), time.monotonic() + EXPIRY_SECONDS
        while first and time.monotonic() < deadline:
            time.sleep(RENEWAL_SECONDS / 2)
            if not (now := self._store.find(self._name)):
                return None
            if etag_of(now) != etag_of(first):
                raise self._in_use()
        return etag_of(first) if first else None

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            with suppress(OSError, RunError):  # `check` meets the same fault, and raises it.
                self.renew()

    def _in_use(self) -> RunError:
        return RunError(
            f"another gpuseg run is writing to {self._out}; wait for it, or choose another folder"
        )
