"""The work of `gpuseg compare`: every target and method on every input, timed and scored.

A *candidate* is a target, or a method with fixed options. `trial` measures the candidates on one image.
"""

import os
import shlex
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..backends import DeviceError, notices
from ..backends.selection import device_for_run, devices_used
from ..channels import AS_IN_FILE, ChannelChoice
from ..core.options import Setting
from ..methods.registry import FIND, METHOD_NAMES, options_class
from ..methods.targets.guess import GUESSES
from .errors import RunError, as_run_error, writing_to
from .executors.selection import choose_device
from .executors.threaded import ThreadExecutor
from .inputs.discover import discover, evenly_spaced, no_images, passed_over_notes
from .inputs.pairing import Pair, masks_for, pair_up
from .inputs.truth import MaskReader
from .outputs.folder import locked, remove_temporaries
from .outputs.journal import Row
from .outputs.layout import MANIFEST, REPORT, RESULTS, new_manifest, read_manifest, write_manifest
from .outputs.ownership import set_aside_note
from .outputs.tables import safe_for_spreadsheet, text_cell, write_csv
from .pages.compare_page import ThumbnailRow, write_page
from .pages.render import SAMPLE_SIZE
from .progress import ProgressListener, RunSummary
from .scheduler import Grouping, Scheduler
from .scoring import SCORES, count_notes, inversion_hint, summarise
from .trial import Candidate, Trial, TrialResult

# The adaptive K-means of Syed Abdullah et al., and the number of clusters of Saravanan et al.
PAPER_STEPS = {"independent": True, "grid": (2, 2), "foreground": "center", "resize": 474}
PAPER_K = 7
AVERAGED = ("seconds", "mse", "normalized_mse", "psnr")  # the columns, besides the scores, that get a mean
COLUMNS = (
    *("input", "method", "status", "error", "truth", "foreground_share"),
    *AVERAGED,
    *SCORES,
    *("found", "doubt", "valid_pixels", "channel"),
)


def all_candidates(at: float | None = None) -> list[Candidate]:
    """With `at`, that fixed threshold is one more."""
    candidates = [Candidate(f"find {name}", FIND, {"find": name}) for name in ("auto", *GUESSES)]
    for name in METHOD_NAMES:
        accepted = options_class(name).names()
        keywords = {key: value for key, value in (("k", 2), ("foreground", "auto")) if key in accepted}
        candidates.append(Candidate(name, name, keywords))
        if name == "threshold" and at is not None:
            candidates.append(Candidate("threshold (fixed)", name, {"at": at}))
        if name == "kmeans":
            candidates.append(Candidate(f"kmeans k={PAPER_K}", name, {"k": PAPER_K}))
        if name == "adaptive":
            candidates.append(Candidate("adaptive (paper)", name, PAPER_STEPS))
    return candidates


@dataclass
class Comparison:
    device: str
    device_reason: str
    candidates: list[Candidate] = field(default_factory=all_candidates)
    channels: ChannelChoice = AS_IN_FILE
    images: int = 0
    rows: list[Row] = field(default_factory=list)  # one for each image and candidate
    failures: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def methods(self) -> list[Row]:
        """Each candidate's means over the images that it finished."""
        summaries = []
        for candidate in self.candidates:
            tried = [row for row in self.rows if row["method"] == candidate.name]
            if candidate.is_target and not tried:  # it suits none of the images
                continue
            rows = [row for row in tried if "seconds" in row]
            means = {}
            for name in AVERAGED:  # a perfect copy has an infinite PSNR, which would hide all the others
                values = [row[name] for row in rows if np.isfinite(row[name])]
                means[name] = float(np.mean(values)) if values else None
            flags = " ".join([candidate.flags, *self._channel_flags])
            about = {"method": candidate.name, "options": flags, "images": len(rows)}
            summaries.append(about | means | summarise(rows))
        return summaries

    @property
    def _channel_flags(self) -> list[str]:
        """The option, if any, with which `gpuseg segment` takes the channels that were compared."""
        if self.channels.index:
            return [Setting("index", shlex.quote(",".join(map(str, self.channels.index)))).as_flag()]
        used = (
            {self.channels.channel}
            if self.channels
            else {row.get("channel") for row in self.rows if row["method"]}
        )
        return [
            Setting("channel", shlex.quote(str(name))).as_flag() for name in used if name and len(used) == 1
        ]


def compare(
    paths: Sequence[str],
    out: Path,
    truth: str | None,
    *,
    ignore: Any,
    object_value: float | None,
    channels: ChannelChoice = AS_IN_FILE,
    at: float | None = None,
    device: str,
    max_pixels: int,
    listener: ProgressListener | None = None,
) -> Comparison:
    """Fill `out` with a page and a table. `truth` is the true masks, to which the next two keywords apply."""
    inputs = discover(paths)
    pairs, truth_reader, n_unpaired = [Pair(source, None) for source in inputs.sources], MaskReader(), 0
    if truth is not None:
        truths = masks_for(inputs, truth, "--truth")
        pairs = [pair for pair in pair_up(inputs, truths) if pair.source]
        n_unpaired = len(truths.sources) - sum(bool(pair.truth) for pair in pairs)
        readable = [each.path for each in truths.sources if not each.error]
        truth_reader = MaskReader(readable, ignore, object_value, max_pixels)
    _refuse_others_files(out)
    with as_run_error(DeviceError), writing_to(out):
        choice = choose_device(inputs.sources, device, max_pixels)
        result = Comparison(*choice, all_candidates(at), channels)
        with locked(out, overwrite=True) as (_, guard), notices.recording() as recorded:
            _refuse_others_files(out)  # again, now that no other run can start
            on_page = {each.key: inputs.name(each.key) for each in evenly_spaced(inputs.sources, SAMPLE_SIZE)}
            trial = Trial(result.candidates, truth_reader, max_pixels, on_page, channels)
            device = device_for_run(device, choice.device)
            thumbnails = _run_trials(trial, pairs, device, result, listener or ProgressListener())
            if not result.images:
                raise no_images(paths)
            result.notes += inversion_hint(result.rows) + passed_over_notes(inputs.passed_over)
            if not channels and (used := {row.get("channel") or "" for row in result.rows} - {""}):
                result.notes.append(f"channels taken by default: {'; '.join(sorted(used))}")
            if n_unpaired:
                result.notes.append(f"truth files that go with no input: {n_unpaired:,}")
            result.device, result.device_reason = devices_used(choice, recorded)
            _write_outputs(out, result, thumbnails)
            if n_moved := guard.finish().set_aside:
                result.notes.append(f"{set_aside_note(out)}: {n_moved:,}")
    return result


def _run_trials(
    trial: Trial, pairs: list[Pair], device: str, result: Comparison, listener: ProgressListener
) -> list[ThumbnailRow]:
    """Add each image's rows, failures and notes to `result`, and return the thumbnails for the page."""
    # One file at a time on one worker, so that a method has the whole machine while it is timed.
    scheduler: Scheduler[Pair, TrialResult | None] = Scheduler(
        executor=ThreadExecutor(device),
        work=lambda group, _, device: [trial.run(pair, device) for pair in group],
        size_of=lambda _: 0,
        grouping=Grouping(max_files=1),
        max_workers=1,
        stop=listener.stop,
    )
    thumbnails, truth_notes = [], []
    listener.begin(RunSummary(result.device, result.device_reason), len(pairs))
    try:
        with closing(scheduler.executor), closing(scheduler.in_order(pairs)) as finished:
            for _, measured in finished:
                if measured:
                    result.images += 1
                    result.rows += measured.rows
                    result.failures += measured.failures
                    truth_notes += [("truth", note) for note in measured.truth_notes]
                    thumbnails += [measured.thumbnails] if measured.thumbnails else []
                listener.advance(1)
    finally:
        listener.end()
    result.notes += count_notes(truth_notes)
    return thumbnails


def _write_outputs(out: Path, result: Comparison, thumbnails: list[ThumbnailRow]) -> None:
    settings = {candidate.name: candidate.keywords for candidate in result.candidates}
    settings |= result.channels.to_json()
    manifest = new_manifest(
        "compare", settings=settings, device=result.device, device_reason=result.device_reason
    )
    remove_temporaries(out, everywhere=False)
    write_manifest(out, manifest)  # first, since it shows that the other two files are this command's
    rows = (row | {"channel": text_cell(row.get("channel", ""))} for row in result.rows)
    write_csv(out / RESULTS, COLUMNS, (safe_for_spreadsheet(row, "input", "truth") for row in rows))
    write_page(out / REPORT, result, thumbnails, manifest)


def _refuse_others_files(out: Path) -> None:
    if (read_manifest(out) or {}).get("command") != "compare":
        for name in (MANIFEST, RESULTS, REPORT):
            if os.path.lexists(out / name):
                raise RunError(f"{out / name} exists and is not from gpuseg compare; choose another folder")
