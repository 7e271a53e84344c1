"""Photographs of red fruit among leaves. Some of the fruit touch."""

from collections.abc import Sequence

import numpy as np

from .drawing import Files, encoded, oval, photographed, scatter

SHAPE = (300, 400)
RED = (205, 42, 34)


def draw() -> Files:
    rng = np.random.default_rng(5)
    for number, count in enumerate((5, 8, 11, 14), 1):
        jpeg, labels = photograph(rng, [RED] * count)
        yield f"photos/{number}.jpg", jpeg
        yield f"truth/{number}.png", encoded(labels)


def photograph(rng: np.random.Generator, colours: Sequence[tuple[int, int, int]]) -> tuple[bytes, np.ndarray]:
    """A JPEG with one fruit of each of the colours, and an image in which the fruit are numbered from 1."""
    scene, labels = np.full((*SHAPE, 3), (28.0, 44, 26)), np.zeros(SHAPE, np.uint8)
    for centre in rng.uniform(0, SHAPE, (260, 2)):
        leaf = oval(SHAPE, centre, rng.uniform(18, 34), rng.uniform(7, 13), rng.uniform(0, np.pi))
        scene[leaf] = rng.normal((66, 122, 52), 6) * rng.uniform(0.55, 1.25)
    centres = scatter(rng, SHAPE, len(colours), gap=42, margin=30)
    for label, (centre, colour) in enumerate(zip(centres, colours, strict=True), 1):
        radius = rng.uniform(20, 25)
        fruit = oval(SHAPE, centre, radius, 0.94 * radius, rng.uniform(0, np.pi))
        from_light = np.linalg.norm(np.transpose(fruit) - centre + 0.3 * radius, axis=1) / radius
        scene[fruit] = np.outer(1.1 - 0.3 * from_light**2, rng.normal(colour, 6))
        labels[fruit] = label
    return encoded(photographed(rng, scene, 3), "jpeg", quality=92), labels
