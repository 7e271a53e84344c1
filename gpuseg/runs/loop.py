"""A whole run, from paths to a finished output folder."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from .. import backends
from ..backends import notices
from ..backends.selection import DeviceChoice, device_for_run, devices_used
from .errors import RunError, Stopped
from .expectation import with_expectation
from .inputs.discover import Inputs, evenly_spaced, no_images
from .inputs.roi import discover_with_roi
from .jobs.job import Job
from .jobs.task import Outcome
from .outputs.folder import (
    keep_outputs_from_inputs,
    locked,
    prepare_folder,
    remove_temporaries,
    with_earlier_extras,
)
from .outputs.journal import Entry, Journal
from .outputs.layout import SET_ASIDE, STATE, new_manifest, read_manifest, write_manifest
from .outputs.old_rows import upgrade_old_rows
from .outputs.ownership import OverwriteGuard
from .outputs.tables import write_tables
from .pages.render import SAMPLE_SIZE
from .pages.report import write_report
from .progress import Summary, Watcher
from .workers.crew import Crew
from .workers.hiring import hire
from .workers.stream import Finished, stream

_FAILURES_KEPT = 5


def run(
    job: Job,
    paths: Sequence[str],
    *,
    overwrite: bool = False,
    watcher: Watcher | None = None,
    cluster: str | None = None,
) -> Summary:
    """Do `job` for every image under `paths` that its output folder does not hold yet."""
    start = time.perf_counter()
    earlier = {} if overwrite else read_manifest(job.out) or {}
    inputs = discover_with_roi(paths, job.settings.get("roi"), earlier.get("input_root"))
    keep_outputs_from_inputs(inputs, job)
    if not inputs.sources:
        raise no_images(paths)
    try:
        crew, choice = hire(cluster, job.device, job.max_pixels, inputs.sources, job.work, job.out)
        summary = Summary(choice.device, choice.reason, passed_over=inputs.passed_over)
        with closing(crew), locked(job.out, overwrite=overwrite) as (journal, guard):
            _fill(
                replace(job, device=device_for_run(job.device, choice.device)),
                inputs,
                journal,
                guard,
                summary,
                crew,
                overwrite,
                watcher or Watcher(),
            )
    except backends.DeviceError as error:
        raise RunError(str(error)) from error
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise RunError(
            f"cannot write to {job.out}: {cause}; once that is mended, the same command resumes"
        ) from error
    except sqlite3.DatabaseError as error:
        raise RunError(
            f"the journal in {job.out / STATE} is damaged ({error}); choose another folder, "
            f"or add --overwrite, which moves the masks to {SET_ASIDE}/ and starts afresh"
        ) from error
    if summary.ignored == len(inputs.sources):
        raise no_images(paths)
    summary.seconds = time.perf_counter() - start
    return summary


def _fill(
    job: Job,
    inputs: Inputs,
    journal: Journal,
    guard: OverwriteGuard,
    summary: Summary,
    crew: Crew,
    overwrite: bool,
    watcher: Watcher,
) -> None:
    if not overwrite:
        job = with_earlier_extras(job)
    job, summary.expect_reason = with_expectation(job, inputs.sources, overwrite)
    summary.expect = job.settings.get("expect")
    manifest = new_manifest(
        job.command,
        method=job.method,
        settings=job.settings,
        device=summary.device,
        device_reason=summary.device_reason,
        max_pixels=job.max_pixels,
        folders=job.folders,
        tables=list(job.tables),
        finished=False,
    )
    if summary.expect_reason:
        manifest["expect_reason"] = summary.expect_reason
    plan = prepare_folder(inputs, journal, guard, job, manifest, overwrite=overwrite)
    summary.already_done = len(inputs.sources) - len(plan.todo) - len(plan.unreadable)
    summary.gone, summary.renamed = len(plan.gone), plan.renamed
    summary.recovered = len(plan.damaged)
    for key, error in plan.unreadable.items():
        _count_failure(journal[key].path, error, summary)
    shown = {source.key for source in evenly_spaced(inputs.sources, SAMPLE_SIZE)}
    readable = [source for source in plan.todo if not source.error]
    _record([(s, Outcome("failed", s.error)) for s in plan.todo if s.error], journal, summary)

    choice = DeviceChoice(summary.device, summary.device_reason)
    watcher.begin(summary, len(readable))
    try:
        # The workers end while the folder is still locked.
        with (
            notices.recording() as heard,
            closing(crew),
            closing(stream(job, readable, shown, watcher.stop, crew)) as groups,
        ):
            for group in groups:
                finished = [pair for pair in group if pair[1].status != "large"]
                summary.device, summary.device_reason = devices_used(choice, heard)
                if summary.device_reason != manifest["device_reason"]:  # at once, in case the run is killed
                    manifest |= {"device": summary.device, "device_reason": summary.device_reason}
                    write_manifest(job.out, manifest)
                _record(finished, journal, summary)
                watcher.advance(len(finished))
        if crew.untidy:
            remove_temporaries(job.out)
        upgrade_old_rows(journal, job, inputs.sources, watcher.stop)
        write_tables(journal, job)
        tally = write_report(journal, job, manifest, inputs.sources)
        summary.found, summary.doubtful = dict(tally.found.most_common()), tally.doubtful
        write_manifest(job.out, manifest | {"finished": True})
        summary.replaced, summary.set_aside = guard.finish()
    except Stopped:
        remove_temporaries(job.out)
        raise
    finally:
        watcher.end()


def _record(finished: Finished, journal: Journal, summary: Summary) -> None:
    entries, ignored = [], []
    for source, outcome in finished:
        if outcome.status == "ignored":
            ignored.append(source.key)
            continue
        entry = Entry(source.key, source.path, source.base, source.facts, **vars(outcome))
        if source.kept:
            claimed = journal[source.key]
            entry.files |= source.kept
            entry.checksums |= claimed.checksums
            if outcome.status != "ok":
                entry.checksum, entry.row = claimed.checksum, claimed.row
        entries.append(entry)
        if outcome.status == "ok":
            summary.segmented += 1
        else:
            _count_failure(source.path, outcome.error, summary)
    summary.ignored += len(ignored)
    journal.update(entries, drop=ignored)


def _count_failure(path: str, error: str, summary: Summary) -> None:
    summary.failed += 1
    if summary.failed <= _FAILURES_KEPT:
        summary.first_failures.append({"input": path, "error": error})
