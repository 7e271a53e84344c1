"""The executor of a run on one machine: threads at first, and processes once the GIL holds those back."""

import threading
import time
from collections.abc import Sequence
from typing import Any

from .processes import ProcessExecutor, WorkerCannotStart
from .protocol import Call, Capacity
from .threaded import ThreadExecutor

_WINDOW_SECONDS = 0.1  # the threads' use of the cores is measured over at least this long
_GOOD_UTILISATION = 0.9  # threads that keep this share of the cores busy need no processes
_MIN_SECONDS_LEFT = 1.0  # with less work left, processes would not make up for their start
_SLOW_FILE_SECONDS = 0.05  # a file that takes more CPU time than this spends it outside the GIL
_TINY_FILE_SECONDS = 5e-4  # for files that take less, passing the GIL around costs more than threads gain
_MAX_PROCESSES = 16  # beyond this, the parent process is the bottleneck


class LocalExecutor:
    """Passes each call to a `ThreadExecutor` or a `ProcessExecutor`, by how well the threads are doing."""

    is_remote = False

    def __init__(self, device: str) -> None:
        self._device = device
        self._threads, self._processes = ThreadExecutor(device), ProcessExecutor(device)
        self.cores = self._threads.cores
        self._lock = threading.Lock()
        self._n_processes = 0  # how many calls should be in processes at once
        self._n_in_processes = 0
        self._processes_can_start = True
        self._has_finished_a_call = False
        # The wall time, the CPU time and the unfinished files at the start of the current window.
        self._window_start: tuple[float, float, int] | None = None

    @property
    def may_have_lost_workers(self) -> bool:
        return self._processes.may_have_lost_workers

    def capacity(self, workers: int) -> Capacity:
        return Capacity.of_one_machine(workers, self.cores)

    def run(self, call: Call) -> Sequence[Any]:
        if self._reserve_process(call):
            try:
                return self._processes.run(call)
            except WorkerCannotStart:
                self._processes_can_start = False
            finally:
                with self._lock:
                    self._n_in_processes -= 1
        results = self._threads.run(call)
        self._has_finished_a_call = True
        return results

    def close(self) -> None:
        self._threads.close()
        self._processes.close()

    def _reserve_process(self, call: Call) -> bool:
        if not (call.single_threaded and self._processes_can_start):
            return False
        with self._lock:
            if call.n_unfinished is not None:
                self._adapt(call.n_unfinished)
            # A worker that died is not replaced, since memory may be short. But a file that may have killed
            # it is tried again in a process, where it cannot take the run with it.
            reserved = call.is_retry or self._n_in_processes < self._n_processes - self._processes.n_died
            self._n_in_processes += reserved
        return reserved

    def _adapt(self, n_unfinished: int) -> None:
        """At the end of each window, decide whether processes would finish the remaining files sooner."""
        if not self._has_finished_a_call:  # the first calls load the kernels, and are no guide to the rest
            return
        now = time.perf_counter(), time.process_time(), n_unfinished
        start = self._window_start = self._window_start or now
        wall, cpu, n_done = now[0] - start[0], now[1] - start[1], start[2] - n_unfinished
        if wall < _WINDOW_SECONDS or n_done < self.cores or self.cores == 1:
            return
        self._window_start = now
        # A process that uses under half a core is waiting for the disk, which threads share well.
        gil_bound = (
            wall / 2 < cpu < _GOOD_UTILISATION * wall * self.cores and cpu < _SLOW_FILE_SECONDS * n_done
        )
        self._threads.one_at_a_time = gil_bound and cpu < _TINY_FILE_SECONDS * n_done and cpu < 2 * wall
        # A GPU is best used from a single process.
        if gil_bound and n_unfinished * wall > _MIN_SECONDS_LEFT * n_done and self._device == "cpu":
            # On a small machine, the journal leaves this process enough time to do a share of the files.
            self._n_processes = min(self.cores - (self.cores <= 4), _MAX_PROCESSES)
