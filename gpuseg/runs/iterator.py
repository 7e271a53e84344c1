"""Files to results, in order, for callers who keep the results themselves."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from .. import files
from ..backends import DeviceError, threads
from ..core import validation
from ..methods.registry import FIND, METHOD_NAMES, default_method, function_of, options_class
from ..picture import Picture
from .errors import RunError
from .inputs.discover import discover
from .workers.crew import keep_freed_memory
from .workers.stream import ROOM

_GROUP_FILES = 32
_GROUP_BYTES = 1 << 17

Method = Callable[[list[Picture]], list[Any]]


class Streamed(NamedTuple):
    """One file. Either `result` or `error` is None."""

    path: Any
    result: Any
    error: Exception | None


def stream(
    paths: Any, method: Any = None, *, max_pixels: int = files.MAX_PIXELS, **options: Any
) -> Generator[Streamed, None, None]:
    """Read and segment files on all cores, and yield `(path, result, error)` for each, in order.

    Only a few files for each core are read ahead. One that fails has its exception in `error`.

    Parameters
    ----------
    paths : a file or a folder, or any iterable of them, even an endless one. Folders are searched.
    method : "adaptive", "threshold", "kmeans", "fcm", "subject", or a `Model`. With none, `segment` finds
        what `find` names, or guesses for each image on its own. `k` alone picks "kmeans", and the keywords
        of `adaptive_kmeans` alone pick "adaptive".
    max_pixels : as in `read`.
    options : the method's keywords, or those of `segment`.
    """
    if method is not None and (wishes := [name for name in options_class(FIND).names() if name in options]):
        raise ValueError(f"{wishes[0]} says what to find and method says how, so they do not go together")
    if hasattr(method, "predict"):
        function = method.predict
    else:
        name = validation.one_of("method", method, METHOD_NAMES) if method else default_method(options)
        function = function_of(name)
    function([], **options)  # a wrong call is refused now, and not once for each file
    if not max_pixels >= 1:
        raise ValueError(f"max_pixels must be at least 1, got {max_pixels}")
    each = [paths] if isinstance(paths, str | bytes | os.PathLike) else paths
    return _in_order(_groups(_files(each)), partial(function, **options), max_pixels)


def _in_order(groups: Iterator[list[Any]], method: Method, most: int) -> Generator[Streamed, None, None]:
    def ahead(group: list[Any]) -> list[Streamed | None]:
        with threads.single_threaded():
            return _segment(group, method, most, ROOM)

    keep_freed_memory()
    workers = threads.count()
    pool = ThreadPoolExecutor(workers, thread_name_prefix="gpuseg-stream")
    waiting: deque[tuple[list[Any], Future[list[Streamed | None]]]] = deque()
    try:
        while True:
            waiting += [(g, pool.submit(ahead, g)) for g in islice(groups, 2 * workers - len(waiting))]
            if not waiting:
                return
            group, future = waiting.popleft()
            for path, item in zip(group, future.result(), strict=True):
                # What was too large to read ahead is done here, on all the threads.
                yield from filter(None, [item] if item else _segment([path], method, most, None))
    finally:
        pool.shutdown(cancel_futures=True)


def _segment(group: list[Any], method: Method, most: int, room: int | None) -> list[Streamed | None]:
    """None stands for a file that `room` pixels, over the whole group, had no place for."""
    items: list[Streamed | None] = [None] * len(group)
    pictures: dict[int, Picture] = {}
    for i, path in enumerate(group):
        if isinstance(path, Streamed):
            items[i] = path
            continue
        limit = most if room is None else min(most, max(room, 1))
        try:
            pictures[i] = files.read(path, max_pixels=limit)
            room = room and room - pictures[i].pixels.size
        except (ValueError, OSError, MemoryError) as error:
            if not (isinstance(error, files.TooLarge | MemoryError) and limit < most):
                items[i] = Streamed(path, None, error)
    for i, pair in zip(pictures, _results(list(pictures.values()), method), strict=True):
        items[i] = Streamed(group[i], *pair)
    return items


def _results(pictures: list[Picture], method: Method) -> list[tuple[Any, Exception | None]]:
    try:
        return [(result, None) for result in method(pictures)]
    except DeviceError:
        raise
    except Exception as error:
        if len(pictures) == 1:
            return [(None, error)]
    return [_results([picture], method)[0] for picture in pictures]


def _files(paths: Iterable[Any]) -> Iterator[Any]:
    """Paths, and a finished item for what must not be opened."""
    for path in paths:
        if not os.path.exists(os.fspath(path)) or os.path.isfile(path):
            yield path
            continue
        try:
            sources = discover([os.fsdecode(path)]).sources
        except RunError as error:
            yield Streamed(path, None, ValueError(str(error)))
        else:
            yield from (Streamed(s.path, None, OSError(s.error)) if s.error else s.path for s in sources)


def _groups(paths: Iterator[Any]) -> Iterator[list[Any]]:
    """Small files share a call of the method."""
    group, size = [], 0
    for path in paths:
        group.append(path)
        with suppress(OSError, TypeError, ValueError):
            size += os.path.getsize(path)
        if size >= _GROUP_BYTES or len(group) == _GROUP_FILES:
            yield group
            group, size = [], 0
    if group:
        yield group
