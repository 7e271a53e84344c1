"""What the drawn sets share: textures, shapes, a camera, and encoders."""

import io
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import tifffile
from PIL import Image
from skimage.draw import ellipse
from skimage.filters import gaussian

Files: TypeAlias = Iterator[tuple[str, bytes]]  # each file's relative path and content


def texture(rng: np.random.Generator, shape: tuple[int, ...], sigma: float) -> np.ndarray:
    """Smooth noise with a standard deviation of 1, whose blobs are a few `sigma` wide."""
    noise = gaussian(rng.standard_normal(shape), sigma, mode="wrap")
    return (noise - noise.mean()) / noise.std()


def oval(
    shape: tuple[int, ...], centre: Any, length: float, width: float, angle: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of an ellipse. `length` and `width` are its radii; at `angle` 0 it is upright."""
    return ellipse(centre[0], centre[1], length, width, shape[:2], rotation=angle)


def scatter(rng: np.random.Generator, shape: tuple[int, ...], n: int, gap: float, margin: float) -> list[Any]:
    """`n` points that are `gap` from each other and `margin` from the edges. There must be room for them."""
    points: list[Any] = []
    while len(points) < n:
        point = rng.uniform(margin, np.subtract(shape[:2], margin))
        if all(np.linalg.norm(point - other) >= gap for other in points):
            points.append(point)
    return points


def photographed(rng: np.random.Generator, scene: np.ndarray, noise: float) -> np.ndarray:
    """An 8-bit picture of a grey or RGB scene, with a lens's blur and a sensor's noise."""
    blurred = gaussian(scene, 0.6, channel_axis=-1 if scene.ndim == 3 else None)
    return rng.normal(blurred, noise).clip(0, 255).round().astype(np.uint8)


def encoded(pixels: np.ndarray, format: str = "png", **options: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, format, **options)
    return file.getvalue()


def tiff(pixels: np.ndarray, **options: Any) -> bytes:
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()
