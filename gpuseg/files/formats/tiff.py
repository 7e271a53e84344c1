"""Read TIFF with tifffile: choose the pages that make the picture, and decode them.

In tifffile's terms, a series is a group of pages that metadata (OME, ImageJ, ...) arranges as one array with
named axes, and a keyframe is the page whose tags stand for a whole series. `tiff_metadata` reads the names,
scale and axes, `tiff_samples` interprets the decoded values, and `tiff_windows` reads a TIFF on demand.
"""

import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from ...picture import Picture
from .. import demand
from ..arrays import to_nhwc
from ..errors import ReadError, pages_differ, truncated, unsupported
from ..open_file import OpenFile
from ..pixels import turned, upright
from ..resolution import dpi_of_planes, dpi_of_tags
from . import tiff_ome, tiff_repeats, tiff_windows
from .tiff_metadata import DAMAGE, Metadata, read_metadata
from .tiff_previews import without_previews
from .tiff_samples import interpret
from .tiff_strict import refusing_short_data

_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)


def read(source: OpenFile) -> Picture:
    if picture := tiff_repeats.read(source):
        return picture
    with _open(source) as file:
        _check_file(source, file)
        if series := _series_with_named_axes(source, file):
            return _read_series(source, series, read_metadata(file, series[0].keyframe, series))
        pages = _full_size_pages(source, file)
        if difference := _difference(pages):
            raise pages_differ(*difference)
        picture = _read_pages(source, file, pages)
        if len(pages) == 1 == len(file.pages):
            tiff_repeats.remember(source, pages[0], picture)
        if len(pages) == 1 or picture.pixel_size:
            return picture
        dpis = [turned(dpi_of_tags(page.tags), picture.orientation) for page in pages]
        return replace(picture, **dpi_of_planes(dpis))


class TiffPages:
    """A `PageReader`."""

    def __init__(self, source: OpenFile, file: Any) -> None:
        self._source, self._file, self._pages = source, file, _full_size_pages(source, file)
        if any(page.imagedepth > 1 for page in self._pages):
            raise unsupported("TIFF", "its pages are volumes of their own: split the file")

    def __len__(self) -> int:
        return len(self._pages)

    def size(self, number: int) -> int:
        page = self._pages[number]
        self._source.check_size(page.imagelength, page.imagewidth, 1, page.samplesperpixel)
        return int(page.imagelength * page.imagewidth)

    def read(self, number: int) -> Picture:
        return _read_pages(self._source, self._file, [self._pages[number]], find_mask=len(self) == 1)


@contextmanager
def open_pages(source: OpenFile) -> Iterator[TiffPages | None]:
    """This yields None if metadata arranges the pages along axes."""
    with _open(source) as file:
        _check_file(source, file)
        yield None if _series_with_named_axes(source, file) else TiffPages(source, file)


def _check_file(source: OpenFile, file: Any) -> None:
    _check_page_chain(file)
    page = file.pages.first
    if file.is_dng or (page.is_reduced and page.subifds) or source.head[8:10] == b"CR":
        raise ReadError("camera raw files are not read: export it as TIFF or PNG")
    _check_type(page)


def _check_type(page: Any) -> None:
    if page.dtype is None:
        raise unsupported("TIFF", f"{page.bitspersample}-bit samples in format {int(page.sampleformat)}")


def _read_pages(source: OpenFile, file: Any, pages: list[Any], find_mask: bool = True) -> Picture:
    """A picture with a plane for each of these pages, which are alike."""
    page = pages[0]
    _check_type(page)
    planes, depth, height, width, channels = page.shaped
    # Fax compression can code a whole row in a single bit.
    pixels_per_byte = max(demand.PIXELS_PER_BYTE, 8 * width if page.bitspersample == 1 else 0)
    lazy = _can_read_on_demand(page) and demand.is_wanted(
        source, len(pages), height, width, planes * channels
    )
    if not lazy:
        source.check_size(
            height, width, len(pages) * depth, planes * channels, pixels_per_byte=pixels_per_byte
        )
    for each in pages:
        _check_data(source, each)
    mask = _find_mask_page(file, (len(pages) * depth, height, width)) if find_mask else None
    metadata = read_metadata(file, page)
    if lazy:
        return tiff_windows.of_pages(source, pages, metadata, mask)
    frames = [_decode_page(source, each) for each in pages]
    samples = frames[0] if len(frames) == 1 else np.concatenate(frames)
    return interpret(source, page, metadata, samples, None if mask is None else _decode(mask)[None] != 0)


def _open(source: OpenFile) -> Any:
    """Open the TIFF so that, if it is one of a set of files, it shows only its own planes."""
    # By the name of a Micro-Manager file, tifffile would look for the others.
    stream = source.stream()
    name = os.path.basename(os.fsdecode(getattr(stream, "name", ""))).replace("_MMStack", "")
    file = tifffile.TiffFile(stream, name=name or None, _multifile=False)
    if file.is_ome and not file.is_micromanager:
        with suppress(*DAMAGE):
            if xml := tiff_ome.own_part(file.pages.first.description, len(file.pages)):
                return tifffile.TiffFile(source.stream(), omexml=xml, _multifile=False)
    return file


def _needs_libtiff(page: Any) -> bool:
    """Whether the page is YCbCr without JPEG compression, which tifffile does not convert to RGB."""
    return page.photometric == PHOTOMETRIC.YCBCR and page.compression not in _JPEGS


def _can_read_on_demand(page: Any) -> bool:
    return page.imagedepth == 1 and page.dtype is not None and not _needs_libtiff(page)


def _check_page_chain(file: Any) -> None:
    """Check that the last page links to no further one. tifffile just stops where a stack is truncated."""
    if not len(file.pages):
        raise truncated("the TIFF's first page is missing")
    file.filehandle.seek(file.pages.next_page_offset)
    link = file.filehandle.read(file.tiff.offsetsize)
    if len(link) < file.tiff.offsetsize or struct.unpack(file.tiff.offsetformat, link)[0]:
        raise truncated(f"the TIFF breaks off after page {len(file.pages)}")


def _check_data(source: OpenFile, page: Any) -> None:
    """Check that the page lists all its strips or tiles, and that they lie within the file."""
    offsets, counts, keyframe = page.dataoffsets, page.databytecounts, page.keyframe
    if any(offset + count > source.size for offset, count in zip(offsets, counts, strict=False)):
        raise truncated("the TIFF's pixels run past its end")
    if min(len(offsets), len(counts)) < math.prod(keyframe.chunked) or not any(counts):
        raise truncated("the TIFF holds less data than its size needs")


def _series_with_named_axes(source: OpenFile, file: Any) -> list[Any]:
    """The series to read, if metadata names the axes. If this is empty, each page is one plane."""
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
        return []  # Some planes are missing, so just read the pages that there are.
    if first.kind not in ("ome", "shaped"):
        return [first]  # In a slide scanner's file, the other series are labels and previews.
    if len(series) == 1:
        return list(series)
    kept = _unmarked([each.keyframe for each in series])
    if _difference(kept) and all(each.size == each.keyframe.size for each in series):
        return []  # Each image is just a page.
    kept = without_previews(kept, partial(_decode_as_shown, source))
    if difference := _difference(kept):
        raise ReadError(
            "its images differ ({} and {}), so they do not form a stack: split the file".format(*difference)
        )
    return [each for each in series if any(each.keyframe is page for page in kept)]


def _unmarked(pages: list[Any]) -> list[Any]:
    """The pages that are not marked as previews, pyramid levels or masks."""
    pages = [page.aspage() for page in pages]
    return [page for page in pages if not (page.is_reduced or page.is_mask)] or pages


def _full_size_pages(source: OpenFile, file: Any) -> list[Any]:
    """The pages without previews, pyramid levels and masks."""
    pages = list(file.pages)
    return pages if len(pages) == 1 else without_previews(_unmarked(pages), partial(_decode_as_shown, source))


def _decode_as_shown(source: OpenFile, page: Any, window: tuple[slice, slice] | None) -> np.ndarray:
    """The first plane of a page, or some of its stored rows and columns, as (H, W[, C])."""
    if window and _can_read_on_demand(page):
        source.check_size(*((1, 1) if page.is_final else tiff_windows.segment_shape(page)))
        samples = tiff_windows.read_page(source.path, page, *window)
    else:
        source.check_size(page.imagelength, page.imagewidth, page.imagedepth, page.samplesperpixel)
        _check_data(source, page)
        samples = _decode_page(source, page)[(slice(1), *(window or ()))]
    return interpret(source, page, Metadata(), samples).pixels


def _difference(pages: list[Any]) -> tuple[str, ...]:
    """The descriptions of the first two kinds of page, or () if they form a stack."""
    kinds = tuple(dict.fromkeys(map(_describe_page, pages))) if len(pages) > 1 else ()
    return kinds[:2] if len(kinds) > 1 else ()


def _describe_page(page: Any) -> str:
    """The properties that the pages of a stack must share, as text for a message."""
    colours = getattr(page.photometric, "name", page.photometric)
    orientation = page.tags.valueof("Orientation", 1)
    text = f"{page.imagewidth} x {page.imagelength} x {page.samplesperpixel} {page.dtype} {colours}"
    return text if orientation == 1 else f"{text} in orientation {int(orientation)}"


def _decode_page(source: OpenFile, page: Any) -> np.ndarray:
    """Decode one page to (N, H, W, C), in its stored orientation."""
    if _needs_libtiff(page):
        # libtiff handles the chroma subsampling and the colour coefficients. It also applies the flips of the
        # Orientation tag, but not the transposition. Those flips are undone here.
        rgba = imagecodecs.tiff_decode(source.data(), page.index, asrgb=True)
        return upright(rgba[None, ..., :3], (page.tags.valueof("Orientation", 1) - 1) % 4 + 1)
    return to_nhwc(_decode(page, squeeze=False), "SZYXS")


def _decode(page_or_series: Any, **options: bool) -> np.ndarray:
    with refusing_short_data():
        return page_or_series.asarray(maxworkers=1, **options)


def _read_series(source: OpenFile, series: list[Any], metadata: Metadata) -> Picture:
    keyframe = series[0].keyframe
    channels = math.prod(n for n, axis in zip(series[0].shape, series[0].axes, strict=True) if axis in "CS")
    frames = sum(each.size for each in series) // max(
        1, keyframe.imagelength * keyframe.imagewidth * channels
    )
    if _can_read_on_demand(keyframe) and demand.is_wanted(
        source, frames, keyframe.imagelength, keyframe.imagewidth, channels
    ):
        _check_series(source, series)
        if picture := tiff_windows.of_series(source, series, metadata):
            return picture
    source.check_size(
        keyframe.imagelength, keyframe.imagewidth, frames, channels, pixels_per_byte=demand.PIXELS_PER_BYTE
    )
    _check_series(source, series)
    if _needs_libtiff(keyframe):
        parts = [_decode_page(source, page.aspage()) for each in series for page in each]
    else:
        parts = [to_nhwc(_decode(each), each.axes) for each in series]
    return interpret(source, keyframe, metadata, parts[0] if len(parts) == 1 else np.concatenate(parts))


def _check_series(source: OpenFile, series: list[Any]) -> None:
    for each in series:
        if each.dataoffset is None:
            for page in each:
                _check_data(source, page)
        elif each.dataoffset + each.nbytes > source.size:
            raise truncated("the TIFF's pixels run past its end")


def _find_mask_page(file: Any, shape: tuple[int, ...]) -> Any:
    """The page in which GDAL marks the valid pixels of a single plane, or None. `shape` is (N, H, W)."""
    if shape[0] == 1 and len(file.pages) > 1:
        for page in file.pages:
            if page.is_mask and page.shape == shape[1:3]:
                return page
    return None
