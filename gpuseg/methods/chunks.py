"""Pick the device for a call, and take its batches through it in chunks that fit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from ..backends import backend_named, backend_of, choice, choose, threads
from ..backends.protocol import Backend
from ..rules.team import Array
from .batch import Batch, home_of

WHOLE = 1 << 24  # an image of up to so many pixels is never cut, unless memory runs out
SMALLEST = 1 << 14
T = TypeVar("T")


class Work(NamedTuple):
    """What to do with one batch."""

    batch: Batch
    cost: int  # bytes of working memory for a pixel
    job: Callable[[Backend, slice, int], object]  # given some images, and the most pixels to hold of each


def pick(device: str, batches: Sequence[Batch], kind: str) -> Backend:
    """Data on a GPU is segmented there, unless `device` names another."""
    choice.check(device)
    if device in ("auto", "cuda") and batches and batches[0].home.name != "cpu":
        return batches[0].home
    return backend_named(choose(device, sum(b.count * b.size for b in batches), kind).device)


def whole(batch: Batch) -> int:
    """The most pixels of one image that every device takes at once."""
    pixels = WHOLE * 4 // max(4, batch.channels + batch.alpha)
    return max(pixels, batch.shape[-1]) if batch.lazy else pixels  # bands are whole rows


def made_on(backend: Backend, items: Iterable[T]) -> Iterator[T]:
    """Each item is made with the device current, and the consumer runs without."""
    remaining = iter(items)
    while True:
        with backend.current():
            item = next(remaining, None)
        if item is None:
            return
        yield item


def run(backend: Backend, works: Sequence[Work]) -> None:
    resident = any(work.batch.home.name != "cpu" for work in works)
    chunks = []
    for work in works:
        batch = work.batch
        stored = batch.channels + batch.alpha
        pixels = backend.chunk_pixels(work.cost, resident) // (stored if resident else 1)  # 32-bit positions
        limit = max(pixels, whole(batch))
        step = max(1, min(pixels // batch.size, -(-batch.count // (1 if resident else threads.available()))))
        if batch.count * batch.size <= WHOLE // 64:
            step = max(step, min(pixels // batch.size, batch.count))  # too little to share out
        chunks += [(work, lo, min(lo + step, batch.count), limit) for lo in range(0, batch.count, step)]
    if backend.name == "cpu":
        resident |= any(home_of(mask) is not backend for work in works for mask in work.batch.masks)
    backend.each(lambda chunk: _shrinking(backend, *chunk), chunks, resident)


def _shrinking(backend: Backend, work: Work, first: int, last: int, limit: int) -> None:
    """Out of memory, take half the images; of one image, half the pixels."""
    try:
        work.job(backend, slice(first, last), limit)
        return
    except MemoryError:
        if last - first == 1 and min(limit, work.batch.size) <= SMALLEST:
            raise
    # Out here the traceback, and the arrays that it holds, are gone.
    if last - first == 1:
        _shrinking(backend, work, first, last, min(limit, work.batch.size) // 2)
    else:
        _shrinking(backend, work, first, (first + last) // 2, limit)
        _shrinking(backend, work, (first + last) // 2, last, limit)


def store(backend: Backend, target: Array, array: Array) -> None:
    """Copy an array of `backend` into `target`, wherever that is."""
    home = backend_of(target)
    if home is backend or home.name == "cpu":
        backend.store(target, array)
    else:
        on_host = backend.get(array)
        with home.current():
            home.store(target, home.put(on_host))


@contextmanager
def writing(backend: Backend, target: Array) -> Iterator[Any]:
    """An array for kernels to fill, whose content ends in `target`: that itself, if they can reach it."""
    if backend_of(target) is backend and target.flags.c_contiguous:
        yield target
    else:
        array = backend.xp.empty(target.shape, target.dtype)
        yield array
        store(backend, target, array)
