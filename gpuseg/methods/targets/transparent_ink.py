"""Recognise and mask a *drawing*: ink on a transparent background, such as a signature.

Whatever is opaque is the ink, regardless of its colour. The tests are gpuseg's own.
"""

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch
from ...kernels.language import Array
from .recipes import Recipe
from .scene import Scene
from .statistics import SortedRows

MAX_OPAQUE_SHARE = 0.45  # of a drawing; a photograph with transparent corners has more
# If more of the sample's opaque points have an opaque neighbour, they are not strokes.
MAX_PAIRED_SHARE = 0.7
MAX_INK_RANGE = 8  # the range of brightness within one ink, in levels of 255


def are_drawings(scene: Scene, recipe: Recipe | None) -> np.ndarray:
    """(n,) bool. `recipe` is None if the target is to be guessed. No target but ink finds drawings."""
    batch, opaque = scene.batch, scene.initially_valid
    if not (batch.alpha or batch.solid is not None) or batch.on_demand or (recipe and recipe.name != "ink"):
        return np.zeros(len(opaque), bool)
    n_opaque = opaque.sum((1, 2))
    n_paired = np.minimum(
        (opaque[:, 1:] & opaque[:, :-1]).sum((1, 2)), (opaque[..., 1:] & opaque[..., :-1]).sum((1, 2))
    )
    is_drawing = n_paired <= MAX_PAIRED_SHARE * n_opaque
    if recipe:  # The caller asked for ink, so a broad shape of one colour counts too.
        ordered = SortedRows(scene.sample.brightness)
        brightness_range = ordered.quantile(0.98) - ordered.quantile(0.02)
        is_drawing |= brightness_range <= MAX_INK_RANGE * scene.sample.rounding_step.clip(max=1)
    return is_drawing & (n_opaque < MAX_OPAQUE_SHARE * opaque[0].size)


def fill_mask(backend: Backend, batch: Batch, image: int, mask: Array) -> None:
    """Fill one image's (1, H, W) mask with its valid pixels that are more than half opaque."""
    piece = batch.load(backend, slice(image, image + 1))
    if batch.alpha:
        opacity = piece.pixels[..., -1]
        ink = opacity > opacity.max() / 2
    else:
        ink = batch.load_solid(backend, slice(image, image + 1))
    chunking.store(backend, mask, (ink if piece.valid is None else ink & piece.valid).reshape(mask.shape))
