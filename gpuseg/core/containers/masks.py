"""`clean`, `split` and `regions` of Dask arrays, of DataArrays and of their results.

Each takes the function itself, with its keywords bound, and calls it again on what lies within.
"""

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..inputs import is_list
from ..result import Segmentation
from . import Delegating, is_dask, is_xarray
from .bands import no_data_values, validity


class LabelImage(np.ndarray):
    """A block of an array that has several labels, although the block itself may have just one."""


def transform(function: Callable[[Any], Any], masks: Any, dtype: Any, volume: bool) -> Any:
    """`function` gives an array of `dtype`, or of a result another result if that is bool."""
    if is_list(masks):
        return [function(each) for each in masks]
    if isinstance(masks, Delegating):
        return masks.then(function, volume) if dtype is bool else masks.derive(function, dtype, volume)
    if is_xarray(masks):
        from .labelled import Layout

        layout = Layout(masks, None, volume)
        return layout.wrap(function(masks.transpose(*layout.order).data), masks.name)
    from .chunked import map_blocks

    return map_blocks(function, _in_whole_masks(masks, volume), dtype=dtype)


def _in_whole_masks(masks: Any, volume: bool) -> Any:
    from .chunked import in_whole_images

    if masks.ndim < 2:
        raise ValueError(f"masks must have shape (..., H, W), got shape {masks.shape}")
    return in_whole_images(masks, min(2 + volume, masks.ndim))


def tables(
    measure: Callable[[Any, Any], Any], masks: Any, images: Any, volume: bool
) -> Iterator[tuple[Any, np.ndarray]]:
    """Yield the table of each block, with the number that each of its images has among all of `masks`."""
    if is_xarray(masks) or (isinstance(masks, Delegating) and hasattr(masks, "layout")):
        masks, images = _unlabelled(masks, images, volume)
    shape = masks.shape if hasattr(masks, "shape") else np.shape(masks)
    leading = shape[: -3 if volume else -2]
    places = np.arange(math.prod(leading)).reshape(leading)
    if not (is_dask(masks) or isinstance(masks, Delegating)):
        yield measure(masks, images), places.ravel()
        return
    import dask
    import dask.array as da

    from .chunked import block_slices

    blocks = _in_whole_masks(masks, volume) if is_dask(masks) else masks.in_stacks(volume).results
    if is_dask(masks) and masks.dtype != bool:
        blocks = _labels_or_masks(blocks)
    chunks = blocks.chunks[: len(leading)]
    pixels: Any = [None] * blocks.npartitions
    if images is not None:
        images = images.data if is_xarray(images) else images
        images = images if is_dask(images) else da.from_array(np.asanyarray(images), name=False)
        if images.shape[: len(shape)] != shape:
            raise ValueError(f"images must have the masks' shape {shape}, got shape {images.shape}")
        pixels = images.rechunk((*chunks, *[-1] * (images.ndim - len(leading)))).to_delayed().flat
    parts = dask.compute(*map(dask.delayed(measure), blocks.to_delayed().flat, pixels))
    for part, where in zip(parts, block_slices(chunks), strict=True):
        yield part, places[where].ravel()


def _unlabelled(masks: Any, images: Any, volume: bool) -> tuple[Any, Any]:
    from .labelled import Layout

    if isinstance(masks, Segmentation):
        masks.check_stacks(volume)  # type: ignore[attr-defined]
        layout, masks = masks.layout, masks.inner  # type: ignore[attr-defined]
    else:
        layout = Layout(masks, None, volume)
        masks = masks.transpose(*layout.order).data
    if is_xarray(images) and set(layout.dims) <= set(images.dims):
        extra = tuple(dim for dim in images.dims if dim not in layout.dims)
        pixels = layout.arranged(images, "images", extra)
        if (valid := validity(pixels, no_data_values(images), bool(extra))) is not None:
            missing = np.broadcast_to(~valid[..., None] if extra else ~valid, pixels.shape)
            pixels = (sys.modules["dask.array"] if is_dask(pixels) else np).ma.masked_array(pixels, missing)
        return masks, pixels
    if images is not None and layout.order != layout.dims:
        raise ValueError(f"images must be a DataArray with the masks' dimensions {layout.dims}")
    return masks, images


def _labels_or_masks(blocks: Any) -> Any:
    """Whether an array holds labels is decided for the whole of it, as `regions` does in memory."""
    import dask
    import dask.array as da

    from .chunked import map_blocks

    inside = (blocks != 0) & (blocks == blocks)
    lowest, highest, are_whole = dask.compute(
        da.where(inside, blocks, np.inf).min(),
        da.where(inside, blocks, -np.inf).max(),
        (~inside | (blocks % 1 == 0)).all(),
    )
    if not (lowest < highest and are_whole):
        return inside
    return map_blocks(
        lambda block: block.view(LabelImage), da.where(inside, blocks, 0).astype(np.int64), dtype=np.int64
    )
