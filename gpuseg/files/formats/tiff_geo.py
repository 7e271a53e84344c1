"""Read a GeoTIFF's place and the size of its pixels on the ground, and what GDAL says about its bands."""

import math
import re
from typing import Any

import numpy as np
from tifffile import PHOTOMETRIC

from ..units import pixel_size_of, to_millimetres

# ModelPixelScale, ModelTiepoint, ModelTransformation, the three tags of the GeoKeys, and RPCCoefficient.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)

# By their EPSG codes: units of length in metres, and units of angle in radians.
_METRES = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937, 9036: 1000.0}
_RADIANS = {9101: 1.0, 9102: math.pi / 180, 9122: math.pi / 180, 9105: math.pi / 200}
_WEB_MERCATOR, _WORLD_MERCATOR, _PLATE_CARREE = (3857, 3785), 3395, (4087, 32662)
# GeoTIFF 1.1 leaves out the unit of a system that has an EPSG code. These common ones are in metres: the UTM
# zones of WGS 84, ETRS89 and NAD83, and the grids of France, Britain, the Netherlands, Europe and the USA.
_IN_METRES = {
    *range(32601, 32661),
    *range(32701, 32761),
    *range(25828, 25839),
    *range(26901, 26924),
    *(2154, 27700, 28992, 3035, 5070, _WORLD_MERCATOR, *_WEB_MERCATOR),
}
# These are the geographic systems with another prime meridian, some of which count in grads.
_NOT_FROM_GREENWICH = range(4801, 4905)
_GEOGRAPHIC = 2  # a GTModelTypeGeoKey
_MERCATOR, _EQUIRECTANGULAR = 7, 17  # values of ProjCoordTransGeoKey
_WGS_84_RADIUS, _WGS_84_INVERSE_FLATTENING = 6378137.0, 298.257223563

_RGB = ["red", "green", "blue"]
_LIGHT = re.compile(r"(?<![a-z])(red|green|blue|nir|swir|infrared)(?![a-z])")
# These descriptions do not contradict a tag that calls the band alpha.
_MAY_BE_ALPHA = re.compile(r"alpha|mask|opacity|transparen|^(band|layer|channel)?[ _]?\d*$")


def read_tags(page: Any) -> tuple[tuple[Any, ...], ...]:
    """The tags that place the page on the earth, as `Picture.geo_tags`."""
    tags = [page.tags[code] for code in _GEO_TAGS if code in page.tags]
    return tuple((tag.code, int(tag.dtype), tag.count, _plain(tag.value)) for tag in tags)


def _plain(value: Any) -> Any:
    return value if isinstance(value, str | bytes) else tuple(np.ravel(value).tolist())


def ground_size(page: Any) -> tuple[float, float] | None:
    """The height and width on the ground, in millimetres, of the pixel at the centre of the page."""
    keys = page.geotiff_tags or {}
    if matrix := keys.get("ModelTransformation"):
        steps, top = np.array(matrix)[:2, :2], matrix[1][3]
    elif scale := keys.get("ModelPixelScale"):
        _, row, _, _, y, _ = np.ravel(keys["ModelTiepoint"])[:6].tolist()
        steps, top = np.diag([scale[0], -scale[1]]), y + row * scale[1]
    else:
        return None
    # The columns of `steps` are a step to the right and a step down, as x and y on the map.
    metres = _metres_per_unit(keys, top + float(steps[1] @ (page.imagewidth, page.imagelength)) / 2)
    if metres is None:
        return None
    (a, b), (c, d) = (steps * np.array(metres)[:, None]).tolist()
    width = math.hypot(a, c)
    # The height is taken at right angles to the width, so that a skewed pixel has its true area.
    return pixel_size_of(to_millimetres(abs(a * d - b * c) / width, "m"), to_millimetres(width, "m"))


def _metres_per_unit(keys: dict[str, Any], y: float) -> tuple[float, float] | None:
    """The metres on the ground for one unit of the map's x, and for one of its y, at `y`."""
    radius = keys.get("GeogSemiMajorAxisGeoKey", _WGS_84_RADIUS)
    inverse_flattening = keys.get("GeogInvFlatteningGeoKey", _WGS_84_INVERSE_FLATTENING)
    minor = keys.get("GeogSemiMinorAxisGeoKey", radius - radius / (inverse_flattening or math.inf))
    e2 = 1 - (minor / radius) ** 2  # the square of the eccentricity

    def metres_per_radian(latitude: float) -> tuple[float, float]:
        w = math.sqrt(1 - e2 * math.sin(latitude) ** 2)
        return radius * math.cos(latitude) / w, radius * (1 - e2) / w**3

    if keys.get("GTModelTypeGeoKey") == _GEOGRAPHIC:
        default = 0 if keys.get("GeographicTypeGeoKey") in _NOT_FROM_GREENWICH else 9102
        unit = _RADIANS.get(keys.get("GeogAngularUnitsGeoKey", default))
        if unit is None or abs(y * unit) > math.pi / 2:
            return None
        east, north = metres_per_radian(y * unit)
        return east * unit, north * unit

    system, projection = keys.get("ProjectedCSTypeGeoKey"), keys.get("ProjCoordTransGeoKey")
    code = keys.get("ProjLinearUnitsGeoKey", 9001 if system in _IN_METRES else 0)
    unit = _METRES.get(code) or keys.get("ProjLinearUnitSizeGeoKey")
    # The metres of an equirectangular map are true along one parallel only.
    if not unit or projection == _EQUIRECTANGULAR or system in _PLATE_CARREE:
        return None
    citations = f"{keys.get('GTCitationGeoKey')} {keys.get('PCSCitationGeoKey')}"
    is_web = system in _WEB_MERCATOR or re.search(r"(web|pseudo).mercator", citations, re.IGNORECASE)
    if not (is_web or system == _WORLD_MERCATOR or projection == _MERCATOR):
        return unit, unit  # Other projections are chosen to distort little where they are used.
    equator = metres_per_radian(math.radians(keys.get("ProjStdParallel1GeoKey", 0)))[0]
    radians = unit / (equator * keys.get("ProjScaleAtNatOriginGeoKey", 1))  # of longitude, for each unit
    latitude = math.atan(math.sinh((y - keys.get("ProjFalseNorthingGeoKey", 0)) * radians))
    if is_web:  # It puts the latitudes of the ellipsoid into the formulas for a sphere.
        east, north = metres_per_radian(latitude)
        return east * radians, north * radians * math.cos(latitude)
    east, _ = metres_per_radian(latitude + e2 / 2 * math.sin(2 * latitude))
    return east * radians, east * radians


def read_bands(page: Any) -> tuple[list[str], PHOTOMETRIC | None, dict[int, bool]]:
    """The bands' names, the photometric interpretation that they imply, and which of them are alpha or not.

    GDAL tags three or four bands of bytes as RGB(A) unless it is told otherwise, and wider ones as grey. It
    keeps what they really are in its own metadata.
    """
    from html import unescape
    from xml.etree import ElementTree

    items = ElementTree.fromstring(page.tags.valueof("GDAL_METADATA")).findall("Item[@sample]")
    # GDAL escapes the text twice.
    texts = {(item.get("role"), int(item.attrib["sample"])): unescape(item.text or "") for item in items}
    bands = range(page.samplesperpixel)
    descriptions = [texts.get(("description", band), "").strip() for band in bands]
    colours = [texts.get(("colorinterp", band), "").lower() for band in bands]

    is_alpha = {band: colour == "alpha" for band, colour in enumerate(colours) if colour}
    for band, description in enumerate(descriptions):
        if not _MAY_BE_ALPHA.search(description.lower()):
            is_alpha[band] = False
    photometric = None
    if page.photometric == PHOTOMETRIC.MINISBLACK and colours[:3] == _RGB:
        photometric = PHOTOMETRIC.RGB
    elif page.photometric == PHOTOMETRIC.RGB and any(
        {colour or tagged, *_LIGHT.findall(description.lower())} != {tagged}
        for tagged, colour, description in zip(_RGB, colours, descriptions, strict=False)
    ):
        photometric = PHOTOMETRIC.MINISBLACK
    names = [
        description or ("" if colour in ("gray", "undefined") else colour)
        for description, colour in zip(descriptions, colours, strict=True)
    ]
    return names, photometric, is_alpha
