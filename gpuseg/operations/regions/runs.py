"""The objects of masks or label images as *runs*: stretches of one object's pixels along a row.

The CPU's kernels are imported where they are used, so that importing this module does not load Numba.
"""

from typing import NamedTuple

import numpy as np

# The maximum of no values. As the end of a row in which an object has no pixel, it lies so far inwards that
# the convex hull passes over it.
_EMPTY_MAXIMUM = -(1 << 31)


class ObjectRuns(NamedTuple):
    """The objects of (n, [Z,] H, W) images, as runs in reading order."""

    padded: np.ndarray  # the images, each with a border of zeros
    starts: np.ndarray  # (runs,): where each run starts in the flattened `padded`
    lengths: np.ndarray  # (runs,)
    objects: np.ndarray  # (runs,): the index of each run's object
    first_runs: np.ndarray  # (objects,): the index of each object's first run
    labels: np.ndarray  # (objects,): each object's label in its own image

    def sum(self, values: np.ndarray) -> np.ndarray:
        """For each object, the sum of its runs' values."""
        return np.bincount(self.objects, values, len(self.labels)).astype(float, copy=False)

    def max(self, values: np.ndarray) -> np.ndarray:
        return max_by_group(values, self.objects, len(self.labels))


def max_by_group(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    maxima = np.full(n_groups, _EMPTY_MAXIMUM)
    np.maximum.at(maxima, groups, values)
    return maxima


def find_runs(images: np.ndarray) -> ObjectRuns:
    """In a bool mask each connected component is an object, and in a label image each value other than 0."""
    return runs_of_masks(images) if images.dtype == bool else _of_label_images(images)


def runs_of_masks(masks: np.ndarray, diagonal: bool = True) -> ObjectRuns:
    """With `diagonal`, pixels that touch at a corner are connected."""
    from ...backends.cpu.components import RunLengthMasks

    runs = RunLengthMasks(masks)
    roots, starts, stops = runs.objects(diagonal), runs.edges[::2], runs.edges[1::2]
    is_first = roots == np.arange(len(roots))  # The root of a run is the first run of its object.
    object_images = starts[is_first] // runs.framed[0].size
    labels = np.arange(len(object_images)) - object_images.searchsorted(object_images) + 1
    objects = (is_first.cumsum() - 1)[roots]
    return ObjectRuns(runs.framed, starts, stops - starts, objects, np.flatnonzero(is_first), labels)


def _of_label_images(images: np.ndarray) -> ObjectRuns:
    padded = np.zeros((len(images), *(side + 2 for side in images.shape[1:])), images.dtype)
    padded[(slice(None), *[slice(1, -1)] * (images.ndim - 1))] = images
    flat = padded.reshape(-1)
    changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    to_object = np.flatnonzero(flat[changes])
    starts, stops = changes[to_object], changes[to_object + 1]
    values, ranks = np.unique(flat[starts], return_inverse=True)
    image_and_rank = starts // padded[0].size * len(values) + ranks
    _, first_runs, objects = np.unique(image_and_rank, return_index=True, return_inverse=True)
    labels = flat[starts[first_runs]].astype(np.int64)
    return ObjectRuns(padded, starts, stops - starts, objects, first_runs, labels)
