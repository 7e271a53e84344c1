"""A whole run of `segment` or `mammogram`, from paths to a finished output folder.

The folder's *manifest* is its `run.json`, and its *journal* has an entry for each input. A run records
finished files there several times a second, so that the same command can resume after any interruption.
"""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from ..addresses import OutAddress
from ..backends import DeviceError, notices
from ..backends.selection import DeviceChoice, devices_used
from .areas.notes import notes_on_world_files, notes_on_zones
from .errors import RunError, Stopped
from .executors.protocol import Executor
from .executors.selection import make_executor
from .expectation import settle_expectation
from .inputs.discover import InputFile, Inputs, evenly_spaced, no_images
from .inputs.roi import discover_with_roi
from .jobs.job import Job
from .jobs.task import Outcome, Task, file_size
from .outputs.folder import (
    forget_failed_run,
    keep_outputs_from_inputs,
    locked,
    prepare_folder,
    remove_temporaries,
    with_earlier_extras,
)
from .outputs.journal import MEASURING, Entry, Journal
from .outputs.layout import SET_ASIDE, STATE, new_manifest, read_manifest, write_manifest
from .outputs.old_rows import upgrade_old_rows
from .outputs.ownership import OverwriteGuard
from .outputs.publishing import Publisher
from .outputs.tables import write_tables
from .pages.render import SAMPLE_SIZE
from .pages.report import write_report
from .progress import ProgressListener, RunSummary
from .scheduler import Scheduler
from .volumes import gather_volumes, keeps_slices_apart, notes_on_stacks, refuse_parts_of_finished_volumes

_MAX_FAILURES_IN_SUMMARY = 5


def run(
    job: Job,
    paths: Sequence[str],
    *,
    device: str = "auto",
    cluster: str | None = None,
    overwrite: bool = False,
    listener: ProgressListener | None = None,
) -> RunSummary:
    """Do `job` for every image under `paths` that its output folder does not hold yet."""
    start, out = time.perf_counter(), job.out
    run_in = partial(_run_in_folder, paths, device, cluster, overwrite, listener or ProgressListener())
    if isinstance(out, OutAddress):
        from .outputs.bucket.stand_in import standing_in

        _require_one_machine(cluster)
        with standing_in(out, job, overwrite=overwrite) as stand_in:
            summary = run_in(replace(job, out=stand_in.folder), stand_in)
        summary.notes = [note.replace(str(stand_in.folder), str(out)) for note in summary.notes]
    else:
        summary = run_in(job, Publisher())
    summary.seconds = time.perf_counter() - start
    return summary


def _require_one_machine(cluster: str | None) -> None:
    if cluster not in (None, "local"):
        raise RunError(
            "addresses go only with --cluster local, since their files pass through this machine's temporary "
            "folder; mount the storage on every machine instead"
        )


def _run_in_folder(
    paths: Sequence[str],
    device: str,
    cluster: str | None,
    overwrite: bool,
    listener: ProgressListener,
    job: Job,
    publisher: Publisher,
) -> RunSummary:
    """`job.out` is a local folder, which `publisher` may pass on."""
    earlier = {} if overwrite else read_manifest(job.out) or {}
    inputs = discover_with_roi(paths, job.pipeline.roi, earlier.get("input_root"))
    keep_outputs_from_inputs(inputs, job)
    publisher.check_inputs(inputs)
    if not inputs.sources:
        raise no_images(paths)
    if inputs.copies:
        _require_one_machine(cluster)
    inputs, notes = gather_volumes(inputs, job, overwrite)
    try:
        executor, choice = make_executor(
            inputs.sources,
            cluster=cluster,
            device=device,
            max_pixels=job.max_pixels,
            workload=job.pipeline.workload,
            out=job.out,
        )
        summary = RunSummary(choice.device, choice.reason, passed_over=inputs.passed_over, notes=notes)
        with closing(executor), locked(job.out, overwrite=overwrite) as (journal, guard):
            guard.before_reading = publisher.fetch
            _fill_folder(
                job, inputs, journal, guard, summary, executor, listener, publisher, overwrite=overwrite
            )
    except DeviceError as error:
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
    finally:
        if inputs.copies:
            inputs.copies.close()
    if summary.ignored == len(inputs.sources):
        raise no_images(paths)
    return summary


def _fill_folder(
    job: Job,
    inputs: Inputs,
    journal: Journal,
    guard: OverwriteGuard,
    summary: RunSummary,
    executor: Executor,
    listener: ProgressListener,
    publisher: Publisher,
    *,
    overwrite: bool,
) -> None:
    """With the folder locked: plan the work, do it, and write the tables and the report."""
    if not overwrite:
        forget_failed_run(job, journal, guard)
        refuse_parts_of_finished_volumes(inputs, journal, job)
        job, given = with_earlier_extras(job), job
        if job.pipeline.measuring != given.pipeline.measuring:  # The earlier zones may be among the inputs.
            keep_outputs_from_inputs(inputs, job)
    job, summary.expect, summary.expect_reason = settle_expectation(job, inputs.sources, overwrite)
    manifest = new_manifest(
        job.pipeline.command,
        method=job.pipeline.method,
        settings=job.pipeline.to_json(),
        device=summary.device,
        device_reason=summary.device_reason,
        max_pixels=job.max_pixels,
        folders=job.folders,
        tables=list(job.tables),
        finished=False,
    )
    if keeps_slices_apart(job, overwrite):
        manifest["slices_apart"] = True
    if job.pipeline.measuring:
        manifest[MEASURING] = job.pipeline.measuring
    if summary.expect_reason:
        manifest["expect_reason"] = summary.expect_reason
    was_finished = (read_manifest(job.out) or {}).get("finished")
    plan = prepare_folder(inputs, journal, guard, job, manifest, overwrite=overwrite)
    if inputs.copies:
        inputs.copies.expect(source.key for source in plan.todo)
    publisher.prepared(journal)
    publisher.fetch(*(name for source in plan.todo for name in source.kept or ()))
    summary.already_done = len(inputs.sources) - len(plan.todo) - len(plan.unreadable)
    summary.gone, summary.renamed = len(plan.gone), plan.renamed
    summary.recovered = len(plan.damaged)
    for key, error in plan.unreadable.items():
        _count_failure(journal[key].path, error, summary)
    _record([(s, Outcome("failed", s.error)) for s in plan.todo if s.error], journal, summary)
    readable = [source for source in plan.todo if not source.error]

    choice = DeviceChoice(summary.device, summary.device_reason)
    scheduler = _make_scheduler(job, inputs, executor, listener)
    as_completed = scheduler.as_completed
    if inputs.copies:
        from . import fetching

        as_completed = partial(fetching.as_completed, scheduler, copies=inputs.copies)  # type: ignore[assignment]
    listener.begin(summary, len(readable))
    try:
        # The executor is closed here, so that its workers end while the folder is still locked.
        with (
            notices.recording() as recorded,
            closing(executor),
            closing(as_completed(readable)) as groups,
        ):
            for group in groups:
                summary.device, summary.device_reason = devices_used(choice, recorded)
                if summary.device_reason != manifest["device_reason"]:  # a GPU has failed
                    manifest |= {"device": summary.device, "device_reason": summary.device_reason}
                    write_manifest(job.out, manifest)  # now, in case the run is killed
                _record(group, journal, summary)
                publisher.recorded(journal, (name for _, outcome in group for name in outcome.files))
                listener.advance(len(group))
        if executor.may_have_lost_workers:
            remove_temporaries(job.out)
        upgrade_old_rows(journal, job, inputs.sources, listener.stop)
        write_tables(journal, job)
        if job.pipeline.annotations:
            from .annotations.documents import write_documents

            summary.notes += write_documents(journal, job, inputs)
        summary.notes += notes_on_stacks(job, journal)
        summary.notes += notes_on_zones(job, journal) + notes_on_world_files(inputs)
        if inputs.copies:  # An earlier report has drawn what it could.
            inputs.copies.fetch_no_more(unless_small=bool(summary.segmented or not was_finished))
        tally = write_report(journal, job, manifest, inputs.sources, publisher.fetch)
        summary.found, summary.doubtful = dict(tally.found.most_common()), tally.doubtful
        summary.channels, summary.objects = dict(tally.channels.most_common()), tally.objects
        summary.scales, summary.debris = dict(tally.scales.most_common()), tally.debris
        write_manifest(job.out, manifest | {"finished": True})
        publisher.finished(journal)
        summary.replaced, summary.set_aside = guard.finish()
        publisher.finished(journal)  # The receipts have changed.
        summary.set_aside += publisher.n_set_aside
    except (Stopped, RunError) as error:
        if isinstance(error, Stopped):
            remove_temporaries(job.out)
        with suppress(OSError, RunError):
            publisher.stopped(journal)
        raise
    finally:
        listener.end()


def _make_scheduler(
    job: Job, inputs: Inputs, executor: Executor, listener: ProgressListener
) -> Scheduler[InputFile, Outcome]:
    if executor.is_remote:
        job = replace(job, out=job.out.absolute())
    in_report = {source.key for source in evenly_spaced(inputs.sources, SAMPLE_SIZE)}
    return Scheduler(
        executor=executor,
        work=job.process,
        size_of=file_size,
        grouping=job.reader.grouping,
        to_task=partial(Task.of, absolute=executor.is_remote, with_thumbnails=in_report),
        if_workers_die=Outcome.of_error,
        stop=listener.stop,
    )


def _record(finished: Iterable[tuple[InputFile, Outcome]], journal: Journal, summary: RunSummary) -> None:
    """Enter outcomes in the journal, in one transaction, and count them in the summary."""
    entries, ignored = [], []
    for source, outcome in finished:
        if outcome.status == "ignored":
            ignored.append(source.key)
            continue
        entry = Entry(source.key, source.path, source.base, source.facts, **vars(outcome))
        if source.kept:  # the entry also covers the outputs that an earlier run wrote
            earlier = journal[source.key]
            entry.files |= source.kept
            entry.checksums |= earlier.checksums
            if outcome.status != "ok":
                entry.checksum, entry.row = earlier.checksum, earlier.row
        entries.append(entry)
        if outcome.status == "ok":
            summary.segmented += 1
        else:
            _count_failure(source.path, outcome.error, summary)
    summary.ignored += len(ignored)
    journal.update(entries, drop=ignored)


def _count_failure(path: str, error: str, summary: RunSummary) -> None:
    summary.failed += 1
    if summary.failed <= _MAX_FAILURES_IN_SUMMARY:
        summary.first_failures.append({"input": path, "error": error})
