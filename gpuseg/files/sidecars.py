"""Apply GDAL's mask file: `a.tif.msk`, beside `a.tif`, says which of the image's pixels are valid."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..picture import Picture
from . import demand
from .errors import ReadError
from .pixels import ORIENTATIONS, upright

# GDAL tries the suffixes in this order.
MASK_SUFFIXES = (".msk", ".MSK")


def mask_beside(path: str | os.PathLike[str]) -> str | None:
    """The path of an image's `.msk`, if it has one. A broken link counts, so that reading it fails."""
    name = os.fsdecode(path)
    return next((name + suffix for suffix in MASK_SUFFIXES if os.path.lexists(name + suffix)), None)


def apply_mask_file(picture: Picture, path: str, read: Callable[[bool], Picture]) -> Picture:
    """The picture, made invalid where the mask file at `path` is 0. `read(lazy)` opens that file."""
    lazy, name = demand.is_on_demand(picture), os.path.basename(path)
    try:
        # Opening a named pipe would block for ever.
        if not os.path.isfile(path):
            raise ReadError("not a regular file")
        mask = read(lazy)
    except (ReadError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ReadError(f"cannot read its mask {name}: {cause}") from error
    # GDAL ignores the orientation tag, so the mask matches the pixels as they are stored, not as displayed.
    swapped = ORIENTATIONS.get(picture.orientation, (False,))[0]
    height, width = picture.shape[-2:][:: -1 if swapped else 1]
    if mask.shape != (height, width):
        size = " x ".join(map(str, mask.shape[::-1]))
        raise ReadError(f"its mask {name} is {size} pixels, but the image is {width} x {height}")
    if not lazy:
        return _with_valid_only(picture, mask.pixels)
    stored = demand.stored_image(picture)

    def read_window(frames: slice, rows: slice, columns: slice) -> Picture:
        if demand.is_on_demand(mask):
            values = demand.stored_image(mask).read(slice(0, 1), rows, columns).pixels
        else:
            values = mask.pixels[rows, columns]
        return _with_valid_only(stored.read(frames, rows, columns), values)

    return demand.BlockReader(stored._replace(read=read_window, has_invalid=True)).picture()


def _with_valid_only(picture: Picture, values: np.ndarray) -> Picture:
    """Make pixels invalid where every channel of `values`, (H, W[, C]) in stored orientation, is 0."""
    inside: Any = values != 0 if values.ndim == 2 else values.any(-1)
    if inside.all():
        return picture
    inside = np.broadcast_to(upright(inside[None, ..., None], picture.orientation)[0, ..., 0], picture.shape)
    return replace(picture, valid=inside.copy() if picture.valid is None else inside & picture.valid)
