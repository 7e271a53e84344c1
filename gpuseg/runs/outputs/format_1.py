"""Resume an output folder of format 1, which release 0.1.0 wrote.

That format has no checksums, so other evidence must show whether an input or a document has changed.
"""

import csv
import json
import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from ... import files
from ..inputs.discover import InputFile
from ..jobs.job import Job
from ..jobs.task import Task
from ..scheduler import DEFERRED
from .journal import Entry, Journal
from .layout import MANIFEST, REPORT, RESULTS, STATE, Manifest
from .ownership import OverwriteGuard
from .tables import path_cell, text_cell

# In these formats, a change to the pixels almost always changes the file's size.
_COMPRESSED_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".jp2", ".jxl", ".avif", ".heic", ".gif")
# Larger masks are not compared, since they may not fit in memory.
_MAX_COMPARED_PIXELS = 1 << 28
# A run wrote its final run.json within this time after its report.
_MAX_FINISH_SECONDS = 60


def same_input(entry: Entry, source: InputFile, job: Job) -> bool:
    """Whether `source`, which has the recorded size, is still the input from which `entry` was made.

    The source is segmented again, and the centres and the mask are compared with the recorded ones. If a new
    fit would differ anyway, only the file's size and modification time are used.
    """
    size = entry.files.get(entry.row.get("mask", ""))
    if not size or job.inherits(entry.row) or job.pipeline.decoder != "cpu":
        same_time = entry.facts[1] == source.facts[1]
        same_roi = entry.facts[3:5] == source.facts[3:5]
        return same_roi and (same_time or source.key.lower().endswith(_COMPRESSED_SUFFIXES))
    with tempfile.TemporaryDirectory(dir=job.out / STATE) as scratch:
        [outcome] = replace(job, out=Path(scratch)).process(
            [Task(source.path, "a", roi=source.roi)], None, "cpu"
        )
        if outcome is DEFERRED or outcome.status != "ok" or outcome.files[outcome.row["mask"]] != size:
            return False
        # A flipped or shifted picture has the same centres, and its mask may have the same size.
        if _is_rearranged(job.out / entry.row["mask"], Path(scratch, outcome.row["mask"])):
            return False
    was, now = (np.array(json.loads(row.get("centers") or "[]")) for row in (entry.row, outcome.row))
    return was.shape == now.shape and np.allclose(was, now, rtol=1e-4, atol=1e-4, equal_nan=True)


def _is_rearranged(old: Path, new: Path) -> bool:
    """Whether two masks have the same area but differ. A retouched mask would have another area."""
    try:
        was, now = (files.read(path, max_pixels=_MAX_COMPARED_PIXELS).pixels != 0 for path in (old, new))
    except (OSError, files.ReadError, MemoryError):
        return False
    return np.count_nonzero(was) == np.count_nonzero(now) and not np.array_equal(was, now)


def adopt_documents(manifest: dict[str, Any], journal: Journal, guard: OverwriteGuard) -> None:
    """Record as gpuseg's own the tables, report and run.json that the user does not seem to have edited."""
    out = guard.out
    if manifest.keys() <= Manifest.__annotations__.keys():
        guard.adopt(MANIFEST)
    with suppress(OSError, csv.Error):
        if _matches_journal(out / RESULTS, journal):
            guard.adopt(RESULTS)
    with suppress(OSError):
        # A run wrote its tables, then its report, then run.json. A later edit breaks that order.
        report = os.path.getmtime(out / REPORT)
        if manifest.get("finished") and 0 <= os.path.getmtime(out / MANIFEST) - report < _MAX_FINISH_SECONDS:
            guard.adopt(REPORT)
            for name in manifest.get("tables", ()):
                if os.path.getmtime(out / name) <= report:
                    guard.adopt(name)


def _matches_journal(path: Path, journal: Journal) -> bool:
    """Whether the results.csv at `path` holds exactly the journal's rows."""
    entries = (entry for entry in journal if entry.status in ("ok", "failed"))
    known = {"input", "status", "error"}
    with open(path, newline="", encoding="utf-8", errors="surrogateescape") as stream:
        reader = csv.reader(stream)
        header = next(reader, [])
        for cells, entry in zip_longest(reader, entries):
            if entry is None:
                return False
            row = {"input": path_cell(entry.path), "status": entry.status, "error": text_cell(entry.error)}
            row |= entry.row
            known.update(row)
            if cells != ["" if row.get(name) is None else str(row[name]) for name in header]:
                return False
    return bool(header) and known.issuperset(header)
