"""What a method has computed for one batch. A `Segmentation` is a view of all of it, or of some images."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..kernels.language import Array
from .batch import Batch
from .caching import cached_property

Band = tuple[int, np.ndarray | None, np.ndarray]  # the first row of a band, its labels and its mask


class Assessment(NamedTuple):
    """What a search for a target reports besides its masks. `Segmentation` describes the fields."""

    found: np.ndarray
    doubt: Array
    rival: np.ndarray
    scene_pixels: Array


class Solution:
    """Each kind of method has a subclass, which sets these attributes or computes them when they are read.

    Arrays begin with the batch's leading shape, and lie on the input's device unless noted.
    `Segmentation` describes those that it passes on.
    """

    mask: Array
    labels: Array
    centers: Array | None
    k: Array
    n_iter: Array
    converged: Array
    colours: np.ndarray | None  # on the host: `centers` with L even if the fit ignored it; None for grey
    assessment: Assessment | None = None
    # Of an image that is read on demand: the pixels of some rows that `scene_pixels` counts, if not all.
    scene_in: Callable[[slice], np.ndarray | None] | None = None
    color_space = "lab"
    max_clusters = 2  # the length of `centers`
    auto_k = False  # if so, the images may use fewer

    def __init__(self, batch: Batch, method: str) -> None:
        self.batch, self.method = batch, method

    @cached_property
    def threshold(self) -> Array | None:
        if self.colours is not None or self.centers is None:
            return None
        with self.batch.input_backend.current():
            return _top_threshold(self.batch.input_backend.xp, self.centers)

    def memberships(self, batch: Batch, centres: np.ndarray, k: Array) -> Array:
        """For `batch`, which is the whole or a part of its own, given that part's centres on the host."""
        raise ValueError(f"memberships come from fcm, not from {self.method}")

    def find_scene(self, batch: Batch, image: int) -> np.ndarray | None:
        """On the host, one image of `batch` less its frame or fill, if the method leaves those out."""
        return None

    def bands(self) -> Iterator[Band]:
        """Of an image that is read on demand, whose solution has these in place of `mask` and `labels`."""
        raise NotImplementedError


def _top_threshold(xp: Any, centres: Array) -> Array:
    """The cut below the highest centre, as `kernels.grey.labelling` places it."""
    top = centres[..., -1]
    below = xp.where(centres < top[..., None], centres, centres[..., :1]).max(-1)
    middle = below * 0.5 + top * 0.5
    return xp.where(middle < top, middle, below)
