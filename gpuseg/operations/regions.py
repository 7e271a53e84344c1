"""`regions`: a table of the objects in masks."""

import math
from typing import Any

import numpy as np

from ..backends import backend_named, backend_of, threads
from ..core.batch import Batch
from ..core.channel_axes import declared_axis
from ..core.inputs import as_array, as_batch, is_list
from ..core.result import Segmentation, batch_of
from .cleaning import as_mask
from .region_properties import RegionTable, measure_regions

_CHUNK_PIXELS = 1 << 19  # that one thread measures at a time, unless a single plane has more


def regions(masks: Any, images: Any = None) -> RegionTable:
    """Measure each object of each mask, as scikit-image's `regionprops` does.

    Pixels that touch at a side or a corner belong to the same object.

    Parameters
    ----------
    masks : array (..., H, W), `Segmentation`, or list of them.
        An array with several integer values other than 0 is a label image: each value in a plane is one
        object, whether or not its pixels touch each other or those of another.
    images : arrays or `Picture`s of the masks' shape, perhaps with channels last, whose means are measured.
        By default, the images that a `Segmentation` was made from.

    Returns
    -------
    A dict of NumPy arrays with an entry for each object, as `pandas.DataFrame` takes it:
    image : the index of the object's plane among the planes of all the masks, from 0.
    label : from 1 in each image, in reading order. A label image keeps its own values.
    area, centroid_x, centroid_y, box_x, box_y, box_width, box_height : in pixels from the top left.
    eccentricity, solidity, perimeter, circularity : the last is 4 pi area / perimeter^2, or NaN if the
        perimeter is 0.
    mean_intensity : of all channels. RGB adds mean_red, mean_green and mean_blue; others mean_0, mean_1, ...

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
    cpu = backend_named("cpu")  # `region_properties` says why a GPU is not used.
    chunks: list[tuple[np.ndarray, np.ndarray | None, int]] = []  # the arguments of `measure_regions`
    n_planes = 0
    for item, image in zip(items, images, strict=True):
        mask = as_mask(item)
        batch = _intensity_batch(item, image, mask.shape)
        planes = _labels_or_mask(item, backend_of(mask).get(mask))
        planes = planes.reshape(math.prod(mask.shape[:-2]), *mask.shape[-2:])
        pixels = None
        if batch is not None and planes.size:
            pixels = batch.load(cpu, slice(0, batch.count)).pixels.reshape(*planes.shape, -1)
            pixels = pixels[..., : batch.channels]
        step = max(1, _CHUNK_PIXELS // max(1, math.prod(planes.shape[1:])))
        for first in range(0, len(planes), step):
            chunk = slice(first, first + step)
            chunks.append((planes[chunk], None if pixels is None else pixels[chunk], n_planes + first))
        n_planes += len(planes)
    if not chunks:  # A blank mask gives a table that has its columns and no entries.
        chunks.append((np.zeros((1, 1, 1), bool), None, 0))
    tables: list[RegionTable] = [{} for _ in chunks]
    threads.for_each(lambda i: tables[i].update(measure_regions(*chunks[i])), range(len(chunks)))
    return _concatenate(tables)


def _concatenate(tables: list[RegionTable]) -> RegionTable:
    """Where a table lacks a column, as that of a grey image lacks "mean_red", its objects get NaN."""

    def column(table: RegionTable, name: str) -> np.ndarray:
        return table[name] if name in table else np.full(len(table["area"]), np.nan)

    names = dict.fromkeys(name for table in tables for name in table)
    return {name: np.concatenate([column(table, name) for table in tables]) for name in names}


def _labels_or_mask(item: Any, mask: np.ndarray) -> np.ndarray:
    """The item's values, as integers on the host, if it is a label image; and otherwise its mask."""
    if isinstance(item, Segmentation) or not mask.any():
        return mask
    array = as_array(item, "masks")
    if array.dtype == bool:
        return mask
    values = backend_of(array).get(array)[mask]
    if (values == values[0]).all():
        return mask
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.int64) if values.dtype.kind == "f" else values
    if (integers != values).any():  # Fractions, such as probabilities, are not labels.
        return mask
    labels = np.zeros(mask.shape, integers.dtype.newbyteorder("="))
    labels[mask] = integers
    return labels


def _intensity_batch(item: Any, image: Any, mask_shape: tuple[int, ...]) -> Batch | None:
    """The images whose means are measured: those that were given, or else a `Segmentation`'s own."""
    if image is None:
        return batch_of(item) if isinstance(item, Segmentation) else None
    image = image if hasattr(image, "shape") else as_array(image, "images")
    shape, channel_axis = tuple(image.shape), None
    if len(shape) > len(mask_shape):
        declared = None if shape[:-1] == mask_shape else declared_axis(image, shape)
        channel_axis = -1 if declared is None else declared
    batch = as_batch(image, channel_axis, None)
    if batch.shape != mask_shape:
        raise ValueError(f"images must have the masks' shape {mask_shape}, got shape {shape}")
    return batch
