"""Pick the device for a call, and take its batches through it in chunks that fit its cache or memory.

A *chunk* is a range of a batch's images that one thread, or one CUDA stream, works on at once.
"""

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

MAX_UNCUT_PIXELS = 1 << 24  # an image of up to so many pixels is one piece, unless memory runs out
MIN_PIECE_PIXELS = 1 << 14  # if pieces this small do not fit, the `MemoryError` is passed on
T = TypeVar("T")


class BatchJob(NamedTuple):
    """What to do with one batch."""

    batch: Batch
    cost: int  # bytes of working memory for a pixel
    # It gets the device, a chunk's images, and the most pixels of each image that it may hold at once.
    process: Callable[[Backend, slice, int], object]
    # Pixels. A job that makes many small NumPy calls for each chunk gains from chunks beyond the CPU's cache.
    min_cpu_chunk: int = 0


class Chunk(NamedTuple):
    job: BatchJob
    first: int
    last: int  # exclusive
    limit: int = 0  # the most pixels of each image to hold at once
    keep_on_gpu: bool = False  # whether its pixels stay on the GPU once they have been uploaded


def pick_backend(device: str, batches: Sequence[Batch], kind: str) -> Backend:
    """The device that does the work. Data on a GPU stays there, unless `device` names another.

    `kind` says how costly a pixel is, as `backends.choose` takes it.
    """
    selection.check_device(device)
    if device in ("auto", "cuda") and batches and batches[0].input_backend.name != "cpu":
        backend = batches[0].input_backend
    else:
        backend = backend_named(choose(device, sum(b.count * b.size for b in batches), kind).device)
    if batches and backend.name != "cpu":
        gpu_cache.record_use(kind)
    return backend


def max_piece_size(batch: Batch) -> int:
    """The most pixels of one image that every device takes at once."""
    pixels = MAX_UNCUT_PIXELS * 4 // max(4, batch.channels + batch.alpha)
    return max(pixels, batch.shape[-1]) if batch.on_demand else pixels  # a file is read in whole rows


def iterate_on(backend: Backend, items: Iterable[T]) -> Iterator[T]:
    """Advance an iterator with the device current, but run the caller's loop body without."""
    remaining = iter(items)
    while True:
        with backend.current():
            item = next(remaining, None)
        if item is None:
            return
        yield item


def run(backend: Backend, jobs: Sequence[BatchJob], device: str = "") -> None:
    """Process every image of every job. Under the `device` "auto", the CPU finishes for a failed GPU."""
    input_on_gpu = any(job.batch.input_backend.name != "cpu" for job in jobs)
    done: list[Chunk] = []
    try:
        _run_ranges(backend, [Chunk(job, 0, job.batch.count) for job in jobs], input_on_gpu, done)
        return
    except (DeviceError, MemoryError) as error:
        if input_on_gpu:
            raise
        raise_unless_cpu_can_finish(backend, device, error)
    _run_ranges(backend_named("cpu"), list(_remaining(jobs, done)), input_on_gpu, [])


def _remaining(jobs: Sequence[BatchJob], done: list[Chunk]) -> Iterator[Chunk]:
    """The ranges of images that no chunk in `done` covers."""
    finished = {(id(chunk.job), i) for chunk in done for i in range(chunk.first, chunk.last)}
    for job in jobs:
        first = 0
        for is_done, images in groupby((id(job), i) in finished for i in range(job.batch.count)):
            last = first + len(list(images))
            if not is_done:
                yield Chunk(job, first, last)
            first = last


def _run_ranges(backend: Backend, ranges: list[Chunk], input_on_gpu: bool, done: list[Chunk]) -> None:
    chunks = [chunk for whole in ranges for chunk in _split(backend, whole, input_on_gpu)]
    if backend.name == "cpu":  # an roi may lie on a GPU although the pixels do not
        input_on_gpu |= any(
            backend_of_pixels(mask) is not backend for whole in ranges for mask in whole.job.batch.masks
        )
    backend.for_each_chunk(lambda chunk: _process_or_halve(backend, chunk, done), chunks, input_on_gpu)
    backend.trim_memory_pool()


def _split(backend: Backend, whole: Chunk, input_on_gpu: bool) -> list[Chunk]:
    """Chunks that fit the device, and are enough to keep its threads or streams busy."""
    job, batch, count = whole.job, whole.job.batch, whole.last - whole.first
    stride = batch.channels + batch.alpha
    # GPU kernels index the values of a chunk, and not its pixels, with 32 bits.
    pixels = backend.chunk_pixels(job.cost, input_on_gpu) // (stride if input_on_gpu else 1)
    limit = max(pixels, max_piece_size(batch))
    if backend.name == "cpu":
        pixels = max(pixels, min(job.min_cpu_chunk, 8 * pixels))
    workers = 1 if input_on_gpu else threads.available()
    images = max(1, min(pixels // batch.size, -(-count // workers)))
    if count * batch.size <= MAX_UNCUT_PIXELS // 64:  # too little work to repay waking other threads
        images = max(images, min(pixels // batch.size, count))
    keep_on_gpu = backend.name != "cpu" and batch.input_backend.name == "cpu" and not batch.on_demand
    if keep_on_gpu and batch.size > limit:
        # With memory to spare, a large image from the host is treated as one that lay on the GPU already.
        spare = int(backend.free_bytes() * RESIDENT_SHARE) // min(max(batch.count, 1), threads.available())
        keep_on_gpu = batch.image_bytes <= spare
        if batch.size * job.cost <= spare:
            limit = max(limit, backend.chunk_pixels(job.cost, True) // stride)
    starts = range(whole.first, whole.last, images)
    return [Chunk(job, first, min(first + images, whole.last), limit, keep_on_gpu) for first in starts]


def _process_or_halve(backend: Backend, chunk: Chunk, done: list[Chunk]) -> None:
    """If memory runs out, try again with half the images; with one image, with pieces of half the size."""
    job, first, last, limit, keep_on_gpu = chunk
    try:
        with job.batch.held_on(backend, slice(first, last)) if keep_on_gpu else nullcontext():
            job.process(backend, slice(first, last), limit)
        done.append(chunk)
        return
    except MemoryError:
        if last - first == 1 and min(limit, job.batch.size) <= MIN_PIECE_PIXELS:
            raise
    # The retry is outside the `except`, whose traceback would keep the failed attempt's arrays alive.
    if last - first == 1:
        _process_or_halve(backend, Chunk(job, first, last, min(limit, job.batch.size) // 2), done)
    else:
        _process_or_halve(backend, chunk._replace(last=(first + last) // 2), done)
        _process_or_halve(backend, chunk._replace(first=(first + last) // 2), done)


def store(backend: Backend, target: Array, array: Array) -> None:
    """Copy an array of `backend` into `target`, wherever that is."""
    target_backend = backend_of(target)
    if target_backend is backend or target_backend.name == "cpu":
        backend.store(target, array)
    else:
        on_host = backend.get(array)
        with target_backend.current():
            target_backend.store(target, target_backend.put(on_host))


@contextmanager
def output_buffer(backend: Backend, target: Array) -> Iterator[Any]:
    """An array for kernels to fill: `target` if they can reach it, and else one that is copied there."""
    if backend_of(target) is backend and target.flags.c_contiguous:
        yield target
    else:
        array = backend.xp.empty(target.shape, target.dtype)
        yield array
        store(backend, target, array)
