"""`--pixel-size`, and the columns of results.csv that are in physical units."""

import math
from dataclasses import replace
from typing import Any

from ...operations.sampling_grid import grid_of, overridden
from ...picture import Picture
from ..outputs.journal import Row

Z_UNKNOWN = "z unknown"  # the scale of a volume whose planes have one, but no known distance
SIZE_COLUMNS = ("foreground_area_um2", "foreground_volume_um3", "foreground_area_m2")


def rescaled(picture: Picture, pixel_size: Any) -> Picture:
    """The picture with the scale that the user gave in place of its file's."""
    if pixel_size is None:
        return picture
    z, y, x = overridden(picture, pixel_size)
    if not (y and x):
        raise ValueError("it has no scale of its own, so --pixel-size must give x and y too")
    return replace(picture, plane_spacing=z, pixel_size=(y, x))


def scale_columns(picture: Picture, row: Row, volume: bool) -> Row:
    """The scale as text, and the size of the foreground whose share is in `row`."""
    if picture.pixel_size is None:
        return {}
    grid = grid_of(picture.shape, picture, volume)
    if (spacing := grid.spacing_in_unit) is None:
        return {"scale": Z_UNKNOWN}
    sizes = ", ".join(f"{axis} {size:g}" for axis, size in zip("zyx"[-grid.ndim :], spacing, strict=True))
    n_foreground = round(row["foreground_share"] * row["valid_pixels"])
    return {
        "scale": f"{sizes} {grid.unit}",
        f"foreground_{grid.size_column}": n_foreground * math.prod(spacing),
    }
