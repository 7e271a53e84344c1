"""Write report.html: one small page that shows whether a run went well."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from ... import files
from ...backends import threads
from ..inputs.discover import InputFile, evenly_spaced
from ..jobs.job import Job
from ..jobs.segment import SegmentPipeline
from ..outputs.journal import Entry, Journal
from ..outputs.layout import REPORT
from ..outputs.tables import known_share, listed
from ..scheduler import PIXELS_PER_WORKER
from . import doubts
from .render import MAX_FAILURES_LISTED, SAMPLE_SIZE, render
from .thumbnails import thumbnail

_MAX_OUTLIERS_SHOWN = 6  # This limit is for each kind of outlier.
_HISTOGRAM_BINS = 40


def write_report(
    journal: Journal,
    job: Job,
    manifest: dict[str, Any],
    sources: list[InputFile],
    fetch: Callable[..., None] = lambda *names: None,
) -> doubts.DoubtTally:
    """Write the report from the journal, and return the counts of targets and doubts for the summary.

    `fetch` is given the names of the outputs that are about to be read.
    """
    keys, shares, with_thumbnail, unconverged = [], [], [], []
    failures: list[Entry] = []
    failed, tally = 0, doubts.DoubtTally()
    for entry in listed(journal):
        if entry.status == "failed":
            failed += 1
            if failed <= MAX_FAILURES_LISTED:
                failures.append(entry)
            continue
        tally.add(entry)
        keys.append(entry.key)
        shares.append(known_share(entry))
        if entry.thumbnail:
            with_thumbnail.append(entry.key)
        if not entry.row.get("converged", True):
            unconverged.append(entry.key)

    share = np.array(shares, float)  # NaN where it is not known
    known = share[~np.isnan(share)]
    outliers = {
        "Empty masks": [keys[i] for i in np.flatnonzero(share == 0)],
        "Full masks": [keys[i] for i in np.flatnonzero(share == 1)],
        "Unusual foreground share": [keys[i] for i in _unusual_shares(share)],
        "Fits that did not converge": unconverged,
    }
    sample = evenly_spaced(with_thumbnail, SAMPLE_SIZE)
    # Some of the inputs that the run chose for thumbnails may have failed, so fill up with others.
    if len(sample) < SAMPLE_SIZE:
        sample = sorted(
            sample + evenly_spaced([key for key in keys if key not in sample], SAMPLE_SIZE - len(sample))
        )
    shown_outliers = (key for kind in outliers.values() for key in kind[:_MAX_OUTLIERS_SHOWN])
    shown = {key: journal[key] for key in {*sample, *shown_outliers, *tally.worst}}
    without_thumbnail = [entry for entry in shown.values() if not entry.thumbnail]
    doubted = [shown[key] for key in tally.worst]
    fetch(*(name for entry in without_thumbnail for name in entry.files))
    fetch(*(e.row["mask"] for e in doubted if e.row["planes"] > 1 and "other" not in e.row))
    _add_thumbnails(without_thumbnail, job)
    named = {source.key: source for source in sources if source.key in shown}
    model = job.pipeline.learned_model if isinstance(job.pipeline, SegmentPipeline) else None
    with_rival = [] if model else doubted  # The examples have ruled the other targets out.
    # The roi of an input that this call does not name is unknown, so that input cannot be segmented again.
    _for_each(
        [e for e in with_rival if "other" not in e.row and (e.key in named or job.pipeline.roi is None)],
        lambda entry: doubts.draw_other(entry, job, named.get(entry.key)),
    )
    journal.update(without_thumbnail + doubted)

    render(
        job.out / REPORT,
        job.pipeline.template,
        entries=(entry for entry in journal if entry.status == "ok"),
        run=manifest,
        model=model,
        next_step=doubts.next_step(job, "THIS_FOLDER"),  # the page stays true if the folder is moved
        ok=len(keys),
        failed=failed,
        failures=failures,
        found=tally.found.most_common(),
        objects=tally.objects,
        doubtful=tally.doubtful,
        doubts=[doubts.card(entry) for entry in doubted],
        flagged=len(set().union(*outliers.values())),
        median=float(np.median(known)) if len(known) else None,
        histogram=_histogram(known),
        sample=[shown[key] for key in sample],
        outliers=[
            (title, len(kind), [shown[k] for k in kind[:_MAX_OUTLIERS_SHOWN]])
            for title, kind in outliers.items()
            if kind
        ],
    )
    return tally


def _unusual_shares(share: np.ndarray) -> np.ndarray:
    """The indices of the outlying foreground shares, farthest first. Empty and full masks are ignored.

    An outlier has a modified z-score over 3.5 (Iglewicz and Hoaglin, 1993): its distance from the median is
    measured in standard deviations, as estimated from the median absolute deviation.
    """
    partial = np.flatnonzero((share > 0) & (share < 1))
    if len(partial) < 8:
        return partial[:0]
    distance = np.abs(share[partial] - np.median(share[partial]))
    # Without the lower bound, tiny differences between nearly identical masks would count as outliers.
    sigma = max(1.4826 * float(np.median(distance)), 0.005)
    return partial[np.argsort(-distance, kind="stable")[: np.count_nonzero(distance > 3.5 * sigma)]]


def _histogram(share: np.ndarray) -> list[tuple[float, float, int, float]]:
    """Each bar's edges, count and height. Heights are square roots, so that a small count stays visible."""
    counts, edges = np.histogram(share, _HISTOGRAM_BINS, (0, 1))
    return [
        (edges[i], edges[i + 1], int(n), math.sqrt(n / max(int(counts.max()), 1)))
        for i, n in enumerate(counts)
    ]


def _add_thumbnails(entries: list[Entry], job: Job) -> None:
    """Make the thumbnails that only turned out to be needed once the run had ended, as for outliers."""

    def draw(entry: Entry) -> None:
        # An input may have gone or changed since its mask was made. Its card then has no picture.
        with suppress(OSError, ValueError, MemoryError):
            picture = files.read(entry.key, max_pixels=job.max_pixels)
            objects = next((name for name in entry.files if name.startswith("objects/")), None)
            shown = files.read(job.out / (objects or entry.row["mask"]), max_pixels=job.max_pixels).pixels
            if shown.shape == picture.shape:
                shown = shown if objects else shown.astype(bool)
                entry.thumbnail = thumbnail(job.pipeline.as_segmented(picture), shown)

    _for_each(entries, draw)


def _for_each(entries: list[Entry], draw: Callable[[Entry], None]) -> None:
    """Call `draw` on each entry, on as many threads as there is memory for with the largest input."""
    largest = max((e.row["width"] * e.row["height"] * e.row["planes"] for e in entries), default=1)
    with ThreadPoolExecutor(
        max(1, threads.count() * PIXELS_PER_WORKER // max(largest, PIXELS_PER_WORKER))
    ) as pool:
        list(pool.map(draw, entries))
