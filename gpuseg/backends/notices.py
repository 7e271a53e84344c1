"""What a user should hear of, once in a process. Each is a warning of the logger "gpuseg"."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

COMPILING_CPU, COMPILING_GPU, FELL_BACK = "compiling for the CPU", "compiling for a GPU", "fell back"

Heard = dict[str, str]  # the first text on each topic

_said: Heard = {}
_listeners: dict[int, Heard] = {}
_lock = threading.Lock()


def say(topic: str, text: str) -> None:
    for heard in _listeners.copy().values():
        heard.setdefault(topic, text)
    if topic not in _said:
        with _lock:
            if topic in _said:
                return
            _said[topic] = text
        logging.getLogger("gpuseg").warning(text)


def repeat(heard: Heard) -> None:
    """Say what another process has heard."""
    for topic, text in heard.items():
        say(topic, text)


def hush() -> None:
    """For a worker process, whose run repeats what it hears."""
    logging.getLogger("gpuseg").setLevel(logging.ERROR)


@contextmanager
def listening() -> Iterator[Heard]:
    """All that any thread has to say meanwhile, whether or not it was said before."""
    heard: Heard = {}
    _listeners[id(heard)] = heard
    try:
        yield heard
    finally:
        del _listeners[id(heard)]
