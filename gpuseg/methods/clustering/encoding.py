"""Turn colour pixels into the integer features of `rules.features`, and centres back into colours."""

from typing import Any, NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece, Pieces
from ...core.value_range import black_and_span, ranges
from ...kernels import floats
from ...kernels.colour import features
from ...kernels.language import Array, count_parts

RANGE_BITS = 22  # of wide features: sums of 256 squared differences stay exact in float64
MARGIN = 16  # a fill value is encoded at least so many times the others' range away from them


class FeatureFormat(NamedTuple):
    """The compile-time constants with which the colour kernels read features."""

    packed: bool
    channels: int
    first_channel: int = 0  # distances ignore the channels before this one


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
            self.blacks, self.whites = black_and_span(backend, batch, pieces)
        if self.packed:
            origin, zoom = features.PACKED_ORIGIN * self.lab, features.PACKED_ZOOM
        elif self.lab:
            origin, zoom = features.WIDE_ORIGIN, features.WIDE_ZOOM
        elif batch.small_integers:
            origin, zoom = np.iinfo(batch.working_dtype).min, 2.0 ** (RANGE_BITS - 8 * batch.dtype.itemsize)
        else:
            full, rest = ranges(backend, batch, pieces)
            self.fills[full != rest] = full[full != rest]
            margin = np.where(full != rest, rest[1] / 2 - rest[0] / 2, 0) * (2 * MARGIN)
            origin, high = rest[0] - margin[0], rest[1] + margin[1]
            if batch.model_range:
                origin, high = (
                    np.minimum(origin, batch.model_range[0]),
                    np.maximum(high, batch.model_range[1]),
                )
            self.ordinary = rest[0] - margin[0] / 2, rest[1] + margin[1] / 2
            zoom = np.ldexp(1.0, RANGE_BITS - 1 - np.frexp(high / 2 - origin / 2)[1].clip(-900))
        self.origin, self.zoom = np.full(pieces.n, origin, np.float64), np.full(pieces.n, zoom, np.float64)
        self.format = FeatureFormat(self.packed, self.channels, self.first)
        self.constants = {"PACKED": self.packed, "CHANNELS": self.channels, "FIRST": self.first}

    def blank(self, n: int, size: int) -> Array:
        """Features that are all invalid."""
        shape = n, 1 if self.packed else self.channels, count_parts(size, features.TILE) * features.TILE
        return self.backend.xp.full(shape, 0 if self.packed else -1, np.int32)

    def encode(self, piece: Piece) -> Piece:
        backend, (n, size, stored) = self.backend, piece.pixels.shape
        padded = count_parts(size, features.TILE) * features.TILE
        out = backend.xp.empty((n, 1 if self.packed else self.channels, padded), np.int32)
        out[..., size:] = 0 if self.packed else -1
        grid, pixels = (n, count_parts(size, backend.part_size)), piece.pixels.reshape(n, -1)
        if self.lab and self.blacks.any():
            with np.errstate(over="ignore"):
                pixels = pixels.astype(np.float32) - backend.put(self.blacks[:, None], np.float32)
        if self.lab or self.packed:
            white = backend.put(self.whites if self.lab else self.zoom)
            constants = {"PIXEL_STRIDE": stored, "PACKED": self.packed, "LAB": self.lab}
            backend.run(features.from_rgb, grid, pixels, white, out, PART_SIZE=backend.part_size, **constants)
        else:
            scale = backend.put(self.origin), backend.put(self.zoom)
            constants = {
                "PIXEL_STRIDE": stored,
                "CHANNELS": self.channels,
                "real": floats.float_type_for(pixels.dtype),
            }
            backend.run(
                features.from_channels, grid, pixels, *scale, out, PART_SIZE=backend.part_size, **constants
            )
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
