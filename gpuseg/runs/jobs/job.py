"""The part of a run that touches pixels. It is given paths, writes files, and returns rows."""

import errno
import math
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ... import files
from ...backends import DeviceError
from ...core.result import Segmentation
from ...files.names import GZIPPED_NIFTI, is_nifti
from ...files.pages import Pages, open_pages
from ...picture import Picture
from .. import annotations
from ..errors import Stopped
from ..executors.protocol import raise_if_cancelled
from ..outputs import checksums
from ..outputs.journal import MEASURING, Row
from ..outputs.layout import STATE
from ..outputs.ownership import OverwriteGuard
from ..pages.thumbnails import thumbnail
from ..scheduler import DEFERRED, Deferred, isolating_failures
from .figures import to_host, with_host_mask
from .pipeline import Pipeline
from .readers import Checksums, CpuInputReader, Document, GpuInputReader, InputReader, ReadResult
from .segment import SegmentPipeline
from .task import Outcome, Task
from .writers import ImageWriter, Processed, TableWriter

if TYPE_CHECKING:
    from ...operations.regions.border import Gaps
    from ..annotations.writing import Annotator

# A write that fails like this is the fault of one file's name. Any other failure would hit every file.
_BAD_NAME = {errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ, errno.EISDIR, errno.ENOTDIR, errno.EEXIST}
# These outputs hold a number for each voxel. The others are pictures to look at, and stay PNG or TIFF.
_NIFTI_FOLDERS = ("masks", "labels", "objects", "breast", "pectoral")


@dataclass(frozen=True, kw_only=True)
class Job:
    """Passes inputs from a reader through a pipeline to writers, which fill the folder `out`.

    The pipeline names the reader and the writers, since they too decide what the outputs are. A job can be
    pickled, and used from many threads at once.
    """

    out: Path
    pipeline: Pipeline[Any]
    max_pixels: int = files.MAX_PIXELS

    @cached_property
    def reader(self) -> InputReader:
        pipeline = self.pipeline
        on_cpu = CpuInputReader(
            self.max_pixels, pipeline.needs_whole_image, pipeline.needs_whole_planes, pipeline.needs_one_stack
        )
        return GpuInputReader(on_cpu) if self.pipeline.decoder == "gpu" else on_cpu

    @cached_property
    def image_writers(self) -> list[ImageWriter[Any]]:
        return [writer for writer in self.pipeline.writers() if isinstance(writer, ImageWriter)]

    @cached_property
    def table_writers(self) -> list[TableWriter[Any]]:
        return [writer for writer in self.pipeline.writers() if isinstance(writer, TableWriter)]

    @cached_property
    def folders(self) -> tuple[str, ...]:
        """The subfolders of `out` that it fills."""
        return self.folders_for(planes=1)

    def folders_for(self, planes: int) -> tuple[str, ...]:
        """Those in which an input of so many planes gets a file."""
        pictures = (writer.folder for writer in self.image_writers)
        return (*pictures, *annotations.folders_of(self.pipeline.annotations, planes))

    @cached_property
    def tables(self) -> dict[str, tuple[str, ...]]:
        """The files besides results.csv that it fills from the journal, with any columns after `input`."""
        documents = {
            name: () for kind, name in annotations.DOCUMENTS.items() if kind in self.pipeline.annotations
        }
        return {writer.file_name: writer.columns for writer in self.table_writers} | documents

    def targets(self, base: str, path: str = "") -> list[str]:
        """Every path, relative to `out`, that the input at `path` may be written to under the name `base`."""
        suffixes = (".png", ".tif", ".zarr") if _is_zarr(path) else (".png", ".tif")
        names = [f"{folder}/{base}{suffix}" for folder in self.folders for suffix in suffixes]
        if kinds := self.pipeline.annotations:
            names = [name for name in names if not annotations.is_annotation(name)]
            names += annotations.names_of(kinds, base).values()
        return [*names, *self._nifti_names(base, path).values()]

    def _nifti_names(self, base: str, path: str) -> dict[str, str]:
        """The outputs of the input at `path` that are NIfTI if it is, by folder."""
        folders = self.folders if is_nifti(path) else ()
        return {folder: f"{folder}/{base}{GZIPPED_NIFTI}" for folder in folders if folder in _NIFTI_FOLDERS}

    def inherits(self, row: Row) -> bool:
        """Whether this row's mask is from an earlier release, and this job would make a different one."""
        return isinstance(self.pipeline, SegmentPipeline) and self.pipeline.is_from_older_method(row)

    def predates_channels(self, row: Row) -> bool:
        """Whether this row is from a release that did not choose among a file's channels."""
        return isinstance(self.pipeline, SegmentPipeline) and bool(row) and "channel" not in row

    def process(
        self, tasks: Sequence[Task], pixel_limit: int | None, device: str
    ) -> list[Outcome | Deferred]:
        """The scheduler's `work`. A bad input is an outcome; only a fault of `out` or the device raises."""
        outcomes: dict[Task, Outcome | Deferred] = {}
        known: Checksums = {}
        with closing(self.reader.batches(tasks, pixel_limit, device, known)) as batches:
            for batch in batches:
                outcomes |= self._process_batch(batch, device, known)
                del batch  # or it would stay in memory while the next is read
        return [outcomes[task] for task in tasks]

    def _process_batch(
        self, batch: dict[Task, ReadResult | Document], device: str, known: Checksums
    ) -> dict[Task, Outcome | Deferred]:
        outcomes: dict[Task, Outcome | Deferred] = {}
        in_memory = []
        for task, loaded in batch.items():
            try:
                loaded = self.pipeline.as_read(loaded) if isinstance(loaded, Picture) else loaded
            except ValueError as error:
                loaded = Outcome.of_error(error)
            if isinstance(loaded, Document):
                outcomes[task] = self._process_document(task, loaded.pixel_limit, device)
            elif not isinstance(loaded, Picture):
                outcomes[task] = loaded
            elif files.is_on_demand(loaded):
                outcomes[task] = self._write_all_or_nothing(
                    task, partial(self._write, task, loaded, None, device)
                )
            else:
                in_memory.append((task, loaded))
        if in_memory:
            results = isolating_failures(partial(self._run_pipeline, device), in_memory, Outcome.of_error)
            for (task, picture), result in zip(in_memory, results, strict=True):
                write = partial(self._write, task, picture, result, device)
                outcomes[task] = (
                    result
                    if isinstance(result, Outcome)
                    else self._write_all_or_nothing(task, write, known.get(task))
                )
        return outcomes

    def _run_pipeline(self, device: str, batch: list[tuple[Task, Picture]]) -> list[Any]:
        results = self.pipeline.run([picture for _, picture in batch], device)
        return [
            self._with_kept_mask(task, result) if task.inherits_mask(picture) else result
            for (task, picture), result in zip(batch, results, strict=True)
        ]

    def _with_kept_mask(self, task: Task, result: Segmentation) -> Segmentation:
        """Put the mask that the folder holds into a new result, so that added outputs show that mask."""
        name = next(name for name in task.kept if name.startswith("masks/"))
        mask = files.read_indices(self.out / name, max_pixels=self.max_pixels) != 0
        if mask.shape != result.shape:
            raise ValueError(f"{name} does not fit its input; delete it to have it made again")
        return with_host_mask(result, mask)

    def _process_document(self, task: Task, pixel_limit: int | None, device: str) -> Outcome | Deferred:
        with ExitStack() as stack:
            try:
                if not (pages := stack.enter_context(open_pages(task.path, self.max_pixels))):
                    raise files.ReadError("the file changed while it was being read")
                largest = max(pages.sizes)
            except (ValueError, OSError, MemoryError) as error:
                return Outcome.of_error(error)
            if pixel_limit and largest > pixel_limit:
                return DEFERRED
            return self._write_all_or_nothing(task, partial(self._write_pages, task, pages, device))

    def _write_pages(self, task: Task, pages: Pages, device: str) -> Outcome:
        from .pages import segment_pages  # Few runs need what it imports.

        assert isinstance(self.pipeline, SegmentPipeline), "other pipelines need one stack"
        names = {writer.folder: f"{writer.folder}/{task.base}.tif" for writer in self.image_writers}
        names |= {name.partition("/")[0]: name for name in task.kept}
        paths = self._prepare_paths(task, names)
        outcome = segment_pages(task, pages, self.pipeline, paths, self.max_pixels, device)
        outcome.row |= {writer.column: names[writer.folder] for writer in self.image_writers if writer.column}
        if measuring := self.pipeline.measuring:
            outcome.row[MEASURING] = measuring
        outcome.files = {names[folder]: files.size_of(path) for folder, path in paths.items()}
        return outcome

    def _prepare_paths(self, task: Task, names: dict[str, str]) -> dict[str, str]:
        """The full paths of those outputs that are to be written. Their folders are made."""
        paths = {folder: f"{self.out}/{name}" for folder, name in names.items() if name not in task.kept}
        for path in paths.values():
            if not os.path.isdir(parent := path.rpartition("/")[0]):
                os.makedirs(parent, exist_ok=True)
        return paths

    def _write_all_or_nothing(
        self, task: Task, write: Callable[[], Outcome], checksum: str | None = None
    ) -> Outcome:
        checksum = checksum or checksums.of_input_as_read(task.path, task.roi, task.stamp, task.slices)
        guard = OverwriteGuard(self.out, checksum)
        with guard.guarding():
            try:
                outcome = write()
            except (DeviceError, Stopped):
                raise
            except Exception as error:
                if isinstance(error, OSError) and error.errno not in _BAD_NAME:
                    raise
                outcome = Outcome.of_error(error)
        if outcome.status == "ok":
            outcome.checksum, outcome.checksums = checksum, guard.written
        else:
            for name, written in guard.written.items():
                guard.discard(name, written)
        return outcome

    def _write(self, task: Task, picture: Picture, result: Any, device: str) -> Outcome:
        """`result` is None for a picture that is read on demand, which is segmented as it is written."""
        raise_if_cancelled()
        processed = None
        if result is not None:
            processed = Processed(picture, result, to_host(result.mask), task.inherits_mask(picture))
            self.pipeline.measure(processed, device)
        names = self._output_names(task, picture, processed)
        paths = self._prepare_paths(task, names)
        annotator = self._annotator(task, picture, names) if self.pipeline.annotations else None
        gaps: Gaps | None
        if processed is None:
            assert isinstance(self.pipeline, SegmentPipeline), "other pipelines need the whole image"
            from .banded import segment_in_bands  # Few runs need what it imports.

            pictures = {folder: path for folder, path in paths.items() if folder not in annotations.SUFFIXES}
            outcome, gaps = segment_in_bands(picture, self.pipeline, pictures, str(self.out / STATE), device)
        else:
            outcome, gaps = self._write_from_memory(task, processed, paths), processed.gaps
        *planes, height, width = picture.shape
        outcome.row |= {writer.column: names[writer.folder] for writer in self.image_writers if writer.column}
        outcome.row.update(
            width=width, height=height, planes=math.prod(planes), exif_orientation=picture.orientation
        )
        outcome.row |= self.pipeline.scale_columns(picture, outcome.row)
        if measuring := self.pipeline.measuring:
            outcome.row[MEASURING] = measuring
        if planes:  # This is no column. It tells the run that the input has volumes.
            outcome.row["depth"] = picture.volumes_shape[1]
        if planes and "worst" in outcome.row and getattr(self.pipeline, "volume", False):
            outcome.row["worst"][0] = planes[0] // 2  # A volume has one doubt, and its ends may be empty.
        if annotator:
            annotator.write(paths, processed, gaps, outcome, device)
        outcome.files = {names[folder]: files.size_of(path) for folder, path in paths.items()}
        return outcome

    def _annotator(self, task: Task, picture: Picture, names: dict[str, str]) -> "Annotator":
        from ..annotations.sources import ObjectSource
        from ..annotations.writing import Annotator

        assert isinstance(self.pipeline, SegmentPipeline)
        return Annotator(ObjectSource(self.pipeline, self.out, names, task.kept, self.max_pixels), picture)

    def _output_names(self, task: Task, picture: Picture, processed: Processed[Any] | None) -> dict[str, str]:
        """The input's file in each folder, relative to `out`."""
        if processed is None:  # It is written in bands.
            suffix = ".zarr" if _is_zarr(task.path) and not picture.is_stack else ".tif"
            names = {w.folder: f"{w.folder}/{task.base}{suffix}" for w in self.image_writers}
            names |= {"bilevel": f"bilevel/{task.base}.tif"} if "bilevel" in names else {}
        else:
            names = {w.folder: f"{w.folder}/{task.base}{w.suffix(processed)}" for w in self.image_writers}
        if picture.nifti_header:
            names |= self._nifti_names(task.base, task.path)
        names |= annotations.names_of(self.pipeline.annotations, task.base, math.prod(picture.shape[:-2]))
        # A kept file has another suffix if it was written in bands and this picture is not, or the reverse.
        return names | {name.partition("/")[0]: name for name in task.kept}

    def _write_from_memory(self, task: Task, processed: Processed[Any], paths: dict[str, str]) -> Outcome:
        outcome = Outcome("ok", row=self.pipeline.row(processed))
        if task.wants_thumbnail:
            processed.picture = replace(processed.picture, pixels=to_host(processed.picture.pixels))
            outcome.thumbnail = thumbnail(self.pipeline.as_segmented(processed.picture), processed.shown)
        for table in self.table_writers:
            outcome.tables[table.file_name] = table.rows(processed)
        for writer in reversed(self.image_writers):  # the mask comes last, so the others exist if it does
            if writer.folder in paths:
                writer.write(paths[writer.folder], processed)
        return outcome


def _is_zarr(path: str) -> bool:
    return path.lower().endswith(".zarr")
