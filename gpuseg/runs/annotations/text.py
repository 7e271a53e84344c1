"""Write many coordinates as text, in pieces.

Each of the (n, 2) points is written as x, the byte `within`, y, and the point's own byte of `after`.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from ...backends.cpu.decimals import as_text

_POINTS = 1 << 15  # So many are formatted at a time.


def rounded(
    points: np.ndarray, within: bytes, after: np.ndarray, units: tuple[int, int] = (1, 1), decimals: int = 0
) -> Iterator[bytes]:
    """For points in pixels, which are divided by `units`."""
    return (as_text(some, units, decimals, marks) for some, marks in _pieces(points, within, after))


def exact(points: np.ndarray, within: bytes, after: np.ndarray) -> Iterator[bytes]:
    """For any floats, which keep all their digits."""
    for some, marks in _pieces(points, within, after):
        # msgspec formats floats much faster than `repr`. Its commas and its last bracket are then replaced.
        text = np.frombuffer(bytearray(msgspec.json.encode(some.reshape(-1).tolist())), np.uint8)[1:]
        text[-1] = ord(",")
        text[text == ord(",")] = marks.reshape(-1)
        yield text.tobytes()


def _pieces(points: np.ndarray, within: bytes, after: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for first in range(0, len(points), _POINTS):
        some = points[first : first + _POINTS]
        marks = np.empty(some.shape, np.uint8)
        marks[:, 0], marks[:, 1] = ord(within), after[first : first + _POINTS]
        yield some, marks
