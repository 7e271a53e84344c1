"""A TIFF read on demand: only the tiles or strips that a window touches are decoded, on several threads."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from ...backends import threads
from ...picture import Picture
from .. import demand
from ..arrays import Raw, arrange, extent, window
from ..source import Source
from .tiff_samples import interpret
from .tiff_strict import strictly

Frame = Callable[[slice, slice], np.ndarray]  # rows and columns to (1, H, W, C)


def of_pages(source: Source, pages: list[Any], mask: Any) -> Picture:
    frames = [partial(_pages, source.path, [page]) for page in pages]
    planes, _, height, width, samples = pages[0].shaped
    return _picture(source, pages[0], frames, (len(pages), height, width, planes * samples), mask)


def of_series(source: Source, series: list[Any]) -> Picture | None:
    """None if the axes cut across the pages."""
    frames: list[Frame] = []
    key = series[0].keyframe
    for each in series:
        count, *plane = extent(each.shape, each.axes)
        if each.dataoffset is not None:  # ImageJ's stacks of over 4 GB list only their first page
            raw = Raw(source.path, each.dataoffset, each.shape, _stored_type(key))
            frames += [partial(window, raw, each.axes, slice(i, i + 1)) for i in range(count)]
            continue
        pages = list(each)
        cut = next((i for i in range(each.ndim) if math.prod(each.shape[:i]) == len(pages)), 0)
        rest = [(n, axis) for n, axis in zip(each.shape[cut:], each.axes[cut:], strict=True) if n > 1]
        own = [(n, axis) for n, axis in zip(key.shaped, "SZYXS", strict=True) if n > 1]
        if [(n, axis.replace("C", "S")) for n, axis in rest] != own:
            return None
        places = np.arange(len(pages)).reshape(*each.shape[:cut], 1, 1)
        for channels in arrange(places, each.axes[:cut] + "YX")[:, 0, 0]:
            frames.append(partial(_pages, source.path, [pages[i] for i in channels]))
    return _picture(source, key, frames, (len(frames), plane[0], plane[1], plane[2]), None)


def _picture(
    source: Source, key: Any, frames: Sequence[Frame], shape: tuple[int, int, int, int], mask: Any
) -> Picture:
    def read(some: slice, rows: slice, columns: slice) -> Picture:
        planes = [frame(rows, columns) for frame in frames[some]]
        valid = None if mask is None else _page(source.path, mask, rows, columns)[..., 0] != 0
        return interpret(source, key, planes[0] if len(planes) == 1 else np.concatenate(planes), valid)

    masked = bool(mask is not None or key.extrasamples or key.samplesperpixel == 4)
    masked |= "GDAL_NODATA" in key.tags
    chunk = (1, 1) if key.is_final else _segment(key)
    turn = key.tags.valueof("Orientation", 1)
    return demand.on_demand(source, demand.Stored("TIFF", shape, (1, *chunk), read, masked, turn))


def _segment(key: Any) -> tuple[int, int]:
    if key.is_tiled:
        return key.tilelength, key.tilewidth
    return min(key.rowsperstrip, key.imagelength), key.imagewidth


def _stored_type(key: Any) -> np.dtype[Any]:
    return key.dtype.newbyteorder(key.parent.byteorder)


def _pages(path: str, pages: list[Any], rows: slice, columns: slice) -> np.ndarray:
    channels = [_page(path, page, rows, columns) for page in pages]
    return channels[0] if len(channels) == 1 else np.concatenate(channels, axis=-1)


def _page(path: str, page: Any, rows: slice, columns: slice) -> np.ndarray:
    key = page.keyframe
    if key.is_final and page.is_contiguous:
        raw = Raw(path, page.dataoffsets[0], key.shaped, _stored_type(key))
        return window(raw, "SZYXS", slice(0, 1), rows, columns)
    planes, _, height, width, samples = key.shaped
    tall, wide = _segment(key)
    down, across = -(-height // tall), -(-width // wide)
    out = np.empty((planes, 1, rows.stop - rows.start, columns.stop - columns.start, samples), key.dtype)
    decode = partial(key.decode, jpegtables=page.jpegtables, jpegheader=key.jpegheader)

    def fill(places: list[tuple[int, int, int]]) -> None:
        with open(path, "rb") as file, strictly():
            for plane, y, x in places:
                index = (plane * down + y) * across + x
                top, left = y * tall - rows.start, x * wide - columns.start
                target = out[plane, 0, max(top, 0) : top + tall, max(left, 0) : left + wide]
                if not (page.dataoffsets[index] and page.databytecounts[index]):  # a sparse file
                    target[...] = key.nodata
                    continue
                file.seek(page.dataoffsets[index])
                segment = decode(file.read(page.databytecounts[index]), index)[0]
                target[...] = segment[0, max(-top, 0) :, max(-left, 0) :][: len(target), : target.shape[1]]

    ys = range(rows.start // tall, -(-rows.stop // tall))
    xs = range(columns.start // wide, -(-columns.stop // wide))
    places = list(product(range(planes), ys, xs))
    step = max(1, (1 << 18) // (tall * wide))
    threads.for_each(fill, [places[i : i + step] for i in range(0, len(places), step)])
    return arrange(out, "SZYXS")
