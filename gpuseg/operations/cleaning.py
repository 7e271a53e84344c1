"""`clean`: fill the holes of masks, and remove their small objects or all but the largest."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, cast, overload

import numpy as np
from numpy.typing import NDArray

from ..backends import backend_of, threads
from ..backends.base import Backend
from ..core import validation
from ..core.containers import has_containers
from ..core.containers.masks import transform
from ..core.counted import valid_mask
from ..core.inputs import as_array, is_list
from ..core.result import Segmentation, batch_of, with_mask
from ..kernels.language import Array

_MAX_STACKED_PIXELS = 1 << 16  # Masks of a list that are no larger are stacked, and cleaned in one call.

_Mask: TypeAlias = NDArray[np.bool_]
P = ParamSpec("P")


class CleanFunction(Protocol[P]):
    """Tells type checkers that a `Segmentation` gives another, an array an array, and a list a list."""

    @overload  # one mask, written as rows of numbers
    def __call__(self, masks: Sequence[Sequence[float]], *args: P.args, **kwargs: P.kwargs) -> _Mask: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, masks: Segmentation, *args: P.args, **kwargs: P.kwargs) -> Segmentation: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, masks: Sequence[Segmentation], *args: P.args, **kwargs: P.kwargs
    ) -> list[Segmentation]: ...
    @overload
    def __call__(self, masks: Sequence[object], *args: P.args, **kwargs: P.kwargs) -> list[_Mask]: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, masks: object, *args: P.args, **kwargs: P.kwargs) -> _Mask: ...


def _typed_as_clean(function: Callable[Concatenate[Any, P], object]) -> CleanFunction[P]:
    return cast(CleanFunction[P], function)


@_typed_as_clean
def clean(
    masks: Any,
    *,
    fill_holes: bool = False,
    min_size: int | None = None,
    keep_largest: bool = False,
    volume: bool = False,
) -> object:
    """In each mask, fill the holes, then remove the small objects, and then keep the largest.

    Objects are 8-connected: their pixels touch at a side or a corner. Holes are 4-connected.

    Parameters
    ----------
    masks : bool array (..., H, W), `Segmentation`, or list of them. In other types, nonzero is foreground.
    fill_holes : fill the background that does not reach the border, but not a result's invalid pixels.
    min_size : remove objects of fewer pixels.
    keep_largest : keep only the largest object; in a tie, the first in reading order.
    volume : objects and holes extend through each (Z, H, W) stack.

    Returns
    -------
    The same kind, on the same device. In a `Segmentation`, the mask and what is derived from it change, while
    the labels and centres stay.

    Examples
    --------
    >>> clean([[1, 1, 0, 1]], min_size=2).tolist()
    [[True, True, False, False]]
    """
    fill_holes = validation.boolean("fill_holes", fill_holes)
    keep_largest = validation.boolean("keep_largest", keep_largest)
    min_size = 0 if min_size is None else validation.integer("min_size", min_size, 0)
    volume = validation.boolean("volume", volume)
    if has_containers(masks):
        again = partial(
            clean, fill_holes=fill_holes, min_size=min_size, keep_largest=keep_largest, volume=volume
        )
        return transform(again, masks, bool, volume)
    items = masks if is_list(masks) else [masks]
    arrays = [as_mask(item) for item in items]
    valid_masks = [
        valid_mask(batch_of(item)) if fill_holes and isinstance(item, Segmentation) else None
        for item in items
    ]
    extents = [_extent(item, mask, volume) for item, mask in zip(items, arrays, strict=True)]
    results: list[Any] = [None] * len(items)
    groups = defaultdict(list)
    for i, mask in enumerate(arrays):
        can_stack = mask.size <= _MAX_STACKED_PIXELS and valid_masks[i] is None
        groups[(mask.shape, extents[i], backend_of(mask)) if can_stack else i].append(i)

    def clean_group(group: list[int]) -> None:
        first, valid = arrays[group[0]], valid_masks[group[0]]
        backend = backend_of(first)
        extent = extents[group[0]]
        shape = (len(group) * first.size // max(math.prod(extent), 1), *extent)
        with backend.current():
            stack = first if len(group) == 1 else backend.xp.stack([arrays[i] for i in group])
            cleaned = clean_masks(
                backend,
                stack.reshape(shape),
                fill_holes=fill_holes,
                min_size=min_size,
                keep_largest=keep_largest,
                valid=None if valid is None else valid.reshape(shape),
            )
            for i, mask in zip(group, cleaned.reshape(len(group), *first.shape), strict=True):
                results[i] = with_mask(items[i], mask) if isinstance(items[i], Segmentation) else mask
                arrays[i] = None  # Free the mask, which may be a converted copy of the input.
        backend.trim_memory_pool()

    # Work on a GPU must stay on the caller's thread, because the current stream belongs to the thread.
    max_threads = None if all(type(array) is np.ndarray for array in arrays) else 1
    threads.for_each(clean_group, list(groups.values()), max_threads)
    return results if is_list(masks) else results[0]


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

    Filling holes also clears what is not `valid`. With a `connectivity` of 1, the pixels of an object touch
    at a side, and with 2 at a side or a corner.
    """
    if not masks.size:
        return backend.xp.empty(masks.shape, bool)
    return backend.clean(masks, valid, fill_holes, min_size, keep_largest, connectivity > 1)


def as_mask(item: Any) -> Array:
    """The bool (..., H, W) mask of a `Segmentation` or an array, on the device where that lies."""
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


def _extent(item: Any, mask: Array, volume: bool) -> tuple[int, ...]:
    """The ([Z,] H, W) within which an object lies. It never extends through the time points of a file."""
    if not volume or mask.ndim == 2:
        return mask.shape[-2:]
    depth = batch_of(item).stated_depth if isinstance(item, Segmentation) else 0
    return mask.shape[-2:] if depth == 1 else (depth or mask.shape[-3], *mask.shape[-2:])
