"""Open a file, hand it to its format's module, and turn whatever goes wrong into a one-line cause."""

import logging
import os
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module

import numpy as np

from ..picture import Picture
from . import sidecars
from .folders import is_zarr
from .formats import CAMERA_RAW, FORMATS, SNIFF_BYTES, UNREAD, identify
from .source import MAX_PIXELS, Lazy, ReadError, Source, explained

# Without a handler, Python prints these libraries' remarks on harmless oddities to stderr.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def read(path: str | os.PathLike[str], *, max_pixels: int = MAX_PIXELS, lazy: Lazy = False) -> Picture:
    """Read an image file as a viewer shows it: upright, and higher where it is brighter.

    The format is told from the content. Samples keep their depth; pages, frames, Z and T make a stack.
    Pixels that GDAL's mask file, `path` + ".msk", marks with 0 are invalid.

    Parameters
    ----------
    path : a PNG, JPEG, TIFF, DICOM, Netpbm, BMP, GIF, WebP, JPEG 2000, JPEG XL, AVIF, HEIC, Photoshop,
        TGA, PCX, QOI, Sun raster or .npy file, or a Zarr folder.
    max_pixels : a file whose header claims more pixels, over all its frames, is refused undecoded.
    lazy : True leaves a TIFF, .npy or Zarr picture in its file, and "auto" does so once it is large. Methods
        then read it a band at a time, giving `bands()`; `files.parts` takes a stack apart for them.
        Unless `max_pixels` is lowered, it then limits a row of tiles, and the file may have 10**12 pixels.

    Raises
    ------
    ReadError : (a ValueError) the file is empty, truncated, damaged, unsupported, too large or not an image.
    OSError : the system could not open or read it.
    """
    picture = _read(path, max_pixels, indices=False, lazy=lazy)
    if mask := sidecars.mask_beside(path):
        return sidecars.masked(picture, mask, lambda lazy: _read(mask, max_pixels, indices=True, lazy=lazy))
    return picture


def read_indices(path: str | os.PathLike[str], *, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """The stored values of a mask or label file, upright: palette indices rather than colours.

    The shape is ([N,] H, W), and ends in channels only if the file holds true colours. Transparent is 0.
    """
    picture = _read(path, max_pixels, indices=True)
    if picture.valid is not None:
        picture.pixels[~picture.valid] = 0
    return picture.pixels


def _read(path: str | os.PathLike[str], max_pixels: int, indices: bool, lazy: Lazy = False) -> Picture:
    if not max_pixels >= 1:
        raise ValueError(f"max_pixels must be at least 1, got {max_pixels}")
    if lazy not in (False, True, "auto"):
        raise ValueError(f"lazy must be False, True or 'auto', got {lazy!r}")
    try:
        file = open(os.fspath(path), "rb", buffering=0)  # noqa: SIM115
    except (IsADirectoryError, PermissionError):  # the latter is what Windows says of a folder
        if not is_zarr(path):
            raise
        with explained("Zarr"):
            return _reader("zarr")(Source(path, None, max_pixels, indices, lazy))
    with file:
        source = Source(path, file, max_pixels, indices, lazy)
        kind = identify(source.head)
        if source.head and (kind is None or not kind.telling or kind.name == "TIFF"):
            name = os.fsdecode(path).lower()
            unread = next((what for suffix, what in UNREAD.items() if name.endswith(suffix)), None)
            # Many raw files are TIFFs whose first page is a preview.
            if unread and (unread == CAMERA_RAW or kind is None or kind.name != "TIFF"):
                raise ReadError(f"{unread} files are not read: export it as TIFF or PNG")
        if kind is None:
            raise ReadError(_what_it_is(source.head[:SNIFF_BYTES]))
        reader = _reader(kind.module)
        with explained(kind.name):
            return reader(source)


@cache
def _reader(module: str) -> Callable[[Source], Picture]:
    return import_module(f".formats.{module}", __package__).read


def _what_it_is(head: bytes) -> str:
    if not head:
        return "empty file (0 bytes)"
    if not head.strip(b"\0"):
        return "not an image: it starts with nothing but zeros, as an unfinished copy does"
    if re.search(rb"<(!doctype html|html|head|body)", head, re.IGNORECASE):
        return "not an image: it is an HTML page, perhaps the error page of a failed download"
    if head.startswith(b"version https://git-lfs"):
        return "not an image: it is a Git LFS pointer; fetch the image with `git lfs pull`"
    names = ", ".join(dict.fromkeys(each.name for each in FORMATS))
    return f"not an image in a known format ({names}): it starts with {head[:12]!r}"
