"""Read a document page by page: a PDF, or a TIFF whose pages may differ in size, type or colour."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from ..picture import Picture
from . import sidecars, world_files
from .contents import Contents, Data, is_data
from .demand import one_plane
from .errors import ReadError, TooLarge, as_read_error
from .formats import identify
from .open_file import MAX_PIXELS, OpenFile
from .reading import read, read_indices
from .zarr_folders import change_stamp


class PageReader(Protocol):
    """What the `open_pages` of a format yields. Pages are numbered from 0."""

    def __len__(self) -> int: ...

    def size(self, number: int) -> int:
        """The pixels of a page, found without decoding it. This raises `TooLarge` as `read` would."""

    def read(self, number: int) -> Picture: ...


class Pages:
    """An open file's pages. Each error is a `ReadError` that names its page."""

    def __init__(self, reader: PageReader, source: OpenFile, format_name: str) -> None:
        self._reader, self._source, self.format_name = reader, source, format_name
        self._path = None if isinstance(source, Contents) else source.path

    def __len__(self) -> int:
        return len(self._reader)

    def __iter__(self) -> Iterator[Picture]:
        return map(self.read, range(len(self)))

    @cached_property
    def sizes(self) -> Sequence[int]:
        """The pixels of each page."""
        return [self._call(self._reader.size, number) for number in range(len(self))]

    def check_total(self, max_pixels: int, in_memory: bool = False) -> int:
        """The pixels of all pages. The limit is for those if they are to be `in_memory` at once.

        As for a picture that is read on demand, so is any limit that the user has set below the default.
        """
        if (total := sum(self.sizes)) > max_pixels and (in_memory or max_pixels < MAX_PIXELS):
            raise TooLarge(
                f"too large: its {len(self)} pages have {total:,} pixels, over the limit of {max_pixels:,};"
                " raise it with --max-pixels (max_pixels= in Python)"
            )
        return total

    def read(self, number: int) -> Picture:
        picture: Picture = self._call(self._reader.read, number)
        if self._path and len(self) == 1:
            picture = world_files.placed(picture, self._source.name)
        if self._path and (mask := sidecars.mask_beside(self._source.name)):
            return sidecars.apply_mask_file(picture, mask, lambda lazy: Picture(read_indices(mask)))
        return picture

    def read_indices(self, number: int) -> np.ndarray:
        """As `files.read_indices`."""
        self._source.indices = True
        try:
            picture: Picture = self._call(self._reader.read, number)
        finally:
            self._source.indices = False
        if picture.valid is not None:
            picture.pixels[~picture.valid] = 0
        return picture.pixels

    def _call(self, function: Callable[[int], Any], number: int) -> Any:
        try:
            with as_read_error(self.format_name):
                return function(number)
        except (ReadError, OSError) as error:  # A caller that is writing would take an OSError for its own.
            kind = TooLarge if isinstance(error, TooLarge) else ReadError
            raise kind(f"page {number + 1}: {error}") from error
        finally:  # Otherwise the pages could come from two versions of the file.
            if self._path and (now := change_stamp(self._path)) != self._source.stamp:
                raise ReadError(f"the file {'changed' if now else 'was removed'} while it was being read")


@contextmanager
def open_pages(path: Any, max_pixels: int = MAX_PIXELS) -> Iterator[Pages | None]:
    """The pages of a PDF or of a plain TIFF, or None for any other file. `max_pixels` limits each page."""
    with ExitStack() as stack:
        source: OpenFile | None = None
        if is_data(path):
            source = contents = Contents(path, max_pixels, False, False)
            stack.callback(contents.close, None)
        elif os.path.isfile(path):
            source = OpenFile(path, stack.enter_context(open(path, "rb", buffering=0)), max_pixels, False)
        kind, reader = identify(source.head) if source else None, None
        if source and kind and kind.module in ("pdf", "tiff"):
            with as_read_error(kind.name):
                module = import_module(f".formats.{kind.module}", __package__)
                reader = stack.enter_context(module.open_pages(source))
        yield Pages(reader, source, kind.name) if source and kind and reader else None


def read_pages(path: str | os.PathLike[str] | Data, *, max_pixels: int = MAX_PIXELS) -> Iterator[Picture]:
    """Yield the pages of a PDF or a TIFF one at a time, each with its own size, type and dpi.

    Any other file gives its planes. `path` and the errors are as for `read`, but `max_pixels` limits a page.
    """
    if is_data(path):  # It may be needed twice.
        path = path.read() if hasattr(path, "read") else path
    with open_pages(path, max_pixels) as pages:
        if pages:
            yield from pages
            return
    picture = read(path, max_pixels=max_pixels)
    if picture.is_stack:
        yield from (one_plane(picture, number) for number in range(picture.shape[0]))
    else:
        yield picture


def is_long_pdf(path: str) -> bool:
    """Whether this is a PDF of several pages. A run takes those one by one, even if they are alike."""
    if not path.lower().endswith(".pdf"):
        return False
    with open_pages(path) as pages:
        return bool(pages and pages.format_name == "PDF" and len(pages) > 1)
