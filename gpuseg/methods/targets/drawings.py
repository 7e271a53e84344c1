"""Ink on a transparent ground. What is opaque is the ink, whatever its colour."""

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch
from ...kernels.language import Array
from .recipes import Recipe
from .scene import Scene
from .statistics import Ranked

MOST_OPAQUE = 0.45  # of a drawing; a photograph with transparent corners has more
SOLID = 0.7  # where more of the opaque points have an opaque neighbour in the sample, they are not strokes
PLAIN = 8  # of 255: the range of brightness in one ink


def among(scene: Scene, recipe: Recipe | None) -> np.ndarray:
    """Which images of a chunk are drawings, if that recipe is for ink or is yet to be guessed."""
    batch, seen = scene.batch, scene.seen
    if not (batch.alpha or batch.solid is not None) or batch.on_demand or (recipe and recipe.name != "ink"):
        return np.zeros(len(seen), bool)
    opaque = seen.sum((1, 2))
    paired = np.minimum(
        (seen[:, 1:] & seen[:, :-1]).sum((1, 2)), (seen[..., 1:] & seen[..., :-1]).sum((1, 2))
    )
    drawn = paired <= SOLID * opaque
    if recipe:  # told that it is ink, a broad shape of one colour will do
        ranked = Ranked(scene.sample.brightness)
        drawn |= ranked.at(0.98) - ranked.at(0.02) <= PLAIN * scene.sample.quantum.clip(max=1)
    return drawn & (opaque < MOST_OPAQUE * seen[0].size)


def mark(backend: Backend, batch: Batch, image: int, mask: Array) -> None:
    """Fill a (1, H, W) mask with the valid pixels that are at least half opaque."""
    piece = batch.load(backend, slice(image, image + 1))
    if batch.alpha:
        opacity = piece.pixels[..., -1]
        solid = opacity > opacity.max() / 2
    else:
        solid = batch.load_solid(backend, slice(image, image + 1))
    chunking.store(backend, mask, (solid if piece.valid is None else solid & piece.valid).reshape(mask.shape))
