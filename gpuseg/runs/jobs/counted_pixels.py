"""Which pixels `valid_pixels` counts. Zones and the no-data of a map's mask follow the same rule."""

import numpy as np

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
    valid = to_host(valid_mask(picture, rows))
    if batch_of(result).on_demand or result.scene_pixels is None:
        return valid
    expected = int(np.sum(to_host(result.scene_pixels)))
    if expected >= (np.prod(picture.shape) if valid is None else np.count_nonzero(valid)):
        return valid
    # Few pictures come this far, so their scenes are found again rather than kept with every result.
    from ...methods.targets.scene import Scene

    batch = batch_of(result)
    scene = Scene(batch, slice(0, batch.count)).mask(slice(0, batch.shape[-2]))
    return (
        scene.reshape(picture.shape) if scene is not None and np.count_nonzero(scene) == expected else valid
    )
