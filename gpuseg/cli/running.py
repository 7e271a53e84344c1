"""What the commands that fill an output folder share: their progress, summary and exit status."""

import json
import sys
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

import typer

from ..methods.registry import FIND
from ..runs.errors import Stopped
from ..runs.inputs.discover import passed_over_notes
from ..runs.jobs.job import Job
from ..runs.loop import run
from ..runs.methods import NOTHING
from ..runs.outputs.layout import REPORT, RESULTS
from ..runs.outputs.ownership import set_aside_note
from ..runs.progress import Summary, Watcher
from . import terminal


class Progress(Watcher):
    def __init__(self, quiet: bool, doing: str = "Segmenting") -> None:
        super().__init__()
        self._quiet, self._doing = quiet, doing
        self._stack = ExitStack()
        self._bar: tuple[Any, Any] | None = None

    def begin(self, summary: Summary, todo: int) -> None:
        self._stack.enter_context(terminal.stopping_by(self.stop))
        if self._quiet or not sys.stderr.isatty():
            return
        for line in _expectation(summary):  # now, since a long run may be worth stopping for it
            terminal.say(line)
        from rich import progress
        from rich.console import Console

        columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
        bar = progress.Progress(
            "{task.description}", *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
        )
        done = summary.already_done
        self._bar = bar, bar.add_task(f"{self._doing} on {summary.device}", total=done + todo, completed=done)
        self._stack.enter_context(bar)

    def advance(self, n: int) -> None:
        if self._bar:
            bar, task = self._bar
            bar.advance(task, n)

    def end(self) -> None:
        self._stack.close()


def run_and_report(
    job: Job, inputs: list[str], *, overwrite: bool, as_json: bool, quiet: bool, cluster: str | None = None
) -> None:
    try:
        summary = run(job, inputs, overwrite=overwrite, watcher=Progress(quiet), cluster=cluster)
    except Stopped:
        terminal.exit_interrupted()

    terminal.list_failures(summary.first_failures, summary.failed, job.out / RESULTS)
    facts = {
        "images": summary.segmented + summary.already_done + summary.failed,
        "ok": summary.segmented + summary.already_done,
        **asdict(summary),
        "images_per_second": summary.segmented / summary.seconds,
        "method": job.method,
        "find": job.settings.get("find"),
        "out": str(job.out),
        "results": str(job.out / RESULTS),
        "report": str(job.out / REPORT),
    }
    if as_json:
        print(json.dumps(facts))
    elif not quiet:
        print("\n".join(map(terminal.printable, _describe(summary, job) + _changes(summary, job))))
    if as_json or quiet:  # the user must hear of these in any case
        for line in _changes(summary, job):
            terminal.say(line)
    if summary.failed:
        raise typer.Exit(1)


def _expectation(summary: Summary) -> list[str]:
    if summary.expect_reason is None:
        return []
    if summary.expect:
        advice = f"--find {summary.expect} forces it; --expect WHAT or --expect {NOTHING} changes it"
    else:
        advice = (
            "each image is guessed on its own; --find WHAT forces a target, and --expect WHAT favours one"
        )
    return [f"Expect:  {summary.expect or NOTHING} ({summary.expect_reason})", f"         {advice}"]


def _describe(summary: Summary, job: Job) -> list[str]:
    counts = f"{summary.segmented:,} segmented"
    if summary.already_done:
        counts += f", {summary.already_done:,} already done"
    counts += f", {summary.failed:,} failed in {summary.seconds:.1f} s"
    if summary.segmented:
        counts += f" ({summary.segmented / summary.seconds:,.1f} images/s)"
    lines = [counts, f"Find:    {job.settings['find']}" if job.method == FIND else f"Method:  {job.method}"]
    lines += _expectation(summary)
    if summary.found:
        lines.append("Found:   " + ", ".join(f"{name} {n:,}" for name, n in summary.found.items()))
        advice = "; the report opens with the worst" if summary.doubtful else ""
        lines.append(
            f"Doubt:   {summary.doubtful:,} of {sum(summary.found.values()):,} masks doubtful{advice}"
        )
    lines += [
        f"Device:  {summary.device} ({summary.device_reason})",
        f"Masks:   {job.out / 'masks'}",
        f"Table:   {job.out / RESULTS}",
        f"Report:  {job.out / REPORT}",
    ]
    lines += [f"Note:    {note}" for note in passed_over_notes(summary.passed_over, summary.ignored)]
    if summary.renamed:
        lines.append(
            f"Note:    masks of other inputs were here first; longer names went to {summary.renamed:,}"
        )
    if summary.gone:
        lines.append(f"Note:    inputs that are gone keep their masks but have no row: {summary.gone:,}")
    return lines


def _changes(summary: Summary, job: Job) -> list[str]:
    """What became of files that were in the folder before."""
    counts = {
        "masks replaced because their input changed": summary.replaced,
        "damaged entries dropped from the journal": summary.recovered,
        set_aside_note(job.out): summary.set_aside,
    }
    return [f"Note:    {what}: {count:,}" for what, count in counts.items() if count]
