"""Compare the inputs with the journal: what is done, what is stale, what is left to do."""

import os
import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ... import files
from ..errors import cause_of
from ..inputs.discover import InputFile, Inputs
from ..jobs.job import Job
from .journal import Entry, Journal
from .matching import Matcher, Orphan
from .naming import bases, fold
from .ownership import OverwriteGuard
from .renaming import with_base


@dataclass
class Plan:
    """Entries are named by the keys that they have before the plan is carried out."""

    todo: list[InputFile]
    stale: list[str] = field(default_factory=list)  # entries to drop, with their files
    moved: dict[str, InputFile] = field(default_factory=dict)  # entries whose input has a new path or stamp
    partial: dict[str, InputFile] = field(
        default_factory=dict
    )  # entries that keep some outputs, and lack others
    unreadable: dict[str, str] = field(default_factory=dict)  # entries that wait for their input, with why
    gone: list[str] = field(default_factory=list)  # entries whose input was removed; their files stay
    bases: dict[str, str] = field(default_factory=dict)  # entries whose files get this new name
    checksums: dict[str, str] = field(default_factory=dict)  # of the sources that were read, by their keys
    damaged: set[str] = field(default_factory=set)  # stale entries that could not be read
    replaced: list[str] = field(default_factory=list)  # stale entries whose input changed
    renamed: int = 0  # inputs that yielded their plain name to an input of an earlier call


def make_plan(inputs: Inputs, journal: Journal, job: Job, guard: OverwriteGuard, *, afresh: bool) -> Plan:
    """Name the outputs of every source, and sort the work. No output is touched."""
    if afresh:
        _name(inputs, bases([inputs.name(source.key) for source in inputs.sources], set()))
        return Plan(inputs.sources, stale=[entry.key for entry in journal])
    planner = _Planner(inputs, journal, job, guard)
    planner.sort_entries()
    planner.compare_contents()
    planner.give_names()
    planner.find_work()
    return planner.plan


class _Planner:
    def __init__(self, inputs: Inputs, journal: Journal, job: Job, guard: OverwriteGuard) -> None:
        self.inputs, self.journal, self.job, self.guard = inputs, journal, job, guard
        self.matcher = Matcher(inputs, journal, job)
        self.plan = Plan([], checksums=self.matcher.checksums)
        self.sources = {source.key: source for source in inputs.sources}
        self.owners: dict[str, InputFile] = {}  # the unchanged input of an entry, by the entry's key
        self.orphans: list[Orphan] = []
        self.touched: list[Orphan] = []  # entries whose input has another size or time stamp
        # OUT may also hold results for inputs that this call does not name. They keep their rows and names.
        self.reserved: set[str] = set()
        self.others: list[str] = []

    def sort_entries(self) -> None:
        inputs, plan, out = self.inputs, self.plan, self.job.out
        for entry in self.journal.checked():
            source = self.sources.get(entry.key)
            if entry.status == "damaged":
                plan.stale.append(entry.key)
                plan.damaged.add(entry.key)
            elif source and entry.facts == source.facts and not source.error:
                self.owners[entry.key] = source
            elif not any(os.path.lexists(f"{out}/{name}") for name in entry.files) and (
                source or entry.files or entry.key.startswith(inputs.folders)
            ):
                plan.stale.append(entry.key)
            elif source:
                self.touched.append(Orphan.of(entry, searched=True))
            elif entry.status == "gone" or entry.key.startswith(inputs.folders):
                self.orphans.append(Orphan.of(entry, searched=True))
            elif os.path.lexists(entry.key):
                self.reserved.add(fold(entry.base))
                if entry.key.startswith(inputs.root):  # a twin is a twin, even if this call leaves it out
                    self.others.append(inputs.name(entry.key))
            else:
                self.orphans.append(Orphan.of(entry, searched=False))

    def compare_contents(self) -> None:
        plan, matcher = self.plan, self.matcher
        matcher.read(self.sources[each.key] for each in self.touched)
        for each in self.touched:
            source = self.sources[each.key]
            if matcher.same(each, source):
                self.owners[each.key] = source
            elif error := matcher.errors.get(source.key) or self._undecodable(each.key, source):
                self.owners[each.key], plan.unreadable[each.key] = source, error
            else:
                self.orphans.append(each)
        if self.orphans:
            newcomers = [source for source in self.inputs.sources if source.key not in self.owners]
            self.owners |= matcher.find_moved(self.orphans, newcomers)
        for orphan in self.orphans:
            if orphan.key in self.owners:
                continue
            if orphan.key in self.sources:
                plan.stale.append(orphan.key)
                plan.replaced.append(orphan.key)
            elif orphan.searched:
                plan.gone.append(orphan.key)
            else:
                self.reserved.add(fold(orphan.base))

    def _undecodable(self, key: str, source: InputFile) -> str:
        """A file that is half copied says nothing yet about the mask that the user retouched."""
        entry = self.journal[key]
        there = (name for name in entry.files if os.path.lexists(self.job.out / name))
        if not all(self.guard.is_own(name, entry.checksums.get(name, "")) for name in there):
            try:
                files.read(source.path, max_pixels=self.job.max_pixels, lazy="auto")
            except (OSError, files.ReadError, MemoryError) as error:
                return cause_of(error)
        return ""

    def give_names(self) -> None:
        inputs, plan = self.inputs, self.plan
        names = [inputs.name(source.key) for source in inputs.sources] + self.others
        _name(inputs, bases(names, self.reserved))
        if self.reserved:
            plan.renamed = sum(s.base != b for s, b in zip(inputs.sources, bases(names, set()), strict=False))
        if plan.gone:  # outputs that cannot be made again give way by taking a longer name
            needed = {fold(source.base) for source in inputs.sources}
            gone = {key: self.journal[key].base for key in plan.gone}
            ousted = [key for key, base in gone.items() if fold(base) in needed]
            names = [posixpath.join(posixpath.dirname(gone[key]), os.path.basename(key)) for key in ousted]
            taken = needed | self.reserved | set(map(fold, gone.values()))
            plan.bases |= zip(ousted, bases(names, taken), strict=True)

    def find_work(self) -> None:
        plan, job, done = self.plan, self.job, set()
        unchecked = []
        for entry in self.journal:
            if (source := self.owners.get(entry.key)) is None:
                continue
            if entry.base != source.base:
                plan.bases[entry.key] = source.base
            if entry.key in plan.unreadable:
                done.add(source.key)
                continue
            intact = dict(_intact(entry, job.out))
            filled = {name.partition("/")[0] for name in intact}
            # A mask that has a receipt but no row yet is from this release.
            inherited = job.inherits(entry.row) and bool(entry.row or not entry.checksums)
            if (
                entry.status == "ok"
                and filled.issuperset(job.folders)
                and entry.tables.keys() >= job.tables.keys()
            ):
                done.add(source.key)
                if inherited and not entry.checksum:  # no new fit could recognise its input later
                    unchecked.append(source)
                    plan.moved[entry.key] = source
                elif (entry.key, entry.path, entry.facts) != (source.key, source.path, source.facts):
                    plan.moved[entry.key] = source
            elif "masks" in filled or (intact and not inherited):  # they may have been retouched
                source.kept = {with_base(name, source.base): size for name, size in intact.items()}
                source.inherited, plan.partial[entry.key] = inherited, source
            else:
                plan.stale.append(entry.key)
                plan.bases.pop(entry.key, None)
        self.matcher.read(unchecked)
        plan.todo = [source for source in self.inputs.sources if source.key not in done]


def _name(inputs: Inputs, names: list[str]) -> None:
    for source, base in zip(inputs.sources, names, strict=False):
        source.base = base


def _intact(entry: Entry, out: Path) -> Iterator[tuple[str, int]]:
    """Its files that are there, with their sizes. A retouched one counts, and a torn one does not.

    A file that a killed run had claimed counts too, since it appeared whole and may have been retouched.
    """
    for name, recorded in entry.files.items():
        path = f"{out}/{name}"
        try:
            size = files.size_of(path)
            if size != recorded or not size:
                files.read(path, lazy="auto")
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, files.ReadError):
            if recorded and os.path.islink(path):  # its target may be on a disk that is unplugged
                yield name, recorded
        except OSError:  # it cannot be read just now
            if os.path.lexists(path):
                yield name, recorded
        else:
            yield name, recorded or size
