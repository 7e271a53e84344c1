"""The work of `gpuseg compare`: every target and method on every input, timed and scored."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import files, metrics
from ..backends import DeviceError, notices
from ..backends.selection import device_for_run, devices_used
from ..core.inputs import as_batch
from ..methods.registry import FIND, METHOD_NAMES, function_of, options_class
from ..methods.targets import recipes
from ..methods.targets.guess import GUESSES
from ..picture import Picture
from .errors import RunError, as_run_error, cause_of, writing_to
from .inputs.discover import InputFile, discover, evenly_spaced, no_images, passed_over_notes
from .inputs.pairing import Pair, masks_for, pair_up
from .inputs.truth import BinaryMask, MaskReader, read_binary_mask
from .jobs.shares import share_of
from .jobs.verdicts import verdict
from .methods import NOTHING, flag
from .outputs.folder import locked, remove_temporaries
from .outputs.journal import Row
from .outputs.layout import MANIFEST, REPORT, RESULTS, new_manifest, read_manifest, write_manifest
from .outputs.ownership import set_aside_note
from .outputs.tables import safe_for_spreadsheet, write_csv
from .pages.compare_page import ThumbnailRow, write_page
from .pages.render import SAMPLE_SIZE
from .scoring import SCORES, check_scorable, count_notes, inversion_hint, score_mask, summarise
from .workers.hiring import choose_device

PAPER_STEPS = {"independent": True, "grid": (2, 2), "foreground": "center", "resize": 474}
PAPER_K = 7
FIGURES = ("seconds", "mse", "normalized_mse", "psnr")
COLUMNS = (
    "input",
    "method",
    "status",
    "error",
    "truth",
    "foreground_share",
    *FIGURES,
    *SCORES,
    "found",
    "doubt",
    "valid_pixels",
)
_SUSPECT = 2  # a fit that takes this many times its best pace may have compiled something


class Entrant(NamedTuple):
    """A method with its settings, or a target."""

    name: str
    method: str
    options: dict[str, Any]

    @property
    def is_mask(self) -> bool:
        """Whether it splits an image in two, and so can be scored against truth."""
        return bool(self.options.get("k", 2) == 2)

    @property
    def flags(self) -> str:
        """The same settings, as `gpuseg segment` takes them."""
        words = [] if self.is_target else ["--method", self.method]
        for name, value in self.options.items():
            text = "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
            words += [flag(name)] if value is True else [flag(name), text]
        if self.options.get("find") == "auto":  # here each image stands alone
            words += [flag("expect"), NOTHING]
        return " ".join(words)

    @property
    def is_target(self) -> bool:
        return self.method == FIND

    def suits(self, picture: Picture) -> bool:
        """A target that is told by its colour is not sought in a grey image."""
        recipe = recipes.NAMED.get(self.options.get("find", ""))
        return recipe is None or recipes.suits(recipe, as_batch(picture, "auto", None))


def entrants() -> list[Entrant]:
    found = [Entrant(f"find {name}", FIND, {"find": name}) for name in ("auto", *GUESSES)]
    for name in METHOD_NAMES:
        taken = options_class(name).names()
        options = {key: value for key, value in (("k", 2), ("foreground", "auto")) if key in taken}
        found.append(Entrant(name, name, options))
        if name == "kmeans":
            found.append(Entrant(f"kmeans k={PAPER_K}", name, {"k": PAPER_K}))
        if name == "adaptive":
            found.append(Entrant("adaptive (paper)", name, PAPER_STEPS))
    return found


@dataclass
class Comparison:
    device: str
    device_reason: str
    entrants: list[Entrant] = field(default_factory=entrants)
    images: int = 0
    rows: list[Row] = field(default_factory=list)
    failures: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def methods(self) -> list[Row]:
        """Each entrant's means over the images that it finished."""
        summaries = []
        for entrant in self.entrants:
            rows = [row for row in self.rows if row["method"] == entrant.name and "seconds" in row]
            if entrant.is_target and not any(row["method"] == entrant.name for row in self.rows):
                continue  # it suits none of the images
            means = {}
            for name in FIGURES:  # a perfect copy has no finite PSNR, and would swamp the mean
                values = [row[name] for row in rows if np.isfinite(row[name])]
                means[name] = float(np.mean(values)) if values else None
            about = {"method": entrant.name, "options": entrant.flags, "images": len(rows)}
            summaries.append(about | means | summarise(rows))
        return summaries


def compare(
    paths: Sequence[str],
    out: Path,
    truth: str | None,
    *,
    ignore: Any,
    object_value: float | None,
    device: str,
    max_pixels: int,
    track: Callable[[list[Pair]], Any] = iter,
) -> Comparison:
    """Fill `out` with a page and a table. `track` wraps the inputs, to show progress."""
    inputs = discover(paths)
    pairs, reader, spare = [Pair(source, None) for source in inputs.sources], MaskReader(), 0
    if truth is not None:
        truths = masks_for(inputs, truth, "--truth")
        pairs = [pair for pair in pair_up(inputs, truths) if pair.source]
        spare = len(truths.sources) - sum(bool(pair.truth) for pair in pairs)
        reader = MaskReader(
            [each.path for each in truths.sources if not each.error], ignore, object_value, max_pixels
        )
    _refuse_foreign(out)
    with as_run_error(DeviceError), writing_to(out):
        choice = choose_device(device, max_pixels, inputs.sources)
        result = Comparison(*choice)
        with locked(out, overwrite=True) as (_, guard), notices.recording() as heard:
            _refuse_foreign(out)  # again, now that no other run can start
            trial = _Trial(result, reader, max_pixels, device_for_run(device, choice.device))
            shown = {
                source.key: inputs.name(source.key) for source in evenly_spaced(inputs.sources, SAMPLE_SIZE)
            }
            for source, true, error in track(pairs):
                trial.add(source, true, error, shown.get(source.key))
            if not result.images:
                raise no_images(paths)
            result.notes = count_notes(trial.notes) + inversion_hint(result.rows)
            result.notes += passed_over_notes(inputs.passed_over)
            if spare:
                result.notes.append(f"truth files that go with no input: {spare:,}")
            result.device, result.device_reason = devices_used(choice, heard)
            settings = {entrant.name: entrant.options for entrant in result.entrants}
            manifest = new_manifest(
                "compare", settings=settings, device=result.device, device_reason=result.device_reason
            )
            remove_temporaries(out, everywhere=False)
            write_manifest(out, manifest)  # first, since it says whose the other two are
            write_csv(
                out / RESULTS, COLUMNS, (safe_for_spreadsheet(row, "input", "truth") for row in result.rows)
            )
            write_page(out / REPORT, result, trial.strips, manifest)
            if moved := guard.finish().set_aside:
                result.notes.append(f"{set_aside_note(out)}: {moved:,}")
    return result


def _refuse_foreign(out: Path) -> None:
    if (read_manifest(out) or {}).get("command") != "compare":
        for name in (MANIFEST, RESULTS, REPORT):
            if os.path.lexists(out / name):
                raise RunError(f"{out / name} exists and is not from gpuseg compare; choose another folder")


class _Trial:
    """Takes one image at a time, so that a method has the whole machine while it is timed."""

    def __init__(self, result: Comparison, reader: MaskReader, max_pixels: int, device: str) -> None:
        self.result, self.reader, self.max_pixels, self.device = result, reader, max_pixels, device
        self.strips: list[ThumbnailRow] = []
        self.notes: list[tuple[str, str]] = []
        self._pace: dict[Any, float] = {}  # the least seconds a pixel, by entrant and kind of image

    def add(self, source: InputFile, true: InputFile | None, trouble: str, shown_as: str | None) -> None:
        result = self.result
        try:
            if source.error:
                raise ValueError(source.error)
            picture = files.read(source.path, max_pixels=self.max_pixels)
        except files.NotAnImage:
            return
        except Exception as error:
            result.images += 1
            result.rows.append({"input": source.path, "method": "", **self._failed(source, cause_of(error))})
            return
        result.images += 1
        truth = None
        if true:
            try:
                marking = read_binary_mask(self.reader, true, "truth")
                check_scorable(picture.shape, marking)
                truth = marking
                self.notes += [("truth", note) for note in truth.notes]
            except ValueError as error:
                trouble = cause_of(error)
        status = self._failed(source, trouble) if trouble else {"status": "ok", "error": ""}
        strip = ThumbnailRow(shown_as, picture, truth) if shown_as else None
        for entrant in (each for each in result.entrants if each.suits(picture)):
            row = {"input": source.path, "method": entrant.name, "truth": true.path if true else ""}
            try:
                row |= status | self._measure(entrant, picture, truth, strip)
            except DeviceError:
                raise
            except Exception as error:
                row |= self._failed(source, f"{entrant.name}: {cause_of(error)}")
            result.rows.append(row)
            if strip:
                strip.rows[entrant.name] = row | {"input": strip.name}
        if strip:
            self.strips.append(strip)

    def _failed(self, source: InputFile, error: str) -> Row:
        self.result.failures.append({"input": source.path, "error": error})
        return {"status": "failed", "error": error}

    def _measure(
        self, entrant: Entrant, picture: Picture, truth: BinaryMask | None, strip: ThumbnailRow | None
    ) -> Row:
        fit, seconds = self._timed(entrant, picture)
        quantized = _quantized(fit, picture)
        row = {
            "seconds": seconds,
            "mse": float(metrics.mse(picture, quantized)),
            "normalized_mse": float(metrics.mse(picture, quantized, normalized=True)),
            "psnr": float(metrics.psnr(picture, quantized)),
        }
        if entrant.is_mask:
            row |= share_of(picture, fit)
            row |= score_mask(fit.mask, truth) if truth else {}
        if fit.found is not None:
            row |= {name: value for name, value in verdict(fit).items() if name in COLUMNS}
        if strip and entrant.is_mask:
            strip.draw_mask(entrant.name, fit.mask)
        elif strip:
            strip.draw_picture(entrant.name, quantized)
        return row

    def _timed(self, entrant: Entrant, picture: Picture) -> tuple[Any, float]:
        """A fit that may have loaded or compiled kernels is made again, and the second is timed."""
        function, pixels = function_of(entrant.method), picture.pixels

        def once() -> tuple[Any, float]:
            start = time.perf_counter()
            fit = function(picture, **entrant.options, device=self.device)
            getattr(fit, "mask" if entrant.is_mask else "labels")  # either may be lazy
            return fit, time.perf_counter() - start

        kind = (
            entrant.name,
            pixels.dtype,
            picture.channel_axis,
            picture.valid is None,
            pixels.size.bit_length(),
        )
        fit, seconds = once()
        if seconds > _SUSPECT * self._pace.get(kind, 0) * pixels.size:
            del fit
            fit, again = once()
            seconds = min(seconds, again)
        self._pace[kind] = min(self._pace.get(kind, np.inf), seconds / pixels.size)
        return fit, seconds


def _quantized(fit: Any, picture: Picture) -> np.ndarray:
    """The image with each pixel replaced by its centre. Classes found on luminance get their mean colour."""
    pixels, quantized = picture.pixels, fit.quantized()
    if quantized.shape == pixels.shape:
        return quantized
    quantized = np.empty_like(pixels)
    for plane in np.ndindex(picture.shape[:-2]):
        labels, colours = fit.labels[plane], pixels[plane]
        valid = np.isfinite(colours).all(-1) if pixels.dtype.kind == "f" else np.True_
        valid = valid if picture.valid is None else valid & picture.valid[plane]
        means = np.zeros((int(labels.max()) + 1, pixels.shape[-1]))
        for label, mean in enumerate(means):
            members = (labels == label) & valid
            mean[:] = [colours[..., c][members].sum(dtype=float) for c in range(len(mean))]
            mean /= max(1, int(np.count_nonzero(members)))
        quantized[plane] = (means if pixels.dtype.kind == "f" else means.round()).astype(pixels.dtype)[labels]
    return quantized
