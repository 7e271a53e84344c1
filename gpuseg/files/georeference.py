"""Where a map's pixels lie: its transform and coordinate reference system (CRS), from its GeoTIFF tags."""

import io
from functools import lru_cache
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..picture import Picture
from .tiff_tags import geo_extratags

_PIXEL_SCALE, _TIEPOINT, _MATRIX, _KEYS = 33550, 33922, 34264, 34735
_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2


class Transform(NamedTuple):
    """x = a column + b row + c, and y = d column + e row + f, from the top left corner of the first pixel."""

    a: float
    b: float
    c: float
    d: float
    e: float
    f: float

    @property
    def pixel_area(self) -> float:
        return abs(self.a * self.e - self.b * self.d)

    def to_map(self, column: Any, row: Any) -> tuple[Any, Any]:
        return self.a * column + self.b * row + self.c, self.d * column + self.e * row + self.f

    def to_pixels(self, x: Any, y: Any) -> tuple[Any, Any]:
        x, y, determinant = x - self.c, y - self.f, self.a * self.e - self.b * self.d
        return (self.e * x - self.b * y) / determinant, (self.a * y - self.d * x) / determinant


def is_map(picture: Picture | None) -> bool:
    """Whether it has GeoTIFF tags that fit its pixels. They do not if the pixels were turned upright."""
    return picture is not None and bool(picture.geo_tags) and picture.orientation == 1


def transform_of(picture: Picture) -> Transform | None:
    """None unless it is a map on a regular grid. One that has only control points is not."""
    tags = {code: value for code, _, _, value in picture.geo_tags or ()} if is_map(picture) else {}
    if len(matrix := tags.get(_MATRIX, ())) == 16:
        transform = Transform(*(matrix[i] for i in (0, 1, 3, 4, 5, 7)))
    elif len(scale := tags.get(_PIXEL_SCALE, ())) >= 2 and len(tiepoint := tags.get(_TIEPOINT, ())) >= 6:
        column, row, _, x, y, _ = tiepoint[:6]
        transform = Transform(scale[0], 0, x - column * scale[0], 0, -scale[1], y + row * scale[1])
    else:
        return None
    keys = tags.get(_KEYS, ())  # Each is four numbers: its code, where its value is, a count and the value.
    if dict(zip(keys[4::4], keys[7::4], strict=False)).get(_RASTER_TYPE_KEY) == _PIXEL_IS_POINT:
        c, f = transform.to_map(-0.5, -0.5)
        transform = transform._replace(c=c, f=f)
    return transform if transform.pixel_area > 0 else None


def crs_of(picture: Picture) -> Any:
    """A rasterio `CRS`, or None if the picture names none."""
    return _crs_of_tags(picture.geo_tags) if is_map(picture) else None


@lru_cache(8)
def _crs_of_tags(geo_tags: tuple[tuple[Any, ...], ...]) -> Any:
    """GDAL interprets the tags only in a file, so they are put into one of a single pixel."""
    import tifffile

    rasterio, file = maps_library("rasterio"), io.BytesIO()
    tifffile.imwrite(file, np.zeros((1, 1), np.uint8), extratags=geo_extratags(geo_tags))
    with rasterio.MemoryFile(file.getvalue()) as memory, memory.open(driver="GTiff") as dataset:
        return dataset.crs or None


def maps_library(name: str) -> ModuleType:
    """A module of the extra `maps`."""
    try:
        return import_module(name)
    except ImportError:
        raise ValueError(
            "polygons and coordinate systems need an extra: pip install 'gpuseg[maps]'"
        ) from None
