"""Work on inputs at addresses. This process fetches them, so workers get local paths and need no keys."""

import errno
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from .. import files
from ..files.names import is_nifti, is_video
from ..files.remote.copies import BUDGET_BYTES, Copies
from .errors import RunError, cause_of
from .inputs.discover import InputFile, stamp_of
from .jobs.task import Outcome, Task, file_size
from .scheduler import Scheduler

# A large picture waits on disk until the smaller ones of its wave are done, so this bounds the disk in use.
_WAVE_BYTES = 4 * BUDGET_BYTES
_MAX_FAILURES_IN_A_ROW = 64  # So many fetches that fail mean that the store is out of reach.


def as_completed(
    scheduler: Scheduler[InputFile, Outcome], sources: Sequence[InputFile], copies: Copies
) -> Generator[list[tuple[InputFile, Outcome]], None, None]:
    """As the scheduler's method, for sources that `copies` expects. One that cannot be fetched fails."""
    paths: dict[str, str] = {}
    errors: dict[str, OSError] = {}
    to_task = scheduler.to_task
    assert to_task

    def to_local_task(source: InputFile) -> Task:
        task, key = to_task(source), source.key
        if key not in copies.files:
            return task
        if key not in paths and key not in errors:
            try:
                paths[key] = copies.acquire(key)
            except OSError as error:
                errors[key] = error
        if key in errors:
            return task._replace(path="")  # No file has this path, so nothing is written.
        return task._replace(path=paths[key], stamp=stamp_of(paths[key]))

    local, n_failures = replace(scheduler, to_task=to_local_task), 0
    for wave in _waves(sources, scheduler.executor.cores):
        with closing(local.as_completed(wave)) as groups:
            for group in groups:
                last_error = None
                for source, outcome in group:
                    if error := errors.pop(source.key, None):
                        outcome.status, outcome.error = "failed", cause_of(error)
                        if error.errno == errno.EIO:
                            n_failures, last_error = n_failures + 1, error
                    elif path := paths.pop(source.key, ""):
                        copies.release(source.key, is_spent=True)
                        outcome.error, n_failures = outcome.error.replace(path, source.key), 0
                yield group
                if last_error and n_failures >= _MAX_FAILURES_IN_A_ROW:
                    raise RunError(
                        f"{n_failures} inputs in a row failed ({cause_of(last_error)}); "
                        "once that is mended, the same command resumes"
                    )


def _waves(sources: Sequence[InputFile], cores: int) -> Iterator[Sequence[InputFile]]:
    start, n_bytes = 0, 0.0
    for end, source in enumerate(sources, 1):
        n_bytes += file_size(source)
        # A wave of files of ordinary size has one for each core.
        is_full = n_bytes >= _WAVE_BYTES and (end - start >= cores or n_bytes >= 4 * _WAVE_BYTES)
        if is_full or end == len(sources):
            yield sources[start:end]
            start, n_bytes = end, 0.0


def refuse_slices(copies: Copies) -> None:
    """Under `--volume`, raise if a prefix holds single planes, since ordering them takes every header."""
    by_folder = defaultdict(list)
    for address, file in copies.files.items():
        if not (is_nifti(address) or is_video(address) or file.size > BUDGET_BYTES):
            by_folder[os.path.dirname(address)].append(address)
    for folder, addresses in by_folder.items():
        smallest = min(addresses, key=lambda address: copies.files[address].size)
        with suppress(OSError, ValueError):  # Its row will report that.
            if len(addresses) == 1 or files.read(smallest, lazy="auto").is_stack:
                continue
            raise RunError(
                f"--volume does not gather slices at an address, and {smallest} is a single plane; "
                f"copy {folder} to a local folder, or save each volume as one file"
            )
