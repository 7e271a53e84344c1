"""What the summary says about `--zones`."""

from ..jobs.job import Job
from ..jobs.segment import SegmentPipeline
from ..jobs.writers import ZoneWriter
from ..outputs.journal import Journal


def notes_on_zones(job: Job, journal: Journal) -> list[str]:
    if not (isinstance(job.pipeline, SegmentPipeline) and (zones := job.pipeline.zones)):
        return []
    is_covered: dict[str, bool] = {}
    for entry in journal:
        for row in entry.tables.get(ZoneWriter.file_name, ()):
            is_covered[row["zone"]] = bool(is_covered.get(row["zone"]) or row["valid_pixels"])
    notes = [f"{job.out / ZoneWriter.file_name} has {len(is_covered):,} zones, {zones.naming()}"]
    if missed := [name for name, covered in is_covered.items() if not covered]:
        notes.append(f"zones that hold no valid pixel of any input: {len(missed):,}, such as {missed[0]}")
    return notes
