"""Disturbances: things drawn on a picture, or done to it, that should leave its mask as it was.

`disturb(name, pixels, seed)` gives the new pixels and, for each, which of the old ones it shows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

BLACK, GREY, WHITE = 0.0, 0.5, 1.0  # as shares of the type's maximum
SHADES = {"black": BLACK, "white": WHITE, "grey": GREY}


class View(NamedTuple):
    pixels: np.ndarray  # (H, W[, C])
    source: np.ndarray  # (H, W): the flat index of the original pixel, or -1 where the scene does not show

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    def seen(self, original: np.ndarray) -> np.ndarray:
        """The values of an original (H, W) array, in the order of `pixels[source >= 0]`."""
        return original.ravel()[self.source[self.source >= 0]]


def moved(view: View, move: Callable[[np.ndarray], np.ndarray]) -> View:
    return View(*(np.ascontiguousarray(move(each)) for each in view))


def painted(view: View, where: Any, shade: float) -> View:
    """`where` is an index, or float (H, W) opacities."""
    pixels, source = view.pixels.copy(), view.source.copy()
    level = shade if pixels.dtype.kind == "f" else round(shade * np.iinfo(pixels.dtype).max)
    if isinstance(where, np.ndarray) and where.dtype.kind == "f":
        opacity, where = where, where > 0
        level = pixels[where] + (opacity[where] * (level - pixels[where].astype(float)).T).T
    pixels[where], source[where] = level, -1
    return View(pixels, source)


def padded(view: View, rows: tuple[int, int], columns: tuple[int, int], shade: float) -> View:
    source = np.pad(view.source, (rows, columns), constant_values=-1)
    pixels = np.pad(view.pixels, (rows, columns, (0, 0))[: view.pixels.ndim])
    return painted(View(pixels, source), source < 0, shade)


def lettering(shape: tuple[int, ...], text: str, left: int, base: int, height: int) -> np.ndarray:
    font, thickness, opacity = cv2.FONT_HERSHEY_SIMPLEX, max(1, height // 9), np.zeros(shape, np.uint8)
    size = cv2.getFontScaleFromHeight(font, height, thickness)
    cv2.putText(opacity, text, (left, base), font, size, 255, thickness, cv2.LINE_AA)
    return opacity / 255


def share(length: int, rng: Generator, low: float, high: float, least: int = 1) -> int:
    return max(least, round(length * rng.uniform(low, high)))


def thin_frame(view: View, rng: Generator, shade: float) -> View:
    """Over the outermost pixels."""
    return padded(moved(view, lambda each: each[1:-1, 1:-1]), (1, 1), (1, 1), shade)


def wide_frame(view: View, rng: Generator, shade: float) -> View:
    """Around the picture."""
    width = share(min(view.shape), rng, 0.03, 0.1)
    return padded(view, (width, width), (width, width), shade)


def jpeg_frame(view: View, rng: Generator) -> View | None:
    if view.pixels.dtype != np.uint8:
        return None
    pixels, source = wide_frame(view, rng, WHITE)
    order = np.s_[..., ::-1] if pixels.ndim == 3 else ...  # OpenCV's codecs take BGR
    encoded = cv2.imencode(".jpg", pixels[order], (cv2.IMWRITE_JPEG_QUALITY, 90))[1]
    return View(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)[order].copy(), source)


def square(view: View, rng: Generator) -> View:
    """A picture that is nearly square already gets a square a quarter larger than its short side."""
    side = max(*view.shape, min(view.shape) * 5 // 4)
    rows, columns = (((side - length) // 2, (side - length + 1) // 2) for length in view.shape)
    return padded(view, rows, columns, BLACK)


def rotation(view: View, rng: Generator) -> View:
    height, width = view.shape
    angle = rng.uniform(5, 20) * rng.choice((-1, 1))
    turn = partial(
        cv2.warpAffine, M=cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1), dsize=(width, height)
    )
    source = turn(view.source + 1.0, flags=cv2.INTER_NEAREST).astype(int) - 1
    source[turn(np.ones(view.shape, np.float32)) < 0.999] = -1  # these are blended with the fill
    return View(turn(view.pixels), source)


def strip(view: View, rng: Generator) -> View:
    rows, columns = (share(length, rng, 0.08, 0.2) for length in view.shape)
    sides = np.s_[:rows], np.s_[-rows:], np.s_[:, :columns], np.s_[:, -columns:]
    return painted(view, sides[rng.integers(4)], BLACK)


def round_field(view: View, rng: Generator) -> View:
    height, width = view.shape
    y, x = np.ogrid[:height, :width]
    radius = share(min(height, width), rng, 0.46, 0.55)
    return painted(view, np.hypot(y - (height - 1) / 2, x - (width - 1) / 2) > radius, BLACK)


def banner(view: View, rng: Generator) -> View:
    """White on black below the picture, as an electron microscope writes it."""
    height = share(min(view.shape), rng, 0.07, 0.12, 12)
    view = padded(view, (0, height), (0, 0), BLACK)
    text = f"EHT = 15.0 kV   WD = {rng.uniform(4, 12):.1f} mm   Mag = {rng.integers(2, 90)} K X   SE2"
    return painted(view, lettering(view.shape, text, 4, view.shape[0] - height // 3, height // 2), WHITE)


def scale_bar(view: View, rng: Generator, shade: float) -> View:
    (height, width), short = view.shape, min(view.shape)
    length, thickness = share(width, rng, 0.15, 0.25), share(short, rng, 0.008, 0.02, 2)
    margin = share(short, rng, 0.03, 0.06)
    left, top = rng.choice((margin, width - margin - length)).item(), height - margin - thickness
    text, size = f"{rng.choice((20, 50, 100))} um", share(short, rng, 0.035, 0.05, 7)
    view = painted(view, np.s_[top : top + thickness, left : left + length], shade)
    return painted(view, lettering(view.shape, text, left, top - size // 2, size), shade)


def hot_pixels(view: View, rng: Generator) -> View:
    return painted(view, np.unravel_index(rng.choice(view.source.size, 25, replace=False), view.shape), WHITE)


DISTURBANCES: dict[str, Callable[[View, Generator], View | None]] = {
    **{f"1 px {name} frame": partial(thin_frame, shade=shade) for name, shade in SHADES.items()},
    **{f"wide {name} frame": partial(wide_frame, shade=shade) for name, shade in SHADES.items()},
    "wide white frame, as JPEG": jpeg_frame,
    "padding to a square": square,
    "rotation with zero fill": rotation,
    "zero strip": strip,
    "round field of view": round_field,
    "data banner": banner,
    "white scale bar": partial(scale_bar, shade=WHITE),
    "black scale bar": partial(scale_bar, shade=BLACK),
    "25 hot pixels": hot_pixels,
    "flip": lambda view, rng: moved(view, partial(np.flip, axis=rng.integers(2))),
    "transposition": lambda view, rng: moved(view, lambda each: each.swapaxes(0, 1)),
    "crop of one row": lambda view, rng: moved(view, lambda each: each[1:]),
}


def disturb(name: str, pixels: np.ndarray, seed: str = "") -> View | None:
    """The same for the same `seed`, such as a file's name. None if the pixels' type rules it out."""
    height, width = pixels.shape[:2]
    whole = View(pixels, np.arange(height * width).reshape(height, width))
    return DISTURBANCES[name](whole, np.random.default_rng(list(f"{name}/{seed}".encode())))
