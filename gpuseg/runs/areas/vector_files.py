"""Read polygons and their names from GeoJSON, GeoPackage and other vector files, with pyogrio and Shapely."""

import os
import re
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...files.georeference import maps_library

# Formats that can name other files or addresses, such as GDAL's VRT, are not among these.
_DRIVERS = {".geojson": "GeoJSON", ".json": "GeoJSON", ".gpkg": "GPKG", ".shp": "ESRI Shapefile"}
_SHAPEFILE_PARTS = (".dbf", ".prj")  # These hold its names and its CRS.
_WITH_LAYER = re.compile(r"(.*\.gpkg):(.+)", re.IGNORECASE | re.DOTALL)
# Fields that name a polygon, from the likeliest on.
_NAME_FIELDS = (r"name", r"zone|plot|label", r"(zone|plot|field|parcel)[ _-]?(name|id|no|nr|number)", r"id")


@dataclass(frozen=True, eq=False)
class Polygons:
    """The features of one layer. Each is any number of rings, which are closed."""

    names: list[str]
    field: str  # from which the names come; empty if the features are just numbered
    points: np.ndarray  # (points, 2): x and y, ring after ring
    rings: np.ndarray  # (points,): the number of each point's ring
    parts: np.ndarray  # (rings,): the number of each ring's polygon, whose other rings are its holes
    features: np.ndarray  # (polygons,): the number of each polygon's feature
    crs: str | None
    crs_is_assumed: bool  # GeoJSON that names no CRS is taken for longitude and latitude.


def split_layer(path: str) -> tuple[str, str | None]:
    """The file and the layer that `plots.gpkg:LAYER` names."""
    match = None if os.path.exists(path) else _WITH_LAYER.fullmatch(path)
    return (match[1], match[2]) if match else (path, None)


def is_vector_file(path: str) -> bool:
    return os.path.splitext(split_layer(path)[0])[1].lower() in _DRIVERS


def files_of(path: str) -> list[str]:
    """The files that make up the polygons or the image at `path`."""
    file = split_layer(path)[0]
    stem, suffix = os.path.splitext(file)
    # A GeoPackage that is open in QGIS has its latest edits in a write-ahead log.
    others = [stem + part for part in _SHAPEFILE_PARTS] if suffix.lower() == ".shp" else [f"{file}-wal"]
    return [file, *(other for other in others if os.path.isfile(other) and os.path.getsize(other))]


def read_polygons(path: str, field: str | None = None) -> Polygons:
    """Raises `ValueError` with the cause. `field` holds the names; by default it is guessed."""
    pyogrio, shapely = maps_library("pyogrio"), maps_library("shapely")
    file, layer = split_layer(path)
    driver = _DRIVERS[os.path.splitext(file)[1].lower()]
    # With this prefix GDAL tries no other format, whatever the file holds.
    source = f"GeoJSON:{file}" if driver == "GeoJSON" else file
    _check_signature(file, driver)
    try:
        with warnings.catch_warnings(action="ignore"):  # GDAL warns about harmless oddities.
            layer = layer or _polygon_layer(pyogrio.list_layers(source))
            about, ids, shapes, columns = pyogrio.raw.read(source, layer, force_2d=True, return_fids=True)
        geometries = shapely.from_wkb(shapes, on_invalid="fix" if shapely.__version__ >= "2.1" else "raise")
    except (RuntimeError, shapely.errors.ShapelyError) as error:
        raise ValueError(str(error).partition("; It might help")[0]) from error
    if shapes is None or not len(shapes):
        raise ValueError("it has no polygons")
    field, names = _names(dict(zip(about["fields"], columns, strict=True)), field, ids, driver)

    parts, features = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts, owners = shapely.get_parts(parts, return_index=True)
        features = features[owners]
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    if not is_polygon.any():
        raise ValueError("it has only points or lines, and no polygons")
    rings, ring_parts = shapely.get_rings(parts[is_polygon], return_index=True)
    points, point_rings = shapely.get_coordinates(rings, return_index=True)
    assumed = driver == "GeoJSON" and about["crs"] in ("EPSG:4326", "EPSG:4979")
    return Polygons(
        names, field, points, point_rings, ring_parts, features[is_polygon], about["crs"], assumed
    )


def _check_signature(file: str, driver: str) -> None:
    signature = {"GPKG": b"SQLite format 3", "ESRI Shapefile": b"\0\0\x27\x0a"}.get(driver, b"")
    try:
        with open(file, "rb") as stream:
            if not stream.read(16).startswith(signature):
                raise ValueError(f"it is not a {driver} file")
    except OSError as error:
        raise ValueError(error.strerror) from error


def _polygon_layer(layers: np.ndarray) -> str:
    """`layers` has the name and the type of geometry of each."""
    names = [name for name, kind in layers if kind and not re.search("Point|LineString", kind)]
    if len(names) > 1:
        raise ValueError(f"it has the layers {', '.join(names)}; name one, as in FILE.gpkg:{names[0]}")
    if not names:
        raise ValueError("it has no polygons")
    return str(names[0])


def _names(columns: dict[str, Any], field: str | None, ids: np.ndarray, driver: str) -> tuple[str, list[str]]:
    """The field that names the features, and their names. A feature without one gets its number."""
    numbers = [str(n) for n in (ids if driver == "GPKG" else range(1, len(ids) + 1))]
    texts = {name: [_as_text(value) for value in values.tolist()] for name, values in columns.items()}
    if field is not None and field not in texts:
        raise ValueError(f"it has no field {field!r}; it has {', '.join(texts) or 'none'}")
    if field is None:
        likely = [name for word in _NAME_FIELDS for name in texts if re.fullmatch(word, name, re.IGNORECASE)]
        likely = [name for name in likely if any(texts[name])]
        distinct = [name for name, values in texts.items() if len(set(values) - {""}) == len(ids)]
        candidates = [name for name in likely if name in distinct] + likely
        candidates += [name for name in distinct if columns[name].dtype.kind in "OU"]
        field = next(iter(candidates + [name for name in distinct if columns[name].dtype.kind in "iu"]), "")
    if not field:  # GDAL turns the numeric `id` of a GeoJSON feature into its own, which else count from 0.
        has_ids = driver == "GeoJSON" and not np.array_equal(ids, np.arange(len(ids)))
        return "", [str(n) for n in ids] if has_ids else numbers
    return field, [text or f"#{number}" for text, number in zip(texts[field], numbers, strict=True)]


def _as_text(value: Any) -> str:
    """A column of whole numbers is read as floats if it has a blank."""
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
