"""The page of `gpuseg compare`."""

from pathlib import Path
from typing import Any

import numpy as np

from ...picture import Picture
from ..inputs.truth import BinaryMask
from ..outputs.journal import Row
from .render import MAX_FAILURES_LISTED, render
from .thumbnails import Thumbnailer, jpeg_base64

# Indexed by mask + 2 * truth: true negative, false positive, false negative, true positive. The last is for
# pixels that are not scored.
_AGREEMENT_COLOURS = np.array(
    [(0, 0, 0), (255, 120, 30), (40, 130, 255), (255, 255, 255), (110, 110, 110)], np.uint8
)
_NOT_SCORED = 4


class ThumbnailRow:
    """The thumbnails and scores of one image, by the name of the method. It keeps no full-size array."""

    def __init__(self, name: str, picture: Picture, truth: BinaryMask | None) -> None:
        self.name, self.shape = name, picture.shape
        self.rows: dict[str, Row] = {}
        self.pictures: dict[str, str] = {}
        self._thumbnailer, self._channel_axis = Thumbnailer(picture.shape), picture.channel_axis
        self._valid, self._inside, self._scored = (
            None if each is None else self._thumbnailer.sampled(each)
            for each in (picture.valid, *(truth[:2] if truth else (None, None)))
        )
        self.draw_picture("original", picture.pixels)
        if truth:
            self.draw_mask("truth", truth.inside)

    def draw_picture(self, name: str, pixels: np.ndarray) -> None:
        self.pictures[name] = jpeg_base64(self._thumbnailer.rgb(pixels, self._channel_axis, self._valid))

    def draw_mask(self, name: str, mask: np.ndarray) -> None:
        """Add a thumbnail of a mask, coloured by its agreement with the truth; white if there is no truth."""
        sampled = self._thumbnailer.sampled(mask)
        agreement = sampled + 2 * (sampled if self._inside is None else self._inside)
        if self._scored is not None:
            agreement[~self._scored] = _NOT_SCORED
        self.pictures[name] = jpeg_base64(self._thumbnailer.averaged(_AGREEMENT_COLOURS[agreement]))


def write_page(path: Path, result: Any, thumbnail_rows: list[ThumbnailRow], manifest: dict[str, Any]) -> None:
    methods = result.methods
    render(
        path,
        "compare.jinja",
        run=manifest,
        result=result,
        methods=methods,
        scored=any(method["dice"] is not None for method in methods),
        multilevel=[candidate.name for candidate in result.candidates if not candidate.is_mask],
        groups=[
            [each.name for each in result.candidates if each.is_target == kind] for kind in (True, False)
        ],
        thumbnail_rows=thumbnail_rows,
        failures=result.failures[:MAX_FAILURES_LISTED],
        infinity=np.inf,
    )
