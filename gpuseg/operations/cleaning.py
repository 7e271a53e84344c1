"""`clean`: fill the holes of masks, and drop objects."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from ..backends import backend_of, threads
from ..backends.base import Backend
from ..core import validation
from ..core.inputs import as_array, is_list
from ..core.result import Segmentation, batch_of, with_mask
from ..kernels.language import Array

_SMALL = 1 << 16  # masks of a list up to this size are stacked


def clean(
    masks: Any,
    *,
    fill_holes: bool = False,
    min_size: int | None = None,
    keep_largest: bool = False,
    volume: bool = False,
) -> Any:
    """Fill holes, then drop small objects, then keep the largest; each mask on its own.

    Pixels of an object meet at a side or a corner, and those of a hole at a side.

    Parameters
    ----------
    masks : bool array (..., H, W), `Segmentation`, or list of them. In other types, all but 0 is foreground.
    fill_holes : fill the background that does not reach the border. A result's invalid pixels stay out.
    min_size : drop objects of fewer pixels.
    keep_largest : keep one object; of equals, the first in reading order.
    volume : objects and holes extend through each (Z, H, W) stack.

    Returns
    -------
    The same kind, on the same device. Of a `Segmentation`, the mask and what shows it change; the fit stays.

    Examples
    --------
    >>> clean([[1, 1, 0, 1]], min_size=2).tolist()
    [[True, True, False, False]]
    """
    fill, largest = (
        validation.boolean("fill_holes", fill_holes),
        validation.boolean("keep_largest", keep_largest),
    )
    least = 0 if min_size is None else validation.integer("min_size", min_size, 0)
    most_axes = 3 if validation.boolean("volume", volume) else 2
    items = masks if is_list(masks) else [masks]
    arrays = [as_mask(item) for item in items]
    valids = [_validity(item) if fill else None for item in items]
    groups = defaultdict(list)
    for i, mask in enumerate(arrays):
        shared = mask.size <= _SMALL and valids[i] is None
        groups[(mask.shape, backend_of(mask)) if shared else i].append(i)

    def do(group: list[int]) -> None:
        first, valid = arrays[group[0]], valids[group[0]]
        input_backend, own = backend_of(first), first.shape[-most_axes:]
        with input_backend.current():
            stack = first if len(group) == 1 else input_backend.xp.stack([arrays[i] for i in group])
            shape = (len(group) * math.prod(first.shape[:-most_axes]), *own)
            valid = None if valid is None else valid.reshape(shape)
            result = clean_masks(
                input_backend,
                stack.reshape(shape),
                fill_holes=fill,
                min_size=least,
                keep_largest=largest,
                valid=valid,
            )
            for i, mask in zip(group, result.reshape(len(group), *first.shape), strict=True):
                arrays[i] = with_mask(items[i], mask) if isinstance(items[i], Segmentation) else mask
        input_backend.trim_memory_pool()

    threads.for_each(do, list(groups.values()), _threads(arrays))
    return arrays if is_list(masks) else arrays[0]


def clean_masks(
    backend: Backend,
    masks: Array,
    *,
    fill_holes: bool = False,
    min_size: int = 0,
    keep_largest: bool = False,
    valid: Array | None = None,
    connectivity: int = 2,
) -> Array:
    """`clean` for (n, [Z,] H, W) bool masks on the backend's device, as new contiguous masks.

    Filling holes also clears what is not `valid`. A `connectivity` of 1 joins objects at sides, and 2 at
    corners too.
    """
    if not masks.size:
        return backend.xp.empty(masks.shape, bool)
    return backend.clean(masks, valid, fill_holes, min_size, keep_largest, connectivity > 1)


def _threads(arrays: list[Array]) -> int | None:
    """A GPU's work stays on this thread, whose stream the caller chose."""
    return None if all(type(array) is np.ndarray for array in arrays) else 1


def as_mask(item: Any) -> Array:
    if isinstance(item, Segmentation) and batch_of(item).on_demand:
        raise ValueError("masks must be in memory, got the result of a picture that is read on demand")
    if isinstance(item, np.ma.MaskedArray):
        item = item.filled(0)
    mask = item.mask if isinstance(item, Segmentation) else as_array(item, "masks")
    if mask.dtype.kind not in "buif":
        raise TypeError(f"masks must be of a bool, integer or float type, got {mask.dtype}")
    if mask.ndim < 2:
        raise ValueError(f"masks must have shape (..., H, W), got shape {mask.shape}")
    if mask.dtype == bool:
        return mask
    with backend_of(mask).current():
        return (mask != 0) & (mask == mask) if mask.dtype.kind == "f" else mask != 0  # NaN is background


def _validity(item: Any) -> Array | None:
    if not isinstance(item, Segmentation):
        return None
    batch = batch_of(item)
    if batch.all_valid or not batch.count:
        return None
    with batch.input_backend.current():
        return batch.load(batch.input_backend, slice(0, batch.count)).valid
