"""`segment`: say what to find, or let it be guessed."""

from functools import partial
from typing import Any

from ...core import validation
from ...core.validation import Settings
from ..masking import find_masks
from . import recipes, search
from .guess import GUESSES


def segment(
    images: Any,
    find: str = "auto",
    *,
    expect: str | None = None,
    roi: Any = None,
    channel_axis: int | str | None = "auto",
    device: str = "auto",
) -> Any:
    """Mask what you name in each image, or what it seems to show, and say how far to trust each mask.

    Frames, fill, a round field of view, banners, scale bars and hot pixels are told from the scene, and set
    nothing. A scene with nothing in it gets an empty mask.

    Parameters
    ----------
    find : str
        "vegetation"; "ink"; "cells", bright on dark; "stain", dark nuclei in bright field; "particles", solid
        things on either side; "lines", such as vessels, cracks and roots; "subject", the main object of a
        photograph; or a colour such as "red" or "#c03020". "auto" guesses for each image on its own.
    expect : str, optional
        With "auto", the target to take unless an image plainly shows another. Bare soil or a blank page
        cannot be told alone.
    images, roi, channel_axis, device
        As for `threshold`.

    Returns
    -------
    `Segmentation`, or a list of them, with `found`, `doubt` and `rival`. Its centres are the means inside and
    outside the mask.

    Examples
    --------
    >>> from skimage import data
    >>> str(segment(data.page()).found)
    'ink'
    """
    recipe = None if isinstance(find, str) and find == "auto" else _recipe_for(find)
    if expect is not None:
        validation.one_of("expect", expect, GUESSES)
        if recipe:
            raise ValueError(f"expect goes only with find='auto', got find={find!r}")
    wish, settings = (
        search.Wish(recipe, expect),
        Settings("segment", 2, None, None, None, None, "lab", "auto"),
    )
    mark, banded = partial(search.mark, wish), partial(search.banded, wish)
    return find_masks(images, settings, mark, search.cost, channel_axis, roi, device, banded, search.TOGETHER)


def _recipe_for(find: Any) -> recipes.Recipe:
    if isinstance(find, str) and find in recipes.NAMED:
        return recipes.NAMED[find]
    if colour := validation.parse_colour(find):
        return recipes.for_colour(find, colour)
    names = ", ".join(repr(name) for name in ("auto", *GUESSES) if name != "red")
    raise ValueError(f"find must be one of {names} or a colour such as 'red' or '#c03020', got {find!r}")
