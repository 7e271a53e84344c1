"""What the commands that fill an output folder share: their progress, summary and exit status."""

import json
import sys
from contextlib import ExitStack
from dataclasses import asdict
from itertools import islice
from typing import Any

import typer

from ..core.options import Options
from ..runs.choices import NOTHING
from ..runs.errors import Stopped
from ..runs.inputs.discover import passed_over_notes
from ..runs.jobs.job import Job
from ..runs.jobs.scale import Z_UNKNOWN
from ..runs.jobs.segment import SegmentPipeline
from ..runs.loop import run
from ..runs.outputs.layout import REPORT, RESULTS
from ..runs.outputs.ownership import set_aside_note
from ..runs.pages.doubts import next_step
from ..runs.progress import ProgressListener, RunSummary
from . import terminal

_MAX_VALUES_NAMED = 5


class ProgressBar(ProgressListener):
    """Lets Ctrl-C stop the run in good order, and draws a bar if stderr is a terminal."""

    def __init__(self, quiet: bool, activity: str = "Segmenting") -> None:
        super().__init__()
        self._quiet, self._activity = quiet, activity
        self._stack = ExitStack()
        self._bar: tuple[Any, Any] | None = None

    def begin(self, summary: RunSummary, n_files: int) -> None:
        self._stack.enter_context(terminal.stop_on_signal(self.stop))
        if self._quiet or not sys.stderr.isatty():
            return
        # shown now, so that the user can stop a long run if it is wrong
        for line in _expectation_lines(summary):
            terminal.say(line)
        from rich import progress
        from rich.console import Console

        columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
        bar = progress.Progress(
            "{task.description}", *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
        )
        done = summary.already_done
        self._bar = (
            bar,
            bar.add_task(f"{self._activity} on {summary.device}", total=done + n_files, completed=done),
        )
        self._stack.enter_context(bar)

    def advance(self, n_files: int) -> None:
        if self._bar:
            bar, task = self._bar
            bar.advance(task, n_files)

    def end(self) -> None:
        self._stack.close()


def run_and_report(
    job: Job,
    inputs: list[str],
    *,
    device: str,
    cluster: str | None,
    overwrite: bool,
    as_json: bool,
    quiet: bool,
) -> None:
    """Run the job and print its summary. The exit status is 1 if any input failed."""
    try:
        summary = run(
            job, inputs, device=device, cluster=cluster, overwrite=overwrite, listener=ProgressBar(quiet)
        )
    except Stopped:
        terminal.exit_interrupted()

    terminal.list_failures(summary.first_failures, summary.failed, job.out / RESULTS)
    fields = {
        "images": summary.segmented + summary.already_done + summary.failed,
        "ok": summary.segmented + summary.already_done,
        **asdict(summary),
        "images_per_second": summary.segmented / summary.seconds,
        "method": job.pipeline.method,
        "find": _find_of(job),
        "out": str(job.out),
        "results": str(job.out / RESULTS),
        "report": str(job.out / REPORT),
    }
    if as_json:
        print(json.dumps(fields))
    elif not quiet:
        print("\n".join(map(terminal.printable, _summary_lines(summary, job) + _change_notes(summary, job))))
    if as_json or quiet:  # the user must be told of changes to their files in any case
        for line in _change_notes(summary, job):
            terminal.say(line)
    if summary.failed:
        raise typer.Exit(1)


def _find_of(job: Job) -> str | None:
    return job.pipeline.find if isinstance(job.pipeline, SegmentPipeline) else None


def _channel_lines(summary: RunSummary, job: Job) -> list[str]:
    if not (summary.channels and isinstance(pipeline := job.pipeline, SegmentPipeline)):
        return []
    is_default = not pipeline.channels and isinstance(pipeline.segmenter, Options)
    return [
        f"Channel: {_counts(summary.channels)}" + " (the default; --channel NAME changes it)" * is_default
    ]


def _object_lines(summary: RunSummary, job: Job) -> list[str]:
    lines = [] if summary.objects is None else [f"Objects: {summary.objects:,}, in {job.out / 'regions.csv'}"]
    if summary.debris:
        lines.append(f"         {summary.debris:,} specks and threads were left out; --min-size 0 keeps all")
    if summary.scales and (lines or any(summary.scales)):
        advice = " (--pixel-size gives it)" * ("" in summary.scales)
        advice += " (--pixel-size z=SIZE gives the distance between planes)" * (Z_UNKNOWN in summary.scales)
        lines.append(
            f"Scale:   {_counts({scale or 'none': n for scale, n in summary.scales.items()})}{advice}"
        )
    return lines


def _counts(by_value: dict[str, int]) -> str:
    named = [f"{value} in {n:,}" for value, n in islice(by_value.items(), _MAX_VALUES_NAMED)]
    return "; ".join(named + ["..."] * (len(by_value) > _MAX_VALUES_NAMED))


def _expectation_lines(summary: RunSummary) -> list[str]:
    if summary.expect_reason is None:
        return []
    if summary.expect:
        advice = f"--find {summary.expect} forces it; --expect WHAT or --expect {NOTHING} changes it"
    else:
        advice = (
            "each image is guessed on its own; --find WHAT forces a target, and --expect WHAT favours one"
        )
    return [f"Expect:  {summary.expect or NOTHING} ({summary.expect_reason})", f"         {advice}"]


def _summary_lines(summary: RunSummary, job: Job) -> list[str]:
    counts = f"{summary.segmented:,} segmented"
    if summary.already_done:
        counts += f", {summary.already_done:,} already done"
    counts += f", {summary.failed:,} failed in {summary.seconds:.1f} s"
    if summary.segmented:
        counts += f" ({summary.segmented / summary.seconds:,.1f} images/s)"
    lines = [counts, f"Find:    {find}" if (find := _find_of(job)) else f"Method:  {job.pipeline.method}"]
    lines += _channel_lines(summary, job) + _expectation_lines(summary)
    if summary.found:
        lines.append("Found:   " + ", ".join(f"{name} {n:,}" for name, n in summary.found.items()))
        advice = "; the report opens with the worst" if summary.doubtful else ""
        lines.append(
            f"Doubt:   {summary.doubtful:,} of {sum(summary.found.values()):,} masks doubtful{advice}"
        )
        if summary.doubtful:
            lines.append(f"Teach:   retouch a few of them, then run {next_step(job, str(job.out))}")
    lines += _object_lines(summary, job)
    lines += [
        f"Device:  {summary.device} ({summary.device_reason})",
        f"Masks:   {job.out / 'masks'}",
        f"Table:   {job.out / RESULTS}",
        f"Report:  {job.out / REPORT}",
    ]
    lines += [f"Note:    {note}" for note in passed_over_notes(summary.passed_over, summary.ignored)]
    lines += [f"Note:    {note}" for note in summary.notes]
    if summary.renamed:
        lines.append(
            f"Note:    masks of other inputs were here first; longer names went to {summary.renamed:,}"
        )
    if summary.gone:
        lines.append(f"Note:    inputs that are gone keep their masks but have no row: {summary.gone:,}")
    return lines


def _change_notes(summary: RunSummary, job: Job) -> list[str]:
    """What became of files that were in the folder before."""
    counts = {
        "masks replaced because their input changed": summary.replaced,
        "damaged entries dropped from the journal": summary.recovered,
        set_aside_note(job.out): summary.set_aside,
    }
    return [f"Note:    {what}: {count:,}" for what, count in counts.items() if count]
