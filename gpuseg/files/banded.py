"""Masks and labels written atomically, a band of rows at a time, as tiled TIFF or Zarr."""

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import imagecodecs
import numpy as np

from ..backends import threads
from .writing import atomic, label_tags

TILE = 512


class BandWriter:
    """Takes the rows of one plane after another, in bands of any height, and passes on rows of tiles."""

    def __init__(self, sink: Any, shape: tuple[int, ...], binary: bool) -> None:
        self._sink, self._height, self._binary = sink, shape[-2], binary
        self._buffer = np.empty((min(TILE, shape[-2]), shape[-1]), np.uint8)
        self._top = self._filled = 0
        self.missing = math.prod(shape[:-1])

    def write(self, band: np.ndarray) -> None:
        band = band.reshape(-1, self._buffer.shape[1])
        self.missing -= len(band)
        while len(band):
            rows = self._buffer[: self._height - self._top]
            count = min(len(band), len(rows) - self._filled)
            target = rows[self._filled : self._filled + count]
            np.multiply(band[:count], np.uint8(255 if self._binary else 1), out=target)
            band, self._filled = band[count:], self._filled + count
            if self._filled == len(rows):
                self._sink(self._top, rows)
                self._top, self._filled = (self._top + len(rows)) % self._height, 0


@contextmanager
def write_bands(
    path: str | os.PathLike[str], shape: tuple[int, ...], k: int | None = None
) -> Iterator[BandWriter]:
    """Yield an object whose `write` takes the next rows of a mask of `shape`, or of `k` labels.

    A path that ends in ".zarr" gives a Zarr array of one plane, and any other a TIFF with a page for each.
    """
    opened = _zarr if os.fspath(path).endswith(".zarr") else _tiff
    with atomic(path) as temporary, opened(os.fspath(temporary), shape, k) as sink:
        rows = BandWriter(sink, shape, k is None)
        yield rows
        if rows.missing:
            total = math.prod(shape[:-1])
            raise ValueError(f"shape {shape} takes {total} rows, got {total - rows.missing}")


@contextmanager
def _zarr(path: str, shape: tuple[int, ...], k: int | None) -> Iterator[Any]:
    import zarr

    # Blank chunks are written too: a folder with none would look like a false claim.
    options: Any = {"dimension_names": ("y", "x"), "config": {"write_empty_chunks": True}}
    array = zarr.create_array(path, shape=shape, dtype="uint8", chunks=(TILE, 4 * TILE), **options)
    yield lambda top, rows: array.__setitem__(slice(top, top + len(rows)), rows)


@contextmanager
def _tiff(path: str, shape: tuple[int, ...], k: int | None) -> Iterator[Any]:
    import tifffile

    tags: Any = {"photometric": "minisblack"} if k is None else label_tags(k)
    tile = tuple(min(TILE, n + -n % 16) for n in shape[-2:])
    sizes: list[int] = []

    def sink(top: int, rows: np.ndarray) -> None:
        sizes.extend(map(spool.write, _deflated(rows, tile)))
        if top + len(rows) == shape[-2]:
            options: Any = {"shape": shape[-2:], "dtype": "uint8", "tile": tile, "compression": "zlib"}
            file.write(_drained(spool, sizes), metadata=None, **options, **tags)
            spool.seek(0)
            sizes.clear()

    # tifffile pulls a page's tiles, while one pass feeds several files: so tiles wait, deflated, in a spool.
    with (
        tifffile.TiffWriter(path, bigtiff=math.prod(shape) > 2**31) as file,
        tempfile.SpooledTemporaryFile(1 << 24, dir=os.path.dirname(path)) as spool,
    ):
        yield sink


def _deflated(rows: np.ndarray, tile: tuple[int, ...]) -> list[Any]:
    tiles: list[Any] = [None] * -(-rows.shape[1] // tile[1])

    def deflate(i: int) -> None:
        part, whole = rows[:, i * tile[1] : (i + 1) * tile[1]], np.zeros(tile, np.uint8)
        whole[: len(part), : part.shape[1]] = part
        tiles[i] = imagecodecs.deflate_encode(whole, 1)  # type: ignore[arg-type]

    threads.for_each(deflate, range(len(tiles)))
    return tiles


def _drained(spool: IO[bytes], sizes: list[int]) -> Iterator[bytes]:
    spool.seek(0)
    for size in sizes:
        yield spool.read(size)
