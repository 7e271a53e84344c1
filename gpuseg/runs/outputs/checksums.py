"""Checksums of inputs and outputs. Unlike sizes and time stamps, they distinguish an edit from a copy."""

import os
from functools import lru_cache

import xxhash

from ...files.sidecars import mask_beside
from ..inputs.discover import Roi, stamp_of

# A block of this size stays in the processor's cache between reading and hashing.
_BLOCK_BYTES = 1 << 18
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)
# No file has this checksum, so an input that is recorded with it counts as changed.
_UNKNOWN = "?"


def of_bytes(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def of_file(path: str | os.PathLike[str]) -> str:
    """The checksum of a file, or of the names and contents of all files in a Zarr folder."""
    digest = xxhash.xxh3_64()
    try:
        # For a small file, making a Python file object would take longer than the reading.
        descriptor = os.open(path, _READ_FLAGS)
        try:
            while block := os.read(descriptor, _BLOCK_BYTES):
                digest.update(block)
        finally:
            os.close(descriptor)
    except (IsADirectoryError, PermissionError):  # Windows raises the latter for a folder.
        if not os.path.isdir(path):
            raise
        for name in sorted(os.listdir(path)):
            digest.update(os.fsencode(f"{name}/{of_file(os.path.join(path, name))}"))
    return digest.hexdigest()


def of_input(path: str, roi: Roi | None) -> str:
    """One checksum for all the files that an input's outputs depend on: itself, its `.msk` and its roi."""
    sidecar = mask_beside(path)
    return of_file(path) + (of_file(sidecar) if sidecar else "") + (_of_roi(roi) if roi else "")


def of_input_as_read(path: str, roi: Roi | None, stamp: bytes) -> str:
    """The checksum of an input that has just been decoded. `stamp` is from the search for inputs.

    If the file has changed since that search, it is unknown which content was decoded.
    """
    try:
        checksum = of_input(path, roi)
    except OSError:
        return _UNKNOWN
    return checksum if stamp.startswith(stamp_of(path)) else _UNKNOWN


@lru_cache(1)
def _of_roi(roi: Roi) -> str:
    """Cached, because one roi file often serves all inputs."""
    return of_file(roi.path)
