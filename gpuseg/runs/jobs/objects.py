"""The objects of a picture: `--split`, and the rows of regions.csv."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...operations.regions import regions
from ...operations.regions.properties import RegionTable
from ...operations.sampling_grid import grid_of
from ...picture import Picture


@dataclass(frozen=True, kw_only=True)
class ObjectFinder:
    """Its fields are the command's options of the same names."""

    split: bool
    volume: bool
    min_size: int | None
    drop_border: bool

    def labels(self, picture: Picture, mask: np.ndarray, device: str) -> np.ndarray | None:
        """The numbers of the split objects, in the mask's shape."""
        if not self.split:
            return None
        from ...operations.splitting import split_masks

        grid = grid_of(mask.shape, picture, self.volume)
        options: dict[str, Any] = {"min_size": self.min_size, "drop_border": self.drop_border}
        return split_masks([mask], [grid], **options, device=device)[0]

    def table(self, picture: Picture, objects: np.ndarray) -> RegionTable:
        """Of a bool mask, or of labels."""
        return self.as_rows(regions(objects, picture, volume=self.volume), picture)

    def as_rows(self, table: RegionTable, picture: Picture) -> RegionTable:
        """A table of `regions` as regions.csv has it, in which the file's own axes say where an object is."""
        if self.drop_border:
            inside = ~table["on_border"]
            table = {name: column[inside] for name, column in table.items()}
        image = table.pop("image")
        times, depth, *_ = picture.volumes_shape
        if "volume" in table:
            return table | {"time": image}
        if picture.depth and times > 1:
            table |= {"time": image // depth} | ({"z": image % depth} if depth > 1 else {})
        return table | {"plane": image}
