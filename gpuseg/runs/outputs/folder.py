"""Take charge of an output folder, and make it ready for a run."""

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
from ..errors import RunError
from ..inputs.discover import Inputs
from ..jobs.job import Job
from ..methods import resolve
from . import format_1
from .apply_plan import claim, clear_the_way, files_in_the_way, not_ours, recover
from .journal import Journal
from .layout import (
    MANIFEST,
    REPORT,
    RESULTS,
    SET_ASIDE,
    STATE,
    manifest_fault,
    new_manifest,
    output_folders,
    read_manifest,
    write_manifest,
)
from .ownership import OverwriteGuard
from .plan import Plan, make_plan


def keep_outputs_from_inputs(inputs: Inputs, job: Job) -> None:
    """Refuse an input that lies where the outputs go. One that the search met by a link there is left out."""

    def real_paths(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(os.path.join(os.path.realpath(job.out / name), "") for name in names)

    filled = real_paths(output_folders(job.out))
    folders, real_folder = (*real_paths(job.folders), *filled), cache(os.path.realpath)
    linked = set()
    for source in inputs.sources:
        if os.path.islink(source.key):
            real = os.path.realpath(source.key)
        else:
            parent, separator, name = source.key.rpartition(os.sep)
            real = real_folder(parent + separator) + separator + name
        if real.startswith(folders):
            is_output = real.startswith(filled) or not os.path.lexists(real)
            if not (is_output and real != source.key and source.key.startswith(inputs.folders)):
                raise RunError(
                    f"the input {source.path} lies where the outputs go; choose another output folder"
                )
            linked.add(source.key)
        elif source.roi and source.roi.path.startswith(folders):
            raise RunError(
                f"the roi {source.roi.path} lies where the outputs go; choose another output folder"
            )
    inputs.sources = [source for source in inputs.sources if source.key not in linked]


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
def locked(out: Path, *, overwrite: bool = False) -> Iterator[tuple[Journal, OverwriteGuard]]:
    """Hold `out` against other runs. The system lets go of the lock if this process dies.

    With `overwrite`, a journal that is damaged as a whole gives way to an empty one.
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
    path = out / STATE / "journal.sqlite"
    try:
        journal = Journal(path)
        if overwrite:
            journal.verify()
        return journal
    except sqlite3.DatabaseError as error:
        if not overwrite or isinstance(error, sqlite3.OperationalError):
            raise
    for part in path.parent.glob("journal.sqlite*"):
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
    """Plan the run, clear away what is stale, and claim the rest. Every refusal comes before any change."""
    out, earlier = job.out, read_manifest(job.out)
    documents = [RESULTS, REPORT, *job.tables]
    if not overwrite:
        _refuse_other_work(earlier, manifest, journal, job)
    # A command that has --overwrite in it and was killed still resumes.
    afresh = not resumes(job, overwrite)
    if earlier and not afresh:
        inputs.root = inputs.root_after(earlier["input_root"])
    manifest["input_root"] = inputs.root
    if earlier and earlier["format_version"] == 1:
        format_1.adopt_documents(earlier, journal, guard)
    finished = bool(earlier and earlier.get("finished"))
    if not finished:
        recover(journal, guard)

    plan = make_plan(inputs, journal, job, guard, afresh=afresh)
    foreign = files_in_the_way(plan, inputs, journal, job, overwrite=overwrite)

    remove_temporaries(out, everywhere=not finished)
    if earlier and finished and not afresh:  # from here on, a kill leaves something to recover
        write_manifest(out, manifest)
    if afresh or plan.stale or plan.bases:  # they would point at files that are about to go
        for name in {*documents, *(earlier or {}).get("tables", ())}:
            guard.discard(name)
    clear_the_way(plan, foreign, journal, guard)
    if afresh:
        for folder, _, _ in _walk_outputs(out):
            with suppress(OSError):
                os.rmdir(folder)  # only if it is empty
    if afresh or not finished:
        write_manifest(out, manifest)
    claim(plan, journal, job)
    return plan


def _refuse_other_work(
    earlier: dict[str, Any] | None, manifest: dict[str, Any], journal: Journal, job: Job
) -> None:
    out, advice = job.out, "choose another folder, or add --overwrite"
    has_entries = next(iter(journal), None) is not None
    if earlier:
        if change := _change(earlier, manifest, adding=True):
            raise RunError(f"{out} holds a run with other settings ({change}); {advice}")
        new = job.tables.keys() - earlier.get("tables", ())
    elif has_entries and (fault := manifest_fault(out)):
        raise RunError(f"{out / MANIFEST} cannot be used ({fault}); mend it, {advice}")
    elif has_entries:
        raise RunError(f"{out} holds a run whose {MANIFEST} is lost; {advice}")
    else:
        new = {MANIFEST, RESULTS, REPORT, *job.tables}
    for name in sorted(new):
        if os.path.lexists(out / name):
            raise not_ours(out / name)


def remove_temporaries(out: Path, *, everywhere: bool = True) -> None:
    """Delete the files that a killed run was in the middle of."""
    for folder, inner, names in chain(islice(os.walk(out), 1), _walk_outputs(out) if everywhere else ()):
        for name in filter(files.is_temporary, names + inner):
            with suppress(FileNotFoundError):
                files.remove(Path(folder, name))


def _walk_outputs(out: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    for folder in set(output_folders(out)) & set(os.listdir(out)) - {SET_ASIDE}:
        yield from os.walk(out / folder, topdown=False)


def _change(earlier: dict[str, Any], manifest: dict[str, Any], *, adding: bool) -> str:
    """Name what differs between two runs in a way that changes their outputs. `adding` allows more."""
    for key in ("command", "method"):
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
