"""Sample each image on a small square lattice, on the host.

Whatever is decided for a whole image starts from this sample, so the decision is plain NumPy and the same for
every device. Sampled values are scaled to run up to about 255, and other modules call that unit a *level*.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from ...backends import backend_named
from ...core.batch import Batch, Piece, Pieces
from ...core.caching import cached_property
from ...core.value_range import black_and_span
from ...kernels import floats
from ...kernels.colour_spaces import BLUE_WEIGHT, RED_WEIGHT
from .statistics import SortedRows, clamp

MAX_SIDE = 64  # points along each side of the lattice
LUMINANCE = np.array([RED_WEIGHT, 1 - RED_WEIGHT - BLUE_WEIGHT, BLUE_WEIGHT])
# Cameras add an offset, or pedestal, to pixels of more than 8 bits. An image is taken to have one if its
# darkest values lie more than this many times its own range above 0.
PEDESTAL_RANGES = 4
MIN_EXPOSURE = 0.25  # An underexposed photograph is brightened as if its white were as low as this share.


def side_for(batch: Batch) -> int:
    """The points along each side of the lattice: about one in three pixels, from 16 to MAX_SIDE."""
    return min(max(math.isqrt(batch.size) // 48 * 16, 16), MAX_SIDE)


@lru_cache
def relative_points(side: int) -> np.ndarray:
    """The (2, side^2) rows and columns of the lattice, in 65,536ths of a box.

    The outermost points lie on the box's very edge, where frames are. The others are staggered by the golden
    ratio, so that they cannot all fall between the lines of a page.
    """
    i, j = np.indices((side, side))
    places = np.stack([i + j * 0.618 % 1, j + i * 0.618 % 1]) / side
    places[0, 0], places[1, :, 0], places[0, -1], places[1, :, -1] = 0, 0, 1, 1
    return np.minimum(places * 65536, 65535).astype(np.int32).reshape(2, -1)


def points_in(box: Iterable[int], side: int) -> np.ndarray:
    """The (2, side^2) rows and columns of the lattice in a box, given as its top, left, height and width."""
    return _points_in(*map(int, box), side)


@lru_cache(64)
def _points_in(top: int, left: int, height: int, width: int, side: int) -> np.ndarray:
    return (relative_points(side) * np.array([[height], [width]]) >> 16) + [[top], [left]]


def read_pixels(batch: Batch, images: slice, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The pixels at those rows and columns, as (n, channels, *rows.shape) floats that are NaN if invalid."""
    input_backend, n = batch.input_backend, images.stop - images.start
    with input_backend.current():
        piece = batch.load(input_backend, images, rows.ravel(), columns.ravel())
        pixels = input_backend.get(piece.pixels)
        valid = None if piece.valid is None else input_backend.get(piece.valid)
    values = pixels.transpose(0, 2, 1)[:, : batch.channels].astype(
        floats.float_type_for(pixels.dtype), order="C"
    )
    if valid is not None:
        np.copyto(values, np.nan, where=~valid[:, None])
    return values.reshape(n, batch.channels, *rows.shape)


def brightness_weights(channels: int, is_rgb: bool) -> np.ndarray:
    return LUMINANCE if is_rgb else np.full(channels, 1 / channels)


def mix_channels(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sum over the channels of (n, channels, ...) values, times (n or 1, channels) weights."""
    weights = weights.astype(values.dtype).reshape(*weights.shape, *[1] * (values.ndim - 2))
    total = values[:, 0] * weights[:, 0]
    for c in range(1, values.shape[1]):
        total += values[:, c] * weights[:, c]
    return total


def brightness_of(values: np.ndarray, is_rgb: bool) -> np.ndarray:
    """The (n, ...) luminance of (n, channels, ...) RGB values, or the mean of any other channels."""
    if values.shape[1] == 1:
        return values[:, 0]
    return mix_channels(values, brightness_weights(values.shape[1], is_rgb)[None])


class LatticeSample:
    """The (n, channels, side, side) pixels `raw` from `read_pixels`, scaled to levels.

    Attributes
    ----------
    values : (n, channels, side^2) float32: `(pixel - origin) * scale`.
    valid : (n, side^2) bool.
    origin, scale : (n,).
    rounding_step : (n,), in levels. Smaller differences may come from the rounding of the pixels.
    black : (n,), the level that no light would give. It is 0 or negative.
    """

    def __init__(self, batch: Batch, raw: np.ndarray) -> None:
        self.n, self.channels, self.side = raw.shape[:3]
        self.is_rgb = batch.is_rgb
        raw = raw.reshape(self.n, self.channels, -1)
        self.valid = ~np.isnan(raw[:, 0])
        origin, span = _colour_range(batch, raw, self.valid) if self.is_rgb else _grey_range(raw)
        self.origin, self.scale = origin.astype(raw.dtype), 255 / span
        with np.errstate(over="ignore"):
            values = (raw - self.origin[:, None, None]) * self.scale.astype(raw.dtype)[:, None, None]
        self.values = clamp(values, -1e6, 1e6).astype(np.float32, copy=False)
        self.rounding_step = np.full(self.n, 0.25) if batch.dtype.kind == "f" else self.scale
        lowest = -np.inf if batch.dtype.itemsize == 1 else -255 * PEDESTAL_RANGES
        self.black = np.zeros(self.n) if self.is_rgb else clamp(-self.origin * self.scale, lowest, 0)

    @cached_property
    def brightness(self) -> np.ndarray:
        """(n, side^2)."""
        return brightness_of(self.values, self.is_rgb)

    @cached_property
    def median_brightness(self) -> np.ndarray:
        """(n,), in levels above black."""
        return np.maximum(SortedRows(self.brightness[:, ::3]).quantile(0.5) - self.black, 0)


def _colour_range(batch: Batch, raw: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The origin and span of RGB samples. Black stays at 0, because hues depend on it."""
    piece = Piece(raw.transpose(0, 2, 1), valid, 0, raw.shape[2])
    black, span = black_and_span(
        backend_named("cpu"), batch, Pieces(lambda: iter([piece]), len(raw), piece.size, 1)
    )
    if batch.dtype.itemsize > 1:
        ordered = SortedRows(raw[..., ::3])
        low, high = ordered.quantile(0.002).astype(np.float64), ordered.quantile(0.998).astype(np.float64)
        has_pedestal = (high > low) & (low - black > PEDESTAL_RANGES * (high - low))
        black = np.where(has_pedestal, low - 0.2 * (high - low), black)
        span = np.where(has_pedestal, 1.5 * (high - low), span)
    highlights = SortedRows(raw.max(1)[:, ::3]).quantile(0.9) - black
    return black, clamp(2.5 * highlights, MIN_EXPOSURE * span, span)


def _grey_range(raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The origin and span of other samples. The span makes the scale a power of two, which adds no error."""
    ordered = SortedRows(brightness_of(raw, is_rgb=False))
    low, high, lowest, highest = np.array([ordered.quantile(q) for q in (0.002, 0.998, 0, 1)], np.float64)
    span_if_flat = np.where(highest > lowest, highest - lowest, np.where(low, abs(low), 1))
    span = np.where(high > low, high - low, span_if_flat)
    return low, np.ldexp(255 / 256, np.maximum(np.frexp(span)[1], -100 if raw.dtype == np.float32 else -900))
