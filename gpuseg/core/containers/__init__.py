"""Dask arrays and xarray's DataArrays as inputs, whose results are of the same kind.

Neither library is imported here until an array of its kind arrives, and then the caller has imported it.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...picture import Picture
from ..batch import Batch
from ..inputs import for_batches, is_list
from ..result import Segmentation

# What a result says of each image as a whole.
FIGURES = (
    *("centers", "threshold", "k", "n_iter", "converged", "found", "doubt", "rival"),
    *("scene_pixels", "valid_pixels", "foreground_share"),
)


class Delegating(Segmentation):
    """A result that has no solution of its own, but is made of other results."""

    def then(self, change: Callable[[Any], Segmentation], volume: bool) -> Segmentation:
        """With each of those changed. With `volume`, `change` needs whole (Z, H, W) stacks."""
        raise NotImplementedError

    def derive(self, make: Callable[[Any], Any], dtype: Any, volume: bool) -> Any:
        """The array, of the same kind and shape as `mask`, that `make` gives for each of those."""
        raise NotImplementedError

    def _figure(self, name: str) -> Any:
        """One of `FIGURES`. It is asked for once."""
        raise NotImplementedError


def _cached_figure(name: str) -> property:
    def get(result: Delegating) -> Any:
        if name not in vars(result):
            vars(result)[name] = result._figure(name)
        return vars(result)[name]

    return property(get, doc=getattr(Segmentation, name).__doc__)


for _name in FIGURES:
    setattr(Delegating, _name, _cached_figure(_name))


def is_dask(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_xarray(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("xarray"), "DataArray", ()))


def has_containers(items: Any) -> bool:
    """Whether this is such an array or its result, or a list with one."""
    if "dask.array" not in sys.modules and "xarray" not in sys.modules:
        return False
    one_of_each = {type(item): item for item in items}.values() if is_list(items) else [items]
    return any(is_dask(item) or is_xarray(item) or isinstance(item, Delegating) for item in one_of_each)


def segment_inputs(
    images: Any,
    channel_axis: Any,
    roi: Any,
    method: Callable[[list[Batch]], list[Segmentation]],
    *,
    needs_whole_image: bool = False,
    like: Picture | None = None,
    **keywords: Any,
) -> Segmentation | list[Segmentation]:
    """`for_batches` for a method that segments, which takes these arrays too.

    `like` says what the channels of an array are, if they are the named bands of a DataArray.
    """
    if not has_containers(images):
        images = replace(like, pixels=np.asarray(images)) if like else images
        return for_batches(images, channel_axis, roi, method, **keywords)
    again: Any = partial(segment_inputs, method=method, needs_whole_image=needs_whole_image, **keywords)
    if is_list(images):
        rois = roi if is_list(roi) else [roi] * len(images)
        if len(rois) != len(images):
            raise ValueError(f"roi must be one mask or a list of {len(images)}, got a list of {len(rois)}")
        return [again(image, channel_axis, its_roi) for image, its_roi in zip(images, rois, strict=True)]
    volume = keywords.get("volume", False)
    if is_xarray(images):
        from .labelled import segment_labelled

        choose = keywords.get("choose_channels", lambda picture: picture)
        return segment_labelled(images, channel_axis, roi, again, volume, choose)
    if is_dask(images):
        from .chunked import segment_chunked

        alpha = keywords.get("alpha", True)
        return segment_chunked(images, channel_axis, roi, method, alpha, volume, needs_whole_image, like)
    raise TypeError("images must be arrays, got the result of a method")
