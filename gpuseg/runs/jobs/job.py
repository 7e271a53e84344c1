"""The part of a run that touches pixels: paths in, written files and rows out."""

import errno
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ... import files
from ...backends import DeviceError, backend_of
from ...core.result import Segmentation, with_mask
from ...methods.clustering import auto_k
from ...picture import Picture
from ..errors import Stopped
from ..outputs import checksums
from ..outputs.journal import Row
from ..outputs.ownership import OverwriteGuard
from ..pages.thumbnails import thumbnail
from . import banded, shares
from .task import Outcome, Task, failure, load

# Small pictures gather up to this size for one call of the library.
_BATCH_BYTES = 8 << 20
# A write that fails like this is the fault of one name. Any other failure would hit every file.
_BAD_NAME = {errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.EISDIR, errno.ENOTDIR, errno.EEXIST}
# On a cluster, tells whether the run that sent the work has gone.
abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """What a command does to each input. It can be pickled, and called from many threads at once."""

    command: ClassVar[str]
    work: ClassVar[str] = "grey"  # what grey input costs, as `backends.choose` knows it
    template: ClassVar[str] = "report.jinja"

    out: Path
    method: str
    settings: dict[str, Any]  # all that changes the outputs, as JSON values
    device: str = "auto"
    max_pixels: int = files.MAX_PIXELS

    @property
    @abstractmethod
    def folders(self) -> tuple[str, ...]:
        """The subfolders of OUT that it fills."""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The columns of results.csv that follow `foreground_share`."""

    @property
    def tables(self) -> dict[str, tuple[str, ...]]:
        """Further CSV files, with their columns after `input`."""
        return {}

    @property
    def most_labels(self) -> int:
        k = self.settings.get("k", 2)
        return auto_k.MAX_K if k == "auto" else k

    def fit_of_parts(self, picture: Picture) -> Callable[[list[Picture]], Sequence[Any]]:
        """What stands for `fit` on the parts of a picture that is read on demand."""
        return self.fit

    def inherits(self, row: Row) -> bool:
        """Whether this row's mask is from an earlier release, whose fit would now come out otherwise."""
        return False

    def measure(self, picture: Picture, mask: np.ndarray) -> dict[str, list[Row]]:
        """Rows of `tables` that come from the file's own pixels and the final mask."""
        return {}

    @abstractmethod
    def fit(self, pictures: list[Picture]) -> Sequence[Any]:
        """One result for each picture. A result has a `mask`."""

    @abstractmethod
    def finish(self, result: Any, paths: dict[str, str], outcome: Outcome) -> None:
        """Write a result to each of `paths` but that of `masks`, and add its figures to the outcome."""

    def suffix(self, folder: str, picture: Picture) -> str:
        """Either ".png" or ".tif"."""
        return ".tif" if picture.is_stack else ".png"

    @property
    def needs_whole(self) -> str:
        """What keeps it from reading on demand. If nothing does, `finish` must take figures alone."""
        return f"gpuseg {self.command}"

    def targets(self, base: str, path: str = "") -> list[str]:
        """Every path, relative to OUT, that an input of this name may be written to."""
        suffixes = (".png", ".tif", ".zarr") if _is_zarr(path) else (".png", ".tif")
        return [f"{folder}/{base}{suffix}" for folder in self.folders for suffix in suffixes]

    def __call__(self, tasks: Sequence[Task], room: int | None = None) -> list[Outcome]:
        """Do the tasks, but none of over `room` pixels. Only trouble with OUT or the device raises."""
        outcomes: dict[Task, Outcome] = {}
        batch: dict[Task, Picture] = {}
        size, needs_whole = 0, self.needs_whole
        for task in tasks:
            loaded = load(task, room, self.max_pixels, needs_whole)
            if isinstance(loaded, Outcome):
                outcomes[task] = loaded
            elif files.is_on_demand(loaded):
                outcomes[task] = self._write(task, loaded, None)
            else:
                batch[task] = loaded
                size += loaded.pixels.nbytes
            del loaded  # or it would outlive its batch, while the next is read
            if batch and (size >= _BATCH_BYTES or task is tasks[-1]):
                outcomes |= self._do(batch)
                batch, size = {}, 0
        return [outcomes[task] for task in tasks]

    def _do(self, batch: dict[Task, Picture]) -> dict[Task, Outcome]:
        try:
            fits = zip(batch, self.fit(list(batch.values())), strict=True)
            results = [self._with_kept_mask(task, fit) if task.inherited else fit for task, fit in fits]
        except DeviceError:
            raise
        except Exception as error:
            if len(batch) == 1:
                return {task: failure(error) for task in batch}
        else:
            return {task: self._write(task, batch[task], r) for task, r in zip(batch, results, strict=True)}
        # One picture that the method refuses, or too little memory for all at once, must not fail the others.
        return {task: self._do({task: picture})[task] for task, picture in batch.items()}

    def _with_kept_mask(self, task: Task, fit: Any) -> Segmentation:
        """So that added outputs show the mask that the folder holds. Its doubt and scene are unknown."""
        name = next(name for name in task.kept if name.startswith("masks/"))
        mask = files.read_indices(self.out / name, max_pixels=self.max_pixels) != 0
        if mask.shape != fit.mask.shape:
            raise ValueError(f"{name} does not fit its input; delete it to have it made again")
        home = backend_of(fit.mask)
        with home.current():
            result = with_mask(fit, home.put(mask))
        result.found = result.doubt = result.rival = result.scene_pixels = None
        return result

    def _write(self, task: Task, picture: Picture, result: Any) -> Outcome:
        """A picture that is read on demand has no result yet: it is fitted as it is written."""
        checksum = checksums.of_input_as_read(task.path, task.roi, task.stamp)
        guard = OverwriteGuard(self.out, checksum)
        with guard.guarding():
            outcome = self._write_outputs(task, picture, result)
        if outcome.status == "ok":
            outcome.checksum, outcome.checksums = checksum, guard.written
        else:
            for name, written in guard.written.items():
                guard.discard(name, written)
        return outcome

    def _write_outputs(self, task: Task, picture: Picture, result: Any) -> Outcome:
        _check_wanted()
        if result is None:
            suffix = ".zarr" if _is_zarr(task.path) and not picture.is_stack else ".tif"
            names = {folder: f"{folder}/{task.base}{suffix}" for folder in self.folders}
        else:
            names = {folder: f"{folder}/{task.base}{self.suffix(folder, picture)}" for folder in self.folders}
        names |= {name.partition("/")[0]: name for name in task.kept}  # perhaps made the other way
        paths = {folder: f"{self.out}/{name}" for folder, name in names.items() if name not in task.kept}
        try:
            for path in paths.values():
                if not os.path.isdir(parent := path.rpartition("/")[0]):
                    os.makedirs(parent, exist_ok=True)
            *planes, height, width = picture.shape
            row = {"mask": names["masks"], "width": width, "height": height, "planes": math.prod(planes)}
            row["exif_orientation"] = picture.orientation
            outcome = Outcome("ok", row=row)
            if result is None:
                figures, share, outcome.thumbnail = banded.segment(
                    picture, self.fit_of_parts(picture), paths, self.most_labels, _check_wanted
                )
                row |= share
                self.finish(figures, {}, outcome)
            else:
                mask = result.mask
                row |= shares.share_of(picture, result)
                outcome.thumbnail = thumbnail(picture, mask) if task.shown else ""
                outcome.tables = self.measure(picture, mask)
                self.finish(result, paths, outcome)
                if "masks" in paths:
                    files.write_mask(paths["masks"], mask)
            outcome.files = {names[folder]: files.size_of(path) for folder, path in paths.items()}
            return outcome
        except (DeviceError, Stopped):
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno not in _BAD_NAME:
                raise
            return failure(error)


def _check_wanted() -> None:
    if abandoned.get()():
        raise Stopped


def _is_zarr(path: str) -> bool:
    return path.lower().endswith(".zarr")
