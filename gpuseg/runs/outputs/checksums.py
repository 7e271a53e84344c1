"""Checksums of inputs and outputs. Unlike sizes and time stamps, they distinguish an edit from a copy."""

import os
from functools import lru_cache

import xxhash

from ...addresses import is_address
from ...backends import threads
from ...files import world_files
from ...files.sidecars import mask_beside
from ...files.slices import Slices
from ..areas.vector_files import files_of
from ..inputs.discover import Roi, stamp_of, stamp_of_slices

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


def of_input(path: str, roi: Roi | None, slices: Slices | None = None) -> str:
    """One checksum for all the files that an input's outputs depend on: itself, its sidecars and its roi."""
    if slices:
        return _of_slices(slices) + (_of_roi(roi) if roi else "")
    if is_address(path):
        from ...files.remote.copies import local_copy

        with local_copy(path) as copy:
            return of_input(copy, roi)
    sidecar = mask_beside(path)
    checksum = of_file(path) + (of_file(sidecar) if sidecar else "")
    if (place := world_files.contents(path)) and world_files.can_be_read():
        checksum += of_bytes(b"".join(place.values()))
    return checksum + (_of_roi(roi) if roi else "")


def _of_slices(slices: Slices) -> str:
    """It covers their contents, their order and their axes, but not their names."""
    found: dict[str, str] = {}
    threads.for_each(lambda path: found.update({path: of_input(path, None)}), slices.paths)
    return of_bytes(repr((slices.depth, slices.channels, *map(found.get, slices.paths))).encode())


def of_input_as_read(path: str, roi: Roi | None, stamp: bytes, slices: Slices | None = None) -> str:
    """The checksum of an input that has just been decoded. `stamp` is from the search for inputs.

    If the file has changed since that search, it is unknown which content was decoded.
    """
    try:
        checksum = of_input(path, roi, slices)
    except OSError:
        return _UNKNOWN
    return checksum if stamp.startswith(stamp_of_slices(slices) if slices else stamp_of(path)) else _UNKNOWN


@lru_cache(1)
def _of_roi(roi: Roi) -> str:
    """Cached, because one roi file often serves all inputs."""
    return _of_slices(roi.slices) if roi.slices else "".join(map(of_file, files_of(roi.path)))
