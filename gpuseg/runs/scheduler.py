"""Decide which files are worked on together, and when. Runs, `fit`, `stream` and `compare` all use this.

An *item* stands for one file. Small files are put in *groups*, and a worker reads, segments and writes a
whole group in one call. All those stages release the GIL, so different groups overlap, and no pixels wait in
a queue. Only a few groups are *in flight*, which means submitted and not yet yielded.

A file's size says little about its number of pixels, but a reader can check a limit against the header. So
each call has a *pixel limit*, and answers `DEFERRED` for a file above it. Such a file is tried again when
fewer workers share the memory.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Sized
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass, field
from enum import Enum
from itertools import islice
from threading import Event
from typing import Any, Final, Generic, TypeVar

from ..backends import DeviceError
from .errors import Stopped
from .executors.protocol import Call, Executor, WorkerDied

Item = TypeVar("Item")
Result = TypeVar("Result")
Failure = TypeVar("Failure")

PIXELS_PER_WORKER = 1 << 25  # the pixel limit while every core has a file
_POLL_SECONDS = 0.1  # how often the stop event is looked at
_GRACE_SECONDS = 2.0  # how long a stopped run waits for the groups that have begun


class Deferred(Enum):
    """The type of `DEFERRED`. As an enum, it keeps its identity when it is pickled."""

    DEFERRED = 0


DEFERRED: Final = Deferred.DEFERRED


@dataclass(frozen=True)
class Grouping:
    """A group ends once it reaches either limit."""

    max_files: int = 128
    max_bytes: int = 1 << 20  # of the files as they are stored
    # With `taper` the last groups get shorter and shorter, so that the workers finish together. Without it,
    # groups are only kept short enough for every worker to get one.
    taper: bool = True


@dataclass(kw_only=True)
class Scheduler(Generic[Item, Result]):
    """Applies `work` to items on an executor. If it is left before the end, it closes the executor.

    Attributes
    ----------
    work : takes the tasks of a group, a pixel limit or None, and a device, and returns a result or
        `DEFERRED` for each task. What it raises ends the whole run. Some executors pickle it.
    size_of : the bytes of an item's file.
    to_task : makes of an item what `work` needs to know of it. By default that is the item itself.
    if_workers_die : the result of an item that kills each worker that tries it. By default that is raised.
    max_workers : how many groups one machine may work on at once; by default one for each core.
    stop : once this is set, the groups that have begun are given a moment to end, and `Stopped` is raised.
    """

    executor: Executor
    work: Callable[[Sequence[Any], int | None, str], Sequence[Result | Deferred]]
    size_of: Callable[[Item], float]
    grouping: Grouping = field(default_factory=Grouping)
    to_task: Callable[[Item], Any] | None = None
    if_workers_die: Callable[[WorkerDied], Result] | None = None
    max_workers: int | None = None
    stop: Event = field(default_factory=Event)
    _n_unfinished: int | None = field(default=None, init=False)  # of this round; None if it is unknown

    def as_completed(self, items: Sequence[Item]) -> Generator[list[tuple[Item, Result]], None, None]:
        """Yield every item with its result, as the groups finish.

        Deferred items get another round with half the workers and twice the pixel limit, and so on. A
        single worker has no limit.
        """
        cores = self.executor.cores
        workers = self.max_workers or cores
        while items:
            pixel_limit = PIXELS_PER_WORKER * cores // workers if workers > 1 else None
            deferred: list[Item] = []
            with closing(self._round(items, workers, pixel_limit, ordered=False)) as groups:
                for group in _joined(groups):
                    deferred += [item for item, result in group if result is DEFERRED]
                    yield [(item, result) for item, result in group if result is not DEFERRED]
            items, workers = deferred, workers // 2

    def in_order(self, items: Iterable[Item]) -> Generator[tuple[Item, Result], None, None]:
        """Yield every item with its result, in their order. `items` may be endless.

        A deferred item is done when its turn comes, with no pixel limit and on all the cores.
        """
        workers = self.max_workers or self.executor.cores
        with closing(self._round(items, workers, PIXELS_PER_WORKER, ordered=True)) as groups:
            for group in groups:
                for item, result in group:
                    if result is DEFERRED:
                        [(_, result)] = self._run_group([item], None, single_threaded=False)
                    assert result is not DEFERRED
                    yield item, result

    def _round(
        self, items: Iterable[Item], workers: int, pixel_limit: int | None, *, ordered: bool
    ) -> Generator[list[tuple[Item, Result | Deferred]], None, None]:
        """Try each item once, with at most `workers` groups running on each machine.

        While no group finishes, an empty one is yielded now and then.
        """
        executor = self.executor
        n_items = self._n_unfinished = len(items) if isinstance(items, Sized) else None
        # With a file for every core, the library's own threads would only compete with the workers.
        single_threaded = min(n_items or workers, workers) >= executor.cores
        groups = self._groups(items, n_items, workers)
        pool = ThreadPoolExecutor(executor.capacity(workers).running, thread_name_prefix="gpuseg-run")
        in_flight: list[Future[list[tuple[Item, Result | Deferred]]]] = []
        finished = False
        try:
            while not self.stop.is_set():
                for group in islice(groups, max(0, executor.capacity(workers).in_flight - len(in_flight))):
                    in_flight.append(pool.submit(self._run_group, group, pixel_limit, single_threaded))
                if finished := not in_flight:
                    return
                awaited = in_flight[:1] if ordered else in_flight
                if not (done := wait(awaited, _POLL_SECONDS, FIRST_COMPLETED).done):
                    yield []
                for future in done:
                    in_flight.remove(future)
                    if self._n_unfinished:
                        self._n_unfinished -= len(future.result())
                    yield future.result()
            for future in wait([each for each in in_flight if not each.cancel()], _GRACE_SECONDS).done:
                if not future.exception():  # the signal may have reached a worker too
                    yield future.result()
            raise Stopped
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            if not finished:
                executor.close()  # this ends the calls that wait for another process
            pool.shutdown(wait=not self.stop.is_set())

    def _groups(self, items: Iterable[Item], n_items: int | None, workers: int) -> Iterator[list[Item]]:
        grouping, n_in_flight = self.grouping, self.executor.capacity(workers).in_flight
        group: list[Item] = []
        n_bytes = 0.0
        for i, item in enumerate(items):
            group.append(item)
            n_bytes += self.size_of(item)
            max_files = grouping.max_files
            if n_items:
                fair_share = (n_items - i) // n_in_flight if grouping.taper else -(-n_items // workers)
                max_files = min(max_files, fair_share)
            if n_bytes >= grouping.max_bytes or len(group) >= max_files:
                yield group
                group, n_bytes = [], 0
        if group:
            yield group

    def _run_group(
        self, group: list[Item], pixel_limit: int | None, single_threaded: bool, is_retry: bool = False
    ) -> list[tuple[Item, Result | Deferred]]:
        """If the group's worker dies, each item is tried again alone, so that only the cause of it fails."""
        tasks = list(map(self.to_task, group)) if self.to_task else group
        call = Call(self.work, tasks, pixel_limit, single_threaded, is_retry, self._n_unfinished)
        try:
            return list(zip(group, self.executor.run(call), strict=True))
        except WorkerDied as error:
            if self.stop.is_set():
                raise Stopped from None
            if len(group) == 1 and (is_retry or error.already_retried):
                if self.if_workers_die is None:
                    raise
                return [(group[0], self.if_workers_die(error))]
        return [self._run_group([item], pixel_limit, single_threaded, is_retry=True)[0] for item in group]


def _joined(groups: Iterator[list[Item]]) -> Iterator[list[Item]]:
    """Join the groups that follow each other quickly, since the caller pays a transaction for each."""
    held: list[Item] = []
    due = 0.0
    try:
        for group in groups:
            held += group
            if held and time.monotonic() >= due:
                ready, held, due = held, [], time.monotonic() + _POLL_SECONDS
                yield ready
    except Exception:  # What was finished before a stop or a fault is still recorded.
        yield held
        raise
    if held:
        yield held


def isolating_failures(
    function: Callable[[list[Item]], Iterable[Result]],
    batch: list[Item],
    on_error: Callable[[Exception], Failure],
) -> Iterator[Result | Failure]:
    """Yield the results of `function(batch)`. If that raises, apply it to one item at a time.

    So one picture that a method refuses, or too little memory for all of them at once, does not fail the
    others. An item that fails alone yields `on_error(error)`. A `DeviceError` is no item's fault, and is
    raised.
    """
    results: list[Result | Failure] | None
    try:
        results = list(function(batch))
    except DeviceError:
        raise
    except Exception as error:
        results = [on_error(error)] if len(batch) == 1 else None
    if results is None:  # outside the `except`, whose traceback would keep the failed call's arrays alive
        for item in batch:
            yield from isolating_failures(function, [item], on_error)
    else:
        yield from results
