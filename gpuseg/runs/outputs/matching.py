"""Recognise an input by its content, after it has been moved, renamed or given new time stamps."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ... import files
from ...addresses import is_address
from ...backends import threads
from ..inputs.discover import SIZE, InputFile, Inputs, place_of
from ..jobs.job import Job
from . import checksums, format_1
from .journal import Entry, Journal


class UnmatchedEntry(NamedTuple):
    """A journal entry whose input is no longer at its path with the recorded size and time stamps."""

    key: str
    base: str
    size: float
    checksum: str
    searched: bool  # whether this run searched the folder that held its input

    @classmethod
    def of(cls, entry: Entry, *, searched: bool) -> "UnmatchedEntry":
        return cls(entry.key, entry.base, entry.facts[SIZE], entry.checksum, searched)


class InputMatcher:
    """Matches entries to inputs by checksum. It reads each input at most once."""

    def __init__(self, inputs: Inputs, journal: Journal, job: Job) -> None:
        self._inputs, self._journal, self._job = inputs, journal, job
        self.checksums: dict[str, str] = {}  # by the source's key
        self.errors: dict[str, str] = {}  # why a source could not be read, by its key

    def read(self, sources: Iterable[InputFile]) -> None:
        """Compute the checksums of these sources, on several threads."""

        def read_one(source: InputFile) -> None:
            if error := source.error or (source.roi and source.roi.error):
                self.errors[source.key] = error
                return
            try:
                self.checksums[source.key] = checksums.of_input(source.path, source.roi, source.slices)
            except OSError as cause:
                what = "" if is_address(source.key) else f"cannot open {cause.filename or 'this file'}: "
                self.errors[source.key] = f"{what}{cause.strerror}"

        unread = [s for s in sources if s.key not in self.checksums and s.key not in self.errors]
        if self._inputs.copies:
            self._inputs.copies.expect(source.key for source in unread)
        threads.for_each(read_one, unread)

    def same(self, entry: UnmatchedEntry, source: InputFile) -> bool:
        """Whether `source` has the content from which `entry` was made. Call `read` on it first."""
        if source.key not in self.checksums or entry.size != source.facts[SIZE]:
            return False
        if entry.checksum:
            return entry.checksum == self.checksums[source.key]
        return format_1.same_input(self._journal[entry.key], source, self._job)

    def find_moved(self, entries: list[UnmatchedEntry], new_sources: list[InputFile]) -> dict[str, InputFile]:
        """For each entry whose input was moved or renamed, its new source, by the entry's key.

        If several files have the same content, one with the same relative path is preferred, and then one
        with the same file name. A file with another name matches only if the entry's old folder was searched.
        """
        sizes = {entry.size for entry in entries}
        candidates = [source for source in new_sources if source.facts[SIZE] in sizes]
        self.read(candidates)
        candidates = [source for source in candidates if source.key in self.checksums]
        # Each rule gives a name to entries and to sources, which must be equal for a match.
        name_rules: list[tuple[Callable[[UnmatchedEntry], str | None], Callable[[InputFile], str]]] = [
            (lambda e: e.base, lambda s: files.stem(self._inputs.name(s.key))),
            (lambda e: os.path.basename(place_of(e.key)), lambda s: os.path.basename(place_of(s.key))),
            (lambda e: "" if e.searched and e.checksum else None, lambda s: ""),
        ]
        found: dict[str, InputFile] = {}
        for name_of_entry, name_of_source in name_rules:
            waiting: dict[tuple[str | None, object], list[UnmatchedEntry]] = {}
            for entry in reversed(entries):
                if entry.key not in found:
                    waiting.setdefault((name_of_entry(entry), entry.checksum or entry.size), []).append(entry)
            unmatched = []
            for source in candidates:
                name = name_of_source(source)
                similar = waiting.get((name, self.checksums[source.key])) or waiting.get(
                    (name, source.facts[SIZE])
                )
                if similar and self.same(similar[-1], source):
                    found[similar.pop().key] = source
                else:
                    unmatched.append(source)
            candidates = unmatched
        return found
