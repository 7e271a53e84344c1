"""TIFF, by tifffile: which pages make the picture, and along which axes. See also `tiff_samples`."""

import logging
import math
import struct
from contextvars import ContextVar
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from ...picture import Picture
from ..pixels import upright
from ..source import ReadError, Source, truncated
from .tiff_samples import interpret

_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_PIXELS_PER_BYTE = 1 << 16  # only blank pages come near this
_READING = ContextVar("reading", default=False)


def _refuse_filling(record: logging.LogRecord) -> bool:
    """tifffile completes a short strip with zeros, and tells only its log. Other callers are left alone."""
    if (
        _READING.get()
        and record.levelno >= logging.ERROR
        and str(record.msg).endswith(("padded", "as empty"))
    ):
        raise truncated("the TIFF holds less data than its size needs")
    return True


logging.getLogger("tifffile").addFilter(_refuse_filling)


def read(source: Source) -> Picture:
    token = _READING.set(True)
    try:
        return _read(source)
    finally:
        _READING.reset(token)


def _read(source: Source) -> Picture:
    with tifffile.TiffFile(source.stream(), _multifile=False) as file:
        _check_chain(file)
        page = file.pages.first
        if file.is_dng or (page.is_reduced and page.subifds) or source.head[8:10] == b"CR":
            raise ReadError("camera raw files are not read: export it as TIFF or PNG")
        if series := _described(file):
            return interpret(source, series[0].keyframe, _decode_series(source, series))
        pages = _full_size(list(file.pages))
        page = pages[0]
        planes, depth, height, width, channels = page.shaped
        per_byte = max(
            _PIXELS_PER_BYTE, 8 * width if page.bitspersample == 1 else 0
        )  # a fax row may be a bit
        source.admit(height, width, len(pages) * depth, planes * channels, per_byte=per_byte)
        for each in pages:
            _check_data(source, each)
        frames = [_decode_page(source, each) for each in pages]
        samples = frames[0] if len(frames) == 1 else np.concatenate(frames)
        return interpret(source, page, samples, _mask(file, samples.shape))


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
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEGS:
        # libtiff knows the subsampling and the coefficients. It also does half of a turn, which is undone.
        rgba = imagecodecs.tiff_decode(source.data(), page.index, asrgb=True)
        return upright(rgba[None, ..., :3], (page.tags.valueof("Orientation", 1) - 1) % 4 + 1)
    return _arrange(page.asarray(squeeze=False, maxworkers=1), "SZYXS")


def _decode_series(source: Source, series: list[Any]) -> np.ndarray:
    key = series[0].keyframe
    channels = math.prod(n for n, axis in zip(series[0].shape, series[0].axes, strict=True) if axis in "CS")
    frames = sum(each.size for each in series) // max(1, key.imagelength * key.imagewidth * channels)
    source.admit(key.imagelength, key.imagewidth, frames, channels, per_byte=_PIXELS_PER_BYTE)
    for each in series:
        if each.dataoffset is None:
            for page in each:
                _check_data(source, page)
        elif each.dataoffset + each.nbytes > source.size:
            raise truncated("the TIFF's pixels run past its end")
    if key.photometric == PHOTOMETRIC.YCBCR and key.compression not in _JPEGS:
        return np.concatenate([_decode_page(source, page.aspage()) for each in series for page in each])
    parts = [_arrange(each.asarray(maxworkers=1), each.axes) for each in series]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _arrange(array: np.ndarray, axes: str) -> np.ndarray:
    """As (N, H, W, C): channels and samples go last, and every other axis counts frames."""
    order = sorted(range(len(axes)), key=lambda i: "YXCS".find(axes[i]))
    frames = math.prod(n for n, axis in zip(array.shape, axes, strict=True) if axis not in "YXCS")
    height, width = array.shape[axes.index("Y")], array.shape[axes.index("X")]
    return array.transpose(order).reshape(frames, height, width, -1)


def _mask(file: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """GDAL may keep the valid pixels in a page of their own."""
    if shape[0] == 1 and len(file.pages) > 1:
        for page in file.pages:
            if page.is_mask and page.shape == shape[1:3]:
                return page.asarray(maxworkers=1)[None] != 0
    return None
