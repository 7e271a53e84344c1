"""Bounded stand-ins for all the pixels of a data set. They add up, in any order, to the same thing."""

import math
import zlib
from dataclasses import replace

import numpy as np

from ...backends import backend_named
from ...backends.base import Backend
from ...core.batch import Batch
from .grey import to_grey

INTEGER_LEVELS, FLOAT_LEVELS = 1 << 22, 1 << 18
SAMPLED = 1 << 18


class Levels:
    """The distinct grey levels with their counts. If there are too many, their lowest bits are dropped."""

    def __init__(self, most: int) -> None:
        self.most, self.dropped = most, 0
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self._held = 0

    @classmethod
    def of(cls, backend: Backend, batch: Batch, images: slice, limit: int) -> "Levels":
        levels = cls(FLOAT_LEVELS if batch.dtype.kind == "f" else INTEGER_LEVELS)
        for piece in batch.pieces(backend, images, limit):
            pixels = to_grey(backend, batch, piece).pixels.reshape(1, -1)
            valid = None if piece.valid is None else piece.valid.reshape(1, -1)
            if batch.small_integers:
                bits = np.dtype(f"u{pixels.itemsize}")
                counts = backend.get(backend.count_levels(pixels.view(bits), valid))[0]
                present = np.flatnonzero(counts)
                levels._add(present.astype(bits).view(pixels.dtype), counts[present])
            else:
                values, counts = backend.xp.unique(
                    pixels if valid is None else pixels[valid], return_counts=True
                )
                levels._add(backend.get(values), backend.get(counts))
        return levels

    def _add(self, values: np.ndarray, counts: np.ndarray) -> None:
        self._parts.append((values.astype(np.float64), counts.astype(np.int64)))
        self._held += len(values)
        if self._held > 2 * self.most or len(self._parts) > 256:
            self._compact()

    def merge(self, other: "Levels") -> None:
        self.dropped = max(self.dropped, other.dropped)
        for part in other._parts:
            self._add(*part)

    def _compact(self) -> None:
        values, counts = map(np.concatenate, zip(*self._parts, strict=True))
        order = values.argsort(kind="stable")
        values, counts = values[order], counts[order]
        while len(values):
            values = (values.view(np.int64) >> self.dropped << self.dropped).view(np.float64)
            firsts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
            values, counts = values[firsts], np.add.reduceat(counts, firsts)
            if len(values) <= self.most:
                break
            self.dropped += 2
        self._parts, self._held = [(values, counts)], len(values)

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Ascending levels, each in the middle of those that it stands for, and their counts."""
        self._compact()
        values, counts = self._parts[0]
        return (values.view(np.int64) | (1 << self.dropped >> 1)).view(np.float64), counts


class Sample:
    """A uniform sample of colours: every pixel draws a lot from 0 to 1, and the lowest lots are kept."""

    def __init__(self, cutoff: float = 1.0) -> None:
        self.cutoff = cutoff  # no pixel with a higher lot can be among them
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []
        self._held = 0

    @classmethod
    def of(cls, backend: Backend, batch: Batch, images: slice, cutoff: float) -> "Sample":
        size, (height, width), n = batch.size, batch.shape[-2:], images.stop - images.start
        if backend.name != "cpu" and size <= SAMPLED:  # one copy costs less than several waits for each image
            backend, shape = backend_named("cpu"), (n, height, width)
            piece = batch.load(backend, images)
            masks = () if piece.valid is None else (piece.valid.reshape(shape),)
            batch = replace(batch, pixels=piece.pixels.reshape(*shape, -1), masks=masks, shape=shape)
            images = slice(0, n)
        sample = cls(min(cutoff, SAMPLED / size))
        # Steps of the golden ratio visit every pixel once, and spread evenly however few are taken.
        step = round(size * 0.6180339887498949)
        while math.gcd(step, size) != 1:
            step += 1
        for i in range(images.start, images.stop):
            one = slice(i, i + 1)
            # Luck comes from the content, so neither order nor machine matters.
            luck = zlib.crc32(
                backend.get(batch.load(backend, one, slice(height // 2, height // 2 + 1)).pixels).tobytes()
            )
            turns = np.arange(min(size, math.ceil(sample.cutoff * size)))
            piece = batch.load(backend, one, *np.divmod((turns * step + luck) % size, width))
            keep = slice(None) if piece.valid is None else backend.get(piece.valid)[0]
            sample._add(
                ((turns + luck / 2**32) / size)[keep], backend.get(piece.pixels)[0, :, : batch.channels][keep]
            )
        return sample

    def _add(self, lots: np.ndarray, pixels: np.ndarray) -> None:
        self._parts.append((lots, pixels))
        self._held += len(lots)
        if self._held > 2 * SAMPLED or len(self._parts) > 4096:
            self._compact()

    def merge(self, other: "Sample") -> None:
        self.cutoff = min(self.cutoff, other.cutoff)
        for part in other._parts:
            self._add(*part)

    def _compact(self) -> None:
        lots, pixels = map(np.concatenate, zip(*self._parts, strict=True))
        if len(lots) > SAMPLED:
            self.cutoff = min(self.cutoff, float(np.partition(lots, SAMPLED)[SAMPLED]))
        keep = lots < self.cutoff
        self._parts, self._held = [(lots[keep], pixels[keep])], int(keep.sum())

    def pixels(self) -> np.ndarray:
        """(size, channels), in an order that depends on nothing but the data set."""
        self._compact()
        lots, pixels = self._parts[0]
        return pixels[np.lexsort((*pixels.T, lots))]
