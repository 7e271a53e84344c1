"""Small pictures for the pages."""

import base64

import numpy as np

from ... import files
from ...core.display import overlay, to_rgb
from ...picture import Picture

_SIDE = 224
_SAMPLES = 2  # along each side of a thumbnail's pixel


class Thumbnailer:
    """Makes small copies of the arrays of one picture. Of a stack, `plane` or the middle one."""

    def __init__(self, shape: tuple[int, ...], plane: int | None = None) -> None:
        self._plane = tuple(size // 2 if plane is None else plane for size in shape[:-2])
        scale = min(1, _SIDE / max(shape[-2:]))
        self.step = _SAMPLES if scale < 1 else 1
        self._rows, self._columns = (
            np.linspace(0, s - 1, self.step * max(1, round(s * scale))).astype(int) for s in shape[-2:]
        )

    def sampled(self, array: np.ndarray) -> np.ndarray:
        """This comes first, so that the cost does not grow with the picture."""
        return array[self._plane].take(self._rows, 0).take(self._columns, 1)

    def averaged(self, rgb: np.ndarray) -> np.ndarray:
        n = self.step
        total = np.add.reduce([rgb[i::n, j::n] for i in range(n) for j in range(n)], dtype=np.uint16)
        return (total // (n * n)).astype(np.uint8)

    def rgb(
        self, pixels: np.ndarray, channel_axis: int | None, sampled_valid: np.ndarray | None
    ) -> np.ndarray:
        return self.averaged(to_rgb(self.sampled(pixels), channel_axis, sampled_valid))

    def beside(self, sampled_rgb: np.ndarray, sampled_mask: np.ndarray) -> str:
        """The overlay is drawn before it is averaged, lest its outlines hide small things."""
        pair = np.hstack([overlay(sampled_rgb, sampled_mask), to_rgb(sampled_mask * np.uint8(255), None)])
        return encoded(self.averaged(pair))


class BandThumbnailer(Thumbnailer):
    """Samples a picture in its file as the bands of its mask go by, while their rows are decoded."""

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
        return self.beside(to_rgb(pixels, self._picture.channel_axis, *valid), mask)


def encoded(rgb: np.ndarray) -> str:
    """A JPEG in base 64."""
    return base64.b64encode(files.encode_jpeg(rgb)).decode()


def thumbnail(picture: Picture, mask: np.ndarray, plane: int | None = None) -> str:
    """An overlay with its mask beside it, encoded."""
    shrinker = Thumbnailer(mask.shape, plane)
    valid = None if picture.valid is None else shrinker.sampled(picture.valid)
    rgb = to_rgb(shrinker.sampled(picture.pixels), picture.channel_axis, valid)
    return shrinker.beside(rgb, shrinker.sampled(mask))
