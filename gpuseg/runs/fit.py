"""One model for a data set, from arrays or from files."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from .. import files
from ..backends import DeviceError, notices
from ..backends.selection import device_for_run, devices_used
from ..methods.clustering.model import Model
from ..methods.clustering.options import FcmOptions, KMeansOptions, options_of
from ..methods.clustering.pooling import DatasetSummary, fit_arrays
from .errors import RunError, as_run_error
from .inputs.discover import no_images
from .inputs.roi import discover_with_roi
from .jobs.task import Outcome, Task, failure, load
from .progress import Summary, Watcher
from .workers.hiring import hire
from .workers.stream import stream


def fit(
    inputs: Any,
    method: str = "kmeans",
    k: int | str = KMeansOptions.k,
    m: float = FcmOptions.m,
    *,
    roi: Any = None,
    channel_axis: int | str | None = "auto",
    device: str = "auto",
    max_pixels: int = files.MAX_PIXELS,
    cluster: str | None = None,
    **options: Any,
) -> Model:
    """Fit one model to all the images together, so that a label means the same in each.

    Memory does not grow with their number, and their order does not matter.

    Parameters
    ----------
    inputs : what `kmeans` takes, or any iterable of that; or files and folders, which are searched.
    method : "threshold", "kmeans" or "fcm".
    k, m, options : that function's own keywords, except `spatial`.
    roi, channel_axis : for arrays only.
    max_pixels : for files only, as in `read`.
    cluster : for files only: "local", or the address of a Dask scheduler.

    Raises
    ------
    ValueError : a file cannot be read, or the images differ in type or in their number of channels.
    """
    pool = DatasetSummary(options_of(method, k=k, m=m, **options))
    inputs, are_paths = _peek(inputs)
    if not are_paths:
        if cluster is not None:
            raise ValueError("cluster needs files or folders, got arrays")
        return fit_arrays(pool, inputs, roi, channel_axis, device)
    if roi is not None or channel_axis != "auto":
        raise ValueError("roi and channel_axis need arrays, got paths")
    try:
        paths = [os.fsdecode(path) for path in inputs]
        for path, cause in gather(pool, paths, Summary("", ""), device, max_pixels, cluster):
            raise ValueError(f"{path}: {cause}")
    except RunError as error:
        raise ValueError(str(error)) from None
    return pool.fit()


def _peek(inputs: Any) -> tuple[Any, bool]:
    if isinstance(inputs, str | os.PathLike):
        return [inputs], True
    if hasattr(inputs, "shape") or not isinstance(inputs, Iterable):
        return inputs, False
    rest = iter(inputs)
    head = list(islice(rest, 1))
    are_paths = bool(head) and isinstance(head[0], str | os.PathLike)
    return inputs if isinstance(inputs, Sequence) else chain(head, rest), are_paths


@dataclass
class _Pooled(Outcome):
    pool: DatasetSummary | None = None  # the last outcome of a group carries the summary of them all


@dataclass
class _Summarise:
    """The work of a fit. It writes nothing, so a group that a lost worker had begun counts once."""

    blank: DatasetSummary
    device: str
    max_pixels: int

    def __call__(self, tasks: Sequence[Task], room: int | None = None) -> list[Outcome]:
        pool = deepcopy(self.blank)
        outcomes = [self._add(pool, task, room) for task in tasks]
        return [*outcomes[:-1], _Pooled(**vars(outcomes[-1]), pool=pool)]

    def _add(self, pool: DatasetSummary, task: Task, room: int | None) -> Outcome:
        picture = load(task, room, self.max_pixels, "--roi" if task.roi else "")
        if isinstance(picture, Outcome):
            return picture
        part = deepcopy(self.blank)  # a file that fails half way leaves nothing behind
        part.cutoff = min(part.cutoff, pool.cutoff)
        try:
            for planes in files.parts(picture):
                part.add(planes, device=self.device, name=task.path)
        except DeviceError:
            raise
        except Exception as error:
            return failure(error)
        _merge(pool, part)
        return Outcome("ok")


def _merge(pool: DatasetSummary, part: DatasetSummary) -> None:
    with as_run_error(ValueError):  # images of two kinds
        pool.merge(part)


def gather(
    pool: DatasetSummary,
    paths: Sequence[str],
    summary: Summary,
    device: str = "auto",
    max_pixels: int = files.MAX_PIXELS,
    cluster: str | None = None,
    watcher: Watcher | None = None,
    roi: str | None = None,
) -> Iterator[tuple[str, str]]:
    """Add every image under `paths` to an empty pool. Yield the path and the cause of each that fails."""
    inputs, watcher = discover_with_roi(paths, roi), watcher or Watcher()
    sources, summary.passed_over = inputs.sources, inputs.passed_over
    yield from ((source.path, source.error) for source in sources if source.error)
    readable = [source for source in sources if not source.error]
    # Colour is sampled on the host, so only counting grey levels could use a GPU.
    crew, choice = hire(cluster, device, max_pixels, readable, "grey")
    summary.device, summary.device_reason = choice
    job = _Summarise(deepcopy(pool), device_for_run(device, choice.device), max_pixels)
    with (
        notices.recording() as heard,
        closing(crew),
        closing(stream(job, readable, set(), watcher.stop, crew)) as groups,
    ):
        watcher.begin(summary, len(readable))
        try:
            for finished in groups:
                for source, outcome in finished:
                    if part := getattr(outcome, "pool", None):
                        _merge(pool, part)
                    summary.segmented += outcome.status == "ok"
                    summary.ignored += outcome.status == "ignored"
                    if outcome.status == "failed":
                        yield source.path, outcome.error
                summary.device, summary.device_reason = devices_used(choice, heard)
                job.blank.cutoff = pool.cutoff
                watcher.advance(sum(outcome.status != "large" for _, outcome in finished))
        finally:
            watcher.end()
    if summary.ignored == len(sources):
        raise no_images(paths)
