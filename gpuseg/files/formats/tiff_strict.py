"""Make tifffile fail on a strip or tile that holds too little data.

Some releases of tifffile raise an error for that. Later ones fill the gap with zeros and only log an error,
which would silently give a wrong picture. So any error that tifffile logs while gpuseg decodes pixels is
raised, whatever its wording.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..errors import truncated

_decoding = ContextVar("decoding", default=False)


def _raise_on_error(record: logging.LogRecord) -> bool:
    """A filter for tifffile's log. It does nothing outside `refusing_short_data`."""
    if _decoding.get() and record.levelno >= logging.ERROR:
        raise truncated("the TIFF holds less data than its size needs")
    return True


logging.getLogger("tifffile").addFilter(_raise_on_error)


@contextmanager
def refusing_short_data() -> Iterator[None]:
    """In this context, an error that tifffile logs on this thread becomes a `ReadError`.

    Use it only around the decoding of pixels. While tifffile parses a file, it also logs errors about damaged
    tags that the picture does not need.
    """
    token = _decoding.set(True)
    try:
        yield
    finally:
        _decoding.reset(token)
