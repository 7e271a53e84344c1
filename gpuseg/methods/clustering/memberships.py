"""Fuzzy memberships, plain or spatial, a band of rows at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch
from ...kernels import floats
from ...kernels.fuzzy import memberships, spatial
from ...kernels.language import Array, count_parts
from . import colour, grey
from .encoding import Encoding
from .options import ClusteringOptions

BAND_PIXELS = 1 << 18  # of each image, on the CPU: its memberships stay in cache
GPU_BAND_PIXELS = 1 << 22
SPATIAL_STEPS = 20
SPATIAL_TOL = 0.005  # of the centres' range, without fill values
FAR_GAP, FAR_MAGNITUDE = 1e3, 1e9


def _ordinary_range(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (n, k) grey centres: their range without far gaps, and the narrowest far gap or infinity.

    A gap is far, as that to a fill value is, if it dwarfs all the narrower ones together. The narrowest
    has only the size of the centres to be compared with.
    """
    gaps = np.sort(np.diff(np.sort(centres, 1), axis=1), 1)
    narrower = np.hstack([np.zeros((len(gaps), 1)), gaps[:, :-1].cumsum(1)])
    size = abs(centres).min(1, keepdims=True)
    only = (gaps > 0).sum(1, keepdims=True) == 1
    far = np.where(narrower > 0, gaps / FAR_GAP > narrower, only & (size > 0) & (gaps / FAR_MAGNITUDE > size))
    nearest_far = gaps.min(1, where=far, initial=np.inf)
    ordinary = gaps.sum(1, where=gaps < nearest_far[:, None])
    return np.where(ordinary > 0, ordinary, size[:, 0]), nearest_far


class Band(NamedTuple):
    pixels: slice  # which of each image's, in reading order
    shares: Array  # (n, k, size)
    valid: Array | None
    labels: Array | None = None  # these two only if spatial
    sums: Array | None = None


def cost(batch: Batch, options: ClusteringOptions) -> int:
    return (16 * batch.channels + 8 * options.max_clusters) * min(
        batch.size, GPU_BAND_PIXELS
    ) // batch.size + 2


class Memberships:
    """Of one chunk of images. `encoding` is None for grey, and `found` is on the host."""

    def __init__(
        self,
        backend: Backend,
        batch: Batch,
        images: slice,
        options: ClusteringOptions,
        encoding: Encoding | None,
        found: np.ndarray,
    ) -> None:
        self.backend, self.batch, self.images, self.options = backend, batch, images, options
        self.encoding, self.found, self.m = encoding, found, options.fuzziness or 2.0
        self.split = not encoding and np.promote_types(batch.working_dtype, backend.sum_type) == np.float32
        self.constants: dict[str, Any] = grey.fuzzy_constants(self.m)
        if encoding:
            self.constants = colour.fuzzy_constants(encoding, self.m)
        elif self.split:
            self.constants = {"SQUARE": self.m == 2, "SPLIT": True}

    def _points(self, centres: np.ndarray) -> tuple[np.ndarray, Any]:
        """Centres as `fuzzy.offset` takes them, and how many of its units make one of theirs."""
        if self.encoding:
            return self.encoding.to_centres(centres).astype(np.float32), self.encoding.zoom[:, None, None]
        if not self.split:
            return centres, 1
        gaps = np.diff(np.sort(centres, 1), axis=1)
        gain = 1 / gaps.min(1, where=gaps > 0, initial=np.inf, keepdims=True).clip(1e-37, 1e37)
        half = centres / 2
        near = half.clip(-floats.MAX_FLOAT32, floats.MAX_FLOAT32).astype(np.float32)
        terms = np.broadcast_arrays(
            near, (half - near).clip(-floats.MAX_FLOAT32, floats.MAX_FLOAT32), 2 * gain
        )
        return np.concatenate(terms, 2).astype(np.float32), gain

    def _reaches(self, centres: np.ndarray) -> np.ndarray:
        """How far off a pixel may lie and still move a centre, or 0 for any distance.

        Neighbours lend every pixel some membership, and the least share of -3.4e38 would swamp a mean.
        """
        if self.encoding:
            return np.zeros(len(centres))
        far_gaps = _ordinary_range(centres[..., 0])[1]
        reaches = np.where(np.isfinite(far_gaps), far_gaps / 2, 0) * np.ravel(self._points(centres)[1])
        return reaches.clip(max=memberships.FARTHEST / 2) if self.split else reaches

    def bands(self, centres: np.ndarray) -> Iterator[Band]:
        """`centres` is (n, k, channels), in the units of a result."""
        backend, xp, encoding, radius = (
            self.backend,
            self.backend.xp,
            self.encoding,
            self.options.spatial_radius,
        )
        (n, k, channels), (height, width) = centres.shape, self.batch.shape[-2:]
        points = backend.put(self._points(centres)[0])
        reaches = backend.put(self._reaches(centres), points.dtype) if radius else None
        rows = max(1, (BAND_PIXELS if xp is np else GPU_BAND_PIXELS) // width, 8 * radius)
        for first in range(0, height, rows):
            last = min(first + rows, height)
            top, bottom = max(first - radius, 0), min(last + radius, height)
            piece = self.batch.load(backend, self.images, slice(top, bottom))
            if encoding:
                planes = encoding.planes(encoding.encode(piece))
            else:
                planes = grey.to_grey(backend, self.batch, piece).pixels.reshape(n, 1, -1)
                if piece.valid is not None:  # NaN would spoil sums even at no weight
                    planes = xp.where(piece.valid[:, None], planes, planes.dtype.type(0))
            shares = (xp.empty if (self.found == k).all() else xp.zeros)((n, k, piece.size), np.float32)
            grid = n, count_parts(piece.size, self.constants.get("WIDTH", memberships.WIDTH))
            backend.run(
                memberships.memberships,
                grid,
                planes,
                points,
                backend.put(self.found),
                self.m,
                shares,
                **self.constants,
            )
            if radius:  # so that a first membership of 0 means invalid
                xp.maximum(shares[:, 0], np.float32(1e-30), out=shares[:, 0])
            if piece.valid is not None:
                xp.copyto(shares, np.float32(0), where=~piece.valid[:, None])
            own = slice((first - top) * width, (last - top) * width)
            band = Band(
                slice(first * width, last * width),
                shares,
                None if piece.valid is None else piece.valid[:, own],
            )
            if radius:
                out, labels = (
                    xp.empty((n, k, last - first, width), np.float32),
                    xp.empty((n, last - first, width), np.uint8),
                )
                sums = xp.empty(
                    (n, (last - first) * count_parts(width, spatial.STRIP), k, channels + 1), points.dtype
                )
                source = shares.reshape(n, k, -1, width), planes.reshape(n, channels, -1, width), first - top
                args = *source, radius, self.m, points, reaches, out, labels, sums
                across = self.constants.get("real", np.float32)
                backend.run(spatial.heed, sums.shape[:2], *args, **self.constants, across=across)
                band = band._replace(shares=out.reshape(n, k, -1), labels=labels.reshape(n, -1), sums=sums)
            yield band

    def settle(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Move centres to the means under spatial memberships. Also returns the steps, and who converged."""
        options = self.options
        spread = np.ptp(centres, axis=1).max(1) if self.encoding else _ordinary_range(centres[..., 0])[0]
        tol = SPATIAL_TOL * spread if options.tol is None else options.tol
        steps, moving = np.zeros(len(centres), np.int64), self.found > 1
        live = np.arange(centres.shape[1])[:, None] < self.found[:, None, None]
        while moving.any() and steps.max() < options.iteration_limit(SPATIAL_STEPS):
            sums: Any = sum(self.backend.get(band.sums).sum(1, np.float64) for band in self.bands(centres))
            zoom = self._points(centres)[1]
            shifts = (
                sums[..., :-1] / np.maximum(sums[..., -1:], 1e-300) / zoom * (moving[:, None, None] & live)
            )
            centres, steps = centres + shifts, steps + moving
            moving = moving & (abs(shifts).max((1, 2)) > tol)
        return centres, steps, ~moving
