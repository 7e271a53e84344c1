"""Find the inputs of a run."""

import os
import stat
import struct
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from ... import files
from ...files.folders import ZARR_MARKS, is_zarr, statuses
from ...files.names import is_sidecar, kind_passed_over
from ...files.sidecars import MASK_SUFFIXES, mask_beside
from ..errors import RunError
from ..outputs.layout import MANIFEST, output_folders

_STAMP = struct.Struct("qdd")

T = TypeVar("T")


class Roi(NamedTuple):
    """The mask to which an input is confined, or why it has none."""

    path: str
    stamp: bytes
    error: str


@dataclass(slots=True)
class InputFile:
    """One input. A run holds all of them, so they are small."""

    path: str  # as the user reached it
    key: str  # absolute, so that it is the same from any working directory
    stamp: bytes  # size and times, packed
    error: str = ""  # why it cannot be opened, if the search already showed that
    base: str = ""  # the name of its outputs, without folder or suffix
    kept: dict[str, int] | None = None  # its outputs that stay while the missing ones are added
    roi: Roi | None = None
    inherited: bool = False  # whether its kept mask is one that a new fit would not give

    @property
    def facts(self) -> list[float]:
        """Size, modification time and status-change time. The last shows an edit that kept the others.

        Those of its `.msk` and of its roi follow.
        """
        return [fact for each in _STAMP.iter_unpack(self.stamp) for fact in each]


@dataclass
class Inputs:
    sources: list[InputFile]  # sorted by key
    folders: tuple[str, ...]  # those searched, absolute and ending in a separator
    root: str  # the folder that the outputs mirror, likewise; empty for inputs on several drives
    passed_over: dict[str, int] = field(default_factory=dict)  # how many files of each kind are no inputs

    def root_after(self, earlier: str | None) -> str:
        """A part of an earlier run's inputs keeps its place in that run's tree."""
        if earlier is None or (not earlier and os.name != "nt"):  # only Windows has several drives
            return self.root
        earlier = os.path.join(earlier, "")  # an edit of run.json may have lost the separator
        return earlier if self.root.startswith(earlier) else self.root

    def name(self, key: str) -> str:
        """The place of an input in the tree that the outputs mirror."""
        name = key.removeprefix(self.root)
        return name.replace(":", "").replace(os.sep, "/").lstrip("/") if os.name == "nt" else name


def discover(paths: Sequence[str]) -> Inputs:
    """Search files and folders. A file that several of `paths` lead to is listed once."""
    found: dict[str, InputFile] = {}
    passed: dict[str, str | None] = {}  # the kinds of the files that are no inputs, by their keys
    folders, parents, named = [], [], set(paths)
    for path in paths:
        if not os.path.lexists(path):
            raise RunError(f"{path}: no such file or folder")
        if os.path.isdir(path) and not is_zarr(path):
            real = os.path.realpath(path)
            folders.append(os.path.join(real, ""))
            for source in _walk(path, real, passed):
                found.setdefault(source.key, source)
        elif len(paths) > 1 and is_sidecar(path) and _describes_one_of(path, named):  # as after `in/*`
            passed[os.path.abspath(path)] = kind_passed_over(path)
            continue
        else:
            if os.path.isdir(path):  # "a.zarr/" and "." have no last name
                path = os.path.abspath(path) if PurePath(path).name in ("", "..") else str(PurePath(path))
            real = os.path.realpath(os.path.dirname(path))
            source = source_at(path, os.path.join(real, os.path.basename(path)))
            found.setdefault(source.key, source)
        parents.append(real)
    kinds = dict(Counter(kind for key, kind in passed.items() if kind and key not in found).most_common())
    if not found:
        raise RunError("; ".join([str(no_images(paths)), *passed_over_notes(kinds)]))
    root = ""
    with suppress(ValueError):
        root = os.path.join(os.path.commonpath(parents), "")
    return Inputs([found[key] for key in sorted(found)], tuple(folders), root, kinds)


def _describes_one_of(sidecar: str, paths: set[str]) -> bool:
    """`a.tfw`, `a.tif.msk` and `a.tif.msk.ovr` all describe `a.tif`."""
    while (root := os.path.splitext(sidecar)[0]) != sidecar:
        suffixes = ("", *files.SUFFIXES, *map(str.upper, files.SUFFIXES))
        if any(root + suffix in paths for suffix in suffixes):
            return True
        sidecar = root
    return False


def passed_over_notes(kinds: dict[str, int], without_picture: int = 0) -> list[str]:
    """A line that counts the files which are no inputs, if there are any."""
    counts = [f"{n:,} {kind}" for kind, n in (kinds | {"without a picture": without_picture}).items() if n]
    return [f"files passed over: {', '.join(counts)}"] if counts else []


def no_images(paths: Sequence[str]) -> RunError:
    where = ", ".join(paths[:3]) + (", ..." if len(paths) > 3 else "")
    return RunError(
        f"no images found in {where}; looked in every subfolder for {' '.join(sorted(files.SUFFIXES))} "
        "in any case, and for images with no extension"
    )


def _walk(root: str, real: str, passed: dict[str, str | None]) -> Iterator[InputFile]:
    # Links go to the back of the queue, so a folder that can be reached two ways keeps its own name.
    queue, seen = deque([(root, real)]), set()
    while queue:
        folder, key = queue.popleft()
        target = os.path.realpath(folder)
        if target in seen:
            continue
        seen.add(target)
        names: list[str] = []
        subfolders: list[str] = []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    # Unlike the entry's own test, `isdir` does not raise on a link that points at itself.
                    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    (subfolders if is_folder else names).append(entry.name)
        except OSError as error:
            yield InputFile(folder, key, _STAMP.pack(0, 0, 0), f"cannot list this folder: {error.strerror}")
            continue
        if not ZARR_MARKS.isdisjoint(names):
            yield source_at(folder, key)
            continue
        outputs = output_folders(folder) if MANIFEST in names else ()
        # Most folders have no mask files, and then no input needs a look for one.
        make = source_at if any(name[-4:].lower() in MASK_SUFFIXES for name in names) else _source
        for name in names:
            path = os.path.join(folder, name)
            its_key = path if folder == key else os.path.join(key, name)
            if files.is_candidate(path):
                yield make(path, its_key)
            elif not (outputs and name.endswith((MANIFEST, ".csv", ".html"))):  # a run's own files
                passed[its_key] = kind_passed_over(path)
        for name in sorted(subfolders):
            if name.startswith(".") or files.is_litter(name) or name in outputs:
                continue
            child = os.path.join(folder, name), os.path.join(key, name)
            if not os.path.islink(child[0]):
                queue.appendleft(child)
            elif not PurePath(target).is_relative_to(os.path.realpath(child[0])):  # not a loop
                queue.append(child)


def source_at(path: str, key: str | None = None) -> InputFile:
    """An input, whose stamp also covers the `.msk` that says which of its pixels are valid."""
    source = _source(path, key or path)
    if mask := mask_beside(path):
        source.stamp += _source(mask, mask).stamp
    return source


def _source(path: str, key: str) -> InputFile:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):  # Zarr: a change to any chunk is a change to the input
            size, modified, changed = 0, 0.0, 0.0
            for each in statuses(path):
                size += each.st_size
                modified, changed = max(modified, each.st_mtime), max(changed, each.st_ctime)
            return InputFile(path, key, _STAMP.pack(size, modified, changed))
    except OSError as error:
        return InputFile(path, key, _STAMP.pack(0, 0, 0), f"cannot open this file: {error.strerror}")
    # Opening a pipe would wait for ever.
    error_text = "" if stat.S_ISREG(status.st_mode) else "not a regular file"
    return InputFile(path, key, _STAMP.pack(status.st_size, status.st_mtime, status.st_ctime), error_text)


def stamp_of(path: str) -> bytes:
    return source_at(path).stamp


def evenly_spaced(items: list[T], n: int) -> list[T]:
    """At most n of the items, evenly spaced."""
    n = min(n, len(items))
    return [items[i * len(items) // n] for i in range(n)]
