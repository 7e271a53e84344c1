"""Connected components on the CPU, by union-find over runs (as in He, Chao and Suzuki, 2008).

A *run* is a stretch of foreground pixels in one row, and a mask has far fewer runs than pixels. Each mask is
given a frame of zeros and all are flattened into one array. So no run continues into the next row, and the
pixel above any other is a fixed offset away.

`edges` lists positions in that array: run i starts at `edges[2 * i]`, and stops before `edges[2 * i + 1]`.
"""

import numpy as np

from ...kernels.definition import kernel
from ...kernels.language import Array, Number, Task, i32, unsigned
from .. import threads
from ..selection import backend_named

CHUNK_PIXELS = 1 << 19  # what one thread cleans at a time, unless a single mask has more


def root_of(parents: Array, node: Number) -> Number:
    """The root of the node's tree. The path to it is halved on the way."""
    while parents[unsigned(node)] != node:
        parents[unsigned(node)] = parents[unsigned(parents[unsigned(node)])]
        node = parents[unsigned(node)]
    return node


def point_at_roots(parents: Array) -> None:
    """A parent always precedes its child, so one pass in order points every node at its root."""
    for node in range(len(parents)):
        parents[node] = parents[unsigned(parents[node])]


@kernel()
def merge_runs(task: Task, edges: Array, offsets: Array, reach: Number, parents: Array) -> None:
    """Set `parents[run]`, which starts as `run`, to the first run of the same object.

    `offsets` has the distance back to each earlier row that borders a row. Runs in such rows are connected if
    they overlap once one is lengthened by `reach` at each end: 1 if diagonal neighbours count, and else 0.
    """
    for offset in offsets:
        candidate = 0  # the first run that may touch the current one
        for run in range(len(parents)):
            start = edges[unsigned(2 * run)] - offset - reach
            stop = edges[unsigned(2 * run + 1)] - offset + reach
            while edges[unsigned(2 * candidate + 1)] <= start:
                candidate += 1
            root, other = root_of(parents, run), candidate
            while other < run and edges[unsigned(2 * other)] < stop:
                other_root = root_of(parents, other)
                parents[unsigned(max(root, other_root))] = min(root, other_root)
                root = min(root, other_root)
                other += 1
    point_at_roots(parents)


def roots_of_runs(edges: np.ndarray, offsets: np.ndarray, diagonal: bool) -> np.ndarray:
    parents = np.arange(len(edges) // 2)
    backend_named("cpu").launch(
        merge_runs, (1, 1), edges=edges, offsets=offsets, reach=int(diagonal), parents=parents
    )
    return parents


@kernel()
def merge_pairs(task: Task, pairs: Array, parents: Array) -> None:
    """Set `parents[node]`, which starts as `node`, to the lowest that the (2, n) `pairs` connect it to."""
    for i in range(pairs.shape[1]):
        one, other = root_of(parents, pairs[0, i]), root_of(parents, pairs[1, i])
        parents[max(one, other)] = min(one, other)
    point_at_roots(parents)


def roots_of_pairs(pairs: np.ndarray, n_nodes: int) -> np.ndarray:
    parents = np.arange(n_nodes)
    backend_named("cpu").launch(merge_pairs, (1, 1), pairs=pairs, parents=parents)
    return parents


@kernel()
def paint_runs(task: Task, edges: Array, runs: Array, value: Number, flat: Array) -> None:
    """Set the pixels of the runs whose numbers are in `runs` to `value`."""
    for run in runs:
        for i in range(edges[unsigned(2 * run)], edges[unsigned(2 * run + 1)]):
            flat[unsigned(i)] = value


def erase_runs(masks: np.ndarray, starts: np.ndarray, lengths: np.ndarray, chosen: np.ndarray) -> None:
    """Clear the runs of contiguous masks for which `chosen` is true."""
    edges, runs = np.stack([starts, starts + lengths], 1).reshape(-1), np.flatnonzero(chosen)
    backend_named("cpu").launch(
        paint_runs, (1, 1), edges=edges, runs=runs, value=False, flat=masks.reshape(-1)
    )


def mask_of_runs(edges: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The bool array that is true in these runs, which may overlap."""
    mask, runs = np.zeros(shape, bool), np.arange(len(edges) // 2)
    backend_named("cpu").launch(paint_runs, (1, 1), edges=edges, runs=runs, value=True, flat=mask.reshape(-1))
    return mask


@kernel()
def sum_runs(task: Task, edges: Array, flat: Array, sums: Array) -> None:
    for run in range(len(sums)):
        total = i32(0)
        for i in range(edges[2 * run], edges[2 * run + 1]):
            total = i32(total + i32(flat[unsigned(i)] != 0))
        sums[run] = total


def count_in_runs(mask: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The true pixels of the flattened mask in each run, which must be shorter than 2^31."""
    sums, flat = np.empty(len(edges) // 2, np.int64), np.ascontiguousarray(mask).reshape(-1).view(np.uint8)
    backend_named("cpu").launch(sum_runs, (1, 1), edges=edges, flat=flat, sums=sums)
    return sums


class RunLengthMasks:
    """A copy of (n, [Z,] H, W) bool masks, and their runs.

    Attributes
    ----------
    framed : the masks, each with a frame of zeros one pixel wide.
    masks : a view of `framed` without the frames.
    flat : a 1-D view of `framed`.
    edges : each run's start and stop in `flat`, in turn.
    """

    def __init__(self, masks: np.ndarray) -> None:
        self.framed = np.zeros((len(masks), *(side + 2 for side in masks.shape[1:])), bool)
        self.masks = self.framed[(slice(None), *[slice(1, -1)] * (masks.ndim - 1))]
        self.masks[...] = masks
        # In Pillow's 1-bit images the byte of True is 255. Casting from bytes turns it into 1.
        if self.framed.view(np.uint8).max(initial=0) > 1:
            self.masks[...] = masks.view(np.uint8)
        self.flat = self.framed.reshape(-1)
        self.update_edges()

    def update_edges(self) -> None:
        """Find the runs again, after the pixels have changed."""
        self.edges = np.flatnonzero(self.flat[1:] != self.flat[:-1])
        self.edges += 1

    def _roots(self, edges: np.ndarray, diagonal: bool) -> np.ndarray:
        # A pixel is one byte, so strides are offsets in `flat`. Only a volume has a stride between planes.
        row, *planes = self.framed.strides[-2:0:-1]
        sideways = (-row, 0, row) if diagonal else (0,)
        offsets = np.array([row, *(plane + side for plane in planes for side in sideways)])
        return roots_of_runs(edges, offsets, diagonal)

    def _paint(self, edges: np.ndarray, chosen: np.ndarray, value: bool) -> None:
        runs = np.flatnonzero(chosen)
        backend_named("cpu").launch(paint_runs, (1, 1), edges=edges, runs=runs, value=value, flat=self.flat)

    def objects(self, diagonal: bool = True) -> np.ndarray:
        """For each run, the first run of its object. With `diagonal`, pixels connect at corners too."""
        return self._roots(self.edges, diagonal)

    def fill_holes(self) -> None:
        """Fill the background that is not connected to a frame."""
        background_edges = np.concatenate([[0], self.edges, [self.flat.size]])
        # The frames touch each other, so they are all connected to the first run of background.
        is_hole = self._roots(background_edges, diagonal=False) != 0
        self._paint(background_edges, is_hole, True)
        self.update_edges()

    def erase(self, chosen: np.ndarray) -> None:
        """Clear the pixels of the runs for which `chosen` is true. `edges` is not updated."""
        self._paint(self.edges, chosen, False)


def clean(
    masks: np.ndarray,
    valid: np.ndarray | None,
    fill_holes: bool,
    min_size: int,
    keep_largest: bool,
    diagonal: bool,
) -> np.ndarray:
    """See `Backend.clean`."""
    result, masks_per_chunk = np.empty(masks.shape, bool), max(1, CHUNK_PIXELS // masks[0].size)

    def clean_chunk(start: int) -> None:
        chunk = slice(start, start + masks_per_chunk)
        runs = RunLengthMasks(masks[chunk])
        if fill_holes:
            runs.fill_holes()
            if valid is not None:
                runs.masks &= valid[chunk]
                runs.update_edges()
        if (min_size > 1 or keep_largest) and len(runs.edges):
            roots, starts = runs.objects(diagonal), runs.edges[::2]
            sizes = np.bincount(roots, runs.edges[1::2] - starts)  # These are 0 except at the roots.
            keep = sizes >= max(min_size, 1)
            if keep_largest:
                kept = np.flatnonzero(keep)
                keep[kept] = _is_largest(sizes[kept], starts[kept] // runs.framed[0].size, len(runs.masks))
            runs.erase(~keep[roots])
        result[chunk] = runs.masks

    threads.for_each(clean_chunk, range(0, len(masks), masks_per_chunk))
    return result


def _is_largest(sizes: np.ndarray, images: np.ndarray, n_images: int) -> np.ndarray:
    """Whether each object is the largest in its image, whose number is in `images`. The first wins a tie."""
    ranks = sizes.astype(np.uint64) * len(sizes) + np.arange(len(sizes), dtype=np.uint64)[::-1]
    best = np.zeros(n_images, np.uint64)
    np.maximum.at(best, images, ranks)
    return ranks == best[images]
