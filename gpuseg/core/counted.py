"""Which pixels of images in memory are valid, and which of those a result counts."""

import numpy as np

from ..kernels.language import Array
from .batch import Batch
from .result import Segmentation, batch_of, solution_of


def valid_mask(batch: Batch) -> Array | None:
    """(images, pixels) on the input's device; None if every pixel is valid."""
    if batch.all_valid or not batch.count:
        return None
    with batch.input_backend.current():
        return batch.load(batch.input_backend, slice(0, batch.count)).valid


def valid_on_host(batch: Batch) -> np.ndarray | None:
    """`valid_mask` in the shape of the batch's masks."""
    valid = valid_mask(batch)
    return None if valid is None else batch.input_backend.get(valid).reshape(batch.user_shape)


def counted_pixels(result: Segmentation) -> np.ndarray | None:
    """The pixels that `valid_pixels` counts, on the host and in the mask's shape; None if that is all.

    They are the valid pixels, less any frame or fill that the method left out and can find again.
    """
    batch = batch_of(result)
    if result.scene_pixels is None:
        return valid_on_host(batch)
    expected = np.reshape(result.valid_pixels, -1)
    if (expected == batch.size).all():
        return None
    valid = valid_on_host(batch)
    counted = np.ones(batch.user_shape, bool) if valid is None else valid.copy()
    for i, own in enumerate(counted.reshape(batch.count, batch.size)):
        if expected[i] == batch.size:  # The transparent pixels of a drawing are its paper.
            own[:] = True
        elif expected[i] < np.count_nonzero(own):
            scene = solution_of(result).find_scene(batch, i)
            if scene is not None and np.count_nonzero(scene) == expected[i]:
                own[:] = scene.reshape(-1)
    return counted
