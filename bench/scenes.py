"""Pictures drawn with NumPy alone, because a GPU machine may have no imaging library.

Each function returns `N_PICTURES` different square pictures, which are the same on every machine.
"""

from functools import cache

import numpy as np

from .inputs import N_PICTURES


def smooth_noise(side: int, seed: int, falloff: float = 1.5) -> np.ndarray:
    """Smooth noise (N_PICTURES, side, side) with mean 0 and standard deviation 1.

    As in a photograph, the amplitude falls as the spatial frequency rises. A larger `falloff` is smoother.
    """
    noise = np.random.default_rng(seed).normal(size=(N_PICTURES, side, side))
    frequency = side * np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    field = np.fft.irfft2(np.fft.rfft2(noise) / (frequency + 4) ** falloff, (side, side))
    field -= field.mean((1, 2), keepdims=True)
    return field / field.std((1, 2), keepdims=True)


@cache
def masks(side: int) -> np.ndarray:
    """A large ragged object in the middle, with holes in it and specks around it."""
    y, x = np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    return np.hypot(y, x) + 0.15 * smooth_noise(side, 0) < 0.6


@cache
def floats(side: int) -> np.ndarray:
    """float32 from 0 to 1: a bright object on an uneven background."""
    return (0.3 + 0.35 * masks(side) + 0.08 * smooth_noise(side, 1)).clip(0, 1).astype(np.float32)


def grey(side: int, bits: int = 8) -> np.ndarray:
    return np.rint(floats(side) * (2**bits - 1)).astype(np.uint8 if bits <= 8 else np.uint16)


def noise(side: int) -> np.ndarray:
    """uint16 with every level equally likely, which is the worst case for a histogram."""
    return np.random.default_rng(0).integers(0, 1 << 16, (N_PICTURES, side, side), np.uint16)


@cache
def mottle(side: int) -> np.ndarray:
    """uint8 RGB with no distinct clusters of colour, so that a fit converges slowly."""
    shades = (
        np.stack([smooth_noise(side, seed) for seed in (2, 3, 4)], -1) * 14
        + smooth_noise(side, 5)[..., None] * 24
    )
    return np.add(shades, 120).clip(0, 255).astype(np.uint8)


@cache
def colour(side: int) -> np.ndarray:
    """uint8 RGB: a yellow object on a green background."""
    tint = np.where(masks(side)[..., None], (70, 40, -50), (-60, -20, -50))
    return (mottle(side) + tint).clip(0, 255).astype(np.uint8)


def patches(side: int, inside: tuple[int, int, int], outside: tuple[int, int, int]) -> np.ndarray:
    """uint8 RGB: ragged patches of one colour on another, unevenly lit."""
    paint = np.where(smooth_noise(side, 7)[..., None] > 0.7, inside, outside)
    return (paint * (1 + 0.15 * smooth_noise(side, 8, 1)[..., None])).clip(0, 255).astype(np.uint8)


def field(side: int) -> np.ndarray:
    return patches(side, (70, 130, 50), (125, 105, 85))


def fruit(side: int) -> np.ndarray:
    return patches(side, (200, 40, 30), (70, 110, 60))


def cells(side: int) -> np.ndarray:
    """uint8: round bright objects, about 24 pixels wide, on a dark background."""
    y, x = np.ogrid[:side, :side]
    lit = np.sin(y / 12 + smooth_noise(side, 9, 3)) * np.sin(x / 12 + smooth_noise(side, 10, 3)) > 0.6
    return (15 + 120 * lit + 3 * smooth_noise(side, 11, 0)).clip(0, 255).astype(np.uint8)


def strokes(side: int) -> np.ndarray:
    """uint8: thin dark curves on uneven paper."""
    inked = abs(smooth_noise(side, 12, 2.5) % 0.5) < 0.05
    return (200 - 140 * inked + 8 * smooth_noise(side, 13)).clip(0, 255).astype(np.uint8)


def films(side: int) -> np.ndarray:
    """uint8 mammograms: a breast against the left edge, the muscle in its upper corner, and a label."""
    y, x = np.ogrid[0 : 1 : side * 1j, 0 : 1 : side * 1j]
    depth = 1 - np.hypot(x / 0.6, (y - 0.42) / 0.52)
    tissue = 70 + 60 * np.clip(depth * 8, 0, 1) + 12 * smooth_noise(side, 6) + 60 * (x < 0.22 - y / 2)
    film = np.where(depth > 0, tissue, 8)
    film[:, (abs(x - 0.85) < 0.06) & (abs(y - 0.15) < 0.08)] = 240
    return film.clip(0, 255).astype(np.uint8)
