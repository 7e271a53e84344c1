"""Some planes of a volume, on the host, with each pixel projected to one number."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....backends import backend_named
from ....backends.base import Backend
from ....core.batch import Batch, Piece
from ....kernels.language import Array
from ....operations.gaussian import blur, gaussian_weights
from .. import lattice, planes
from .hot_pixels import HotPixels, find_hot_pixels

ReadPlanes = Callable[[slice], Batch]  # gives a range of a volume's planes

# A sample has `_USUAL_PLANES`, but more if they are small and fewer if they are large.
_MIN_PLANES, _USUAL_PLANES, _MAX_PLANES = 4, 12, 48
_SMALL_SAMPLE_PIXELS, _MAX_SAMPLE_PIXELS = 1 << 21, 1 << 25


class Projector(NamedTuple):
    """Turns pixels into float32 *values*. Taking off the origin keeps the digits of those far from zero."""

    weights: tuple[float, ...]  # of the channels
    origin: float
    hot_pixels: HotPixels | None = None

    def apply(self, backend: Backend, piece: Piece, shape: tuple[int, ...]) -> tuple[Array, Array | None]:
        """The values of whole planes of this (H, W) shape, and which are valid. The others are 0."""
        xp, pixels = backend.xp, piece.pixels
        real = np.float64 if pixels.dtype.itemsize > 2 and pixels.dtype != np.float32 else np.float32
        with np.errstate(over="ignore", invalid="ignore"):
            values = pixels[..., 0].astype(real)
            if len(self.weights) > 1:
                values *= real(self.weights[0])
                for channel, weight in enumerate(self.weights[1:], 1):
                    values += pixels[..., channel].astype(real) * real(weight)
            values -= real(self.origin)
            values = values.astype(np.float32, copy=False).reshape(-1, *shape)
        valid = None if piece.valid is None else piece.valid.reshape(values.shape)
        if valid is not None:
            values = xp.where(valid, values, np.float32(0))
        return self.hot_pixels.removed(backend, values) if self.hot_pixels else values, valid


def smoothed(backend: Backend, values: Array, inside: Array | None, sigma: float) -> Array:
    """Blur each plane. What is not `inside` does not bleed into the rest."""
    if not sigma:
        return values
    xp, (_, height, width) = backend.xp, values.shape
    if inside is not None and inside.all():
        inside = None
    if inside is not None:
        values = xp.where(inside, values, np.float32(0))
    # A wide filter would repeat the outermost pixels so often that their noise would pass for objects.
    margin = min(round(2 * sigma), height - 1, width - 1) if sigma > 1 else 0

    def mirrored(array: Array) -> Array:
        if margin:
            array = xp.concatenate([array[:, margin:0:-1], array, array[:, -2 : -2 - margin : -1]], 1)
            array = xp.concatenate([array[..., margin:0:-1], array, array[..., -2 : -2 - margin : -1]], 2)
        return backend.put(array)

    weights = gaussian_weights(backend, sigma)
    blurred = blur(backend, mirrored(values), weights, None if inside is None else mirrored(inside))
    return blurred[:, margin : margin + height, margin : margin + width]


def positions_to_sample(depth: int, plane_size: int) -> list[int]:
    """Evenly spaced planes, the first and the last among them."""
    count = min(max(_USUAL_PLANES, _SMALL_SAMPLE_PIXELS // plane_size), _MAX_PLANES)
    count = min(max(min(count, _MAX_SAMPLE_PIXELS // plane_size), _MIN_PLANES), depth)
    return np.linspace(0, depth - 1, count).round().astype(int).tolist()


class PlaneSample:
    """The planes at `positions` of a volume that has `depth`.

    Attributes
    ----------
    batch : those planes, as the targets' own search takes them.
    values, valid : (n, H, W), from `projector`.
    """

    def __init__(
        self, read: ReadPlanes, positions: Iterable[int], depth: int, projector: Projector | None = None
    ) -> None:
        cpu = backend_named("cpu")
        self.positions, self.depth = np.array(sorted(set(positions))), depth
        pieces = []
        for position in self.positions.tolist():
            one = read(slice(position, position + 1))
            pieces.append(one.load(cpu, slice(0, 1)))
        shape = (len(pieces), *one.shape[-2:])
        pixels = np.concatenate([piece.pixels for piece in pieces])
        self.valid = np.ones(shape, bool)
        for valid, piece in zip(self.valid, pieces, strict=True):
            if piece.valid is not None:
                valid[:] = piece.valid.reshape(shape[1:])
        masks = () if self.valid.all() else (self.valid,)
        self.batch = replace(
            one, pixels=pixels.reshape(*shape, -1), masks=masks, shape=shape, dtype=pixels.dtype, solid=None
        )
        self.projector = projector or _projector_for(self.batch)
        whole = Piece(pixels, self.valid if masks else None, 0, one.size)
        self.values: np.ndarray = self.projector.apply(cpu, whole, shape[1:])[0]
        if not projector and (hot_pixels := find_hot_pixels(self.values)):
            self.projector = self.projector._replace(hot_pixels=hot_pixels)
            self.values = hot_pixels.removed(cpu, self.values)

    def only(self, indices: np.ndarray) -> Batch:
        """`batch` with only these of its planes."""
        batch = self.batch
        masks = tuple(mask[indices] for mask in batch.masks)
        return replace(
            batch, pixels=batch.pixels[indices], masks=masks, shape=(len(indices), *batch.shape[1:])
        )


def _projector_for(batch: Batch) -> Projector:
    side = lattice.side_for(batch)
    points = lattice.points_in((0, 0, *batch.shape[-2:]), side).reshape(2, side, side)
    raw = lattice.read_pixels(batch, slice(0, batch.count), *points)
    weights = np.nan_to_num(planes.range_weighted(lattice.LatticeSample(batch, raw)).weights, nan=1).mean(0)
    values = lattice.mix_channels(raw, weights[None])
    values = np.sort(values[np.isfinite(values)])
    return Projector(tuple(weights.tolist()), float(values[len(values) // 2]) if len(values) else 0.0)
