"""The executor that works in this process."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from ...backends import threads
from ..errors import Stopped
from .protocol import Call, Capacity, keep_freed_memory


class ThreadExecutor:
    """Runs each call on the scheduler's thread that brings it."""

    is_remote = False
    may_have_lost_workers = False

    def __init__(self, device: str) -> None:
        keep_freed_memory()
        self.cores = threads.count()
        self.one_at_a_time = False  # while this is set, calls take turns
        self._device = device
        self._turn = threading.Lock()
        self._closed = False

    def capacity(self, workers: int) -> Capacity:
        return Capacity.of_one_machine(workers, self.cores)

    def run(self, call: Call) -> Sequence[Any]:
        with self._turn if self.one_at_a_time else nullcontext():
            if self._closed:
                raise Stopped
            return call(self._device)

    def close(self) -> None:
        self._closed = True
