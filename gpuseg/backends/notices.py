"""Notices: messages that a user should see once in a process, such as "compiling kernels".

Each is logged as a warning of the logger "gpuseg". A worker process records its notices without showing them,
and its parent relays them, so that a run with many workers still shows each one once.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The topics. Only the first notice on each is shown.
COMPILING_CPU, COMPILING_GPU, FELL_BACK = "compiling for the CPU", "compiling for a GPU", "fell back"

Notices = dict[str, str]  # the first text on each topic

_shown: Notices = {}
_recordings: dict[int, Notices] = {}
_lock = threading.Lock()


def warn_once(topic: str, text: str) -> None:
    """Add a notice to every open recording, and log it if it is this process's first on the topic."""
    for recorded in _recordings.copy().values():
        recorded.setdefault(topic, text)
    if topic not in _shown:
        with _lock:
            if topic in _shown:
                return
            _shown[topic] = text
        logging.getLogger("gpuseg").warning(text)


def relay(recorded: Notices) -> None:
    """Issue the notices that another process has recorded."""
    for topic, text in recorded.items():
        warn_once(topic, text)


def silence() -> None:
    """Stop this process from showing notices. It can still record them."""
    logging.getLogger("gpuseg").setLevel(logging.ERROR)


@contextmanager
def recording() -> Iterator[Notices]:
    """Collect the notices that any thread issues during the block, even those that were shown before."""
    recorded: Notices = {}
    _recordings[id(recorded)] = recorded
    try:
        yield recorded
    finally:
        del _recordings[id(recorded)]
