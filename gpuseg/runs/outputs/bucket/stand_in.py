"""The local folder that stands in for OUT, and the order in which its changes are published.

The folder starts as a copy of the prefix. A picture that has the size that the journal records is only a
*placeholder*, an empty file of that size, until its content is needed. The run then treats the folder like
any OUT, and so decides what is gpuseg's own. A publication has four steps, and may be killed in any:

1. Files that were set aside are uploaded. So are spare copies of those that were renamed.
2. Outdated outputs are deleted. A journal that lists a missing output only has its input done again.
3. The receipts and the journal are uploaded.
4. New outputs are uploaded, then the tables, and then run.json. The journal already lists each.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from .... import files
from ....addresses import OutAddress, safe_name
from ....files.remote.s3 import S3Store
from ....files.remote.scratch import Scratch
from ....files.remote.stores import N_REQUESTS
from ....files.zarr_folders import ZARR_METADATA_FILES
from ... import annotations
from ...errors import RunError, writing_to
from ...inputs.discover import Inputs
from ...jobs.job import Job
from .. import checksums
from ..journal import Journal
from ..layout import FORMAT, JOURNAL, MANIFEST, SET_ASIDE, STATE, output_folders, read_manifest
from ..publishing import Publisher
from .prefix import ADVICE, Prefix

_JOURNAL, _RECEIPTS = f"{STATE}/{JOURNAL}", f"{STATE}/receipts"
_DOCUMENT_SUFFIXES = (".csv", ".geojson", ".html", ".json", ".txt", ".yaml")
_PICTURE_SUFFIXES = (".png", ".tif", ".nii.gz")
_PUBLISH_SECONDS = 1.0  # the least time between two publications while the run works
_JOURNAL_SHARE = 0.1  # of the run's time that uploading the whole journal again and again may take

Identity = tuple[int, int, int]  # A file's inode, size and time. Renaming keeps them, and replacing does not.


class _Published(NamedTuple):
    etag: str
    identity: Identity  # of the local file that stands for the object


@contextmanager
def standing_in(out: OutAddress, job: Job, *, overwrite: bool) -> Iterator["StandIn"]:
    """Lock the prefix and make its stand-in. Errors of the run name the address, not the stand-in."""
    address = out.parts
    if address.scheme not in ("s3://", "s3a://"):
        raise RunError(
            f"{out} cannot be an output folder: only on S3 can gpuseg make its writes conditional, without "
            f"which a retouched mask or another run's could be overwritten; {ADVICE}"
        )
    with writing_to(out):
        store, scratch = S3Store(address), Scratch()
        try:
            with closing(Prefix(store, str(out), scratch.path)) as prefix:
                stand_in = StandIn(prefix, scratch.path / "out")
                try:
                    stand_in.fill(job, overwrite=overwrite)
                    yield stand_in
                except RunError as error:
                    raise RunError(str(error).replace(str(stand_in.folder), str(out))) from None
                finally:
                    stand_in.close()
        finally:
            scratch.close()


class StandIn(Publisher):
    def __init__(self, prefix: Prefix, folder: Path) -> None:
        self.folder, self._prefix = folder, prefix
        self._pool = ThreadPoolExecutor(N_REQUESTS, thread_name_prefix="gpuseg-publish")
        self._published: dict[str, _Published] = {}
        self._placeholders: set[str] = set()
        self._output_folders: tuple[str, ...] = ()
        self._journal_etag: str | None = None
        self._journal_checksum = ""
        self._waiting: list[str] = []  # outputs that are recorded and not yet being uploaded
        self._uploads: list[Future[None]] = []
        self._next_publication = 0.0

    @property
    def n_set_aside(self) -> int:  # type: ignore[override]
        return len(self._prefix.moved_aside)

    def close(self) -> None:
        """Once this returns, nothing more is written, so the lease may be given up."""
        self._pool.shutdown(cancel_futures=True)

    def fill(self, job: Job, *, overwrite: bool) -> None:
        """Copy what a run may look at."""
        (self.folder / STATE).mkdir(parents=True)
        listing = {name: facts for name, facts in self._prefix.listing().items() if name == safe_name(name)}
        if _JOURNAL in listing:
            self._journal_etag = listing[_JOURNAL][1]
            self._prefix.fetch(_JOURNAL, f"{self.folder}/{_JOURNAL}")
        documents = (name for name in listing if "/" not in name and name.endswith(_DOCUMENT_SUFFIXES))
        self._copy([*documents, *(name for name in listing if name.startswith(f"{_RECEIPTS}/"))], listing)
        self._output_folders = tuple(f"{name}/" for name in {*job.folders, *output_folders(self.folder)})
        earlier = read_manifest(self.folder) or {}
        # Annotations follow a retouched mask, so a run that has them reads every mask, as --overwrite does.
        kinds = {*job.pipeline.annotations, *earlier.get("settings", {}).get("save", ())}
        reads_all = overwrite or not kinds.isdisjoint({*annotations.SUFFIXES, *annotations.DOCUMENTS})
        sizes = {} if reads_all or earlier.get("format_version") != FORMAT else self._recorded_sizes()
        outputs = [name for name in listing if name.startswith((*self._output_folders, f"{SET_ASIDE}/"))]
        self._placeholders = {
            name
            for name in outputs
            if name.startswith(f"{SET_ASIDE}/") or sizes.get(name) == listing[name][0]
        }
        self._copy(outputs, listing)

    def _recorded_sizes(self) -> dict[str, int]:
        # The run itself reports a damaged journal.
        with suppress(sqlite3.DatabaseError), closing(Journal(self.folder / _JOURNAL)) as journal:
            sizes = (each for entry in journal if entry.checksum for each in entry.files.items())
            return {name: size for name, size in sizes if size and name.endswith(_PICTURE_SUFFIXES)}
        return {}

    def _copy(self, names: list[str], listing: dict[str, tuple[int, str]]) -> None:
        for name in names:
            try:
                os.makedirs(os.path.dirname(path := self._path(name)), exist_ok=True)
                with open(path, "xb") as file:
                    file.truncate(listing[name][0] if name in self._placeholders else 0)
            except (FileExistsError, NotADirectoryError):
                raise RunError(
                    f"{self._prefix.out}/{name} cannot be told from another object or folder there; rename it"
                ) from None
        wanted = (name for name in names if name not in self._placeholders)
        self._for_each(lambda name: self._prefix.fetch(name, self._path(name)), wanted)
        for name in names:
            self._note_copy(name, listing[name][1])

    def _note_copy(self, name: str, etag: str) -> None:
        # No file that the run writes has this time, even if it gets a deleted one's inode.
        os.utime(self._path(name), (0, 0))
        self._published[name] = _Published(etag, _identity(self._path(name)))

    def check_inputs(self, inputs: Inputs) -> None:
        self._prefix.can_delete()  # An unsafe store is refused before any work.
        folders = tuple(f"{self._prefix.out}/{name}" for name in self._output_folders)
        for source in inputs.sources:
            if source.key.startswith(folders):
                raise RunError(
                    f"the input {source.path} lies where the outputs go; choose another output folder"
                )

    def fetch(self, *names: str) -> None:
        self._for_each(self._fill_placeholder, self._placeholders.intersection(names))

    def _fill_placeholder(self, name: str) -> None:
        if self._identities([name]).get(name) == self._published[name].identity:
            self._prefix.fetch(name, self._path(name))
            self._placeholders.discard(name)
            self._note_copy(name, self._published[name].etag)

    def prepared(self, journal: Journal) -> None:
        present = self._identities(self._walk(""))
        self._publish(journal, present, removed=self._published.keys() - present.keys())
        self._next_publication = 0.0  # If outputs cannot be written, the first one shows it.

    def recorded(self, journal: Journal, names: Iterable[str]) -> None:
        self._waiting += names
        if time.monotonic() < self._next_publication:
            return
        self._await_uploads()
        names, self._waiting = self._waiting, []
        if any(name in self._published or name.endswith(".zarr") for name in names):
            names = [*self._walk(SET_ASIDE), *(inner for name in names for inner in self._walk(name))]
            self._publish(journal, self._identities(names))
        else:  # They are all new, so the run need not wait for them.
            self._publish_state(journal)
            self._uploads = [self._pool.submit(self._upload, name) for name in names]

    def stopped(self, journal: Journal) -> None:
        self._next_publication = 0.0
        self.recorded(journal, ())
        self._await_uploads()

    def finished(self, journal: Journal) -> None:
        self._await_uploads()
        self._waiting = []
        self._publish(journal, self._identities(self._walk("")))

    def _publish(
        self, journal: Journal, present: dict[str, Identity], removed: Iterable[str] | None = None
    ) -> None:
        """`removed` is given only when the folder has just been prepared, since only that removes outputs."""
        published, prefix = self._published, self._prefix
        changed = [
            name
            for name, identity in present.items()
            if not name.startswith(f"{STATE}/")
            and (name not in published or published[name].identity != identity)
        ]
        outdated = [name for name in removed or () if not name.startswith((f"{STATE}/", f"{SET_ASIDE}/"))]
        outdated += [name for name in changed if name in published and "/" in name]
        if outdated and not prefix.can_delete():
            raise RunError(
                f"{prefix.out}/{outdated[0]} is outdated, but its server has no conditional deletes, without "
                "which a retouched mask could be lost; choose another output folder"
            )
        names_before = {each.identity: name for name, each in published.items()} if changed else {}
        origins = {name: names_before[present[name]] for name in changed if present[name] in names_before}
        hollow = (name for name, origin in origins.items() if origin in self._placeholders)
        self._for_each(lambda name: prefix.fetch(origins[name], self._path(name)), hollow)

        aside = {name for name in changed if name.startswith(f"{SET_ASIDE}/")}
        self._for_each(self._upload_aside, aside)
        renamed = (name for name in origins if name not in aside)
        spares = self._for_each(lambda name: prefix.set_aside(origins[name], self._path(name)), renamed)
        for tier in reversed(_in_tiers(outdated)):
            self._for_each(lambda name: prefix.delete(name, published.pop(name).etag), tier)
        self._placeholders.difference_update(outdated)
        # A journal cannot be used without run.json, and a finished run.json must not precede the outputs.
        if removed is not None and MANIFEST in changed:
            changed.remove(MANIFEST)
            self._upload(MANIFEST)
        self._publish_state(journal)
        for tier in _in_tiers(name for name in changed if name not in aside):
            self._for_each(self._upload, tier)
        if prefix.can_delete():
            self._for_each(lambda spare: prefix.delete(*spare), spares)

    def _publish_state(self, journal: Journal) -> None:
        began, published = time.monotonic(), self._published
        # An output is uploaded only once the journal has its checksum, so its receipt is not needed.
        receipts = self._identities(
            n for n in self._walk(_RECEIPTS) if not n.startswith(f"{_RECEIPTS}/outputs-")
        )
        changed = [n for n in receipts if n not in published or published[n].identity != receipts[n]]
        uploads = self._pool.map(self._upload, changed)  # Neither they nor the journal need the other.
        journal.save_copy(copy := self.folder.with_name(JOURNAL))
        if (checksum := checksums.of_file(copy)) != self._journal_checksum:
            self._journal_etag = self._prefix.write(_JOURNAL, str(copy), self._journal_etag)
            self._journal_checksum = checksum
        copy.unlink()
        list(uploads)
        dropped = [name for name in published if name.startswith(_RECEIPTS) and name not in receipts]
        self._for_each(self._prefix.forget, dropped)
        for name in dropped:
            del published[name]
        now = time.monotonic()
        self._next_publication = now + max(_PUBLISH_SECONDS, (now - began) / _JOURNAL_SHARE)

    def _upload(self, name: str) -> None:
        path, earlier = self._path(name), self._published.get(name)
        identity = _identity(path)
        self._published[name] = _Published(self._prefix.write(name, path, earlier and earlier.etag), identity)

    def _upload_aside(self, name: str) -> None:
        path = self._path(name)
        self._published[name] = _Published(
            self._prefix.set_aside(name.partition("/")[2], path)[1], _identity(path)
        )

    def _await_uploads(self) -> None:
        while self._uploads:
            self._uploads.pop().result()

    def _for_each(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return list(self._pool.map(function, items))

    def _path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def _walk(self, name: str) -> Iterator[str]:
        """The names of the files at or below `name`."""
        if os.path.isfile(self._path(name)):
            yield name
        for folder, subfolders, leaves in os.walk(self._path(name)):
            subfolders[:] = [each for each in subfolders if not files.is_temporary(each)]
            start = Path(folder).relative_to(self.folder).as_posix()
            yield from (
                f"{start}/{leaf}".removeprefix("./") for leaf in leaves if not files.is_temporary(leaf)
            )

    def _identities(self, names: Iterable[str]) -> dict[str, Identity]:
        return {name: _identity(path) for name in names if os.path.isfile(path := self._path(name))}


def _identity(path: str) -> Identity:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _in_tiers(names: Iterable[str]) -> list[list[str]]:
    """In the order of uploading. A Zarr's metadata follows its chunks, or a part would pass for the whole."""
    tiers: list[list[str]] = [[], [], [], []]
    for name in names:
        is_metadata = name.rpartition("/")[2] in ZARR_METADATA_FILES
        tiers[3 if name == MANIFEST else 2 if "/" not in name else is_metadata].append(name)
    return tiers
