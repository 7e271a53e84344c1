"""A Zarr folder stands where other formats have a file: it is found and measured as one."""

import os
import stat
from collections.abc import Iterator

ZARR_MARKS = frozenset({"zarr.json", ".zarray", ".zgroup"})


def is_zarr(path: str | os.PathLike[str]) -> bool:
    return any(os.path.isfile(os.path.join(path, mark)) for mark in ZARR_MARKS)


def version_of(path: str) -> list[tuple[int, int]]:
    """Sizes and times that change when a file, or a Zarr array, is saved again."""
    marks = [os.path.join(path, mark) for mark in sorted(ZARR_MARKS)] if os.path.isdir(path) else [path]
    return [(each.st_size, each.st_mtime_ns) for each in map(os.stat, filter(os.path.exists, marks))]


def statuses(folder: str | os.PathLike[str]) -> Iterator[os.stat_result]:
    """Of every file below `folder`."""
    for parent, _, names in os.walk(folder):
        for name in names:
            yield os.stat(os.path.join(parent, name))


def size_of(path: str | os.PathLike[str]) -> int:
    """The bytes of a file, or of all files in a Zarr folder."""
    status = os.stat(path)
    return sum(each.st_size for each in statuses(path)) if stat.S_ISDIR(status.st_mode) else status.st_size
