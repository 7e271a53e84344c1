"""Run calls in another process, so that one that hangs or leaves the GPU unusable does not stop the rest."""

import multiprocessing
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any


class CallFailed(Exception):
    """A call gave no result. The message says why."""


class Worker:
    """A worker process. It is reused, so that its kernels stay loaded, and is replaced after a failure."""

    def __init__(self) -> None:
        self._process: BaseProcess | None = None

    def call(self, seconds: float, function: Callable[..., Any], *args: Any) -> Any:
        """Return `function(*args)`. Raise `CallFailed` if it raises, crashes or takes over `seconds`."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, child_end = context.Pipe()
            self._process = context.Process(target=_serve, args=(child_end,), daemon=True)
            self._process.start()
            child_end.close()
        try:
            self._pipe.send((function, args))
            in_time = self._pipe.poll(seconds)
            result, error_text = self._pipe.recv() if in_time else (None, f"no result in {seconds:.0f} s")
        except (EOFError, OSError):
            self._process.join(5)
            result, error_text = None, f"its process ended with status {self._process.exitcode}"
        if error_text:
            self.close()
            raise CallFailed(error_text)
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
