"""Messages and signals. A command's result goes to stdout, and everything else to stderr."""

import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event
from typing import NoReturn

from ..addresses import without_keys
from ..runs.errors import silence_decoder_warnings

_stop_event: Event | None = None  # while a run can stop in good order, the event that asks it to
_last_signal = signal.SIGINT
command_resumes = False  # whether the command can resume where it was stopped


def printable(text: str) -> str:
    """Escape line breaks and control characters, with which a file's name could control the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    """Print one line to stderr."""
    print(printable(without_keys(text)), file=sys.stderr, flush=True)


def list_failures(first: list[dict[str, str]], total: int, table: object) -> None:
    """Print the first failures, and refer to `table` for the rest of the `total`."""
    for failure in first:
        say("Failed: {input}: {error}".format_map(failure))
    if more := total - len(first):
        say(f"Failed: {more:,} more, listed in {table}")


def set_up() -> None:
    """Take charge of this process's output and signals. Only the command does so, not the library."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.warnoptions:
        silence_decoder_warnings()
    logging.getLogger("gpuseg").addHandler(_NoticeHandler())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _on_signal)


@contextmanager
def stop_on_signal(event: Event) -> Iterator[None]:
    """Let the first Ctrl-C set `event`. A second one, or one at any other time, ends the process at once."""
    global _stop_event
    _stop_event = event
    try:
        yield
    finally:
        _stop_event = None


def exit_interrupted() -> NoReturn:
    """End the process at once, with the exit status of the signal.

    A run is safe to kill, so this waits for no thread. It raises nothing, which an import could swallow.
    """
    advice = b" The same command finishes what is missing." * command_resumes
    show_cursor = b"\x1b[?25h\n" * os.isatty(2)  # the progress bar hides it
    os.write(2, show_cursor + b"Interrupted." + advice + b"\n")
    os._exit(128 + _last_signal)


def _on_signal(number: int, frame: object) -> None:
    global _last_signal
    _last_signal = signal.Signals(number)
    if _stop_event is None or _stop_event.is_set():
        exit_interrupted()
    _stop_event.set()


class _NoticeHandler(logging.Handler):
    """Prints the library's log messages, above the progress bar if there is one."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())
