"""Lay polygons on a picture's pixels, as runs along its rows.

A pixel is inside if its centre is, as in GDAL. Runs take far less memory than the pixels would, and polygons
that overlap each keep all of theirs.
"""

from typing import NamedTuple

import numpy as np

from ...files.georeference import crs_of, maps_library, transform_of
from ...picture import Picture
from .vector_files import Polygons

_SIDECAR_ADVICE = "; if a world file or an .aux.xml places it, make it a GeoTIFF with gdal_translate"


class Runs(NamedTuple):
    """In the order of their rows. Those of one feature do not overlap."""

    rows: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    features: np.ndarray

    def flat(self, top: int, bottom: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Of those in the rows `top:bottom`: the starts and stops among their pixels, and the features."""
        rows, starts, stops, features = (each[slice(*self.rows.searchsorted([top, bottom]))] for each in self)
        offsets = (rows - top).astype(np.int64) * width
        return np.stack([offsets + starts, offsets + stops], 1).reshape(-1), features


def rasterise(polygons: Polygons, picture: Picture) -> Runs:
    """Raises `ValueError` if the polygons cannot be placed on the picture."""
    height, width = picture.shape[-2:]
    x, y = _in_pixels(polygons, picture)
    # Each edge joins a point to the next of its ring, and crosses the centres of some rows.
    edges = np.flatnonzero(polygons.rings[1:] == polygons.rings[:-1])
    row_after = np.ceil(y - 0.5).clip(0, height).astype(np.int64)
    first = np.minimum(row_after[edges], row_after[edges + 1])
    counts = abs(row_after[edges] - row_after[edges + 1])
    edges = edges.repeat(counts)
    rows = np.arange(len(edges)) + (first - (counts.cumsum() - counts)).repeat(counts)
    crossings = x[edges] + (rows + 0.5 - y[edges]) * (x[edges + 1] - x[edges]) / (y[edges + 1] - y[edges])
    columns = np.floor(crossings + 0.5).clip(0, width).astype(np.int64)

    # Within one polygon and one row, the crossings enter and leave by turns.
    parts = polygons.parts[polygons.rings[edges]]
    order = np.lexsort((columns, parts * height + rows))
    rows, features = rows[order[::2]], polygons.features[parts[order[::2]]]
    starts, stops = columns[order[::2]], columns[order[1::2]]

    # The polygons of one feature may overlap, so each run starts after the earlier ones in its row end.
    line = (rows * len(polygons.names) + features) * (width + 1)
    order = np.argsort(line + starts, kind="stable")
    line, rows, starts, stops, features = (each[order] for each in (line, rows, starts, stops, features))
    starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(line + stops)[:-1] - line[1:])
    return Runs(*(each[stops > starts].astype(np.int32) for each in (rows, starts, stops, features)))


def _in_pixels(polygons: Polygons, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
    """The column and the row of each point. On a picture that is no map, the coordinates are those."""
    x, y = polygons.points.T
    has_own_crs = polygons.crs is not None and not polygons.crs_is_assumed
    if (transform := transform_of(picture)) is None:
        advice = "" if picture.geo_tags else _SIDECAR_ADVICE
        if has_own_crs or picture.geo_tags:
            raise ValueError(
                "the image has no georeferencing on a regular grid, so they cannot be placed on it" + advice
            )
        if polygons.crs_is_assumed and _are_degrees(x, y) and max(np.ptp(x), np.ptp(y)) < 1:
            raise ValueError("they are in longitude and latitude, and the image is not a GeoTIFF" + advice)
        return x, y
    crs = crs_of(picture)
    # GeoJSON that a script wrote often has the map's own coordinates, and does not say so.
    if has_own_crs or (polygons.crs_is_assumed and _are_degrees(x, y) and crs):
        if crs is None:
            raise ValueError("the image names no coordinate system, so they cannot be placed on it")
        try:
            x, y = np.array(maps_library("rasterio.warp").transform(polygons.crs, crs, x, y))
        except Exception as error:  # rasterio's errors have no public base class.
            raise ValueError(f"they cannot be brought into the image's coordinate system: {error}") from error
    if not np.isfinite([x, y]).all():
        raise ValueError("some lie outside the area for which the image's coordinate system is defined")
    return transform.to_pixels(x, y)


def _are_degrees(x: np.ndarray, y: np.ndarray) -> bool:
    return bool(abs(x).max() <= 180 and abs(y).max() <= 90)
