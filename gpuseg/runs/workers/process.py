"""A worker process of `crew.Crew`: pickled calls come in on stdin, and their answers go out on stdout."""

import os
import pickle
import sys
import threading
import warnings
from queue import SimpleQueue
from typing import Any

from ...backends import notices
from .crew import keep_freed_memory, perform


def _listen(calls: SimpleQueue[Any]) -> None:
    try:
        while True:
            calls.put(pickle.load(sys.stdin.buffer))
    finally:  # however the run ended, its pipe is closed and its folder is no longer locked
        os._exit(0)


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a decoder that prints must not garble them
    warnings.simplefilter("ignore")
    notices.silence()
    keep_freed_memory()
    calls: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(calls,), daemon=True).start()
    try:
        while True:
            answer: Any
            with notices.recording() as heard:
                try:
                    answer = perform(*calls.get())
                except Exception as error:
                    answer = error
            answers.write(pickle.dumps((answer, heard)))
            answers.flush()
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
