"""Connected objects on the CPU, found from runs of pixels: a mask has far fewer runs than pixels.

Masks lie flat, each in a frame of zeros, so that a neighbour is a fixed step away and no run leaves its row.
"""

from typing import Any

import numpy as np

from ...kernels.definition import Kernel, kernel
from ...kernels.language import Array, Number, Task, unsigned
from .. import threads
from .compiler import compiled

CHUNK = 1 << 19  # pixels for a thread at a time, unless one image has more


def root_of(parents: Array, run: Number) -> Number:
    while parents[unsigned(run)] != run:
        parents[unsigned(run)] = parents[unsigned(parents[unsigned(run)])]
        run = parents[unsigned(run)]
    return run


@kernel()
def join(task: Task, edges: Array, steps: Array, reach: Number, parents: Array) -> None:
    """Point each run at the first of its object. Runs touch if, a step apart, they come within `reach`."""
    for step in steps:
        first = 0
        for run in range(len(parents)):
            start, stop = edges[unsigned(2 * run)] - step - reach, edges[unsigned(2 * run + 1)] - step + reach
            while edges[unsigned(2 * first + 1)] <= start:
                first += 1
            mine, other = root_of(parents, run), first
            while other < run and edges[unsigned(2 * other)] < stop:
                its = root_of(parents, other)
                parents[unsigned(max(mine, its))] = min(mine, its)
                mine = min(mine, its)
                other += 1
    for run in range(len(parents)):
        parents[run] = parents[unsigned(parents[run])]


@kernel()
def flip(task: Task, edges: Array, chosen: Array, value: Number, flat: Array) -> None:
    for run in chosen:
        for i in range(edges[unsigned(2 * run)], edges[unsigned(2 * run + 1)]):
            flat[unsigned(i)] = value


@kernel()
def hull_side(task: Task, ends: Array, tops: Array, ys: Array, xs: Array, sums: Array) -> None:
    """Add up, over each object's rows, the last column in its convex hull. `ends` has the object's own.

    As in scikit-image, the hull is that of the middles of the pixels' sides. Doubled, those are whole.
    """
    for i in range(len(sums)):
        top, rows, n = tops[i], tops[i + 1] - tops[i], 0
        for y in range(-1, 2 * rows):
            x = 2 * max(ends[top + max(y, 0) // 2], ends[top + min((y + 1) // 2, rows - 1)]) + 1 - (y & 1)
            while n > 1 and (xs[n - 1] - xs[n - 2]) * (y - ys[n - 2]) <= (x - xs[n - 2]) * (
                ys[n - 1] - ys[n - 2]
            ):
                n -= 1
            ys[n], xs[n] = y, x
            n += 1
        for j in range(1, n):
            rise = ys[j] - ys[j - 1]
            for y in range(ys[j - 1] + 2 - (ys[j - 1] & 1), ys[j] + 1, 2):
                sums[i] += (xs[j - 1] * rise + (xs[j] - xs[j - 1]) * (y - ys[j - 1])) // (2 * rise)


def _call(rule: Kernel, *args: Any) -> None:
    compiled(rule, ())(0, 1, 1, *args)


class RunLengthMasks:
    """The runs of (n, [Z,] H, W) masks. `edges` holds each one's start and stop in `flat`, in turn."""

    def __init__(self, masks: np.ndarray) -> None:
        self.framed = np.zeros((len(masks), *(side + 2 for side in masks.shape[1:])), bool)
        self.masks = self.framed[(slice(None), *[slice(1, -1)] * (masks.ndim - 1))]
        self.masks[...] = masks
        if self.framed.view(np.uint8).max(initial=0) > 1:  # as in Pillow's 1-bit images
            self.masks[...] = masks.view(np.uint8)
        self.flat = self.framed.reshape(-1)
        self.scan()

    def scan(self) -> None:
        self.edges = np.flatnonzero(self.flat[1:] != self.flat[:-1])
        self.edges += 1

    def _roots(self, edges: np.ndarray, corners: bool) -> np.ndarray:
        row, *planes = self.framed.strides[-2:0:-1]
        steps = [row, *(plane + side for plane in planes for side in ((-row, 0, row) if corners else (0,)))]
        parents = np.arange(len(edges) // 2)
        _call(join, edges, np.array(steps), int(corners), parents)
        return parents

    def objects(self, corners: bool = True) -> np.ndarray:
        """For each run, the first run of its object. With `corners`, pixels that meet at one are joined."""
        return self._roots(self.edges, corners)

    def fill_holes(self) -> None:
        gaps = np.concatenate([[0], self.edges, [self.flat.size]])
        holes = self._roots(gaps, False) != 0  # the frames are all joined to the first gap
        _call(flip, gaps, np.flatnonzero(holes), True, self.flat)
        self.scan()

    def erase(self, chosen: np.ndarray) -> None:
        """Clear these runs' pixels. `edges` stays as it was."""
        _call(flip, self.edges, np.flatnonzero(chosen), False, self.flat)


def clean(masks: Array, valid: Array | None, fill: bool, least: int, largest: bool, corners: bool) -> Array:
    """`Backend.clean`."""
    result, step = np.empty(masks.shape, bool), max(1, CHUNK // masks[0].size)

    def part(start: int) -> None:
        some = slice(start, start + step)
        runs = RunLengthMasks(masks[some])
        if fill:
            runs.fill_holes()
            if valid is not None:
                runs.masks &= valid[some]
                runs.scan()
        if (least > 1 or largest) and len(runs.edges):
            roots, starts = runs.objects(corners), runs.edges[::2]
            sizes = np.bincount(roots, runs.edges[1::2] - starts)
            keep = sizes >= max(least, 1)
            if largest:
                found = np.flatnonzero(keep)
                keep[found] = _greatest(sizes[found], starts[found] // runs.framed[0].size, len(runs.masks))
            runs.erase(~keep[roots])
        result[some] = runs.masks

    threads.for_each(part, range(0, len(masks), step))
    return result


def _greatest(sizes: np.ndarray, owners: np.ndarray, images: int) -> np.ndarray:
    """Whether each object is the first of the largest in its image."""
    ranks = sizes.astype(np.uint64) * len(sizes) + np.arange(len(sizes), dtype=np.uint64)[::-1]
    best = np.zeros(images, np.uint64)
    np.maximum.at(best, owners, ranks)
    return ranks == best[owners]


def hull_areas(lefts: np.ndarray, rights: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The pixels in each object's convex hull, from the first and last column of each of its rows."""
    tops, areas = np.append(0, heights.cumsum()), heights.copy()
    ys, xs = np.empty((2, 2 * heights.max(initial=0) + 1), np.int64)
    for ends in (rights, -lefts):
        _call(hull_side, ends, tops, ys, xs, areas)
    return areas
