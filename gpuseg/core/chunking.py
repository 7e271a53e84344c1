"""Pick the device for a call, and take its batches through it in chunks that fit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from ..backends import backend_named, backend_of, choose, gpu_cache, selection, threads
from ..backends.base import Backend
from ..backends.errors import DeviceError
from ..kernels.language import Array
from .batch import RESIDENT_SHARE, Batch, backend_of_pixels
from .fallback import raise_unless_cpu_can_finish

MAX_UNCUT_PIXELS = 1 << 24  # an image of up to so many pixels is never cut, unless memory runs out
SMALLEST = 1 << 14
T = TypeVar("T")


class BatchJob(NamedTuple):
    """What to do with one batch."""

    batch: Batch
    cost: int  # bytes of working memory for a pixel
    job: Callable[[Backend, slice, int], object]  # given some images, and the most pixels to hold of each
    min_cpu_chunk: int = 0  # pixels; above the cache's size, for jobs that make many NumPy calls a chunk


def pick_backend(device: str, batches: Sequence[Batch], kind: str) -> Backend:
    """Data on a GPU is segmented there, unless `device` names another."""
    selection.check_device(device)
    if device in ("auto", "cuda") and batches and batches[0].input_backend.name != "cpu":
        backend = batches[0].input_backend
    else:
        backend = backend_named(choose(device, sum(b.count * b.size for b in batches), kind).device)
    if batches and backend.name != "cpu":
        gpu_cache.record_use(kind)
    return backend


class Chunk(NamedTuple):
    work: BatchJob
    first: int
    last: int
    limit: int = 0  # the most pixels to hold of each image
    held: bool = False  # whether its pixels stay on the GPU once they have been uploaded


def max_piece_size(batch: Batch) -> int:
    """The most pixels of one image that every device takes at once."""
    pixels = MAX_UNCUT_PIXELS * 4 // max(4, batch.channels + batch.alpha)
    return max(pixels, batch.shape[-1]) if batch.on_demand else pixels  # bands are whole rows


def iterate_on(backend: Backend, items: Iterable[T]) -> Iterator[T]:
    """Each item is made with the device current, and the consumer runs without."""
    remaining = iter(items)
    while True:
        with backend.current():
            item = next(remaining, None)
        if item is None:
            return
        yield item


def run(backend: Backend, works: Sequence[BatchJob], device: str = "") -> None:
    """`device` is what the caller asked for. Under "auto", the CPU finishes what a GPU cannot."""
    resident = any(work.batch.input_backend.name != "cpu" for work in works)
    done: list[Chunk] = []
    try:
        _run(backend, [Chunk(work, 0, work.batch.count) for work in works], resident, done)
        return
    except (DeviceError, MemoryError) as error:
        if resident:
            raise
        raise_unless_cpu_can_finish(backend, device, error)
    _run(backend_named("cpu"), list(_undone(works, done)), resident, [])


def _undone(works: Sequence[BatchJob], done: list[Chunk]) -> Iterator[Chunk]:
    finished = {(id(chunk.work), i) for chunk in done for i in range(chunk.first, chunk.last)}
    for work in works:
        first = 0
        for is_done, stretch in groupby((id(work), i) in finished for i in range(work.batch.count)):
            last = first + len(list(stretch))
            if not is_done:
                yield Chunk(work, first, last)
            first = last


def _run(backend: Backend, stretches: list[Chunk], resident: bool, done: list[Chunk]) -> None:
    chunks = [chunk for stretch in stretches for chunk in _cut(backend, stretch, resident)]
    if backend.name == "cpu":
        resident |= any(
            backend_of_pixels(mask) is not backend for each in stretches for mask in each.work.batch.masks
        )
    backend.for_each_chunk(lambda chunk: _shrinking(backend, chunk, done), chunks, resident)
    backend.trim_memory_pool()


def _cut(backend: Backend, stretch: Chunk, resident: bool) -> list[Chunk]:
    work, batch, count = stretch.work, stretch.work.batch, stretch.last - stretch.first
    stored = batch.channels + batch.alpha
    pixels = backend.chunk_pixels(work.cost, resident) // (stored if resident else 1)  # 32-bit positions
    limit = max(pixels, max_piece_size(batch))
    if backend.name == "cpu":
        pixels = max(pixels, min(work.min_cpu_chunk, 8 * pixels))
    step = max(1, min(pixels // batch.size, -(-count // (1 if resident else threads.available()))))
    if count * batch.size <= MAX_UNCUT_PIXELS // 64:
        step = max(step, min(pixels // batch.size, count))  # too little to share out
    held = backend.name != "cpu" and batch.input_backend.name == "cpu" and not batch.on_demand
    if held and batch.size > limit:
        # With room to spare, a large image from the host is treated as one that lay on the GPU already.
        room = int(backend.free_bytes() * RESIDENT_SHARE) // min(max(batch.count, 1), threads.available())
        held = batch.image_bytes <= room
        if batch.size * work.cost <= room:
            limit = max(limit, backend.chunk_pixels(work.cost, True) // stored)
    starts = range(stretch.first, stretch.last, step)
    return [Chunk(work, first, min(first + step, stretch.last), limit, held) for first in starts]


def _shrinking(backend: Backend, chunk: Chunk, done: list[Chunk]) -> None:
    """Out of memory, take half the images; of one image, half the pixels, and keep none of them."""
    work, first, last, limit, held = chunk
    try:
        with work.batch.held_on(backend, slice(first, last)) if held else nullcontext():
            work.job(backend, slice(first, last), limit)
        done.append(chunk)
        return
    except MemoryError:
        if last - first == 1 and min(limit, work.batch.size) <= SMALLEST:
            raise
    # Out here the traceback, and the arrays that it holds, are gone.
    if last - first == 1:
        _shrinking(backend, Chunk(work, first, last, min(limit, work.batch.size) // 2), done)
    else:
        _shrinking(backend, chunk._replace(last=(first + last) // 2), done)
        _shrinking(backend, chunk._replace(first=(first + last) // 2), done)


def store(backend: Backend, target: Array, array: Array) -> None:
    """Copy an array of `backend` into `target`, wherever that is."""
    input_backend = backend_of(target)
    if input_backend is backend or input_backend.name == "cpu":
        backend.store(target, array)
    else:
        on_host = backend.get(array)
        with input_backend.current():
            input_backend.store(target, input_backend.put(on_host))


@contextmanager
def output_buffer(backend: Backend, target: Array) -> Iterator[Any]:
    """An array for kernels to fill, whose content ends in `target`: that itself, if they can reach it."""
    if backend_of(target) is backend and target.flags.c_contiguous:
        yield target
    else:
        array = backend.xp.empty(target.shape, target.dtype)
        yield array
        store(backend, target, array)
