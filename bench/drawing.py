"""Disturbances: changes to a picture, such as a frame or a flip, that should leave its mask as it was.

`disturb` returns a `View`, which holds the new pixels and says which original pixel each of them shows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

BLACK, GREY, WHITE = 0.0, 0.5, 1.0  # Intensities, as fractions of the pixel type's maximum.
INTENSITIES = {"black": BLACK, "white": WHITE, "grey": GREY}


class View(NamedTuple):
    pixels: np.ndarray  # (H, W[, C])
    source: np.ndarray  # (H, W): the flat index of the original pixel, or -1 where none is visible.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    def visible_values(self, original: np.ndarray) -> np.ndarray:
        """The values of an original (H, W) array, in the order of `pixels[source >= 0]`."""
        return original.ravel()[self.source[self.source >= 0]]


def moved(view: View, move: Callable[[np.ndarray], np.ndarray]) -> View:
    """Apply the same rearrangement to the pixels and to their sources."""
    return View(*(np.ascontiguousarray(move(each)) for each in view))


def painted(view: View, where: Any, intensity: float) -> View:
    """Paint over part of a view. `where` is an index, or a float (H, W) array of opacities from 0 to 1."""
    pixels, source = view.pixels.copy(), view.source.copy()
    level = intensity if pixels.dtype.kind == "f" else round(intensity * np.iinfo(pixels.dtype).max)
    if isinstance(where, np.ndarray) and where.dtype.kind == "f":
        opacity, where = where, where > 0
        level = pixels[where] + (opacity[where] * (level - pixels[where].astype(float)).T).T
    pixels[where], source[where] = level, -1
    return View(pixels, source)


def padded(view: View, rows: tuple[int, int], columns: tuple[int, int], intensity: float) -> View:
    """Add so many `rows` above and below, and `columns` left and right, filled with `intensity`."""
    source = np.pad(view.source, (rows, columns), constant_values=-1)
    pixels = np.pad(view.pixels, (rows, columns, (0, 0))[: view.pixels.ndim])
    return painted(View(pixels, source), source < 0, intensity)


def lettering(shape: tuple[int, ...], text: str, left: int, base: int, height: int) -> np.ndarray:
    """The (H, W) opacities of anti-aliased text, `height` pixels tall, with its baseline on row `base`."""
    font, thickness, opacity = cv2.FONT_HERSHEY_SIMPLEX, max(1, height // 9), np.zeros(shape, np.uint8)
    size = cv2.getFontScaleFromHeight(font, height, thickness)
    cv2.putText(opacity, text, (left, base), font, size, 255, thickness, cv2.LINE_AA)
    return opacity / 255


def random_length(length: int, rng: Generator, low: float, high: float, minimum: int = 1) -> int:
    """A random number of pixels, from `low` to `high` times `length`."""
    return max(minimum, round(length * rng.uniform(low, high)))


def thin_frame(view: View, rng: Generator, intensity: float) -> View:
    """Replace the outermost pixels with a frame, so that the size does not change."""
    return padded(moved(view, lambda each: each[1:-1, 1:-1]), (1, 1), (1, 1), intensity)


def wide_frame(view: View, rng: Generator, intensity: float) -> View:
    """Add a frame around the picture, which makes it larger."""
    width = random_length(min(view.shape), rng, 0.03, 0.1)
    return padded(view, (width, width), (width, width), intensity)


def jpeg_frame(view: View, rng: Generator) -> View | None:
    if view.pixels.dtype != np.uint8:
        return None
    pixels, source = wide_frame(view, rng, WHITE)
    order = np.s_[..., ::-1] if pixels.ndim == 3 else ...  # OpenCV's codecs take BGR
    encoded = cv2.imencode(".jpg", pixels[order], (cv2.IMWRITE_JPEG_QUALITY, 90))[1]
    return View(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)[order].copy(), source)


def square(view: View, rng: Generator) -> View:
    """Pad with black to a square. Its side is at least 5/4 of the short side, so there is always padding."""
    side = max(*view.shape, min(view.shape) * 5 // 4)
    rows, columns = (((side - length) // 2, (side - length + 1) // 2) for length in view.shape)
    return padded(view, rows, columns, BLACK)


def rotation(view: View, rng: Generator) -> View:
    height, width = view.shape
    angle = rng.uniform(5, 20) * rng.choice((-1, 1))
    rotate = partial(
        cv2.warpAffine, M=cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1), dsize=(width, height)
    )
    source = rotate(view.source + 1.0, flags=cv2.INTER_NEAREST).astype(int) - 1
    source[rotate(np.ones(view.shape, np.float32)) < 0.999] = -1  # These are blended with the fill.
    return View(rotate(view.pixels), source)


def strip(view: View, rng: Generator) -> View:
    rows, columns = (random_length(length, rng, 0.08, 0.2) for length in view.shape)
    sides = np.s_[:rows], np.s_[-rows:], np.s_[:, :columns], np.s_[:, -columns:]
    return painted(view, sides[rng.integers(4)], BLACK)


def round_field(view: View, rng: Generator) -> View:
    height, width = view.shape
    y, x = np.ogrid[:height, :width]
    radius = random_length(min(height, width), rng, 0.46, 0.55)
    return painted(view, np.hypot(y - (height - 1) / 2, x - (width - 1) / 2) > radius, BLACK)


def banner(view: View, rng: Generator) -> View:
    """Add white text on black below the picture, as an electron microscope does."""
    height = random_length(min(view.shape), rng, 0.07, 0.12, 12)
    view = padded(view, (0, height), (0, 0), BLACK)
    text = f"EHT = 15.0 kV   WD = {rng.uniform(4, 12):.1f} mm   Mag = {rng.integers(2, 90)} K X   SE2"
    return painted(view, lettering(view.shape, text, 4, view.shape[0] - height // 3, height // 2), WHITE)


def scale_bar(view: View, rng: Generator, intensity: float) -> View:
    (height, width), short = view.shape, min(view.shape)
    length, thickness = random_length(width, rng, 0.15, 0.25), random_length(short, rng, 0.008, 0.02, 2)
    margin = random_length(short, rng, 0.03, 0.06)
    left, top = rng.choice((margin, width - margin - length)).item(), height - margin - thickness
    text, size = f"{rng.choice((20, 50, 100))} um", random_length(short, rng, 0.035, 0.05, 7)
    view = painted(view, np.s_[top : top + thickness, left : left + length], intensity)
    return painted(view, lettering(view.shape, text, left, top - size // 2, size), intensity)


def boxed_scale_bar(view: View, rng: Generator, box_intensity: float) -> View:
    """A bar and its caption on a plain box, in or near a lower corner."""
    (height, width), short = view.shape, min(view.shape)
    rows, columns = random_length(short, rng, 0.08, 0.13, 14), random_length(width, rng, 0.18, 0.3, 40)
    margin = random_length(short, rng, 0.01, 0.04) * rng.integers(2).item()
    left, top = rng.choice((margin, width - margin - columns)).item(), height - margin - rows
    view = painted(view, np.s_[top : top + rows, left : left + columns], box_intensity)
    bar = np.s_[top + rows * 7 // 10 : top + rows * 8 // 10, left + columns // 10 : left + columns * 9 // 10]
    text = lettering(view.shape, "50 um", left + columns // 5, top + rows * 11 // 20, rows * 2 // 5)
    return painted(painted(view, bar, 1 - box_intensity), text, 1 - box_intensity)


def time_stamp(view: View, rng: Generator) -> View:
    (height, width), short = view.shape, min(view.shape)
    size, margin = random_length(short, rng, 0.03, 0.055, 8), random_length(short, rng, 0.02, 0.05)
    text = rng.choice(("00:{:02}:30", "t = {} min", "2024/06/{:02} 14:05")).format(rng.integers(1, 29))
    left = rng.choice((margin, max(width - margin - len(text) * size * 4 // 5, 0))).item()
    base = rng.choice((margin + size, height - margin)).item()
    return painted(view, lettering(view.shape, text, left, base, size), WHITE)


def soft_round_field(view: View, rng: Generator) -> View:
    """The edge of a field stop that is out of focus."""
    height, width = view.shape
    y, x = np.ogrid[:height, :width]
    radius, blur = (random_length(min(height, width), rng, *each) for each in ((0.48, 0.55), (0.02, 0.06)))
    inside = radius - np.hypot(y - (height - 1) / 2, x - (width - 1) / 2)
    return painted(view, (1 - inside / blur).clip(0, 1), BLACK)


def hot_pixels(view: View, rng: Generator) -> View:
    return painted(view, np.unravel_index(rng.choice(view.source.size, 25, replace=False), view.shape), WHITE)


DISTURBANCES: dict[str, Callable[[View, Generator], View | None]] = {
    **{
        f"1 px {name} frame": partial(thin_frame, intensity=intensity)
        for name, intensity in INTENSITIES.items()
    },
    **{
        f"wide {name} frame": partial(wide_frame, intensity=intensity)
        for name, intensity in INTENSITIES.items()
    },
    "wide white frame, as JPEG": jpeg_frame,
    "padding to a square": square,
    "rotation with zero fill": rotation,
    "zero strip": strip,
    "round field of view": round_field,
    "data banner": banner,
    "white scale bar": partial(scale_bar, intensity=WHITE),
    "black scale bar": partial(scale_bar, intensity=BLACK),
    "scale bar in a white box": partial(boxed_scale_bar, box_intensity=WHITE),
    "scale bar in a black box": partial(boxed_scale_bar, box_intensity=BLACK),
    "time stamp": time_stamp,
    "round field of view with a soft edge": soft_round_field,
    "25 hot pixels": hot_pixels,
    "flip": lambda view, rng: moved(view, partial(np.flip, axis=rng.integers(2))),
    "transposition": lambda view, rng: moved(view, lambda each: each.swapaxes(0, 1)),
    "crop of one row": lambda view, rng: moved(view, lambda each: each[1:]),
}


def disturb(name: str, pixels: np.ndarray, seed: str = "") -> View | None:
    """Apply the named disturbance, or return None if it does not apply to this pixel type.

    The same `seed`, such as a file's name, always gives the same result.
    """
    height, width = pixels.shape[:2]
    original = View(pixels, np.arange(height * width).reshape(height, width))
    return DISTURBANCES[name](original, np.random.default_rng(list(f"{name}/{seed}".encode())))
