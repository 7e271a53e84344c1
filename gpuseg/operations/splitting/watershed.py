"""Cut masks into the basins of their distance transform, on any device, and paint labels from those."""

import itertools
import math
import operator
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...kernels.language import Array, count_parts
from ...kernels.watershed import BLOCK, basins, distance

LIST_PART_SIZE = 1 << 10  # the runs or single pixels that one team takes
CLIMB_PART_SIZE = 1 << 9


class Frame(NamedTuple):
    """Where the pixels of a ([Z,] H, W) mask lie in its framed array, which `kernels.watershed` describes."""

    mask_shape: tuple[int, ...]
    spacing: tuple[float, ...]  # a pixel's size along each axis
    shape: tuple[int, ...]
    row_starts: np.ndarray  # int32 ([Z,] H)
    offsets: np.ndarray  # int32: of a pixel's 8 or 26 neighbours
    inverse_lengths: np.ndarray  # float32: 1 over the distance to each of those

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@lru_cache(16)
def frame_of(shape: tuple[int, ...], spacing: tuple[float, ...]) -> Frame:
    framed = (*(side + 2 for side in shape[:-1]), shape[-1] + BLOCK + 1)
    if math.prod(framed) >= 1 << 31:
        raise ValueError(f"a mask of shape {shape} is too large to split: the limit is about 2**31 pixels")
    strides = np.array([math.prod(framed[axis + 1 :]) for axis in range(len(framed))])
    row_starts = np.tensordot(strides[:-1], np.indices(shape[:-1]) + 1, 1) + 1
    steps = np.array([step for step in itertools.product((-1, 0, 1), repeat=len(shape)) if any(step)])
    lengths = np.sqrt(((steps * spacing) ** 2).sum(1))
    offsets, inverse_lengths = (steps @ strides).astype(np.int32), (1 / lengths).astype(np.float32)
    return Frame(shape, spacing, framed, row_starts.astype(np.int32), offsets, inverse_lengths)


class Basins(NamedTuple):
    """The basins of n masks, on the host. They are numbered through all the masks, by their peaks' positions.

    A *run* is a stretch of one basin along a row. A *pass* is a pixel at which two basins meet.
    """

    frame: Frame
    images: np.ndarray  # (basins,): the mask that each lies in
    peaks: np.ndarray  # float32 (basins,): the greatest distance from the background
    run_starts: np.ndarray  # (runs,): ascending positions in the flat framed array
    run_lengths: np.ndarray
    run_basins: np.ndarray
    pass_basins: np.ndarray  # (2, passes)
    pass_heights: np.ndarray  # float32 (passes,): the distance from the background there


def without_pinholes(masks: Array) -> Array:
    """Fill the lone background pixels of (n, [Z,] H, W) masks, around which an object would be cut up."""
    inner = (slice(None), *[slice(1, -1)] * (masks.ndim - 1))
    sides = [
        masks[(*inner[:axis], side, *inner[axis + 1 :])]
        for axis in range(1, masks.ndim)
        for side in (slice(None, -2), slice(2, None))
    ]
    filled = masks.copy()
    filled[inner] |= reduce(operator.iand, sides[2:], sides[0] & sides[1])
    return filled


def distance_transform(backend: Backend, masks: Array, spacing: tuple[float, ...]) -> Array:
    """The framed float32 distances of (n, [Z,] H, W) masks, which are bytes."""
    n, *rows, width = masks.shape
    frame = frame_of(masks.shape[1:], spacing)
    row_starts = backend.put(frame.row_starts.reshape(rows[0], -1))
    source = backend.xp.full((n, frame.size), distance.FAR, np.float32)
    backend.launch(
        distance.scan_first_axis,
        (n, row_starts.shape[1] * count_parts(width, distance.SCAN_WIDTH)),
        masks=masks.reshape(n, *row_starts.shape, width),
        row_starts=row_starts,
        spacing=np.float32(spacing[0]),
        squared_distances=source,
    )
    for axis in range(1, len(spacing)):
        target = backend.xp.zeros_like(source) if axis == len(spacing) - 1 else source.copy()
        backend.launch(
            distance.search_next_axis,
            (n, row_starts.size),
            squared_distances=source,
            row_starts=row_starts.reshape(-1),
            width=width,
            length=masks.shape[1 + axis],
            stride=math.prod(frame.shape[axis + 1 :]),
            spacing=np.float32(spacing[axis]),
            out=target,
        )
        source = target
    return source


def find_basins(backend: Backend, masks: Array, spacing: tuple[float, ...]) -> Basins:
    """Of (n, [Z,] H, W) masks, which are bytes. `spacing` is the size of a pixel along each axis."""
    xp, n, frame = backend.xp, len(masks), frame_of(masks.shape[1:], spacing)
    heights, offsets = distance_transform(backend, masks, spacing), backend.put(frame.offsets)
    uphill, on_ridge = xp.zeros(heights.shape, np.int32), xp.zeros(heights.shape, bool)
    backend.launch(
        basins.point_uphill,
        (n, frame.row_starts.size),
        heights=heights,
        row_starts=backend.put(frame.row_starts.ravel()),
        width=masks.shape[-1],
        offsets=offsets,
        inverse_lengths=backend.put(frame.inverse_lengths),
        uphill=uphill,
        on_ridge=on_ridge,
    )
    # The CPU climbs in place and takes a mask whole, so that each path is walked only once.
    peaks, part_size = (
        (uphill, frame.size) if backend.name == "cpu" else (xp.zeros_like(uphill), CLIMB_PART_SIZE)
    )
    grid = (n, count_parts(frame.size, part_size))
    backend.launch(basins.climb, grid, uphill=uphill, part_size=part_size, peaks=peaks)
    heights, peaks = heights.reshape(-1), peaks.reshape(-1)
    ridges = xp.flatnonzero(on_ridge)
    beyond = xp.empty_like(ridges)
    backend.launch(
        basins.find_passes,
        (1, count_parts(len(ridges), LIST_PART_SIZE)),
        heights=heights,
        peaks=peaks,
        positions=ridges,
        offsets=offsets,
        part_size=LIST_PART_SIZE,
        beyond=beyond,
    )
    pass_ends = xp.stack([ridges, beyond]).compress(beyond != 0, 1)

    changes = xp.flatnonzero(peaks[1:] != peaks[:-1]) + 1
    to_basin = xp.flatnonzero(peaks.take(changes) != 0)
    starts, stops = changes[to_basin], changes[to_basin + 1]

    def peak_of(positions: Array) -> Array:
        in_own_mask = peaks.take(positions)
        return in_own_mask + positions // frame.size * frame.size if n > 1 else in_own_mask

    run_peaks, pass_peaks = peak_of(starts), peak_of(pass_ends)
    summits = run_peaks[(run_peaks >= starts) & (run_peaks < stops)]
    numbers = peaks  # From here on, the array holds each basin's number at its peak.
    numbers[summits] = xp.arange(len(summits), dtype=np.int32)
    get = backend.get
    return Basins(
        frame,
        images=get(summits) // frame.size,
        peaks=get(heights[summits]),
        run_starts=get(starts),
        run_lengths=get(stops - starts),
        run_basins=get(numbers.take(run_peaks)),
        pass_basins=get(numbers.take(pass_peaks)),
        pass_heights=get(heights.take(pass_ends[0])),
    )


def paint(backend: Backend, found: Basins, labels: np.ndarray, out: Array) -> None:
    """Fill (n, [Z,] H, W) int32 `out`, which holds zeros, with the label of each pixel's basin."""
    frame = found.frame
    rows, columns = np.divmod(found.run_starts, frame.shape[-1])
    is_in_mask = np.zeros((len(out), *frame.shape[:-1]), bool)  # for each row of the frames
    is_in_mask[(slice(None), *[slice(1, -1)] * (out.ndim - 2))] = True
    starts = (is_in_mask.cumsum() - 1)[rows] * out.shape[-1] + columns - 1
    backend.launch(
        basins.paint_labels,
        (1, count_parts(len(starts), LIST_PART_SIZE)),
        starts=backend.put(starts),
        lengths=backend.put(found.run_lengths),
        labels=backend.put(labels[found.run_basins]),
        part_size=LIST_PART_SIZE,
        out=out.reshape(-1),
    )
