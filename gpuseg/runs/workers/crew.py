"""Who does the work on one machine: threads at first, and worker processes once the GIL holds those back."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any, Protocol

import numpy as np

from ...backends import notices, threads
from ..errors import Stopped
from ..inputs.discover import InputFile
from ..jobs.task import Outcome, Task

_WINDOW = 0.1  # seconds over which the threads are judged
_BUSY = 0.8  # threads that keep this share of their cores busy are left to it
_WORTH = 1.0  # seconds that must be left for processes to repay their start
_QUICK = 0.05  # CPU seconds; a file that takes longer spends them outside the GIL
_TINY = 5e-4  # and files quicker than this cost more in passing the GIL round than threads gain
_MOST_PROCESSES = 16  # about as many as one process can keep the books for


class Work(Protocol):
    """A `Job`, or anything else that can be pickled and gives an outcome for each task."""

    @property
    def device(self) -> str: ...

    def __call__(self, tasks: Sequence[Task], room: int | None = None) -> list[Outcome]: ...


def keep_freed_memory() -> None:
    """Spare each image the page faults of fresh buffers.

    glibc hands a freed block back to the system unless it has seen a larger one freed, up to 32 MiB.
    """
    np.empty(31 << 20, np.uint8)


def perform(job: Work, tasks: list[Task], room: int | None, crowded: bool) -> list[Outcome]:
    """With a file for every core (`crowded`), the library's own threads would only get in the way."""
    with threads.single_threaded() if crowded else nullcontext():
        return job(tasks, room)


class Crew:
    """This machine. `call` is made from many threads, each of which may hand its work to a process."""

    def __init__(self) -> None:
        keep_freed_memory()
        self.cores = threads.count()  # of one machine
        self.untidy = False  # whether a worker may have died in the middle of a file
        self._wanted = 0
        self._idle: list[_Process] = []
        self._all: list[_Process] = []
        self._lock = threading.Lock()
        self._turn, self._in_turn = threading.Lock(), False
        self._closed = False
        self._since: tuple[float, float, int] | None = None

    def threads(self, workers: int) -> int:
        """The threads that make calls, when a machine may work on `workers` groups at once."""
        return workers

    def in_flight(self, workers: int) -> int:
        return 2 * workers

    def path(self, source: InputFile) -> str:
        return source.path

    def note(self, job: Work, left: int) -> None:
        """Hear how many files are left, and decide whether processes would finish them sooner."""
        now = time.perf_counter(), time.process_time(), left
        self._since = self._since or now
        wall, busy, done = now[0] - self._since[0], now[1] - self._since[1], self._since[2] - left
        if wall < _WINDOW or done < self.cores or self.cores == 1:
            return
        self._since = now
        # Under half a core is a wait for the disk, which threads share well.
        held_back = wall / 2 < busy < _BUSY * wall * self.cores and busy < _QUICK * done
        self._in_turn = held_back and busy < _TINY * done and busy < 2 * wall
        # A GPU is best fed from one context.
        if held_back and left * wall > _WORTH * done and job.device == "cpu":
            # On a small machine, keeping the books leaves this process time for a share of the files.
            self._wanted = min(self.cores - (self.cores <= 4), _MOST_PROCESSES)

    def call(self, job: Work, tasks: list[Task], room: int | None, crowded: bool) -> list[Outcome]:
        if crowded and (process := self._take()):
            try:
                answer, heard = process.ask(job, tasks, room, crowded)
            except (OSError, EOFError, pickle.UnpicklingError):  # it is dead, and is not replaced
                self.untidy = True
            else:
                self._idle.append(process)
                notices.relay(heard)
                if isinstance(answer, Exception):
                    raise answer
                return answer
        with self._turn if self._in_turn else nullcontext():
            if self._closed:
                raise Stopped
            return perform(job, tasks, room, crowded)

    def _take(self) -> "_Process | None":
        with self._lock:
            if self._idle:
                return self._idle.pop()
            if len(self._all) < self._wanted and not self._closed:
                with suppress(OSError):  # threads will do
                    self._all.append(_Process())
                    return self._all[-1]
        return None

    def close(self) -> None:
        """After this, no other process writes."""
        with self._lock:
            self._closed, self._idle = True, []
            ending, self._all = self._all, []
        for process in ending:
            process.kill()
        for process in ending:
            with suppress(OSError), process:  # waits, and closes the pipes
                pass


class _Process(subprocess.Popen[bytes]):
    """Unlike multiprocessing's, it never runs the caller's script again, and leaves nothing when killed."""

    stdin: Any
    stdout: Any

    def __init__(self) -> None:
        super().__init__(
            [sys.executable, "-P", "-m", f"{__package__}.process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the run to handle
        )

    def ask(self, *arguments: Any) -> Any:
        self.stdin.write(pickle.dumps(arguments))
        self.stdin.flush()
        return pickle.load(self.stdout)
