"""Batches made from the sample pictures that ship with scikit-image.

A batch repeats the same few pictures in order. A slow peer can therefore be given a shorter batch and still
see the same mix. Pillow and scikit-image are imported inside the functions, because the GPU benchmark imports
this file and must run without them.
"""

from functools import cache
from importlib import resources

import numpy as np

GREY = ("camera.png", "coins.png", "cell.png", "page.png")
COLOUR = ("astronaut.png", "coffee.png", "chelsea.png", "ihc.png")
N_PICTURES = 4  # The number of different pictures in a batch.


def picture(name: str, mode: str, side: int) -> np.ndarray:
    """One of scikit-image's sample files, in a Pillow `mode`, resized to (side, side)."""
    from PIL import Image

    with (resources.files("skimage") / "data" / name).open("rb") as file:
        return np.asarray(Image.open(file).convert(mode).resize((side, side), Image.Resampling.BICUBIC))


def repeated(pictures: np.ndarray, count: int) -> np.ndarray:
    """A batch of `count` images that repeats `pictures` in order."""
    return pictures[np.arange(count) % len(pictures)]


@cache
def grey(count: int, side: int, bits: int = 8) -> np.ndarray:
    """(count, side, side). At 16 bits the low byte is noise, so the whole range of levels is in use."""
    pictures = np.stack([picture(name, "L", side) for name in GREY])
    if bits == 16:
        pictures = pictures.astype(np.uint16) << 8 | np.random.default_rng(0).integers(
            0, 256, pictures.shape, np.uint16
        )
    return repeated(pictures, count)


@cache
def colour(count: int, side: int) -> np.ndarray:
    """uint8 RGB (count, side, side, 3)."""
    return repeated(np.stack([picture(name, "RGB", side) for name in COLOUR]), count)


def lab(image: np.ndarray) -> np.ndarray:
    """An RGB image as (pixels, 3) Lab values. They are float32, because the peers are fastest in it."""
    from skimage.color import rgb2lab

    return rgb2lab(image * np.float32(1 / 255)).reshape(-1, 3)
