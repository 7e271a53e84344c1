"""`read`: open a file, identify its format, and pass it to that format's module."""

import logging
import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from typing import Any, cast

import numpy as np

from ..addresses import as_local, is_address
from ..picture import Picture
from . import sidecars, world_files
from .contents import Contents, Data, is_data
from .demand import is_on_demand
from .errors import ReadError, as_read_error
from .formats import CAMERA_RAW, FORMATS, ND2, SNIFF_BYTES, UNSUPPORTED_SUFFIXES, identify
from .open_file import MAX_PIXELS, Lazy, OpenFile
from .zarr_folders import is_zarr

# These libraries log warnings about harmless oddities. Without a handler, Python prints those to stderr.
for _library in ("imagecodecs", "liffile", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


def read(
    path: str | os.PathLike[str] | Data | Iterable[str | os.PathLike[str]],
    *,
    max_pixels: int = MAX_PIXELS,
    lazy: Lazy = False,
    volume: bool = False,
) -> Picture:
    """Read an image file as a viewer shows it: upright, and higher where it is brighter.

    The format is told from the content. Samples keep their depth; pages, frames, Z and T make a stack.
    Pixels that GDAL's mask file, `path` + ".msk", marks with 0 are invalid. A world file or an `.aux.xml`
    beside the image makes it a map, if rasterio is installed.

    Parameters
    ----------
    path : a PNG, JPEG, TIFF, DICOM, NIfTI, CZI, ND2, LIF, Netpbm, BMP, GIF, WebP, JPEG 2000, JPEG XL, AVIF,
        HEIC, Photoshop, TGA, PCX, QOI, Sun raster or .npy file, a video, or a Zarr folder. In place of a
        path, it takes a file's bytes, or a binary file object, which is read from its position and left open.
        A file at an address, such as "s3://bucket/a.png", is fetched to a temporary folder.
    max_pixels : a file whose header declares more pixels, over all its frames, is refused before decoding.
    lazy : True leaves a TIFF, .npy, Zarr, NIfTI, CZI, ND2 or LIF picture in its file to be read on demand,
        and "auto" does so if it is large. Methods then read it a band of rows at a time, and their result has
        `bands()`. Use `files.parts` to split a stack for them. `max_pixels` then limits one row of tiles, and
        the file may have 10**12 pixels; but a `max_pixels` below the default still limits the whole file.
    volume : `path` may be a folder of numbered slices or of a DICOM series, or a list of such files. They
        are put in order and read as one stack, which `lazy` can leave in files of any format.

    Raises
    ------
    ReadError : (a ValueError) the file is empty, truncated, damaged, unsupported, too large or not an image.
    OSError : the system could not open or read it.
    """
    if is_data(path):
        return _read(cast("Data", path), max_pixels, indices=False, lazy=lazy)
    if is_address(path := as_local(path)):
        from .remote.copies import read_copy

        return read_copy(cast("str", path), lambda copy: read(copy, max_pixels=max_pixels, lazy=lazy))
    if volume:
        from .volumes import read_volume  # which reads each slice with this function

        return read_volume(cast("str | Iterable[str]", path), max_pixels, lazy)
    if isinstance(path, list | tuple):
        raise TypeError("path must be one file, got a list: add volume=True to read slices as one picture")
    path = cast("str | os.PathLike[str]", path)
    picture = world_files.placed(_read(path, max_pixels, indices=False, lazy=lazy), path)
    if mask := sidecars.mask_beside(path):
        return sidecars.apply_mask_file(
            picture, mask, lambda lazy: _read(mask, max_pixels, indices=True, lazy=lazy)
        )
    return picture


def read_indices(path: str | os.PathLike[str], *, max_pixels: int = MAX_PIXELS) -> np.ndarray:
    """The values that a mask or label file stores, upright: palette indices rather than colours.

    The shape is ([N,] H, W), with a last axis of channels only if the file holds true colours. Transparent
    pixels are 0.
    """
    picture = _read(path, max_pixels, indices=True)
    if picture.valid is not None:
        picture.pixels[~picture.valid] = 0
    return picture.pixels


def read_labels(path: str, max_pixels: int) -> Picture:
    """Like `read_indices`, as a picture with its `valid` and `no_data`. A large one is read on demand."""
    return world_files.placed(_read(path, max_pixels, indices=True, lazy="auto"), path)


def _read(path: Any, max_pixels: int, indices: bool, lazy: Lazy = False) -> Picture:
    if not max_pixels >= 1:
        raise ValueError(f"max_pixels must be at least 1, got {max_pixels}")
    if lazy not in (False, True, "auto"):
        raise ValueError(f"lazy must be False, True or 'auto', got {lazy!r}")
    if is_data(path):
        contents, picture = Contents(path, max_pixels, indices, lazy), None
        try:
            return (picture := _decode(contents))
        finally:
            contents.close(picture)
    try:
        file = open(os.fspath(path), "rb", buffering=0)  # noqa: SIM115
    except (IsADirectoryError, PermissionError):  # Windows raises the latter for a folder.
        if not is_zarr(path):
            raise
        with as_read_error("Zarr"):
            return _read_function("zarr")(OpenFile(path, None, max_pixels, indices, lazy))
    with file:
        source = OpenFile(path, file, max_pixels, indices, lazy)  # It must live until the file is closed.
        return _decode(source)


def read_with_content(path: str, size: int, max_pixels: int, lazy: Lazy) -> tuple[Picture, bytes | None]:
    """`read` for a file of about `size` bytes that has no mask file, which is fetched in one call.

    It also returns the bytes that it decoded, unless the file has grown or the picture is read on demand.
    """
    with open(path, "rb", buffering=0) as file:
        source = OpenFile(path, file, max_pixels, False, lazy, size)
        picture = _decode(source)
    if is_on_demand(picture):
        return picture, None
    source.release_streams()
    return picture, source.head if len(source.head) == source.size else None


def _decode(source: OpenFile) -> Picture:
    """Identify the file's format, and read it with that format's module."""
    kind = identify(source.head)
    if source.head and (kind is None or not kind.distinctive or kind.name == "TIFF"):
        name = source.name.lower()
        unsupported = next(
            (what for suffix, what in UNSUPPORTED_SUFFIXES.items() if name.endswith(suffix)), None
        )
        # Many camera raw files are valid TIFFs whose first page is only a preview, so for those the
        # extension overrules the content.
        if unsupported and (unsupported == CAMERA_RAW or kind is None or kind.name != "TIFF"):
            raise ReadError(f"{unsupported} files are not read: export it as TIFF or PNG")
    if kind is None:
        raise ReadError(_describe_unknown(source.head[:SNIFF_BYTES]))
    # An early ND2 file starts as JPEG 2000 does, and would pass for its first frame.
    if kind.module == "jpeg2000" and source.name.lower().endswith(ND2.suffixes):
        kind = ND2
    reader = _read_function(kind.module)
    with as_read_error(kind.name):
        return reader(source)


@cache
def _read_function(module: str) -> Callable[[OpenFile], Picture]:
    """The `read` of a module in `formats`, which is imported on first use to keep start-up short."""
    return import_module(f".formats.{module}", __package__).read


def _describe_unknown(head: bytes) -> str:
    """The error message for a file that starts with `head` and is in no known format."""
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
