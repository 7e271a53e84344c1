"""`gpuseg.stream`: files in and results out, in order, for callers who store the results themselves."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from .. import files
from ..addresses import as_local, is_address, shown
from ..channels import ChannelChoice
from ..core import validation
from ..core.result import Segmentation
from ..files.names import has_image_suffix
from ..files.pages import open_pages
from ..methods.model import Model
from ..methods.registry import FIND, METHOD_NAMES, apply, default_method, options_class
from ..picture import Picture
from .errors import RunError
from .executors.threaded import ThreadExecutor
from .inputs.discover import discover, listed_inputs
from .inputs.lists import is_list
from .inputs.patterns import has_wildcard, is_pattern, with_home
from .jobs.readers import read_or_defer
from .scheduler import DEFERRED, Deferred, Grouping, Scheduler, isolating_failures

FilePath: TypeAlias = str | os.PathLike[str]
_Segment: TypeAlias = Callable[..., list[Segmentation]]  # takes a list of pictures, and `device`

# Groups are smaller than in a run, since their pixels and results stay in memory until they are yielded.
_GROUPING = Grouping(max_files=32, max_bytes=1 << 17)


class Streamed(NamedTuple):
    """One file. Either `result` or `error` is None. Pages that differ give a list, with a result for each."""

    path: FilePath
    result: Segmentation | list[Segmentation] | None
    error: Exception | None


def stream(
    paths: FilePath | Iterable[FilePath],
    method: str | Model | None = None,
    *,
    channel: str | int | None = None,
    index: str | Sequence[str | int] | None = None,
    max_pixels: int = files.MAX_PIXELS,
    device: str = "auto",
    **options: Any,
) -> Generator[Streamed, None, None]:
    """Read and segment files on all cores, and yield `(path, result, error)` for each, in order.

    Only a few files for each core are read ahead. One that fails has its exception in `error`.

    Parameters
    ----------
    paths : a file, a folder or a pattern, or any iterable of them, even an endless one; or a file that lists
        paths, as the command takes it. Folders are searched.
    method : "adaptive", "threshold", "kmeans", "fcm", "subject", or a `Model`. With none, `segment` finds
        what `find` names, or guesses for each image on its own. `k` alone picks "kmeans", `at` picks
        "threshold", and the keywords of `adaptive_kmeans` alone pick "adaptive".
    channel, index : what `Picture.channel` takes, or the two channels of `Picture.normalized_difference`.
    max_pixels : as in `read`.
    device, options : the method's keywords, or those of `segment`.
    """
    segment = partial(_with_channels, ChannelChoice.of(channel, index), _bind_method(method, options))
    segment([], device=device)  # a wrong call is refused now, and not once for each file
    if not max_pixels >= 1:
        raise ValueError(f"max_pixels must be at least 1, got {max_pixels}")
    scheduler: Scheduler[FilePath | Streamed, Streamed] = Scheduler(
        executor=ThreadExecutor(device),
        work=partial(_segment_files, segment, max_pixels),
        size_of=_size_of,
        grouping=_GROUPING,
    )
    if isinstance(paths, str | bytes | os.PathLike):
        paths = _listed(text) if is_list(text := with_home(os.fsdecode(paths))) else [paths]  # type: ignore[list-item]
    return _results(scheduler, _expand_folders(paths))


def _listed(text: str) -> list[str]:
    try:
        return listed_inputs(text, {})
    except RunError as error:
        raise ValueError(str(error)) from None


def _with_channels(
    channels: ChannelChoice, segment: _Segment, pictures: list[Picture], *, device: str
) -> list[Segmentation]:
    return segment([picture.choosing(channels) for picture in pictures], device=device)


def _bind_method(method: Any, keywords: dict[str, Any]) -> _Segment:
    if method is not None and (given := [name for name in options_class(FIND).names() if name in keywords]):
        raise ValueError(f"{given[0]} says what to find and method says how, so they do not go together")
    if hasattr(method, "predict"):
        return partial(method.predict, **keywords)
    name = validation.one_of("method", method, METHOD_NAMES) if method else default_method(keywords)
    options = options_class(name).from_json(keywords)
    others = {key: value for key, value in keywords.items() if key not in options.names()}  # such as `roi`
    return partial(apply, options, **others)


def _results(
    scheduler: Scheduler[FilePath | Streamed, Streamed], items: Iterator[FilePath | Streamed]
) -> Generator[Streamed, None, None]:
    with closing(scheduler.executor), closing(scheduler.in_order(items)) as pairs:
        for _, streamed in pairs:
            path = streamed.path
            yield streamed._replace(path=shown(str(path))) if is_address(path) else streamed


def _expand_folders(paths: Iterable[FilePath]) -> Iterator[FilePath | Streamed]:
    """Yield the path of each file, or its failure if the search shows that it must not be opened."""
    for path in paths:
        text = with_home(as_local(given := os.fsdecode(path)))
        if is_address(text):
            yield from _remote_files(text)
            continue
        if os.path.isfile(text) or not (os.path.exists(text) or is_pattern(text)):
            yield path if text == given else text
            continue
        try:
            sources = discover([text]).sources
        except RunError as error:
            yield Streamed(path, None, ValueError(str(error)))
        else:
            yield from (Streamed(s.path, None, OSError(s.error)) if s.error else s.path for s in sources)


class _Remote(str):
    """An address without its keys. It keeps alive the copies among which its file is fetched ahead."""

    copies: object
    size: int


def _remote_files(text: str) -> Iterator[FilePath | Streamed]:
    if has_image_suffix(shown(text)) and not has_wildcard(shown(text).partition("://")[2]):
        yield text  # A worker looks it up, and so several are looked up at once.
        return
    try:
        inputs = discover([text])
    except RunError as error:
        yield Streamed(shown(text), None, ValueError(str(error)))
        return
    assert inputs.copies
    inputs.copies.expect(source.key for source in inputs.sources)
    for source in inputs.sources:
        item = _Remote(source.key)
        item.copies, item.size = inputs.copies, inputs.copies.files[source.key].size
        yield item


def _size_of(item: FilePath | Streamed) -> int:
    if is_address(item):  # One of unknown size makes a group of its own.
        return getattr(item, "size", _GROUPING.max_bytes)
    try:
        return 0 if isinstance(item, Streamed) else os.path.getsize(item)
    except (OSError, ValueError):  # reading it will give the error
        return 0


def _segment_pages(segment: _Segment, path: FilePath, max_pixels: int, device: str) -> Streamed:
    from ..files.remote.copies import local_copy

    try:
        with local_copy(os.fsdecode(path)) as local, open_pages(local, max_pixels) as pages:
            if not pages:
                raise files.ReadError("the file changed while it was being read")
            pages.check_total(max_pixels, in_memory=True)
            return Streamed(path, segment(list(pages), device=device), None)
    except (ValueError, OSError, MemoryError) as error:
        return Streamed(path, None, error)


def _segment_files(
    segment: _Segment,
    max_pixels: int,
    items: Sequence[FilePath | Streamed],
    pixel_limit: int | None,
    device: str,
) -> list[Streamed | Deferred]:
    """The scheduler's `work`. Results hold their pictures, so the pixel limit is for the whole group."""
    answers: list[Streamed | Deferred] = [DEFERRED] * len(items)
    read: list[tuple[int, FilePath, Picture]] = []
    for i, item in enumerate(items):
        if isinstance(item, Streamed):
            answers[i] = item
            continue
        try:
            picture = read_or_defer(os.fsdecode(item), pixel_limit, max_pixels)
        except files.PagesDiffer:
            if not pixel_limit or pixel_limit >= max_pixels:  # All its pages will be in memory at once.
                answers[i] = _segment_pages(segment, item, max_pixels, device)
            continue
        except (ValueError, OSError, MemoryError) as error:
            answers[i] = Streamed(item, None, error)
            continue
        if picture is not DEFERRED:
            read.append((i, item, picture))
            pixel_limit = pixel_limit and max(pixel_limit - picture.pixels.size, 1)

    pictures = [picture for _, _, picture in read]
    results = isolating_failures(partial(segment, device=device), pictures, on_error=lambda error: error)
    for (i, path, _), result in zip(read, results, strict=True):
        answers[i] = (
            Streamed(path, None, result) if isinstance(result, Exception) else Streamed(path, result, None)
        )
    return answers
