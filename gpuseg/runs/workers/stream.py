"""Run a job over many inputs on a thread pool, with a bound on what is in flight.

Each thread reads, fits, encodes and writes a group of files, and all of those release the GIL, so the stages
of different groups overlap and no pixels wait in a queue. A crew may pass a group on to another process.
"""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import islice
from threading import Event

from ..errors import Stopped
from ..inputs.discover import InputFile
from ..jobs.task import Outcome, Task
from .crew import Crew, Work

ROOM = 1 << 25  # pixels that one thread may hold; a larger image takes the place of several threads
_GROUP_FILES = 128
_GROUP_BYTES = 1 << 20
_DECODER_BYTES = 1 << 26  # of a group, where a GPU decodes: a dozen photographs, or more
_GRACE = 2.0  # seconds for which a stopped run waits for the files in hand

Finished = list[tuple[InputFile, Outcome]]


def stream(
    job: Work, sources: list[InputFile], shown: set[str], stop: Event, crew: Crew
) -> Generator[Finished, None, None]:
    """Yield every source with its outcome, a group at a time. `shown` holds keys that get thumbnails.

    A file's size says little about its pixels, but the reader checks a limit from the header. So files that
    are too large for all threads to hold at once come out as "large", and again in a round with half the
    threads, and so on.
    """
    cores = workers = crew.cores
    while sources:
        room = ROOM * cores // workers if workers > 1 else None
        large: list[InputFile] = []
        with closing(_round(job, sources, shown, stop, crew, workers, room)) as groups:
            for finished in groups:
                large += [source for source, outcome in finished if outcome.status == "large"]
                yield finished
        sources, workers = large, workers // 2


def _round(
    job: Work,
    sources: list[InputFile],
    shown: set[str],
    stop: Event,
    crew: Crew,
    workers: int,
    room: int | None,
) -> Generator[Finished, None, None]:
    crowded = min(len(sources), workers) >= crew.cores

    def work(group: list[InputFile]) -> Finished:
        tasks = [
            Task(crew.path(s), s.base, s.key in shown, tuple(s.kept or ()), s.roi, s.inherited, s.stamp)
            for s in group
        ]
        return list(zip(group, crew.call(job, tasks, room, crowded), strict=True))

    in_batches, left = getattr(job, "decodes_in_batches", False), len(sources)
    groups = _batches(sources, workers) if in_batches else _groups(sources, crew.in_flight(workers))
    running: set[Future[Finished]] = set()
    pool = ThreadPoolExecutor(crew.threads(workers), thread_name_prefix="gpuseg-run")
    try:
        while not stop.is_set():
            if not left:
                return
            places = max(0, crew.in_flight(workers) - len(running))
            running.update(pool.submit(work, group) for group in islice(groups, places))
            done, running = wait(running, timeout=0.1, return_when=FIRST_COMPLETED)
            for future in done:
                left -= len(future.result())
                yield future.result()
            if done and crowded:
                crew.note(job, left)
        for future in wait([f for f in running if not f.cancel()], timeout=_GRACE).done:
            if not future.exception():  # the signal may have reached a worker too
                yield future.result()
        raise Stopped
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        if left:
            crew.close()
        pool.shutdown(wait=not stop.is_set())


def _groups(sources: Sequence[InputFile], in_flight: int) -> Iterator[list[InputFile]]:
    """Runs of small files, to share the cost of a call. The last are short, so the threads end together."""
    group: list[InputFile] = []
    size = 0.0
    for i, source in enumerate(sources):
        group.append(source)
        size += source.facts[0]
        if size >= _GROUP_BYTES or len(group) >= min(_GROUP_FILES, (len(sources) - i) // in_flight):
            yield group
            group, size = [], 0


def _batches(sources: Sequence[InputFile], workers: int) -> Iterator[list[InputFile]]:
    """A GPU decodes quickly only when given many files at once, so these stay long to the end."""
    most = min(_GROUP_FILES, -(-len(sources) // workers))
    group: list[InputFile] = []
    size = 0.0
    for source in sources:
        group.append(source)
        size += source.facts[0]
        if size >= _DECODER_BYTES or len(group) >= most or source is sources[-1]:
            yield group
            group, size = [], 0
