"""`Picture`: an image's pixels, together with what its file says about them."""

import math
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
    pixel_size : the height and width of a pixel in millimetres, if the file says. A dpi is not such a scale.
    saved_as_rgb : whether the file holds three equal channels, which `pixels` has as one grey channel.
    solid : bool ([N,] H, W), True where a pixel is at least half opaque; None if no pixel is transparent.
    orientation : the EXIF orientation, 1 to 8, that was applied to the stored pixels; 1 changes nothing.
    channel_names : a name for each channel, unless they are just the red, green and blue of a colour picture.
        A channel that the file does not name is called by its number, from "1".
    depth : how many planes of a stack make one volume, if the file says. The stack is then N / depth volumes,
        such as time points, one after another. It is 1 for a series of flat images.
    plane_spacing : the distance between the planes of a volume in millimetres, if the file says.
    geo_tags : the GeoTIFF tags that place a map on the earth, each as (code, type, count, value).
    nifti_header : the header of a NIfTI file, which places its voxels in space.

    For an image that does not fit in memory, `pixels` and `valid` may be any (H, W[, C]) objects that have
    `shape` and `dtype` and return an array for a slice of rows, such as Zarr arrays. A method's result then
    has `bands()` in place of `mask`.
    """

    pixels: np.ndarray
    channel_axis: int | None = None
    valid: np.ndarray | None = None
    peak: float | None = None
    pixel_size: tuple[float, float] | None = None
    saved_as_rgb: bool = False
    solid: np.ndarray | None = None
    orientation: int = 1
    channel_names: tuple[str, ...] | None = None
    depth: int | None = None
    plane_spacing: float | None = None
    geo_tags: tuple[tuple[Any, ...], ...] | None = None
    nifti_header: bytes | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape without channels, which is the shape of a mask."""
        return self.pixels.shape if self.channel_axis is None else self.pixels.shape[:-1]

    @property
    def is_stack(self) -> bool:
        return len(self.shape) > 2

    @property
    def volumes_shape(self) -> tuple[int, int, int, int]:
        """`shape` as (T, Z, H, W). A stack whose file does not name its axes is taken to be one volume."""
        *planes, height, width = self.shape
        count = math.prod(planes)
        depth = self.depth if self.depth and not count % self.depth else count
        return count // max(depth, 1), depth, height, width

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype=dtype, copy=copy)
