"""TIFF, by tifffile: which pages make the picture, and along which axes. See also `tiff_samples`."""

import math
import struct
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from ...picture import Picture
from .. import demand
from ..arrays import arrange
from ..pixels import upright
from ..source import ReadError, Source, truncated, unsupported
from . import tiff_windows
from .tiff_samples import interpret
from .tiff_strict import strictly

_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)


def read(source: Source) -> Picture:
    with strictly(), tifffile.TiffFile(source.stream(), _multifile=False) as file:
        _check_chain(file)
        page = file.pages.first
        if file.is_dng or (page.is_reduced and page.subifds) or source.head[8:10] == b"CR":
            raise ReadError("camera raw files are not read: export it as TIFF or PNG")
        if page.dtype is None:
            raise unsupported("TIFF", f"{page.bitspersample}-bit samples in format {int(page.sampleformat)}")
        if series := _described(file):
            return _read_series(source, series)
        pages = _full_size(list(file.pages))
        page = pages[0]
        planes, depth, height, width, channels = page.shaped
        # A fax row may be a single bit.
        per_byte = max(demand.PIXELS_PER_BYTE, 8 * width if page.bitspersample == 1 else 0)
        lazy = _streams(page) and demand.wanted(source, len(pages), height, width, planes * channels)
        if not lazy:
            source.admit(height, width, len(pages) * depth, planes * channels, per_byte=per_byte)
        for each in pages:
            _check_data(source, each)
        mask = _mask(file, (len(pages) * depth, height, width))
        if lazy:
            return tiff_windows.of_pages(source, pages, mask)
        frames = [_decode_page(source, each) for each in pages]
        samples = frames[0] if len(frames) == 1 else np.concatenate(frames)
        return interpret(
            source, page, samples, None if mask is None else mask.asarray(maxworkers=1)[None] != 0
        )


def _needs_libtiff(page: Any) -> bool:
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEGS


def _streams(page: Any) -> bool:
    return page.imagedepth == 1 and page.dtype is not None and not _needs_libtiff(page)


def _check_chain(file: Any) -> None:
    """The last page must say that it is the last: tifffile just stops where a stack was cut."""
    if not len(file.pages):
        raise truncated("the TIFF's first page is missing")
    file.filehandle.seek(file.pages.next_page_offset)
    link = file.filehandle.read(file.tiff.offsetsize)
    if len(link) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, link)[0]:
        raise truncated(f"the TIFF breaks off after page {len(file.pages)}")


def _check_data(source: Source, page: Any) -> None:
    offsets, counts, key = page.dataoffsets, page.databytecounts, page.keyframe
    if any(offset + count > source.size for offset, count in zip(offsets, counts, strict=False)):
        raise truncated("the TIFF's pixels run past its end")
    if min(len(offsets), len(counts)) < math.prod(key.chunked) or not any(counts):
        raise truncated("the TIFF holds less data than its size needs")


def _described(file: Any) -> list[Any]:
    """The series to read, if metadata (ImageJ, OME, ...) names the axes. Otherwise pages are slices."""
    page = file.pages.first
    if not page.description and len(file.pages) == 1 and not file.is_stk:
        return []
    if file.is_shaped and '"axes"' not in page.description and '"truncated"' not in page.description:
        return []
    series = file.series
    first = series[0]
    if file.is_imagej and first.size < (file.imagej_metadata or {}).get("images", 1) * page.size:
        raise truncated(
            f"the TIFF holds fewer than the {file.imagej_metadata['images']} images that it lists"
        )
    if first.kind in ("generic", "uniform"):
        return []
    if first.kind == "ome" and any(part is None for each in series for part in each):
        return []  # one file of a set: read the planes that it holds
    if first.kind not in ("ome", "shaped"):
        return [first]  # a scanner's further series are labels and previews
    kept = _full_size([each.keyframe for each in series])
    return [each for each in series if any(each.keyframe is page for page in kept)]


def _full_size(pages: list[Any]) -> list[Any]:
    """The pages without previews, pyramid levels and masks. They must be alike to make a stack."""
    if len(pages) == 1:
        return pages
    pages = [page.aspage() for page in pages]
    pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages
    main = max(pages, key=lambda page: page.imagelength * page.imagewidth)
    pages = [page for page in pages if not _is_preview(page, main)]
    for page in pages:
        if _look(page) != _look(main):
            raise ReadError(
                f"its pages differ ({_look(main)} and {_look(page)}), so they are no stack: split it"
            )
    return pages


def _is_preview(page: Any, main: Any) -> bool:
    """Not every writer marks them: a preview has the same proportions, at half the size or less."""
    scale = main.imagewidth / max(page.imagewidth, 1)
    return scale > 1.9 and abs(page.imagelength - main.imagelength / scale) <= 1.5


def _look(page: Any) -> str:
    colours = getattr(page.photometric, "name", page.photometric)
    turn = page.tags.valueof("Orientation", 1)
    text = f"{page.imagewidth} x {page.imagelength} x {page.samplesperpixel} {page.dtype} {colours}"
    return text if turn == 1 else f"{text} in orientation {int(turn)}"


def _decode_page(source: Source, page: Any) -> np.ndarray:
    """One page as (N, H, W, C)."""
    if _needs_libtiff(page):
        # libtiff knows the subsampling and the coefficients. It also does half of a turn, which is undone.
        rgba = imagecodecs.tiff_decode(source.data(), page.index, asrgb=True)
        return upright(rgba[None, ..., :3], (page.tags.valueof("Orientation", 1) - 1) % 4 + 1)
    return arrange(page.asarray(squeeze=False, maxworkers=1), "SZYXS")


def _read_series(source: Source, series: list[Any]) -> Picture:
    key = series[0].keyframe
    channels = math.prod(n for n, axis in zip(series[0].shape, series[0].axes, strict=True) if axis in "CS")
    frames = sum(each.size for each in series) // max(1, key.imagelength * key.imagewidth * channels)
    if _streams(key) and demand.wanted(source, frames, key.imagelength, key.imagewidth, channels):
        _check_series(source, series)
        if picture := tiff_windows.of_series(source, series):
            return picture
    source.admit(key.imagelength, key.imagewidth, frames, channels, per_byte=demand.PIXELS_PER_BYTE)
    _check_series(source, series)
    if _needs_libtiff(key):
        parts = [_decode_page(source, page.aspage()) for each in series for page in each]
    else:
        parts = [arrange(each.asarray(maxworkers=1), each.axes) for each in series]
    return interpret(source, key, parts[0] if len(parts) == 1 else np.concatenate(parts))


def _check_series(source: Source, series: list[Any]) -> None:
    for each in series:
        if each.dataoffset is None:
            for page in each:
                _check_data(source, page)
        elif each.dataoffset + each.nbytes > source.size:
            raise truncated("the TIFF's pixels run past its end")


def _mask(file: Any, shape: tuple[int, ...]) -> Any:
    """GDAL may keep the valid pixels in a page of their own."""
    if shape[0] == 1 and len(file.pages) > 1:
        for page in file.pages:
            if page.is_mask and page.shape == shape[1:3]:
                return page
    return None
