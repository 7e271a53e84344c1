"""Decide whether a run takes slices as volumes, and word what its summary says about that."""

import os
from collections import Counter

from .errors import RunError
from .inputs.discover import Inputs
from .inputs.volumes import (
    count_unnamed_slices,
    divided_series,
    has_dicom_series,
    pair_volumes_with_rois,
    with_volumes,
)
from .jobs.job import Job
from .jobs.segment import SegmentPipeline
from .outputs.folder import keep_outputs_from_inputs, resumes
from .outputs.journal import Journal
from .outputs.layout import read_manifest


def keeps_slices_apart(job: Job, overwrite: bool) -> bool:
    """Whether the job resumes a run of release 0.1.0, in which `--volume` gave each slice its own mask."""
    if not (isinstance(job.pipeline, SegmentPipeline) and job.pipeline.volume):
        return False
    earlier = read_manifest(job.out) or {}
    return (earlier.get("format_version") == 1 or "slices_apart" in earlier) and resumes(job, overwrite)


def gather_volumes(inputs: Inputs, job: Job, overwrite: bool) -> tuple[Inputs, list[str]]:
    """The inputs that the job works on, and notes for the summary."""
    if not isinstance(job.pipeline, SegmentPipeline):
        return inputs, []
    if not job.pipeline.volume:
        note = (
            "each file of a DICOM series was segmented on its own; --volume takes a series as one 3-D image"
        )
        return inputs, [note] if has_dicom_series(inputs) else []
    if inputs.copies:
        from .fetching import refuse_slices

        refuse_slices(inputs.copies)
    gathered, n_single = with_volumes(inputs)
    volumes = [source.slices for source in gathered.sources if source.slices]
    if keeps_slices_apart(job, overwrite):
        note = (
            f"{job.out} was begun by gpuseg 0.1.0, and keeps a mask for each slice; "
            "for one volume, choose another folder or add --overwrite"
        )
        return inputs, [note] if volumes else []
    if job.pipeline.roi:
        pair_volumes_with_rois(gathered, job.pipeline.roi)
        keep_outputs_from_inputs(gathered, job)
    notes = []
    if n_single:
        notes.append(f"images that are in no numbered series or DICOM series were done in 2-D: {n_single:,}")
    for slices in volumes:
        if not slices.error and slices.depth < len(slices.paths):
            times = len(slices.paths) // (slices.depth * slices.channels)
            notes.append(
                f"files like {os.path.basename(slices.paths[0])} were read as {times:,} x {slices.depth:,} x "
                f"{slices.channels} (time x depth x channels)"
            )
            break
    notes += [
        f"one DICOM series lies in {', '.join(folders)}, and each part was a volume of its own; "
        "for one volume, put its files in one folder"
        for folders in divided_series(gathered)
    ]
    return gathered, notes


def refuse_parts_of_finished_volumes(inputs: Inputs, journal: Journal, job: Job) -> None:
    """Naming some of a volume's slices must not replace the result for all of them."""
    volumes = {source.key: source for source in inputs.sources if source.slices}
    for entry in journal.checked() if volumes else ():
        if (source := volumes.get(entry.key)) and (slices := source.slices):
            before, now = entry.row.get("planes", 0), len(slices.paths) // slices.channels
            if now < before and (n_left_out := count_unnamed_slices(slices)):
                raise RunError(
                    f"{job.out} holds {source.path} as a volume of {before:,} planes, and this call leaves "
                    f"out {n_left_out:,} of its files; name them all, choose another folder, "
                    "or add --overwrite"
                )


def notes_on_stacks(job: Job, journal: Journal) -> list[str]:
    """Say which phase of the volumes was taken, or point to `--volume` if objects were measured by planes."""
    pipeline = job.pipeline
    if isinstance(pipeline, SegmentPipeline) and pipeline.volume:
        return _notes_on_phases(journal)
    if not isinstance(pipeline, SegmentPipeline) or "regions.csv" not in job.tables:
        return []
    note = "regions.csv measures each plane of a stack on its own; --volume measures objects in 3-D"
    return [note] if any(entry.row.get("depth", 1) > 1 for entry in journal) else []


def _notes_on_phases(journal: Journal) -> list[str]:
    # The rival of a volume's threshold is the shade of the phase that was not taken.
    rivals = Counter(
        entry.row["worst"][2] for entry in journal if entry.status == "ok" and "worst" in entry.row
    )
    counts = {
        phase: rivals[rival] for phase, rival in (("dark", "white"), ("bright", "black")) if rivals[rival]
    }
    taken = " and ".join(
        f"the {phase} phase" + f" ({n:,})" * (len(counts) > 1) for phase, n in counts.items()
    )
    return [
        f"the foreground is {taken}; --find black takes the darkest, and --find white the brightest"
    ] * bool(counts)
