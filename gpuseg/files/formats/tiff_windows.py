"""Read a TIFF on demand. Only the segments (tiles or strips) that a window touches are decoded.

A window is a range of rows and columns. Its segments are decoded on several threads.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ...backends import threads
from ...picture import Picture
from .. import demand
from ..arrays import RawArray, nhwc_shape, read_window, to_nhwc
from ..open_file import OpenFile
from .tiff_metadata import Metadata
from .tiff_samples import interpret
from .tiff_strict import refusing_short_data

# Decodes some rows and columns of one frame, to (1, H, W, C).
FrameReader = Callable[[slice, slice], np.ndarray]


def of_pages(source: OpenFile, pages: list[Any], metadata: Metadata, mask: Any) -> Picture:
    """A picture with one plane for each page. `mask` is the page that marks the valid pixels, or None."""
    frames = [partial(_read_channels, source.path, [page]) for page in pages]
    planes, _, height, width, samples = pages[0].shaped
    return _open_picture(
        source, pages[0], metadata, frames, (len(pages), height, width, planes * samples), mask
    )


def of_series(source: OpenFile, series: list[Any], metadata: Metadata) -> Picture | None:
    """A picture of tifffile's series, or None if their axes do not divide into whole pages."""
    frames: list[FrameReader] = []
    keyframe = series[0].keyframe
    for each in series:
        count, *plane = nhwc_shape(each.shape, each.axes)
        # Contiguous data is read directly, because ImageJ's stacks of over 4 GB list only their first page.
        if each.dataoffset is not None:
            raw = RawArray(source.path, each.dataoffset, each.shape, _stored_type(keyframe))
            frames += [partial(read_window, raw, each.axes, slice(i, i + 1)) for i in range(count)]
            continue
        pages = list(each)
        # The first `page_axes` axes of the series count pages. The others must be the axes within a page.
        page_axes = next((i for i in range(each.ndim) if math.prod(each.shape[:i]) == len(pages)), 0)
        inner_axes = [
            (n, axis) for n, axis in zip(each.shape[page_axes:], each.axes[page_axes:], strict=True) if n > 1
        ]
        keyframe_axes = [(n, axis) for n, axis in zip(keyframe.shaped, "SZYXS", strict=True) if n > 1]
        if [(n, axis.replace("C", "S")) for n, axis in inner_axes] != keyframe_axes:
            return None
        indices = np.arange(len(pages)).reshape(*each.shape[:page_axes], 1, 1)
        for channels in to_nhwc(indices, each.axes[:page_axes] + "YX")[:, 0, 0]:
            frames.append(partial(_read_channels, source.path, [pages[i] for i in channels]))
    return _open_picture(
        source, keyframe, metadata, frames, (len(frames), plane[0], plane[1], plane[2]), None
    )


def _open_picture(
    source: OpenFile,
    keyframe: Any,
    metadata: Metadata,
    frames: Sequence[FrameReader],
    shape: tuple[int, int, int, int],
    mask: Any,
) -> Picture:
    def read(wanted_frames: slice, rows: slice, columns: slice) -> Picture:
        planes = [frame(rows, columns) for frame in frames[wanted_frames]]
        valid = None if mask is None else read_page(source.path, mask, rows, columns)[..., 0] != 0
        samples = planes[0] if len(planes) == 1 else np.concatenate(planes)
        return interpret(source, keyframe, metadata, samples, valid)

    has_invalid = bool(mask is not None or keyframe.extrasamples or keyframe.samplesperpixel == 4)
    has_invalid |= "GDAL_NODATA" in keyframe.tags
    chunk = (1, 1) if keyframe.is_final else segment_shape(keyframe)
    orientation = keyframe.tags.valueof("Orientation", 1)
    return demand.open_picture(
        source, demand.StoredImage("TIFF", shape, (1, *chunk), read, has_invalid, orientation)
    )


def segment_shape(keyframe: Any) -> tuple[int, int]:
    """The height and width of a tile or strip."""
    if keyframe.is_tiled:
        return keyframe.tilelength, keyframe.tilewidth
    return min(keyframe.rowsperstrip, keyframe.imagelength), keyframe.imagewidth


def _stored_type(keyframe: Any) -> np.dtype[Any]:
    return keyframe.dtype.newbyteorder(keyframe.parent.byteorder)


def _read_channels(path: str, pages: list[Any], rows: slice, columns: slice) -> np.ndarray:
    """Decode a window of a frame whose channels may lie on several pages, to (1, H, W, C)."""
    channels = [read_page(path, page, rows, columns) for page in pages]
    return channels[0] if len(channels) == 1 else np.concatenate(channels, axis=-1)


def read_page(path: str, page: Any, rows: slice, columns: slice) -> np.ndarray:
    """Decode a window of one page to (1, H, W, C)."""
    keyframe = page.keyframe
    if keyframe.is_final and page.is_contiguous:
        raw = RawArray(path, page.dataoffsets[0], keyframe.shaped, _stored_type(keyframe))
        return read_window(raw, "SZYXS", slice(0, 1), rows, columns)
    planes, _, height, width, samples = keyframe.shaped
    segment_height, segment_width = segment_shape(keyframe)
    down, across = -(-height // segment_height), -(-width // segment_width)
    out = np.empty((planes, 1, rows.stop - rows.start, columns.stop - columns.start, samples), keyframe.dtype)
    decode = partial(keyframe.decode, jpegtables=page.jpegtables, jpegheader=keyframe.jpegheader)

    def decode_segments(indices: list[tuple[int, int, int]]) -> None:
        with open(path, "rb") as file, refusing_short_data():
            for plane, y, x in indices:
                index = (plane * down + y) * across + x
                top, left = y * segment_height - rows.start, x * segment_width - columns.start
                target = out[
                    plane, 0, max(top, 0) : top + segment_height, max(left, 0) : left + segment_width
                ]
                # A sparse file leaves out the segments that hold no data.
                if not (page.dataoffsets[index] and page.databytecounts[index]):
                    target[...] = keyframe.nodata
                    continue
                file.seek(page.dataoffsets[index])
                segment = decode(file.read(page.databytecounts[index]), index)[0]
                target[...] = segment[0, max(-top, 0) :, max(-left, 0) :][: len(target), : target.shape[1]]

    ys = range(rows.start // segment_height, -(-rows.stop // segment_height))
    xs = range(columns.start // segment_width, -(-columns.stop // segment_width))
    indices = list(product(range(planes), ys, xs))
    # Each task decodes about 2**18 pixels, so that small segments do not each pay for opening the file.
    step = max(1, (1 << 18) // (segment_height * segment_width))
    threads.for_each(decode_segments, [indices[i : i + step] for i in range(0, len(indices), step)])
    return to_nhwc(out, "SZYXS")
