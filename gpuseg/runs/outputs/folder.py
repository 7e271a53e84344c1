"""Take charge of an output folder, and make it ready for a run."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import filelock

from ... import files
from ..errors import RunError
from ..inputs.discover import Inputs
from ..jobs.job import Job
from ..methods import resolve
from .journal import Journal
from .layout import (
    MANIFEST,
    REPORT,
    RESULTS,
    STATE,
    new_manifest,
    output_folders,
    read_manifest,
    write_manifest,
)
from .plan import Plan, check_targets, claim, make_plan, not_ours, remove_stale


def refuse_inputs_among_outputs(inputs: Inputs, job: Job) -> None:
    names = {*job.folders, *output_folders(job.out)}
    folders = tuple(os.path.join(os.path.realpath(job.out / name), "") for name in names)
    for source in inputs.sources:
        real = os.path.realpath(source.key) if os.path.islink(source.key) else source.key
        if real.startswith(folders):
            raise RunError(f"the input {source.path} lies where the outputs go; choose another output folder")
        if source.roi and source.roi.path.startswith(folders):
            raise RunError(
                f"the roi {source.roi.path} lies where the outputs go; choose another output folder"
            )


def with_earlier_extras(job: Job) -> Job:
    """A folder goes on saving what it saved before, so `--save` only ever adds to it."""
    saved = (read_manifest(job.out) or {}).get("settings", {}).get("save")
    if not saved or "save" not in job.settings:
        return job
    return replace(job, settings=job.settings | {"save": sorted({*saved, *job.settings["save"]})})


def resumes(job: Job, overwrite: bool) -> bool:
    """Whether the job's folder holds a run that it must go on with, rather than replace."""
    earlier = read_manifest(job.out)
    if earlier is None or not overwrite:
        return earlier is not None
    now = new_manifest(job.command, method=job.method, settings=job.settings)
    return not earlier.get("finished") and not _change(earlier, now, adding=False)


def with_earlier_default(job: Job, overwrite: bool) -> Job:
    """For a call that names no method and no target. Such a call once meant adaptive, and still resumes."""
    if (read_manifest(job.out) or {}).get("method") != "adaptive":
        return job
    method, settings = resolve("adaptive", {}, [])
    settings |= {name: value for name, value in job.settings.items() if name != "find"}
    earlier = replace(job, method=method, settings=settings)
    return earlier if resumes(earlier, overwrite) else job


@contextmanager
def locked(out: Path) -> Iterator[Journal]:
    """Hold `out` against other runs. The system lets go of the lock if this process dies."""
    (out / STATE).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(out / STATE / "lock", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise RunError(
            f"another gpuseg run is writing to {out}; wait for it, or choose another folder"
        ) from None
    try:
        with closing(Journal(out / STATE / "journal.sqlite")) as journal:
            yield journal
    finally:
        lock.release()


def prepare(inputs: Inputs, journal: Journal, job: Job, manifest: dict[str, Any], *, overwrite: bool) -> Plan:
    """Plan the run, clear away what is stale, and claim the rest. Every refusal comes before any change."""
    out, earlier = job.out, read_manifest(job.out)
    closing_files = [RESULTS, REPORT, *job.tables]
    if earlier is None:
        for name in (MANIFEST, *closing_files):
            if os.path.lexists(out / name) and not overwrite:
                raise not_ours(out / name)
        if not overwrite and next(iter(journal), None):
            raise RunError(
                f"{out} holds a run whose {MANIFEST} is lost; choose another folder, or add --overwrite"
            )
        afresh = True
    else:
        change = _change(earlier, manifest, adding=not overwrite)
        if change and not overwrite:
            raise RunError(
                f"{out} holds a run with other settings ({change}); choose another folder, or add --overwrite"
            )
        for name in job.tables.keys() - earlier.get("tables", ()):
            if os.path.lexists(out / name) and not overwrite:
                raise not_ours(out / name)
        # A command that has --overwrite in it and was killed still resumes.
        afresh = bool(change) or (overwrite and bool(earlier.get("finished")))
        if not afresh:
            inputs.root = inputs.root_after(earlier.get("input_root"))
    manifest["input_root"] = inputs.root

    plan = make_plan(inputs, journal, job, afresh=afresh)
    check_targets(plan, inputs, journal, job, overwrite=overwrite)

    remove_temporaries(out, everywhere=not (earlier and earlier.get("finished")))
    if earlier and (afresh or plan.stale):  # they would point at files that are about to go
        for name in {*closing_files, *earlier.get("tables", ())} & set(os.listdir(out)):
            (out / name).unlink()
    remove_stale(plan, journal, out)
    if afresh:
        for folder, _, _ in _walk_outputs(out):
            with suppress(OSError):
                os.rmdir(folder)  # only if it is empty
    write_manifest(out, manifest)
    claim(plan, journal, job)
    return plan


def remove_temporaries(out: Path, *, everywhere: bool = True) -> None:
    """Delete the files that a killed run was in the middle of."""
    for folder, inner, names in chain(islice(os.walk(out), 1), _walk_outputs(out) if everywhere else ()):
        for name in filter(files.is_temporary, names + inner):
            with suppress(FileNotFoundError):
                files.remove(Path(folder, name))


def _walk_outputs(out: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    for folder in set(output_folders(out)) & set(os.listdir(out)):
        yield from os.walk(out / folder, topdown=False)


def _change(earlier: dict[str, Any], manifest: dict[str, Any], *, adding: bool) -> str:
    """Name what differs between two runs in a way that changes their outputs. `adding` allows more."""
    for key in ("format_version", "command", "method"):
        if earlier.get(key) != manifest[key]:
            return f"{key} was {earlier.get(key)}, now {manifest[key]}"
    was, now = earlier.get("settings", {}), manifest["settings"]
    if adding:
        was = was | {"save": now.get("save")}
    if was.get("model") != now.get("model"):  # too long to print
        return "its --model differs"
    return "; ".join(
        f"{key} was {was.get(key)}, now {now.get(key)}" for key in was | now if was.get(key) != now.get(key)
    )
