"""Time and score every candidate of `gpuseg compare` on one image."""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .. import files, metrics
from ..backends import DeviceError
from ..channels import AS_IN_FILE, ChannelChoice
from ..core.channel_choice import with_default_channels
from ..core.inputs import as_batch
from ..core.options import Setting
from ..core.result import Segmentation
from ..files.nifti_header import check_voxel_order
from ..methods.registry import FIND, function_of
from ..methods.targets import recipes
from ..picture import Picture
from .choices import NOTHING
from .errors import cause_of
from .inputs.pairing import Pair
from .inputs.truth import BinaryMask, MaskReader, read_binary_mask
from .jobs.figures import Figures
from .jobs.shares import share_columns_of
from .outputs.journal import Row
from .pages.compare_page import ThumbnailRow
from .scoring import check_scorable, score_mask

_MAX_SLOWDOWN = 2  # a call this many times slower than the best of its kind may have compiled kernels


class Candidate(NamedTuple):
    """A method with fixed options, or a target."""

    name: str
    method: str
    keywords: dict[str, Any]  # the options that are given; `run.json` and the page show only these

    @property
    def is_target(self) -> bool:
        return self.method == FIND

    @property
    def is_mask(self) -> bool:
        """Whether it splits an image in two, and so can be scored against truth."""
        return bool(self.keywords.get("k", 2) == 2)

    @property
    def flags(self) -> str:
        """The same settings, as `gpuseg segment` takes them."""
        settings = [] if self.is_target else [Setting("method", self.method)]
        for name, value in self.keywords.items():
            text = "x".join(map(str, value)) if isinstance(value, tuple) else str(value)
            settings.append(Setting(name, None if value is True else text))
        if self.keywords.get("find") == "auto":  # a comparison guesses for each image on its own
            settings.append(Setting("expect", NOTHING))
        return " ".join(setting.as_flag() for setting in settings)

    def suits(self, picture: Picture) -> bool:
        """A target that is recognised by its colour is not sought in a grey image."""
        recipe = recipes.NAMED.get(self.keywords.get("find", ""))
        return recipe is None or recipes.can_run(recipe, as_batch(picture, "auto", None))


@dataclass
class TrialResult:
    """What one image adds to a comparison."""

    path: str
    rows: list[Row] = field(default_factory=list)
    failures: list[dict[str, str]] = field(default_factory=list)
    truth_notes: list[str] = field(default_factory=list)  # on how its true mask was read
    thumbnails: ThumbnailRow | None = None

    def add_failure(self, error: str) -> Row:
        """Returns the columns that tell of it."""
        self.failures.append({"input": self.path, "error": error})
        return {"status": "failed", "error": error}


@dataclass
class Trial:
    """Use it from one thread at a time, or the timings mean nothing."""

    candidates: list[Candidate]
    truth_reader: MaskReader
    max_pixels: int
    names_on_page: dict[str, str]  # of the inputs that get thumbnails, by their keys
    channels: ChannelChoice = AS_IN_FILE
    # By candidate and kind of image.
    _best_seconds_per_pixel: dict[tuple[object, ...], float] = field(default_factory=dict, init=False)

    def run(self, pair: Pair, device: str) -> TrialResult | None:
        """Returns None if the input turns out not to be an image."""
        source, truth_file, truth_error = pair
        assert source is not None
        result = TrialResult(source.path)
        try:
            if source.error:
                raise ValueError(source.error)
            picture = files.read(source.path, max_pixels=self.max_pixels).choosing(self.channels)
            # Every candidate gets the same channels, or their errors and scores could not be compared.
            picture = with_default_channels(picture, takes_any_channels=False)
        except files.NotAnImage:
            return None
        except Exception as error:
            result.rows.append({"input": source.path, "method": "", **result.add_failure(cause_of(error))})
            return result

        truth = None
        if truth_file:
            try:
                true_mask = read_binary_mask(self.truth_reader, truth_file, "truth")
                check_scorable(picture.shape, true_mask)
                check_voxel_order(picture.nifti_header, truth_file.path, "truth")
                truth, result.truth_notes = true_mask, list(true_mask.notes)
            except ValueError as error:
                truth_error = cause_of(error)
        status = result.add_failure(truth_error) if truth_error else {"status": "ok", "error": ""}
        if name := self.names_on_page.get(source.key):
            result.thumbnails = ThumbnailRow(name, picture, truth)

        for candidate in (each for each in self.candidates if each.suits(picture)):
            row = {
                "input": source.path,
                "method": candidate.name,
                "truth": truth_file.path if truth_file else "",
                "channel": str(picture.chosen or ""),
            }
            try:
                row |= status | self._measure(candidate, picture, truth, result.thumbnails, device)
            except DeviceError:
                raise
            except Exception as error:
                row |= result.add_failure(f"{candidate.name}: {cause_of(error)}")
            result.rows.append(row)
            if result.thumbnails:
                result.thumbnails.rows[candidate.name] = row | {"input": name}
        return result

    def _measure(
        self,
        candidate: Candidate,
        picture: Picture,
        truth: BinaryMask | None,
        thumbnails: ThumbnailRow | None,
        device: str,
    ) -> Row:
        result, seconds = self._segment_timed(candidate, picture, device)
        quantized, figures = _quantized_like_input(result, picture), Figures.of(result)
        row = {
            "seconds": seconds,
            "mse": float(metrics.mse(picture, quantized)),
            "normalized_mse": float(metrics.mse(picture, quantized, normalized=True)),
            "psnr": float(metrics.psnr(picture, quantized)),
        }
        if candidate.is_mask:
            row |= share_columns_of(picture, result.mask, figures.total_scene_pixels)
            row |= score_mask(result.mask, truth) if truth else {}
        if figures.found is not None:
            row |= {name: value for name, value in figures.to_row().items() if name in ("found", "doubt")}
        if thumbnails and candidate.is_mask:
            thumbnails.draw_mask(candidate.name, result.mask)
        elif thumbnails:
            thumbnails.draw_picture(candidate.name, quantized)
        return row

    def _segment_timed(
        self, candidate: Candidate, picture: Picture, device: str
    ) -> tuple[Segmentation, float]:
        """A call that may have loaded or compiled kernels is made again, and the shorter time counts."""
        function, pixels = function_of(candidate.method), picture.pixels

        def timed_call() -> tuple[Segmentation, float]:
            start = time.perf_counter()
            result = function(picture, **candidate.keywords, device=device)
            getattr(result, "mask" if candidate.is_mask else "labels")  # either may be computed on first use
            return result, time.perf_counter() - start

        # Images that agree in all of these use the same kernels.
        kind = (
            candidate.name,
            pixels.dtype,
            picture.channel_axis,
            picture.valid is None,
            pixels.size.bit_length(),
        )
        best = self._best_seconds_per_pixel
        result, seconds = timed_call()
        if seconds > _MAX_SLOWDOWN * best.get(kind, 0) * pixels.size:
            del result
            result, second_time = timed_call()
            seconds = min(seconds, second_time)
        best[kind] = min(best.get(kind, np.inf), seconds / pixels.size)
        return result, seconds


def _quantized_like_input(result: Segmentation, picture: Picture) -> np.ndarray:
    """The image with each pixel replaced by its centre. Clusters found on luminance get their mean colour."""
    pixels, quantized = picture.pixels, result.quantized()
    if quantized.shape == pixels.shape:
        return quantized
    quantized = np.empty_like(pixels)
    for plane in np.ndindex(picture.shape[:-2]):
        labels, colours = result.labels[plane], pixels[plane]
        valid = np.isfinite(colours).all(-1) if pixels.dtype.kind == "f" else np.True_
        valid = valid if picture.valid is None else valid & picture.valid[plane]
        means = np.zeros((int(labels.max()) + 1, pixels.shape[-1]))
        for label, mean in enumerate(means):
            members = (labels == label) & valid
            mean[:] = [colours[..., c][members].sum(dtype=float) for c in range(len(mean))]
            mean /= max(1, int(np.count_nonzero(members)))
        quantized[plane] = (means if pixels.dtype.kind == "f" else means.round()).astype(pixels.dtype)[labels]
    return quantized
