"""What a user should hear of, once in a process. Each is a warning of the logger "gpuseg"."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

COMPILING_CPU, COMPILING_GPU, FELL_BACK = "compiling for the CPU", "compiling for a GPU", "fell back"

Notices = dict[str, str]  # the first text on each topic

_said: Notices = {}
_listeners: dict[int, Notices] = {}
_lock = threading.Lock()


def warn_once(topic: str, text: str) -> None:
    for heard in _listeners.copy().values():
        heard.setdefault(topic, text)
    if topic not in _said:
        with _lock:
            if topic in _said:
                return
            _said[topic] = text
        logging.getLogger("gpuseg").warning(text)


def relay(heard: Notices) -> None:
    """Say what another process has heard."""
    for topic, text in heard.items():
        warn_once(topic, text)


def silence() -> None:
    """For a worker process, whose run repeats what it hears."""
    logging.getLogger("gpuseg").setLevel(logging.ERROR)


@contextmanager
def recording() -> Iterator[Notices]:
    """All that any thread has to say meanwhile, whether or not it was said before."""
    heard: Notices = {}
    _listeners[id(heard)] = heard
    try:
        yield heard
    finally:
        del _listeners[id(heard)]
