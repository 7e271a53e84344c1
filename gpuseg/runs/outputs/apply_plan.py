"""Carry out a `Plan`: remove or rename old outputs, and record the new ones before they are written.

The steps are ordered so that the process may be killed at any moment. A foreign file is one that no journal
entry lists.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ...addresses import is_address
from ..errors import RunError
from ..inputs.discover import Inputs
from ..jobs.job import Job
from .journal import MEASURING, Entry, Journal
from .layout import SET_ASIDE
from .naming import fold
from .ownership import OverwriteGuard
from .plan import Plan
from .renaming import is_half_renamed, rename, rename_all, with_base


def recover(journal: Journal, guard: OverwriteGuard) -> None:
    """Bring the journal up to date after a killed run.

    The checksums of the files that it wrote are taken from their receipts, and its renames are completed.
    """
    receipts = {receipt.name: receipt for receipt in guard.receipts("outputs")}
    recovered, renaming = [], []
    for entry in journal.checked():
        if is_half_renamed(entry):
            renaming.append(entry)
        elif entry.status == "pending" and (found := [receipts[n] for n in entry.files if n in receipts]):
            checksums = entry.checksums | {receipt.name: receipt.checksum for receipt in found}
            recovered.append(replace(entry, checksums=checksums, checksum=found[0].input_checksum))
    journal.update(recovered)
    guard.forget("outputs")
    for entry in renaming:
        rename(entry, entry.base, journal, guard)


def files_in_the_way(plan: Plan, inputs: Inputs, journal: Journal, job: Job, *, overwrite: bool) -> list[str]:
    """The foreign files that lie where outputs will go. Raise unless they may be moved aside.

    They may be moved with `overwrite`, or if their input's entry is damaged, but never if they are inputs.
    """
    if not any((job.out / folder).exists() for folder in job.folders):
        return []
    known = {fold(name) for key in (*plan.stale, *plan.partial, *plan.bases) for name in journal[key].files}
    targets = [(s.key, name) for s in plan.todo for name in job.targets(s.base, s.path)]
    targets += [
        (key, with_base(name, base)) for key, base in plan.bases.items() for name in journal[key].files
    ]
    foreign = {n: key for key, n in targets if fold(n) not in known and os.path.lexists(f"{job.out}/{n}")}
    for name, key in foreign.items():
        if not overwrite and key not in plan.damaged:
            raise foreign_file_error(job.out / name)
    if foreign:
        identities = {_file_identity(job.out / name) for name in foreign if os.path.exists(job.out / name)}
        for source in inputs.sources:
            paths = source.slices.paths if source.slices else [source.path]
            if not (source.error or is_address(source.key)) and not identities.isdisjoint(
                map(_file_identity, paths)
            ):
                raise RunError(f"the input {source.path} would be overwritten; choose another output folder")
    return [name for name in foreign if name.endswith(".zarr") or not os.path.isdir(job.out / name)]


def foreign_file_error(path: Path) -> RunError:
    return RunError(
        f"{path} is not from a known gpuseg run; choose another output folder, "
        f"or add --overwrite, which moves it to {SET_ASIDE}/"
    )


def clear_stale_outputs(plan: Plan, foreign: list[str], journal: Journal, guard: OverwriteGuard) -> None:
    """Discard the `foreign` files and the outputs that are out of date, and rename those that need it.

    An entry is dropped only after its files, so that a kill cannot leave an output that no entry lists.
    """
    for key in plan.replaced:
        guard.note_replaced(key)
    for name in foreign:
        guard.discard(name)
    for key in plan.stale:
        entry = journal[key]
        for name in entry.files:
            _discard(name, entry, guard)
    journal.update(drop=plan.stale)
    rename_all(plan.bases, journal, guard)
    for key, source in plan.partial.items():
        entry = journal[key]
        for name in entry.files.keys() - (source.kept or {}).keys():
            _discard(name, entry, guard)


def record_pending(plan: Plan, journal: Journal, job: Job) -> None:
    """Store the plan in the journal, which then lists every file that the run may write before any is."""
    journal.update(replace(journal[key], status="gone") for key in plan.gone)
    journal.update(replace(journal[key], status="failed", error=why) for key, why in plan.unreadable.items())
    # An input may have moved to the old path of another. So the entries whose keys change are all read before
    # any is stored.
    reused = plan.moved | plan.partial
    rekeyed = {key: journal[key] for key, source in reused.items() if key != source.key}

    def entries() -> Iterator[Entry]:
        for key, source in reused.items():
            entry = rekeyed.get(key) or journal[key]
            checksum = plan.checksums.get(source.key, entry.checksum)
            entry = replace(entry, key=source.key, path=source.path, facts=source.facts, checksum=checksum)
            # The old row is kept, since it says how the kept mask was made.
            if kept := source.kept:
                planned = dict.fromkeys(job.targets(source.base, source.path), 0) | kept
                checksums = {name: value for name, value in entry.checksums.items() if name in kept}
                entry = replace(entry, status="pending", files=planned, checksums=checksums)
                if entry.row:  # Whatever this run writes is measured in its way, even if it is killed.
                    entry.row[MEASURING] = job.pipeline.measuring
            yield entry
        for s in plan.todo:
            if not s.kept:
                yield Entry(
                    s.key, s.path, s.base, s.facts, files=dict.fromkeys(job.targets(s.base, s.path), 0)
                )

    journal.update(entries(), drop=rekeyed)


def _discard(name: str, entry: Entry, guard: OverwriteGuard) -> None:
    # A plain folder of this name may hold the outputs of other inputs, so it stays.
    if name.endswith(".zarr") or not os.path.isdir(guard.out / name):
        guard.discard(name, entry.checksums.get(name, ""))


def _file_identity(path: str | Path) -> tuple[int, int]:
    """A value that is the same for all paths that lead to one file."""
    status = os.stat(path)
    return status.st_dev, status.st_ino
