"""Read a large image of a Dask array on demand, a row of its chunks at a time, as a large file is read."""

import zlib
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np

from ..batch import Batch
from ..caching import cached_property
from ..on_demand import OnDemandArray
from ..result import Segmentation

# An image of more pixels is not put together from its chunks.
LARGE_PLANE = 1 << 25
# Rows of chunks are computed together up to so many pixels, since each call of Dask has a price.
_BLOCK_PIXELS = 1 << 22


def is_large(pixels: Any) -> bool:
    """Whether the images of (..., H, W, C) are large, and lie in several rows of chunks."""
    height, width = pixels.shape[-3:-1]
    # A masked array's mask would be lost between the bands.
    is_plain = type(pixels._meta) is np.ndarray
    return height * width > LARGE_PLANE and pixels.numblocks[-3] > 1 and pixels.size > 0 and is_plain


def on_demand(batch: Batch, pixels: Any, roi: Any) -> Batch:
    """A batch of one image, with these Dask arrays for its pixels and roi."""
    masks = () if roi is None else (OnDemandArray(_Rows(roi)),)
    return replace(batch, pixels=OnDemandArray(_Rows(pixels)), masks=masks)


class _Rows:
    """Gives slices of a Dask array's rows. It keeps the chunks of the last, which the next mostly needs."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype
        self._edges = [0]
        for edge in accumulate(array.chunks[0]):
            if edge > self._edges[-1] and (
                (edge - self._edges[-1]) * array.shape[1] >= _BLOCK_PIXELS or edge == len(array)
            ):
                self._edges.append(edge)
        self._blocks: dict[int, np.ndarray] = {}

    def __getitem__(self, rows: slice) -> np.ndarray:
        edges, (top, bottom, _) = self._edges, rows.indices(self.shape[0])
        if bottom <= top:
            return np.empty((0, *self.shape[1:]), self.dtype)
        needed = range(bisect_right(edges, top) - 1, bisect_right(edges, bottom - 1))
        blocks = self._blocks = {i: block for i, block in self._blocks.items() if i in needed}
        for i in needed:
            if i not in blocks:
                blocks[i] = np.asarray(self._array[edges[i] : edges[i + 1]])
        parts = [blocks[i][max(top - edges[i], 0) : bottom - edges[i]] for i in needed]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class LargePlane:
    """The result of one such image.

    Its bands come only in order, while Dask asks for chunks in any. So they are made in one pass, and kept
    compressed.
    """

    def __init__(self, result: Segmentation) -> None:
        self.result = result
        self._foreground = 0

    @cached_property
    def mask(self) -> Any:
        bands, self._foreground = [], 0
        for _, _, mask in self.result.bands():
            bands.append((len(mask), zlib.compress(np.packbits(mask).data, 1)))
            self._foreground += int(np.count_nonzero(mask))
        return self._from_bands(bands, np.dtype(bool))

    @cached_property
    def labels(self) -> Any:
        """None if the method gives no labels in bands."""
        bands = []
        for _, labels, _ in self.result.bands():
            if labels is None:
                return None
            bands.append((len(labels), zlib.compress(np.ascontiguousarray(labels).data, 1)))
        return self._from_bands(bands, np.dtype(np.uint8))

    def figure(self, name: str) -> Any:
        if name != "foreground_share":
            return getattr(self.result, name)
        return np.minimum((self.mask.size and self._foreground) / np.maximum(self.result.valid_pixels, 1), 1)

    def _from_bands(self, bands: list[tuple[int, bytes]], dtype: np.dtype[Any]) -> Any:
        name, width = f"gpuseg-{uuid4().hex}", self.result.shape[1]
        graph = {(name, i, 0): (_unpack, data, rows, width, dtype) for i, (rows, data) in enumerate(bands)}
        return da.Array(graph, name, (tuple(rows for rows, _ in bands), (width,)), dtype)


def _unpack(data: bytes, rows: int, width: int, dtype: np.dtype[Any]) -> np.ndarray:
    values = np.frombuffer(zlib.decompress(data), np.uint8)
    values = np.unpackbits(values, count=rows * width) if dtype.kind == "b" else values.copy()
    return values.view(dtype).reshape(rows, width)
