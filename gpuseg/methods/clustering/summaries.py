"""Summaries of bounded size that stand for all the pixels of a data set, so that one model can be fitted.

Summaries of parts of a data set can be merged, in any order, and give the same summary of the whole.
"""

import math
import zlib
from dataclasses import replace

import numpy as np

from ...backends import backend_named
from ...backends.base import Backend
from ...core.batch import Batch
from .grey import to_grey

MAX_INTEGER_LEVELS, MAX_FLOAT_LEVELS = 1 << 22, 1 << 18
MAX_SAMPLED_PIXELS = 1 << 18
INVERSE_GOLDEN_RATIO = 0.6180339887498949


class LevelCounts:
    """The distinct grey levels, with their pixel counts.

    If there are more than `max_levels`, the lowest bits of their float64 values are dropped until they fit.
    """

    def __init__(self, max_levels: int) -> None:
        self.max_levels, self.dropped_bits = max_levels, 0
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []  # levels and counts, merged only now and then
        self._length = 0  # of all the parts together

    @classmethod
    def of(cls, backend: Backend, batch: Batch, images: slice, limit: int) -> "LevelCounts":
        """The summary of these images, read in pieces of at most `limit` pixels."""
        summary = cls(MAX_FLOAT_LEVELS if batch.dtype.kind == "f" else MAX_INTEGER_LEVELS)
        for piece in batch.pieces(backend, images, limit):
            pixels = to_grey(backend, batch, piece).pixels.reshape(1, -1)
            valid = None if piece.valid is None else piece.valid.reshape(1, -1)
            if batch.small_integers:
                unsigned = np.dtype(f"u{pixels.itemsize}")
                counts = backend.get(backend.count_levels(pixels.view(unsigned), valid))[0]
                present = np.flatnonzero(counts)
                summary._add(present.astype(unsigned).view(pixels.dtype), counts[present])
            else:
                levels, counts = backend.xp.unique(
                    pixels if valid is None else pixels[valid], return_counts=True
                )
                summary._add(backend.get(levels), backend.get(counts))
        return summary

    def merge(self, other: "LevelCounts") -> None:
        self.dropped_bits = max(self.dropped_bits, other.dropped_bits)
        for levels, counts in other._parts:
            self._add(levels, counts)

    def levels_and_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The levels ascend. If bits were dropped, each is the middle of the interval it stands for."""
        self._compact()
        levels, counts = self._parts[0]
        return (levels.view(np.int64) | (1 << self.dropped_bits >> 1)).view(np.float64), counts

    def _add(self, levels: np.ndarray, counts: np.ndarray) -> None:
        self._parts.append((levels.astype(np.float64), counts.astype(np.int64)))
        self._length += len(levels)
        if self._length > 2 * self.max_levels or len(self._parts) > 256:
            self._compact()

    def _compact(self) -> None:
        """Merge the parts into one, of at most `max_levels`."""
        levels, counts = map(np.concatenate, zip(*self._parts, strict=True))
        order = levels.argsort(kind="stable")
        levels, counts = levels[order], counts[order]
        while len(levels):
            levels = (levels.view(np.int64) >> self.dropped_bits << self.dropped_bits).view(np.float64)
            firsts = np.flatnonzero(np.r_[True, levels[1:] != levels[:-1]])
            levels, counts = levels[firsts], np.add.reduceat(counts, firsts)
            if len(levels) <= self.max_levels:
                break
            self.dropped_bits += 2
        self._parts, self._length = [(levels, counts)], len(levels)


class ColourSample:
    """A uniform sample of colours, by bottom-k sampling.

    Every pixel has a pseudo-random *key* from 0 to 1, and the MAX_SAMPLED_PIXELS with the lowest are kept.
    `cutoff` is a key that is known to be too high, so pixels from there on need not even be read.
    """

    def __init__(self, cutoff: float = 1.0) -> None:
        self.cutoff = cutoff
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []  # keys and pixels, merged only now and then
        self._length = 0  # of all the parts together

    @classmethod
    def of(cls, backend: Backend, batch: Batch, images: slice, cutoff: float) -> "ColourSample":
        """The sample of these images, without the pixels whose keys are above `cutoff`."""
        size, (height, width), n = batch.size, batch.shape[-2:], images.stop - images.start
        host = backend_named("cpu")
        if backend is not host and size <= MAX_SAMPLED_PIXELS:
            # The loop below waits for the device several times for each image. Small images are quicker to
            # copy to the host all at once.
            backend, shape = host, (n, height, width)
            piece = batch.load(backend, images)
            masks = () if piece.valid is None else (piece.valid.reshape(shape),)
            batch = replace(batch, pixels=piece.pixels.reshape(*shape, -1), masks=masks, shape=shape)
            images = slice(0, n)
        sample = cls(min(cutoff, MAX_SAMPLED_PIXELS / size))
        # Pixels are visited at this stride, and a pixel's key is about its rank in that order over `size`.
        # The golden ratio spreads them evenly however few are taken, and a coprime stride repeats none.
        stride = round(size * INVERSE_GOLDEN_RATIO)
        while math.gcd(stride, size) != 1:
            stride += 1
        for i in range(images.start, images.stop):
            image = slice(i, i + 1)
            # The seed is a checksum of the middle row, so that the order of images does not matter.
            middle_row = batch.load(backend, image, slice(height // 2, height // 2 + 1))
            seed = zlib.crc32(backend.get(middle_row.pixels).tobytes())
            ranks = np.arange(min(size, math.ceil(sample.cutoff * size)))
            rows, columns = np.divmod((ranks * stride + seed) % size, width)
            piece = batch.load(backend, image, rows, columns)
            valid = slice(None) if piece.valid is None else backend.get(piece.valid)[0]
            keys = (ranks + seed / 2**32) / size
            sample._add(keys[valid], backend.get(piece.pixels)[0, :, : batch.channels][valid])
        return sample

    def merge(self, other: "ColourSample") -> None:
        self.cutoff = min(self.cutoff, other.cutoff)
        for keys, pixels in other._parts:
            self._add(keys, pixels)

    def pixels(self) -> np.ndarray:
        """(size, channels), in an order that depends on nothing but the data set."""
        self._compact()
        keys, pixels = self._parts[0]
        return pixels[np.lexsort((*pixels.T, keys))]

    def _add(self, keys: np.ndarray, pixels: np.ndarray) -> None:
        self._parts.append((keys, pixels))
        self._length += len(keys)
        if self._length > 2 * MAX_SAMPLED_PIXELS or len(self._parts) > 4096:
            self._compact()

    def _compact(self) -> None:
        """Merge the parts into one, and lower `cutoff` until it leaves at most MAX_SAMPLED_PIXELS."""
        keys, pixels = map(np.concatenate, zip(*self._parts, strict=True))
        if len(keys) > MAX_SAMPLED_PIXELS:
            self.cutoff = min(self.cutoff, float(np.partition(keys, MAX_SAMPLED_PIXELS)[MAX_SAMPLED_PIXELS]))
        keep = keys < self.cutoff
        self._parts, self._length = [(keys[keep], pixels[keep])], int(keep.sum())
