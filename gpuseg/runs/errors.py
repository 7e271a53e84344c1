"""The exceptions that end a whole run, and the wording of one file's failure."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class RunError(Exception):
    """The run cannot start or go on. The message is one line, and says what to do."""


class Stopped(Exception):
    """The run was asked to stop. What it had finished is recorded."""


def cause_of(error: Exception) -> str:
    """One line that says why a file failed."""
    text = " ".join(str(getattr(error, "strerror", None) or error).split())
    if isinstance(error, MemoryError):
        text = f"out of memory: {text}".removesuffix(": ")
    elif not isinstance(error, ValueError | OSError):
        text = f"{type(error).__name__}: {text}"
    return text


@contextmanager
def as_run_error(*error_types: type[Exception], about: str = "") -> Iterator[None]:
    """Re-raise exceptions of these types as a `RunError` with the same message, after the prefix `about`."""
    try:
        yield
    except error_types as error:
        raise RunError(f"{about}: {error}" if about else str(error)) from error


@contextmanager
def writing_to(path: object) -> Iterator[None]:
    """Re-raise an `OSError` as a `RunError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write to {path}: {cause_of(error)}") from error


def silence_decoder_warnings() -> None:
    """Hide warnings about sloppy but readable files. An unreadable file gets a failed row anyway."""
    warnings.filterwarnings("ignore", module=r"(pydicom|PIL|tifffile|gpuseg\.files)\b")
