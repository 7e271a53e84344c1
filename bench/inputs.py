"""Batches made from the pictures inside scikit-image's wheel.

A batch repeats its pictures in order, so a slow peer that is given whole cycles sees the same mix.
Pillow and scikit-image are imported late, since the GPU's benchmark shares this file and needs neither.
"""

from functools import cache
from importlib import resources

import numpy as np

GREY = ("camera.png", "coins.png", "cell.png", "page.png")
COLOUR = ("astronaut.png", "coffee.png", "chelsea.png", "ihc.png")
CYCLE = 4


def picture(name: str, mode: str, side: int) -> np.ndarray:
    from PIL import Image

    with (resources.files("skimage") / "data" / name).open("rb") as file:
        return np.asarray(Image.open(file).convert(mode).resize((side, side), Image.Resampling.BICUBIC))


def repeated(cycle: np.ndarray, count: int) -> np.ndarray:
    return cycle[np.arange(count) % len(cycle)]


@cache
def grey(count: int, side: int, bits: int = 8) -> np.ndarray:
    """(count, side, side). At 16 bits the low byte is noise, so the whole range of levels is in use."""
    cycle = np.stack([picture(name, "L", side) for name in GREY])
    if bits == 16:
        cycle = cycle.astype(np.uint16) << 8 | np.random.default_rng(0).integers(
            0, 256, cycle.shape, np.uint16
        )
    return repeated(cycle, count)


@cache
def colour(count: int, side: int) -> np.ndarray:
    """uint8 RGB (count, side, side, 3)."""
    return repeated(np.stack([picture(name, "RGB", side) for name in COLOUR]), count)


def lab(image: np.ndarray) -> np.ndarray:
    """(pixels, 3) in scikit-image's Lab, as float32, in which the peers are fastest."""
    from skimage.color import rgb2lab

    return rgb2lab(image * np.float32(1 / 255)).reshape(-1, 3)
