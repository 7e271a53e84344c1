"""What a TIFF says about its channels, scale and axes, in the conventions of microscopes and of maps.

`tiff_ome`, `tiff_imagej` and `tiff_geo` read those of OME, ImageJ and GDAL. The resolution tags alone are
never a scale, since nearly every program fills them with a default.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from tifffile import PHOTOMETRIC, PLANARCONFIG

from ..arrays import depth_of
from ..units import Scale, pixel_size_of, to_millimetres
from . import tiff_geo, tiff_imagej, tiff_ome

# ImageJ and Bio-Formats turn these default resolutions, in dots per inch, into a size with a unit.
_DEFAULT_DPI = (1, 72, 96)
# What damaged metadata raises, whether it is XML, JSON or tags. The pixels can be read without it.
DAMAGE = (ArithmeticError, AttributeError, LookupError, SyntaxError, TypeError, ValueError)

Names = Sequence[str | None] | None


class Metadata(NamedTuple):
    """The first five are as in `Picture`, but describe the samples as stored, with any alpha among them."""

    channel_names: Names = None
    pixel_size: tuple[float, float] | None = None
    plane_spacing: float | None = None
    depth: int | None = None
    geo_tags: tuple[tuple[Any, ...], ...] | None = None
    photometric: PHOTOMETRIC | None = None  # overrules the page's tag
    is_alpha: dict[int, bool] | None = None  # overrules the ExtraSamples tag, for each sample that it lists


def read_metadata(file: Any, page: Any, series: Sequence[Any] = ()) -> Metadata:
    """The metadata of the picture in `series`, or else in pages like `page`."""
    metadata = Metadata(depth=_depth(series))
    if not series and file.is_ome and len(file.pages) > 1 and "DimensionOrder" in file.ome_metadata:
        # The pages could not be matched to the axes, so they may be channels or times as well as a volume.
        metadata = Metadata(depth=1)
    if series and _has_channels_as_samples(series[0]):
        no_alpha = dict.fromkeys(range(page.samplesperpixel), False)
        metadata = metadata._replace(photometric=PHOTOMETRIC.MINISBLACK, is_alpha=no_alpha)
    if read := _choose_reader(file.pages.first):
        with suppress(*DAMAGE):
            names, (size, spacing) = read(file, page)
            if size and any(math.isclose(25.4 / size[0], dpi, rel_tol=2e-4) for dpi in _DEFAULT_DPI):
                size = spacing = None
            metadata = metadata._replace(channel_names=names, pixel_size=size, plane_spacing=spacing)
    if "GDAL_METADATA" in page.tags:
        with suppress(*DAMAGE):
            names, photometric, is_alpha = tiff_geo.read_bands(page)
            metadata = metadata._replace(channel_names=names, photometric=photometric, is_alpha=is_alpha)
    with suppress(*DAMAGE):
        if geo_tags := tiff_geo.read_tags(page):
            metadata = metadata._replace(geo_tags=geo_tags)
            metadata = metadata._replace(pixel_size=tiff_geo.ground_size(page) or metadata.pixel_size)
    return metadata


def _choose_reader(first: Any) -> Callable[[Any, Any], tuple[Names, Scale]] | None:
    """The function that reads the names and the scale in a file with this first page."""
    # Micro-Manager also writes OME and ImageJ metadata, but there it gives a unit even without a calibration.
    if first.is_micromanager:
        return _read_micromanager
    if first.is_lsm:
        return _read_lsm
    if first.is_ome:
        return tiff_ome.read
    return tiff_imagej.read if first.is_imagej else None


def _depth(series: Sequence[Any]) -> int | None:
    """Each series is a volume of its own. If their depths differ, the planes can only be taken one by one."""
    depths = {depth_of(each.shape, each.axes) for each in series}
    if len(series) > 1 and depths == {None} and series[0].kind == "ome":
        return 1
    return 1 if len(depths) > 1 else next(iter(depths), None)


def _has_channels_as_samples(series: Any) -> bool:
    """Whether the samples of a page are channels. LSM and tifffile tag three or four of those as RGB(A)."""
    if series.kind == "lsm":
        return True
    page = series.keyframe
    is_planar_rgb = page.photometric == PHOTOMETRIC.RGB and page.planarconfig == PLANARCONFIG.SEPARATE
    return (
        is_planar_rgb and series.kind in ("ome", "shaped") and "C" in series.axes and "S" not in series.axes
    )


def _read_lsm(file: Any, page: Any) -> tuple[Names, Scale]:
    info = file.lsm_metadata
    z, y, x = (to_millimetres(info[f"VoxelSize{axis}"], "m") for axis in "ZYX")
    names = (info.get("ChannelColors") or {}).get("ColorNames")
    return names, (pixel_size_of(y, x), z if info["DimensionZ"] > 1 else None)


def _read_micromanager(file: Any, page: Any) -> tuple[Names, Scale]:
    plane = file.pages.first.tags.valueof("MicroManagerMetadata")
    summary = file.micromanager_metadata.get("Summary") or plane.get("Summary") or {}
    size = to_millimetres(plane.get("PixelSizeUm", summary.get("PixelSize_um")), "um")
    # The step is negative if the stage moved down, and is left over from an earlier stack if it did not move.
    step = abs(float(summary.get("z-step_um") or 0)) if summary.get("Slices", 1) > 1 else None
    return summary.get("ChNames"), (pixel_size_of(size, size), to_millimetres(step, "um"))
