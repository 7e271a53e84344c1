"""The page of `gpuseg compare`."""

from pathlib import Path
from typing import Any

import numpy as np

from ...picture import Picture
from ..inputs.truth import BinaryMask
from ..outputs.journal import Row
from .render import MAX_FAILURES_LISTED, render
from .thumbnails import Thumbnailer, encoded

# By mask + 2 * truth: neither, the mask alone, the truth alone, both; then not scored.
_COLOURS = np.array([(0, 0, 0), (255, 120, 30), (40, 130, 255), (255, 255, 255), (110, 110, 110)], np.uint8)


class ThumbnailRow:
    """One image's row of small pictures. It keeps nothing of full size."""

    def __init__(self, name: str, picture: Picture, truth: BinaryMask | None) -> None:
        self.name, self.shape = name, picture.shape
        self.rows: dict[str, Row] = {}
        self.pictures: dict[str, str] = {}
        self._shrinker, self._channel_axis = Thumbnailer(picture.shape), picture.channel_axis
        self._valid, self._inside, self._scored = (
            None if each is None else self._shrinker.sampled(each)
            for each in (picture.valid, *(truth[:2] if truth else (None, None)))
        )
        self.draw_picture("original", picture.pixels)
        if truth:
            self.draw_mask("truth", truth.inside)

    def draw_picture(self, name: str, pixels: np.ndarray) -> None:
        self.pictures[name] = encoded(self._shrinker.rgb(pixels, self._channel_axis, self._valid))

    def draw_mask(self, name: str, mask: np.ndarray) -> None:
        ours = self._shrinker.sampled(mask)
        kinds = ours + 2 * (ours if self._inside is None else self._inside)
        if self._scored is not None:
            kinds[~self._scored] = 4
        self.pictures[name] = encoded(self._shrinker.averaged(_COLOURS[kinds]))


def write_page(path: Path, result: Any, strips: list[ThumbnailRow], manifest: dict[str, Any]) -> None:
    methods = result.methods
    render(
        path,
        "compare.jinja",
        run=manifest,
        result=result,
        methods=methods,
        scored=any(method["dice"] is not None for method in methods),
        levelled=[entrant.name for entrant in result.entrants if not entrant.is_mask],
        groups=[[each.name for each in result.entrants if each.is_target == kind] for kind in (True, False)],
        strips=strips,
        failures=result.failures[:MAX_FAILURES_LISTED],
        infinity=np.inf,
    )
