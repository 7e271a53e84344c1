"""Which objects may be cut off: those that touch the image's edge, or a *gap* in what the image shows.

A gap is a connected area of a plane whose pixels do not count, such as no-data, the outside of a roi or a
frame. Gaps are kept as runs, so a test costs nothing for each pixel, and those of a long stack fit in memory.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...core.counted import counted_pixels, valid_on_host
from ...core.result import Segmentation, batch_of

# An area of up to so many pixels is a dead pixel or a speck, which cuts no object off. It is measured within
# its plane, because a dead pixel lies at the same place in every plane of a volume.
MAX_SPECK = 9


@dataclass(frozen=True, eq=False)
class Gaps:
    """The gaps of a stack of planes. It is false if there are none."""

    edges: np.ndarray  # each run's start and stop, in turn, in the flattened planes with their frames
    framed_plane: tuple[int, ...] = (0, 0)  # (H + 2, W + 2)
    first_plane: int = 0  # where the masks that are tested begin in the stack

    def __bool__(self) -> bool:
        return bool(len(self.edges))

    def from_plane(self, plane: int) -> Self:
        """For masks that begin so many planes further on."""
        return replace(self, first_plane=self.first_plane + plane) if self else self

    def touched(self, starts: np.ndarray, lengths: np.ndarray, framed: tuple[int, ...]) -> np.ndarray:
        """Whether each run touches a gap at a side or a corner. `on_border` describes the arguments."""
        touches = np.zeros(len(starts), bool)
        if not self:
            return touches
        height, width = self.framed_plane
        rows, columns = np.divmod(starts.astype(np.int64, copy=False), framed[-1])
        if len(framed) == 3:  # The frames of volumes have planes too, which those of the gaps lack.
            rows -= (2 * (rows // (framed[0] * height)) + 1) * height
        places = (rows + self.first_plane * height) * width + columns
        for dz in (-1, 0, 1) if len(framed) == 3 else (0,):
            for dy in (-1, 0, 1):
                left = places + ((dz * height + dy) * width - 1)
                passed = self.edges.searchsorted(left, "right")
                # After an odd number of edges, the place lies in a gap. Or else one may start along the run.
                touches |= (passed & 1 == 1) | (self.edges.searchsorted(left + lengths + 2) > passed)
        return touches


NO_GAPS = Gaps(np.empty(0, np.int64))


def find_gaps(counted: np.ndarray | None, first_plane: int = 0) -> Gaps:
    """Of (..., H, W) planes that are true where a pixel counts, and begin at this plane of their stack."""
    if counted is None or counted.all():
        return NO_GAPS
    from ...backends.cpu.components import RunLengthMasks  # It loads Numba.

    runs = RunLengthMasks(np.logical_not(counted).reshape(-1, *counted.shape[-2:]))
    roots, spans = runs.objects(), runs.edges.reshape(-1, 2)
    is_gap = np.bincount(roots, spans[:, 1] - spans[:, 0])[roots] > MAX_SPECK
    return Gaps(spans[is_gap].reshape(-1) + first_plane * runs.framed[0].size, runs.framed.shape[1:])


def gaps_of(result: Segmentation) -> Gaps:
    """Of a result in memory. A search of a volume as a whole does not keep the field that it settles on."""
    batch = batch_of(result)
    return find_gaps(valid_on_host(batch) if batch.depth else counted_pixels(result))


def joined(parts: Iterable[Gaps]) -> Gaps:
    """The gaps of a stack, from those that `find_gaps` gave for its parts, in order."""
    found = [each for each in parts if each]
    return Gaps(np.concatenate([each.edges for each in found]), found[0].framed_plane) if found else NO_GAPS


def on_border(
    starts: np.ndarray, lengths: np.ndarray, framed: tuple[int, ...], shape: tuple[int, ...], gaps: Gaps
) -> np.ndarray:
    """Whether each run of some ([Z,] H, W) masks of `shape` touches the edge of its mask, or a gap.

    `starts` are places in the flattened masks, each of which has a frame that gives it the shape `framed`.
    The frame is one pixel wide, but may be wider on the right.
    """
    *rows, left = np.unravel_index(starts % np.prod(framed), framed)
    touches = gaps.touched(starts, lengths, framed)
    for first, last, side in zip((*rows, left), (*rows, left + lengths - 1), shape, strict=True):
        touches |= (first == 1) | (last == side)
    return touches
