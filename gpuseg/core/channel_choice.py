"""The channels that a method gets from its input: those that the user chose, or else the default."""

from typing import Any

from ..channels import ChannelChoice, choose_by_default
from ..picture import Picture
from .containers import is_xarray


def _with_band_names(image: Any) -> Any:
    if not is_xarray(image):
        return image
    from .containers.bands import as_picture

    return as_picture(image)


def with_default_channels(image: Any, *, takes_any_channels: bool) -> Any:
    """An array, a grey or RGB picture, and one whose channels have been chosen, are returned as they are."""
    image = _with_band_names(image)
    if not isinstance(image, Picture) or image.chosen or not image.has_named_channels:
        return image
    return image.taking(choose_by_default(image.names, takes_any_channels=takes_any_channels))


def with_choice(image: Any, choice: ChannelChoice) -> Any:
    """`Picture.choosing`, for an input that may be an array."""
    image = _with_band_names(image)
    if choice and not isinstance(image, Picture):
        raise ValueError("channel and index need files or pictures, got arrays")
    return image.choosing(choice) if choice else image
