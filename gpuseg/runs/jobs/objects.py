"""The objects of a picture: `--split`, and the rows of regions.csv."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import files
from ...files.georeference import transform_of
from ...operations.regions import concatenate, measure_masks
from ...operations.regions.border import Gaps, find_gaps, joined
from ...operations.regions.properties import RegionTable, channel_names
from ...operations.regions.slabs import VolumeMeasurer
from ...operations.sampling_grid import grid_of
from ...picture import Picture


@dataclass(frozen=True, kw_only=True)
class ObjectFinder:
    """Its fields are the command's options of the same names."""

    volume: bool
    min_size: int | None
    drop_border: bool

    def split(self, picture: Picture, mask: np.ndarray, gaps: Gaps, device: str) -> tuple[np.ndarray, int]:
        """The numbers of the split objects, in the mask's shape, and how many were left out as too small."""
        from ...operations.splitting import split_masks

        grid = grid_of(mask.shape, picture, self.volume)
        options: dict[str, Any] = {"min_size": self.min_size, "drop_border": self.drop_border}
        [labels], n_debris = split_masks([mask], [grid], [gaps], **options, device=device)
        return labels, n_debris

    def table(self, picture: Picture, objects: np.ndarray, gaps: Gaps) -> RegionTable:
        """Of a bool mask, or of labels."""
        return self.as_rows(measure_masks([objects], [picture], self.volume, gaps=gaps), picture)

    def as_rows(self, table: RegionTable, picture: Picture) -> RegionTable:
        """A table of `regions` as regions.csv has it, in which the file's own axes say where an object is."""
        if self.drop_border:
            inside = ~table["on_border"]
            table = {name: column[inside] for name, column in table.items()}
        if transform := transform_of(picture):
            table = {name: column for name, column in table.items() if not re.fullmatch("centroid_._m", name)}
            table["map_x"], table["map_y"] = transform.to_map(
                table["centroid_x"] + 0.5, table["centroid_y"] + 0.5
            )
        image = table.pop("image")
        times, depth, *_ = picture.volumes_shape
        if "volume" in table:
            return table | {"time": image}
        if picture.depth and times > 1:
            table |= {"time": image // depth} | ({"z": image % depth} if depth > 1 else {})
        return table | {"plane": image}


class SlabMeasurer:
    """Measures the objects of a stack that is read on demand, whose mask comes a few planes at a time."""

    def __init__(self, finder: ObjectFinder, stack: Picture) -> None:
        self._finder, self._stack, self._planes_done = finder, stack, 0
        self._grid = grid_of(stack.shape, stack, finder.volume)
        self._volume: VolumeMeasurer | None = None
        self._tables: list[RegionTable] = []
        self._gaps: list[Gaps] = []

    def add(self, mask: np.ndarray, counted: np.ndarray | None) -> None:
        """The next planes, which lie in one volume, and which of their pixels count."""
        first, self._planes_done = self._planes_done, self._planes_done + len(mask)
        planes = files.planes(self._stack, slice(first, self._planes_done))
        if self._grid.ndim == 2:
            gaps = find_gaps(counted, first)
            self._gaps += [gaps] * self._finder.drop_border
            table = measure_masks([mask], [planes], False, gaps=gaps.from_plane(first))
            self._tables.append(table | {"image": table["image"] + first})
            return
        pixels = planes.pixels.reshape(*mask.shape, -1)
        self._volume = self._volume or VolumeMeasurer(self._grid, channel_names(planes, pixels.shape[-1]))
        self._volume.add(mask, pixels, counted)
        if not self._planes_done % self._grid.shape[1]:
            table, self._volume = self._volume.table(), None
            self._tables.append(table | {"image": table["image"] + len(self._tables)})

    def gaps(self) -> Gaps:
        """Those at which flat objects were dropped, which the annotations must drop too."""
        return joined(self._gaps)

    def table(self) -> RegionTable:
        return self._finder.as_rows(concatenate(self._tables), self._stack)
