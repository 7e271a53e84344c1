"""Apply a trained pixel classifier to images, tile by tile, on either device.

Each tile is read with a halo that covers all that its features depend on, so the result is the same however
an image is cut.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch
from ...kernels.language import Array, count_parts
from ...kernels.learning import network
from ...kernels.learning.features import count_local_features
from ...kernels.learning.planes import MARGIN
from ...kernels.learning.pyramid import CELL
from ..targets.scene import Scene
from .doubt import UsualMasks
from .features import COARSEST, HALO, FeatureMaps
from .network import Network
from .projection import Projection

TILE = 2560  # the most pixels along a side, without the halo
# A wide image that is read on demand gets lower tiles, so that a band has at most so many pixels.
MAX_BAND_PIXELS = 1 << 25


class Outputs(NamedTuple):
    """The arrays that a band of some images is written to, on any device."""

    labels: Array  # uint8 (n, rows, W)
    mask: Array  # bool (n, rows, W)
    memberships: Array | None = None  # float32 (n, classes, rows, W)

    def part(self, rows: slice = slice(None), columns: slice = slice(None)) -> "Outputs":
        return Outputs(*(None if each is None else each[..., rows, columns] for each in self))


@dataclass(frozen=True, eq=False)
class Classifier:
    projection: Projection
    network: Network
    foreground: tuple[int, ...]  # the classes of the mask
    usual: UsualMasks

    def cost(self, batch: Batch) -> int:
        """The working memory in bytes a pixel: the input, the planes, the context sums and the outputs."""
        padding = 2 * MARGIN + CELL  # the planes have a margin, and are rounded up to whole cells
        padded = (batch.shape[-2] + padding) * (batch.shape[-1] + padding) / batch.size
        stored = batch.working_dtype.itemsize * (batch.channels + batch.alpha)
        return stored + 10 + math.ceil(4.5 * (self.projection.n_planes + 2) * padded)


class TiledImages:
    """Some images of a batch, ready to be classified a band of tiles at a time."""

    def __init__(
        self, classifier: Classifier, backend: Backend, batch: Batch, images: slice, limit: int
    ) -> None:
        self.classifier, self.backend, self.batch, self.images = classifier, backend, batch, images
        self.projection = classifier.projection.for_channels(batch.channels)
        scene = Scene(batch, images) if classifier.usual.are_all_scene else None
        self.scene = None if scene is None or scene.is_whole else scene
        self.statistics = self.projection.statistics(backend, batch, images, self.scene)
        height, width = batch.shape[-2:]
        side = max(min(TILE, math.isqrt(limit) - 2 * HALO) // COARSEST, 1) * COARSEST
        whole = batch.size <= min(limit, (TILE + HALO) ** 2)
        self.tile_height, self.tile_width = (
            (height, width) if whole else (_even_step(height, side), _even_step(width, side))
        )
        if batch.on_demand and not whole:
            self.tile_height = min(
                self.tile_height, max(MAX_BAND_PIXELS // width // COARSEST * COARSEST, HALO)
            )

    def bands(self) -> Iterator[slice]:
        return _cut(self.batch.shape[-2], self.tile_height)

    def classify(self, rows: slice, outputs: Outputs) -> np.ndarray:
        """Write one of `bands`. Returns each image's sums of the `counts` of `kernels.learning.network`."""
        backend, (height, width) = self.backend, self.batch.shape[-2:]
        outer_rows = _with_halo(rows, height)
        source, images, source_rows = self.batch, self.images, outer_rows
        if source.on_demand:  # a file is read in whole rows, so that is done once for all the band's tiles
            pixels, *masks = (each[outer_rows, :] for each in (source.pixels, *source.masks))
            source = replace(source, pixels=pixels, masks=tuple(masks), shape=pixels.shape[:2])
            source_rows = slice(None)
        counts = np.zeros((images.stop - images.start, network.N_COUNTS), np.int64)
        in_scene = self.scene.mask(outer_rows) if self.scene else None
        for columns in _cut(width, self.tile_width):
            outer_columns = _with_halo(columns, width)
            piece = source.load(backend, images, source_rows, outer_columns)
            shape = len(counts), outer_rows.stop - outer_rows.start, outer_columns.stop - outer_columns.start
            valid = None if piece.valid is None else piece.valid.reshape(shape)
            if in_scene is not None:
                valid = backend.put(np.ascontiguousarray(in_scene[:, outer_columns]).reshape(shape))
            maps = FeatureMaps(
                backend, self.projection, piece.pixels.reshape(*shape, -1), valid, self.statistics
            )
            corner = rows.start - outer_rows.start, columns.start - outer_columns.start
            counts += self._classify_tile(maps, valid, corner, outputs.part(columns=columns))
        return counts

    def _classify_tile(
        self, maps: FeatureMaps, valid: Array | None, corner: tuple[int, int], outputs: Outputs
    ) -> np.ndarray:
        """`corner` is where the tile starts within its halo."""
        backend, layers, (n, height, width) = self.backend, self.classifier.network, outputs.labels.shape
        xp, n_local = backend.xp, count_local_features(maps.n_planes)
        counts = xp.empty((n, height, network.N_COUNTS), np.int32)
        wanted, usual = outputs.memberships, self.classifier.usual
        logits = counts if wanted is None else xp.zeros(wanted.shape, np.float32)
        with (
            chunking.output_buffer(backend, outputs.labels) as labels,
            chunking.output_buffer(backend, outputs.mask) as mask,
        ):
            backend.launch(
                network.classify,
                (n, height),
                context=maps.context(layers.first_layer[:, n_local:-1]),
                valid=mask if valid is None else valid,
                first_layer=backend.put(np.delete(layers.first_layer, slice(n_local, -1), axis=1)),
                second_layer=backend.put(layers.second_layer),
                foreground_bits=sum(1 << number for number in self.classifier.foreground),
                lowest_familiar=np.float32(usual.intensities[0]),
                highest_familiar=np.float32(usual.intensities[1]),
                flat_is_familiar=usual.has_flat_areas,
                top=corner[0],
                left=corner[1],
                labels=labels,
                mask=mask,
                logits=logits,
                counts=counts,
                MASKED=valid is not None,
                WITH_LOGITS=wanted is not None,
                **maps.local_arguments(),
            )
        if wanted is not None:
            shares = xp.exp(logits - logits.max(axis=1, keepdims=True))
            shares /= shares.sum(axis=1, keepdims=True)
            if valid is not None:
                shares *= valid[:, None, corner[0] : corner[0] + height, corner[1] : corner[1] + width]
            chunking.store(backend, wanted, shares)
        return backend.get(counts).sum(1, dtype=np.int64)


def _even_step(length: int, most: int) -> int:
    """The side of tiles that are as equal as they can be, and start at multiples of `COARSEST`."""
    return count_parts(length, count_parts(length, most) * COARSEST) * COARSEST


def _cut(length: int, step: int) -> Iterator[slice]:
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def _with_halo(part: slice, length: int) -> slice:
    return slice(max(part.start - HALO, 0), min(part.stop + HALO, length))
