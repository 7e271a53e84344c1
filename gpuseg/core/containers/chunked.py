"""Segment a Dask array lazily, a block of whole images at a time.

The Dask arrays here all have a last axis of channels, if only of length 1, so that their blocks line up.
"""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np

from ...picture import Picture
from ..batch import Batch
from ..caching import cached_property
from ..channel_axes import find_channel_axis
from ..inputs import as_array, as_batch
from ..result import Segmentation, scalar
from ..solution import Band
from . import FIGURES, Delegating, is_dask, is_xarray, large_planes

Method = Callable[[list[Batch]], list[Segmentation]]
Figures = dict[str, Any]


def segment_chunked(
    images: Any,
    channel_axis: Any,
    roi: Any,
    method: Method,
    alpha: bool,
    volume: bool,
    needs_whole_image: bool,
    like: Picture | None,
) -> "ChunkedSegmentation":
    """Check the call now, without computing anything."""
    if any(map(math.isnan, images.shape)):
        raise ValueError("the chunks of images have unknown sizes: call compute_chunk_sizes() on it first")
    if channel_axis == "auto":
        channel_axis = find_channel_axis(images, images.shape, volume)
    if roi is not None:
        roi = roi.data if is_xarray(roi) else roi
        roi = roi if is_dask(roi) else as_array(np.ma.filled(roi, 0), "roi")
    shape = as_batch(_stand_in(images), channel_axis, None if roi is None else _stand_in(roi)).shape
    pixels = images[..., None] if channel_axis is None else da.moveaxis(images, channel_axis, -1)
    if roi is not None:
        roi = roi if is_dask(roi) else da.from_array(roi, name=False)
        roi = da.broadcast_to(abs(roi) > 0 if roi.dtype.kind == "f" else roi != 0, shape)[..., None]
    own_axes = 3 if volume and len(shape) > 2 else 2
    leading = shape[:-own_axes]
    solver = _Solver(method, channel_axis is not None, alpha, own_axes == 3, math.prod(leading), like)
    solver(np.empty((0, *pixels.shape[len(leading) :]), pixels.dtype), None, np.zeros(1, int))
    is_large = own_axes == 2 and not needs_whole_image and large_planes.is_large(pixels)
    return ChunkedSegmentation(pixels, roi, np.arange(solver.count).reshape(leading), solver, is_large)


def _stand_in(array: Any) -> np.ndarray:
    """An array of the same shape and type that takes no memory, for the checks."""
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


@dataclass(frozen=True)
class _Solver:
    """The method, and any changes to its result, for the arrays of one block."""

    method: Method
    has_channels: bool
    alpha: bool
    volume: bool
    count: int  # the images of the whole array
    like: Picture | None  # as for `segment_inputs`
    changes: tuple[Callable[[Any], Segmentation], ...] = ()
    changes_stacks: bool = False  # whether one of those looks through each (Z, H, W) stack

    def __call__(self, pixels: Any, roi: Any, places: np.ndarray) -> Segmentation:
        return self.solve(self.batch(pixels, None if roi is None else roi[..., 0]), places)

    def batch(self, pixels: Any, roi: Any) -> Batch:
        if self.like:
            return as_batch(
                replace(self.like, pixels=pixels if self.has_channels else pixels[..., 0]), None, roi
            )
        if self.has_channels:
            return as_batch(pixels, -1, roi, alpha=self.alpha)
        return as_batch(pixels[..., 0], None, roi, alpha=self.alpha)

    def solve(self, batch: Batch, places: np.ndarray) -> Segmentation:
        """`places` says which images these are, for an `init` that has centres for each."""
        batch = batch.as_volumes() if self.volume else batch
        [result] = self.method([replace(batch, list_indices=tuple(places.flat), list_length=self.count)])
        for change in self.changes:
            result = change(result)
        return result


class _Notes(dict[int, Figures]):
    """The figures of each block that this process has segmented, by the place of its first image."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Notes, ()  # A worker elsewhere has no use for them.


def _solve_and_note(
    solver: _Solver, notes: _Notes, pixels: Any, roi: Any, places: np.ndarray
) -> Segmentation:
    result = solver(pixels, roi, places)
    if places.size and places.flat[0] not in notes:
        notes[int(places.flat[0])] = _figures_of(result)
    return result


def _figures_of(result: Segmentation) -> Figures:
    return {name: getattr(result, name) for name in FIGURES}


def in_whole_images(array: Any, own_axes: int) -> Any:
    """Rechunked so that no chunk cuts its last `own_axes` axes. Chunks that do so already are kept."""
    leading = array.ndim - own_axes
    if math.prod(array.numblocks[leading:]) == 1:
        return array
    wanted = (*array.chunks[:leading], *[-1] * own_axes)
    limit = max(array.dtype.itemsize * math.prod(array.chunksize), dask.utils.parse_bytes("64MiB"))
    if array.dtype.itemsize * math.prod((*array.chunksize[:leading], *array.shape[leading:])) > limit:
        wanted = ("auto",) * leading + (-1,) * own_axes
    return array.rechunk(wanted, block_size_limit=limit)


def map_blocks(function: Callable[..., Any], *arrays: Any, dtype: Any, channels: int | None = None) -> Any:
    """Dask's, without its trial call and without its hashing of the function, either of which may be slow."""
    chunks = arrays[0].chunks if channels is None else (*arrays[0].chunks[:-1], (channels,))
    meta = np.empty((0,) * arrays[0].ndim, dtype)
    return da.map_blocks(function, *arrays, meta=meta, chunks=chunks, name=f"gpuseg-{uuid4().hex}")


def block_slices(chunks: tuple[tuple[int, ...], ...]) -> list[tuple[slice, ...]]:
    """Where each block lies, in the order of `to_delayed().flat`."""
    return list(
        product(*([slice(*ends) for ends in pairwise(accumulate(each, initial=0))] for each in chunks))
    )


class ChunkedSegmentation(Delegating):
    """The result for a Dask array. What has a value for each pixel is a lazy Dask array.

    The figures are NumPy's. They are noted whenever a block is segmented in this process, so reading them
    costs at most one pass over the input, and none once the mask has been computed.
    """

    def __init__(self, pixels: Any, roi: Any, places: np.ndarray, solver: _Solver, is_large: bool) -> None:
        """`places` numbers the images, and has the leading shape. `is_large` asks for bands of rows."""
        self._pixels, self._roi, self._places = pixels, roi, places
        self._solver, self._is_large, self._notes = solver, is_large, _Notes()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._pixels.shape[:-1]

    @property
    def channel(self) -> str:
        return str((self._solver.like and self._solver.like.chosen) or "")

    @cached_property
    def results(self) -> Any:
        """A Dask array in name only: each of its blocks is the `Segmentation` of that block of the input."""
        pixels = in_whole_images(self._pixels, self._pixels.ndim - self._places.ndim)
        leading, own_axes = pixels.chunks[: self._places.ndim], pixels.ndim - self._places.ndim
        chunks = (*leading, *[-1] * own_axes)
        places = da.from_array(self._places.reshape(*self._places.shape, *[1] * own_axes), chunks, name=False)
        roi = None if self._roi is None else self._roi.rechunk(chunks)
        return map_blocks(
            partial(_solve_and_note, self._solver, self._notes), pixels, roi, places, dtype=object
        )

    @cached_property
    def mask(self) -> Any:  # type: ignore[override]
        if self._is_large:
            return self._stacked([plane.mask for plane in self._planes])
        return self.derive(operator.attrgetter("mask"), bool)

    @cached_property
    def labels(self) -> Any:  # type: ignore[override]
        if self._is_large and self._planes[0].labels is not None:
            return self._stacked([plane.labels for plane in self._planes])
        return self.derive(operator.attrgetter("labels"), np.uint8)

    def bands(self) -> Iterator[Band]:
        if self._is_large and not self._places.ndim:
            return self._planes[0].result.bands()
        labels, mask = dask.compute(self.labels, self.mask)
        return iter([(0, labels, mask)])

    def memberships(self) -> Any:
        k = self.centers.shape[self._places.ndim]
        axis = self._places.ndim

        def of_block(result: Segmentation) -> np.ndarray:
            shares = np.moveaxis(result.memberships(), axis, -1)  # With k="auto", a block may use fewer.
            return np.pad(shares, [(0, 0)] * (shares.ndim - 1) + [(0, k - shares.shape[-1])])

        return da.moveaxis(map_blocks(of_block, self.results, dtype=np.float32, channels=k), -1, axis)

    def quantized(self) -> Any:
        if self._solver.has_channels:
            return map_blocks(Segmentation.quantized, self.results, dtype=self._pixels.dtype)
        return self.derive(Segmentation.quantized, self._pixels.dtype)

    def overlay(self) -> Any:
        return map_blocks(Segmentation.overlay, self.results, dtype=np.uint8, channels=3)

    def cutout(self) -> Any:
        return map_blocks(Segmentation.cutout, self.results, dtype=np.uint8, channels=4)

    def then(self, change: Callable[[Any], Segmentation], volume: bool) -> Segmentation:
        solver = replace(
            self._solver,
            changes=(*self._solver.changes, change),
            changes_stacks=volume or self._solver.changes_stacks,
        )
        return ChunkedSegmentation(self.in_stacks(volume)._pixels, self._roi, self._places, solver, False)

    def derive(self, make: Callable[[Any], Any], dtype: Any, volume: bool = False) -> Any:
        results = self.in_stacks(volume).results
        return map_blocks(lambda result: make(result)[..., None], results, dtype=dtype, channels=1)[..., 0]

    def in_stacks(self, volume: bool) -> "ChunkedSegmentation":
        """With `volume`, the same result from blocks that do not cut a (Z, H, W) stack."""
        if not volume or len(self.shape) == 2 or self._solver.volume:
            return self
        return ChunkedSegmentation(
            in_whole_images(self._pixels, 4), self._roi, self._places, self._solver, False
        )

    def __len__(self) -> int:
        if not self._places.ndim:
            raise TypeError("the result of a single image has no length")
        return len(self._places)

    def __getitem__(self, i: int) -> Segmentation:
        return self._image(range(len(self))[operator.index(i)])

    def __iter__(self) -> Iterator[Segmentation]:
        """A chunk of the input is computed once, and held while its images are given out."""
        if self._places.ndim != 1 or self._is_large or self._planes_depend_on_others:
            yield from map(self._image, range(len(self)))
            return
        pixels = in_whole_images(self._pixels, self._pixels.ndim - 1)
        for (block,) in block_slices(pixels.chunks[:1]):
            held = pixels[block].persist()
            yield from (self._image(i, held[i - block.start]) for i in range(block.start, block.stop))

    def __repr__(self) -> str:
        return f"<Segmentation of a Dask array of {' x '.join(map(str, self.shape))}>"

    def _repr_png_(self) -> None:
        """Showing a result must not compute it."""

    def _image(self, i: int, pixels: Any = None) -> Segmentation:
        if self._planes_depend_on_others:
            return self._only_block[i]
        pixels, roi = (
            self._pixels[i] if pixels is None else pixels,
            None if self._roi is None else self._roi[i],
        )
        return ChunkedSegmentation(pixels, roi, self._places[i, ...], self._solver, self._is_large)

    @cached_property
    def _only_block(self) -> Segmentation:
        return self.results.to_delayed().item().compute()

    @property
    def _planes_depend_on_others(self) -> bool:
        return self._solver.changes_stacks and len(self.shape) == 3 and not self._solver.volume

    @cached_property
    def _planes(self) -> list[large_planes.LargePlane]:
        def plane(where: tuple[int, ...]) -> large_planes.LargePlane:
            pixels, roi = self._pixels[where], None if self._roi is None else self._roi[where][..., 0]
            batch = large_planes.on_demand(self._solver.batch(_stand_in(pixels), None), pixels, roi)
            return large_planes.LargePlane(self._solver.solve(batch, self._places[where]))

        return [plane(where) for where in np.ndindex(self._places.shape)]

    def _stacked(self, planes: list[Any]) -> Any:
        return da.stack(planes).reshape(self.shape) if self._places.ndim else planes[0]

    @cached_property
    def _block_figures(self) -> list[tuple[tuple[slice, ...], Figures]]:
        slices = block_slices(self.results.chunks[: self._places.ndim])
        blocks = zip(slices, self.results.to_delayed().flat, strict=True)
        tasks = [
            (where, block) for where, block in blocks if self._places[where].size or not self._places.size
        ]
        firsts = [next(self._places[where].flat, -1) for where, _ in tasks]
        notes = dict(self._notes)
        missing = {
            first: block for first, (_, block) in zip(firsts, tasks, strict=True) if first not in notes
        }
        computed = dask.compute(*map(dask.delayed(_figures_of), missing.values()))
        notes |= zip(missing, computed, strict=True)
        return [(where, notes[first]) for first, (where, _) in zip(firsts, tasks, strict=True)]

    def _figure(self, name: str) -> Any:
        """One of `FIGURES`, put together from those of the blocks."""
        leading = self._places.shape
        if self._is_large:
            parts = list(zip(np.ndindex(leading), (each.figure(name) for each in self._planes), strict=True))
        else:
            parts = [(where, figures[name]) for where, figures in self._block_figures]  # type: ignore[misc]
        if parts[0][1] is None or not leading:
            return parts[0][1]
        values = [np.asarray(value) for _, value in parts]
        trailing = max(value.shape[0 if self._is_large else len(leading) :] for value in values)
        whole = np.empty((*leading, *trailing), np.result_type(*{value.dtype for value in values}))
        for (where, _), value in zip(parts, values, strict=True):
            # With k="auto", an image that has fewer centres repeats its last.
            padding = [(0, full - n) for full, n in zip(whole[where].shape, value.shape, strict=True)]
            whole[where] = np.pad(value, padding, "edge") if np.any(padding) else value
        return scalar(whole)
