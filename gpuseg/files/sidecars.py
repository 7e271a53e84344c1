"""Files that lie beside an image and describe it. GDAL's `.msk` says which of its pixels are valid."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ..picture import Picture
from . import demand
from .pixels import TURNS, upright
from .source import ReadError

MASK_SUFFIXES = (".msk", ".MSK")  # in the order in which GDAL tries them


def mask_beside(path: str | os.PathLike[str]) -> str | None:
    """The path of an image's `.msk`, if it has one. A broken link counts, so that it fails aloud."""
    name = os.fsdecode(path)
    return next((name + suffix for suffix in MASK_SUFFIXES if os.path.lexists(name + suffix)), None)


def masked(picture: Picture, path: str, read: Callable[[bool], Picture]) -> Picture:
    """The picture, invalid where the mask at `path` is 0. `read(lazy)` opens that mask."""
    lazy, name = demand.is_on_demand(picture), os.path.basename(path)
    try:
        if not os.path.isfile(path):  # opening a pipe would wait for ever
            raise ReadError("not a regular file")
        mask = read(lazy)
    except (ReadError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ReadError(f"cannot read its mask {name}: {cause}") from error
    # GDAL ignores the orientation tag, so a mask lies on the pixels as they are stored.
    swapped = TURNS.get(picture.orientation, (False,))[0]
    height, width = picture.shape[-2:][:: -1 if swapped else 1]
    if mask.shape != (height, width):
        size = " x ".join(map(str, mask.shape[::-1]))
        raise ReadError(f"its mask {name} is {size} pixels, but the image is {width} x {height}")
    if not lazy:
        return _restricted(picture, mask.pixels)
    stored = demand.stored_of(picture)

    def read_window(frames: slice, rows: slice, columns: slice) -> Picture:
        if demand.is_on_demand(mask):
            values = demand.stored_of(mask).read(slice(0, 1), rows, columns).pixels
        else:
            values = mask.pixels[rows, columns]
        return _restricted(stored.read(frames, rows, columns), values)

    return demand.Reader(stored._replace(read=read_window, masked=True)).picture()


def _restricted(picture: Picture, values: Any) -> Picture:
    """As with no-data, a pixel counts if any band of `values`, (H, W[, C]), says that it does."""
    inside = values != 0 if values.ndim == 2 else values.any(-1)
    if inside.all():
        return picture
    inside = np.broadcast_to(upright(inside[None, ..., None], picture.orientation)[0, ..., 0], picture.shape)
    return replace(picture, valid=inside.copy() if picture.valid is None else inside & picture.valid)
