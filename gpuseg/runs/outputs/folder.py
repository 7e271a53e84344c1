"""Lock an output folder, check that it suits this run, and prepare it.

The manifest is the folder's `run.json`, which records the settings of the run that made it.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

import filelock

from ... import files
from ...addresses import OutAddress, is_address
from ..errors import RunError
from ..inputs.discover import Inputs
from ..jobs.job import Job
from ..jobs.segment import SegmentPipeline
from . import format_1
from .apply_plan import clear_stale_outputs, files_in_the_way, foreign_file_error, record_pending, recover
from .journal import MEASURING, Journal
from .layout import (
    JOURNAL,
    MANIFEST,
    REPORT,
    RESULTS,
    SET_ASIDE,
    STATE,
    manifest_error,
    new_manifest,
    output_folders,
    read_manifest,
    write_manifest,
)
from .ownership import OverwriteGuard
from .plan import Plan, make_plan


def keep_outputs_from_inputs(inputs: Inputs, job: Job) -> None:
    """Raise if an input or a roi lies where the outputs go.

    An earlier output that the search reached through a link is no error. It is removed from `inputs`.
    """

    def real_paths(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(os.path.join(os.path.realpath(job.out / name), "") for name in names)

    earlier_folders = real_paths(output_folders(job.out))
    folders, real_folder = (*real_paths(job.folders), *earlier_folders), cache(os.path.realpath)
    linked, zones_paths = set(), set()
    if isinstance(job.pipeline, SegmentPipeline) and (zones := job.pipeline.zones):
        if (real := os.path.realpath(zones.path)).startswith(folders):
            raise RunError(f"the zones {zones.path} lie where the outputs go; choose another output folder")
        zones_paths = {real, zones.path}
    for source in inputs.sources:
        if is_address(source.key):
            real = source.key
        elif os.path.islink(source.key):
            real = os.path.realpath(source.key)
        else:
            parent, separator, name = source.key.rpartition(os.sep)
            real = real_folder(parent + separator) + separator + name
        if real.startswith(folders):
            is_output = real.startswith(earlier_folders) or not os.path.lexists(real)
            if not (is_output and real != source.key and source.key.startswith(inputs.folders)):
                raise RunError(
                    f"the input {source.path} lies where the outputs go; choose another output folder"
                )
            linked.add(source.key)
        elif source.roi and source.roi.path.startswith(folders):
            raise RunError(
                f"the roi {source.roi.path} lies where the outputs go; choose another output folder"
            )
    if inputs.sources and all(source.key in zones_paths for source in inputs.sources):
        raise RunError(
            f"{inputs.sources[0].path} is the zones, so it is no input; give the images to segment"
        )
    left_out = linked | zones_paths  # A label image among the inputs is not one of them.
    inputs.sources = [source for source in inputs.sources if source.key not in left_out]


def forget_failed_run(job: Job, journal: Journal, guard: OverwriteGuard) -> None:
    """Clear a finished run in which every input failed, so that a corrected command needs no --overwrite."""
    earlier = read_manifest(job.out)
    if not (earlier and earlier.get("finished") and guard.is_own(MANIFEST)):
        return
    settings = {"expect": earlier["settings"].get("expect")} | job.pipeline.to_json()
    now = new_manifest(job.pipeline.command, method=job.pipeline.method, settings=settings)
    if earlier["command"] != now["command"] or not _describe_difference(earlier, now, allow_more_saves=True):
        return
    if all(entry.status == "failed" and not entry.files for entry in journal):
        journal.update(drop=[entry.key for entry in journal])
        for name in (RESULTS, REPORT, *earlier.get("tables", ()), MANIFEST):
            guard.discard(name)


def with_earlier_extras(job: Job) -> Job:
    """Add the `--save` kinds and the zones of the folder's earlier run, so that a rerun never saves less."""
    earlier = read_manifest(job.out)
    if not earlier or not isinstance(job.pipeline, SegmentPipeline):
        return job
    pipeline = job.pipeline.also_saving(earlier["settings"].get("save", ()))
    if (zones := earlier.get(MEASURING, {}).get("zones")) and not pipeline.zones:
        from ..areas.zones import Zones

        try:
            pipeline = replace(pipeline, zones=Zones.checked(zones["path"], zones["field"], job.max_pixels))
        except RunError as error:
            raise RunError(
                f"{job.out} was made with --zones: {error}; put that file back, name another with --zones, "
                "or add --overwrite to segment everything again without zones"
            ) from error
    return replace(job, pipeline=pipeline)


def resumes(job: Job, overwrite: bool) -> bool:
    """Whether the folder holds a run that this call continues, rather than replaces.

    Even with `overwrite`, an unfinished run with the same settings is continued, so that a killed command can
    simply be repeated.
    """
    earlier = read_manifest(job.out)
    if earlier is None or not overwrite:
        return earlier is not None
    now = new_manifest(job.pipeline.command, method=job.pipeline.method, settings=job.pipeline.to_json())
    return not earlier.get("finished") and not _describe_difference(earlier, now, allow_more_saves=False)


def with_earlier_default(job: Job, overwrite: bool) -> Job:
    """Continue a folder that `adaptive` made, for a call that names neither a method nor a target.

    In release 0.1.0 such a call meant `adaptive`, and the same command must still resume its folder.
    """
    if isinstance(job.out, OutAddress) or (read_manifest(job.out) or {}).get("method") != "adaptive":
        return job
    assert isinstance(job.pipeline, SegmentPipeline)
    adaptive = SegmentPipeline.from_json("adaptive", job.pipeline.to_json()).segmenter
    earlier = replace(job, pipeline=replace(job.pipeline, segmenter=adaptive))
    return earlier if resumes(earlier, overwrite) else job


@contextmanager
def locked(out: Path, *, overwrite: bool = False) -> Iterator[tuple[Journal, OverwriteGuard]]:
    """Lock `out` against other runs, and open its journal. The system releases the lock if this process dies.

    With `overwrite`, a corrupt journal file is replaced by an empty one.
    """
    (out / STATE).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / STATE / "lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise RunError(
            f"another gpuseg run is writing to {out}; wait for it, or choose another folder"
        ) from None
    try:
        guard = OverwriteGuard(out)
        guard.load()
        with closing(_open_journal(out, overwrite)) as journal, guard.guarding():
            yield journal, guard
    finally:
        lock.release()


def _open_journal(out: Path, overwrite: bool) -> Journal:
    path = out / STATE / JOURNAL
    try:
        journal = Journal(path)
        if overwrite:
            journal.verify()
        return journal
    except sqlite3.DatabaseError as error:
        if not overwrite or isinstance(error, sqlite3.OperationalError):
            raise
    for part in path.parent.glob(f"{JOURNAL}*"):
        part.unlink()
    return Journal(path)


def prepare_folder(
    inputs: Inputs,
    journal: Journal,
    guard: OverwriteGuard,
    job: Job,
    manifest: dict[str, Any],
    *,
    overwrite: bool,
) -> Plan:
    """Plan the run, remove outdated outputs, and record the new ones as pending.

    Every check that can refuse the run comes before the first change to an output.
    """
    out, earlier = job.out, read_manifest(job.out)
    documents = [RESULTS, REPORT, *job.tables]
    if not overwrite:
        _check_compatible(earlier, manifest, journal, job)
    start_over = not resumes(job, overwrite)
    if earlier and not start_over:
        inputs.root = inputs.root_after(earlier["input_root"])
    manifest["input_root"] = inputs.root
    if earlier and earlier["format_version"] == 1:
        format_1.adopt_documents(earlier, journal, guard)
    finished = bool(earlier and earlier.get("finished"))
    if not finished:
        recover(journal, guard)

    plan = make_plan(inputs, journal, job, guard, start_over=start_over)
    foreign = files_in_the_way(plan, inputs, journal, job, overwrite=overwrite)

    remove_temporaries(out, everywhere=not finished)
    # Mark the run as unfinished before anything changes, so that the next run recovers from a kill.
    if earlier and finished and not start_over:
        write_manifest(out, manifest)
    # The old tables and report would refer to files that are about to be removed or renamed.
    if start_over or plan.stale or plan.bases:
        for name in {*documents, *(earlier or {}).get("tables", ())}:
            guard.discard(name)
    clear_stale_outputs(plan, foreign, journal, guard)
    if start_over:
        for folder, _, _ in _walk_outputs(out):
            with suppress(OSError):
                os.rmdir(folder)  # This removes only an empty folder.
    if start_over or not finished:
        write_manifest(out, manifest)
    record_pending(plan, journal, job)
    return plan


def _check_compatible(
    earlier: dict[str, Any] | None, manifest: dict[str, Any], journal: Journal, job: Job
) -> None:
    """Raise if the folder holds a run with other settings, or foreign files under the names of documents."""
    out, advice = job.out, "choose another folder, or add --overwrite"
    has_entries = next(iter(journal), None) is not None
    if earlier:
        if change := _describe_difference(earlier, manifest, allow_more_saves=True):
            raise RunError(f"{out} holds a run with other settings ({change}); {advice}")
        new = job.tables.keys() - earlier.get("tables", ())
    elif has_entries and (fault := manifest_error(out)):
        raise RunError(f"{out / MANIFEST} cannot be used ({fault}); mend it, {advice}")
    elif has_entries:
        raise RunError(f"{out} holds a run whose {MANIFEST} is lost; {advice}")
    else:
        new = {MANIFEST, RESULTS, REPORT, *job.tables}
    for name in sorted(new):
        if os.path.lexists(out / name):
            raise foreign_file_error(out / name)


def remove_temporaries(out: Path, *, everywhere: bool = True) -> None:
    """Delete the half-written files of a killed run: in `out` itself and, with `everywhere`, below it."""
    for folder, subfolders, names in chain(islice(os.walk(out), 1), _walk_outputs(out) if everywhere else ()):
        for name in filter(files.is_temporary, names + subfolders):
            with suppress(FileNotFoundError):
                files.remove(Path(folder, name))


def _walk_outputs(out: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    for folder in set(output_folders(out)) & set(os.listdir(out)) - {SET_ASIDE}:
        yield from os.walk(out / folder, topdown=False)


def _describe_difference(earlier: dict[str, Any], manifest: dict[str, Any], *, allow_more_saves: bool) -> str:
    """Describe the settings that differ between two manifests, or return "" if none do."""
    for key in ("command", "method"):
        if earlier.get(key) != manifest[key]:
            return f"{key} was {earlier.get(key)}, now {manifest[key]}"
    was, now = earlier.get("settings", {}), manifest["settings"]
    if allow_more_saves:
        was = was | {"save": now.get("save")}
    if was.get("model") != now.get("model"):  # A model is too long to print.
        return "its --model differs"
    return "; ".join(
        f"{key} was {was.get(key)}, now {now.get(key)}" for key in was | now if was.get(key) != now.get(key)
    )
