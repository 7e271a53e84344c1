"""The last part of a job: each writer makes one kind of output from a picture's result.

To add a value to `--save`, write its class here, and list it in `EXTRA_WRITERS` and `choices.EXTRAS`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from ... import files
from ...core.display import parted
from ...core.result import Segmentation
from ...files.banded import write_bands
from ...files.georeference import is_map
from ...picture import Picture
from ..outputs.journal import Row
from ..outputs.packing import pack_table
from .figures import to_host, with_host_mask

if TYPE_CHECKING:
    from ...operations.regions.border import Gaps


class HasMask(Protocol):
    @property
    def mask(self) -> Any: ...


Result = TypeVar("Result", bound=HasMask)  # what a pipeline makes of one picture


@dataclass(slots=True)
class Processed(Generic[Result]):
    """A picture in memory with its result. If a GPU decoded it, the arrays of both may be on that GPU."""

    picture: Picture
    result: Result
    mask: np.ndarray  # the result's, on the host
    inherited: bool = False  # whether the mask is one that the folder held, and not the method's own
    objects: np.ndarray | None = None  # the numbers of the objects, if they were split
    counted: np.ndarray | None = None  # the `counted_pixels` of a map or of a picture with zones
    gaps: "Gaps | None" = None  # where objects are cut off, if they are measured
    zones: list[Row] | None = None  # the rows of zones.csv, if it is wanted
    debris: int = 0  # how many objects the split left out as too small
    regions: dict[str, np.ndarray] | None = None  # the columns of regions.csv, if it is wanted

    @property
    def shown(self) -> np.ndarray:
        """What the report draws."""
        return self.mask if self.objects is None else self.objects


class ImageWriter(ABC, Generic[Result]):
    """Writes one file for each input, in its own subfolder of the output folder."""

    folder: ClassVar[str]
    column: ClassVar[str] = ""  # the column of results.csv, if any, that holds the file's path

    def suffix(self, processed: Processed[Result]) -> str:
        """Either ".png" or ".tif"."""
        return ".tif" if processed.picture.is_stack else ".png"

    @abstractmethod
    def write(self, path: str, processed: Processed[Result]) -> None: ...


class TableWriter(ABC, Generic[Result]):
    """Gives any number of rows for each input. The run collects them in one CSV file."""

    file_name: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]  # those after `input`

    @abstractmethod
    def rows(self, processed: Processed[Result]) -> list[Row]: ...


class ValueWriter(ImageWriter[Result]):
    """Writes a number for each pixel. For a map, that is a GeoTIFF."""

    def suffix(self, processed: Processed[Result]) -> str:
        return ".tif" if is_map(processed.picture) else super().suffix(processed)

    def write_map(self, path: str, processed: Processed[Result], values: np.ndarray, k: int | None) -> None:
        with write_bands(path, values.shape, k, like=processed.picture) as file:
            file.write(values, processed.counted)


class MaskWriter(ValueWriter[Any]):
    folder, column = "masks", "mask"

    def write(self, path: str, processed: Processed[Any]) -> None:
        if is_map(processed.picture):
            return self.write_map(path, processed, processed.mask, None)
        files.write_mask(path, processed.mask, like=processed.picture)


class LabelWriter(ValueWriter[Segmentation]):
    folder = "labels"

    def write(self, path: str, processed: Processed[Segmentation]) -> None:
        labels, k = to_host(processed.result.labels), int(np.max(to_host(processed.result.k)))
        if is_map(processed.picture):
            return self.write_map(path, processed, labels, k)
        files.write_labels(path, labels, k, like=processed.picture)


class BilevelWriter(ImageWriter[Any]):
    folder = "bilevel"

    def suffix(self, processed: Processed[Any]) -> str:
        return ".tif"

    def write(self, path: str, processed: Processed[Any]) -> None:
        files.write_bilevel(path, processed.mask, like=processed.picture)


class OverlayWriter(ImageWriter[Segmentation]):
    folder = "overlays"

    def write(self, path: str, processed: Processed[Segmentation]) -> None:
        result = processed.result
        if processed.objects is not None:
            result = with_host_mask(result, parted(processed.objects))
        files.write_picture(path, result.overlay(), channel_axis=-1)


class CutoutWriter(ImageWriter[Segmentation]):
    folder = "cutouts"

    def write(self, path: str, processed: Processed[Segmentation]) -> None:
        files.write_picture(path, processed.result.cutout(), channel_axis=-1)


class QuantizedWriter(ImageWriter[Segmentation]):
    folder = "quantized"

    def suffix(self, processed: Processed[Segmentation]) -> str:
        pixels = processed.picture.pixels
        fits_png = pixels.dtype in (bool, np.uint8, np.uint16) and pixels.shape[2:] in ((), (3,))
        return super().suffix(processed) if fits_png else ".tif"

    def write(self, path: str, processed: Processed[Segmentation]) -> None:
        pixels = to_host(processed.result.quantized())
        files.write_picture(path, pixels, channel_axis=-1 if pixels.ndim > processed.mask.ndim else None)


class QuantizedIndexWriter(QuantizedWriter):
    """An index is float, whatever the type of its picture."""

    def suffix(self, processed: Processed[Segmentation]) -> str:
        return ".tif"


class MembershipWriter(ImageWriter[Segmentation]):
    folder = "memberships"

    def suffix(self, processed: Processed[Segmentation]) -> str:
        return ".tif"

    def write(self, path: str, processed: Processed[Segmentation]) -> None:
        files.write_picture(path, to_host(processed.result.memberships()))


class ObjectWriter(ValueWriter[Segmentation]):
    folder = "objects"

    def suffix(self, processed: Processed[Segmentation]) -> str:
        assert processed.objects is not None
        return super().suffix(processed) if processed.objects.max() < 1 << 16 else ".tif"

    def write(self, path: str, processed: Processed[Segmentation]) -> None:
        assert processed.objects is not None
        files.write_objects(path, processed.objects, like=processed.picture)


class RegionWriter(TableWriter[Segmentation]):
    file_name = "regions.csv"
    # Every flat object has these. The table has the columns of all its objects, or these if there are none.
    columns = (
        *("plane", "label", "area", "centroid_x", "centroid_y", "box_x", "box_y", "box_width", "box_height"),
        *("mean_intensity", "mean_red", "mean_green", "mean_blue"),
        *("eccentricity", "perimeter", "circularity", "solidity"),
    )

    def rows(self, processed: Processed[Segmentation]) -> list[Row]:
        assert processed.regions is not None
        return self.packed(processed.regions)

    def packed(self, table: dict[str, np.ndarray]) -> list[Row]:
        first: tuple[str, ...] = self.columns if "area" in table else ("time", "label")
        if any(name.startswith("mean_") and name not in self.columns for name in table):
            first = tuple(name for name in first if name in table)  # Named channels take the colours' place.
        return pack_table(table, tuple(dict.fromkeys((*first, *table))))


class ZoneWriter(TableWriter[Segmentation]):
    file_name = "zones.csv"
    columns = ("zone", "valid_pixels", "foreground_share", "foreground_pixels")

    def rows(self, processed: Processed[Segmentation]) -> list[Row]:
        assert processed.zones is not None
        return processed.zones


# The writer of each value of `--save`.
EXTRA_WRITERS: dict[str, ImageWriter[Segmentation] | TableWriter[Segmentation]] = {
    "bilevel": BilevelWriter(),
    "overlays": OverlayWriter(),
    "quantized": QuantizedWriter(),
    "cutouts": CutoutWriter(),
    "regions": RegionWriter(),
    "objects": ObjectWriter(),
    "memberships": MembershipWriter(),
}
