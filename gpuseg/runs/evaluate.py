"""`gpuseg evaluate`: score masks against their ground truth, and write the scores as a table."""

import csv
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..backends import threads
from ..core.label_values import IgnoredValue
from ..files import PagesDiffer
from ..files.nifti_header import check_voxel_order, header_at
from ..files.pages import open_pages
from ..metrics import Overlap
from .errors import RunError, as_run_error, cause_of, writing_to
from .inputs.discover import InputFile
from .inputs.pairing import Pair, discover_masks, pair_up
from .inputs.truth import BinaryMask, MaskReader, read_binary_mask, size_text
from .outputs.journal import Row
from .outputs.ownership import set_aside
from .outputs.tables import safe_for_spreadsheet, write_csv
from .scoring import count_notes, inversion_hint, score_mask

COLUMNS = ("mask", "truth", "status", "error", *Overlap._fields)


class Evaluation(NamedTuple):
    rows: list[Row]
    notes: list[str]  # what was assumed in reading the files, for the summary


def evaluate(
    masks: str, truth: str, *, ignore: IgnoredValue, object_value: float | None, max_pixels: int
) -> Evaluation:
    """A row for every pair, and for every file that has no partner."""
    mask_files, truth_files = discover_masks(masks), discover_masks(truth)
    pairs = pair_up(mask_files, truth_files)
    # If one side is a single file and the other a folder, the folder's other files are not failures.
    if not mask_files.folders:
        pairs = [pair for pair in pairs if pair.source]
    elif not truth_files.folders:
        pairs = [pair for pair in pairs if pair.truth]
    mask_reader = MaskReader(max_pixels=max_pixels)
    reader = MaskReader(
        [each.path for each in truth_files.sources if not each.error], ignore, object_value, max_pixels
    )
    rows: list[Row] = [{} for _ in pairs]
    notes: list[tuple[str, str]] = []

    def score_pair(pair: Pair) -> Row:
        if not (pair.source and pair.truth):
            raise ValueError(pair.error)
        try:
            mask, true = (
                read_binary_mask(mask_reader, pair.source, "mask"),
                read_binary_mask(reader, pair.truth, "truth"),
            )
        except ValueError as error:
            if not isinstance(error.__cause__, PagesDiffer):
                raise
            mask, true = _joined_pages(mask_reader, pair.source, reader, pair.truth)
        check_voxel_order(header_at(pair.source.path), pair.truth.path, "truth")
        scores = score_mask(mask.inside, true)
        notes.extend([("truth", note) for note in true.notes])
        # The advice after the semicolon names options that apply only to the truth.
        notes.extend([("mask", note.partition(";")[0]) for note in mask.notes])
        return scores

    def fill_row(i: int) -> None:
        source, true, _ = pairs[i]
        rows[i] = {"mask": source.path if source else "", "truth": true.path if true else ""}
        try:
            rows[i] |= {"status": "ok", "error": "", **score_pair(pairs[i])}
        except (ValueError, MemoryError) as error:
            rows[i] |= {"status": "failed", "error": cause_of(error)}

    with as_run_error(ValueError):
        threads.count()  # This raises if GPUSEG_THREADS is invalid.
    threads.for_each(fill_row, range(len(pairs)))
    return Evaluation(rows, count_notes(sorted(notes)) + inversion_hint(rows))


def _joined_pages(
    mask_reader: MaskReader, mask: InputFile, truth_reader: MaskReader, truth: InputFile
) -> tuple[BinaryMask, BinaryMask]:
    """A pair of documents whose pages differ, each as one row of all its pixels."""
    limit, pairs = mask_reader.max_pixels, []
    with open_pages(mask.path, limit) as masks, open_pages(truth.path, limit) as truths:
        if not (masks and truths and len(masks) == len(truths)):
            counts = [len(each) if each else "no" for each in (masks, truths)]
            raise ValueError(f"sizes differ: {counts[0]} pages, but the truth has {counts[1]} pages")
        masks.check_total(limit, in_memory=True)
        for number in range(len(masks)):
            one = read_binary_mask(mask_reader, mask, "mask", (masks, number))
            true = read_binary_mask(truth_reader, truth, "truth", (truths, number))
            if one.inside.shape != true.inside.shape:
                sizes = size_text(one.inside.shape), size_text(true.inside.shape)
                raise ValueError(
                    f"sizes differ on page {number + 1}: {sizes[0]}, but the truth is {sizes[1]}"
                )
            pairs.append((one, true))

    def joined(pages: Sequence[BinaryMask]) -> BinaryMask:
        inside = np.concatenate([page.inside for page in pages], axis=None)[None]
        notes = tuple(dict.fromkeys(note for page in pages for note in page.notes))
        if all(page.scored is None for page in pages):
            return BinaryMask(inside, None, notes)
        scored = [np.ones_like(page.inside) if page.scored is None else page.scored for page in pages]
        return BinaryMask(inside, np.concatenate(scored, axis=None)[None], notes)

    return joined([one for one, _ in pairs]), joined([true for _, true in pairs])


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
            f"{path} exists and is not a table of gpuseg evaluate; choose another, or add --overwrite"
        )


def write_table(path: Path, rows: list[Row]) -> Path | None:
    """Write the table. A file at `path` that the user may have edited is first moved to `set-aside/`.

    Returns the new path of that file, or None if nothing was moved.
    """
    cells, moved = [safe_for_spreadsheet(row, "mask", "truth") for row in rows], None
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path) and not os.path.isdir(path) and not _is_unedited_table(path, cells):
            moved = set_aside(path.parent, path.name)
        write_csv(path, COLUMNS, cells)
    return moved


def _is_unedited_table(path: Path, new: list[Row]) -> bool:
    """Whether the table at `path` can be replaced without losing any work of the user's.

    This command records no checksums. So each old row must either be in the `new` table too, or name two
    existing files and have scores that agree with its pixel counts.
    """
    new_rows = {tuple("" if row.get(name) is None else str(row[name]) for name in COLUMNS) for row in new}

    def is_unedited(cells: list[str]) -> bool:
        if tuple(cells) in new_rows:
            return True
        row = dict(zip(COLUMNS, cells, strict=True))
        true_positives, false_positives, false_negatives, _ = (int(row[name]) for name in COLUMNS[-4:])
        ratios = {
            "dice": (2 * true_positives, 2 * true_positives + false_positives + false_negatives),
            "jaccard": (true_positives, true_positives + false_positives + false_negatives),
            "precision": (true_positives, true_positives + false_positives),
            "recall": (true_positives, true_positives + false_negatives),
        }
        return (
            (row["status"], row["error"]) == ("ok", "")
            and all(os.path.lexists(row[name]) for name in ("mask", "truth"))
            and all(
                math.isclose(
                    float(row[name]), part / whole if whole else not false_positives + false_negatives
                )
                for name, (part, whole) in ratios.items()
            )
        )

    if path.is_symlink() or not path.is_file():
        return False
    try:
        with open(path, newline="", encoding="utf-8", errors="surrogateescape") as stream:
            reader = csv.reader(stream)
            return next(reader, None) == list(COLUMNS) and all(map(is_unedited, reader))
    except (OSError, ValueError, csv.Error):
        return False
