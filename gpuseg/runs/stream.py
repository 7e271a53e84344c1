"""Run a job over many inputs on a thread pool, with a bound on what is in flight.

Each thread reads, fits, encodes and writes a group of files, and all of those release the GIL, so the stages
of different groups overlap and no pixels wait in a queue.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from itertools import islice
from threading import Event

from ..backends import threads
from .discover import Source
from .errors import Stopped
from .job import Job, Outcome, Task

ROOM = 1 << 25  # pixels that one thread may hold; a larger image takes the place of several threads
_GROUP_FILES = 64
_GROUP_BYTES = 1 << 20
_GRACE = 2.0  # seconds for which a stopped run waits for the files in hand

Finished = list[tuple[Source, Outcome]]


def stream(job: Job, sources: list[Source], shown: set[str], stop: Event) -> Iterator[Finished]:
    """Yield every source once with its outcome, a group at a time. `shown` holds keys that get thumbnails.

    A file's size says little about its pixels, but the reader checks a limit from the header. So files that
    are too large for all threads to hold at once are put off to a round with half the threads, and so on.
    """
    cores = workers = threads.count()
    while sources:
        room = ROOM * cores // workers if workers > 1 else None
        large: list[Source] = []
        for finished in _round(job, sources, shown, stop, workers, room):
            large += [source for source, outcome in finished if outcome.status == "large"]
            yield [pair for pair in finished if pair[1].status != "large"]
        sources, workers = large, workers // 2


def _round(
    job: Job, sources: list[Source], shown: set[str], stop: Event, workers: int, room: int | None
) -> Iterator[Finished]:
    # With a file for every core, the library's own threads would only get in the way.
    crowded = min(len(sources), workers) >= threads.count()

    def work(group: list[Source]) -> Finished:
        tasks = [Task(s.path, s.base, s.key in shown, tuple(s.kept or ())) for s in group]
        with threads.alone() if crowded else nullcontext():
            return list(zip(group, job(tasks, room), strict=True))

    groups = _groups(sources, workers)
    running: set[Future[Finished]] = set()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="gpuseg-run")
    try:
        while not stop.is_set():
            running.update(pool.submit(work, group) for group in islice(groups, 2 * workers - len(running)))
            if not running:
                return
            done, running = wait(running, timeout=0.1, return_when=FIRST_COMPLETED)
            for future in done:
                yield future.result()
        for future in wait([f for f in running if not f.cancel()], timeout=_GRACE).done:
            yield future.result()
        raise Stopped
    finally:
        pool.shutdown(wait=not stop.is_set(), cancel_futures=True)


def _groups(sources: Sequence[Source], workers: int) -> Iterator[list[Source]]:
    """Runs of small files, to share the cost of a call. The last are short, so the threads end together."""
    group: list[Source] = []
    size = 0.0
    for i, source in enumerate(sources):
        group.append(source)
        size += source.facts[0]
        if size >= _GROUP_BYTES or len(group) >= min(_GROUP_FILES, (len(sources) - i) // (2 * workers)):
            yield group
            group, size = [], 0
