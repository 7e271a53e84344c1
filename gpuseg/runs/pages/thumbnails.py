"""Thumbnails for the HTML pages.

A picture is first sampled on a regular grid, so that the cost does not grow with its size. Each square of
samples is then averaged into one pixel of the thumbnail.
"""

import base64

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


class BandThumbnailer(Thumbnailer):
    """Makes the thumbnail of a picture that is read on demand, one band of rows at a time.

    Call `add` with each band of the mask as it is made. The picture's rows are then still in the reader's
    cache, so they are not decoded again.
    """

    def __init__(self, picture: Picture) -> None:
        super().__init__(picture.shape)
        self._picture = picture
        self._samples: list[list[np.ndarray]] = []

    def add(self, top: int, mask: np.ndarray) -> None:
        sources = [each for each in (self._picture.pixels, self._picture.valid) if each is not None]
        for row in self._rows[(self._rows >= top) & (self._rows < top + len(mask))].tolist():
            lines = [mask[row - top], *(each[row : row + 1][0] for each in sources)]
            self._samples.append([line[self._columns] for line in lines])

    def thumbnail(self) -> str:
        mask, pixels, *valid = map(np.array, zip(*self._samples, strict=True))
        return self.overlay_and_mask(to_rgb(pixels, self._picture.channel_axis, *valid), mask)


def jpeg_base64(rgb: np.ndarray) -> str:
    """A JPEG in base 64."""
    return base64.b64encode(files.encode_jpeg(rgb)).decode()


def thumbnail(picture: Picture, mask: np.ndarray, plane: int | None = None) -> str:
    """The overlay with the mask beside it, as a JPEG in base 64. `mask` is bool, or numbers its objects."""
    thumbnailer = Thumbnailer(mask.shape, plane)
    valid = None if picture.valid is None else thumbnailer.sampled(picture.valid)
    rgb = to_rgb(thumbnailer.sampled(picture.pixels), picture.channel_axis, valid)
    return thumbnailer.overlay_and_mask(rgb, thumbnailer.sampled(mask))
