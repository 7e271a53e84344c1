"""The tags with which a TIFF output keeps the axes, scale and place of its picture.

Axes and scale go into an ImageJ description. ImageJ, Bio-Formats and tifffile, which napari uses, all read
that, with any compression and with a palette.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from ..picture import Picture
from .resolution import Dpi

# By convention, programs other than ImageJ give this version.
IMAGEJ_VERSION = "1.11a"


def tags_of_pages(like: Picture | None, count: int) -> list[dict[str, Any]]:
    """The tifffile keywords for each of the `count` pages of an output that belongs to `like`."""
    tags: dict[str, Any] = {}
    if like is None:
        return [tags] * count
    pixel_size = like.pixel_size
    # The GeoTIFF tags place the pixels as they were stored, and the output is upright.
    if like.geo_tags and like.orientation == 1:
        tags["extratags"] = geo_extratags(like.geo_tags)
        pixel_size = None
    lines, resolution = _scale(pixel_size, like.plane_spacing)
    if resolution:
        tags |= {"resolution": resolution, "resolutionunit": "none"}
    pages = [_dpi_tags(dpi) | tags for dpi in _dpi_of_pages(like, count)]
    if lines := _axes(count, like.depth) + lines:
        pages[0]["description"] = "\n".join([f"ImageJ={IMAGEJ_VERSION}", f"images={count}", *lines, ""])
    return pages


def plain_tags_of_pages(like: Picture | None, count: int) -> list[dict[str, Any]]:
    """Likewise, for the pages of a document. They have only a dpi, which a scale gives if nothing else does.

    Readers take ImageJ's description to mean that all pages are like the first.
    """
    if like is None:
        return [{}] * count
    if like.geo_tags and like.orientation == 1:
        return [{"extratags": geo_extratags(like.geo_tags)}] * count
    size = like.pixel_size
    of_scale = size and (25.4 / size[1], 25.4 / size[0])
    return [_dpi_tags(dpi or of_scale) for dpi in _dpi_of_pages(like, count)]


def _dpi_of_pages(like: Picture, count: int) -> Sequence[Dpi | None]:
    return like.plane_dpis if like.plane_dpis and len(like.plane_dpis) == count else [like.dpi] * count


def _dpi_tags(dpi: Dpi | None) -> dict[str, Any]:
    if not (dpi and all(1e-3 < each < 2e9 for each in dpi)):
        return {}
    fractions = (Fraction(each).limit_denominator(int(2e9 / max(each, 1))) for each in dpi)
    return {"resolution": tuple(each.as_integer_ratio() for each in fractions), "resolutionunit": "inch"}


def geo_extratags(geo_tags: tuple[tuple[Any, ...], ...]) -> list[tuple[Any, ...]]:
    return [
        (code, kind, length, value.encode() if isinstance(value, str) else value, False)
        for code, kind, length, value in geo_tags
    ]


def _axes(count: int, depth: int | None) -> list[str]:
    if not depth or count % depth:
        return []
    lines = [f"{axis}={n}" for axis, n in (("slices", depth), ("frames", count // depth)) if n > 1]
    return [*lines, "hyperstack=true"] if len(lines) > 1 else lines


def _scale(pixel_size: tuple[float, float] | None, spacing: float | None) -> tuple[list[str], Any]:
    """The lines of the description, and the pixels in one unit along x and y, as TIFF's fractions."""
    unit, per_millimetre = ("um", 1000) if min(pixel_size or [spacing or 0]) < 0.1 else ("mm", 1)
    lines = [f"spacing={spacing * per_millimetre:.15g}"] if spacing else []
    sizes = [size * per_millimetre for size in reversed(pixel_size or ())]
    # The two parts of a fraction have 32 bits each, which some readers take as signed.
    if not (sizes and all(1e-9 < size < 1e9 for size in sizes)):
        return lines and ["unit=pixel", f"zunit={unit}", *lines], None
    fractions = [Fraction(size).limit_denominator(int(2e9 / max(size, 1))) for size in sizes]
    return [f"unit={unit}", *lines], tuple((each.denominator, each.numerator) for each in fractions)
