"""Measure the objects of masks or label images, with the definitions of scikit-image's `regionprops`.

A *run* is a stretch of one object's pixels along a row. Every property is a sum, a minimum or a maximum over
an object's runs, so NumPy can compute it for all objects at once.

This always works on the CPU and not through a `Backend`: the table is wanted on the host, and its length is
known only once the objects are found. The CPU's kernels are imported where they are used, so that importing
this module does not load Numba.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

RegionTable: TypeAlias = dict[str, NDArray[Any]]  # a column for each property, with an entry for each object

RGB_COLUMNS = ("mean_red", "mean_green", "mean_blue")
# The maximum of no values. As the end of a row in which an object has no pixel, it lies so far inwards that
# the convex hull passes over it.
_EMPTY_MAXIMUM = -(1 << 31)

# What a border pixel adds to the perimeter, indexed by how many border pixels of the same object touch it at
# [sides, corners]. These are scikit-image's weights.
_PERIMETER_WEIGHTS = np.zeros((5, 5))
_PERIMETER_WEIGHTS[2:4, :3] = 1
_PERIMETER_WEIGHTS[0, 2] = _PERIMETER_WEIGHTS[1, 3] = 2**0.5
_PERIMETER_WEIGHTS[1, 1:3] = (1 + 2**0.5) / 2


class _ObjectRuns(NamedTuple):
    """The objects of (n, H, W) planes, as runs in reading order."""

    padded: np.ndarray  # (n, H + 2, W + 2): the planes, with a border of zeros
    starts: np.ndarray  # (runs,): where each run starts in the flattened `padded`
    lengths: np.ndarray  # (runs,)
    run_objects: np.ndarray  # (runs,): the index of each run's object
    first_runs: np.ndarray  # (objects,): the index of each object's first run
    labels: np.ndarray  # (objects,): each object's label in its own plane


def _runs_of_masks(masks: np.ndarray) -> _ObjectRuns:
    """Each connected component is an object."""
    from ..backends.cpu.components import RunLengthMasks

    runs = RunLengthMasks(masks)
    roots, starts, stops = runs.objects(), runs.edges[::2], runs.edges[1::2]
    is_first = roots == np.arange(len(roots))  # The root of a run is the first run of its object.
    object_planes = starts[is_first] // runs.framed[0].size
    labels = np.arange(len(object_planes)) - object_planes.searchsorted(object_planes) + 1
    run_objects = (is_first.cumsum() - 1)[roots]
    return _ObjectRuns(runs.framed, starts, stops - starts, run_objects, np.flatnonzero(is_first), labels)


def _runs_of_label_images(planes: np.ndarray) -> _ObjectRuns:
    """Each value in a plane, other than 0, is an object."""
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)))
    flat = padded.reshape(-1)
    changes = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    to_object = np.flatnonzero(flat[changes])
    starts, stops = changes[to_object], changes[to_object + 1]
    values, ranks = np.unique(flat[starts], return_inverse=True)
    plane_and_rank = starts // padded[0].size * len(values) + ranks
    _, first_runs, run_objects = np.unique(plane_and_rank, return_index=True, return_inverse=True)
    labels = flat[starts[first_runs]].astype(np.int64)
    return _ObjectRuns(padded, starts, stops - starts, run_objects, first_runs, labels)


def measure_regions(planes: np.ndarray, pixels: np.ndarray | None, first_image: int) -> RegionTable:
    """The table of `gpuseg.regions` for (n, H, W) bool masks or integer label images.

    `pixels`, if given, is (n, H, W, C). `first_image` is the first plane's entry in the column "image".
    """
    from ..backends.cpu.convex_hull import hull_areas

    find_runs = _runs_of_masks if planes.dtype == bool else _runs_of_label_images
    padded, starts, lengths, run_objects, first_runs, labels = find_runs(planes)
    n_objects = len(labels)

    def sum_by_object(values: np.ndarray, objects: np.ndarray = run_objects) -> np.ndarray:
        return np.bincount(objects, values, n_objects).astype(float, copy=False)

    def max_by_object(values: np.ndarray) -> np.ndarray:
        return _max_by_group(values, run_objects, n_objects)

    # The bounding boxes. From here on, a run's row and its first and last columns are relative to its box.
    image, y, first_x = np.unravel_index(starts, padded.shape)
    image, top, left = image[first_runs], y[first_runs], -max_by_object(-first_x)
    y, first_x = y - top[run_objects], first_x - left[run_objects]
    last_x, area, height = first_x + lengths - 1, sum_by_object(lengths), max_by_object(y) + 1

    # The centroids and second central moments. The columns of a run have the variance (length^2 - 1) / 12.
    middle_x = (first_x + last_x) / 2
    centroid_y, centroid_x = sum_by_object(lengths * y) / area, sum_by_object(lengths * middle_x) / area
    dy, dx = y - centroid_y[run_objects], middle_x - centroid_x[run_objects]
    yy, xy, xx = (sum_by_object(lengths * v) for v in (dy * dy, dx * dy, dx * dx + (lengths**2 - 1) / 12))
    eigenvalue_gap = np.hypot(xx - yy, 2 * xy)

    # The convex hulls, from the two ends of each row of each box. The boxes' rows are numbered in turn.
    rows, n_rows = (height.cumsum() - height)[run_objects] + y, int(height.sum())
    hull_area = hull_areas(
        -_max_by_group(-first_x, rows, n_rows), _max_by_group(last_x, rows, n_rows), height
    )

    border, weights = _border_pixels(padded.reshape(-1), padded.shape[-1])
    perimeter = sum_by_object(weights, run_objects[starts.searchsorted(border, "right") - 1])
    table = {
        "image": image + first_image,
        "label": labels,
        "area": area.astype(np.int64),
        "centroid_x": centroid_x + left - 1,  # The 1 is the padding.
        "centroid_y": centroid_y + top - 1,
        "box_x": left - 1,
        "box_y": top - 1,
        "box_width": max_by_object(last_x) + 1,
        "box_height": height,
        "eccentricity": np.sqrt(2 * eigenvalue_gap / np.where(area > 1, xx + yy + eigenvalue_gap, 1)),
        "perimeter": perimeter,
        "circularity": 4 * np.pi * area / np.where(perimeter > 0, perimeter, np.nan) ** 2,
        "solidity": area / hull_area,
    }
    if pixels is not None:
        # A boolean index gives the objects' pixels in reading order, which is one run after another.
        foreground, run_offsets = planes.astype(bool, copy=False), lengths.cumsum() - lengths
        channels = range(pixels.shape[-1])
        means = [
            sum_by_object(np.add.reduceat(pixels[..., c][foreground], run_offsets, dtype=float)) / area
            for c in channels
        ]
        table["mean_intensity"] = np.mean(means, 0)
        if len(means) > 1:
            names = RGB_COLUMNS if len(means) == 3 else [f"mean_{c}" for c in channels]
            table |= zip(names, means, strict=True)
    return table


def _max_by_group(values: np.ndarray, groups: np.ndarray, n_groups: int) -> np.ndarray:
    maxima = np.full(n_groups, _EMPTY_MAXIMUM)
    np.maximum.at(maxima, groups, values)
    return maxima


def _border_pixels(flat: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the object pixels that have another value at a side, and their perimeter weights.

    `flat` holds padded planes, whose rows are `width` long.
    """
    middle = flat[width:-width]
    interior = (middle == flat[: -2 * width]) & (middle == flat[2 * width :])
    interior &= (middle == flat[width - 1 : -width - 1]) & (middle == flat[width + 1 : 1 - width])
    border = flat.copy()
    border[width:-width] *= ~interior
    positions = np.flatnonzero(border)
    values = border[positions]
    sides, corners = (
        sum((border[positions + offset] == values).view(np.uint8) for offset in offsets)
        for offsets in ((1, -1, width, -width), (width - 1, width + 1, 1 - width, -1 - width))
    )
    return positions, _PERIMETER_WEIGHTS[sides, corners]
