"""Turn whatever a user passes as `images` into batches of images of one size and type."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from numbers import Integral, Number
from os import PathLike
from typing import Any, TypeVar

import numpy as np

from ..backends import backend_of
from ..kernels.language import Array
from ..picture import Picture
from .batch import Batch
from .booleans import normalised
from .channel_axes import find_channel_axis
from .on_demand import OnDemandArray
from .result import made_from

MAX_CHANNELS = 256
DLPACK_CUDA = (2, 13)  # device and managed memory
R = TypeVar("R")


def as_array(value: Any, name: str) -> Array:
    """A NumPy or CuPy array on the same memory."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, str | bytes | PathLike):
        raise TypeError(f"{name} must be an array, got the path {value!r}: open it with gpuseg.read")
    if getattr(value, "requires_grad", False):
        value = value.detach()
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in DLPACK_CUDA:
        import cupy

        return value if isinstance(value, cupy.ndarray) else cupy.from_dlpack(value)
    if getattr(value, "mode", None) in ("P", "PA", "CMYK", "YCbCr", "HSV", "LA"):
        value = value.convert("RGBA")  # a Pillow image whose array would not be its colours
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None


def _input_array(value: Any, name: str) -> Array:
    """`as_array`, with bools on a GPU normalised to 0 and 1. `Batch.load` does that for those on the host."""
    array = as_array(value, name)
    return array if isinstance(array, np.ndarray) else normalised(array)


def _channels_last(pixels: Array, channel_axis: Any) -> Array:
    if pixels.ndim < (2 if channel_axis is None else 3):
        needed = "(..., H, W)" if channel_axis is None else "(..., H, W) and a channel axis"
        raise ValueError(f"images must have shape {needed}, got shape {pixels.shape}")
    if channel_axis is None:
        return pixels[..., None]
    is_axis = isinstance(channel_axis, Integral) and not isinstance(channel_axis, bool)
    if not is_axis or not -pixels.ndim <= int(channel_axis) < pixels.ndim:
        raise ValueError(
            f"channel_axis must be 'auto', None or from {-pixels.ndim} to {pixels.ndim - 1}, "
            f"got {channel_axis!r}"
        )
    axis = int(channel_axis) % pixels.ndim
    return pixels.transpose(*(a for a in range(pixels.ndim) if a != axis), axis)


def as_batch(images: Any, channel_axis: Any, roi: Any, *, alpha: bool = True, volume: bool = False) -> Batch:
    """One array or `Picture`. With `alpha`, the last of an array's four channels is opacity."""
    masks: list[Any] = []
    peak, pixels, solid = None, None, None
    stated_depth, named_channels, chosen = 0, False, None
    if isinstance(images, Picture):
        named_channels, chosen = images.has_named_channels, images.chosen
        stated_depth = images.volumes_shape[1] if images.depth and len(images.shape) == 3 else 0
        if images.valid is not None:
            in_memory = hasattr(images.valid, "__dlpack__")
            masks.append(_input_array(images.valid, "valid") if in_memory else OnDemandArray(images.valid))
        if not hasattr(images.pixels, "__dlpack__"):
            if images.is_stack:
                raise ValueError(
                    f"a picture that is read on demand must be one plane, got shape {images.shape}"
                )
            pixels = OnDemandArray(images.pixels, add_channel=images.channel_axis is None)
        # If the user has replaced the picture's pixels, `solid` may no longer fit them.
        solid = images.solid if getattr(images.solid, "shape", None) == images.shape else None
        images, channel_axis, alpha, peak = images.pixels, images.channel_axis, False, images.peak
    if pixels is None:
        array = _input_array(images, "images")
        if channel_axis == "auto":
            channel_axis = find_channel_axis(images, array.shape, volume)
        pixels = _channels_last(array, channel_axis)
    if pixels.dtype.kind not in "buif":
        raise TypeError(f"images must be of a bool, integer or float type, got {pixels.dtype}")
    if 0 in pixels.shape[-3:-1]:
        raise ValueError(f"images must be at least 1 x 1 pixels, got {pixels.shape[-3]} x {pixels.shape[-2]}")
    if not 1 <= pixels.shape[-1] <= MAX_CHANNELS:
        raise ValueError(f"images must have 1 to {MAX_CHANNELS} channels, got {pixels.shape[-1]}")
    shape = pixels.shape[:-1]
    if isinstance(images, np.ma.MaskedArray) and images.mask is not np.ma.nomask:
        masks.append(~_channels_last(images.mask, channel_axis).any(-1))
    if hasattr(images, "dims") and getattr(images, "attrs", None):  # It is a DataArray.
        from .containers.bands import no_data_values, validity

        if (valid := validity(pixels, no_data_values(images), has_channels=True)) is not None:
            masks.append(valid)
    if roi is not None:
        masks.append(_as_roi(roi, shape))
    alpha = alpha and pixels.shape[-1] == 4
    return Batch(
        pixels,
        tuple(masks),
        shape,
        pixels.dtype,
        pixels.shape[-1] - alpha,
        alpha,
        peak,
        stated_depth=stated_depth,
        solid=solid,
        named_channels=named_channels,
        chosen=chosen,
    )


def _as_roi(roi: Any, shape: tuple[int, ...]) -> Array:
    roi = _input_array(roi.filled(0) if isinstance(roi, np.ma.MaskedArray) else roi, "roi")
    if roi.dtype.kind not in "buif":
        raise TypeError(f"roi must be of a bool, integer or float type, got {roi.dtype}")
    fits = 2 <= roi.ndim <= len(shape) and roi.shape[-2:] == shape[-2:]
    if not fits or any(a not in (1, b) for a, b in zip(roi.shape[::-1], shape[::-1], strict=False)):
        shapes = " or ".join(map(str, dict.fromkeys([shape[-2:], shape])))
        raise ValueError(f"roi must have shape {shapes}, got shape {roi.shape}")
    input_backend = backend_of(roi)
    with input_backend.current():
        return input_backend.xp.broadcast_to(
            abs(roi) > 0 if roi.dtype.kind == "f" else roi, shape
        )  # NaN is outside


def is_list(images: Any) -> bool:
    """Whether this is a list of images, and not one image written as nested lists of numbers."""
    return isinstance(images, list | tuple) and not (
        images and isinstance(_first_element(images), Number | np.bool_)
    )


def _first_element(images: list[Any] | tuple[Any, ...]) -> Any:
    first = images[0]
    return first[0] if isinstance(first, list | tuple) and first else first


def for_batches(
    images: Any,
    channel_axis: Any,
    roi: Any,
    method: Callable[[list[Batch]], list[R]],
    *,
    alpha: bool = True,
    volume: bool = False,
    choose_channels: Callable[[Any], Any] = lambda image: image,
) -> R | list[R]:
    """Apply `method`, which gives a result for each batch, to one array or to a list of them.

    The images of a list that are alike in size and type share a batch, and each gets its part of the result.
    """

    def batch_of(images: Any, roi: Any) -> Batch:
        batch = as_batch(choose_channels(images), channel_axis, roi, alpha=alpha, volume=volume)
        return batch.as_volumes() if volume else batch

    if not is_list(images):
        return made_from(method([batch_of(images, roi)])[0], images)
    rois = roi if is_list(roi) else [roi] * len(images)
    if len(rois) != len(images):
        raise ValueError(f"roi must be one mask or a list of {len(images)}, got a list of {len(rois)}")
    groups: dict[Hashable, list[int]] = defaultdict(list)  # the places in the list of images that are alike
    singles: dict[int, Batch] = {}
    default_axes = channel_axis in ("auto", None) and not volume
    for i, (image, its_roi) in enumerate(zip(images, rois, strict=True)):
        # Among thousands of thumbnails, making a batch of each would cost more than segmenting them. So a
        # plain array is checked only if it is the first of its shape and type.
        plain = default_axes and its_roi is None and type(image) is np.ndarray
        key: Hashable = (image.shape, image.dtype) if plain else None
        if key not in groups:
            one = singles[i] = batch_of(image, its_roi)
            if one.leading_shape or one.on_demand:
                key = i  # it shares its batch with no other
            elif not plain:
                key = _grouping_key(one)
        groups[key].append(i)
    batches = [
        replace(_joined(group, singles, images), list_indices=tuple(group), list_length=len(images))
        for group in groups.values()
    ]
    results: list[Any] = [None] * len(images)
    outcomes: list[Any] = method(batches)
    for group, outcome in zip(groups.values(), outcomes, strict=True):
        for place, i in enumerate(group):
            results[i] = made_from(outcome if len(group) == 1 else outcome[place], images[i])
    return results


def _grouping_key(one: Batch) -> Hashable:
    """All that single images must have in common to share a batch."""
    layout = one.pixels.shape, one.dtype, one.alpha, one.peak, one.depth, one.named_channels, one.chosen
    return *layout, one.stated_depth, one.input_backend, one.solid is None, *map(type, one.masks)


def _joined(group: list[int], singles: dict[int, Batch], images: Any) -> Batch:
    """One batch of the images at the indices `group`. Any not in `singles` is shaped like the first."""
    first = singles[group[0]]
    if len(group) == 1:
        return first
    shape = first.pixels.shape
    pixels = [singles[i].pixels if i in singles else images[i].reshape(shape) for i in group]
    masks = tuple([singles[i].masks[m] for i in group] for m in range(len(first.masks)))
    solid = None if first.solid is None else [singles[i].solid for i in group]
    return replace(first, pixels=pixels, masks=masks, shape=(len(group), *first.shape), solid=solid)
