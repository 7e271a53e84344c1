"""`regions` for one volume that comes in slabs, with the same result. `seams` defines the terms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..sampling_grid import Grid
from ..seams import Seams, runs_at_seams
from .border import NO_GAPS, find_gaps, joined
from .properties import EXTENTS, RegionTable, derived_columns, measure_extents, measure_means, objects_at_gaps
from .runs import ObjectRuns, max_by_group, runs_of_masks


class _LastPlane(NamedTuple):
    """The runs of a slab's last plane, which may touch a gap in the next slab."""

    slab_start: int
    framed: tuple[int, ...]
    starts: np.ndarray
    lengths: np.ndarray
    pieces: np.ndarray


class VolumeMeasurer:
    """Measures the pieces of each slab, and then adds up those of each object."""

    def __init__(self, grid: Grid, channel_names: Sequence[str]) -> None:
        self._grid, self._names = grid, channel_names
        self._seams, self._depth = Seams(), 0
        self._pieces: list[RegionTable] = []
        self._at_gap: list[np.ndarray] = []  # for the pieces of each slab
        self._last_gaps = NO_GAPS  # those of the slab before
        self._last_plane: _LastPlane | None = None

    def add(self, mask: np.ndarray, pixels: np.ndarray, counted: np.ndarray | None = None) -> None:
        """The next (Z, H, W) planes of the mask, their (Z, H, W, C) pixels, and which of those count."""
        runs = runs_of_masks(mask[None])
        self._seams.add(mask, runs)
        table = measure_extents(runs) | measure_means(runs, mask[None], pixels[None], self._names)
        self._pieces.append(table | {name: table[name] + self._depth for name in ("centroid_z", "box_z")})
        self._mark_at_gaps(runs, counted)
        self._depth += len(mask)

    def _mark_at_gaps(self, runs: ObjectRuns, counted: np.ndarray | None) -> None:
        gaps = find_gaps(counted, self._depth)
        if gaps and (last := self._last_plane):
            touches = gaps.from_plane(last.slab_start).touched(last.starts, last.lengths, last.framed)
            self._at_gap[-1][last.pieces[touches]] = True
        self._at_gap.append(objects_at_gaps(runs, joined([self._last_gaps, gaps]).from_plane(self._depth)))
        _, own = runs_at_seams(runs)
        self._last_gaps = gaps
        self._last_plane = _LastPlane(
            self._depth, runs.padded.shape[1:], runs.starts[own], runs.lengths[own], runs.objects[own]
        )

    def table(self) -> RegionTable:
        firsts, objects = np.unique(self._seams.roots(), return_inverse=True)
        pieces = {name: np.concatenate([each[name] for each in self._pieces]) for name in self._pieces[0]}
        volumes = np.bincount(objects, pieces["volume"], len(firsts))
        table = {name: values[firsts] for name, values in pieces.items()}
        table |= {"label": np.arange(len(firsts)) + 1, "volume": volumes.astype(np.int64)}
        for name, values in pieces.items():
            if name.startswith(("centroid_", "mean_")):
                table[name] = np.bincount(objects, values * pieces["volume"], len(firsts)) / volumes
        for axis, extent in EXTENTS.items():
            starts, stops = pieces[f"box_{axis}"], pieces[f"box_{axis}"] + pieces[f"box_{extent}"]
            table[f"box_{axis}"] = -max_by_group(-starts, objects, len(firsts))
            table[f"box_{extent}"] = max_by_group(stops, objects, len(firsts)) - table[f"box_{axis}"]
        at_gap = np.bincount(objects, np.concatenate(self._at_gap), len(firsts)) > 0
        return table | derived_columns(table, self._grid, at_gap)
