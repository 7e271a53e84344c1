"""`regions` for one volume that comes in slabs, with the same result. `seams` defines the terms."""

from collections.abc import Sequence

import numpy as np

from ..sampling_grid import Grid
from ..seams import Seams
from .properties import EXTENTS, RegionTable, derived_columns, measure_extents, measure_means
from .runs import max_by_group, runs_of_masks


class VolumeMeasurer:
    """Measures the pieces of each slab, and then adds up those of each object."""

    def __init__(self, grid: Grid, channel_names: Sequence[str]) -> None:
        self._grid, self._names = grid, channel_names
        self._seams, self._depth = Seams(), 0
        self._pieces: list[RegionTable] = []

    def add(self, mask: np.ndarray, pixels: np.ndarray) -> None:
        """The next (Z, H, W) planes of the mask, and their (Z, H, W, C) pixels."""
        runs = runs_of_masks(mask[None])
        self._seams.add(mask, runs)
        table = measure_extents(runs) | measure_means(runs, mask[None], pixels[None], self._names)
        self._pieces.append(table | {name: table[name] + self._depth for name in ("centroid_z", "box_z")})
        self._depth += len(mask)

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
        return table | derived_columns(table, self._grid)
