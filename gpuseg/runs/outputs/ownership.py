"""Distinguish gpuseg's own files from the user's, and move the user's aside instead of destroying them.

A file is gpuseg's own only while its checksum is the one that was recorded for it. Just before a written file
appears under its name, its checksum is appended to a log in `.gpuseg/receipts/`. That record is its receipt.
So even after a kill, every file that gpuseg wrote has a recorded checksum.

There are four kinds of receipt:
- "outputs": masks and other files in subfolders. These are dropped once the journal has the checksums.
- "documents": the tables, the report and run.json. These are kept from run to run.
- "replaced" and "moves": masks whose input changed, and files that were set aside. The summary counts them.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from ... import files
from ...files import atomic_writes
from ...files.names import split_suffix
from . import checksums
from .layout import SET_ASIDE, STATE

_RECEIPT_FOLDER = f"{STATE}/receipts"
_APPEND_FLAGS = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Receipt(NamedTuple):
    checksum: str  # of the file that was written
    input_checksum: str  # of the input from which it was made
    name: str  # relative to the output folder


class Changes(NamedTuple):
    """What the summary must report, including what earlier runs did before they were killed."""

    replaced: int  # masks whose input changed
    set_aside: int  # files that were moved to `set-aside/`


def set_aside(folder: Path, name: str) -> Path:
    """Move `folder/name` to `folder/set-aside/name`, numbered if that is taken, and return its new path."""
    first = folder / SET_ASIDE / name
    first.parent.mkdir(parents=True, exist_ok=True)
    stem, suffix = split_suffix(first.name)
    paths = (first if n == 1 else first.with_name(f"{stem}~{n}{suffix}") for n in count(1))
    path = next(path for path in paths if not os.path.lexists(path))
    shutil.move(folder / name, path)
    return path


def set_aside_note(folder: Path) -> str:
    return f"files that may be your own work were in the way, and were moved to {folder / SET_ASIDE}"


class OverwriteGuard:
    """Checks each file of the output folder `out` before it is replaced or deleted.

    `input_checksum` goes into the receipts of outputs, and is that of the input from which they are made.
    """

    def __init__(self, out: Path, input_checksum: str = "") -> None:
        self.out, self._input_checksum = out, input_checksum
        self.written: dict[str, str] = {}  # the checksums of what was written, by name
        self._documents: dict[str, set[str]] = {}  # the checksums that gpuseg recorded, by name
        self.before_reading: Callable[[str], None] = lambda name: None  # It may have to fetch the content.

    def guarding(self) -> AbstractContextManager[None]:
        """In this context, each file that this thread writes gets a receipt, and replaces no user's file."""
        return atomic_writes.before_replacing(self._before_replacing)

    def discard(self, name: str, *own_checksums: str) -> None:
        """Delete a file if it is gpuseg's own, and otherwise set it aside."""
        path = f"{self.out}/{name}"
        if not os.path.lexists(path):
            return
        if self.is_own(name, *own_checksums):
            files.remove(path)
        else:
            self.set_aside(name)

    def is_own(self, name: str, *own_checksums: str) -> bool:
        """Whether the file has one of `own_checksums`, or the checksum of a document's receipt."""
        path, known = f"{self.out}/{name}", {*own_checksums, *self._documents.get(name, ())} - {""}
        if not known or os.path.islink(path) or not (os.path.isfile(path) or os.path.isdir(path)):
            return False
        self.before_reading(name)
        try:
            return checksums.of_file(path) in known
        except OSError:
            return False

    def set_aside(self, name: str) -> None:
        self._write_receipt("moves", Receipt("", "", name))
        set_aside(self.out, name)

    def note_replaced(self, key: str) -> None:
        """Record for the summary that the input `key` has changed, so that its mask is replaced."""
        self._write_receipt("replaced", Receipt("", "", key))

    def adopt(self, name: str) -> None:
        """Record a document, with its present content, as gpuseg's own."""
        self._record_document(name, checksums.of_file(self.out / name))

    def load(self) -> None:
        """Read the receipts that earlier runs left for documents."""
        for receipt in self.receipts("documents"):
            self._documents.setdefault(receipt.name, set()).add(receipt.checksum)

    def receipts(self, kind: str) -> Iterator[Receipt]:
        for path in (self.out / _RECEIPT_FOLDER).glob(f"{kind}-*"):
            *records, _ = path.read_bytes().split(b"\0")  # A full disk may have truncated the last one.
            for record in records:
                with suppress(TypeError):
                    yield Receipt(*os.fsdecode(record).split(" ", 2))

    def forget(self, kind: str) -> None:
        """Delete all receipts of one kind."""
        for path in list((self.out / _RECEIPT_FOLDER).glob(f"{kind}-*")):
            path.unlink()

    def finish(self) -> Changes:
        """Delete the receipts that are no longer needed, and count the changes since a run last finished."""
        changes = Changes(len(set(self.receipts("replaced"))), sum(1 for _ in self.receipts("moves")))
        current = [
            r for r in self.receipts("documents") if self.written.get(r.name, r.checksum) == r.checksum
        ]
        older = set((self.out / _RECEIPT_FOLDER).glob("documents-*"))
        latest = self.out / _RECEIPT_FOLDER / f"documents-{os.urandom(4).hex()}"
        latest.write_bytes(b"".join(map(_encoded, set(current))))
        for path in older - {latest}:
            path.unlink()
        for kind in ("outputs", "replaced", "moves"):
            self.forget(kind)
        return changes

    def _before_replacing(self, path: str, content: bytes | str, may_replace: bool) -> None:
        """The hook for `atomic_writes`: set aside a user's file at `path`, and write a receipt."""
        prefix = f"{self.out}/"
        name = path[len(prefix) :] if path.startswith(prefix) else Path(path).relative_to(self.out).as_posix()
        checksum = checksums.of_file(content) if isinstance(content, str) else checksums.of_bytes(content)
        # A plain folder is never moved, since it may hold the outputs of other inputs. The write then fails.
        is_taken = may_replace and os.path.lexists(path)
        in_the_way = is_taken and (name.endswith(".zarr") or not os.path.isdir(path))
        if in_the_way and not self.is_own(name, checksum):
            self.set_aside(name)
        if "/" in name:
            self._write_receipt("outputs", Receipt(checksum, self._input_checksum, name))
        else:
            self._record_document(name, checksum)
        self.written[name] = checksum

    def _record_document(self, name: str, checksum: str) -> None:
        self._write_receipt("documents", Receipt(checksum, "", name))
        self._documents.setdefault(name, set()).add(checksum)

    def _write_receipt(self, kind: str, receipt: Receipt) -> None:
        # Each process has a file of its own, since appending is not atomic on network file systems.
        path = f"{self.out}/{_RECEIPT_FOLDER}/{kind}-{atomic_writes.PROCESS_TOKEN}-{os.getpid()}"
        try:
            descriptor = os.open(path, _APPEND_FLAGS, 0o666)
        except FileNotFoundError:
            os.makedirs(self.out / _RECEIPT_FOLDER, exist_ok=True)
            descriptor = os.open(path, _APPEND_FLAGS, 0o666)
        try:
            os.write(descriptor, _encoded(receipt))
        finally:
            os.close(descriptor)


def _encoded(receipt: Receipt) -> bytes:
    return os.fsencode(" ".join(receipt)) + b"\0"
