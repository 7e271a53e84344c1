"""Find the input files of a run.

Each input has a key, which identifies it in the output folder's journal, and a stamp, whose change shows that
the file may have changed. A roi is a mask of the region of interest (`--roi`).
"""

import os
import stat
import struct
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple, TypeVar

import xxhash

from ... import files
from ...files.names import is_sidecar, kind_passed_over
from ...files.sidecars import MASK_SUFFIXES, mask_beside
from ...files.slices import Slices
from ...files.zarr_folders import ZARR_METADATA_FILES, is_zarr, stat_all_files
from ..errors import RunError
from ..outputs.layout import MANIFEST, output_folders

# A file's size, modification time and status-change time.
_STAMP = struct.Struct("qdd")
# Positions in `InputFile.facts`. The second file is the `.msk` or the roi, if there is one.
SIZE, MODIFIED = 0, 1
SECOND_FILE_SIZE_AND_MODIFIED = slice(3, 5)

T = TypeVar("T")


class Roi(NamedTuple):
    """The file of an input's region of interest. If it has none that can be used, `error` says why."""

    path: str
    stamp: bytes
    error: str
    slices: Slices | None = None  # if it has a file for each plane; `path` is then the first


@dataclass(slots=True)
class InputFile:
    """One input. A run keeps all its inputs in memory, so this class is kept small."""

    path: str  # as given on the command line, or as found below a folder that was given
    key: str  # the absolute path, so that it is the same from any working directory
    stamp: bytes  # `facts`, packed
    error: str = ""  # why it cannot be opened, if the search already showed that
    base: str = ""  # the name of its outputs: `a/b` for `masks/a/b.png`
    # The sizes, by name, of its outputs from an earlier run, which stay while the missing ones are added.
    kept: dict[str, int] | None = None
    roi: Roi | None = None
    # Whether its kept mask was made by an earlier release, so that a new fit would give a different one.
    inherited: bool = False
    predates_channels: bool = False
    # The files of a volume under `--volume`. Its key is then no path: it is their folder, their label and a
    # final separator.
    slices: Slices | None = None

    @property
    def first_file(self) -> str:
        """The absolute path of the input, or of its first slice."""
        return self.slices.paths[0] if self.slices else self.key

    @property
    def facts(self) -> list[float]:
        """The size, modification time and status-change time of the file, then of its `.msk` and roi.

        The status-change time reveals an edit that preserved the size and the modification time.
        """
        return [fact for each in _STAMP.iter_unpack(self.stamp) for fact in each]


@dataclass
class Inputs:
    """The result of a search."""

    sources: list[InputFile]  # sorted by key
    folders: tuple[str, ...]  # those searched, absolute and ending in a separator
    # The folder whose tree the outputs mirror, in the same form. It is empty for inputs on several drives.
    root: str
    passed_over: dict[str, int] = field(default_factory=dict)  # the skipped files, counted by kind
    sole_volumes: frozenset[str] = frozenset()  # the keys of those that share their folder with no other

    def root_after(self, earlier: str | None) -> str:
        """The root to use when an earlier run into the same folder had the root `earlier`.

        If these inputs lie below that root it is kept, so that a rerun on a subfolder gives the same names.
        """
        if earlier is None or (not earlier and os.name != "nt"):  # Only Windows has several drives.
            return self.root
        earlier = os.path.join(earlier, "")  # An edited run.json may lack the final separator.
        return earlier if self.root.startswith(earlier) else self.root

    def name(self, key: str) -> str:
        """The path of an input relative to `root`, with forward slashes. A sole volume has its folder's."""
        name = key.removeprefix(self.root).removesuffix(os.sep)
        if key in self.sole_volumes:
            name = os.path.dirname(name) or os.path.basename(place_of(key)) or name
        return name.replace(":", "").replace(os.sep, "/").lstrip("/") if os.name == "nt" else name


def place_of(key: str) -> str:
    """The path of the input that has this key. Of a volume, that is the folder of its slices."""
    return os.path.dirname(key[:-1]) if key.endswith(os.sep) else key


def discover(paths: Sequence[str], also: tuple[str, ...] = ()) -> Inputs:
    """Search files and folders, for images and for files with the suffixes `also`. Each is listed once."""
    found: dict[str, InputFile] = {}
    skipped: dict[str, str | None] = {}  # the kind of each skipped file, by its key
    folders, parents, named = [], [], set(paths)
    for path in paths:
        if not os.path.lexists(path):
            raise RunError(f"{path}: no such file or folder")
        if os.path.isdir(path) and not is_zarr(path):
            real = os.path.realpath(path)
            folders.append(os.path.join(real, ""))
            for source in _walk(path, real, skipped, also):
                found.setdefault(source.key, source)
        elif len(paths) > 1 and is_sidecar(path) and _describes_one_of(path, named):
            # The shell's expansion of `in/*` names sidecar files along with their images.
            skipped[os.path.abspath(path)] = kind_passed_over(path)
            continue
        else:
            if os.path.isdir(path):  # Give "a.zarr/" or "." a final component to name the outputs by.
                path = os.path.abspath(path) if PurePath(path).name in ("", "..") else str(PurePath(path))
            real = os.path.realpath(os.path.dirname(path))
            source = source_at(path, os.path.join(real, os.path.basename(path)))
            found.setdefault(source.key, source)
        parents.append(real)
    kinds = dict(Counter(kind for key, kind in skipped.items() if kind and key not in found).most_common())
    if not found:
        raise RunError("; ".join([str(no_images(paths)), *passed_over_notes(kinds)]))
    root = ""
    with suppress(ValueError):
        root = os.path.join(os.path.commonpath(parents), "")
    return Inputs([found[key] for key in sorted(found)], tuple(folders), root, kinds)


def _describes_one_of(sidecar: str, paths: set[str]) -> bool:
    """Whether a sidecar belongs to one of `paths`, as `a.tfw` and `a.tif.msk.ovr` belong to `a.tif`."""
    while (root := os.path.splitext(sidecar)[0]) != sidecar:
        suffixes = ("", *files.SUFFIXES, *map(str.upper, files.SUFFIXES))
        if any(root + suffix in paths for suffix in suffixes):
            return True
        sidecar = root
    return False


def passed_over_notes(kinds: dict[str, int], without_picture: int = 0) -> list[str]:
    """The summary's line that counts the skipped files, or an empty list if there are none."""
    counts = [f"{n:,} {kind}" for kind, n in (kinds | {"without a picture": without_picture}).items() if n]
    return [f"files passed over: {', '.join(counts)}"] if counts else []


def no_images(paths: Sequence[str]) -> RunError:
    where = ", ".join(paths[:3]) + (", ..." if len(paths) > 3 else "")
    return RunError(
        f"no images found in {where}; looked in every subfolder for {' '.join(sorted(files.SUFFIXES))} "
        "in any case, and for images with no extension"
    )


def _walk(root: str, real: str, skipped: dict[str, str | None], also: tuple[str, ...]) -> Iterator[InputFile]:
    """Yield the inputs below `root`, whose real path is `real`. Other files are added to `skipped`."""
    # Links go to the back of the queue, so that a folder that is also linked to is found under its real name.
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
                    # Unlike `entry.is_dir`, `os.path.isdir` does not raise for a link to itself.
                    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    (subfolders if is_folder else names).append(entry.name)
        except OSError as error:
            yield InputFile(folder, key, _STAMP.pack(0, 0, 0), f"cannot list this folder: {error.strerror}")
            continue
        if not ZARR_METADATA_FILES.isdisjoint(names):
            yield source_at(folder, key)
            continue
        outputs = output_folders(folder) if MANIFEST in names else ()
        # Most folders have no `.msk` files, which saves looking for one beside each input.
        make = source_at if any(name[-4:].lower() in MASK_SUFFIXES for name in names) else _stat_input
        for name in names:
            path = os.path.join(folder, name)
            its_key = path if folder == key else os.path.join(key, name)
            if files.is_candidate(path) or (name.lower().endswith(also) and not files.is_system_file(name)):
                yield make(path, its_key)
            elif not (outputs and name.endswith((MANIFEST, ".csv", ".html"))):  # not a run's own files
                skipped[its_key] = kind_passed_over(path)
        for name in sorted(subfolders):
            if name.startswith(".") or files.is_system_file(name) or name in outputs:
                continue
            child = os.path.join(folder, name), os.path.join(key, name)
            if not os.path.islink(child[0]):
                queue.appendleft(child)
            # A link to one of the folder's own ancestors is not followed.
            elif not PurePath(target).is_relative_to(os.path.realpath(child[0])):
                queue.append(child)


def source_at(path: str, key: str | None = None) -> InputFile:
    """The input at `path`. Its stamp also covers its `.msk` file, which says which pixels are valid."""
    source = _stat_input(path, key or path)
    if mask := mask_beside(path):
        source.stamp += _stat_input(mask, mask).stamp
    return source


def _stat_input(path: str, key: str) -> InputFile:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):  # In a Zarr folder, a change to any chunk changes the input.
            size, modified, changed = 0, 0.0, 0.0
            for each in stat_all_files(path):
                size += each.st_size
                modified, changed = max(modified, each.st_mtime), max(changed, each.st_ctime)
            return InputFile(path, key, _STAMP.pack(size, modified, changed))
    except OSError as error:
        return InputFile(path, key, _STAMP.pack(0, 0, 0), f"cannot open this file: {error.strerror}")
    # Opening a named pipe would block for ever.
    error_text = "" if stat.S_ISREG(status.st_mode) else "not a regular file"
    return InputFile(path, key, _STAMP.pack(status.st_size, status.st_mtime, status.st_ctime), error_text)


def stamp_of(path: str) -> bytes:
    return source_at(path).stamp


def stamp_of_slices(slices: Slices) -> bytes:
    """Their total size, their latest change, and as the third fact a digest of their names and stamps."""
    stamps = [stamp_of(path) for path in slices.paths]
    sizes, modified, _ = zip(*map(_STAMP.unpack_from, stamps), strict=True)
    digest = xxhash.xxh3_64_intdigest(b"".join([*map(os.fsencode, slices.paths), *stamps]))
    return _STAMP.pack(sum(sizes), max(modified), digest >> 11)  # A float holds 53 bits exactly.


def evenly_spaced(items: Sequence[T], n: int) -> list[T]:
    """At most n of the items, evenly spaced."""
    n = min(n, len(items))
    return [items[i * len(items) // n] for i in range(n)]
