"""The ways in which a whole run ends early, and the wording of one file's failure."""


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
