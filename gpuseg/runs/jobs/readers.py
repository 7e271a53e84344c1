"""The first part of a job: turn the tasks of a group into batches of pictures."""

from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ... import files
from ...backends import DeviceError, choose
from ...files.open_file import Lazy
from ...files.pages import is_long_pdf
from ...files.reading import read_with_content
from ...files.slices import Slices, read_file_or_slices
from ...picture import Picture
from ..errors import RunError, as_run_error, cause_of
from ..inputs.roi import apply_roi
from ..outputs import checksums
from ..scheduler import DEFERRED, Deferred, Grouping
from .task import Outcome, Task

if TYPE_CHECKING:
    from ...files.gpu_jpeg import GpuJpegReader

_BATCH_BYTES = 4 << 20  # small pictures are collected up to this size for one call of the library


class Document(NamedTuple):
    """Stands for an input that the job reads itself, page by page."""

    pixel_limit: int | None  # the scheduler's, which is for each page


_MAX_WHOLE_FILE_BYTES = 1 << 25  # A file of up to this size and of these kinds is fetched in one call.
_READ_WHOLE = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm", ".ppm", ".npy", ".dcm", ".webp")

Checksums = dict[Task, str]
ReadResult = Picture | Outcome | Deferred  # a picture, or why there is none


class InputReader(Protocol):
    @property
    def grouping(self) -> Grouping:
        """The size of group that it reads best."""

    def batches(
        self, tasks: Sequence[Task], pixel_limit: int | None, device: str, known: Checksums
    ) -> Generator[dict[Task, ReadResult | Document], None, None]:
        """Yield every task once. The pictures of a batch may be used only until the next is asked for.

        `known` gets the checksums of the inputs whose bytes it had at hand, to spare a second reading.
        """


def read_or_defer(
    path: str | PathLike[str],
    pixel_limit: int | None,
    max_pixels: int,
    lazy: Lazy = False,
    slices: Slices | None = None,
    read: Callable[..., Picture] = read_file_or_slices,
) -> Picture | Deferred:
    """`files.read`, but a file that exceeds the scheduler's limit, and not the user's, is deferred."""
    limit = min(pixel_limit or max_pixels, max_pixels)
    try:
        return read(path, slices, max_pixels=limit, lazy=lazy)
    except (files.TooLarge, MemoryError):
        if limit < max_pixels:
            return DEFERRED
        raise


def _read_noting_checksum(
    task: Task, known: Checksums, path: str, _: None, *, max_pixels: int, lazy: Lazy
) -> Picture:
    picture, content = read_with_content(path, task.plain_size or 0, max_pixels, lazy)
    if content is not None:
        known[task] = checksums.of_bytes(content)
    return picture


@dataclass(frozen=True)
class CpuInputReader:
    """Reads every format into host memory, or leaves a very large picture in its file to be read in bands."""

    max_pixels: int
    needs_whole_image: str = ""  # the option, if any, that rules out bands, as an error message names it
    needs_whole_planes: str = ""  # likewise, if a stack may still come a few planes at a time
    needs_one_stack: str = ""  # likewise, what rules out pages that differ

    # Each group costs the run's own thread a hand-over and a transaction, so a group is several 1 MP files.
    grouping = Grouping(max_files=256, max_bytes=1 << 23)

    def read(self, task: Task, pixel_limit: int | None = None) -> ReadResult:
        """Pixels outside the task's roi are marked invalid."""
        loaded = self._read(task, pixel_limit, {})
        return Outcome.of_error(loaded) if isinstance(loaded, files.PagesDiffer) else loaded

    def _read_or_leave_pages(
        self, task: Task, pixel_limit: int | None, known: Checksums
    ) -> ReadResult | Document:
        with suppress(Exception):  # Reading it meets the same fault, and reports it.
            if not self.needs_one_stack and is_long_pdf(task.path):
                return Document(pixel_limit)
        if not isinstance(loaded := self._read(task, pixel_limit, known), files.PagesDiffer):
            return loaded
        if cause := self.needs_one_stack:
            return Outcome(
                "failed", f"{str(loaded).partition(', so ')[0]}, and {cause} needs pages that are alike"
            )
        return Document(pixel_limit)

    def _read(self, task: Task, pixel_limit: int | None, known: Checksums) -> ReadResult | files.PagesDiffer:
        cause = self.needs_whole_image
        try:
            read = partial(read_or_defer, task.path, pixel_limit, self.max_pixels, slices=task.slices)
            if 0 < (task.plain_size or 0) <= _MAX_WHOLE_FILE_BYTES and task.path.lower().endswith(
                _READ_WHOLE
            ):
                read = partial(read, read=partial(_read_noting_checksum, task, known))
            picture = read(lazy=False if cause else "auto")
            # A kept mask that this release would not make is measured in memory too.
            if (
                self.needs_whole_planes
                and picture is not DEFERRED
                and files.is_on_demand(picture)
                and (not files.fits_by_planes(picture) or task.inherits_mask(picture))
            ):
                cause = self.needs_whole_planes
                picture = read(lazy=False)
            return picture if picture is DEFERRED else apply_roi(picture, task.roi, self.max_pixels)
        except files.PagesDiffer as error:
            return error
        except files.NotAnImage:
            return Outcome("ignored")
        except Exception as error:
            if isinstance(error, MemoryError) and pixel_limit and pixel_limit < self.max_pixels:
                return DEFERRED  # there was no room for the roi
            if isinstance(error, files.TooLarge) and cause:
                return Outcome("failed", f"{cause_of(error)}; {cause} needs the whole image in memory")
            return Outcome.of_error(error)

    def batches(
        self, tasks: Sequence[Task], pixel_limit: int | None, device: str, known: Checksums
    ) -> Generator[dict[Task, ReadResult | Document], None, None]:
        batch: dict[Task, ReadResult | Document] = {}
        n_bytes = 0
        for task in tasks:
            loaded = batch[task] = self._read_or_leave_pages(task, pixel_limit, known)
            if isinstance(loaded, Picture):
                n_bytes += _BATCH_BYTES if files.is_on_demand(loaded) else loaded.pixels.nbytes
            del loaded  # or it would stay in memory while the next batch is read
            if n_bytes >= _BATCH_BYTES:
                yield batch
                batch, n_bytes = {}, 0
        if batch:
            yield batch


@dataclass(frozen=True)
class GpuInputReader:
    """Decodes JPEG files on the GPU, where their pixels stay. What it declines goes to `fallback`."""

    fallback: CpuInputReader

    # A GPU decodes quickly only when it is given many files at once: a dozen photographs, or more.
    grouping = Grouping(max_bytes=1 << 26, taper=False)

    def batches(
        self, tasks: Sequence[Task], pixel_limit: int | None, device: str, known: Checksums
    ) -> Generator[dict[Task, ReadResult | Document], None, None]:
        max_pixels = self.fallback.max_pixels
        decoded: set[Task] = set()
        limit = min(pixel_limit or max_pixels, max_pixels)
        whole_files = [task for task in tasks if not task.slices]
        with _gpu_decoder(device) as decoder:
            for pictures in decoder.read([task.path for task in whole_files], limit):
                batch: dict[Task, ReadResult | Document] = {}
                for i, picture in pictures.items():
                    with suppress(ValueError):  # the fallback meets the same fault, and reports it
                        batch[whole_files[i]] = apply_roi(picture, whole_files[i].roi, max_pixels)
                decoded.update(batch)
                yield batch
        yield from self.fallback.batches(
            [task for task in tasks if task not in decoded], pixel_limit, device, known
        )


def device_for_gpu_decoder(device: str, *, try_here: bool = True) -> str:
    """The device of a run with `--decoder gpu`. `try_here` tests the decoder before anything is written."""
    if device == "cpu":
        raise RunError("--decoder gpu does not go with --device cpu")
    device = "cuda" if device == "auto" else device
    if try_here:
        with as_run_error(DeviceError, ValueError), _gpu_decoder(device):
            pass
    return device


def _gpu_decoder(device: str) -> AbstractContextManager["GpuJpegReader"]:
    try:
        number = int(choose(device, 0, "grey").device.removeprefix("cuda:"))
    except DeviceError as error:
        raise DeviceError(f"--decoder gpu needs a GPU: {error}") from error
    from ...files.gpu_jpeg import reader_on  # this imports CuPy

    return reader_on(number)
