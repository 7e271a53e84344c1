"""Calls in a process of their own, so that one that hangs, or leaves the GPU unusable, costs only itself."""

import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any


class Lost(Exception):
    """A call gave no result. The message says why."""


class Worker:
    """Its process lasts from call to call, keeping its kernels loaded, and is replaced after a failure."""

    def __init__(self) -> None:
        self._process: Any = None

    def call(self, seconds: float, function: Callable[..., Any], *args: Any) -> Any:
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
            self._process.start()
            theirs.close()
        try:
            self._pipe.send((function, args))
            in_time = self._pipe.poll(seconds)
            result, trouble = self._pipe.recv() if in_time else (None, f"no result in {seconds:.0f} s")
        except (EOFError, OSError):
            self._process.join(5)
            result, trouble = None, f"its process ended with status {self._process.exitcode}"
        if trouble:
            self.close()
            raise Lost(trouble)
        return result

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join(5)
            self._pipe.close()
            self._process = None


def _serve(pipe: Connection) -> None:
    while True:
        function, args = pipe.recv()
        try:
            pipe.send((function(*args), ""))
        except Exception as error:
            traceback.print_exc()
            pipe.send((None, f"{type(error).__name__}: {error}"))
