"""`--zones`: the cover and the area of each zone, for zones.csv."""

import math
import os
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ... import files
from ...files.georeference import transform_of
from ...files.reading import read_labels
from ...files.zarr_folders import is_zarr
from ...operations.sampling_grid import grid_of
from ...picture import Picture
from ..errors import RunError, cause_of
from ..outputs import checksums
from ..outputs.journal import Row
from .coverage import MAX_LABELS, Window, cached_polygons, open_areas
from .vector_files import files_of, is_vector_file


@dataclass(frozen=True)
class Zones:
    """The file that `--zones` names, as it was when the run began."""

    path: str  # absolute
    field: str | None
    checksum: str
    max_pixels: int = files.MAX_PIXELS

    @classmethod
    def checked(cls, path: str, field: str | None, max_pixels: int) -> Self:
        """Raises `RunError` if the file cannot be used, so that no input fails for it."""
        try:
            if os.path.isdir(path) and not is_zarr(path):
                raise ValueError("it is a folder; give one file of polygons, or one label image")
            zones = cls(
                os.path.abspath(path), field, "".join(map(checksums.of_file, files_of(path))), max_pixels
            )
            if is_vector_file(path):
                cached_polygons(zones.path, field, zones.checksum)
            elif field:
                raise ValueError("a label image has no fields, so it does not go with --zone-field")
            else:
                read_labels(path, max_pixels)
        except (OSError, ValueError) as error:
            raise RunError(f"cannot read the zones {path}: {cause_of(error)}") from error
        return zones

    def to_json(self) -> dict[str, Any]:
        return {"path": self.path, "field": self.field, "checksum": self.checksum}

    def counter(self, picture: Picture, volume: bool) -> "ZoneCounter":
        return ZoneCounter(self, picture, volume)

    def naming(self) -> str:
        """For the summary: where the zones' names come from."""
        if not is_vector_file(self.path):
            return "named by their values"
        field = cached_polygons(self.path, self.field, self.checksum).field
        return (f"named by the field {field}" if field else "numbered") + "; --zone-field changes that"


class ZoneCounter:
    """Counts the valid and the foreground pixels of each zone, as the mask's rows or planes come in order."""

    def __init__(self, zones: Zones, picture: Picture, volume: bool) -> None:
        try:
            self._areas = open_areas(zones.path, picture, zones.max_pixels, zones.checksum, zones.field)
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot use the zones: {cause_of(error)}") from error
        self._picture, self._grid = picture, grid_of(picture.shape, picture, volume)
        self._rows_done = 0
        # For each plane or volume, and each zone's key: its valid pixels and its foreground.
        self._totals: list[dict[int, np.ndarray]] = [
            defaultdict(lambda: np.zeros(2, np.int64)) for _ in range(self._grid.shape[0])
        ]

    def add(self, mask: np.ndarray, valid: np.ndarray | None) -> None:
        """(rows, W) or (planes, H, W). A pixel of the mask counts as valid, as it does in results.csv."""
        if mask.ndim > 2:
            for i, plane in enumerate(mask):
                self.add(plane, None if valid is None else valid[i])
            return
        plane_number, top = divmod(self._rows_done, self._picture.shape[-2])
        totals = self._totals[self._rows_done // math.prod(self._grid.shape[1:-1])]
        self._rows_done += len(mask)
        window = Window(plane_number, plane_number + 1, top, top + len(mask))
        keys, pixels = self._areas.count(window, [None if valid is None else valid | mask, mask])
        keys, numbers = np.unique(keys, return_inverse=True)
        sums = np.stack([np.bincount(numbers, each, len(keys)) for each in pixels], 1).astype(np.int64)
        for key, counts in zip(keys.tolist(), sums, strict=True):
            totals[key] += counts
        if len(totals) > MAX_LABELS:
            raise ValueError(f"the zones' image has over {MAX_LABELS:,} values, so it is not a label image")

    def rows(self) -> list[Row]:
        """A row for each zone, in each plane or volume. One that has no valid pixel has no share."""
        grid, rows = self._grid, []
        pixel_size: Any = grid.spacing_in_unit and math.prod(grid.spacing_in_unit)
        size_column = grid.size_column
        if not pixel_size and (transform := transform_of(self._picture)):
            pixel_size, size_column = transform.pixel_area, "area_in_map_units"
        for image, totals in enumerate(self._totals):
            place = {"plane" if grid.ndim == 2 else "time": image} if len(self._totals) > 1 else {}
            for key, name in self._areas.names(list(totals)).items():
                n_valid, n_foreground = totals[key].tolist()
                row = {"zone": name, "valid_pixels": n_valid, "foreground_pixels": n_foreground, **place}
                row["foreground_share"] = n_foreground / n_valid if n_valid else None
                if pixel_size:
                    row |= {
                        size_column: n_valid * pixel_size,
                        f"foreground_{size_column}": n_foreground * pixel_size,
                    }
                rows.append(row)
        return rows
