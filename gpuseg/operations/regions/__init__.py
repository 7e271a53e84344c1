"""`regions`: a table of the objects in masks."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...backends import backend_named, backend_of, threads
from ...core import validation
from ...core.batch import Batch
from ...core.channel_axes import declared_axis
from ...core.containers import Delegating, has_containers
from ...core.containers.masks import LabelImage
from ...core.containers.masks import tables as tables_of_blocks
from ...core.inputs import as_array, as_batch, is_list
from ...core.result import Segmentation, batch_of, picture_of
from ...picture import Picture
from ..cleaning import as_mask
from ..sampling_grid import grid_of
from .border import NO_GAPS, Gaps, find_gaps, gaps_of
from .properties import RegionTable, channel_names, measure_regions

_CHUNK_PIXELS = 1 << 19  # that one thread measures at a time, unless a single image has more


def regions(masks: Any, images: Any = None, *, volume: bool = False, pixel_size: Any = None) -> RegionTable:
    """Measure each object of each mask, as scikit-image's `regionprops` does.

    Pixels that touch at a side or a corner belong to the same object.

    Parameters
    ----------
    masks : array (..., H, W), `Segmentation`, or list of them.
        An array with several integer values other than 0 is a label image: each value in an image is one
        object, whether or not its pixels touch each other or those of another.
    images : arrays or `Picture`s of the masks' shape, perhaps with channels last, whose means are measured.
        By default, the images that a `Segmentation` was made from, with all their channels. A `Segmentation`
        stands for its images here too, as in `regions(split(result), result)`.
    volume : objects extend through each (Z, H, W) stack, or through each volume of a `Picture`'s stack.
    pixel_size : in millimetres: one number, (y, x) or (z, y, x). By default, the scale of the `Picture`.

    Returns
    -------
    A dict of NumPy arrays with an entry for each object, as `pandas.DataFrame` takes it:
    image : the index of the object's plane, or its volume, among those of all the masks, from 0.
    label : from 1 in each image, in reading order. A label image keeps its own values.
    area, centroid_x, centroid_y, box_x, box_y, box_width, box_height, equivalent_diameter : in pixels from
        the top left. In 3-D `area` is `volume`, and there are also centroid_z, box_z and box_depth.
    on_border : whether the object may be cut off. It touches the image's edge, or an area of more than 9
        pixels that does not count: the invalid pixels of `images` or, if a `Segmentation` is given, the
        no-data, the outside of the roi and the frame that it left out.
    eccentricity, solidity, perimeter, circularity : of flat objects. The last is 4 pi area / perimeter^2, or
        NaN if the perimeter is 0.
    mean_intensity : of all channels. Each also has its own column: mean_DAPI and the like if the file names
        them, else mean_red, mean_green and mean_blue, or mean_0, mean_1, ...
    area_um2, volume_um3, equivalent_diameter_um, perimeter_um, centroid_x_um, ... : if the scale is known.
        Those of a map are in metres: area_m2 and so on.

    Examples
    --------
    >>> regions([[1, 1, 0, 1]], [[10, 20, 0, 7]])["mean_intensity"].tolist()
    [15.0, 7.0]
    >>> regions([[4, 4, 9, 0]])["label"].tolist()
    [4, 9]
    """
    items = masks if is_list(masks) else [masks]
    if images is None:
        images = [None] * len(items)
    elif not is_list(masks):
        images = [images]
    elif len(images) != len(items):
        raise ValueError(f"images must be {len(items)} like the masks, got {len(images)}")
    volume = validation.boolean("volume", volume)
    if any(isinstance(image, Delegating) for image in images):
        raise TypeError("images must be arrays, got the result of a Dask array or of a DataArray")
    if has_containers(masks):
        return _measure_by_blocks(items, images, volume, pixel_size)
    return measure_masks(items, images, volume, pixel_size)


def measure_masks(
    items: Sequence[Any],
    images: Sequence[Any],
    volume: bool,
    pixel_size: Any = None,
    gaps: Gaps | None = None,
) -> RegionTable:
    """`regions` of masks in memory. `gaps`, for a single item, replaces those that its images have."""
    cpu = backend_named("cpu")  # `properties` says why a GPU is not used.
    chunks: list[tuple[int, tuple[Any, ...]]] = []  # the first image, and the arguments of `measure_regions`
    n_images = 0
    for item, image in zip(items, images, strict=True):
        mask = as_mask(item)
        result = next((each for each in (image, item) if isinstance(each, Segmentation)), None)
        image = picture_of(result) if image is None or image is result else image
        picture = image if isinstance(image, Picture) else picture_of(result)
        grid, batch = (
            grid_of(mask.shape, picture, volume, pixel_size),
            _intensity_batch(result, image, mask.shape),
        )
        objects = _labels_or_mask(item, backend_of(mask).get(mask)).reshape(grid.shape)
        names = channel_names(picture if picture is image else None, batch.channels if batch else 1)
        pixels = valid = None
        if batch is not None and objects.size:
            piece = batch.load(cpu, slice(0, batch.count))
            pixels = piece.pixels.reshape(*grid.shape, -1)[..., : batch.channels]
            valid = None if piece.valid is None else piece.valid.reshape(grid.shape)
        own_gaps = gaps if gaps is not None else gaps_of(result) if result else find_gaps(valid)
        step = max(1, _CHUNK_PIXELS // max(1, math.prod(grid.shape[1:])))
        for first in range(0, len(objects), step):
            chunk = slice(first, first + step)
            arguments = objects[chunk], None if pixels is None else pixels[chunk], names, grid
            chunks.append((n_images + first, (*arguments, own_gaps.from_plane(first * grid.depth))))
        n_images += len(objects)
    if not chunks:  # A blank mask gives a table that has its columns and no entries.
        chunks.append((0, (np.zeros((1, 1, 1), bool), None, (), grid_of((1, 1), None, False), NO_GAPS)))
    tables: list[RegionTable] = [{} for _ in chunks]

    def measure(i: int) -> None:
        first_image, arguments = chunks[i]
        tables[i] = measure_regions(*arguments)
        tables[i]["image"] = tables[i]["image"] + first_image

    threads.for_each(measure, range(len(chunks)))
    return tables[0] if len(tables) == 1 else concatenate(tables)


def _measure_by_blocks(items: Any, images: Any, volume: bool, pixel_size: Any) -> RegionTable:
    """Dask arrays and DataArrays. Blocks may interleave, so the rows are put in order afterwards."""
    measure, tables, n_images = partial(regions, volume=volume, pixel_size=pixel_size), [], 0
    for item, image in zip(items, images, strict=True):
        blocks = list(tables_of_blocks(measure, item, image, volume))
        tables += [table | {"image": n_images + places[table["image"]]} for table, places in blocks]
        n_images += sum(len(places) for _, places in blocks)
    table = concatenate(tables)
    order = np.argsort(table["image"], kind="stable")
    return {name: column[order] for name, column in table.items()}


def concatenate(tables: list[RegionTable]) -> RegionTable:
    """Where a table lacks a column, as that of a grey image lacks "mean_red", its objects get NaN."""

    def column(table: RegionTable, name: str) -> np.ndarray:
        return table[name] if name in table else np.full(len(table["label"]), np.nan)

    names = dict.fromkeys(name for table in tables for name in table)
    return {name: np.concatenate([column(table, name) for table in tables]) for name in names}


def _labels_or_mask(item: Any, mask: np.ndarray) -> np.ndarray:
    """The item's values, as integers on the host, if it is a label image; and otherwise its mask."""
    if isinstance(item, Segmentation) or not mask.any():
        return mask
    array = as_array(item, "masks")
    if isinstance(item, LabelImage):
        return array
    if array.dtype == bool:
        return mask
    array = backend_of(array).get(array)
    first = array.flat[mask.argmax()]
    if np.count_nonzero(array == first) == np.count_nonzero(mask):
        return mask
    if array.dtype.kind != "f":
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    with np.errstate(invalid="ignore"):
        labels = np.where(mask, array, 0).astype(np.int64)
    # Fractions, such as probabilities, are not labels.
    return labels if (labels == array)[mask].all() else mask


def _intensity_batch(result: Segmentation | None, image: Any, mask_shape: tuple[int, ...]) -> Batch | None:
    """The images whose means are measured: those that were given, or else a `Segmentation`'s own."""
    if image is None:
        if result and result.shape != mask_shape:
            raise ValueError(f"images must have the masks' shape {mask_shape}, got shape {result.shape}")
        return batch_of(result) if result else None
    image = image if hasattr(image, "shape") else as_array(image, "images")
    shape, channel_axis = tuple(image.shape), None
    if len(shape) > len(mask_shape):
        declared = None if shape[:-1] == mask_shape else declared_axis(image, shape)
        channel_axis = -1 if declared is None else declared
    batch = as_batch(image, channel_axis, None)
    if batch.shape != mask_shape:
        raise ValueError(f"images must have the masks' shape {mask_shape}, got shape {shape}")
    return batch
