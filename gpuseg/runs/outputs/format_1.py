"""Resume an output folder of format 1, which release 0.1.0 wrote.

That format has no checksums, so other evidence must show whether the user has changed an input, or one of
the folder's *documents*: its tables, its report and run.json.
"""

import csv
import json
import math
import os
import tempfile
import zlib
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from ... import files
from ..inputs.discover import MODIFIED, SECOND_FILE_SIZE_AND_MODIFIED, InputFile
from ..jobs.job import Job
from ..jobs.task import Task
from ..scheduler import DEFERRED
from .journal import Entry, Journal
from .layout import MANIFEST, REPORT, RESULTS, STATE, Manifest
from .ownership import OverwriteGuard
from .tables import path_cell, text_cell

# In these formats, a change to the pixels almost always changes the file's size.
_COMPRESSED_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".jp2", ".jxl", ".avif", ".heic", ".gif")
_COMPARED_PIXELS = 1 << 24  # Masks are compared so many pixels at a time.
# A run wrote its final run.json within this time after its report.
_MAX_FINISH_SECONDS = 60
# Another machine may round the centres of fuzzy c-means differently.
_CENTRE_TOLERANCE = 1e-4


def same_input(entry: Entry, source: InputFile, job: Job) -> bool:
    """Whether `source`, which has the recorded size, is still the input from which `entry` was made.

    The source is segmented again. It counts as the same if the centres are the recorded ones, and so is the
    mask. If the old mask was retouched, only the recorded size of its file is left to compare.
    """
    mask_bytes = entry.files.get(entry.row.get("mask", ""))
    # A new fit proves nothing if the method has changed since, or if the GPU's decoder gave other pixels.
    if not mask_bytes or job.inherits(entry.row) or job.pipeline.decoder != "cpu":
        return _same_by_file_facts(entry, source)
    with tempfile.TemporaryDirectory(dir=job.out / STATE) as scratch:
        task = Task(source.path, base="trial", roi=source.roi)
        [outcome] = replace(job, out=Path(scratch)).process([task], pixel_limit=None, device="cpu")
        assert outcome is not DEFERRED, "only a pixel limit defers a file"
        if outcome.status != "ok":
            return False
        old, new = job.out / entry.row["mask"], Path(scratch, outcome.row["mask"])
        same_area, same_pixels = _compare(old, new)
        # A flipped or shifted picture has the same centres, and its mask may have the same size. An old mask
        # of another area is taken for the user's retouching, which says nothing against the input.
        if not same_pixels and (same_area or mask_bytes not in _sizes_in_format_1(new, old.suffix)):
            return False
    was, now = (np.array(json.loads(row.get("centers") or "[]")) for row in (entry.row, outcome.row))
    return was.shape == now.shape and np.allclose(
        was, now, _CENTRE_TOLERANCE, _CENTRE_TOLERANCE, equal_nan=True
    )


def _sizes_in_format_1(mask: Path, suffix: str) -> set[int]:
    """The size of the mask's file, and its size as a PNG of that format, which was encoded in another way."""
    if suffix != ".png":
        return {files.size_of(mask)}
    pixels = files.read_indices(mask)
    png = imagecodecs.png_encode(pixels, 1, strategy=zlib.Z_RLE, filter=imagecodecs.PNG.FILTER.NONE)
    return {files.size_of(mask), len(png)}


def _same_by_file_facts(entry: Entry, source: InputFile) -> bool:
    """The roi must be untouched. So must the input's time, unless its format makes its size proof enough."""
    same_roi = entry.facts[SECOND_FILE_SIZE_AND_MODIFIED] == source.facts[SECOND_FILE_SIZE_AND_MODIFIED]
    same_time = entry.facts[MODIFIED] == source.facts[MODIFIED]
    return same_roi and (same_time or source.key.lower().endswith(_COMPRESSED_SUFFIXES))


def _compare(old: Path, new: Path) -> tuple[bool, bool]:
    """Whether two masks have the same area, and the same pixels. An unreadable one has neither."""
    areas, same_pixels = np.zeros(2, np.int64), True
    try:
        was, now = (files.read(path, lazy="auto").pixels for path in (old, new))
        if was.shape != now.shape:
            return False, False
        step = max(1, _COMPARED_PIXELS // math.prod(was.shape[1:]))
        for first in range(0, was.shape[0], step):
            one, other = (each[first : first + step] != 0 for each in (was, now))
            areas += np.count_nonzero(one), np.count_nonzero(other)
            same_pixels &= np.array_equal(one, other)
    except (OSError, files.ReadError, MemoryError):
        return False, False
    return areas[0] == areas[1], same_pixels


def adopt_documents(manifest: dict[str, Any], journal: Journal, guard: OverwriteGuard) -> None:
    """Let the run overwrite the documents that do not seem to be edited. It sets the others aside."""
    out = guard.out
    # Only added keys show an edit of run.json. A changed setting has been refused before this.
    if manifest.keys() <= Manifest.__annotations__.keys():
        guard.adopt(MANIFEST)
    with suppress(OSError, csv.Error):
        if _matches_journal(out / RESULTS, journal):
            guard.adopt(RESULTS)
    with suppress(OSError):
        # A run wrote its tables, then its report, then run.json. Editing the first two breaks that order.
        report_time = os.path.getmtime(out / REPORT)
        if (
            manifest.get("finished")
            and 0 <= os.path.getmtime(out / MANIFEST) - report_time < _MAX_FINISH_SECONDS
        ):
            guard.adopt(REPORT)
            for name in manifest.get("tables", ()):
                if os.path.getmtime(out / name) <= report_time:
                    guard.adopt(name)


def _matches_journal(path: Path, journal: Journal) -> bool:
    """Whether the results.csv at `path` holds exactly the journal's rows."""
    entries = (entry for entry in journal if entry.status in ("ok", "failed"))
    own_columns = {"input", "status", "error"}
    with open(path, newline="", encoding="utf-8", errors="surrogateescape") as stream:
        reader = csv.reader(stream)
        header = next(reader, [])
        for cells, entry in zip_longest(reader, entries):
            if cells is None or entry is None:  # a row was removed or added
                return False
            row = {"input": path_cell(entry.path), "status": entry.status, "error": text_cell(entry.error)}
            row |= entry.row
            own_columns.update(row)
            if cells != ["" if row.get(name) is None else str(row[name]) for name in header]:
                return False
    # A column that the user added and left empty would match every row.
    return bool(header) and own_columns.issuperset(header)
