"""Local copies of remote files: fetched a little before they are needed, and deleted soon after."""

import errno
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary, finalize

from ...addresses import is_address, safe_name, shown
from ..atomic_writes import remove
from ..names import split_suffix
from .scratch import Scratch
from .search import RemoteFile, one_file
from .stores import N_REQUESTS, StoredObject

if TYPE_CHECKING:
    from ...picture import Picture

# The copies that are fetched ahead stay within this size, and so do those that are kept for a second use.
BUDGET_BYTES = 1 << 28
_LEAST_COST = BUDGET_BYTES // 1024  # A small file counts as this much, which limits their number too.


@dataclass
class _Copy:
    path: str
    cost: int
    fetches: list[Future[None]]
    n_users: int = 0


class _Shelf:
    """The addresses of copies that nobody is using, oldest first."""

    def __init__(self) -> None:
        self.costs: dict[str, int] = {}
        self.total = 0

    def add(self, address: str, cost: int) -> None:
        self.costs[address] = cost
        self.total += cost

    def take(self, address: str) -> None:
        self.total -= self.costs.pop(address, 0)


class Copies:
    """The copies of `files`, which are by address.

    While it is referred to and not closed, `local_copy` takes them from here, unless it is not `shared`.
    """

    def __init__(self, files: Mapping[str, RemoteFile], *, shared: bool = True) -> None:
        self.files = files
        self._max_size: float = float("inf")  # a larger file is not fetched any more
        self._scratch, self._numbers = Scratch(), count()
        self._pool = ThreadPoolExecutor(N_REQUESTS, thread_name_prefix="gpuseg-fetch")
        self._lock = threading.RLock()  # The garbage collector may call `release` at any moment.
        self._copies: dict[str, _Copy] = {}
        self._expected: deque[str] = deque()
        self._wanted: set[str] = set()  # those of `_expected` that have not been asked for meanwhile
        # A copy that was only sampled is still to be worked on, so those that are spent do not displace it.
        self._ahead, self._sampled, self._spent = _Shelf(), _Shelf(), _Shelf()
        if shared:
            _shared[id(self)] = self

    def expect(self, addresses: Iterable[str]) -> None:
        """Fetch these ahead, in their order."""
        with self._lock:
            self._expected += (new := [address for address in addresses if address in self.files])
            self._wanted.update(new)
            self._fetch_ahead()

    def acquire(self, address: str) -> str:
        """Wait for a copy and return its path, which is valid until `release`. Raises `OSError`."""
        with self._lock:
            if address not in self._copies and self.files[address].size > self._max_size:
                raise OSError(errno.EFBIG, "it is not worth fetching")
            copy = self._copies.get(address) or self._start(address)
            copy.n_users += 1
            self._wanted.discard(address)
            for shelf in (self._ahead, self._sampled, self._spent):
                shelf.take(address)
            self._fetch_ahead()
        if error := next(filter(None, [fetch.exception() for fetch in copy.fetches]), None):
            with self._lock:
                if self._copies.get(address) is copy:
                    self._drop(address)
            raise error
        return copy.path

    def release(self, address: str, *, is_spent: bool = False) -> None:
        with self._lock:
            copy, shelf = self._copies[address], self._spent if is_spent else self._sampled
            copy.n_users -= 1
            if not copy.n_users:
                shelf.add(address, copy.cost)
            while shelf.total > BUDGET_BYTES and len(shelf.costs) > 1:
                shelf.take(oldest := next(iter(shelf.costs)))
                self._drop(oldest)

    def fetch_no_more(self, *, unless_small: bool) -> None:
        """From now on, asking for a file that has no copy raises `OSError`."""
        self._max_size = BUDGET_BYTES if unless_small else -1

    def close(self) -> None:
        _shared.pop(id(self), None)
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._scratch.close()

    def _fetch_ahead(self) -> None:
        while self._expected and self._ahead.total < BUDGET_BYTES:
            if (address := self._expected.popleft()) in self._wanted:
                self._wanted.remove(address)
                copy = self._copies.get(address) or self._start(address)
                if not copy.n_users and address not in self._ahead.costs:
                    self._sampled.take(address)
                    self._spent.take(address)
                    self._ahead.add(address, copy.cost)

    def _start(self, address: str) -> _Copy:
        file = self.files[address]
        # Some formats are told by their suffix. The rest of an object's name may not suit a file.
        suffix = split_suffix(file.name.rpartition("/")[2])[1]
        path = f"{self._scratch.path}/{next(self._numbers)}{safe_name('_' + suffix[:16])}"
        fetches = [self._pool.submit(_fetch, file, each, path) for each in file.objects]
        copy = self._copies[address] = _Copy(path, max(file.size, _LEAST_COST), fetches)
        return copy

    def _drop(self, address: str) -> None:
        path = self._copies.pop(address).path
        file = self.files[address]
        is_folder = file.objects[0].name.startswith(f"{file.name}/")
        for each in [path] if is_folder else [_path_of(file, stored, path) for stored in file.objects]:
            with suppress(OSError):
                remove(each)


_shared: WeakValueDictionary[int, Copies] = WeakValueDictionary()


def _latest_first() -> list[Copies]:
    return [copies for reference in _shared.valuerefs()[::-1] if (copies := reference())]


def _path_of(file: RemoteFile, stored: StoredObject, path: str) -> str:
    """Where one of a file's objects goes, if the file's copy is at `path`."""
    if not stored.name.startswith(file.name):  # A world file's suffix takes the place of its image's.
        return os.path.splitext(path)[0] + os.path.splitext(stored.name)[1]
    rest = stored.name[len(file.name) :]
    return f"{path}/{safe_name(rest[1:])}" if rest.startswith("/") else path + rest


def _fetch(file: RemoteFile, stored: StoredObject, path: str) -> None:
    if (target := _path_of(file, stored, path)).startswith(f"{path}/"):
        os.makedirs(os.path.dirname(target), exist_ok=True)
    try:
        file.store.fetch(stored.name, target)
    except OSError as error:
        raise OSError(error.errno, f"cannot fetch it: {error.strerror}") from None
    if os.path.getsize(target) < stored.size:
        raise OSError(errno.ESTALE, "cannot fetch it: it was cut short, or has changed since it was listed")


def _holder_of(address: str) -> Copies | None:
    return next((copies for copies in _latest_first() if address in copies.files), None)


def _copies_of_one(address: str) -> tuple[Copies, str]:
    try:
        file = one_file(address)
    except OSError as error:
        raise OSError(error.errno, error.strerror, shown(address)) from None
    return Copies({file.address: file}, shared=False), file.address


@contextmanager
def local_copy(address: str) -> Iterator[str]:
    """The path of a copy, which lasts as long as the context. A local path is yielded as it is."""
    if not is_address(address):
        yield address
    elif copies := _holder_of(address):
        path = copies.acquire(address)
        try:
            yield path
        finally:
            copies.release(address)
    else:
        copies, address = _copies_of_one(address)
        with closing(copies):
            yield copies.acquire(address)


def read_copy(address: str, read: Callable[[str], "Picture"]) -> "Picture":
    """Apply `read` to a copy. If it leaves the pixels in their file, that stays for as long as they do."""
    end: Callable[[], None]
    if holder := _holder_of(address):
        copies, end = holder, partial(holder.release, address)
    else:
        copies, address = _copies_of_one(address)
        end = copies.close
    path, reader = copies.acquire(address), None
    try:
        picture = read(path)
        reader = getattr(picture.pixels, "reader", None)
        return picture
    finally:
        if reader:
            finalize(reader, end)
        else:
            end()


def expect(addresses: list[str]) -> None:
    """Have the run that these belong to fetch them ahead."""
    for copies in _latest_first():
        copies.expect(addresses)
