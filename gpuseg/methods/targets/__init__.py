"""`segment`: find a named *target*, such as ink or cells, or guess each image's target and find that.

Every target but "subject" is a recipe (see `recipes`) for the same stages, which `search` runs on a chunk of
images. Decisions about a whole image are made on the host from a small sample (`lattice`, `statistics`), and
the work on all its pixels is done by `kernels.targets`. The method as a whole is gpuseg's own.

1. Scene. Exclude frames, fill and scale bars: `scene`, with `surround`, `overlays` and `scale_bars`.
2. Guess, unless the target is named. Take the brightness through stages 3 and 4, measure features of the
   scene (`cues`, `colour_cues`), and score each target (`guess`).
3. Plane. Project each pixel to one number (`planes`), clip outliers (`clipping`), and build a box pyramid of
   the result (`pyramid`).
4. Structure. Measure the objects' width and shape in the pyramid (`structure`), and decide their *polarity*:
   whether they are higher in the plane than their background, or lower (`polarity`). The width sets the size
   of the *cells*, each of which gets a threshold, and of the *tiles* of cells around them (`geometry`).
5. Background. Estimate it as a morphological opening (`tiles`, corrected by `large_objects`), as a quadratic
   surface (`illumination`), or as a constant. A pixel's *contrast* is its distance from the background, in
   the direction of the polarity.
6. Floor. Estimate the noise, the objects' contrast, and the *floor*, which is the lowest contrast that counts
   as an object (`contrast_model`, `even_objects`, `threshold_params`).
7. Thresholds. Two-means in each tile raises its cell's threshold from the floor. Each pixel is then compared
   with the interpolated thresholds (`tiles`).
8. Doubt. Estimate how likely the mask is to be wrong (`symptoms`, `doubt`). If the background estimate has
   failed, and the recipe has a fallback, repeat from stage 3 with that.

Three kinds of image get their masks in another way: a subject from `methods.subject`, ink on a transparent
background from `transparent_ink`, and a normalised difference such as NDVI from `index`. A volume
is settled as a whole by `volume`.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from ...backends.base import Backend
from ...core.batch import Batch
from ...core.result import Segmentation
from ...core.signatures import one_result_per_input
from ...core.solution import Solution
from ..masking import find_masks
from . import search
from .options import FindOptions


@one_result_per_input
def segment(
    images: Any,
    find: str = FindOptions.find,
    *,
    expect: str | None = None,
    volume: bool = False,
    roi: Any = None,
    channel_axis: int | str | None = "auto",
    device: str = "auto",
) -> Segmentation | list[Segmentation]:
    """Mask what you name in each image, or what it seems to show, and say how far to trust each mask.

    Frames, fill, a round field of view, banners, scale bars and hot pixels are excluded first, and do not
    affect the rest of the mask. A scene with nothing in it gets an empty mask.

    Parameters
    ----------
    images : array (..., H, W[, C]), `Picture`, or list of them
        Bool, integer or float; NumPy, or on a GPU. Leading axes are a batch, in which every image is treated
        on its own. A list may hold images of different sizes, and gives a list of results.
    find : str
        "vegetation"; "ink"; "cells", bright on dark; "stain", dark nuclei in bright field; "particles", solid
        objects, bright or dark; "lines", such as vessels, cracks and roots; "subject", the main object of a
        photograph; or a colour such as "red" or "#c03020". "auto" guesses for each image on its own.
    expect : str, optional
        With "auto", the target to take unless an image clearly shows another. Use it where some images
        cannot be recognised by themselves, such as bare soil or a blank page.
    volume : bool
        Settle the target, its polarity and its contrast once for each (Z, H, W) stack. With "auto", the
        foreground is then the rarer phase, such as a rock's pores, and the air around a core is left out.
    roi : array (..., H, W), optional
        Only pixels where it is true are looked at, and only they can be foreground. Pixels that are NaN,
        infinite, masked or fully transparent are left out likewise.
    channel_axis : int, None or "auto"
        "auto" takes an axis named like "channel" or "band", a last axis of 3 or 4 (RGB or RGBA), or the C of
        a torch ([N,] C, H, W) tensor if it is 3 or 4. Other arrays like (N, 3, H, W) are refused as
        ambiguous. None means that there are no channels.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where the work is done. The result is on the input's device in any case.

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
    options = FindOptions(find=find, expect=expect, volume=volume)
    method = search.mask_method(search.SearchRequest(recipe=options.recipe(), expected=expect))
    if find in ("auto", "vegetation") and expect in (None, "vegetation"):
        method = replace(method, solve_index=partial(_solve_index, find == "vegetation"))
    if options.volume:
        from .volume.search import solve_volumes  # only a volume waits for this import

        method = replace(method, solve_volumes=partial(solve_volumes, options))
    return find_masks(images, options, method, roi=roi, channel_axis=channel_axis, device=device)


def _solve_index(is_vegetation: bool, batch: Batch, backend: Backend, device: str) -> Solution:
    from .index import find_high_values  # only an index waits for this import

    return find_high_values(batch, backend, device, is_vegetation=is_vegetation)
