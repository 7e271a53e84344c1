"""Tell gpuseg's own files from the user's, and move the user's out of the way instead of destroying them.

A file is gpuseg's own only while its checksum is the one that was recorded for it. The checksum goes into a
receipt just before the file gets its name, so a kill leaves no file without one. The journal takes over the
receipts of masks and other outputs. Those of documents (tables, the report and run.json) stay here.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ... import files
from ...files import writing
from . import checksums
from .layout import SET_ASIDE, STATE

_RECEIPTS = f"{STATE}/receipts"
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Receipt(NamedTuple):
    checksum: str
    input_checksum: str
    name: str  # relative to OUT


class Changes(NamedTuple):
    """What the summary must report, even if the run that did it was killed."""

    replaced: int  # masks whose input changed
    set_aside: int


def set_aside(folder: Path, name: str) -> Path:
    """Move `folder/name` to `folder/set-aside/name`, numbered if that is taken, and return its new path."""
    first = folder / SET_ASIDE / name
    first.parent.mkdir(parents=True, exist_ok=True)
    paths = (first if n == 1 else first.with_stem(f"{first.stem}~{n}") for n in count(1))
    path = next(path for path in paths if not os.path.lexists(path))
    shutil.move(folder / name, path)
    return path


def set_aside_note(folder: Path) -> str:
    return f"files that may be your own work were in the way, and were moved to {folder / SET_ASIDE}"


class OverwriteGuard:
    """Stands between a writer and the files that it would replace or delete in one output folder."""

    def __init__(self, out: Path, input_checksum: str = "") -> None:
        self.out, self._input_checksum = out, input_checksum
        self.written: dict[str, str] = {}  # the checksums of what was written, by name
        self._documents: dict[str, set[str]] = {}

    def guarding(self) -> AbstractContextManager[None]:
        """Within this, files that this thread writes get a receipt, and destroy nothing of the user's."""
        return writing.before_replacing(self._make_way)

    def discard(self, name: str, *own: str) -> None:
        """Delete a file if it is gpuseg's own, and otherwise set it aside. `own` are its checksums."""
        path = f"{self.out}/{name}"
        if not os.path.lexists(path):
            return
        if self.is_own(name, *own):
            files.remove(path)
        else:
            self.set_aside(name)

    def is_own(self, name: str, *own: str) -> bool:
        path, known = f"{self.out}/{name}", {*own, *self._documents.get(name, ())} - {""}
        if not known or os.path.islink(path) or not (os.path.isfile(path) or os.path.isdir(path)):
            return False
        try:
            return checksums.of_file(path) in known
        except OSError:
            return False

    def set_aside(self, name: str) -> None:
        self._note("moves", Receipt("", "", name))
        set_aside(self.out, name)

    def note_replaced(self, key: str) -> None:
        self._note("replaced", Receipt("", "", key))

    def adopt(self, name: str) -> None:
        """Take a document as it stands for gpuseg's own."""
        self._note_document(name, checksums.of_file(self.out / name))

    def load(self) -> None:
        for receipt in self.receipts("documents"):
            self._documents.setdefault(receipt.name, set()).add(receipt.checksum)

    def receipts(self, kind: str) -> Iterator[Receipt]:
        for path in (self.out / _RECEIPTS).glob(f"{kind}-*"):
            *whole, _ = path.read_bytes().split(b"\0")  # a full disk may have cut the last one short
            for record in whole:
                with suppress(TypeError):
                    yield Receipt(*os.fsdecode(record).split(" ", 2))

    def forget(self, kind: str) -> None:
        for path in list((self.out / _RECEIPTS).glob(f"{kind}-*")):
            path.unlink()

    def finish(self) -> Changes:
        """Drop spent receipts, and count what has changed since a run last finished."""
        changes = Changes(len(set(self.receipts("replaced"))), sum(1 for _ in self.receipts("moves")))
        current = [
            r for r in self.receipts("documents") if self.written.get(r.name, r.checksum) == r.checksum
        ]
        older = set((self.out / _RECEIPTS).glob("documents-*"))
        latest = self.out / _RECEIPTS / f"documents-{os.urandom(4).hex()}"
        latest.write_bytes(b"".join(map(_encoded, set(current))))
        for path in older - {latest}:
            path.unlink()
        for kind in ("outputs", "replaced", "moves"):
            self.forget(kind)
        return changes

    def _make_way(self, temporary: str, path: str, data: bytes | None) -> None:
        prefix = f"{self.out}/"
        name = path[len(prefix) :] if path.startswith(prefix) else Path(path).relative_to(self.out).as_posix()
        checksum = checksums.of_file(temporary) if data is None else checksums.of_bytes(data)
        # A plain folder in the way fails the write, since it may hold the outputs of other inputs.
        in_the_way = os.path.lexists(path) and (name.endswith(".zarr") or not os.path.isdir(path))
        if in_the_way and not self.is_own(name, checksum):
            self.set_aside(name)
        if "/" in name:
            self._note("outputs", Receipt(checksum, self._input_checksum, name))
        else:
            self._note_document(name, checksum)
        self.written[name] = checksum

    def _note_document(self, name: str, checksum: str) -> None:
        self._note("documents", Receipt(checksum, "", name))
        self._documents.setdefault(name, set()).add(checksum)

    def _note(self, kind: str, receipt: Receipt) -> None:
        # Each process has a file of its own, since appending is not atomic on network file systems.
        path = f"{self.out}/{_RECEIPTS}/{kind}-{writing.PROCESS_TOKEN}-{os.getpid()}"
        try:
            descriptor = os.open(path, _APPEND, 0o666)
        except FileNotFoundError:
            os.makedirs(self.out / _RECEIPTS, exist_ok=True)
            descriptor = os.open(path, _APPEND, 0o666)
        try:
            os.write(descriptor, _encoded(receipt))
        finally:
            os.close(descriptor)


def _encoded(receipt: Receipt) -> bytes:
    return os.fsencode(" ".join(receipt)) + b"\0"
