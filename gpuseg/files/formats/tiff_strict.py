"""Make tifffile refuse a strip or tile that is too short."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..source import truncated

_READING = ContextVar("reading", default=False)


def _refuse_filling(record: logging.LogRecord) -> bool:
    """tifffile completes a short strip with zeros, and tells only its log. Other callers are left alone."""
    if (
        _READING.get()
        and record.levelno >= logging.ERROR
        and str(record.msg).endswith(("padded", "as empty"))
    ):
        raise truncated("the TIFF holds less data than its size needs")
    return True


logging.getLogger("tifffile").addFilter(_refuse_filling)


@contextmanager
def strictly() -> Iterator[None]:
    token = _READING.set(True)
    try:
        yield
    finally:
        _READING.reset(token)
