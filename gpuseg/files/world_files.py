"""Georeferencing that lies beside an image: a world file, perhaps with a `.prj`, or GDAL's `.aux.xml`.

GDAL reads it, and writes it as the tags of a GeoTIFF. From then on the picture is a map like any other.
"""

import io
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..picture import Picture
from . import demand
from .errors import ReadError
from .pixels import turned

AUX_XML, _PRJ = ".aux.xml", ".prj"
# An image's world file has one of these suffixes. They are in the order in which GDAL tries them.
_WORLD_SUFFIXES: dict[str, tuple[str, ...]] = {
    f".{each}": (f".{each[0]}{each[-1]}w", f".{each}w", ".wld")
    for each in ("tif", "tiff", "jpg", "jpeg", "png", "jp2", "bmp", "gif")
}
SUFFIXES = (AUX_XML, *sorted({suffix for each in _WORLD_SUFFIXES.values() for suffix in each}))
_PLACE = re.compile(rb"<(SRS|GeoTransform|GCPList|GeodataXform)\b.*?</\1>", re.DOTALL)
_GRID_TAGS = (33550, 34264)  # ModelPixelScale and ModelTransformation
ADVICE = "pip install 'gpuseg[maps]', or make it a GeoTIFF with gdal_translate"


def beside(path: str, exists: Callable[[str], bool] = lambda path: os.access(path, os.F_OK)) -> list[str]:
    """The files that may place the image at `path`."""
    root, suffix = os.path.splitext(path)
    if not (suffixes := _WORLD_SUFFIXES.get(suffix.lower())):
        return []
    if not suffix.islower():
        suffixes += tuple(map(str.upper, suffixes))
    found = [path + AUX_XML] if exists(path + AUX_XML) else []
    for each in suffixes:
        if exists(root + each):
            return [*found, root + each, *filter(exists, [root + _PRJ])]
    return found


@cache
def can_be_read() -> bool:
    return find_spec("rasterio") is not None


def contents(path: str) -> dict[str, bytes]:
    """By the path of each file that does place the image, what it says about that.

    QGIS adds statistics to the `.aux.xml` of an image that it shows, and those are no change to the input.
    """
    found = {}
    for each in filter(os.path.isfile, beside(path)):
        text = Path(each).read_bytes()
        if not each.endswith(AUX_XML):
            found[each] = text
        elif place := b"".join(match[0] for match in _PLACE.finditer(text)):
            found[each] = place
    # As in GDAL, a TIFF's own tags overrule its world file, and an `.aux.xml` overrules both.
    if found and _has_own_grid(path):
        return {each: text for each, text in found.items() if each.endswith(AUX_XML)}
    return found


def _has_own_grid(path: str) -> bool:
    if path.lower().endswith((".tif", ".tiff")):
        import tifffile

        # If the file is damaged, its reader says so.
        with suppress(Exception), tifffile.TiffFile(path) as file:
            return any(code in file.pages.first.tags for code in _GRID_TAGS)
    return False


def placed(picture: Picture, path: str | os.PathLike[str]) -> Picture:
    """The picture of the file at `path`, as a map if its sidecars make it one and rasterio is installed."""
    if not ((sidecars := contents(path := os.fsdecode(path))) and can_be_read()):
        return picture
    try:
        place = _read_place(path, list(sidecars))
    except (OSError, ValueError) as error:
        # Only the suffixes are named, since the copy of a file at an address has another stem.
        names = " and ".join(each.removeprefix(os.path.splitext(path)[0]) for each in sidecars)
        raise ReadError(f"cannot read the georeferencing in its {names}: {error}") from error
    if place is None:
        return picture
    change = partial(_with_place, *place)
    if not demand.is_on_demand(picture):
        return change(picture)
    stored = demand.stored_image(picture)
    return demand.BlockReader(stored._replace(read=lambda *window: change(stored.read(*window)))).picture()


def _with_place(geo_tags: Any, size: tuple[float, float] | None, picture: Picture) -> Picture:
    if size:
        picture = replace(picture, pixel_size=turned(size, picture.orientation), dpi=None, plane_dpis=None)
    return replace(picture, geo_tags=geo_tags)


def _read_place(path: str, sidecars: list[str]) -> tuple[Any, tuple[float, float] | None] | None:
    """`Picture.geo_tags`, and the size of a stored pixel on the ground."""
    import rasterio
    import tifffile

    from .formats import tiff_geo
    from .formats.tiff_metadata import DAMAGE

    with warnings.catch_warnings(), rasterio.Env():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(Path(path).absolute()) as dataset:
            (height, width), (points, crs_of_points) = dataset.shape, dataset.gcps
            place = {"crs": dataset.crs, "transform": dataset.transform}
        if place["transform"].is_identity:
            if points:
                place = {"crs": crs_of_points, "gcps": points}
            elif sidecars[-1].endswith(AUX_XML):
                return None  # A coordinate system alone places nothing.
            else:
                raise ValueError("a world file must have six lines with a number on each")
        if not place["crs"] and sidecars[-1].endswith(_PRJ):  # ArcGIS reads this file, but GDAL does not.
            place["crs"] = rasterio.CRS.from_wkt(Path(sidecars[-1]).read_text("utf-8-sig", "replace"))
        with rasterio.MemoryFile() as memory:
            memory.open(driver="GTiff", height=1, width=1, count=1, dtype="uint8", **place).close()
            data = memory.read()
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page, size = file.pages.first, None
        with suppress(*DAMAGE):
            whole = SimpleNamespace(geotiff_tags=page.geotiff_tags, imagelength=height, imagewidth=width)
            size = tiff_geo.ground_size(whole)
        return tiff_geo.read_tags(page), size
