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
    with suppress(OSError, ValueError):  # a container sees all its host's cores, but may use only its quota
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
    return 1 if getattr(_local, "alone", False) else count()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Keep gpuseg's work on the calling thread, for callers that already fill the cores."""
    before, _local.alone = getattr(_local, "alone", False), True
    try:
        yield
    finally:
        _local.alone = before


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="gpuseg")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def for_each(job: Callable[[T], object], items: Sequence[T], most: int | None = None) -> None:
    """Call `job` on every item, from this thread and up to `most` - 1 others."""
    workers = 1 if len(items) < 2 else min(available(), len(items), most or len(items))
    if workers == 1:
        for item in items:
            job(item)
        return
    waiting = list(reversed(items))

    def work() -> None:
        try:
            with single_threaded():
                while True:
                    try:
                        item = waiting.pop()
                    except IndexError:
                        return
                    job(item)
        finally:
            waiting.clear()  # after an error or Ctrl-C the others stop too

    helpers = [_pool(count() - 1).submit(work) for _ in range(workers - 1)]
    try:
        work()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
