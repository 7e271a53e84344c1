"""Write a mask or labels that are a map, or do not fit in memory, a band of rows at a time."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import imagecodecs
import numpy as np

from ..backends import threads
from ..picture import Picture
from .atomic_writes import atomic
from .demand import LARGE_PLANE
from .georeference import is_map
from .names import is_nifti
from .nifti_writing import open_nifti
from .tiff_tags import tags_of_pages
from .writing import deflate_mask, label_tags

TILE = 512  # The side of a tile in pixels.
_STRIP_ROWS = 64  # This divides `TILE`.
_GDAL_NODATA, _MASK_NO_DATA = 42113, 127  # the tag, and its value for a mask

# Writes one row of tiles. It takes the index of the top row within its plane, and the uint8 (rows, W) values.
Sink = Callable[[int, np.ndarray], None]


class BandWriter:
    """Collects bands of any height, plane after plane, and passes whole rows of tiles to `sink`.

    Each value is multiplied by `scale`. `missing` is the number of rows that are still to be written.
    """

    def __init__(
        self, sink: Sink, shape: tuple[int, ...], scale: int = 1, validity: "BandWriter | None" = None
    ) -> None:
        self._validity = validity
        self._sink, self._height, self._scale = sink, shape[-2], np.uint8(scale)
        self._buffer = np.empty((min(TILE, shape[-2]), shape[-1]), np.uint8)
        self._top = self._filled = 0
        self.missing = math.prod(shape[:-1])

    def write(self, band: np.ndarray, valid: np.ndarray | None = None) -> None:
        """In a map, the pixels that are neither `valid` nor set become no-data."""
        if self._validity:
            self._validity.write(np.broadcast_to(True, band.shape) if valid is None else valid | (band != 0))
        band = band.reshape(-1, self._buffer.shape[1])
        self.missing -= len(band)
        while len(band):
            rows = self._buffer[: self._height - self._top]
            count = min(len(band), len(rows) - self._filled)
            target = rows[self._filled : self._filled + count]
            np.multiply(band[:count], self._scale, out=target)
            band, self._filled = band[count:], self._filled + count
            if self._filled == len(rows):
                self._sink(self._top, rows)
                self._top, self._filled = (self._top + len(rows)) % self._height, 0


@contextmanager
def write_bands(
    path: str | os.PathLike[str], shape: tuple[int, ...], k: int | None = None, like: Picture | None = None
) -> Iterator[BandWriter]:
    """Yield a writer whose `write` takes the next rows of a mask of `shape`, or with `k`, of labels 0 to k-1.

    A path that ends in ".zarr" gives a Zarr array of one plane. Any other gives a TIFF with a page for each
    plane, which keeps the axes, scale and place of `like`. The file appears only when all its rows have
    been written.
    """
    open_sink: Callable[..., Any] = _open_zarr if os.fspath(path).endswith(".zarr") else _open_tiff
    if is_nifti(path):
        open_sink = _open_nifti
    # A mask in NIfTI is 0 and 1, and the compressor of a TIFF makes the 255 itself.
    scale = 255 if k is None and open_sink is _open_zarr else 1
    validity = None
    if open_sink is _open_tiff and is_map(like) and len(shape) == 2:
        page = _MaskPage(shape)
        open_sink, validity = partial(_open_tiff, mask_page=page), BandWriter(page.add, shape)
    with atomic(path) as temporary, open_sink(os.fspath(temporary), shape, k, like) as sink:
        rows = BandWriter(sink, shape, scale, validity)
        yield rows
        if rows.missing:
            total = math.prod(shape[:-1])
            raise ValueError(f"shape {shape} takes {total} rows, got {total - rows.missing}")


@contextmanager
def _open_nifti(path: str, shape: tuple[int, ...], k: int | None, like: Picture | None) -> Iterator[Sink]:
    with open_nifti(path, shape, 1 if k is None else k - 1, like) as write:
        yield lambda top, rows: write(rows)


@contextmanager
def _open_zarr(path: str, shape: tuple[int, ...], k: int | None, like: Picture | None) -> Iterator[Sink]:
    import zarr

    # Empty chunks are written too. Otherwise the folder of an empty mask would be so small that `read` would
    # refuse it as truncated.
    options: Any = {"dimension_names": ("y", "x"), "config": {"write_empty_chunks": True}}
    array = zarr.create_array(path, shape=shape, dtype="uint8", chunks=(TILE, 4 * TILE), **options)
    yield lambda top, rows: array.__setitem__(slice(top, top + len(rows)), rows)


class _MaskPage:
    """The page of a GeoTIFF in which GDAL finds the valid pixels. Its tiles compress to almost nothing.

    With it, no-data pixels can stay 0, so that a program which ignores no-data takes them for background.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape, self._tiles, self.is_needed = shape, list[bytes](), False

    def add(self, top: int, valid: np.ndarray) -> None:
        rows, columns = _tile_of(self._shape)
        self.is_needed |= not valid.all()
        self._tiles += _tiles(np.packbits(valid, 1), (rows, columns // 8), _deflate)

    def write(self, file: Any) -> None:
        tags = {"photometric": "mask", "subfiletype": 4, "compression": "zlib", "metadata": None}
        file.write(iter(self._tiles), shape=self._shape, dtype=bool, tile=_tile_of(self._shape), **tags)


def _tile_of(shape: tuple[int, ...]) -> tuple[int, ...]:
    # TIFF requires the sides of a tile to be multiples of 16.
    return tuple(min(TILE, n + -n % 16) for n in shape[-2:])


@contextmanager
def _open_tiff(
    path: str, shape: tuple[int, ...], k: int | None, like: Picture | None, mask_page: _MaskPage | None = None
) -> Iterator[Sink]:
    import tifffile

    tags: Any = {"photometric": "minisblack"} if k is None else label_tags(k)
    tags |= {"shape": shape[-2:], "dtype": "uint8", "compression": "zlib", "metadata": None}
    pages = tags_of_pages(like, math.prod(shape[:-2]))
    # ImageJ itself cannot open tiles, so a stack that is meant for it has strips, unless its planes are huge.
    in_strips = len(shape) > 2 and "description" in pages[0] and math.prod(shape[-2:]) <= LARGE_PLANE
    tile = _tile_of(shape)
    tags |= {"rowsperstrip": _STRIP_ROWS} if in_strips else {"tile": tile}
    deflate = deflate_mask if k is None else _deflate
    sizes: list[int] = []
    tags_of_page = iter(pages)

    def sink(top: int, rows: np.ndarray) -> None:
        sizes.extend(map(spool.write, _strips(rows, deflate) if in_strips else _tiles(rows, tile, deflate)))
        if top + len(rows) == shape[-2]:
            own = next(tags_of_page)
            if mask_page and mask_page.is_needed:
                # No pixel has this value. Tools that warp or merge the map fill its gaps with it.
                no_data = (_GDAL_NODATA, "s", 0, str(_MASK_NO_DATA if k is None else 255), False)
                own = own | {"extratags": [*own["extratags"], no_data]}
            file.write(_read_back(spool, sizes), **tags, **own)
            if mask_page and mask_page.is_needed:
                mask_page.write(file)
            spool.seek(0)
            sizes.clear()

    # tifffile wants an iterator over all tiles of a page, but the caller pushes rows, often to several files
    # at once. So the compressed tiles wait in a temporary spool file until their page is complete.
    with (
        tifffile.TiffWriter(path, bigtiff=math.prod(shape) > 2**31) as file,
        tempfile.SpooledTemporaryFile(1 << 24, dir=os.path.dirname(path)) as spool,
    ):
        yield sink


def _deflate(values: np.ndarray) -> Any:
    return imagecodecs.deflate_encode(values, 1)  # type: ignore[arg-type]


def _tiles(rows: np.ndarray, tile: tuple[int, ...], deflate: Callable[[np.ndarray], bytes]) -> list[Any]:
    """Compress one row of tiles on several threads. Tiles at the edges are padded with zeros."""
    tiles: list[Any] = [None] * -(-rows.shape[1] // tile[1])

    def compress(i: int) -> None:
        part = rows[:, i * tile[1] : (i + 1) * tile[1]]
        padding = [(0, whole - side) for whole, side in zip(tile, part.shape, strict=True)]
        tiles[i] = deflate(np.ascontiguousarray(part) if part.shape == tile else np.pad(part, padding))

    threads.for_each(compress, range(len(tiles)))
    return tiles


def _strips(rows: np.ndarray, deflate: Callable[[np.ndarray], bytes]) -> list[Any]:
    """Compress one band as strips, on several threads."""
    strips: list[Any] = np.split(rows, range(_STRIP_ROWS, len(rows), _STRIP_ROWS))

    def compress(i: int) -> None:
        strips[i] = deflate(strips[i])

    threads.for_each(compress, range(len(strips)))
    return strips


def _read_back(spool: IO[bytes], sizes: list[int]) -> Iterator[bytes]:
    """The compressed tiles in `spool`, whose lengths in bytes are `sizes`."""
    spool.seek(0)
    for size in sizes:
        yield spool.read(size)
