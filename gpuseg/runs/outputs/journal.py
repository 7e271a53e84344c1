"""What an output folder holds, input by input, in a form that survives a kill."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Row = dict[str, Any]


@dataclass
class Entry:
    key: str
    path: str
    base: str
    facts: list[float]
    # "pending" from before its first file is written; then "ok" or "failed"; "gone" once its input is.
    status: str = "pending"
    error: str = ""
    # Paths relative to OUT with their sizes: the only files that gpuseg ever deletes.
    files: dict[str, int] = field(default_factory=dict)
    row: Row = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)
    thumbnail: str = ""


class Journal:
    """Entries in a SQLite file, so that none has to stay in memory."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path)
        # A write-ahead log commits without fsync, and in exclusive mode it works on network file systems.
        self._db.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, entry TEXT) WITHOUT ROWID"
        )

    def __iter__(self) -> Iterator[Entry]:
        for (text,) in self._db.execute("SELECT entry FROM entries ORDER BY key"):
            yield Entry(**json.loads(text))

    def __getitem__(self, key: str) -> Entry:
        (text,) = self._db.execute("SELECT entry FROM entries WHERE key = ?", (os.fsencode(key),)).fetchone()
        return Entry(**json.loads(text))

    def update(self, put: Iterable[Entry] = (), drop: Iterable[str] = ()) -> None:
        """Drop some entries and store others, all or nothing."""
        with self._db:
            self._db.executemany("DELETE FROM entries WHERE key = ?", ((os.fsencode(key),) for key in drop))
            rows = ((os.fsencode(entry.key), json.dumps(vars(entry))) for entry in put)
            self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", rows)

    def close(self) -> None:
        self._db.close()
