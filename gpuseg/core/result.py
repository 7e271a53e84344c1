"""`Segmentation`, which every method returns."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..kernels.language import Array
from ..picture import Picture
from . import derived, display
from .batch import Batch
from .caching import cached_property
from .solution import Band, Solution

T = TypeVar("T")


class Segmentation:
    """The masks and fits of a batch of images. `...` below stands for the batch's shape.

    Arrays are on the input's device: they are annotated as NumPy's, and are CuPy's for an input on a GPU.
    `result[i]` is the result of `images[i]`. Attributes are computed when first used, some from the input, so
    leave that unchanged until then.

    A pixel is *valid* unless it is NaN, infinite, transparent, marked as no-data or outside the roi.
    A picture that is *read on demand* stays in its file (`gpuseg.read(path, lazy=True)`), and its result has
    `bands()` in place of `mask` and `labels`.
    """

    _picture: Picture | None = None  # the input, with all its channels, if that was one

    def __init__(self, solution: Solution, index: tuple[int, ...] = (), mask: Array | None = None) -> None:
        """A view of the images at `index` of a solution's batch. `clean` replaces their `mask`."""
        self._solution, self._index = solution, index
        if mask is not None:
            self.mask = mask

    @property
    def shape(self) -> tuple[int, ...]:
        """(..., H, W)"""
        return (
            self._batch.user_shape
            if self._solution.batch.depth
            else self._solution.batch.shape[len(self._index) :]
        )

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        """(..., H, W): the foreground. With two clusters it may share its memory with `labels`."""
        self._require_in_memory("mask")
        return self._pixel_part(self._solution.mask)

    @cached_property
    def labels(self) -> NDArray[np.uint8]:
        """(..., H, W): 0 to k - 1 from the darkest centre to the lightest; 0 at invalid pixels."""
        self._require_in_memory("labels")
        return self._pixel_part(self._solution.labels)

    @cached_property
    def centers(self) -> NDArray[np.float64]:
        """(..., k) in the input's units for grey, and (..., k, C) in the colour space's for colour.

        `segment` and `adaptive_kmeans` measure them from the finished mask. So for a picture that is read on
        demand they give None.
        """
        # The annotation leaves out None, since that case is rare and every caller would have to check for it.
        return self._centres_in_use(self._solution.centers)

    @cached_property
    def threshold(self) -> NDArray[np.float64] | None:
        """(...): the mean of the two highest centres; None for colour."""
        return self._part(self._solution.threshold)

    @cached_property
    def k(self) -> NDArray[np.int64]:
        """(...): how many clusters each image has. With fewer than asked for, `centers` repeats the last."""
        return self._part(self._solution.k)

    @cached_property
    def n_iter(self) -> NDArray[np.int64]:
        """(...): the iterations used."""
        return self._part(self._solution.n_iter)

    @cached_property
    def converged(self) -> NDArray[np.bool_]:
        """(...): whether the centres had stopped moving."""
        return self._part(self._solution.converged)

    @cached_property
    def found(self) -> str | NDArray[np.str_] | None:
        """What `segment` or `adaptive_kmeans` took the image to show and masked, such as "ink" or "cells".

        It is a string for one image, and else a NumPy array (...) of them. None from other functions.
        """
        return self._assessed("found")

    @cached_property
    def doubt(self) -> NDArray[np.float64] | None:
        """(...): how likely the mask is to be wrong, 0 to 1. From 0.5, look at it. None where `found` is."""
        return self._assessed("doubt")

    @cached_property
    def rival(self) -> str | NDArray[np.str_] | None:
        """Like `found`, the next best guess; empty if the caller said what to find."""
        return self._assessed("rival")

    @cached_property
    def scene_pixels(self) -> NDArray[np.int64] | None:
        """(...): the valid pixels, less any frame, padding and scale bar. None where `found` is."""
        return self._assessed("scene_pixels")

    @cached_property
    def valid_pixels(self) -> NDArray[np.int64]:
        """(...) on the host: `scene_pixels` where those are counted, and else all valid pixels."""
        if self.scene_pixels is None:
            return scalar(derived.valid_pixels(self._batch))
        return scalar(np.asarray(self._to_host(self.scene_pixels)))

    @cached_property
    def foreground_share(self) -> NDArray[np.float64]:
        """(...) on the host: the foreground's share of `valid_pixels`, as in results.csv."""
        masks = self._to_host(self.mask).reshape(*self._batch.leading_shape, self._batch.size)
        # A mask whose holes were filled may cover a scale bar, which `valid_pixels` leaves out.
        return np.minimum(np.count_nonzero(masks, -1) / np.maximum(self.valid_pixels, 1), 1)

    @property
    def channel(self) -> str:
        """Which of a picture's channels were segmented, such as "DAPI" or "all"; empty for grey or RGB."""
        return str(self._solution.batch.chosen or "")

    def bands(self) -> Iterator[Band]:
        """Yield the first row, the labels and the mask of one band after another, on the host.

        A picture that is read on demand has no `mask` or `labels`, and is read once more for this; from
        `segment` and `adaptive_kmeans` its labels are None. Any other result is a single band.
        """
        if self._solution.batch.on_demand:
            return self._solution.bands()
        return iter([(0, self._to_host(self.labels), self._to_host(self.mask))])

    def memberships(self) -> NDArray[np.float32]:
        """(..., k, H, W): each pixel's share in each cluster; 0 at invalid pixels. Needs fuzzy c-means."""
        if self._solution.batch.on_demand:
            raise ValueError("memberships need the whole image in memory")
        return self._solution.memberships(self._batch, self._full_centres, self.k)

    def quantized(self) -> NDArray[Any]:
        """The images, in their own type, with each pixel replaced by its centre. Channels come last."""
        in_lab = self._solution.color_space in ("lab", "ab") and self._batch.is_rgb
        return derived.quantized(self._batch, self.labels, self._full_centres, in_lab)

    def overlay(self) -> NDArray[np.uint8]:
        """RGB (..., H, W, 3) on the host: the foreground outlined, and the rest faded."""
        mask = self._to_host(self.mask)
        return display.overlay(derived.as_rgb(self._batch, stretch=True), mask)

    def cutout(self) -> NDArray[np.uint8]:
        """RGBA (..., H, W, 4) on the host: the images, transparent outside the foreground.

        The edge is anti-aliased, and alpha is 128 or more just where `mask` is true.
        """
        mask = self._to_host(self.mask)
        return derived.cutouts(self._batch, mask)

    def __len__(self) -> int:
        lengths = self._solution.batch.leading_shape[len(self._index) :]
        if not lengths:
            raise TypeError("the result of a single image has no length")
        return lengths[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, i: int) -> "Segmentation":
        i = range(len(self))[operator.index(i)]
        one = Segmentation(self._solution, (*self._index, i))
        if "mask" in vars(self):  # it may have been replaced
            masks = self.mask.reshape(len(self), *one.shape) if self._solution.batch.depth else self.mask
            one.mask = masks[i]
        if (whole := self._picture) and whole.shape == self.shape:
            # The part is one plane of the picture's stack, or one of its volumes.
            pixels = whole.pixels.reshape(len(self), *one.shape, *whole.pixels.shape[len(self.shape) :])
            one._picture = replace(whole, pixels=pixels[i], valid=None, solid=None)
        return one

    def __iter__(self) -> Iterator["Segmentation"]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.shape))
        return f"<Segmentation of {size} by {self._solution.method}, k={self._clusters_in_use}>"

    def _repr_png_(self) -> bytes | None:
        """A notebook shows the overlays of the first few images."""
        can_show = self._batch.count and not self._batch.on_demand
        return derived.preview(self._batch, self.mask) if can_show else None

    @cached_property
    def _batch(self) -> Batch:
        return reduce(operator.getitem, self._index, self._solution.batch)

    @property
    def _clusters_in_use(self) -> int:
        if not self._solution.auto_k:
            return self._solution.max_clusters
        # Even a flat image keeps room for a background and a foreground.
        return max(int(self.k.max()) if self.k.size else 0, 2)

    @property
    def _full_centres(self) -> np.ndarray:
        """`centers` on the host. In the colour space "ab" these keep the lightness that `centers` lacks."""
        if self._solution.colours is None:
            return self._to_host(self.centers)
        return self._centres_in_use(self._solution.colours)

    def _part(self, whole: Array | None) -> Any:
        """This view's part of one of the solution's arrays."""
        if whole is None:
            return None
        return whole[self._index] if self._index else scalar(whole)

    def _pixel_part(self, whole: Array) -> Any:
        """`_part` of an array that has a value for each pixel, with the planes of volumes apart."""
        batch = self._solution.batch
        return (
            self._part(whole.reshape(batch.shape)).reshape(self.shape) if batch.depth else self._part(whole)
        )

    def _centres_in_use(self, whole: Array | None) -> Any:
        """With k="auto", the solution has room for more clusters than this view's images may use."""
        centres = self._part(whole)
        if not self._solution.auto_k:
            return centres
        batch_axes = (slice(None),) * len(self._batch.leading_shape)
        return centres[(*batch_axes, slice(self._clusters_in_use))]

    def _assessed(self, name: str) -> Any:
        assessment = self._solution.assessment
        value = None if assessment is None else self._part(getattr(assessment, name))
        return str(value) if isinstance(value, np.str_) else value

    def _to_host(self, array: Array) -> np.ndarray:
        return self._solution.batch.input_backend.get(array)

    def _require_in_memory(self, name: str) -> None:
        if self._solution.batch.on_demand:
            raise AttributeError(f"the result of a picture that is read on demand has no {name}; use bands()")


def solution_of(result: Segmentation) -> Solution:
    return result._solution


def batch_of(result: Segmentation) -> Batch:
    """The images that a result was made from."""
    return result._batch


def with_mask(result: Segmentation, mask: Array) -> Segmentation:
    """The same fit with another mask, on the same device. The result's images must be in memory."""
    result._require_in_memory("mask")
    return made_from(Segmentation(result._solution, result._index, mask), result._picture)


def made_from(result: T, image: object) -> T:
    """Let a `Segmentation` remember the `Picture` that it is of, whose scale and channels are measured."""
    if isinstance(image, Picture) and isinstance(result, Segmentation):
        result._picture = image
    return result


def picture_of(item: object) -> Picture | None:
    """The `Picture` that a `Segmentation` was made from. Its validity masks may be missing."""
    return item._picture if isinstance(item, Segmentation) else None


def scalar(array: Any) -> Any:
    """A NumPy scalar for a single image; CuPy has none, and keeps its 0-d array."""
    return array[()] if getattr(array, "ndim", None) == 0 else array
