"""The columns `foreground_share` and `valid_pixels` of results.csv."""

import math

import numpy as np

from ...picture import Picture
from ..outputs.journal import Row


def share_columns(n_foreground: int, n_valid: int) -> Row:
    # Filled holes may cover pixels that were not counted as valid, such as those of a scale bar.
    n_valid = max(n_valid, n_foreground)
    return {"foreground_share": n_foreground / n_valid if n_valid else 0.0, "valid_pixels": n_valid}


def share_columns_of(picture: Picture, mask: np.ndarray, scene_pixels: int | None = None) -> Row:
    """For a picture in memory. A method that leaves out frames and fill gives its own count of the rest."""
    n_valid = count_valid_pixels(picture) if scene_pixels is None else scene_pixels
    return share_columns(int(np.count_nonzero(mask)), n_valid)


def count_valid_pixels(picture: Picture, rows: slice = slice(None)) -> int:
    if (valid := valid_mask(picture, rows)) is not None:
        return int(np.count_nonzero(valid))
    return len(range(picture.shape[0])[rows]) * math.prod(picture.shape[1:])


def valid_mask(picture: Picture, rows: slice = slice(None)) -> np.ndarray | None:
    """The pixels that are finite, and that the file and the roi allow. `rows` slices the first axis."""
    valid = None if picture.valid is None else picture.valid[rows]
    if picture.pixels.dtype.kind == "f":
        finite = np.isfinite(picture.pixels[rows])
        finite = finite if picture.channel_axis is None else finite.all(-1)
        valid = finite if valid is None else valid & finite
    return valid
