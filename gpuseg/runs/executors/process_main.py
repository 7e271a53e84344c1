"""The program of a `ProcessExecutor`'s worker.

It first writes a pickled True to stdout, to say that it has started. Then, for each pickled `Call` and device
on stdin, it writes the results or the exception, and the notices that the user should be given.
"""

import os
import pickle
import sys
import threading
import warnings
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any

from ...backends import notices
from .protocol import Call, keep_freed_memory


def _receive(requests: SimpleQueue[tuple[Call, str]]) -> None:
    """This has a thread of its own, so that it sees the end of stdin even in the middle of a call."""
    try:
        while True:
            requests.put(pickle.load(sys.stdin.buffer))
    finally:  # however the run ended, its pipe is closed and its folder is no longer locked
        os._exit(0)


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a decoder prints goes to stderr, and cannot corrupt the answers

    def send(message: object) -> None:
        answers.write(pickle.dumps(message))
        answers.flush()

    warnings.simplefilter("ignore")
    notices.silence()
    keep_freed_memory()
    requests: SimpleQueue[tuple[Call, str]] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests,), daemon=True).start()
    try:
        send(True)
        while True:
            call, device = requests.get()
            answer: Sequence[Any] | Exception
            with notices.recording() as recorded:
                try:
                    answer = call(device)
                except Exception as error:
                    answer = error
            send((answer, recorded))
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
