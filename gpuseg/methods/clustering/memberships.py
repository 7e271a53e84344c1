"""Compute the memberships of fuzzy c-means, plain or spatial, for one band of rows at a time.

`kernels.fuzzy` defines both kinds. A *fill value* is a huge number, such as -3.4e38, with which a file marks
its missing pixels. It gets a cluster of its own, far from the others.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core.batch import Batch, Piece
from ...kernels.floats import MAX_FLOAT32
from ...kernels.fuzzy import memberships, spatial
from ...kernels.language import Array, count_parts
from . import grey
from .encoding import Encoding
from .options import ClusteringOptions

# The pixels of each image in one band.
MAX_BAND_PIXELS = 1 << 22
CACHED_BAND_PIXELS = 1 << 18  # on a device that is quicker if the band's memberships stay in its cache
SPATIAL_MAX_ITER = 20
SPATIAL_TOL = 0.005  # as a share of the centres' range, without fill values
# A gap between grey centres is taken to be that to a fill value if it is
FILL_GAP_RATIO = 1e3  # so many times all the narrower gaps together
FILL_MAGNITUDE_RATIO = 1e9  # or, if it is the only gap, so many times the magnitude of the smaller centre


class MembershipBand(NamedTuple):
    """The memberships of the same rows of n images. Its arrays are on the device."""

    pixels: slice  # which pixels of each image these are, in reading order
    memberships: Array  # (n, k, size) float32
    valid: Array | None  # (n, size)
    labels: Array | None = None  # (n, size), only if the memberships are spatial
    sums: Array | None = None  # likewise: those of the kernel `spatial_memberships`


def cost(batch: Batch, options: ClusteringOptions) -> int:
    """The working memory of `Memberships`, in bytes for each pixel of an image."""
    per_band_pixel = 16 * batch.channels + 8 * options.max_clusters
    return per_band_pixel * min(batch.size, MAX_BAND_PIXELS) // batch.size + 2


def _range_and_fill_gap(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (n, k) grey centres: their range without fill values, and the narrowest gap to a fill value.

    The gap is infinite if there is no fill value. If only one centre is left, its magnitude is the range.
    """
    gaps = np.sort(np.diff(np.sort(centres, 1), axis=1), 1)
    narrower = np.hstack([np.zeros((len(gaps), 1)), gaps[:, :-1].cumsum(1)])
    magnitude = abs(centres).min(1, keepdims=True)
    has_one_gap = (gaps > 0).sum(1, keepdims=True) == 1
    is_fill_gap = np.where(
        narrower > 0,
        gaps / FILL_GAP_RATIO > narrower,
        has_one_gap & (magnitude > 0) & (gaps / FILL_MAGNITUDE_RATIO > magnitude),
    )
    fill_gap = gaps.min(1, where=is_fill_gap, initial=np.inf)
    ordinary_range = gaps.sum(1, where=gaps < fill_gap[:, None])
    return np.where(ordinary_range > 0, ordinary_range, magnitude[:, 0]), fill_gap


class Memberships:
    """Computes the memberships of one chunk of n images, for any centres.

    `encoding` is None for grey, and the (n,) `n_clusters` is on the host. The methods take `centres` on the
    host, as (n, k, channels), in the units that the user sees.
    """

    def __init__(
        self,
        backend: Backend,
        batch: Batch,
        images: slice,
        options: ClusteringOptions,
        encoding: Encoding | None,
        n_clusters: np.ndarray,
    ) -> None:
        self.backend, self.batch, self.images, self.options = backend, batch, images, options
        self.encoding, self.n_clusters, self.m = encoding, n_clusters, options.fuzziness or 2.0
        # Grey is computed in float64, unless the device is slow at that and float32 holds the pixels.
        self._split_centres = (
            not encoding and np.promote_types(batch.working_dtype, backend.sum_type) == np.float32
        )
        self._float_type = np.float32 if encoding or self._split_centres else np.float64
        self._constants = memberships.membership_constants(
            self._float_type,
            m_is_two=self.m == 2,
            channels=encoding.channels if encoding else 1,
            first_channel=encoding.format.first_channel if encoding else 0,
            split_centres=self._split_centres,
        )

    def _kernel_centres(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray | int]:
        """The centres as `offset_from` takes them, and the factor from the user's units to its offsets."""
        if self.encoding:
            return self.encoding.to_centres(centres).astype(np.float32), self.encoding.zoom[:, None, None]
        if not self._split_centres:
            return centres, 1
        gaps = np.diff(np.sort(centres, 1), axis=1)
        zoom = 1 / gaps.min(1, where=gaps > 0, initial=np.inf, keepdims=True).clip(1e-37, 1e37)
        half = centres / 2
        half_high = half.clip(-MAX_FLOAT32, MAX_FLOAT32).astype(np.float32)
        half_low = (half - half_high).clip(-MAX_FLOAT32, MAX_FLOAT32)
        return np.concatenate(np.broadcast_arrays(half_high, half_low, 2 * zoom), 2).astype(np.float32), zoom

    def _max_offsets(self, centres: np.ndarray) -> np.ndarray:
        """For each image, how far from a centre a pixel may lie and still move it; 0 means any distance.

        Neighbours give every pixel some spatial membership, and any share of a fill value would swamp a mean.
        """
        if self.encoding:
            return np.zeros(len(centres))
        _, fill_gap = _range_and_fill_gap(centres[..., 0])
        _, zoom = self._kernel_centres(centres)
        offsets = np.where(np.isfinite(fill_gap), fill_gap / 2, 0) * np.ravel(zoom)
        return offsets.clip(max=memberships.MAX_SPLIT_OFFSET / 2) if self._split_centres else offsets

    def bands(self, centres: np.ndarray) -> Iterator[MembershipBand]:
        """The memberships of one band after another, from the top. They are spatial if the options say so."""
        backend, radius, (height, width) = self.backend, self.options.spatial_radius, self.batch.shape[-2:]
        device_centres = backend.put(self._kernel_centres(centres)[0])
        max_offsets = backend.put(self._max_offsets(centres), device_centres.dtype) if radius else None
        band_pixels = CACHED_BAND_PIXELS if backend.gains_from_cache else MAX_BAND_PIXELS
        # A band is loaded with a halo of `radius` rows on each side, which should be a small part of it.
        band_rows = max(1, band_pixels // width, 8 * radius)
        for first in range(0, height, band_rows):
            last = min(first + band_rows, height)
            top, bottom = max(first - radius, 0), min(last + radius, height)
            piece = self.batch.load(backend, self.images, slice(top, bottom))
            planes = self._planes(piece)
            plain = self._plain(piece, planes, device_centres)
            without_halo = slice((first - top) * width, (last - top) * width)
            valid = None if piece.valid is None else piece.valid[:, without_halo]
            band = MembershipBand(slice(first * width, last * width), plain, valid)
            if radius:
                band = self._spatial(band, planes, first - top, last - first, device_centres, max_offsets)
            yield band

    def _planes(self, piece: Piece) -> Array:
        """The pixels as (n, channels, size) grey levels or features."""
        if self.encoding:
            return self.encoding.planes(self.encoding.encode(piece))
        planes = grey.to_grey(self.backend, self.batch, piece).pixels.reshape(len(self.n_clusters), 1, -1)
        if piece.valid is None:
            return planes
        # NaN would spoil a sum even with a weight of 0.
        return self.backend.xp.where(piece.valid[:, None], planes, planes.dtype.type(0))

    def _plain(self, piece: Piece, planes: Array, centres: Array) -> Array:
        """The (n, k, size) plain memberships, which are 0 for invalid pixels and for clusters not in use."""
        backend, xp, (n, k, _) = self.backend, self.backend.xp, centres.shape
        out = (xp.empty if (self.n_clusters == k).all() else xp.zeros)((n, k, piece.size), np.float32)
        backend.launch(
            memberships.plain_memberships,
            (n, count_parts(piece.size, self._constants["TILE_WIDTH"])),
            planes=planes,
            centres=centres,
            n_clusters=backend.put(self.n_clusters),
            m=self.m,
            out=out,
            **self._constants,
        )
        if self.options.spatial_radius:  # the spatial kernel takes a first membership of 0 to mean invalid
            xp.maximum(out[:, 0], np.float32(1e-30), out=out[:, 0])
        if piece.valid is not None:
            xp.copyto(out, np.float32(0), where=~piece.valid[:, None])
        return out

    def _spatial(
        self,
        band: MembershipBand,
        planes: Array,
        halo_rows: int,
        rows: int,
        centres: Array,
        max_offsets: Array,
    ) -> MembershipBand:
        """The spatial memberships of `rows` rows, from a band of plain ones that still includes its halo."""
        xp, (n, k, _), channels, width = self.backend.xp, centres.shape, planes.shape[1], self.batch.shape[-1]
        grid = n, rows * count_parts(width, spatial.STRIP)
        out, labels = xp.empty((n, k, rows, width), np.float32), xp.empty((n, rows, width), np.uint8)
        sums = xp.empty((*grid, k, channels + 1), centres.dtype)
        self.backend.launch(
            spatial.spatial_memberships.variant(across=self._float_type),
            grid,
            plain=band.memberships.reshape(n, k, -1, width),
            planes=planes.reshape(n, channels, -1, width),
            halo_rows=halo_rows,
            radius=self.options.spatial_radius,
            m=self.m,
            centres=centres,
            max_offsets=max_offsets,
            out=out,
            labels=labels,
            sums=sums,
            real=self._float_type,
            CHANNELS=channels,
            M_IS_TWO=self.m == 2,
            SPLIT_CENTRES=self._split_centres,
        )
        return band._replace(memberships=out.reshape(n, k, -1), labels=labels.reshape(n, -1), sums=sums)

    def fit_spatial(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Move the centres to their means under spatial memberships, until they converge.

        It returns the new centres and, for each image, the iterations that it took and whether it converged.
        """
        options = self.options
        extent = np.ptp(centres, axis=1).max(1) if self.encoding else _range_and_fill_gap(centres[..., 0])[0]
        tol = SPATIAL_TOL * extent if options.tol is None else options.tol
        n_iter, moving = np.zeros(len(centres), np.int64), self.n_clusters > 1
        in_use = np.arange(centres.shape[1])[:, None] < self.n_clusters[:, None, None]
        while moving.any() and n_iter.max() < options.iteration_limit(SPATIAL_MAX_ITER):
            sums: Array = sum(self.backend.get(band.sums).sum(1, np.float64) for band in self.bands(centres))
            moments, weights = sums[..., :-1], sums[..., -1:]
            _, zoom = self._kernel_centres(centres)
            shifts = moments / np.maximum(weights, 1e-300) / zoom * (moving[:, None, None] & in_use)
            centres, n_iter = centres + shifts, n_iter + moving
            moving = moving & (abs(shifts).max((1, 2)) > tol)
        return centres, n_iter, ~moving
