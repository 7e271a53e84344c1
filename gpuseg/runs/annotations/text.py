"""Write many coordinates as text."""

from collections.abc import Iterator

import msgspec
import numpy as np

_POINTS = 1 << 16  # So many are formatted at a time.


def separated(points: np.ndarray, within: bytes, after: np.ndarray) -> Iterator[bytes]:
    """Yield the text of (n, 2) points in pieces: x, the byte `within`, y, and the point's byte of `after`."""
    for first in range(0, len(points), _POINTS):
        # msgspec formats numbers ten times as fast as `repr`. Its commas and last bracket are then replaced.
        numbers = points[first : first + _POINTS].reshape(-1).tolist()
        text = np.frombuffer(bytearray(msgspec.json.encode(numbers)), np.uint8)[1:]
        text[-1] = ord(",")
        commas = (text == ord(",")).nonzero()[0]
        text[commas[::2]], text[commas[1::2]] = ord(within), after[first : first + _POINTS]
        yield text.tobytes()
