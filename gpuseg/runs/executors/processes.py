"""The executor that works in other processes on this machine, each of which runs `process_main`.

The pool is written by hand because a run must be safe to kill at any moment. With loky's or the standard
library's pool, workers outlive a killed parent and would go on writing to a folder that is no longer locked,
a helper process then prints warnings of leaked semaphores, and one worker's death breaks the whole pool.
A worker here has two pipes and nothing else. It never imports the caller's script, so that needs no
`__main__` guard.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any

from ...backends import notices, threads
from ..errors import Stopped
from .protocol import Call, Capacity, WorkerDied

_BROKEN_PIPE = (OSError, EOFError, ValueError, pickle.UnpicklingError)  # ValueError if `close` has closed it
# Ctrl-C is for the run to handle, and the terminal sends it to no other session or process group.
_NEW_PROCESS_GROUP = subprocess.CREATE_NEW_PROCESS_GROUP if sys.platform == "win32" else 0  # type: ignore[attr-defined]


class WorkerCannotStart(Exception):
    """A new process ended, or could not be made, before it was given any work."""


class ProcessExecutor:
    """Gives each call to an idle worker process, and starts one if there is none."""

    is_remote = False

    def __init__(self, device: str) -> None:
        self.cores = threads.count()
        self.n_died = 0
        self._device = device
        self._lock = threading.Lock()
        self._workers: list[_WorkerProcess] = []
        self._idle: list[_WorkerProcess] = []
        self._closed = False

    @property
    def may_have_lost_workers(self) -> bool:
        return self.n_died > 0

    def capacity(self, workers: int) -> Capacity:
        return Capacity.of_one_machine(workers, self.cores)

    def run(self, call: Call) -> Sequence[Any]:
        request, worker = pickle.dumps((call, self._device)), self._acquire()
        try:
            answer, recorded = worker.exchange(request)
        except _BROKEN_PIPE as error:
            with self._lock:
                if self._closed:
                    raise Stopped from None
                if not worker.is_ready:
                    raise WorkerCannotStart from error
                self.n_died += 1
            raise WorkerDied from error
        self._idle.append(worker)
        notices.relay(recorded)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def _acquire(self) -> "_WorkerProcess":
        with self._lock:
            if self._closed:
                raise Stopped
            while self._idle:
                if (worker := self._idle.pop()).poll() is None:
                    return worker
            try:
                self._workers.append(_WorkerProcess())
            except OSError as error:
                raise WorkerCannotStart from error
            return self._workers[-1]

    def close(self) -> None:
        """Once this returns, no worker can write any more."""
        with self._lock:
            self._closed = True
            workers, self._workers = self._workers, []
        for worker in workers:
            worker.kill()
        for worker in workers:
            with suppress(OSError), worker:  # leaving the block closes the pipes, and waits for the process
                pass


class _WorkerProcess(subprocess.Popen[bytes]):
    stdin: IO[bytes]
    stdout: IO[bytes]

    def __init__(self) -> None:
        self.is_ready = False
        super().__init__(
            [sys.executable, "-P", "-m", f"{__package__}.process_main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Windows ignores this
            creationflags=_NEW_PROCESS_GROUP,
        )

    def exchange(self, request: bytes) -> tuple[Sequence[Any] | Exception, notices.Notices]:
        if not self.is_ready:
            self.is_ready = pickle.load(self.stdout)
        self.stdin.write(request)
        self.stdin.flush()
        return pickle.load(self.stdout)
