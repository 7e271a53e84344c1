"""Plan a run: compare its inputs with the journal, to find what is done, out of date or still to do.

An entry is the journal's record of one input, and its key is that input's absolute path. A base is the name
of an input's outputs, such as `a/b` for `masks/a/b.png`. A retouched output is one that the user has edited.
docs/command.md lists the cases under "Running again".
"""

import os
import posixpath
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ... import files
from ...addresses import is_address, safe_name
from ...files.slices import read_file_or_slices
from ..annotations import is_annotation
from ..annotations.reruns import are_current, is_readable
from ..errors import cause_of
from ..inputs.discover import MODIFIED, InputFile, Inputs, place_of
from ..jobs.job import Job
from .journal import MEASURING, Entry, Journal
from .matching import InputMatcher, UnmatchedEntry
from .naming import bases, fold
from .ownership import OverwriteGuard
from .renaming import with_base


@dataclass
class Plan:
    """What a run will do. Entries are named by the keys that they have before the plan is carried out."""

    todo: list[InputFile]  # the inputs to segment
    stale: list[str] = field(default_factory=list)  # entries to drop, together with their files
    # Entries whose input is unchanged but has a new path or new time stamps, each with that input.
    moved: dict[str, InputFile] = field(default_factory=dict)
    # Entries that keep some outputs and lack others, each with its input.
    partial: dict[str, InputFile] = field(default_factory=dict)
    # Entries that keep their outputs while their input cannot be read, each with the error.
    unreadable: dict[str, str] = field(default_factory=dict)
    gone: list[str] = field(default_factory=list)  # entries whose input was removed; their files stay
    bases: dict[str, str] = field(default_factory=dict)  # entries to rename, each with its new base
    checksums: dict[str, str] = field(default_factory=dict)  # of the sources that were read, by their keys
    damaged: set[str] = field(default_factory=set)  # stale entries that could not be read
    replaced: list[str] = field(default_factory=list)  # stale entries whose input changed
    renamed: int = 0  # how many inputs got a longer base because an earlier run's input has the usual one


def make_plan(inputs: Inputs, journal: Journal, job: Job, guard: OverwriteGuard, *, start_over: bool) -> Plan:
    """Give every input its base, and decide what to do with each entry. No output is changed."""
    if start_over:
        _set_bases(inputs, bases([inputs.name(source.key) for source in inputs.sources], set()))
        return Plan(inputs.sources, stale=[entry.key for entry in journal])
    planner = _Planner(inputs, journal, job, guard)
    planner.classify_entries()
    planner.compare_contents()
    planner.assign_bases()
    planner.find_work()
    return planner.plan


class _Planner:
    """The state that the steps of `make_plan` share."""

    def __init__(self, inputs: Inputs, journal: Journal, job: Job, guard: OverwriteGuard) -> None:
        self.inputs, self.journal, self.job, self.guard = inputs, journal, job, guard
        self.matcher = InputMatcher(inputs, journal, job)
        self.plan = Plan([], checksums=self.matcher.checksums)
        self.sources = {source.key: source for source in inputs.sources}
        self.input_of: dict[str, InputFile] = {}  # the unchanged input of an entry, by the entry's key
        # Entries whose input is not at its path, or has changed. They may yet match a file that was moved.
        self.unmatched: list[UnmatchedEntry] = []
        self.restamped: list[UnmatchedEntry] = []  # entries whose input has another size or time stamp
        # The output folder may also hold results for inputs that this call does not name. Those keep their
        # rows and bases. `reserved` holds their folded bases, and `other_names` their relative paths.
        self.reserved: set[str] = set()
        self.other_names: list[str] = []

    def classify_entries(self) -> None:
        """Classify the entries by the paths, sizes and time stamps of their inputs, without reading any."""
        inputs, plan, out = self.inputs, self.plan, self.job.out
        for entry in self.journal.checked():
            source = self.sources.get(entry.key)
            if entry.status == "damaged":
                plan.stale.append(entry.key)
                plan.damaged.add(entry.key)
            elif source and entry.facts == source.facts and not source.error:
                self.input_of[entry.key] = source
            elif not any(os.path.lexists(f"{out}/{name}") for name in entry.files) and (
                # An entry without facts is that of a listed file that was missing.
                source or entry.files or inputs.covers(entry.key) or not any(entry.facts[: MODIFIED + 1])
            ):
                plan.stale.append(entry.key)
            elif source:
                self.restamped.append(UnmatchedEntry.of(entry, searched=True))
            elif entry.status == "gone" or inputs.covers(entry.key):
                self.unmatched.append(UnmatchedEntry.of(entry, searched=True))
            elif os.path.lexists(place_of(entry.key)) or is_address(entry.key):
                self.reserved.add(fold(entry.base))
                # `a.jpg` and `a.png` must keep their distinct bases even if this call names only one.
                if entry.key.startswith(inputs.root):
                    self.other_names.append(inputs.name(entry.key))
            else:
                self.unmatched.append(UnmatchedEntry.of(entry, searched=False))

    def compare_contents(self) -> None:
        """Use checksums to settle the entries whose input has new time stamps or is missing."""
        plan, matcher = self.plan, self.matcher
        matcher.read(self.sources[each.key] for each in self.restamped)
        for each in self.restamped:
            source = self.sources[each.key]
            if matcher.same(each, source):
                self.input_of[each.key] = source
            elif error := matcher.errors.get(source.key) or self._decoding_error(each.key, source):
                self.input_of[each.key], plan.unreadable[each.key] = source, error
            else:
                self.unmatched.append(each)
        if self.unmatched:
            new_sources = [source for source in self.inputs.sources if source.key not in self.input_of]
            self.input_of |= matcher.find_moved(self.unmatched, new_sources)
        for candidate in self.unmatched:
            if candidate.key in self.input_of:
                continue
            if candidate.key in self.sources:
                plan.stale.append(candidate.key)
                plan.replaced.append(candidate.key)
            elif candidate.searched:
                plan.gone.append(candidate.key)
            else:
                self.reserved.add(fold(candidate.base))

    def _decoding_error(self, key: str, source: InputFile) -> str:
        """Why a changed input cannot be decoded, if one of its outputs was retouched; otherwise "".

        The input may be only half copied, and that is no reason to set the user's work aside.
        """
        entry = self.journal[key]
        existing = (name for name in entry.files if os.path.lexists(self.job.out / name))
        if not all(self.guard.is_own(name, entry.checksums.get(name, "")) for name in existing):
            try:
                picture = read_file_or_slices(
                    source.path, source.slices, max_pixels=self.job.max_pixels, lazy="auto"
                )
                if source.slices:  # Any of them may be the one that is half copied.
                    deque(files.parts(picture), maxlen=0)
            except (OSError, files.ReadError, MemoryError) as error:
                return cause_of(error)
        return ""

    def assign_bases(self) -> None:
        """Give each input its base, and plan to rename any outputs of removed inputs that hold it."""
        inputs, plan = self.inputs, self.plan
        names = [inputs.name(source.key) for source in inputs.sources] + self.other_names
        _set_bases(inputs, bases(names, self.reserved))
        if self.reserved:
            plan.renamed = sum(s.base != b for s, b in zip(inputs.sources, bases(names, set()), strict=False))
        # The outputs of a removed input cannot be made again, so they get a longer name and are not deleted.
        if plan.gone:
            needed = {fold(source.base) for source in inputs.sources}
            gone = {key: self.journal[key].base for key in plan.gone}
            displaced = [key for key, base in gone.items() if fold(base) in needed]
            names = [
                posixpath.join(posixpath.dirname(gone[key]), safe_name(Path(key).name)) for key in displaced
            ]
            taken = needed | self.reserved | set(map(fold, gone.values()))
            plan.bases |= zip(displaced, bases(names, taken), strict=True)

    def find_work(self) -> None:
        """Check which outputs of the unchanged inputs exist, and list the inputs that are not done."""
        plan, job, done = self.plan, self.job, set()
        unchecked = []
        for entry in self.journal:
            if (source := self.input_of.get(entry.key)) is None:
                continue
            if entry.base != source.base:
                plan.bases[entry.key] = source.base
            if entry.key in plan.unreadable:
                done.add(source.key)
                continue
            intact = dict(_intact_files(entry, job.out))
            # A mask is inherited if an earlier release made it and a new fit would give a different one. One
            # with a checksum but no row is not: it comes from a killed run of this release.
            inherited = job.inherits(entry.row) and bool(entry.row or not entry.checksums)
            is_measured_alike = entry.row.get(MEASURING, {}) == job.pipeline.measuring
            if entry.row and not is_measured_alike:
                intact = self._still_right(entry, intact)
            is_annotated = not job.pipeline.annotations or are_current(entry, job.out, intact, job.folders)
            if not is_annotated:
                intact = self._without_own_annotations(entry, intact)
            folders_present = {name.partition("/")[0] for name in intact}
            if (
                entry.status == "ok"
                and is_measured_alike
                and is_annotated
                and folders_present.issuperset(job.folders_for(entry.row["planes"]))
                and entry.tables.keys() >= job.tables.keys()
            ):
                done.add(source.key)
                # Fitting again could not recognise this input later, so its checksum is recorded now.
                if inherited and not entry.checksum:
                    unchecked.append(source)
                    plan.moved[entry.key] = source
                elif (entry.key, entry.path, entry.facts) != (source.key, source.path, source.facts):
                    plan.moved[entry.key] = source
            elif "masks" in folders_present or (intact and not inherited):
                # The outputs that exist are kept, since the user may have retouched them.
                source.kept = {with_base(name, source.base): size for name, size in intact.items()}
                source.inherited, plan.partial[entry.key] = inherited, source
                source.predates_channels = "masks" in folders_present and job.predates_channels(entry.row)
            else:
                plan.stale.append(entry.key)
                plan.bases.pop(entry.key, None)
        self.matcher.read(unchecked)
        plan.todo = [source for source in self.inputs.sources if source.key not in done]

    def _without_own_annotations(self, entry: Entry, intact: dict[str, int]) -> dict[str, int]:
        """The outputs that stay when the annotations are out of date. Edited annotations are among them."""
        return {
            name: size
            for name, size in intact.items()
            if not (is_annotation(name) and self.guard.is_own(name, entry.checksums.get(name, "")))
        }

    def _still_right(self, entry: Entry, intact: dict[str, int]) -> dict[str, int]:
        """The outputs that stay when the objects are measured in another way.

        Those are the masks and labels. They hold the scale, so for a new one only retouched ones stay.
        """
        scale = entry.row.get(MEASURING, {}).get("pixel_size")
        is_rescaled = scale != self.job.pipeline.measuring.get("pixel_size")
        return {
            name: size
            for name, size in intact.items()
            if name.startswith(("masks/", "labels/"))
            and not (is_rescaled and self.guard.is_own(name, entry.checksums.get(name, "")))
        }


def _set_bases(inputs: Inputs, names: list[str]) -> None:
    for source, base in zip(inputs.sources, names, strict=False):
        source.base = base


def _intact_files(entry: Entry, out: Path) -> Iterator[tuple[str, int]]:
    """The entry's files that exist and are readable, with their sizes.

    A retouched file counts, and a corrupt one does not. A file that a killed run wrote but did not record
    counts too, since files are written atomically and the user may have retouched it since.
    """
    for name, recorded in entry.files.items():
        path = f"{out}/{name}"
        try:
            size = files.size_of(path)
            if is_annotation(name):  # That of an image with no object may be empty.
                if size != recorded and not is_readable(path):
                    continue
            elif size != recorded or not size:
                with suppress(files.PagesDiffer):  # Its pages were all found, as a document's should be.
                    files.read(path, lazy="auto")
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, files.ReadError):
            if recorded and os.path.islink(path):  # Its target may be on an unplugged disk.
                yield name, recorded
        except OSError:  # The file may be readable again later.
            if os.path.lexists(path):
                yield name, recorded
        else:
            yield name, recorded or size
