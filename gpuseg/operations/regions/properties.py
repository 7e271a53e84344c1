"""Measure the objects of masks or label images, with the definitions of scikit-image's `regionprops`.

Every property is a sum, a minimum or a maximum over an object's runs, so NumPy can compute it for all objects
at once. This always works on the CPU and not through a `Backend`: the table is wanted on the host, and its
length is known only once the objects are found.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...channels import RGB
from ...picture import Picture
from ..sampling_grid import Grid
from . import outlines
from .border import Gaps
from .runs import ObjectRuns, find_runs

RegionTable: TypeAlias = dict[str, NDArray[Any]]  # a column for each property, with an entry for each object

EXTENTS = {"x": "width", "y": "height", "z": "depth"}


def channel_names(picture: Picture | None, channels: int) -> Sequence[str]:
    """What follows "mean_" in the column of each channel. A grey image whose file names none has none."""
    if picture is not None and picture.channel_names:
        # "mean_intensity" is the mean over all the channels.
        return [f"{name}_{i + 1}" if name == "intensity" else name for i, name in enumerate(picture.names)]
    return () if channels == 1 else RGB if channels == 3 else [str(c) for c in range(channels)]


def measure_regions(
    images: np.ndarray, pixels: np.ndarray | None, names: Sequence[str], grid: Grid, gaps: Gaps
) -> RegionTable:
    """The table of `gpuseg.regions` for (n, [Z,] H, W) bool masks or integer label images.

    `pixels`, if given, has a further axis of channels, whose `channel_names` are `names`.
    """
    runs = find_runs(images)
    table = measure_extents(runs)
    if images.ndim == 3:
        table |= _measure_outlines(runs, table, grid)
    derived = derived_columns(table, grid, objects_at_gaps(runs, gaps))
    return table | measure_means(runs, images, pixels, names) | derived


def measure_extents(runs: ObjectRuns) -> RegionTable:
    """Each object's image, label, size, centroid and box."""
    image, *firsts = np.unravel_index(runs.starts, runs.padded.shape)
    size = runs.sum(runs.lengths)
    centroids, corners, extents = {}, {}, {}
    for axis, first in zip(EXTENTS, firsts[::-1], strict=False):
        last = first + runs.lengths - 1 if axis == "x" else first
        corner = -runs.max(-first)
        # Sums that are relative to the box stay precise in a large image. The 1 is the padding.
        from_corner = runs.sum(runs.lengths * ((first + last) / 2 - corner[runs.objects])) / size
        centroids[f"centroid_{axis}"], corners[f"box_{axis}"] = from_corner + corner - 1, corner - 1
        extents[f"box_{EXTENTS[axis]}"] = runs.max(last) - corner + 1
    return {
        "image": image[runs.first_runs],
        "label": runs.labels,
        "area" if len(firsts) == 2 else "volume": size.astype(np.int64),
        **centroids,
        **corners,
        **extents,
    }


def measure_means(
    runs: ObjectRuns, images: np.ndarray, pixels: np.ndarray | None, names: Sequence[str]
) -> RegionTable:
    if pixels is None:
        return {}
    # A boolean index gives the objects' pixels in reading order, which is one run after another.
    foreground, offsets = images.astype(bool, copy=False), runs.lengths.cumsum() - runs.lengths
    size = runs.sum(runs.lengths)
    means = [
        runs.sum(np.add.reduceat(pixels[..., c][foreground], offsets, dtype=float)) / size
        for c in range(pixels.shape[-1])
    ]
    return {"mean_intensity": np.mean(means, 0)} | {
        f"mean_{n}": m for n, m in zip(names, means, strict=False)
    }


def _measure_outlines(runs: ObjectRuns, table: RegionTable, grid: Grid) -> RegionTable:
    height, width = grid.spacing_in_unit or (1, 1)
    _, y, x = (position - 1 for position in np.unravel_index(runs.starts, runs.padded.shape))
    dy = y - table["centroid_y"][runs.objects]
    dx = x + (runs.lengths - 1) / 2 - table["centroid_x"][runs.objects]
    top, left, area = table["box_y"][runs.objects], table["box_x"][runs.objects], table["area"]
    in_pixels, in_widths = outlines.perimeters(runs, height / width)
    return {
        "eccentricity": outlines.eccentricity(runs, dy, dx, height / width),
        "perimeter": in_pixels,
        "circularity": 4 * np.pi * area * (height / width) / np.where(in_widths > 0, in_widths, np.nan) ** 2,
        "solidity": area / outlines.hull_areas(runs, y - top, x - left, table["box_height"]),
    } | ({f"perimeter_{grid.unit}": in_widths * width} if grid.spacing else {})


def objects_at_gaps(runs: ObjectRuns, gaps: Gaps) -> np.ndarray:
    """Whether each object touches a gap."""
    at_gap = np.zeros(len(runs.labels), bool)
    if gaps:
        at_gap[runs.objects[gaps.touched(runs.starts, runs.lengths, runs.padded.shape[1:])]] = True
    return at_gap


def derived_columns(table: RegionTable, grid: Grid, at_gap: np.ndarray) -> RegionTable:
    """What follows from `measure_extents`: the diameter, the mark of the border, and figures in units."""
    name = "area" if grid.ndim == 2 else "volume"
    ball = np.pi / 4 if grid.ndim == 2 else np.pi / 6  # the size of one whose diameter is 1
    on_border = at_gap.copy()
    for (axis, extent), side in zip(EXTENTS.items(), grid.shape[:0:-1], strict=False):
        on_border |= (table[f"box_{axis}"] == 0) | (table[f"box_{axis}"] + table[f"box_{extent}"] == side)
    columns = {"equivalent_diameter": (table[name] / ball) ** (1 / grid.ndim), "on_border": on_border}
    if spacing := grid.spacing_in_unit:
        size = columns[grid.size_column] = table[name] * math.prod(spacing)
        columns[f"equivalent_diameter_{grid.unit}"] = (size / ball) ** (1 / grid.ndim)
        for axis, step in zip(EXTENTS, spacing[::-1], strict=False):
            columns[f"centroid_{axis}_{grid.unit}"] = table[f"centroid_{axis}"] * step
    return columns
