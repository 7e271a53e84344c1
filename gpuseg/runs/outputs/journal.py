"""What an output folder holds, input by input, in a form that survives a kill."""

import json
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

import msgspec

from . import packing

Row = dict[str, Any]

# A file in a subfolder of OUT, by a path that does not lead out of it.
_OUTPUT = re.compile(r"\w+(?:/(?!\.\./)[^/\0]+)+")


class _Figures(TypedDict):
    """The columns that the report relies on in every finished row."""

    mask: str
    width: int
    height: int
    planes: int
    foreground_share: float | None
    valid_pixels: NotRequired[int]  # rows of release 0.1.0 lack it


class _Verdict(TypedDict):
    """What the report relies on in a row that names a target."""

    found: str
    doubt: float
    worst: tuple[int, str | None, str | None]
    other: NotRequired[tuple[str | None, str, str]]


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    key: str
    path: str
    base: str
    facts: list[float]
    # "pending" from before its first file is written; then "ok" or "failed"; "gone" once its input is.
    # "damaged" stands for an entry that could not be read.
    status: Literal["pending", "ok", "failed", "gone", "damaged"] = "pending"
    error: str = ""
    # Paths relative to OUT with their sizes, or with 0 while they are only claimed.
    files: dict[str, int] = {}
    row: Row = {}
    tables: dict[str, list[Row]] = {}
    thumbnail: str = ""
    checksum: str = ""  # of its input
    checksums: dict[str, str] = {}  # of its files as gpuseg wrote them; no other file is ever deleted


_DECODER = msgspec.json.Decoder(Entry)


class Journal:
    """Entries in a SQLite file, so that none has to stay in memory."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        self._db.text_factory = bytes  # damaged text is then the fault of one entry
        try:
            # A write-ahead log commits without fsync, and in exclusive mode it works on network file systems.
            self._db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, entry TEXT) WITHOUT ROWID"
            )
            if [column[1] for column in self._db.execute("PRAGMA table_info(entries)")] != [b"key", b"entry"]:
                raise sqlite3.DatabaseError("its table has other columns")
        except BaseException:
            self._db.close()
            raise

    def __iter__(self) -> Iterator[Entry]:
        for key, text in self._db.execute("SELECT key, entry FROM entries ORDER BY key"):
            yield _decoded(key, text)

    def checked(self) -> Iterator[Entry]:
        """The entries, checked for more than their types. A run does this once, before it relies on any."""
        return (entry if _is_sound(entry) else _damaged(entry.key) for entry in self)

    def __getitem__(self, key: str) -> Entry:
        stored = self._db.execute(
            "SELECT key, entry FROM entries WHERE key = ?", (os.fsencode(key),)
        ).fetchone()
        entry = _decoded(*stored)
        return entry if _is_sound(entry) else _damaged(key)

    def update(self, put: Iterable[Entry] = (), drop: Iterable[str] = ()) -> None:
        """Drop some entries and store others, all or nothing."""
        with self._db:
            self._db.executemany("DELETE FROM entries WHERE key = ?", ((os.fsencode(key),) for key in drop))
            # Unlike msgspec's encoder, this one keeps NaN, and file names that are not UTF-8.
            rows = ((os.fsencode(entry.key), json.dumps(msgspec.structs.asdict(entry))) for entry in put)
            self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    def verify(self) -> None:
        """Raise, and close the file, if SQLite finds damage in it."""
        try:
            if self._db.execute("PRAGMA quick_check(1)").fetchone() != (b"ok",):
                raise sqlite3.DatabaseError("database disk image is malformed")
        except sqlite3.DatabaseError:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()


def _decoded(stored_key: bytes, text: bytes) -> Entry:
    key = os.fsdecode(stored_key)
    try:
        try:
            entry = _DECODER.decode(text)
        except msgspec.DecodeError:
            entry = msgspec.convert(json.loads(text), Entry)
    except (msgspec.MsgspecError, ValueError, TypeError):
        return _damaged(key)
    return entry if entry.key == key else _damaged(key)


def _is_sound(entry: Entry) -> bool:
    if entry.status == "ok":
        try:
            msgspec.convert(entry.row, _Figures)
            if entry.row.get("found") is not None:
                msgspec.convert(entry.row, _Verdict)
        except msgspec.ValidationError:
            return False
        # Without its count the row would pass for one of release 0.1.0, and its share would be rescaled.
        if "exif_orientation" in entry.row and "valid_pixels" not in entry.row:
            return False
    if not all(
        packing.is_whole(row) for rows in entry.tables.values() for row in rows if packing.is_block(row)
    ):
        return False
    return bool(entry.path and len(entry.facts) >= 3 and all(map(_OUTPUT.fullmatch, entry.files)))


def _damaged(key: str) -> Entry:
    return Entry(key, key, "", [], "damaged")
