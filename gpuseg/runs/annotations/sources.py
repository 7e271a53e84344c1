"""The objects that annotations describe: those of the masks and `objects/` that the output folder holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ... import files
from ...files.demand import BLOCK
from ...operations.regions.border import Gaps
from ...operations.regions.contours import Objects, objects_by_plane, objects_of_bands
from ...operations.sampling_grid import grid_of
from ...picture import Picture
from ..executors.protocol import raise_if_cancelled
from ..jobs.segment import SegmentPipeline
from ..jobs.writers import Processed

Planes = Iterator[Iterator[Objects]]  # for each plane, its objects in groups


@dataclass(frozen=True)
class ObjectSource:
    """The objects of one input. `names` has its outputs by folder, and those in `kept` may be retouched."""

    pipeline: SegmentPipeline
    out: Path
    names: dict[str, str]
    kept: tuple[str, ...]
    max_pixels: int

    def in_memory(self, processed: Processed, gaps: Gaps, device: str) -> Planes:
        picture, mask = processed.picture, processed.mask
        if self.names["masks"] in self.kept:
            mask = _retouched(self._read_mask(picture, lazy=False))
        images = mask
        if processed.objects is not None:
            images = processed.objects
            if (name := self.names["objects"]) in self.kept:
                images = files.read_indices(self.out / name, max_pixels=self.max_pixels)
                _check_fit(name, images.shape, picture)
            # Retouched objects are taken as they are. Others follow the mask.
            is_retouched = mask is not processed.mask and not np.array_equal(mask, processed.mask)
            if is_retouched and np.array_equal(images, processed.objects):
                images, _ = self.pipeline.object_finder.split(picture, mask, gaps, device)
        grid = grid_of(images.shape, picture, self.pipeline.volume)
        for i, image in enumerate(images.reshape(grid.shape)):
            yield from objects_by_plane(image, self.pipeline.drop_border, gaps.from_plane(i * grid.depth))

    def on_demand(self, picture: Picture, gaps: Gaps) -> Planes:
        """The mask of a picture that is read on demand is read back from its file in the same way."""
        as_mask = _retouched if self.names["masks"] in self.kept else _as_written
        for part in files.parts(self._read_mask(picture, lazy=True)):
            if part.is_stack:
                for mask in as_mask(part):
                    yield from objects_by_plane(mask, self.pipeline.drop_border, gaps)
                    gaps = gaps.from_plane(1)
            else:
                yield objects_of_bands(
                    map(as_mask, _bands(part)), part.shape, self.pipeline.drop_border, gaps
                )
                gaps = gaps.from_plane(1)

    def _read_mask(self, picture: Picture, *, lazy: bool) -> Picture:
        name = self.names["masks"]
        mask = files.read(self.out / name, max_pixels=self.max_pixels, lazy=lazy)
        _check_fit(name, mask.shape, picture)
        return mask


def _check_fit(name: str, shape: tuple[int, ...], picture: Picture) -> None:
    if shape != picture.shape and (1, *shape) != picture.shape:
        raise ValueError(f"{name} does not fit its input; delete it to have it made again")


def _bands(plane: Picture) -> Iterator[Picture]:
    step = max(1, BLOCK // plane.shape[1])
    for top in range(0, plane.shape[0], step):
        raise_if_cancelled()
        valid = None if plane.valid is None else plane.valid[top : top + step]
        yield replace(plane, pixels=plane.pixels[top : top + step], valid=valid, solid=valid)


def _as_written(mask: Picture) -> np.ndarray:
    return mask.pixels != 0 if mask.valid is None else (mask.pixels != 0) & mask.valid


def _retouched(mask: Picture) -> np.ndarray:
    """It is read as `fit` reads it. Mid-grey, which `fit` leaves unscored, is background."""
    from ..examples.drawing import retouched_mask

    inside = retouched_mask(mask).values == 255
    return inside if mask.valid is None else inside & mask.valid
