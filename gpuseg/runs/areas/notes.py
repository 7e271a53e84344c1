"""What the summary says about maps and `--zones`."""

import os
from contextlib import suppress

from ...files import world_files
from ..inputs.discover import Inputs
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
    if twins := _same_as_numbers(list(is_covered)):
        notes.append(
            "the zones {} and {} are one if read as numbers: import the column zone as text, "
            "in pandas with dtype={{'zone': str}}".format(*twins)
        )
    return notes


def _same_as_numbers(names: list[str]) -> tuple[str, str] | None:
    by_number: dict[float, str] = {}
    for name in names:
        with suppress(ValueError):
            # Python takes 1_1 for 11, but no reader of tables does.
            if "_" not in name and (first := by_number.setdefault(float(name), name)) != name:
                return first, name
    return None


def notes_on_world_files(inputs: Inputs) -> list[str]:
    """Say so if georeferencing lies beside inputs, and the library that reads it is missing."""
    for source in () if world_files.can_be_read() else inputs.sources:
        with suppress(OSError):
            if sidecars := world_files.contents(source.path):
                name = os.path.basename(next(iter(sidecars)))
                return [f"georeferencing in sidecars such as {name} was not used: {world_files.ADVICE}"]
    return []
