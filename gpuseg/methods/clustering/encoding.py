"""Turn colour pixels into the integer features of `kernels.colour.features`, and centres back into colours.

A *colour* is in the units that the user sees, Lab or the pixels' own. A *centre* is in those of the features.
A *fill value* is a huge number, such as -3.4e38, with which a file marks its missing pixels.
"""

from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece, Pieces
from ...core.value_range import black_and_span, ranges
from ...kernels import floats
from ...kernels.colour import features
from ...kernels.language import Array, count_parts

RANGE_BITS = 22  # of wide features, so that a sum of 256 squared differences is exact in float64
FILL_MARGIN = 16  # a fill value is encoded at least so many times the other values' range away from them


class FeatureFormat(NamedTuple):
    """What the colour kernels must know at compile time in order to read features."""

    packed: bool
    channels: int
    first_channel: int = 0  # distances ignore the channels before this one


class Encoding:
    """How the pixels of n images become features: as `(colour - origin) * zoom`.

    `origin` and `zoom` are (n,), since each image has its own. 8-bit RGB is packed, unless `wide` is true.
    """

    def __init__(
        self, backend: Backend, batch: Batch, color_space: str, pieces: Pieces, wide: bool = False
    ) -> None:
        self.backend, self.channels, self.is_rgb = backend, batch.channels, batch.is_rgb
        self.lab = batch.is_rgb and color_space in ("lab", "ab")
        self.packed = batch.channels == 3 and batch.dtype == np.uint8 and not wide
        self.format = FeatureFormat(self.packed, self.channels, int(self.lab and color_space == "ab"))
        self._fills = np.full((2, pieces.n), np.nan)  # each image's low and high fill value, if it has them
        origin: float | np.ndarray
        zoom: float | np.ndarray
        if self.lab:
            self._blacks, self._whites = black_and_span(backend, batch, pieces)
        if self.packed:
            origin, zoom = features.PACKED_ORIGIN * self.lab, features.PACKED_ZOOM
        elif self.lab:
            origin, zoom = features.WIDE_ORIGIN, features.WIDE_ZOOM
        elif batch.small_integers:
            origin, zoom = np.iinfo(batch.working_dtype).min, 2.0 ** (RANGE_BITS - 8 * batch.dtype.itemsize)
        else:
            origin, zoom = self._scale_to_range(batch, pieces)
        self.origin, self.zoom = np.full(pieces.n, origin, np.float64), np.full(pieces.n, zoom, np.float64)

    def _scale_to_range(self, batch: Batch, pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
        """The origin and zoom that fit each image's values into RANGE_BITS. It also notes the fill values.

        A fill value is left out of the range, since all other values would round to one feature beside it.
        The range gets a margin on that side, and the kernel clips the fill value to lie beyond the margin.
        """
        full, ordinary = ranges(self.backend, batch, pieces)
        is_fill = full != ordinary
        self._fills[is_fill] = full[is_fill]
        margin = np.where(is_fill, ordinary[1] / 2 - ordinary[0] / 2, 0) * (2 * FILL_MARGIN)
        low, high = ordinary[0] - margin[0], ordinary[1] + margin[1]
        if batch.model_range:
            low, high = np.minimum(low, batch.model_range[0]), np.maximum(high, batch.model_range[1])
        # A centre beyond these limits stands for a fill value.
        self._ordinary_limits = ordinary[0] - margin[0] / 2, ordinary[1] + margin[1] / 2
        exponent = np.frexp(high / 2 - low / 2)[1].clip(-900)  # clipped so that the zoom is finite
        return low, np.ldexp(1.0, RANGE_BITS - 1 - exponent)

    def _shape(self, n: int, size: int) -> tuple[int, int, int]:
        return n, 1 if self.packed else self.channels, count_parts(size, features.TILE) * features.TILE

    def blank(self, n: int, size: int) -> Array:
        """Features for n images of `size` pixels, all of them invalid."""
        return self.backend.xp.full(self._shape(n, size), 0 if self.packed else -1, np.int32)

    def encode(self, piece: Piece) -> Piece:
        """The piece, with features in place of its pixels."""
        backend, (n, size, pixel_stride) = self.backend, piece.pixels.shape
        out = backend.xp.empty(self._shape(n, size), np.int32)
        out[..., size:] = 0 if self.packed else -1
        grid, pixels = (n, count_parts(size, backend.part_size)), piece.pixels.reshape(n, -1)
        if self.lab and self._blacks.any():
            with np.errstate(over="ignore"):
                pixels = pixels.astype(np.float32) - backend.put(self._blacks[:, None], np.float32)
        if self.lab or self.packed:
            backend.launch(
                backend.colour_encoder(features.encode_rgb),
                grid,
                pixels=pixels,
                whites=backend.put(self._whites if self.lab else self.zoom),  # only Lab uses its values
                features=out,
                PIXEL_STRIDE=pixel_stride,
                PACKED=self.packed,
                LAB=self.lab,
            )
        else:
            backend.launch(
                features.encode_channels.variant(PART_SIZE=backend.part_size),
                grid,
                pixels=pixels,
                origins=backend.put(self.origin),
                zooms=backend.put(self.zoom),
                features=out,
                PIXEL_STRIDE=pixel_stride,
                CHANNELS=self.channels,
                real=floats.float_type_for(pixels.dtype),
            )
        if piece.valid is not None and self.packed:
            out[..., :size] *= piece.valid[:, None]
        elif piece.valid is not None:  # OR with 0 where valid, and with -1 elsewhere
            out[..., :size] |= piece.valid[:, None].astype(np.int8) - np.int8(1)
        return piece._replace(pixels=out)

    def planes(self, piece: Piece) -> Array:
        """An encoded piece as (n, channels, size), in the units of centres."""
        words = piece.pixels[..., : piece.size]
        if not self.packed:
            return self.backend.xp.ascontiguousarray(words)
        return self.backend.xp.concatenate(
            [((words >> 10 * c) & 1023) * features.SUBSTEPS for c in range(3)], 1
        )

    def to_colours(self, centres: np.ndarray) -> np.ndarray:
        """The colours of (n, k, channels) centres."""
        colours = centres / self.zoom[:, None, None] + self.origin[:, None, None]
        for side, i in np.argwhere(~np.isnan(self._fills)):
            limit = self._ordinary_limits[side][i]
            colours[i, colours[i] > limit if side else colours[i] < limit] = self._fills[side, i]
        return colours

    def to_centres(self, colours: np.ndarray) -> np.ndarray:
        """The centres, as floats, of (n, k, channels) colours. Colours in "ab" may lack their L."""
        if colours.shape[-1] < self.channels:
            colours = np.pad(colours, ((0, 0), (0, 0), (1, 0)))
        with np.errstate(over="ignore"):
            centres = (colours - self.origin[:, None, None]) * self.zoom[:, None, None]
        if self.packed:
            return centres.clip(0, 1023 * features.SUBSTEPS)
        # Pixels of a low fill value are clipped to 0, so its centre has to be too.
        lowest = np.where(np.isnan(self._fills[0]), -(1 << RANGE_BITS), 0)
        return centres.clip(lowest[:, None, None], 2 << RANGE_BITS)
