"""`gpuseg.fit`: one model for a whole data set, from arrays or from files."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from .. import files
from ..backends import DeviceError, notices
from ..backends.selection import devices_used
from ..channels import ChannelChoice
from ..core.channel_choice import with_choice
from ..methods.clustering.options import options_of
from ..methods.clustering.pooling import DatasetSummary, fit_arrays
from ..methods.model import Model
from ..picture import Picture
from .errors import RunError, as_run_error
from .executors.selection import make_executor
from .inputs.discover import InputFile, no_images
from .inputs.roi import discover_with_roi
from .jobs.readers import CpuInputReader
from .jobs.task import Outcome, Task, file_size
from .progress import ProgressListener, RunSummary
from .scheduler import DEFERRED, Deferred, Scheduler

if TYPE_CHECKING:
    from ..methods.clustering.model import ClusterModel
    from ..methods.learning.model import LearnedModel


# The overloads tell a type checker which kind of model is returned. The signature is that of the last.
@overload
def fit(inputs: Any, *, truth: object, **keywords: Any) -> "LearnedModel": ...  # type: ignore[overload-overlap]
@overload
def fit(inputs: Any, *, scribbles: object, **keywords: Any) -> "LearnedModel": ...  # type: ignore[overload-overlap]
@overload
def fit(
    inputs: Any, method: str = ..., k: int | str = ..., m: float = ..., **keywords: Any
) -> "ClusterModel": ...
def fit(  # type: ignore[misc]
    inputs: Any,
    method: str | None = None,
    k: int | str | None = None,
    m: float | None = None,
    *,
    truth: Any = None,
    scribbles: Any = None,
    foreground: Any = None,
    ignore: float | Literal["auto"] | None = "auto",
    channel: str | int | None = None,
    index: str | Sequence[str | int] | None = None,
    roi: Any = None,
    channel_axis: int | str | None = "auto",
    device: str = "auto",
    max_pixels: int = files.MAX_PIXELS,
    cluster: str | None = None,
    **options: Any,
) -> Model:
    """Fit one model for a whole collection: to labelled examples, or else to the clusters of all its images.

    With `truth` or `scribbles` the result is a `LearnedModel`, whose `choice` and `expected_dice` say what
    did best on the examples. Memory does not grow with the number of images.

    Parameters
    ----------
    inputs : what `kmeans` takes, or any iterable of that; or files, folders, patterns and lists of
        paths, as the command takes them.
    truth : masks or class labels, shaped like the images without their channels. In a list, None marks an
        image that is no example. For files: a file, a folder whose files are named like the inputs, or the
        output folder of a run, of which the retouched masks are taken. Or a list of these; a list of files
        that is as long as a list of input files is paired by position.
    scribbles : likewise, with 0 where nothing is labelled and 1 to k for the classes.
    foreground : with examples, the value of the class that makes the mask, or several; by default, all but
        the lowest. Otherwise as in `kmeans`.
    ignore : the value in the examples that is not scored; None for no such value. "auto" takes 128 between 0
        and 255, and 255 beside class numbers.
    method : without examples, "threshold", "kmeans" (the default) or "fcm".
    k, m, options : that function's own keywords, except `spatial` and `at`.
    channel, index : for files and pictures, as in `stream`. The model takes the same from those it is given.
    roi : as in `kmeans`. For files with examples, the path of a mask or of a folder of masks.
    channel_axis : for arrays only.
    max_pixels : for files only, as in `read`.
    cluster : for files without examples: "local", or the address of a Dask scheduler.

    Raises
    ------
    ValueError : a file cannot be read, the images differ in type or in their number of channels, or the
        examples label only one class or differ in size from their images.
    """
    inputs, are_paths = _detect_paths(inputs)
    channels = ChannelChoice.of(channel, index)
    given: dict[str, Any] = {
        name: value for name, value in {"method": method, "k": k, "m": m}.items() if value is not None
    }
    if truth is not None or scribbles is not None:
        if truth is not None and scribbles is not None:
            raise ValueError("give truth or scribbles, not both")
        keyword, labels = ("truth", truth) if scribbles is None else ("scribbles", scribbles)
        if unused := [*given, *options, *["cluster"] * (cluster is not None)]:
            raise ValueError(f"{unused[0]} does not go with {keyword}: the examples decide what is fitted")
        if not (ignore is None or ignore == "auto" or isinstance(ignore, Real)):
            raise ValueError(f"ignore must be a number, 'auto' or None, got {ignore!r}")
        if are_paths:
            if channel_axis != "auto":
                raise ValueError("channel_axis needs arrays, got paths")
            return _learn_from_files(
                inputs, labels, keyword, channels, roi, foreground, ignore, device, max_pixels
            )
        if isinstance(labels, str | os.PathLike):
            raise ValueError(
                f"{keyword} is a path, so the inputs must be paths too; or open it with gpuseg.read"
            )
        from ..methods.learning.model import fit_examples
        from .examples.arrays import array_examples

        examples = array_examples(inputs, labels, keyword, roi, channel_axis)
        examples = [replace(each, image=with_choice(each.image, channels)) for each in examples]
        return fit_examples(
            examples, scribbles=scribbles is not None, ignore=ignore, foreground=foreground, device=device
        )
    if ignore != "auto":
        raise ValueError("ignore needs truth or scribbles")
    options |= {} if foreground is None else {"foreground": foreground}
    dataset = DatasetSummary(options_of(**{"method": "kmeans"} | given, **options), channels)
    if not are_paths:
        if cluster is not None:
            raise ValueError("cluster needs files or folders, got arrays")
        return fit_arrays(dataset, inputs, roi, channel_axis, device)
    if roi is not None or channel_axis != "auto":
        raise ValueError("roi and channel_axis need arrays, got paths")
    paths = [os.fsdecode(path) for path in inputs]
    try:
        for path, cause in add_files(dataset, paths, device=device, max_pixels=max_pixels, cluster=cluster):
            raise ValueError(f"{path}: {cause}")
    except RunError as error:
        raise ValueError(str(error)) from None
    return dataset.fit()


def _learn_from_files(
    inputs: Iterable[Any],
    labels: Any,
    keyword: str,
    channels: ChannelChoice,
    roi: Any,
    foreground: Any,
    ignore: Any,
    device: str,
    max_pixels: int,
) -> Model:
    from .examples.learning import FileExamples
    from .examples.search import find_examples, given_pairs

    places = labels if isinstance(labels, list | tuple) else [labels]
    if not all(isinstance(each, str | os.PathLike | None) for each in (*places, roi)):
        raise ValueError(f"the inputs are paths, so {keyword} and roi must be paths too")
    paths, places = [*map(os.fsdecode, inputs)], [each and os.fsdecode(each) for each in places]
    roi = roi and os.fsdecode(roi)
    try:
        search = given_pairs(paths, places, roi) or find_examples(
            paths, [*filter(None, places)], keyword, roi
        )
    except RunError as error:
        raise ValueError(str(error)) from None
    examples = FileExamples(
        search, scribbles=keyword == "scribbles", ignore=ignore, channels=channels, max_pixels=max_pixels
    )
    for warning in search.warnings:
        logging.getLogger("gpuseg").warning(warning)
    return examples.fit(foreground, device)


def _detect_paths(inputs: Any) -> tuple[Any, bool]:
    """Tell by the first item whether the inputs are paths. An iterator comes back with that item in it."""
    if isinstance(inputs, str | os.PathLike):
        return [inputs], True
    if hasattr(inputs, "shape") or not isinstance(inputs, Iterable):
        return inputs, False
    rest = iter(inputs)
    head = list(islice(rest, 1))
    are_paths = bool(head) and isinstance(head[0], str | os.PathLike)
    return inputs if isinstance(inputs, Sequence) else chain(head, rest), are_paths


def add_files(
    dataset: DatasetSummary,
    paths: Sequence[str],
    *,
    roi: str | None = None,
    device: str = "auto",
    max_pixels: int = files.MAX_PIXELS,
    cluster: str | None = None,
    summary: RunSummary | None = None,
    listener: ProgressListener | None = None,
) -> Iterator[tuple[str, str]]:
    """Add every image under `paths` to an empty `dataset`. Yield the path and the cause of each that fails.

    The device and the counts of files are entered in `summary`.
    """
    summary, listener = summary or RunSummary("", ""), listener or ProgressListener()
    inputs = discover_with_roi(paths, roi)
    summary.passed_over = inputs.passed_over
    yield from ((source.path, source.error) for source in inputs.sources if source.error)
    readable = [source for source in inputs.sources if not source.error]
    executor, choice = make_executor(readable, cluster=cluster, device=device, max_pixels=max_pixels)
    summary.device, summary.device_reason = choice
    summarise = _Summariser(deepcopy(dataset), CpuInputReader(max_pixels, "--roi" if roi else ""))
    scheduler: Scheduler[InputFile, _Summarised] = Scheduler(
        executor=executor,
        work=summarise,
        size_of=file_size,
        to_task=partial(Task.of, absolute=executor.is_remote),
        if_workers_die=lambda error: _Summarised(Outcome.of_error(error)),
        stop=listener.stop,
    )
    with (
        notices.recording() as recorded,
        closing(executor),
        closing(scheduler.as_completed(readable)) as groups,
    ):
        listener.begin(summary, len(readable))
        try:
            for group in groups:
                for source, (outcome, part) in group:
                    if part:
                        _merge(dataset, part)
                    summary.segmented += outcome.status == "ok"
                    summary.ignored += outcome.status == "ignored"
                    if outcome.status == "failed":
                        yield source.path, outcome.error
                summary.device, summary.device_reason = devices_used(choice, recorded)
                summarise.empty.cutoff = dataset.cutoff  # later groups skip pixels that would be dropped
                listener.advance(len(group))
        finally:
            listener.end()
    if summary.ignored == len(inputs.sources):
        raise no_images(paths)


class _Summarised(NamedTuple):
    """The answer for one file. One answer of each group carries the summary of the group's images."""

    outcome: Outcome
    part: DatasetSummary | None = None


@dataclass
class _Summariser:
    """The scheduler's `work`. It changes nothing outside, so a group that is tried again counts once."""

    empty: DatasetSummary  # has the options, and is copied for each group and each file
    reader: CpuInputReader

    def __call__(
        self, tasks: Sequence[Task], pixel_limit: int | None, device: str
    ) -> list[_Summarised | Deferred]:
        part = deepcopy(self.empty)
        outcomes = [self._add(part, task, pixel_limit, device) for task in tasks]
        last = max((i for i, outcome in enumerate(outcomes) if outcome is not DEFERRED), default=None)
        return [
            DEFERRED if outcome is DEFERRED else _Summarised(outcome, part if i == last else None)
            for i, outcome in enumerate(outcomes)
        ]

    def _add(
        self, part: DatasetSummary, task: Task, pixel_limit: int | None, device: str
    ) -> Outcome | Deferred:
        picture = self.reader.read(task, pixel_limit)
        if not isinstance(picture, Picture):
            return picture
        of_file = deepcopy(
            self.empty
        )  # apart from the group's, so that a file that fails half way adds nothing
        of_file.cutoff = min(of_file.cutoff, part.cutoff)
        try:
            for planes in files.parts(picture):
                of_file.add(planes, device=device, name=task.path)
        except DeviceError:
            raise
        except Exception as error:
            return Outcome.of_error(error)
        _merge(part, of_file)
        return Outcome("ok")


def _merge(whole: DatasetSummary, part: DatasetSummary) -> None:
    with as_run_error(ValueError):  # the two may hold images of different types, which ends the fit
        whole.merge(part)
