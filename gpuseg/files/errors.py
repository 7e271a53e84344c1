"""The errors that reading a file can raise. Each has a one-line message that gives the cause."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

# Decoders have no common exception for a feature that they lack, so it is recognised by these phrases. A
# phrase that is missed only changes the message: the file is then called damaged instead of unsupported.
_UNSUPPORTED = re.compile(
    r"not supported|unsupported|omitted at compile time|unknown PCX mode|requires the '\w+' package",
    re.IGNORECASE,
)


class ReadError(ValueError):
    """A file that cannot be read as a picture. The message is the cause, in one line."""


class NotAnImage(ReadError):
    """A valid file that holds no picture, such as a DICOM report."""


class TooLarge(ReadError):
    """A file whose header claims more than `max_pixels`."""

    frames = 1  # the planes that it claims


class PagesDiffer(ReadError):
    """A file whose pages do not form a stack, and which `read_pages` can read."""


def pages_differ(one: str, other: str) -> PagesDiffer:
    """The error for a file with two pages of these descriptions."""
    return PagesDiffer(
        f"its pages differ ({one} and {other}), so they do not form a stack:"
        " `gpuseg segment` and `gpuseg.files.read_pages` take them one by one"
    )


def truncated(detail: str) -> ReadError:
    """The error for a file that holds less data than its header promises."""
    return ReadError(f"truncated file: {detail}")


def unsupported(name: str, detail: str) -> ReadError:
    """The error for a file of the format `name` that may be valid, but uses a feature that is not decoded."""
    return ReadError(f"unsupported kind of {name} file: {detail}")


@contextmanager
def as_read_error(name: str) -> Iterator[None]:
    """Convert any exception from a decoder of the format `name` to a `ReadError`.

    A `MemoryError`, or an `OSError` from the operating system, is no fault of the file and passes through.
    """
    try:
        yield
    except (ReadError, MemoryError):
        raise
    except Exception as error:  # On bad input, decoders raise exceptions of any type.
        # Two kinds of OSError do mean a damaged file: Pillow's own, which have no errno, and EINVAL, which
        # comes from seeking to a corrupt offset.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        if isinstance(error, NotImplementedError | ImportError) or _UNSUPPORTED.search(detail):
            raise unsupported(name, detail) from error
        raise ReadError(f"truncated or damaged {name} file: {detail}") from error
