"""Upgrade the rows that release 0.1.0 wrote.

Their `foreground_share` is a fraction of all pixels, whereas today's is a fraction of the valid ones. They
also lack the columns `valid_pixels` and `exif_orientation`.
"""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

from ... import files
from ...backends import threads
from ...files.demand import BLOCK
from ...picture import Picture
from ..errors import Stopped
from ..inputs.discover import MODIFIED, SIZE, InputFile, Roi, source_at
from ..jobs import shares
from ..jobs.job import Job
from ..jobs.readers import CpuInputReader
from ..jobs.task import Task
from ..scheduler import PIXELS_PER_WORKER
from .journal import Entry, Journal

_ENTRIES_PER_COMMIT = 256


def upgrade_old_rows(journal: Journal, job: Job, sources: list[InputFile], stop: Event) -> None:
    """Read the inputs of such rows to count their valid pixels. Nothing is fitted, and no mask is changed.

    A row whose input cannot be read is left for a later run, and until then shows no share.
    """
    keys = [entry.key for entry in journal.lacking("valid_pixels") if entry.status == "ok"]
    named = {source.key: source for source in sources} if keys else {}

    def update(entry: Entry) -> None:
        source = named.get(entry.key) or source_at(entry.key)
        # The roi of an input that this call does not name is unknown. If it had one, its entry has more facts
        # than `source`, so `_unchanged` is false and the row is left alone.
        if not stop.is_set() and (entry.key in named or _unchanged(entry, source)):
            _count_valid_pixels(entry, source.path, source.roi, job.max_pixels)

    for first in range(0, len(keys), _ENTRIES_PER_COMMIT):
        entries = [journal[key] for key in keys[first : first + _ENTRIES_PER_COMMIT]]
        largest = max(PIXELS_PER_WORKER, *map(_pixels, entries))
        with ThreadPoolExecutor(max(1, threads.count() * PIXELS_PER_WORKER // largest)) as pool:
            list(pool.map(update, entries))
        journal.update(entry for entry in entries if "valid_pixels" in entry.row)
        if stop.is_set():
            raise Stopped


def _unchanged(entry: Entry, source: InputFile) -> bool:
    return len(entry.facts) == len(source.facts) and all(
        entry.facts[i] == source.facts[i] for i in (SIZE, MODIFIED)
    )


def _pixels(entry: Entry) -> int:
    return entry.row["width"] * entry.row["height"] * entry.row["planes"]


def _count_valid_pixels(entry: Entry, path: str, roi: Roi | None, max_pixels: int) -> None:
    picture = CpuInputReader(max_pixels, "--roi" if roi else "").read(Task(path, entry.base, roi=roi))
    if not isinstance(picture, Picture) or entry.row["foreground_share"] is None:
        return
    valid, step = 0, max(1, BLOCK // picture.shape[-1])
    try:
        for part in files.parts(picture):
            valid += sum(
                shares.count_valid_pixels(part, slice(i, i + step)) for i in range(0, part.shape[0], step)
            )
    except (files.ReadError, MemoryError):
        return
    entry.row |= shares.share_columns(round(entry.row["foreground_share"] * _pixels(entry)), valid)
    entry.row["exif_orientation"] = picture.orientation
