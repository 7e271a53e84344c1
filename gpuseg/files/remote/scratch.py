"""A temporary folder that does not outlast its process for long, even if that is killed."""

import os
import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

import filelock

_PREFIX = "gpuseg-remote-"
_SECONDS_TO_LOCK = 60  # A younger folder may be one whose process is about to lock it.


class Scratch:
    """It is removed by `close`, when it is no longer referred to, or at exit."""

    def __init__(self) -> None:
        _remove_abandoned()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        lock = filelock.FileLock(self.path / "lock", thread_local=False)
        lock.acquire()
        self.close = weakref.finalize(self, _remove, self.path, lock, os.getpid())


def _remove(path: Path, lock: filelock.BaseFileLock, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        lock.release()
        shutil.rmtree(path, ignore_errors=True)


@cache
def _remove_abandoned() -> None:
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # which includes a lock that is held
            is_old = time.time() - (path / "lock").stat().st_mtime > _SECONDS_TO_LOCK
            if is_old and not path.is_symlink():
                filelock.FileLock(path / "lock").acquire(blocking=False).lock.release()
                shutil.rmtree(path)
