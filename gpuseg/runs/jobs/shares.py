"""The foreground's share of the pixels that count, as part of a row."""

import math
from typing import Any

import numpy as np

from ...picture import Picture
from ..outputs.journal import Row


def share(foreground: int, valid: int) -> Row:
    # Filled holes may cover what is no part of the scene, such as a scale bar.
    valid = max(valid, foreground)
    return {"foreground_share": foreground / valid if valid else 0.0, "valid_pixels": valid}


def share_of(picture: Picture, result: Any) -> Row:
    """Of a picture in memory."""
    scene = scene_pixels(result)
    return share(int(np.count_nonzero(result.mask)), valid_pixels(picture) if scene is None else scene)


def scene_pixels(result: Any) -> int | None:
    """A method that sets frames and fill aside has counted the valid pixels that are left."""
    counts = getattr(result, "scene_pixels", None)
    return None if counts is None else int(np.sum(counts))


def valid_pixels(picture: Picture, rows: slice = slice(None)) -> int:
    """Those that are finite, and that the file and the roi allow. `rows` cuts the first axis."""
    valid = None if picture.valid is None else picture.valid[rows]
    if picture.pixels.dtype.kind == "f":
        finite = np.isfinite(picture.pixels[rows])
        finite = finite if picture.channel_axis is None else finite.all(-1)
        valid = finite if valid is None else valid & finite
    if valid is not None:
        return int(np.count_nonzero(valid))
    return len(range(picture.shape[0])[rows]) * math.prod(picture.shape[1:])
