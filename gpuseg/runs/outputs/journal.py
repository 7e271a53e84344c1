"""The journal: a SQLite file with an entry for each input of an output folder, OUT.

An entry records what was made from its input, so that a later run can skip that input or resume after a kill.
The tables and the report are written from the journal.
"""

import json
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

import msgspec

from . import packing

Row = dict[str, Any]  # A row of a table, by column name.
MEASURING = "measuring"  # Under this key, a row of results.csv has the `Pipeline.measuring` that made it.

# Matches a file in a subfolder of OUT. Names are checked so that a damaged entry cannot point outside OUT.
_OUTPUT_NAME = re.compile(r"\w+(?:/(?!\.\./)[^/\0]+)+")


class _RequiredColumns(TypedDict):
    """The columns that the report needs in the row of every finished input."""

    mask: str
    width: int
    height: int
    planes: int
    foreground_share: float | None
    valid_pixels: NotRequired[int]  # Rows of release 0.1.0 lack it.


class _TargetColumns(TypedDict):
    """The further columns that the report needs in a row that names a target."""

    found: str
    doubt: float
    # The most doubtful plane, its target, and the next best target if that is known.
    worst: tuple[int, str | None, str | None]
    # The next best target, a thumbnail of its mask, and for a stack a thumbnail of the most doubtful plane.
    other: NotRequired[tuple[str | None, str, str]]


class Entry(msgspec.Struct, forbid_unknown_fields=True):
    """The record of one input. It is stored as JSON under these field names, so they must not change."""

    key: str  # the absolute path of the input
    path: str  # as the user gave it
    base: str  # the name of its outputs: `a/b` for `masks/a/b.png`
    facts: list[float]  # the input's size and time stamps, as in `InputFile.facts`
    # An entry is "pending" from before its first file is written, and then "ok" or "failed". It is "gone"
    # once its input has been removed. "damaged" stands for a stored entry that could not be read.
    status: Literal["pending", "ok", "failed", "gone", "damaged"] = "pending"
    error: str = ""
    # The sizes of its outputs, by their paths relative to OUT. The size is 0 until a file has been written.
    files: dict[str, int] = {}
    row: Row = {}  # its row of results.csv
    tables: dict[str, list[Row]] = {}  # its rows of other tables, by their file names
    thumbnail: str = ""  # a JPEG in base 64, if the report shows this input
    checksum: str = ""  # of its input
    # The checksums of its outputs as gpuseg wrote them. A file that no longer matches is never deleted.
    checksums: dict[str, str] = {}


_ENCODER, _DECODER = msgspec.json.Encoder(), msgspec.json.Decoder(Entry)


class Journal:
    """The entries, by key. They stay on disk, so that memory does not grow with the number of inputs."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            path.touch()  # SQLite would deny the group the right to write, whatever the umask.
        self._db = sqlite3.connect(path)
        # Text is fetched as bytes, so that invalid UTF-8 spoils only one entry and not the whole query.
        self._db.text_factory = bytes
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

    def lacking(self, column: str) -> Iterator[Entry]:
        """The entries without this column. SQLite passes over the others faster than they are decoded."""
        query = "SELECT key, entry FROM entries WHERE NOT instr(entry, ?) ORDER BY key"
        return (_decoded(key, text) for key, text in self._db.execute(query, (f'"{column}":',)))

    def checked(self) -> Iterator[Entry]:
        """Like iterating, but also validate each entry's content. A run does this once, at its start."""
        return (entry if _is_valid(entry) else _damaged(entry.key) for entry in self)

    def __getitem__(self, key: str) -> Entry:
        stored = self._db.execute(
            "SELECT key, entry FROM entries WHERE key = ?", (os.fsencode(key),)
        ).fetchone()
        entry = _decoded(*stored)
        return entry if _is_valid(entry) else _damaged(key)

    def update(self, put: Iterable[Entry] = (), drop: Iterable[str] = ()) -> None:
        """Drop the entries with the keys `drop` and store those of `put`, in one transaction."""
        with self._db:
            self._db.executemany("DELETE FROM entries WHERE key = ?", ((os.fsencode(key),) for key in drop))
            rows = ((os.fsencode(entry.key), _encoded(entry)) for entry in put)
            self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    def save_copy(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as copy:
            copy.execute("PRAGMA synchronous = OFF")
            self._db.backup(copy)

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


def _encoded(entry: Entry) -> str:
    try:
        return _ENCODER.encode(entry).decode()
    except (UnicodeEncodeError, TypeError):  # `json` is slower, but takes file names that are not UTF-8.
        return json.dumps(msgspec.structs.asdict(entry))


def _decoded(stored_key: bytes, text: bytes) -> Entry:
    key = os.fsdecode(stored_key)
    try:
        try:
            entry = _DECODER.decode(text)
        except msgspec.DecodeError:
            # msgspec is faster, but cannot parse NaN, which 0.1.0 stored, or names that are not UTF-8.
            entry = msgspec.convert(json.loads(text), Entry)
    except (msgspec.MsgspecError, ValueError, TypeError):
        return _damaged(key)
    return entry if entry.key == key else _damaged(key)


def _is_valid(entry: Entry) -> bool:
    if entry.status == "ok":
        try:
            msgspec.convert(entry.row, _RequiredColumns)
            if entry.row.get("found") is not None:
                msgspec.convert(entry.row, _TargetColumns)
        except msgspec.ValidationError:
            return False
        # Only a damaged row has the first column without the second. It would be mistaken for a row of
        # release 0.1.0, and `old_rows` would wrongly rescale its foreground share.
        if "exif_orientation" in entry.row and "valid_pixels" not in entry.row:
            return False
    if not all(
        packing.is_valid_block(row) for rows in entry.tables.values() for row in rows if packing.is_block(row)
    ):
        return False
    return bool(entry.path and len(entry.facts) >= 3 and all(map(_OUTPUT_NAME.fullmatch, entry.files)))


def _damaged(key: str) -> Entry:
    return Entry(key, key, "", [], "damaged")
