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
from ..outputs.journal import Entry, Journal
from ..outputs.layout import REPORT
from ..outputs.tables import known_share, listed
from ..workers.stream import ROOM
from . import doubts
from .render import MAX_FAILURES_LISTED, SAMPLE_SIZE, render
from .thumbnails import thumbnail

_OUTLIERS = 6  # shown of each kind
_BINS = 40


def write_report(
    journal: Journal, job: Job, manifest: dict[str, Any], sources: list[InputFile]
) -> doubts.DoubtTally:
    keys, shares, drawn, unconverged = [], [], [], []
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
            drawn.append(entry.key)
        if not entry.row.get("converged", True):
            unconverged.append(entry.key)

    share = np.array(shares, float)  # NaN where it is not known
    known = share[~np.isnan(share)]
    outliers = {
        "Empty masks": [keys[i] for i in np.flatnonzero(share == 0)],
        "Full masks": [keys[i] for i in np.flatnonzero(share == 1)],
        "Unusual foreground share": [keys[i] for i in _unusual(share)],
        "Fits that did not converge": unconverged,
    }
    sample = evenly_spaced(drawn, SAMPLE_SIZE)
    if len(sample) < SAMPLE_SIZE:  # some of those that the run picked have failed
        sample = sorted(
            sample + evenly_spaced([key for key in keys if key not in sample], SAMPLE_SIZE - len(sample))
        )
    some = (key for kind in outliers.values() for key in kind[:_OUTLIERS])
    shown = {key: journal[key] for key in {*sample, *some, *tally.worst}}
    undrawn = [entry for entry in shown.values() if not entry.thumbnail]
    _draw(undrawn, job)
    doubted = [shown[key] for key in tally.worst]
    rois = {source.key: source.roi for source in sources if source.key in shown}
    # An input that this call does not name has no roi at hand.
    _for_each(
        [e for e in doubted if "other" not in e.row and (e.key in rois or "roi" not in job.settings)],
        lambda entry: doubts.draw_other(entry, job, rois.get(entry.key)),
    )
    journal.update(undrawn + doubted)

    render(
        job.out / REPORT,
        job.template,
        entries=(entry for entry in journal if entry.status == "ok"),
        run=manifest,
        ok=len(keys),
        failed=failed,
        failures=failures,
        found=tally.found.most_common(),
        doubtful=tally.doubtful,
        doubts=[doubts.card(entry) for entry in doubted],
        flagged=len(set().union(*outliers.values())),
        median=float(np.median(known)) if len(known) else None,
        histogram=_histogram(known),
        sample=[shown[key] for key in sample],
        outliers=[
            (title, len(kind), [shown[k] for k in kind[:_OUTLIERS]])
            for title, kind in outliers.items()
            if kind
        ],
    )
    return tally


def _unusual(share: np.ndarray) -> np.ndarray:
    """Where the share is over 3.5 robust standard deviations from the median, farthest first."""
    usual = np.flatnonzero((share > 0) & (share < 1))
    if len(usual) < 8:
        return usual[:0]
    distance = np.abs(share[usual] - np.median(share[usual]))
    sigma = max(1.4826 * float(np.median(distance)), 0.005)  # near-identical masks have no spread to go by
    return usual[np.argsort(-distance, kind="stable")[: np.count_nonzero(distance > 3.5 * sigma)]]


def _histogram(share: np.ndarray) -> list[tuple[float, float, int, float]]:
    """Each bar's edges, count and height. Heights are square roots, so one image shows beside thousands."""
    counts, edges = np.histogram(share, _BINS, (0, 1))
    return [
        (edges[i], edges[i + 1], int(n), math.sqrt(n / max(int(counts.max()), 1)))
        for i, n in enumerate(counts)
    ]


def _draw(entries: list[Entry], job: Job) -> None:
    """Make the thumbnails that the run could not know it would need."""

    def draw(entry: Entry) -> None:
        # An input may have gone or changed since its mask was made. Its card then has no picture.
        with suppress(OSError, ValueError, MemoryError):
            picture = files.read(entry.key, max_pixels=job.max_pixels)
            mask = files.read(job.out / entry.row["mask"], max_pixels=job.max_pixels).pixels
            if mask.shape == picture.shape:
                entry.thumbnail = thumbnail(picture, mask.astype(bool))

    _for_each(entries, draw)


def _for_each(entries: list[Entry], draw: Callable[[Entry], None]) -> None:
    """On as many threads as can each hold the largest input."""
    largest = max((e.row["width"] * e.row["height"] * e.row["planes"] for e in entries), default=1)
    with ThreadPoolExecutor(max(1, threads.count() * ROOM // max(largest, ROOM))) as pool:
        list(pool.map(draw, entries))
