"""`segment`: say what to find, or let it be guessed."""

from typing import Any

from ...core.result import Segmentation
from ...core.signatures import one_result_per_input
from ..masking import find_masks
from . import search
from .options import FindOptions


@one_result_per_input
def segment(
    images: Any,
    find: str = FindOptions.find,
    *,
    expect: str | None = None,
    roi: Any = None,
    channel_axis: int | str | None = "auto",
    device: str = "auto",
) -> Segmentation | list[Segmentation]:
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
    options = FindOptions(find=find, expect=expect)
    method = search.mask_method(search.Wish(options.recipe(), expect))
    return find_masks(images, options, method, roi=roi, channel_axis=channel_axis, device=device)
