"""Thumbnails for the HTML pages.

A picture is first sampled on a regular grid, so that the cost does not grow with its size. Each square of
samples is then averaged into one pixel of the thumbnail.
"""

import base64
from typing import Any

import numpy as np

from ... import files
from ...core.display import coloured, overlay, parted, to_rgb
from ...picture import Picture

_MAX_SIDE = 224  # The longer side of a thumbnail, in pixels.
_SAMPLES_PER_SIDE = 2  # A thumbnail's pixel is the mean of this many samples, squared.


class Thumbnailer:
    """Makes thumbnails of one picture's arrays. Of a stack it shows `plane`, by default the middle one."""

    def __init__(self, shape: tuple[int, ...], plane: int | None = None) -> None:
        self._plane = tuple(size // 2 if plane is None else plane for size in shape[:-2])
        scale = min(1, _MAX_SIDE / max(shape[-2:]))
        self.step = _SAMPLES_PER_SIDE if scale < 1 else 1
        self._rows, self._columns = (
            np.linspace(0, s - 1, self.step * max(1, round(s * scale))).astype(int) for s in shape[-2:]
        )

    def sampled(self, array: np.ndarray) -> np.ndarray:
        """The values of a full-size array on the sampling grid."""
        return array[self._plane].take(self._rows, 0).take(self._columns, 1)

    def averaged(self, rgb: np.ndarray) -> np.ndarray:
        """Reduce sampled uint8 RGB to the size of the thumbnail."""
        n = self.step
        total = np.add.reduce([rgb[i::n, j::n] for i in range(n) for j in range(n)], dtype=np.uint16)
        return (total // (n * n)).astype(np.uint8)

    def rgb(
        self, pixels: np.ndarray, channel_axis: int | None, sampled_valid: np.ndarray | None
    ) -> np.ndarray:
        return self.averaged(to_rgb(self.sampled(pixels), channel_axis, sampled_valid))

    def overlay_and_mask(self, sampled_rgb: np.ndarray, sampled_mask: np.ndarray) -> str:
        """The overlay with the mask beside it, as a JPEG in base 64.

        The overlay is drawn before the averaging, so that its outlines are thin and do not hide small
        objects. Numbered objects each get an outline and a colour of their own.
        """
        if sampled_mask.dtype == bool:
            pair = np.hstack([overlay(sampled_rgb, sampled_mask), to_rgb(sampled_mask * np.uint8(255), None)])
        else:
            pair = np.hstack([overlay(sampled_rgb, parted(sampled_mask)), coloured(sampled_mask)])
        return jpeg_base64(self.averaged(pair))


class SlabThumbnailer(Thumbnailer):
    """Makes the thumbnail of a picture that is read on demand, from some rows or some planes at a time.

    A `position` is the number of rows, through all the planes, that come before those.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape)
        self._height = shape[-2]
        self._positions = self._rows + self._height * sum(self._plane)
        self._pixels: list[np.ndarray] = []
        self._valid: list[np.ndarray] = []
        self._mask: list[np.ndarray] = []

    def _lines(self, position: int, array: Any, where: slice, is_stack: bool) -> list[np.ndarray]:
        """The samples in `array[where]`. Single rows are read, which the reader has in its cache."""
        count = (where.stop - where.start) * (self._height if is_stack else 1)
        rows = [row for row in (self._positions - position).tolist() if 0 <= row < count]
        if is_stack:
            return [
                array[where.start + row // self._height, row % self._height][self._columns] for row in rows
            ]
        return [array[where.start + row : where.start + row + 1][0][self._columns] for row in rows]

    def add_pixels(self, position: int, part: Picture, where: slice) -> None:
        lines = self._lines(position, part.pixels, where, part.is_stack)
        self._pixels += lines
        if part.valid is None:
            self._valid += [np.ones(len(self._columns), bool)] * len(lines)
        else:
            self._valid += self._lines(position, part.valid, where, part.is_stack)

    def add_mask(self, position: int, mask: np.ndarray) -> None:
        self._mask += self._lines(position, mask, slice(0, len(mask)), mask.ndim > 2)

    def thumbnail(self) -> str:
        pixels = np.array(self._pixels)
        rgb = to_rgb(pixels, -1 if pixels.ndim > 2 else None, np.array(self._valid))
        return self.overlay_and_mask(rgb, np.array(self._mask))


def jpeg_base64(rgb: np.ndarray) -> str:
    """A JPEG in base 64."""
    return base64.b64encode(files.encode_jpeg(rgb)).decode()


def thumbnail(picture: Picture, mask: np.ndarray, plane: int | None = None) -> str:
    """The overlay with the mask beside it, as a JPEG in base 64. `mask` is bool, or numbers its objects."""
    thumbnailer = Thumbnailer(mask.shape, plane)
    valid = None if picture.valid is None else thumbnailer.sampled(picture.valid)
    rgb = to_rgb(thumbnailer.sampled(picture.pixels), picture.channel_axis, valid)
    return thumbnailer.overlay_and_mask(rgb, thumbnailer.sampled(mask))
