"""Messages, progress and signals. All but a command's result goes to stderr."""

import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import NoReturn

from ..runs.errors import silence_decoder_warnings

_stop: Event | None = None  # while a run can stop in good order, the event that asks it to
_signal = signal.SIGINT
resumes = False  # whether the command can pick up where it was stopped


def printable(text: str) -> str:
    """One line, in which a file's name cannot drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def list_failures(first: list[dict[str, str]], total: int, table: object) -> None:
    for failure in first:
        say("Failed: {input}: {error}".format_map(failure))
    if more := total - len(first):
        say(f"Failed: {more:,} more, listed in {table}")


def set_up() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.warnoptions:
        silence_decoder_warnings()
    logging.getLogger("gpuseg").addHandler(_Notices())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _on_signal)


@contextmanager
def stopping_by(event: Event) -> Iterator[None]:
    """Let the first Ctrl-C set `event`. A second one, or one at any other time, ends the process at once."""
    global _stop
    _stop = event
    try:
        yield
    finally:
        _stop = None


def exit_interrupted() -> NoReturn:
    # A run is safe to kill, so raise nothing that an import could swallow, and wait for no thread.
    advice = b" The same command finishes what is missing." * resumes
    os.write(2, b"\x1b[?25h\n" * os.isatty(2) + b"Interrupted." + advice + b"\n")
    os._exit(128 + _signal)


def _on_signal(number: int, frame: object) -> None:
    global _signal
    _signal = signal.Signals(number)
    if _stop is None or _stop.is_set():
        exit_interrupted()
    _stop.set()


class _Notices(logging.Handler):
    """Shows what the library has to say, above the progress bar if there is one."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())
