"""The work of `gpuseg evaluate`."""

import csv
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

from ..backends import threads
from ..metrics import Overlap
from .errors import RunError, as_run_error, cause_of, writing_to
from .inputs.pairing import Pair, discover_masks, pair_up
from .inputs.truth import MaskReader, read_binary_mask
from .outputs.journal import Row
from .outputs.ownership import set_aside
from .outputs.tables import safe_for_spreadsheet, write_csv
from .scoring import count_notes, inversion_hint, score_mask

COLUMNS = ("mask", "truth", "status", "error", *Overlap._fields)


class Evaluation(NamedTuple):
    rows: list[Row]
    notes: list[str]


def evaluate(
    masks: str, truth: str, *, ignore: Any, object_value: float | None, max_pixels: int
) -> Evaluation:
    """A row for every pair, and for every file that has no partner."""
    ours, theirs = discover_masks(masks), discover_masks(truth)
    pairs = pair_up(ours, theirs)
    # One file against a folder asks about that file alone.
    if not ours.folders:
        pairs = [pair for pair in pairs if pair.source]
    elif not theirs.folders:
        pairs = [pair for pair in pairs if pair.truth]
    plain = MaskReader(max_pixels=max_pixels)
    reader = MaskReader(
        [each.path for each in theirs.sources if not each.error], ignore, object_value, max_pixels
    )
    rows: list[Row] = [{} for _ in pairs]
    notes: list[tuple[str, str]] = []

    def scored(pair: Pair) -> Row:
        if not (pair.source and pair.truth):
            raise ValueError(pair.error)
        mask, true = (
            read_binary_mask(plain, pair.source, "mask"),
            read_binary_mask(reader, pair.truth, "truth"),
        )
        scores = score_mask(mask.inside, true)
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

    with as_run_error(ValueError):
        threads.count()  # checks GPUSEG_THREADS
    threads.for_each(fill, range(len(pairs)))
    return Evaluation(rows, count_notes(sorted(notes)) + inversion_hint(rows))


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


def write_table(path: Path, rows: list[Row]) -> Path | None:
    """Returns where the file that was there went, unless it held nothing but scores."""
    cells, moved = [safe_for_spreadsheet(row, "mask", "truth") for row in rows], None
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path) and not os.path.isdir(path) and not _is_plain_table(path, cells):
            moved = set_aside(path.parent, path.name)
        write_csv(path, COLUMNS, cells)
    return moved


def _is_plain_table(path: Path, new: list[Row]) -> bool:
    """Whether every row is a pair of files with the scores of its counts, or is in the new table too."""
    again = {tuple("" if row.get(name) is None else str(row[name]) for name in COLUMNS) for row in new}

    def is_plain(cells: list[str]) -> bool:
        if tuple(cells) in again:
            return True
        row = dict(zip(COLUMNS, cells, strict=True))
        hit, extra, missed, _ = (int(row[name]) for name in COLUMNS[-4:])
        ratios = {
            "dice": (2 * hit, 2 * hit + extra + missed),
            "jaccard": (hit, hit + extra + missed),
            "precision": (hit, hit + extra),
            "recall": (hit, hit + missed),
        }
        return (
            (row["status"], row["error"]) == ("ok", "")
            and all(os.path.lexists(row[name]) for name in ("mask", "truth"))
            and all(
                math.isclose(float(row[name]), part / whole if whole else not extra + missed)
                for name, (part, whole) in ratios.items()
            )
        )

    if path.is_symlink() or not path.is_file():
        return False
    try:
        with open(path, newline="", encoding="utf-8", errors="surrogateescape") as stream:
            reader = csv.reader(stream)
            return next(reader, None) == list(COLUMNS) and all(map(is_plain, reader))
    except (OSError, ValueError, csv.Error):
        return False
