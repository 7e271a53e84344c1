"""The job of `gpuseg segment`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import gpuseg

from .. import files
from ..picture import Picture
from .job import Job, Outcome
from .journal import Row
from .methods import METHODS, function_of

_WHOLE = ("enhance", "smooth", "independent", "resize", "spatial", "volume")  # options that take no bands


@dataclass(frozen=True, kw_only=True)
class SegmentJob(Job):
    """Its settings are the method's keywords, any filters, and under "save" the extra outputs."""

    command = "segment"

    @property
    def folders(self) -> tuple[str, ...]:
        labels = ["labels"] if self.settings.get("k", 2) > 2 else []
        return ("masks", *labels, *self.settings["save"])

    @property
    def columns(self) -> tuple[str, ...]:
        return ("threshold", "k", "centers", "n_iter", "converged")

    @property
    def needs_whole(self) -> str:
        causes = [f"--save {name}" for name in self.settings["save"]]
        causes += [f"--{name}" for name in _WHOLE if self.settings.get(name)]
        return "--method subject" if self.method == "subject" else next(iter(causes), "")

    def suffix(self, folder: str, picture: Picture) -> str:
        pixels = picture.pixels
        fits_png = pixels.dtype in (bool, np.uint8, np.uint16) and pixels.shape[2:] in ((), (3,))
        if folder == "memberships" or (folder == "quantized" and not fits_png):
            return ".tif"
        return super().suffix(folder, picture)

    def fit(self, pictures: list[Picture]) -> Sequence[Any]:
        if "enhance" in self.settings:
            pictures = gpuseg.enhance(pictures, device=self.device)
        if "smooth" in self.settings:
            pictures = gpuseg.smooth(pictures, self.settings["smooth"], device=self.device)
        options = {name: self.settings[name] for name in METHODS[self.method].options}
        return function_of(self.method)(pictures, **options, device=self.device)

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
        outcome.row |= _figures(result)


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
