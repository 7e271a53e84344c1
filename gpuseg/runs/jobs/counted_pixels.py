"""Which pixels `valid_pixels` counts. Zones and the no-data of a map's mask follow the same rule."""

import numpy as np

from ...core import counted
from ...core.result import Segmentation, batch_of, solution_of
from ...picture import Picture
from .figures import to_host
from .shares import valid_mask


def counted_pixels(picture: Picture, result: Segmentation, rows: slice = slice(None)) -> np.ndarray | None:
    """The valid pixels, less any frame or fill that the method left out; None if that is all of them.

    `picture` has the channels that were segmented. `rows` is for one that is read on demand.
    """
    if scene_in := solution_of(result).scene_in:
        return scene_in(rows)
    return (
        to_host(valid_mask(picture, rows)) if batch_of(result).on_demand else counted.counted_pixels(result)
    )
