"""Join the objects of a mask that is too large for memory, and so comes in *slabs* along its first axis.

A slab is some rows of an image, or some planes of a volume. Each is labelled on its own, which gives *pieces*
of objects. The pieces that touch across a *seam* between two slabs are then joined by union-find.
"""

import numpy as np

from ..backends.cpu.components import roots_of_pairs
from .regions.runs import ObjectRuns, runs_of_masks


class Seams:
    """Numbers the pieces of one slab after another, and finds out which of them belong to one object."""

    def __init__(self, diagonal: bool = True) -> None:
        self._diagonal = diagonal
        self._count = 0
        self._pairs = [np.empty((2, 0), np.int64)]
        self._before: tuple[np.ndarray, np.ndarray] | None = (
            None  # the last slice, and the pieces of its runs
        )

    def add(self, slab: np.ndarray, runs: ObjectRuns, numbered: np.ndarray | None = None) -> None:
        """`runs` are those of the slab alone. Only the pieces for which `numbered` is true get a number.

        Those must include all that touch a seam. By default every piece gets one.
        """
        numbered = np.ones(len(runs.labels), bool) if numbered is None else numbered
        numbers = self._count + numbered.cumsum() - 1
        first, last = runs_at_seams(runs)
        if self._before is not None:
            before, its_numbers = self._before
            across = runs_of_masks(np.stack([before, slab[0]])[None], self._diagonal)
            pieces = np.concatenate([its_numbers, numbers[runs.objects[first]]])
            self._pairs.append(np.stack([pieces, pieces[across.first_runs[across.objects]]]))
        self._before = slab[-1].copy(), numbers[runs.objects[last]]
        self._count += int(np.count_nonzero(numbered))

    def roots(self) -> np.ndarray:
        """For each piece that has a number, the lowest number in its object."""
        return roots_of_pairs(np.concatenate(self._pairs, 1), self._count)


def runs_at_seams(runs: ObjectRuns) -> tuple[slice, slice]:
    """The runs of a slab's first slice, and those of its last."""
    slice_size, slices = runs.padded[0, 0].size, runs.padded.shape[1] - 2
    end_of_first, start_of_last = runs.starts.searchsorted([2 * slice_size, slices * slice_size])
    return slice(end_of_first), slice(start_of_last, None)
