"""The job of `gpuseg segment`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import gpuseg

from ... import files
from ...core.options import Options
from ...methods.registry import apply, options_class
from ...picture import Picture
from ..methods import CLEAN_UP, flag
from ..outputs.journal import Row
from ..outputs.packing import pack_table
from .job import Job
from .task import Outcome
from .verdicts import verdict

# Options that take no bands.
_WHOLE = ("enhance", "smooth", "roi", *CLEAN_UP)
REGIONS = "regions.csv"
_MEASURES = (
    *("plane", "label", "area", "centroid_x", "centroid_y", "box_x", "box_y", "box_width", "box_height"),
    *("mean_intensity", "mean_red", "mean_green", "mean_blue"),
    *("eccentricity", "perimeter", "circularity", "solidity"),
)


@dataclass(frozen=True, kw_only=True)
class SegmentJob(Job):
    """Its settings are the method's keywords, any filters, roi and clean-up, and under "save" the extras."""

    command = "segment"

    @cached_property
    def folders(self) -> tuple[str, ...]:
        labels = ["labels"] if self.most_labels > 2 else []
        return ("masks", *labels, *(name for name in self.settings["save"] if name != "regions"))

    @cached_property
    def tables(self) -> dict[str, tuple[str, ...]]:
        return {REGIONS: _MEASURES} if "regions" in self.settings["save"] else {}

    @cached_property
    def options(self) -> Options:
        return options_class(self.method).from_json(self.settings)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("threshold", "k", "centers", "n_iter", "converged", "found", "doubt")

    @property
    def needs_whole(self) -> str:
        causes = [f"--save {name}" for name in self.settings["save"]]
        causes += [flag(name) for name in _WHOLE if self.settings.get(name)]
        if self.settings.get("volume") and (side := self.settings["foreground"]) in ("auto", "center"):
            causes.append(f"--volume with --foreground {side}")  # in parts, each plane would choose anew
        cause = self.options.needs_whole_image
        return cause.as_flag() if cause else next(iter(causes), "")

    def suffix(self, folder: str, picture: Picture) -> str:
        if folder == "memberships" or (folder == "quantized" and not _fits_png(picture.pixels)):
            return ".tif"
        return super().suffix(folder, picture)

    def fit(self, pictures: list[Picture]) -> Sequence[Any]:
        results = self.segment(pictures)
        if steps := {name: self.settings[name] for name in CLEAN_UP if name in self.settings}:
            return gpuseg.clean(results, **steps, volume="volume" in self.settings)
        return results

    def fit_of_parts(self, picture: Picture) -> Callable[[list[Picture]], Sequence[Any]]:
        """A volume is read twice: once for its model, and once to label it."""
        from ...methods.clustering.options import ClusteringOptions
        from ...methods.clustering.pooling import DatasetSummary

        if not (isinstance(self.options, ClusteringOptions) and self.options.volume and picture.is_stack):
            return self.fit
        pool = DatasetSummary(self.options)
        for part in files.parts(picture):
            pool.add(part, device=self.device)
        model = pool.fit()

        def predict(parts: list[Picture]) -> Sequence[Any]:
            results = model.predict(parts, device=self.device)
            for result in results:  # the row tells how the volume's fit ended
                for name in ("n_iter", "converged"):
                    vars(result)[name] = np.full(np.shape(result.k), getattr(model, name))
            return results

        return predict

    def inherits(self, row: Row) -> bool:
        return self.method == "adaptive" and not self.settings["independent"] and not row.get("found")

    def measure(self, picture: Picture, mask: np.ndarray) -> dict[str, list[Row]]:
        if not self.tables:
            return {}
        table = gpuseg.regions(mask, picture)
        table["plane"] = table["image"]
        return {REGIONS: pack_table(table, _MEASURES)}

    def segment(self, pictures: list[Picture]) -> Sequence[Any]:
        if "enhance" in self.settings:
            pictures = gpuseg.enhance(pictures, device=self.device)
        if "smooth" in self.settings:
            pictures = gpuseg.smooth(pictures, self.settings["smooth"], device=self.device)
        return apply(self.options, pictures, device=self.device)

    def finish(self, result: Any, paths: dict[str, str], outcome: Outcome) -> None:
        if "labels" in paths:
            files.write_labels(paths["labels"], result.labels, int(np.max(result.k)))
        if "overlays" in paths:
            files.write_picture(paths["overlays"], result.overlay(), channel_axis=-1)
        if "cutouts" in paths:
            files.write_picture(paths["cutouts"], result.cutout(), channel_axis=-1)
        if "quantized" in paths:
            pixels = result.quantized()
            files.write_picture(paths["quantized"], pixels, -1 if pixels.ndim > result.mask.ndim else None)
        if "memberships" in paths:
            files.write_picture(paths["memberships"], result.memberships())
        outcome.row |= _figures(result) | verdict(result)


def _fits_png(pixels: np.ndarray) -> bool:
    return pixels.dtype in (bool, np.uint8, np.uint16) and pixels.shape[2:] in ((), (3,))


def _figures(result: Any) -> Row:
    """The figures of a fit. Of a stack's fits, the mean of the levels and the worst of the rest."""
    k, centers, threshold = result.k, result.centers, result.threshold
    n_iter, converged = result.n_iter, result.converged
    if np.ndim(k):
        full = k == k.max()  # a blank plane has fewer clusters, and says nothing about the others
        centers = None if centers is None else centers[full].mean(axis=0)
        threshold = None if threshold is None else threshold[full].mean()
        k, n_iter, converged = k.max(), n_iter.max(), converged.all()
    return {
        "threshold": None if threshold is None else float(threshold),
        "k": int(k),
        "centers": None if centers is None else json.dumps(centers[: int(k)].tolist()),
        "n_iter": int(n_iter),
        "converged": bool(converged),
    }
