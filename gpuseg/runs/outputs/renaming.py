"""Rename the outputs of a journal entry, in such a way that a kill at any moment loses none of them.

An entry's base is the name of its outputs, such as `a/b` for `masks/a/b.png`.
"""

import os

from msgspec.structs import replace

from ...files.names import split_suffix
from .journal import Entry, Journal
from .naming import fold
from .ownership import OverwriteGuard


def with_base(name: str, base: str) -> str:
    """An output's name with another base: `masks/a.png` with the base `b` is `masks/b.png`."""
    return f"{name.partition('/')[0]}/{base}{split_suffix(name)[1]}"


def rename_all(bases: dict[str, str], journal: Journal, guard: OverwriteGuard) -> None:
    """Rename several entries. `bases` holds the new base of each, by its key."""
    wanted = set(map(fold, bases.values()))
    for key in bases:
        entry = journal[key]
        # Another entry wants this name, perhaps in a swap, so move to a temporary name first.
        if fold(entry.base) in wanted:
            rename(entry, f"{entry.base.removesuffix('~moving')}~moving", journal, guard)
    for key, base in bases.items():
        rename(journal[key], base, journal, guard)


def is_half_renamed(entry: Entry) -> bool:
    """Whether a run was killed while it was renaming this entry's files."""
    return any(name != with_base(name, entry.base) for name in entry.files)


def rename(entry: Entry, base: str, journal: Journal, guard: OverwriteGuard) -> None:
    """Rename one entry's files. While they are being moved, the journal lists both the old and new names."""
    names = {old: with_base(old, base) for old in entry.files}
    moves = {old: new for old, new in names.items() if old != new and os.path.lexists(guard.out / old)}
    for old, new in names.items():
        if old in moves or new not in entry.files:
            guard.discard(new)
    renamed = replace(
        entry,
        base=base,
        files={names[name]: size for name, size in entry.files.items()},
        checksums={with_base(name, base): checksum for name, checksum in entry.checksums.items()},
        row=entry.row | {c: with_base(entry.row[c], base) for c in ("mask", "overlay") if entry.row.get(c)},
    )
    both = {"files": entry.files | renamed.files, "checksums": entry.checksums | renamed.checksums}
    journal.update([replace(renamed, **both)])
    for old, new in moves.items():
        (guard.out / new).parent.mkdir(parents=True, exist_ok=True)
        os.rename(guard.out / old, guard.out / new)
    journal.update([renamed])
