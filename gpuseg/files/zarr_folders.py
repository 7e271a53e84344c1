"""Recognise and measure a Zarr folder, which gpuseg treats like a single file."""

import os
import stat
from collections.abc import Iterator

ZARR_METADATA_FILES = frozenset({"zarr.json", ".zarray", ".zgroup"})


def is_zarr(path: str | os.PathLike[str]) -> bool:
    return any(os.path.isfile(os.path.join(path, name)) for name in ZARR_METADATA_FILES)


def change_stamp(path: str) -> list[tuple[int, int]]:
    """Sizes and modification times, which change when a file or a Zarr array is saved again.

    The list is empty if the path no longer exists.
    """
    paths = (
        [os.path.join(path, name) for name in sorted(ZARR_METADATA_FILES)] if os.path.isdir(path) else [path]
    )
    return [(each.st_size, each.st_mtime_ns) for each in map(os.stat, filter(os.path.exists, paths))]


def stat_all_files(folder: str | os.PathLike[str]) -> Iterator[os.stat_result]:
    """The `os.stat` of every file below `folder`."""
    for parent, _, names in os.walk(folder):
        for name in names:
            yield os.stat(os.path.join(parent, name))


def size_of(path: str | os.PathLike[str]) -> int:
    """The bytes of a file, or of all files in a Zarr folder."""
    status = os.stat(path)
    return (
        sum(each.st_size for each in stat_all_files(path)) if stat.S_ISDIR(status.st_mode) else status.st_size
    )
