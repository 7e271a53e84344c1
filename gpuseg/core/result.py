"""What every method returns."""

import operator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..kernels.language import Array
from . import derived, display
from .batch import Batch
from .validation import Settings


class Segmentation:
    """The masks and fits of a batch of images. Arrays are on the input's device; `...` is its batch shape.

    `result[i]` is the result of `images[i]`. The methods look at the input again, so leave it unchanged
    until you have called them.

    Attributes
    ----------
    mask : bool (..., H, W), the foreground. With two clusters it may share its memory with `labels`.
    labels : uint8 (..., H, W), 0 to k - 1 from the darkest centre to the lightest; 0 at invalid pixels.
    centers : float64 (..., k) in the input's units for grey, (..., k, C) in the colour space's for colour.
    threshold : float64 (...), the mean of the two highest centres; None for colour.
    k : (...), the clusters that each image has. If it has fewer values than were asked for, its lightest
        centre fills the rest of `centers`.
    n_iter, converged : (...), the iterations used, and whether the centres had then stopped moving.
    found : from `segment` and `adaptive_kmeans`, the target that was sought: a string for one image, and else
        a NumPy array (...) of them. None from other methods, as are the next three.
    doubt : float64 (...), from 0 to 1: how likely the mask is to be wrong. From 0.5, look at it.
    rival : like `found`, the next best guess; empty if the target was named.
    scene_pixels : int64 (...), the valid pixels that are the scene, and no frame, fill or scale bar.
    """

    found: Any = None
    doubt: Array | None = None
    rival: Any = None
    scene_pixels: Array | None = None

    def __init__(
        self,
        *,
        labels: Array,
        centers: Array,
        k: Array,
        n_iter: Array,
        converged: Array,
        batch: Batch,
        settings: Settings,
        mask: Array | None,
        colours: np.ndarray | None,
    ) -> None:
        if settings.auto_k:
            settings = _trimmed(settings, k)
            keep = (slice(None),) * len(batch.leading_shape) + (slice(settings.k),)
            centers, colours = centers[keep], None if colours is None else colours[keep]
        self.labels, self.centers = labels, centers
        self.k, self.n_iter, self.converged = scalar(k), scalar(n_iter), scalar(converged)
        self._batch, self._settings, self._colours = batch, settings, colours
        if mask is not None:
            self.mask = mask

    @cached_property
    def mask(self) -> Array:
        if self._settings.k == 2:
            return self.labels.view(bool)
        input_backend = self._batch.input_backend
        with input_backend.current():
            top = input_backend.xp.asarray(input_backend.xp.maximum(self.k - 1, 1)).astype(np.uint8)
            return self.labels == top.reshape(top.shape + (1,) * (self.labels.ndim - top.ndim))

    @cached_property
    def threshold(self) -> Array | None:
        if self._colours is not None:
            return None
        with self._batch.input_backend.current():
            return scalar(threshold_of(self._batch.input_backend.xp, self.centers))

    @cached_property
    def valid_pixels(self) -> np.ndarray:
        """int64 (...) on the host: `scene_pixels` where those are counted, and else all valid ones."""
        if self.scene_pixels is None:
            return scalar(derived.valid_pixels(self._batch))
        return scalar(np.asarray(self._batch.input_backend.get(self.scene_pixels)))

    @cached_property
    def foreground_share(self) -> np.ndarray:
        """float64 (...) on the host: the foreground's share of `valid_pixels`, as in results.csv."""
        masks = self._batch.input_backend.get(self.mask).reshape(*self._batch.leading_shape, self._batch.size)
        return np.minimum(np.count_nonzero(masks, -1) / np.maximum(self.valid_pixels, 1), 1)

    def __len__(self) -> int:
        if not self._batch.leading_shape:
            raise TypeError("the result of a single image has no length")
        return self._batch.leading_shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, i: int) -> "Segmentation":
        return Member(self, range(len(self))[operator.index(i)])

    def __repr__(self) -> str:
        size = " x ".join(map(str, self._batch.user_shape))
        return f"<Segmentation of {size} by {self._settings.method}, k={self._settings.k}>"

    def _repr_png_(self) -> bytes | None:
        """A notebook shows the overlays of the first few images."""
        return derived.preview(self._batch, self.mask) if self._batch.count else None

    def memberships(self) -> Array:
        """float32 (..., k, H, W): each pixel's share in each cluster of `fcm`; 0 at invalid pixels."""
        if self._settings.m is None:
            raise ValueError(f"memberships come from fcm, not from {self._settings.method}")
        centres = self._batch.input_backend.get(self.centers) if self._colours is None else self._colours
        return derived.memberships(self._batch, self._settings, centres, self.k, self._colours is None)

    def quantized(self) -> Array:
        """The images, in their own type, with each pixel replaced by its centre. Channels come last."""
        return derived.quantized(self._batch, self._settings, self.labels, self.centers, self._colours)

    def overlay(self) -> np.ndarray:
        """uint8 RGB (..., H, W, 3) on the host: the foreground outlined, and the rest faded."""
        return display.overlay(
            derived.as_rgb(self._batch, stretch=True), self._batch.input_backend.get(self.mask)
        )

    def cutout(self) -> np.ndarray:
        """uint8 RGBA (..., H, W, 4) on the host: the images, transparent outside the foreground."""
        opacity = self._batch.input_backend.get(self.mask)[..., None] * np.uint8(255)
        return np.concatenate([derived.as_rgb(self._batch, stretch=False), opacity], -1)


class Member(Segmentation):
    """The result of one image of a batch. It costs almost nothing until it is used."""

    def __init__(self, whole: Segmentation, i: int) -> None:
        self._whole, self._i = whole, i

    @cached_property
    def _settings(self) -> Settings:  # type: ignore[override]
        return _trimmed(self._whole._settings, self.k)


class _Part:
    """An attribute of a `Member`: its part of the batch's, taken at first use."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, member: Member | None, owner: type) -> Any:
        if member is None:
            return self
        whole = getattr(member._whole, self.name)
        part = None if whole is None else whole[member._i]
        if part is not None and self.name in ("centers", "_colours") and member._whole._settings.auto_k:
            part = part[(slice(None),) * len(member._batch.leading_shape) + (slice(member._settings.k),)]
        vars(member)[self.name] = part = str(part) if isinstance(part, np.str_) else part
        return part


_FIELDS = "mask", "labels", "centers", "threshold", "k", "n_iter", "converged", "found", "doubt", "rival"
for _name in (*_FIELDS, "scene_pixels", "_colours", "_batch"):
    setattr(Member, _name, _Part(_name))


def _trimmed(settings: Settings, found: Array) -> Settings:
    """Where k was chosen, without the places that no image uses."""
    return replace(settings, k=max(int(found.max()) if found.size else 0, 2)) if settings.auto_k else settings


def threshold_of(xp: Any, centres: Array) -> Array:
    """The cut below the highest centre, as `rules.labelling.between` places it."""
    top = centres[..., -1]
    below = xp.where(centres < top[..., None], centres, centres[..., :1]).max(-1)
    middle = below * 0.5 + top * 0.5
    return xp.where(middle < top, middle, below)


def scalar(array: Any) -> Any:
    """A NumPy scalar for a single image; CuPy has none, and keeps its 0-d array."""
    return array[()] if array.ndim == 0 else array
