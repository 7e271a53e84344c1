"""Make one picture from the scenes of a microscope's file.

A scene is one of the images that a file lists: a position, a well or a stitched mosaic. Its planes run
through Z first, and then through time and any other axis. The scenes follow one another in the stack.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..picture import Picture
from . import demand
from .errors import NotAnImage, ReadError
from .open_file import OpenFile
from .pixels import to_picture

_MAX_LISTED = 8  # An error names so many scenes.
Box = tuple[int, int, int, int]  # top, left, height, width
Window = tuple[slice, slice]  # rows, columns


class Scene(NamedTuple):
    name: str
    shape: tuple[int, int, int, int]  # volumes, Z, H, W
    dtype: np.dtype[Any]
    channel_names: tuple[str | None, ...]  # one for each channel
    rgb: bool
    bits: int | None  # those of a sample that the detector uses
    pixel_size: tuple[float | None, float | None]
    plane_spacing: float | None
    # Fills a window, (H, W, C) and all zeros, of a plane. It returns the valid pixels, or None if all are.
    read: Callable[[int, Window, np.ndarray], np.ndarray | None]
    has_gaps: bool = False  # whether some pixel may not have been acquired
    tile_rows: int = 1  # so many rows are decoded together


def import_library(module: str, name: str) -> Any:
    """The library that reads the format `name`."""
    try:
        return import_module(module)
    except ImportError:
        raise ReadError(f"{name} needs an extra: pip install 'gpuseg[microscope]'") from None


def sample_names(name: str | None, samples: int) -> list[str | None]:
    """The channels that one of a file's channels becomes: three if it comes from a colour camera."""
    if samples != 3:
        return [name] * samples
    return [f"{name or ''} {colour}".strip() for colour in ("red", "green", "blue")]


def overlaps(tiles: Sequence[Box], window: Window) -> Iterator[tuple[int, Window, Window]]:
    """Each tile that meets the window: its index, and the common part within the window and within it."""
    rows, columns = window
    for i, (top, left, height, width) in enumerate(tiles):
        above, below = max(top, rows.start), min(top + height, rows.stop)
        first, last = max(left, columns.start), min(left + width, columns.stop)
        if above < below and first < last:
            inner, own = (
                (slice(above - y, below - y), slice(first - x, last - x))
                for y, x in ((rows.start, columns.start), (top, left))
            )
            yield i, inner, own


def covered(tiles: Sequence[Box], window: Window) -> np.ndarray:
    """The pixels of a window that lie in some tile."""
    inside = np.zeros([part.stop - part.start for part in window], bool)
    for _, part, _ in overlaps(tiles, window):
        inside[part] = True
    return inside


def open_scenes(source: OpenFile, name: str, scenes: Sequence[Scene]) -> Picture:
    """The picture of a file in the format `name`, which is read on demand if the caller wants that."""
    if not scenes:
        raise NotAnImage(f"a {name} file without a picture")
    first = scenes[0]
    if len(set(map(_describe, scenes))) > 1:
        raise _mismatch_error(scenes)
    _, depth, height, width = first.shape
    starts = [0, *accumulate(math.prod(scene.shape[:2]) for scene in scenes)]
    frames, channels = starts[-1], len(first.channel_names)
    metadata = _shared_metadata(scenes)

    def read(planes: slice, rows: slice, columns: slice) -> Picture:
        shape = [part.stop - part.start for part in (planes, rows, columns)]
        samples, valid = np.zeros((*shape, channels), first.dtype), None
        for i, plane in enumerate(range(planes.start, planes.stop)):
            n = bisect_right(starts, plane) - 1
            if (inside := scenes[n].read(plane - starts[n], (rows, columns), samples[i])) is not None:
                valid = np.ones(shape, bool) if valid is None else valid
                valid[i] = inside
        return to_picture(
            samples, rgb=first.rgb, valid=valid, depth=depth if frames > 1 else None, **metadata
        )

    if demand.is_wanted(source, frames, height, width, channels):
        chunk = (1, min(height, max(scene.tile_rows for scene in scenes)), 1)
        has_gaps = any(scene.has_gaps for scene in scenes)
        stored = demand.StoredImage(name, (frames, height, width, channels), chunk, read, has_gaps)
        return demand.open_picture(source, stored)
    source.check_size(height, width, frames, channels, pixels_per_byte=demand.PIXELS_PER_BYTE)
    return read(slice(0, frames), slice(0, height), slice(0, width))


def _shared_metadata(scenes: Sequence[Scene]) -> dict[str, Any]:
    """The names and the scale on which all scenes agree. Those of one scene would be wrong for the others."""
    names = zip(*(scene.channel_names for scene in scenes), strict=True)
    lengths = zip(*((*scene.pixel_size, scene.plane_spacing) for scene in scenes), strict=True)
    height, width, spacing = (
        each[0] if all(each) and math.isclose(min(each), max(each), rel_tol=1e-3) else None
        for each in lengths
    )
    bits, dtype = max(scene.bits or 0 for scene in scenes), scenes[0].dtype
    return {
        "channel_names": [each[0] if len(set(each)) == 1 else None for each in names],
        "pixel_size": (height, width) if height and width else None,
        "plane_spacing": spacing if scenes[0].shape[1] > 1 else None,
        "peak": 2**bits - 1 if dtype.kind == "u" and 0 < bits <= 8 * dtype.itemsize else None,
    }


def _describe(scene: Scene) -> str:
    """All that must be equal in the scenes of one stack."""
    _, depth, height, width = scene.shape
    count = len(scene.channel_names)
    channels = "RGB" if scene.rgb else f"{count} channel{'s' * (count > 1)}"
    return f"{width} x {height}{f' x {depth}' * (depth > 1)}, {channels}, {scene.dtype}"


def _mismatch_error(scenes: Sequence[Scene]) -> ReadError:
    # One scene of each kind comes first, so that a short list still shows a difference.
    unlike = {_describe(scene): i for i, scene in reversed(list(enumerate(scenes)))}.values()
    shown = sorted(sorted(range(len(scenes)), key=lambda i: i not in unlike)[:_MAX_LISTED])
    listed = "; ".join(f"{' '.join(scenes[i].name.split())} ({_describe(scenes[i])})" for i in shown)
    more = f"; and {len(scenes) - len(shown)} more" * (len(scenes) > len(shown))
    return ReadError(f"its images differ, so they form no stack: {listed}{more}; export each as a file")
