"""What the scheduler asks of an executor, and the few things that all executors share."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...backends import threads
from ..errors import Stopped

# An executor that cannot kill its workers sets this, on the worker, to a test of whether the run has ended.
is_cancelled: ContextVar[Callable[[], bool]] = ContextVar("is_cancelled", default=lambda: False)


@dataclass(frozen=True)
class Call:
    """The work on one group of files. It can be pickled if `work` can."""

    work: Callable[[Sequence[Any], int | None, str], Sequence[Any]]  # as `Scheduler` describes it
    tasks: Sequence[Any]
    pixel_limit: int | None = None
    single_threaded: bool = False  # whether the library must keep to the worker's own thread
    is_retry: bool = False  # whether a worker has died with these tasks
    n_unfinished: int | None = None  # the files that the run has left to do, if that is known

    def __call__(self, device: str) -> Sequence[Any]:
        with threads.single_threaded() if self.single_threaded else nullcontext():
            return self.work(self.tasks, self.pixel_limit, device)


class Capacity(NamedTuple):
    """How many calls an executor should be given at once."""

    running: int  # the threads that may be inside `Executor.run`
    in_flight: int  # the calls that may be running or queued

    @classmethod
    def of_one_machine(cls, workers: int, cores: int) -> "Capacity":
        """A queued call for each worker keeps the cores busy. Fewer workers mean long calls, and no queue."""
        return cls(workers, 2 * workers if workers == cores else workers)


class WorkerDied(ChildProcessError):
    """The process that had a call ended before it answered. The message is for a file's row."""

    def __init__(self, *, already_retried: bool = False) -> None:
        super().__init__("every worker that tried it died, perhaps for lack of memory")
        self.already_retried = already_retried  # whether the executor itself has tried other workers


class Executor(Protocol):
    """Runs calls, on a device that was settled when it was made."""

    @property
    def cores(self) -> int:
        """The cores of one machine."""

    @property
    def is_remote(self) -> bool:
        """Whether workers may have another working directory, and so need absolute paths."""

    @property
    def may_have_lost_workers(self) -> bool:
        """Whether a worker may have died in the middle of a file, and left a temporary file behind."""

    def capacity(self, workers: int) -> Capacity:
        """For a time in which each machine may work on `workers` groups at once."""

    def run(self, call: Call) -> Sequence[Any]:
        """Wait for the call's results, or raise its exception or `WorkerDied`. Many threads call this."""

    def close(self) -> None:
        """Begin no more calls, and end those in other processes. It may be called more than once."""


def raise_if_cancelled() -> None:
    """Work calls this before it writes, since a run that has ended no longer holds its folder's lock."""
    if is_cancelled.get()():
        raise Stopped


def keep_freed_memory() -> None:
    """Make this process reuse freed buffers, which spares each image the page faults of new ones.

    glibc returns a large freed block to the system, unless it has seen a still larger one freed, of up to
    32 MiB. So this allocates and frees one that is nearly that large.
    """
    np.empty(31 << 20, np.uint8)
