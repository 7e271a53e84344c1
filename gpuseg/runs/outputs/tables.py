"""Write results.csv, and a job's other tables, from the journal."""

import csv
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TextIO

from ... import files
from .. import annotations
from ..jobs.job import Job
from . import packing
from .journal import Entry, Journal, Row
from .layout import RESULTS

_COLUMNS = ("input", "status", "error", "mask", "width", "height", "planes", "foreground_share")
# These come after the job's own columns, so that the columns of release 0.1.0 keep their positions.
_LAST_COLUMNS = ("valid_pixels", "exif_orientation")


def listed(journal: Journal) -> Iterator[Entry]:
    """The entries that have a row in results.csv."""
    return (entry for entry in journal if entry.status in ("ok", "failed"))


def write_tables(journal: Journal, job: Job) -> None:
    rows = (
        {"input": path_cell(e.path), "status": e.status, "error": text_cell(e.error), **e.row}
        | {"foreground_share": known_share(e)}
        | {name: text_cell(e.row.get(name, "")) for name in job.pipeline.text_columns}
        for e in listed(journal)
    )
    write_csv(
        job.out / RESULTS,
        (
            *_COLUMNS,
            *job.pipeline.columns,
            *_LAST_COLUMNS,
            *job.pipeline.last_columns,
            *job.pipeline.text_columns,
        ),
        rows,
    )
    for name, usual_columns in job.tables.items():
        if name in annotations.DOCUMENTS.values():
            continue
        columns = _columns_in(journal, name, usual_columns)
        with _replacing(job.out / name) as stream:
            writer = csv.writer(stream)
            writer.writerow(("input", *columns))
            for entry in listed(journal):
                cell = path_cell(entry.path)
                start = packing.csv_line((cell, ""))
                for row in entry.tables.get(name, ()):
                    if packing.is_block(row):
                        lines = packing.lines_of(row, columns).replace("\n", f"\r\n{start}")
                        stream.writelines((start, lines, "\r\n"))
                    else:
                        cells = map(row.get, columns)
                        writer.writerow((cell, *(text_cell(c) if isinstance(c, str) else c for c in cells)))


def known_share(entry: Entry) -> float | None:
    """The foreground share of the valid pixels; None for a row of release 0.1.0 that is not yet upgraded."""
    return entry.row.get("foreground_share") if "valid_pixels" in entry.row else None


def write_csv(path: Path, columns: tuple[str, ...], rows: Iterable[Row]) -> None:
    with _replacing(path) as stream:
        writer = csv.writer(stream)
        writer.writerow(columns)
        writer.writerows(map(row.get, columns) for row in rows)


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    # A file name that is not UTF-8 is written as its original bytes, so that it still names the file.
    with (
        files.atomic(path) as temporary,
        open(temporary, "w", newline="", encoding="utf-8", errors="surrogateescape") as stream,
    ):
        yield stream


def _columns_in(journal: Journal, table: str, usual: tuple[str, ...]) -> tuple[str, ...]:
    """Those of the table's rows or blocks. They depend on the inputs' scale and channels."""
    firsts = (row for entry in listed(journal) for row in entry.tables.get(table, ())[:1])
    names = (packing.columns_of(row) if packing.is_block(row) else (*usual, *row) for row in firsts)
    return tuple(dict.fromkeys(chain.from_iterable(names))) or usual


def path_cell(path: str) -> str:
    """A path that a spreadsheet will treat as text.

    A spreadsheet would evaluate `=1+1.png` and turn `0012` into 12. With `./` in front they are still paths.
    """
    return path if path[0].isalpha() or path[0] == "." or os.path.isabs(path) else f"./{path}"


def text_cell(text: str) -> str:
    """Text that a spreadsheet will not evaluate as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def safe_for_spreadsheet(row: Row, *paths: str) -> Row:
    """The row with its error, and its columns that hold `paths`, made safe for a spreadsheet."""
    return (
        row
        | {name: path_cell(row[name]) for name in paths if row.get(name)}
        | {"error": text_cell(row["error"])}
    )
