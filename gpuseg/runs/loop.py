"""A whole run, from paths to a finished output folder."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Event

from .. import __version__, backends, files
from ..backends import threads
from .crew import Crew
from .discover import Inputs, Source, no_images
from .errors import RunError, Stopped
from .folder import locked, prepare, refuse_inputs_among_outputs, remove_temporaries, with_earlier_extras
from .job import Job, Outcome
from .journal import Entry, Journal
from .layout import FORMAT, STATE, write_manifest
from .report import SAMPLE, spread, write_report
from .roi import discover_with
from .stream import ROOM, Finished, stream
from .tables import write_tables

_FAILURES_KEPT = 5


@dataclass
class Summary:
    """What became of the inputs of one call."""

    device: str
    device_reason: str
    segmented: int = 0
    already_done: int = 0
    failed: int = 0
    ignored: int = 0  # files that turned out not to be images
    gone: int = 0  # earlier inputs that were removed; their masks stay
    renamed: int = 0  # inputs whose plain mask name belongs to an input of an earlier call
    seconds: float = 0
    first_failures: list[dict[str, str]] = field(default_factory=list)


class Watcher:
    """Hears how a run is going, and may stop it. This one does nothing."""

    def __init__(self) -> None:
        self.stop = Event()  # heeded between `begin` and `end`

    def begin(self, summary: Summary, todo: int) -> None: ...

    def advance(self, n: int) -> None: ...

    def end(self) -> None: ...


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
    inputs = discover_with(paths, job.settings.get("roi"))
    refuse_inputs_among_outputs(inputs, job)
    try:
        crew, choice = hire(cluster, job.device, job.max_pixels, inputs.sources, job.work, job.out)
        summary = Summary(choice.device, choice.reason)
        with closing(crew), locked(job.out) as journal:
            _fill(
                replace(job, device=choice.device),
                inputs,
                journal,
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
        raise RunError(f"{job.out / STATE} is damaged ({error}); delete it, and add --overwrite") from error
    if summary.ignored == len(inputs.sources):
        raise no_images(paths)
    summary.seconds = time.perf_counter() - start
    return summary


def _fill(
    job: Job,
    inputs: Inputs,
    journal: Journal,
    summary: Summary,
    crew: Crew,
    overwrite: bool,
    watcher: Watcher,
) -> None:
    if not overwrite:
        job = with_earlier_extras(job)
    manifest = {
        "format_version": FORMAT,
        "gpuseg_version": __version__,
        "command": job.command,
        "method": job.method,
        "settings": job.settings,
        "device": summary.device,
        "device_reason": summary.device_reason,
        "max_pixels": job.max_pixels,
        "folders": job.folders,
        "tables": list(job.tables),
        "finished": False,
    }
    plan = prepare(inputs, journal, job, manifest, overwrite=overwrite)
    summary.already_done = len(inputs.sources) - len(plan.todo)
    summary.gone, summary.renamed = len(plan.gone), plan.renamed
    shown = {source.key for source in spread(inputs.sources, SAMPLE)}
    readable = [source for source in plan.todo if not source.error]
    _record([(s, Outcome("failed", s.error)) for s in plan.todo if s.error], journal, summary)

    watcher.begin(summary, len(readable))
    try:
        # The workers end while the folder is still locked.
        with closing(crew), closing(stream(job, readable, shown, watcher.stop, crew)) as groups:
            for group in groups:
                finished = [pair for pair in group if pair[1].status != "large"]
                _record(finished, journal, summary)
                watcher.advance(len(finished))
        if crew.untidy:
            remove_temporaries(job.out)
        write_tables(journal, job)
        write_report(journal, job, manifest)
        write_manifest(job.out, manifest | {"finished": True})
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
        outcome.files |= source.kept or {}
        entries.append(Entry(source.key, source.path, source.base, source.facts, **vars(outcome)))
        if outcome.status == "ok":
            summary.segmented += 1
        else:
            summary.failed += 1
            if summary.failed <= _FAILURES_KEPT:
                summary.first_failures.append({"input": source.path, "error": outcome.error})
    summary.ignored += len(ignored)
    journal.update(entries, drop=ignored)


def hire(
    cluster: str | None,
    device: str,
    max_pixels: int,
    sources: list[Source],
    work: str,
    out: Path | None = None,
) -> tuple[Crew, backends.Choice]:
    """The crew for a run, which the caller must close, and the device that it will use."""
    if cluster is None:
        choice = choose_device(device, max_pixels, sources, work)
        return Crew(), choice
    from .cluster import Cluster, Order

    landmarks = [source.key for source in sources if not source.error][:1]
    landmarks += [str(out.absolute() / STATE)] if out else []
    crew = Cluster(cluster, Order(device, *_size_up(device, max_pixels, sources, work), tuple(landmarks)))
    return crew, crew.choice


def choose_device(device: str, max_pixels: int, sources: list[Source], work: str = "grey") -> backends.Choice:
    return backends.choose(device, *_size_up(device, max_pixels, sources, work))


def _size_up(device: str, max_pixels: int, sources: list[Source], work: str) -> tuple[int, str]:
    """Judge the pixels and the work of the whole run by a file of middling size."""
    pixels = int(sum(source.facts[0] for source in sources))  # failing that, a pixel to a byte
    if device == "auto":
        probes = sorted((s for s in spread(sources, 25) if not s.error), key=lambda s: s.facts[0])
        for source in probes[len(probes) // 2 :][:3]:
            try:
                picture = files.read(source.path, max_pixels=min(ROOM, max_pixels))
            except Exception:  # the run itself will report it
                continue
            channels = 1 if picture.channel_axis is None else picture.pixels.shape[-1]
            pixels = int(pixels * picture.pixels.size / channels / source.facts[0])
            work = work if channels == 1 else "colour"
            break
    try:
        threads.count()  # checks GPUSEG_THREADS
        backends.choice.check(device)
    except ValueError as error:
        raise RunError(str(error)) from error
    return pixels, work
