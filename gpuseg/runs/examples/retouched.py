"""Find the outputs of a run that the user has retouched. The run's folder is neither changed nor locked."""

import os
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ... import files
from ..errors import RunError, cause_of
from ..inputs.discover import InputFile, Inputs, discover
from ..outputs import checksums
from ..outputs.journal import Entry, Journal
from ..outputs.layout import JOURNAL, MANIFEST, STATE, manifest_error, read_manifest
from ..outputs.ownership import OverwriteGuard

FOLDERS = ("masks", "labels")


class RunFolder(NamedTuple):
    out: Path
    manifest: dict[str, Any]
    places: tuple[Path, ...]  # the folders to search: `masks/`, `labels/` or both, or one inside them


class Retouched(NamedTuple):
    out: Path
    folder: str  # one of `FOLDERS`
    found: Inputs
    entries: dict[str, Entry]  # by the key of a file; none for one that the user has added
    by_size: bool  # whether some outputs have no checksum, so that only a changed size showed an edit


def run_folder(path: str) -> RunFolder | None:
    """The run whose OUT is at `path`, or whose masks or labels are. None for any other place."""
    if not os.path.isdir(path):
        return None
    # A run's masks may be a link to another disk, and `path` may be a link to them.
    for place in (Path(os.path.normpath(path)), Path(os.path.realpath(path))):
        for out in (place, *(each.parent for each in (place, *place.parents) if each.name in FOLDERS)):
            if fault := manifest_error(out):
                raise RunError(f"{out / MANIFEST} cannot be used ({fault}); {_advice(out)}")
            if manifest := read_manifest(out):
                places = [out / name for name in FOLDERS] if out == place else [place]
                return RunFolder(out, manifest, tuple(filter(os.path.isdir, places)))
    return None


def find_retouched(run: RunFolder) -> Retouched:
    # The files are listed before the journal is read, so that it knows all that a run under way has written.
    searches = {place.relative_to(run.out).parts[0]: _search(place) for place in run.places}
    present = {source.key: source for found in searches.values() if found for source in found.sources}
    roots = {folder: os.path.join(os.path.realpath(run.out / folder), "") for folder in searches}
    receipts = defaultdict(set)
    for receipt in OverwriteGuard(run.out).receipts("outputs"):
        receipts[receipt.name].add(receipt.checksum)
    entries: dict[str, Entry] = {}
    unedited, is_complete, by_size = set(), False, False
    for number, entry in enumerate(_entries(run.out)):
        is_complete = (is_complete or not number) and entry.status != "damaged"
        for name, size in entry.files.items():
            folder, *parts = name.split("/")
            if folder in roots and (source := present.get(os.path.join(roots[folder], *parts))):
                own = receipts.get(name, set()) | {entry.checksums.get(name, "")} - {""}
                by_size = by_size or bool(size and not own)
                if _is_edited(source, own, size):
                    entries[source.key] = entry
                else:
                    unedited.add(source.key)

    def is_users(source: InputFile) -> bool:
        """A file that the journal does not list was saved under a new name, unless its entry is lost."""
        is_added = is_complete and source.key not in unedited and files.stem(source.key) != source.key
        return source.key in entries or (is_added and source.key.startswith(tuple(roots.values())))

    retouched = {
        folder: replace(found, sources=sources, root=roots[folder])
        for folder, found in searches.items()
        if found and (sources := list(filter(is_users, found.sources)))
    }
    if not retouched:
        raise RunError(
            f"no mask in {run.out} has been retouched; correct a few in an editor, or {_advice(run.out)}"
        )
    if len(retouched) > 1:
        raise RunError(
            f"masks and labels were retouched; give {run.out / 'masks'} or {run.out / 'labels'} to choose"
        )
    [(folder, found)] = retouched.items()
    return Retouched(run.out, folder, found, entries, by_size)


def _advice(out: Path) -> str:
    return f"to learn from masks as they are, copy all or some of {out / 'masks'} to a folder of their own"


def _search(place: Path) -> Inputs | None:
    try:
        return discover([str(place)])
    except RunError:  # It is empty.
        return None


def _is_edited(source: InputFile, own_checksums: set[str], recorded_size: int) -> bool:
    """Release 0.1.0 recorded no checksums, but an edit almost always changes the size of a PNG."""
    try:
        if own_checksums:
            return checksums.of_file(source.path) not in own_checksums
        return recorded_size not in (0, files.size_of(source.path))
    except OSError as error:
        raise RunError(f"cannot tell whether {source.path} was retouched: {cause_of(error)}") from error


def _entries(out: Path) -> Iterator[Entry]:
    """They are read from a copy of the journal, since SQLite locks and writes to a file that it opens."""
    try:
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copyfile(out / STATE / JOURNAL, copy := Path(scratch, JOURNAL))
            if (log := out / STATE / f"{JOURNAL}-wal").exists():
                shutil.copyfile(log, Path(scratch, log.name))
            with closing(Journal(copy)) as journal:
                yield from journal.checked()
    except (OSError, sqlite3.Error) as error:
        raise RunError(
            f"cannot tell which masks were retouched, since the journal in {out / STATE} cannot be read "
            f"({getattr(error, 'strerror', None) or error}); {_advice(out)}"
        ) from error
