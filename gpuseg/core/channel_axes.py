"""Which axis holds the channels, when `channel_axis` is "auto"."""

from typing import Any

COLOUR_LENGTHS = (3, 4)
CHANNEL_NAMES = {"c", "ch", "channel", "band", "color", "colour", "rgb", "rgba", "wavelength"}
OTHER_NAMES = {"x", "y", "z", "t", "n", "time", "frame", "plane", "slice", "depth", "batch", "image", "page"}
OTHER_NAMES |= {"h", "w", "height", "width", "row", "col", "column", "lat", "latitude", "lon", "longitude"}


def _names(images: Any, ndim: int) -> list[str]:
    """The axes' names in xarray or torch, in the singular. An axis without one has the empty name."""
    names = getattr(images, "dims", None) or getattr(images, "names", None)
    if not isinstance(names, tuple) or len(names) != ndim:
        return [""] * ndim
    return [name.lower().removesuffix("s") if isinstance(name, str) else "" for name in names]


def _is_torch(images: Any) -> bool:
    return any(kind.__module__.partition(".")[0] == "torch" for kind in type(images).__mro__)


def declared_axis(images: Any, shape: tuple[int, ...], volume: bool = False) -> int | None:
    """The channel axis that the array's own names, or torch's (N, C, H, W) convention, point to."""
    ndim = len(shape)
    if ndim < 3:
        return None
    names = _names(images, ndim)
    for axis, name in enumerate(names):
        if name in CHANNEL_NAMES:  # a single leading channel is grey, and stays in the mask's shape
            return axis if shape[axis] > 1 or axis >= ndim - 2 else None
    # Videos and volumes have no one convention in torch.
    conventional = _is_torch(images) and ndim <= 4 and not volume and names[-3] not in OTHER_NAMES
    if conventional and shape[-3] in COLOUR_LENGTHS and shape[-1] not in COLOUR_LENGTHS:
        return ndim - 3
    return None


def find_channel_axis(images: Any, shape: tuple[int, ...], volume: bool = False) -> int | None:
    """The channel axis of `images`, or None for grey. Raises if the shape could mean either."""
    ndim, declared = len(shape), declared_axis(images, shape, volume)
    names = _names(images, ndim)
    if declared is not None or ndim < 3 or CHANNEL_NAMES.intersection(names):
        return declared
    possible = [a for a in range(ndim) if shape[a] in COLOUR_LENGTHS and names[a] not in OTHER_NAMES]
    if ndim - 1 in possible:
        return -1
    # The first axis is taken to count images, or a batch would be refused for its size alone.
    own_axes = 3 if volume else 2
    if inner := [axis for axis in possible if 0 < axis < ndim - own_axes]:
        raise ValueError(
            f"images of shape {shape} could be colour or stacks of grey planes: pass "
            f"channel_axis={inner[-1]} if that axis holds the channels, or channel_axis=None for grey"
        )
    return None
