"""The work of `gpuseg evaluate`."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from ..backends import threads
from ..methods.metrics import Overlap
from .errors import RunError, cause_of
from .inputs.discover import Source
from .inputs.pairing import Pair, find_masks, pair_up
from .inputs.truth import Marking, Reader, score
from .outputs.journal import Row
from .outputs.tables import path_cell, text_cell, write_csv

COLUMNS = ("mask", "truth", "status", "error", *Overlap._fields)


class Evaluation(NamedTuple):
    rows: list[Row]
    notes: list[str]


def read_marking(reader: Reader, source: Source, role: str) -> Marking:
    try:
        if source.error:
            raise ValueError(source.error)
        return reader.read(source.path)
    except Exception as error:
        raise ValueError(f"cannot read the {role}: {cause_of(error)}") from error


def counted(notes: Iterable[tuple[str, str]]) -> list[str]:
    """One line for each kind of (role, note)."""
    return [
        f"in {n:,} {role} file{'s' * (n > 1)}, {note}" for (role, note), n in Counter(notes).most_common()
    ]


def evaluate(
    masks: str, truth: str, *, ignore: Any, object_value: float | None, max_pixels: int
) -> Evaluation:
    """A row for every pair, and for every file that has no partner."""
    ours, theirs = find_masks(masks), find_masks(truth)
    pairs = pair_up(ours, theirs)
    # One file against a folder asks about that file alone.
    if not ours.folders:
        pairs = [pair for pair in pairs if pair.source]
    elif not theirs.folders:
        pairs = [pair for pair in pairs if pair.truth]
    plain = Reader(max_pixels=max_pixels)
    reader = Reader(
        [each.path for each in theirs.sources if not each.error], ignore, object_value, max_pixels
    )
    rows: list[Row] = [{} for _ in pairs]
    notes: list[tuple[str, str]] = []

    def scored(pair: Pair) -> Row:
        if not (pair.source and pair.truth):
            raise ValueError(pair.error)
        mask, true = read_marking(plain, pair.source, "mask"), read_marking(reader, pair.truth, "truth")
        scores = score(mask.inside, true)
        notes.extend([("truth", note) for note in true.notes])
        notes.extend([("mask", note.partition(";")[0]) for note in mask.notes])  # the options are for truth
        return scores

    def fill(i: int) -> None:
        source, true, _ = pairs[i]
        rows[i] = {"mask": source.path if source else "", "truth": true.path if true else ""}
        try:
            rows[i] |= {"status": "ok", "error": "", **scored(pairs[i])}
        except (ValueError, MemoryError) as error:
            rows[i] |= {"status": "failed", "error": cause_of(error)}

    try:
        threads.count()  # checks GPUSEG_THREADS
    except ValueError as error:
        raise RunError(str(error)) from error
    threads.spread(fill, range(len(pairs)))
    return Evaluation(rows, counted(sorted(notes)) + inversion_hint(rows))


def inversion_hint(rows: list[Row]) -> list[str]:
    """Truth of documents often has its ink in black. That is for the user to say, but it shows."""
    rows = [row for row in rows if "dice" in row]
    wrong = sum(row["false_positives"] + row["false_negatives"] for row in rows)
    right = sum(row["true_positives"] + row["true_negatives"] for row in rows)
    hint = "masks and truth are nearly opposite; if the truth's object is black, add --object 0"
    return [hint] if wrong > 4 * right else []


def check_table(path: Path, overwrite: bool) -> None:
    """Refuse to replace anything but an earlier table of this command."""
    if path.suffix.lower() != ".csv":
        raise RunError(f"--csv takes a name that ends in .csv, got {path}")
    if os.path.lexists(path) and not overwrite:
        header = ",".join(COLUMNS).encode() + b"\r\n"
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                if file.read(len(header)) == header:
                    return
        raise RunError(
            f"{path} exists and is no table of gpuseg evaluate; choose another, or add --overwrite"
        )


def write_table(path: Path, rows: list[Row]) -> None:
    def cells(row: Row) -> Row:
        paths = {name: row[name] and path_cell(row[name]) for name in ("mask", "truth")}
        return row | paths | {"error": text_cell(row["error"])}

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_csv(path, COLUMNS, map(cells, rows))
    except OSError as error:
        raise RunError(f"cannot write to {path}: {error.strerror}") from error
