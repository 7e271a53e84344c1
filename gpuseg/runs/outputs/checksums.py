"""Checksums of inputs and outputs. They tell an edit from a copy, which sizes and time stamps cannot."""

import os
from functools import lru_cache

import xxhash

from ...files.sidecars import mask_beside
from ..inputs.discover import Roi, stamp_of

_BLOCK = 1 << 18  # it stays in the processor's cache between reading and hashing
_READ = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_UNKNOWN = "?"  # no file has this checksum


def of_bytes(data: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(data)


def of_file(path: str | os.PathLike[str]) -> str:
    """Of a file, or of the names and contents of all files in a Zarr folder."""
    total = xxhash.xxh3_64()
    try:
        descriptor = os.open(path, _READ)  # for a small file, a file object would cost more than the reading
        try:
            while block := os.read(descriptor, _BLOCK):
                total.update(block)
        finally:
            os.close(descriptor)
    except (IsADirectoryError, PermissionError):  # the latter is what Windows says of a folder
        if not os.path.isdir(path):
            raise
        for name in sorted(os.listdir(path)):
            total.update(os.fsencode(f"{name}/{of_file(os.path.join(path, name))}"))
    return total.hexdigest()


def of_input(path: str, roi: Roi | None) -> str:
    """Of all the files that an input's outputs depend on."""
    sidecar = mask_beside(path)
    return of_file(path) + (of_file(sidecar) if sidecar else "") + (_of_roi(roi) if roi else "")


def of_input_as_read(path: str, roi: Roi | None, stamp: bytes) -> str:
    """Of an input that has just been read. If it has changed since it was found, what was read is unknown."""
    try:
        checksum = of_input(path, roi)
    except OSError:
        return _UNKNOWN
    return checksum if stamp.startswith(stamp_of(path)) else _UNKNOWN


@lru_cache(1)
def _of_roi(roi: Roi) -> str:
    return of_file(roi.path)
