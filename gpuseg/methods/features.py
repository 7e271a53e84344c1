"""Turn colour pixels into the integer features of `rules.features`, and centres back into colours."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..backends import backend_named
from ..backends.protocol import Backend
from ..rules import features, floats
from ..rules.colour import HEADROOM
from ..rules.team import SPAN, Array, parts_of
from .batch import Batch, Piece, Pieces

RANGE_BITS = 22  # of wide features: sums of 256 squared differences stay exact in float64
VAST = 1e9  # a least or greatest value beyond this may be a fill value, such as -3.4e38
MARGIN = 16  # a fill value is encoded at least so many times the others' range away from them


def extremes(xp: Any, values: Array, keep: Array | None) -> list[Array]:
    """The (n,) least and greatest of (n, ...) values where `keep`; inf and -inf if there are none."""
    ends = []
    for end, fill in ((xp.min, np.inf), (xp.max, -np.inf)):
        flat = (values if keep is None else xp.where(keep, values, fill)).reshape(len(values), -1)
        if flat.shape[1] > 8 * SPAN:  # a GPU gives each result one team, however many values it has
            whole = flat.shape[1] // SPAN * SPAN
            flat = xp.concatenate([end(flat[:, :whole].reshape(len(flat), -1, SPAN), 2), flat[:, whole:]], 1)
        ends.append(end(flat, 1))
    return ends


def overall_extremes(backend: Backend, parts: Iterable[tuple[Array, Array | None]]) -> np.ndarray:
    """(2, n) on the host: `extremes` of images that come in parts."""
    ends = np.array([[*map(backend.get, extremes(backend.xp, *part))] for part in parts], np.float64)
    return np.stack([ends[:, 0].min(0), ends[:, 1].max(0)])


def value_range(
    backend: Backend, batch: Batch, pieces: Pieces, between: np.ndarray | None = None
) -> np.ndarray:
    """(2, n): each image's least and greatest valid value, strictly `between` two; zeros if it has none."""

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
    """`value_range`, and the same without fill values, beside which all others would round to one."""
    full = value_range(backend, batch, pieces)
    if (abs(full) < VAST).all():
        return full, full
    rest = value_range(backend, batch, pieces, np.where(abs(full) < VAST, [[-np.inf], [np.inf]], full))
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
    if batch.dtype.kind == "b":
        return 1.0
    return batch.peak or (float(np.iinfo(batch.dtype).max) if batch.narrow else None)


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


def tones(backend: Backend, batch: Batch, pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
    """Each image's black, and how far above that white is. Black is 0 unless values are centred on 0."""
    if batch.tones:
        return np.full(pieces.n, batch.tones[0]), np.full(pieces.n, batch.tones[1])
    if batch.dtype.kind in "bu" and (batch.peak or batch.dtype.itemsize == 1):
        return np.zeros(pieces.n), white_of(batch, np.zeros(pieces.n))
    low, high = ranges(backend, batch, pieces)[1]
    white = white_of(batch, high)
    # From -1 to 1, or standardised. Far lower than that is a fill value, such as -9999.
    centred = (low < (1 - HEADROOM) * white) & (low / 8 > -white) & (low < high)
    return np.where(centred, low, 0), np.where(centred, high - np.where(centred, low, 0), white)


def to_lab(rgb: np.ndarray) -> np.ndarray:
    """(..., 3) colours that are 1 at white."""
    flat = np.ascontiguousarray(rgb, np.float32).reshape(1, -1)
    planes = np.empty((1, 3, flat.size // 3), np.int32)
    grid = 1, parts_of(planes.shape[2])
    backend_named("cpu").run(
        features.from_rgb, grid, flat, np.ones(1), planes, STEP=3, PACKED=False, LAB=True
    )
    return planes[0].T.reshape(rgb.shape) / features.WIDE_ZOOM + features.WIDE_ORIGIN


class Encoding:
    """How one chunk's pixels become features: `(colour - origin) * zoom`, with each image's own of both."""

    def __init__(
        self, backend: Backend, batch: Batch, space: str, pieces: Pieces, wide: bool = False
    ) -> None:
        self.backend, self.channels = backend, batch.channels
        self.lab = batch.channels == 3 and space in ("lab", "ab")
        self.first = int(self.lab and space == "ab")
        self.packed = batch.channels == 3 and batch.dtype == np.uint8 and not wide
        self.fills = np.full((2, pieces.n), np.nan)  # each image's low and high fill value, if it has them
        origin: Any
        zoom: Any
        if self.lab:
            self.blacks, self.whites = tones(backend, batch, pieces)
        if self.packed:
            origin, zoom = features.PACKED_ORIGIN * self.lab, features.PACKED_ZOOM
        elif self.lab:
            origin, zoom = features.WIDE_ORIGIN, features.WIDE_ZOOM
        elif batch.narrow:
            origin, zoom = np.iinfo(batch.working_dtype).min, 2.0 ** (RANGE_BITS - 8 * batch.dtype.itemsize)
        else:
            full, rest = ranges(backend, batch, pieces)
            self.fills[full != rest] = full[full != rest]
            margin = np.where(full != rest, rest[1] / 2 - rest[0] / 2, 0) * (2 * MARGIN)
            origin, high = rest[0] - margin[0], rest[1] + margin[1]
            if batch.span:
                origin, high = np.minimum(origin, batch.span[0]), np.maximum(high, batch.span[1])
            self.ordinary = rest[0] - margin[0] / 2, rest[1] + margin[1] / 2
            zoom = np.ldexp(1.0, RANGE_BITS - 1 - np.frexp(high / 2 - origin / 2)[1].clip(-900))
        self.origin, self.zoom = np.full(pieces.n, origin, np.float64), np.full(pieces.n, zoom, np.float64)
        self.constants = {"PACKED": self.packed, "CHANNELS": self.channels, "FIRST": self.first}

    def blank(self, n: int, size: int) -> Array:
        """Features that are all invalid."""
        shape = n, 1 if self.packed else self.channels, parts_of(size, features.TILE) * features.TILE
        return self.backend.xp.full(shape, 0 if self.packed else -1, np.int32)

    def encode(self, piece: Piece) -> Piece:
        backend, (n, size, stored) = self.backend, piece.pixels.shape
        padded = parts_of(size, features.TILE) * features.TILE
        out = backend.xp.empty((n, 1 if self.packed else self.channels, padded), np.int32)
        out[..., size:] = 0 if self.packed else -1
        grid, pixels = (n, parts_of(size, backend.span)), piece.pixels.reshape(n, -1)
        if self.lab and self.blacks.any():
            with np.errstate(over="ignore"):
                pixels = pixels.astype(np.float32) - backend.put(self.blacks[:, None], np.float32)
        if self.lab or self.packed:
            white = backend.put(self.whites if self.lab else self.zoom)
            constants = {"STEP": stored, "PACKED": self.packed, "LAB": self.lab}
            backend.run(features.from_rgb, grid, pixels, white, out, SPAN=backend.span, **constants)
        else:
            scale = backend.put(self.origin), backend.put(self.zoom)
            constants = {"STEP": stored, "CHANNELS": self.channels, "real": floats.holding(pixels.dtype)}
            backend.run(features.from_channels, grid, pixels, *scale, out, SPAN=backend.span, **constants)
        if piece.valid is not None and self.packed:
            out[..., :size] *= piece.valid[:, None]
        elif piece.valid is not None:
            out[..., :size] |= piece.valid[:, None].astype(np.int8) - np.int8(1)
        return piece._replace(pixels=out)

    def planes(self, piece: Piece) -> Array:
        """Encoded pixels as (n, channels, size), in the units of centres."""
        words = piece.pixels[..., : piece.size]
        if not self.packed:
            return self.backend.xp.ascontiguousarray(words)
        return self.backend.xp.concatenate(
            [((words >> 10 * c) & 1023) * features.EIGHTHS for c in range(3)], 1
        )

    def to_colours(self, centres: np.ndarray) -> np.ndarray:
        colours = centres / self.zoom[:, None, None] + self.origin[:, None, None]
        for side, i in np.argwhere(~np.isnan(self.fills)):
            beyond = colours[i] > self.ordinary[1][i] if side else colours[i] < self.ordinary[0][i]
            colours[i, beyond] = self.fills[side, i]
        return colours

    def to_centres(self, colours: np.ndarray) -> np.ndarray:
        """Float centres, from (n, k, channels) colours that may lack the channel that distances ignore."""
        if colours.shape[-1] < self.channels:
            colours = np.pad(colours, ((0, 0), (0, 0), (1, 0)))
        with np.errstate(over="ignore"):
            centres = (colours - self.origin[:, None, None]) * self.zoom[:, None, None]
        if self.packed:
            return centres.clip(0, 1023 * features.EIGHTHS)
        return centres.clip(np.where(np.isnan(self.fills[0]), -(1 << 22), 0)[:, None, None], 1 << 23)
