"""One pool of threads for the whole library. Kernels release the GIL, so threads fill the cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
_local = threading.local()


@cache
def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # A container sees all of its host's cores, but may use only its quota of them.
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, -(-quota // period))
    return cores


def count() -> int:
    """The threads that gpuseg uses: GPUSEG_THREADS, or one for each core that the process may run on."""
    wanted = os.environ.get("GPUSEG_THREADS")
    if not wanted:
        return _cores()
    if not wanted.isdecimal() or int(wanted) < 1:
        raise ValueError(f"GPUSEG_THREADS must be a whole number of at least 1, got {wanted!r}")
    return int(wanted)


def available() -> int:
    """The threads that a call from this thread may use."""
    return 1 if getattr(_local, "single_threaded", False) else count()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep gpuseg's work on the calling thread, for callers that already fill the cores."""
    before, _local.single_threaded = getattr(_local, "single_threaded", False), True
    try:
        yield
    finally:
        _local.single_threaded = before


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="gpuseg")


if hasattr(os, "register_at_fork"):
    # A forked child inherits the pool but not its threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def for_each(function: Callable[[T], object], items: Sequence[T], max_threads: int | None = None) -> None:
    """Call `function` on every item, on up to `max_threads` threads, of which the caller's is one.

    A nested call runs on its own thread alone, so the pool cannot deadlock. An exception stops the items that
    have not started, and is raised here once the others have finished.
    """
    workers = 1 if len(items) < 2 else min(available(), len(items), max_threads or len(items))
    if workers == 1:
        for item in items:
            function(item)
        return
    pending = list(reversed(items))

    def work() -> None:
        try:
            with single_threaded():
                while True:
                    try:
                        item = pending.pop()
                    except IndexError:
                        return
                    function(item)
        finally:
            pending.clear()  # After an error or Ctrl-C, this stops the other threads too.

    futures = [_pool(count() - 1).submit(work) for _ in range(workers - 1)]
    try:
        work()
    finally:
        errors = [future.exception() for future in futures if not future.cancel()]
    for error in errors:
        if error is not None:
            raise error
