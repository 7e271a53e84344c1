"""Pixels together with what their file said about them."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Picture:
    """What `gpuseg.read` returns. Every method takes one in place of an array.

    Attributes
    ----------
    pixels : ([N,] H, W[, C]), upright, without alpha, and higher where the picture is brighter.
    channel_axis : -1 if `pixels` ends in channels, None if it is grey.
    valid : bool ([N,] H, W), False where a pixel is transparent or no-data; None if all are valid.
    peak : the value of full brightness (255, 4095, ...), if the file says.
    pixel_size : the height and width of a pixel in millimetres, if the file says.
    saved_as_rgb : the file holds three equal channels, which `pixels` has as one.
    solid : like `valid`, True where a pixel is at least half opaque; None if no pixel is transparent.
    orientation : the EXIF orientation, 1 to 8, by which the stored pixels were turned; 1 is no turn.

    For an image beyond memory, `pixels` and `valid` may be any (H, W[, C]) objects with `shape` and `dtype`
    that give an array for a slice of rows, such as Zarr arrays. The result then has `bands()` and no `mask`.
    """

    pixels: np.ndarray
    channel_axis: int | None = None
    valid: np.ndarray | None = None
    peak: float | None = None
    pixel_size: tuple[float, float] | None = None
    saved_as_rgb: bool = False
    solid: np.ndarray | None = None
    orientation: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape without channels, which is the shape of a mask."""
        return self.pixels.shape if self.channel_axis is None else self.pixels.shape[:-1]

    @property
    def is_stack(self) -> bool:
        return len(self.shape) > 2

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype=dtype, copy=copy)
