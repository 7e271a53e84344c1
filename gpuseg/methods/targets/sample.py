"""A lattice of pixels from each image, on the host. Whatever is decided for a whole image starts from it."""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ...backends import backend_named
from ...core.batch import Batch, Piece, Pieces
from ...core.value_range import black_and_span
from ...kernels import floats
from ...kernels.colour_spaces import BLUE_WEIGHT, RED_WEIGHT
from .statistics import Ranked

MOST_SIDE = 64  # points along each side
LUMINANCE = np.array([RED_WEIGHT, 1 - RED_WEIGHT - BLUE_WEIGHT, BLUE_WEIGHT])
PEDESTAL = 4  # deep pixels that lie more than so many ranges above black have an offset
DIMMEST = 0.25  # an underexposed photograph is brightened as if its white were down to this share


def side_for(batch: Batch) -> int:
    return min(max(math.isqrt(batch.size) // 48 * 16, 16), MOST_SIDE)


@lru_cache
def lattice(side: int) -> np.ndarray:
    """(2, side^2) rows and columns, in 65,536ths of a box.

    The outermost lie on its very edge, where frames are. The others are staggered, lest all miss the
    lines of a page.
    """
    i, j = np.indices((side, side))
    places = np.stack([i + j * 0.618 % 1, j + i * 0.618 % 1]) / side
    places[0, 0], places[1, :, 0], places[0, -1], places[1, :, -1] = 0, 0, 1, 1
    return np.minimum(places * 65536, 65535).astype(np.int32).reshape(2, -1)


def points_in(box: Any, side: int) -> np.ndarray:
    """The rows and columns of the lattice in a box: its top, left, height and width."""
    return _points_in(*map(int, box), side)


@lru_cache(64)
def _points_in(top: int, left: int, height: int, width: int, side: int) -> np.ndarray:
    return (lattice(side) * np.array([[height], [width]]) >> 16) + [[top], [left]]


def read(batch: Batch, images: slice, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(n, channels, *rows.shape) floats at those places, NaN where invalid."""
    input_backend, n = batch.input_backend, images.stop - images.start
    with input_backend.current():
        piece = batch.load(input_backend, images, rows.ravel(), columns.ravel())
        pixels, valid = (
            input_backend.get(piece.pixels),
            None if piece.valid is None else input_backend.get(piece.valid),
        )
    values = pixels.transpose(0, 2, 1)[:, : batch.channels].astype(
        floats.float_type_for(pixels.dtype), order="C"
    )
    if valid is not None:
        np.copyto(values, np.nan, where=~valid[:, None])
    return values.reshape(n, batch.channels, *rows.shape)


def brightness_weights(channels: int) -> np.ndarray:
    return LUMINANCE if channels == 3 else np.full(channels, 1 / channels)


def mix(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum over the channels of (n, channels, ...) values, times (n or 1, channels) weights."""
    weights = weights.astype(values.dtype).reshape(*weights.shape, *[1] * (values.ndim - 2))
    total = values[:, 0] * weights[:, 0]
    for c in range(1, values.shape[1]):
        total += values[:, c] * weights[:, c]
    return total


def brightness(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else mix(values, brightness_weights(values.shape[1])[None])


class Sample:
    """`values` is (n, channels, size) float32: `(pixel - origin) * zoom`, which runs up to about 255."""

    def __init__(self, batch: Batch, raw: np.ndarray) -> None:
        self.n, self.channels, self.side = raw.shape[:3]
        raw = raw.reshape(self.n, self.channels, -1)
        self.valid = ~np.isnan(raw[:, 0])
        self.origin, span = _colour_range(batch, raw, self.valid) if self.channels == 3 else _grey_range(raw)
        self.origin, self.zoom = self.origin.astype(raw.dtype), 255 / span
        with np.errstate(over="ignore"):
            values = (raw - self.origin[:, None, None]) * self.zoom.astype(raw.dtype)[:, None, None]
        self.values = values.clip(-1e6, 1e6).astype(np.float32, copy=False)
        # Differences below this are rounding.
        self.quantum = np.full(self.n, 0.25) if batch.dtype.kind == "f" else self.zoom
        deepest = -np.inf if batch.dtype.itemsize == 1 else -255 * PEDESTAL  # cameras add an offset
        self.black = np.zeros(self.n) if self.channels == 3 else (-self.origin * self.zoom).clip(deepest, 0)

    @cached_property
    def brightness(self) -> np.ndarray:
        return brightness(self.values)

    @cached_property
    def lightness(self) -> np.ndarray:
        """How far above black each image mostly is."""
        return np.maximum(Ranked(self.brightness[:, ::3]).at(0.5) - self.black, 0)


def _colour_range(batch: Batch, raw: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    piece = Piece(raw.transpose(0, 2, 1), valid, 0, raw.shape[2])
    black, white = black_and_span(
        backend_named("cpu"), batch, Pieces(lambda: iter([piece]), len(raw), piece.size, 1)
    )
    if batch.dtype.itemsize > 1:
        ranked = Ranked(raw[..., ::3])
        low, high = ranked.at(0.002).astype(np.float64), ranked.at(0.998).astype(np.float64)
        raised = (high > low) & (low - black > PEDESTAL * (high - low))
        black, white = (
            np.where(raised, low - 0.2 * (high - low), black),
            np.where(raised, 1.5 * (high - low), white),
        )
    lightest = Ranked(raw.max(1)[:, ::3]).at(0.9) - black
    return black, np.clip(2.5 * lightest, DIMMEST * white, white)


def _grey_range(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ranked = Ranked(brightness(raw))
    low, high, least, most = (ranked.at(share).astype(np.float64) for share in (0.002, 0.998, 0, 1))
    span = np.where(high > low, high - low, np.where(most > least, most - least, np.where(low, abs(low), 1)))
    return low, np.ldexp(255 / 256, np.frexp(span)[1].clip(-100 if raw.dtype == np.float32 else -900))
