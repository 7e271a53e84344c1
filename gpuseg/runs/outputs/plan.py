"""Compare the inputs with the journal: what is done, what is stale, what is left to do."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ... import files
from ..errors import RunError
from ..inputs.discover import Inputs, Source
from ..jobs.job import Job
from .journal import Entry, Journal
from .naming import bases, fold


@dataclass
class Plan:
    todo: list[Source]
    stale: list[str] = field(default_factory=list)  # entries to drop, with their files
    moved: dict[str, Source] = field(default_factory=dict)  # finished entries whose input has a new path
    partial: dict[str, Source] = field(default_factory=dict)  # entries that have a mask, but lack some output
    gone: list[str] = field(default_factory=list)  # entries whose input was removed; their files stay
    renamed: int = 0  # inputs that yielded their plain name to an input of an earlier call


def make_plan(inputs: Inputs, journal: Journal, job: Job, *, afresh: bool) -> Plan:
    """Name the outputs of every source, and sort the work. Nothing is written."""
    out = job.out
    names = [inputs.name(source.key) for source in inputs.sources]
    if afresh:
        _name(inputs, bases(names, set()))
        return Plan(inputs.sources, stale=[entry.key for entry in journal])

    # OUT may also hold results for inputs that this call does not name. They keep their rows and names.
    plan = Plan([])
    owners = {source.key: source for source in inputs.sources}
    reserved: set[str] = set()
    missing: dict[tuple[object, ...], list[tuple[str, str]]] = {}
    removed: list[tuple[str, str]] = []
    for entry in journal:
        if entry.key in owners:
            continue
        deleted = entry.files and not any(os.path.exists(f"{out}/{name}") for name in entry.files)
        if deleted or (entry.status == "pending" and not any(entry.files.values())):
            plan.stale.append(entry.key)
        elif entry.status == "gone" or entry.key.startswith(inputs.folders):
            if entry.files:
                removed.append((entry.key, fold(entry.base)))
            else:
                plan.stale.append(entry.key)
        elif os.path.lexists(entry.key):
            reserved.add(fold(entry.base))
            if entry.key.startswith(inputs.root):  # a twin is a twin, even if this call leaves it out
                names.append(inputs.name(entry.key))
        else:
            missing.setdefault(_likeness(entry), []).append((entry.key, fold(entry.base)))
    if missing:  # an input folder that was moved brings the same files under new paths
        for source in inputs.sources:
            if alike := missing.get(_likeness(source)):
                owners[alike.pop(0)[0]] = source
        reserved.update(base for alike in missing.values() for _, base in alike)

    _name(inputs, bases(names, reserved))
    if reserved:
        plan.renamed = sum(s.base != b for s, b in zip(inputs.sources, bases(names, set()), strict=False))
    if removed:
        needed = {fold(source.base) for source in inputs.sources}
        for key, base in removed:
            (plan.stale if base in needed else plan.gone).append(key)

    done = set()
    for entry in journal:
        if (owner := owners.get(entry.key)) is None:
            continue
        intact = _intact(entry, out) if (entry.facts, entry.base) == (owner.facts, owner.base) else {}
        filled = {name.partition("/")[0] for name in intact}
        if (
            entry.status == "ok"
            and filled.issuperset(job.folders)
            and entry.tables.keys() >= job.tables.keys()
        ):
            done.add(owner.key)
            if (entry.key, entry.path) != (owner.key, owner.path):
                plan.moved[entry.key] = owner
        elif "masks" in filled:  # it may have been retouched, so it is not written again
            owner.kept, plan.partial[entry.key] = intact, owner
            owner.inherited = job.inherits(entry.row)
        else:
            plan.stale.append(entry.key)
    plan.todo = [source for source in inputs.sources if source.key not in done]
    return plan


def check_targets(plan: Plan, inputs: Inputs, journal: Journal, job: Job, *, overwrite: bool) -> None:
    """Refuse to replace a file that gpuseg did not write: without `overwrite` any, and with it an input."""
    if not any((job.out / folder).exists() for folder in job.folders):
        return
    ours = {fold(name) for key in (*plan.stale, *plan.partial) for name in journal[key].files}
    targets = (
        f"{job.out}/{name}"
        for s in plan.todo
        for name in job.targets(s.base, s.path)
        if fold(name) not in ours
    )
    foreign = [path for path in targets if os.path.lexists(path)]
    if foreign and not overwrite:
        raise not_ours(foreign[0])
    if foreign:
        there = {_identity(path) for path in foreign if os.path.exists(path)}
        for source in inputs.sources:
            if not source.error and _identity(source.path) in there:
                raise RunError(f"the input {source.path} would be overwritten; choose another output folder")


def not_ours(path: str | Path) -> RunError:
    return RunError(
        f"{path} is not from a known gpuseg run; choose another output folder, or add --overwrite"
    )


def remove_stale(plan: Plan, journal: Journal, out: Path) -> None:
    """Delete outdated files before their entries, so that a kill leaves no file without an owner."""
    for key in plan.stale:
        for name in journal[key].files:
            files.remove(f"{out}/{name}")
    journal.update(drop=plan.stale)


def claim(plan: Plan, journal: Journal, job: Job) -> None:
    """Record every file that may be written, before any is."""
    journal.update(replace(journal[key], status="gone") for key in plan.gone)
    journal.update(replace(journal[key], key=s.key, path=s.path) for key, s in plan.moved.items())
    earlier = {source.key: key for key, source in plan.partial.items()}
    journal.update(
        (
            Entry(
                s.key,
                s.path,
                s.base,
                s.facts,
                files=dict.fromkeys(job.targets(s.base, s.path), 0) | (s.kept or {}),
                row=journal[earlier[s.key]].row if s.kept else {},  # it tells how the kept mask was made
            )
            for s in plan.todo
        ),
        drop=[key for key, source in (plan.moved | plan.partial).items() if key != source.key],
    )


def _name(inputs: Inputs, names: list[str]) -> None:
    for source, base in zip(inputs.sources, names, strict=False):
        source.base = base


def _likeness(item: Entry | Source) -> tuple[object, ...]:
    return (os.path.basename(item.key), *item.facts[:2])


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def _intact(entry: Entry, out: Path) -> dict[str, int]:
    """Its files that are there. One that was retouched counts; one that a power cut tore does not."""
    found = {}
    for name, size in entry.files.items():
        if size:  # else it was only claimed
            path = f"{out}/{name}"
            with suppress(OSError, files.ReadError):
                if files.size_of(path) != size:
                    files.read(path, lazy="auto")
                found[name] = size
    return found
