"""The objects of one plane as polygons, or as COCO's run lengths. Both are made from the objects' runs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...backends.cpu import contours
from ...backends.cpu.components import RunLengthMasks, roots_of_runs
from .border import Gaps, on_border
from .runs import find_runs

_GROUP_RUNS = 1 << 17  # Objects are traced in groups of about so many runs, which bounds the memory.


class Rings(NamedTuple):
    """The rings of some objects, in their order. A polygon's outer ring comes before its holes."""

    points: np.ndarray  # (n, 2): x and y, in pixels from the top left corner of the plane
    ends: np.ndarray  # (rings,): where each ring's points end
    is_hole: np.ndarray  # (rings,)
    objects: np.ndarray  # (rings,): the index of each ring's object


@dataclass(frozen=True)
class Objects:
    """Some objects of a plane, as runs: object by object, and within each in reading order."""

    shape: tuple[int, ...]  # (H, W) of the plane
    rows: np.ndarray  # (runs,)
    spans: np.ndarray  # (runs, 2): the first column, and the one after the last
    owners: np.ndarray  # (runs,): the index of each run's object
    first_runs: np.ndarray  # (objects,)
    labels: np.ndarray  # (objects,)

    @cached_property
    def areas(self) -> np.ndarray:
        return np.add.reduceat(self.spans[:, 1] - self.spans[:, 0], self.first_runs)

    def boxes(self) -> tuple[np.ndarray, ...]:
        """Each object's left, top, width and height."""
        left, top = np.minimum.reduceat(self.spans[:, 0], self.first_runs), self.rows[self.first_runs]
        right = np.maximum.reduceat(self.spans[:, 1], self.first_runs)
        return left, top, right - left, np.maximum.reduceat(self.rows, self.first_runs) + 1 - top

    def polygons(self) -> Rings:
        """Closed rings along the pixels' edges, which are valid by the rules of OGC Simple Features.

        Those rules let neither a ring nor an interior be pinched to a point. So pixels that touch only at a
        corner go to different polygons of their object, unless they are connected in another way too.
        """
        parts = roots_of_runs(self._edges, np.array([self._stride]), diagonal=False)
        order = parts.argsort(kind="stable")
        rows, spans = self.rows[order], self.spans.take(order, 0)
        edges = _edges_apart(rows, spans, parts[order], self._stride)
        points, ends, sides = contours.traced(spans.reshape(-1), rows, edges, self._stride, 0.0)
        return Rings(points, ends, sides & 1 == 1, self.owners[order[sides >> 1]])

    def bridged_outlines(self, inset: float) -> Rings:
        """One open ring for each connected object, which reaches its holes by bridges of no width.

        It lies `inset` pixels inside the edges, so each vertex is in one of the object's own pixels.
        """
        points, ends, sides = contours.traced(
            self.spans.reshape(-1), self.rows, self._edges, self._stride, inset
        )
        return Rings(points, ends, np.zeros(len(ends), bool), self.owners[sides >> 1])

    def run_lengths(self) -> list[bytes]:
        """Each object's `counts` in COCO's compressed form, which runs down the columns."""
        height, size, xs = self.shape[0], math.prod(self.shape), self.spans.reshape(-1)
        others = xs[contours.linked(self._edges, self._stride)[0]]
        # A column enters or leaves an object wherever it crosses a level edge of its contour.
        lines = ((self.rows + self.owners * (size + 1))[:, None] + (0, 1)).reshape(-1)
        widths = abs(others - xs)
        ends = widths.cumsum()
        changes = ((np.minimum(xs, others) - ends + widths) * height + lines).repeat(widths)
        changes += np.arange(0, len(changes) * height, height)
        changes.sort()
        return contours.encoded(changes, np.append(ends[2 * self.first_runs[1:] - 1], ends[-1]), size)

    @property
    def _stride(self) -> int:
        return self.shape[1] + 2

    @cached_property
    def _edges(self) -> np.ndarray:
        return _edges_apart(self.rows, self.spans, self.owners, self._stride)


def _edges_apart(rows: np.ndarray, spans: np.ndarray, groups: np.ndarray, stride: int) -> np.ndarray:
    """The runs' starts and stops in an image that has the groups one below another, with gaps between."""
    lines = np.zeros(len(rows), np.int64)
    np.where(groups[1:] == groups[:-1], np.minimum(rows[1:] - rows[:-1], 2), 2).cumsum(out=lines[1:])
    return (lines * stride).repeat(2) + spans.reshape(-1)


def objects_by_plane(image: np.ndarray, drop_border: bool, gaps: Gaps) -> Iterator[Iterator[Objects]]:
    """For each plane of a ([Z,] H, W) mask or label image, groups of its objects, as `regions` has them."""
    runs, shape = find_runs(image[None]), image.shape[-2:]
    starts, stops, labels = runs.starts, runs.starts + runs.lengths, runs.labels[runs.objects]
    if drop_border:
        starts, stops, labels = _off_border(starts, stops, labels, image.shape, gaps)
    size = math.prod(runs.padded.shape[-2:])
    for plane in range(1, len(image) + 1) if image.ndim > 2 else (0,):
        own = slice(*starts.searchsorted([plane * size, (plane + 1) * size]))
        yield _in_groups(starts[own], stops[own], labels[own], shape, plane * size)


def objects_of_bands(
    bands: Iterable[np.ndarray], shape: tuple[int, ...], drop_border: bool, gaps: Gaps
) -> Iterator[Objects]:
    """The objects of a mask that comes in bands of rows, in groups. Only its runs are held in memory."""
    stride, top, found = shape[1] + 2, 0, []
    for band in bands:
        found.append(RunLengthMasks(band[None]).edges + top * stride)
        top += len(band)
    edges = np.concatenate(found)
    del found
    roots = roots_of_runs(edges, np.array([stride]), diagonal=True)
    runs = edges[::2], edges[1::2], (roots == np.arange(len(roots))).cumsum()[roots]
    starts, stops, labels = _off_border(*runs, shape, gaps) if drop_border else runs
    return _in_groups(starts, stops, labels, shape, 0)


def _off_border(
    starts: np.ndarray, stops: np.ndarray, labels: np.ndarray, shape: tuple[int, ...], gaps: Gaps
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The runs of the objects that do not touch the border. Places count a frame of one pixel."""
    touches = on_border(starts, stops - starts, tuple(side + 2 for side in shape), shape, gaps)
    kept = ~np.isin(labels, labels[touches])
    return starts[kept], stops[kept], labels[kept]


def _in_groups(
    starts: np.ndarray, stops: np.ndarray, labels: np.ndarray, shape: tuple[int, ...], origin: int
) -> Iterator[Objects]:
    """`origin` is the place of the top left corner of the plane's frame."""
    order, stride, first = labels.argsort(kind="stable"), shape[1] + 2, 0
    labels = labels[order]
    while first < len(order):
        last = int(labels.searchsorted(labels[min(first + _GROUP_RUNS, len(order)) - 1], "right"))
        runs, own = order[first:last], labels[first:last]
        rows, spans = (starts[runs] - origin) // stride - 1, np.empty((len(runs), 2), np.int64)
        row_starts = rows * stride + (origin + stride + 1)
        spans[:, 0], spans[:, 1] = starts[runs] - row_starts, stops[runs] - row_starts
        is_first = np.ones(len(own), bool)
        is_first[1:] = own[1:] != own[:-1]
        yield Objects(shape, rows, spans, is_first.cumsum() - 1, is_first.nonzero()[0], own[is_first])
        first = last
