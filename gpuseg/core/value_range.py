"""The range of each image's values, and which values stand for black and white."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..kernels.colour_spaces import HEADROOM
from ..kernels.language import PART_SIZE, Array
from .batch import Batch, Piece, Pieces

# A minimum or maximum beyond this may be a fill value, which stands for missing data, such as -3.4e38.
MIN_FILL_MAGNITUDE = 1e9


def extremes(xp: Any, values: Array, keep: Array | None) -> list[Array]:
    """The (n,) minima and maxima of (n, ...) values where `keep`; inf and -inf if there are none."""
    ends = []
    for end, fill in ((xp.min, np.inf), (xp.max, -np.inf)):
        flat = (values if keep is None else xp.where(keep, values, fill)).reshape(len(values), -1)
        if flat.shape[1] > 8 * PART_SIZE:  # CuPy gives each result one block, so reduce in two stages
            whole = flat.shape[1] // PART_SIZE * PART_SIZE
            flat = xp.concatenate(
                [end(flat[:, :whole].reshape(len(flat), -1, PART_SIZE), 2), flat[:, whole:]], 1
            )
        ends.append(end(flat, 1))
    return ends


def overall_extremes(backend: Backend, parts: Iterable[tuple[Array, Array | None]]) -> np.ndarray:
    """(2, n) on the host: `extremes` of images that come in parts."""
    ends = np.array([[*map(backend.get, extremes(backend.xp, *part))] for part in parts], np.float64)
    return np.stack([ends[:, 0].min(0), ends[:, 1].max(0)])


def value_range(
    backend: Backend, batch: Batch, pieces: Pieces, between: np.ndarray | None = None
) -> np.ndarray:
    """(2, n): each image's valid minimum and maximum, or zeros; of values strictly `between` two if given."""

    def kept(piece: Piece) -> tuple[Array, Array | None]:
        values = piece.pixels[..., : batch.channels]
        keep = None if piece.valid is None else piece.valid[..., None]
        if between is not None:
            above, below = backend.put(between[..., None, None])
            inside = (values > above) & (values < below)
            keep = inside if keep is None else keep & inside
        return values, keep

    ends = overall_extremes(backend, map(kept, pieces))
    return np.where(ends[0] <= ends[1], ends, 0)


def ranges(backend: Backend, batch: Batch, pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """`value_range` with and without fill values, beside which all other values would look the same."""
    full = value_range(backend, batch, pieces)
    if (abs(full) < MIN_FILL_MAGNITUDE).all():
        return full, full
    rest = value_range(
        backend, batch, pieces, np.where(abs(full) < MIN_FILL_MAGNITUDE, [[-np.inf], [np.inf]], full)
    )
    filled = (rest[0] < rest[1]) & (abs(rest).max(0) < abs(full).max(0) / 4096)
    return full, np.where(filled, rest, full)


def white_for(highest: np.ndarray) -> np.ndarray:
    """The value of white in floats and wide integers: 1, 255 or 65535, whichever suits the highest value.

    Where none does, white follows that value, so one pixel past 1 does not turn the others black.
    """
    white = highest / HEADROOM
    for usual, darkest in ((1, 1 / 1024), (255, 16), (65535, 4096)):
        white[(highest <= usual * HEADROOM) & (highest > darkest)] = usual
    return np.where(white > 0, white, 1.0)


def known_white(batch: Batch) -> float | None:
    """The value of white, if the file or the pixel type tells it."""
    if batch.dtype.kind == "b":
        return 1.0
    return batch.peak or (float(np.iinfo(batch.dtype).max) if batch.small_integers else None)


def white_of(batch: Batch, highest: np.ndarray) -> np.ndarray:
    """White, given each image's highest value. Cameras often store 8 to 14 bits in 16."""
    known = known_white(batch)
    if known is None:
        return white_for(highest)
    white = np.full(highest.shape, known)
    if batch.dtype.itemsize == 2 and not batch.peak:
        for bits in (14, 12, 10, 8):
            white[highest < 2**bits] = 2**bits - 1
    return white


def black_and_span(backend: Backend, batch: Batch, pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """Each image's black, and how far above that white is. Black is 0 unless values are centred on 0."""
    if batch.model_black_and_span:
        return np.full(pieces.n, batch.model_black_and_span[0]), np.full(
            pieces.n, batch.model_black_and_span[1]
        )
    if batch.dtype.kind in "bu" and (batch.peak or batch.dtype.itemsize == 1):
        return np.zeros(pieces.n), white_of(batch, np.zeros(pieces.n))
    low, high = ranges(backend, batch, pieces)[1]
    white = white_of(batch, high)
    # Centred images run from -1 to 1, or are standardised. A far lower minimum is a fill value, as -9999 is.
    centred = (low < (1 - HEADROOM) * white) & (low / 8 > -white) & (low < high)
    return np.where(centred, low, 0), np.where(centred, high - np.where(centred, low, 0), white)


def to_integers(xp: Any, values: Array, dtype: np.dtype[Any]) -> Array:
    """Floats, rounded to values of an integer type."""
    ends = np.iinfo(dtype)
    top = float(ends.max) if dtype.itemsize < 8 else math.nextafter(ends.max, 0)  # it rounds up as a float
    return xp.clip(xp.rint(values), float(ends.min), top)
