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
from functools import cache
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import xxhash

from ... import files
from ...addresses import as_local, is_address, name_below, shown
from ...files import world_files
from ...files.names import SIDECAR, VIDEO, VIDEO_SUFFIXES, is_sidecar, is_video, kind_passed_over
from ...files.sidecars import MASK_SUFFIXES, mask_beside
from ...files.slices import Slices
from ...files.zarr_folders import ZARR_METADATA_FILES, is_zarr, stat_all_files
from .. import annotations
from ..errors import RunError
from ..outputs.layout import MANIFEST, output_folders
from .lists import STANDARD_INPUT, is_list, read_list
from .patterns import EVERYTHING, Pattern, is_pattern, split_pattern, with_home

if TYPE_CHECKING:
    from ...files.remote.copies import Copies
    from ...files.remote.search import RemoteFile

_DOCUMENTS = (MANIFEST, ".csv", ".html", *annotations.DOCUMENTS.values())
_USED_SIDECARS = (*MASK_SUFFIXES, *world_files.SUFFIXES)
# A file's size, modification time and status-change time.
_STAMP = struct.Struct("qdd")
# Positions in `InputFile.facts`. The second file is a sidecar or the roi, if there is one.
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
        """The size, modification time and status-change time of the file, then of its sidecars and roi.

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
    filtered: tuple[str, ...] = ()  # those of `folders` in which only a pattern was sought
    copies: "Copies | None" = None  # of the inputs at addresses, whose keys and paths are those addresses
    left_out: frozenset[str] = frozenset()  # the addresses in `folders` that exist but were not sought

    def covers(self, key: str) -> bool:
        """Whether the search would have found this input, so that its absence means that it is gone."""
        if not key.startswith(self.folders) or key in self.left_out:
            return False
        may_be_left_out = key.startswith(self.filtered) or is_video(key)
        return not (may_be_left_out and os.path.lexists(place_of(key)))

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
        if is_address(key):
            return name_below(self.root, key)
        name = key.removeprefix(self.root).removesuffix(os.sep)
        if key in self.sole_volumes:
            name = os.path.dirname(name) or os.path.basename(place_of(key)) or name
        # An input on another drive, or a listed file that is missing, may lie outside the root.
        return (name.replace(":", "").replace(os.sep, "/") if os.name == "nt" else name).lstrip("/")


def place_of(key: str) -> str:
    """The path of the input that has this key. Of a volume, that is the folder of its slices."""
    return os.path.dirname(key[:-1]) if key.endswith(os.sep) else key


def discover(paths: Sequence[str], also: tuple[str, ...] = ()) -> Inputs:
    """Search files, folders, patterns and lists, for images and for files with the suffixes `also`.

    Each is listed once.
    """
    search = _Search(also)
    named = set(paths := [with_home(as_local(path)) for path in paths])
    for path in paths:
        if is_address(path):
            search.addresses[path] = True
        elif is_list(path):
            search.add_list(path, is_alone=len(paths) == 1)
        elif is_pattern(path):
            search.add_pattern(path)
        elif not os.path.lexists(path):
            raise RunError(f"{path}: no such file or folder")
        elif len(paths) > 1 and is_sidecar(path) and _describes_one_of(path, named):
            # The shell's expansion of `in/*` names sidecar files along with their images.
            search.skipped[os.path.abspath(path)] = kind_passed_over(path)
        else:
            search.add(path)
    remote_root = search.add_addresses() if search.addresses else ""
    found = search.found
    passed_over = search.passed_over()
    if not found:
        raise RunError("; ".join([str(no_images(paths)), *passed_over_notes(passed_over)]))
    root = "" if search.parents else remote_root
    with suppress(ValueError):
        root = os.path.join(os.path.commonpath(list(search.parents)), "")
    sources = [found[key] for key in sorted(found)]
    inputs = Inputs(sources, tuple(search.folders), root, passed_over, filtered=tuple(search.filtered))
    if search.remote:
        from ...files.remote.copies import Copies

        inputs.copies, inputs.left_out = Copies(search.remote), frozenset(search.left_out)
    return inputs


class _Search:
    """What has been found so far."""

    def __init__(self, also: tuple[str, ...]) -> None:
        self.also = also
        self.found: dict[str, InputFile] = {}
        self.skipped: dict[str, str | None] = {}  # the kind of each skipped file, by its key
        self.folders: list[str] = []
        self.filtered: list[str] = []
        self.parents: set[str] = set()  # the folders that the root must hold
        self.real_folder = cache(os.path.realpath)
        self.addresses: dict[str, bool] = {}  # whether each must exist, as one in a list need not
        self.remote: dict[str, RemoteFile] = {}
        self.left_out: set[str] = set()

    def passed_over(self) -> dict[str, int]:
        """How many files of each kind were skipped. A sidecar that may place an input on a map is used."""
        kinds = {key: kind for key, kind in self.skipped.items() if kind and key not in self.found}
        if SIDECAR in kinds.values() and world_files.can_be_read():
            used = []
            for source in self.found.values():
                # The key of a sidecar that was named, unlike that of an input, may lead through a link.
                for path in {source.key, os.path.abspath(source.path)}:
                    used += world_files.beside(path, kinds.__contains__)
            for key in used:
                kinds.pop(key, None)
        return dict(Counter(kinds.values()).most_common())

    def add_addresses(self) -> str:
        """Search all `addresses` at once, and return the folder that holds what they stand for."""
        from . import remote

        roots = set()
        for (text, must_exist), found in zip(
            self.addresses.items(), remote.search_all([*self.addresses]), strict=True
        ):
            if found.error and must_exist:
                raise RunError(f"{shown(text)}: {found.error}")
            if found.error:
                self.found.setdefault(
                    key := shown(text), InputFile(key, key, _STAMP.pack(0, 0, 0), found.error)
                )
                continue
            for key, file in found.files.items():
                self.found[key] = InputFile(key, key, _STAMP.pack(*remote.facts_of(file)))
            self.remote |= found.files
            self.skipped |= found.skipped
            self.left_out |= found.left_out
            self.folders += [found.root] * found.was_listed
            roots.add(found.root)
        return remote.common_root(roots)

    def add(self, path: str) -> None:
        """Add a file or a folder that exists."""
        if os.path.isdir(path):
            if not is_zarr(path):
                self.add_folder(path, EVERYTHING)
                return
            # Give "a.zarr/" or "." a final component to name the outputs by.
            path = os.path.abspath(path) if PurePath(path).name in ("", "..") else str(PurePath(path))
        self.parents.add(self.add_file(path))

    def add_file(self, path: str, error: str = "") -> str:
        """Returns the real path of its folder."""
        parent, name = os.path.split(path)
        real = self.real_folder(parent)
        if (key := os.path.join(real, name)) not in self.found:
            source = self.found[key] = source_at(path, key)
            source.error = error or source.error
        return real

    def add_folder(self, path: str, pattern: Pattern) -> int:
        """Add what matches in a folder, and return how many that are.

        Videos count if the pattern asks for them, or if there are no still images. A phone's clips would
        take far longer than all the photographs beside them.
        """
        real = self.real_folder(path)
        self.folders.append(os.path.join(real, ""))
        self.parents.add(real)
        sources = list(_walk(path, real, self.skipped, (*self.also, *VIDEO_SUFFIXES), pattern))
        has_stills = any(not (source.error or is_video(source.key)) for source in sources)
        skips_videos = has_stills and not pattern.names_suffix(VIDEO_SUFFIXES)
        for source in sources:
            if skips_videos and is_video(source.key):
                self.skipped[source.key] = kind_passed_over(source.key)
            else:
                self.found.setdefault(source.key, source)
        return len(sources)

    def add_pattern(self, text: str) -> None:
        folder, pattern = split_pattern(text)
        if not os.path.isdir(folder or os.curdir):
            raise RunError(f"no image matches {text}: there is no folder {folder}")
        if not self.add_folder(folder, pattern):
            raise RunError(f"no image matches {text}; case matters, and only **/ looks into subfolders")
        self.filtered.append(self.folders[-1])

    def add_list(self, text: str, is_alone: bool) -> None:
        """A missing file is an input that fails. It has no say in the root, so a typo renames no output."""
        try:
            paths = listed_inputs(text, self.skipped)
        except RunError as error:
            if is_alone or text == STANDARD_INPUT or not os.path.lexists(text):
                raise
            self.parents.add(self.add_file(text, str(error)))  # The shell's `in/*` names any notes too.
            return
        for path in paths:
            if is_address(path):
                self.addresses.setdefault(path, False)
            elif os.path.isfile(path):  # This is the usual case, and takes one system call less.
                self.parents.add(self.add_file(path))
            elif os.path.lexists(path):
                self.add(path)
            else:
                self.add_file(path)


def listed_inputs(text: str, skipped: dict[str, str | None]) -> list[str]:
    """The inputs that a list names. What `find` and `ls` print besides is left out, or added to `skipped`."""
    paths = read_list(text)
    parents = {os.path.normpath(each) for each in set(map(os.path.dirname, paths))}
    inputs = []
    for path in paths:
        if is_sidecar(path) or files.is_system_file(os.path.basename(path)):
            skipped[os.path.abspath(path)] = kind_passed_over(path)
        elif os.path.normpath(path) not in parents:  # Of a folder whose files are listed, only those count.
            inputs.append(path)
    return inputs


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
    hint = "; to segment videos among still images, name them, as in 'FOLDER/**/*.mp4'" * (VIDEO in kinds)
    return [f"files passed over: {', '.join(counts)}{hint}"] if counts else []


def no_images(paths: Sequence[str]) -> RunError:
    where = ", ".join(map(shown, paths[:3])) + (", ..." if len(paths) > 3 else "")
    return RunError(
        f"no images found in {where}; looked in every subfolder for {' '.join(sorted(files.SUFFIXES))} "
        "in any case, and for images with no extension"
    )


def _walk(
    root: str, real: str, skipped: dict[str, str | None], also: tuple[str, ...], pattern: Pattern
) -> Iterator[InputFile]:
    """Yield the inputs below `root`, whose real path is `real`. Other files that match go to `skipped`."""
    # Links go to the back of the queue, so that a folder that is also linked to is found under its real name.
    queue, seen = deque([(root, real, pattern)]), set()
    while queue:
        folder, key, pattern = queue.popleft()
        target = os.path.realpath(folder)
        if (target, pattern) in seen:
            continue
        seen.add((target, pattern))
        names: list[str] = []
        subfolders: list[str] = []
        try:
            with os.scandir(folder or os.curdir) as entries:
                for entry in entries:
                    # Unlike `entry.is_dir`, `os.path.isdir` does not raise for a link to itself.
                    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    (subfolders if is_folder else names).append(entry.name)
        except OSError as error:
            yield InputFile(folder, key, _STAMP.pack(0, 0, 0), f"cannot list this folder: {error.strerror}")
            continue
        if not ZARR_METADATA_FILES.isdisjoint(names):
            if pattern.is_matched:
                yield source_at(folder, key)
            continue
        outputs = output_folders(folder) if MANIFEST in names else ()
        # Most folders have no sidecars, which saves looking for them beside each input.
        make = source_at if any(name.lower().endswith(_USED_SIDECARS) for name in names) else _stat_input
        for name in names if pattern.is_matched else (n for n in names if pattern.after(n).is_matched):
            path = os.path.join(folder, name)
            its_key = path if folder == key else os.path.join(key, name)
            if files.is_candidate(path) or (name.lower().endswith(also) and not files.is_system_file(name)):
                yield make(path, its_key)
            elif not (outputs and name.endswith(_DOCUMENTS)):  # not a run's own files
                skipped[its_key] = kind_passed_over(path)
        for name in sorted(subfolders):
            if name.startswith(".") or files.is_system_file(name) or name in outputs:
                continue
            if not (below := pattern.after(name)).ways:
                continue
            child = os.path.join(folder, name), os.path.join(key, name), below
            if not os.path.islink(child[0]):
                queue.appendleft(child)
            # A link to one of the folder's own ancestors is not followed.
            elif not PurePath(target).is_relative_to(os.path.realpath(child[0])):
                queue.append(child)


def source_at(path: str, key: str | None = None) -> InputFile:
    """The input at `path`. Its stamp also covers the sidecars that mask it or place it on a map."""
    source = _stat_input(path, key or path)
    if mask := mask_beside(path):
        source.stamp += _stat_input(mask, mask).stamp
    for sidecar in world_files.beside(path):
        if world_files.can_be_read():
            source.stamp += _stat_input(sidecar, sidecar).stamp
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


def size_in_single(stamp: bytes) -> int | None:
    """The size in the stamp of one file; None for a stamp that covers several."""
    return _STAMP.unpack(stamp)[SIZE] if len(stamp) == _STAMP.size else None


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
