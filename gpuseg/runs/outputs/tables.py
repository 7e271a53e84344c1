"""Write results.csv, and a job's other tables, from the journal."""

import csv
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ... import files
from ..jobs.job import Job
from .journal import Entry, Journal, Row
from .layout import RESULTS

_COLUMNS = ("input", "status", "error", "mask", "width", "height", "planes", "foreground_share")


def listed(journal: Journal) -> Iterator[Entry]:
    """The entries that have a row."""
    return (entry for entry in journal if entry.status in ("ok", "failed"))


def write_tables(journal: Journal, job: Job) -> None:
    rows = (
        {"input": path_cell(e.path), "status": e.status, "error": text_cell(e.error), **e.row}
        for e in listed(journal)
    )
    write_csv(job.out / RESULTS, (*_COLUMNS, *job.columns), rows)
    for name, columns in job.tables.items():
        rows = (
            {"input": path_cell(e.path), **row} for e in listed(journal) for row in e.tables.get(name, ())
        )
        write_csv(job.out / name, ("input", *columns), rows)


def write_csv(path: Path, columns: tuple[str, ...], rows: Iterable[Row]) -> None:
    # A name that is not UTF-8 keeps its bytes, or its row would lead to no file.
    with (
        files.atomic(path) as temporary,
        open(temporary, "w", newline="", encoding="utf-8", errors="surrogateescape") as stream,
    ):
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows(map(row.get, columns) for row in rows)


def path_cell(path: str) -> str:
    """A spreadsheet would run `=1+1.png` and round `0012`. After `./` they are text, and still paths."""
    return path if path[0].isalpha() or path[0] == "." or os.path.isabs(path) else f"./{path}"


def text_cell(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def as_text(row: Row, *paths: str) -> Row:
    """The row with its error, and its columns that hold `paths`, made safe for a spreadsheet."""
    return (
        row
        | {name: path_cell(row[name]) for name in paths if row.get(name)}
        | {"error": text_cell(row["error"])}
    )
