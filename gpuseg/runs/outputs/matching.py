"""Decide whether an input is the one that a journal entry was made from, whatever its path and stamps."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ... import files
from ...backends import threads
from ..inputs.discover import InputFile, Inputs
from ..jobs.job import Job
from . import checksums, format_1
from .journal import Entry, Journal


class Orphan(NamedTuple):
    """An entry whose input is no longer at its path."""

    key: str
    base: str
    size: float
    checksum: str
    searched: bool  # whether this call searched the place where it was

    @classmethod
    def of(cls, entry: Entry, *, searched: bool) -> "Orphan":
        return cls(entry.key, entry.base, entry.facts[0], entry.checksum, searched)


class Matcher:
    """Reads an input only if its size leaves the question open, and then only once."""

    def __init__(self, inputs: Inputs, journal: Journal, job: Job) -> None:
        self._inputs, self._journal, self._job = inputs, journal, job
        self.checksums: dict[str, str] = {}  # by the source's key
        self.errors: dict[str, str] = {}  # why a source could not be read, likewise

    def read(self, sources: Iterable[InputFile]) -> None:
        def read_one(source: InputFile) -> None:
            if error := source.error or (source.roi and source.roi.error):
                self.errors[source.key] = error
                return
            try:
                self.checksums[source.key] = checksums.of_input(source.path, source.roi)
            except OSError as cause:
                self.errors[source.key] = f"cannot open {cause.filename or 'this file'}: {cause.strerror}"

        unread = [s for s in sources if s.key not in self.checksums and s.key not in self.errors]
        threads.for_each(read_one, unread)

    def same(self, orphan: Orphan, source: InputFile) -> bool:
        """The source must have been read."""
        if source.key not in self.checksums or orphan.size != source.facts[0]:
            return False
        if orphan.checksum:
            return orphan.checksum == self.checksums[source.key]
        return format_1.same_input(self._journal[orphan.key], source, self._job)

    def find_moved(self, orphans: list[Orphan], newcomers: list[InputFile]) -> dict[str, InputFile]:
        """The sources that orphans have become, by the orphan's key.

        Among equal files, the same place in the tree counts first, and then the same name. A file with
        another name is a match only if the orphan was in a folder that is searched.
        """
        sizes = {orphan.size for orphan in orphans}
        left = [source for source in newcomers if source.facts[0] in sizes]
        self.read(left)
        left = [source for source in left if source.key in self.checksums]
        labels: list[tuple[Callable[[Orphan], str | None], Callable[[InputFile], str]]] = [
            (lambda o: o.base, lambda s: files.stem(self._inputs.name(s.key))),
            (lambda o: os.path.basename(o.key), lambda s: os.path.basename(s.key)),
            (lambda o: "" if o.searched and o.checksum else None, lambda s: ""),
        ]
        found: dict[str, InputFile] = {}
        for of_orphan, of_source in labels:
            waiting: dict[tuple[str | None, object], list[Orphan]] = {}
            for orphan in reversed(orphans):
                if orphan.key not in found:
                    waiting.setdefault((of_orphan(orphan), orphan.checksum or orphan.size), []).append(orphan)
            unmatched = []
            for source in left:
                label = of_source(source)
                alike = waiting.get((label, self.checksums[source.key])) or waiting.get(
                    (label, source.facts[0])
                )
                if alike and self.same(alike[-1], source):
                    found[alike.pop().key] = source
                else:
                    unmatched.append(source)
            left = unmatched
        return found
