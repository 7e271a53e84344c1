"""Reduce examples to a table of sampled pixels, with their features and the built-in targets' answers.

The examples are taken one at a time, so memory does not grow with their size or number.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.batch import Batch
from ..image_kind import ImageKind
from ..targets import recipes, search
from ..targets.guess import GUESSES
from ..targets.options import FindOptions
from .examples import UNSCORED, Classes, Example, IgnoredValue
from .frames import Frame, draw_frames
from .projection import Projection
from .sampling import Pixels, features_of

ALTERED_FRAMES = 18  # altered copies in all, if there are fewer frames than that
MAX_COPIES = 8  # of one frame
BLOCKS = 4  # a frame is divided into so many along each side, for cross-validation on a single example


class PixelTable(NamedTuple):
    """Each column has a row for each sampled pixel."""

    features: np.ndarray
    labels: np.ndarray  # the class; `UNSCORED` for the even sample of a frame
    weights: (
        np.ndarray
    )  # they add up to 1 over a frame's labelled pixels, and over those of its altered copies
    altered: np.ndarray  # whether the pixel is from an altered copy
    frames: np.ndarray
    examples: np.ndarray
    block_rows: np.ndarray
    block_columns: np.ndarray
    in_targets: (
        np.ndarray
    )  # (pixels, targets): 1 in a target's mask, 0 outside, -1 if it does not suit the image


@dataclass(frozen=True)
class TrainingSet:
    classes: Classes
    kind: ImageKind
    projection: Projection
    class_means: np.ndarray  # (classes, channels), in the input's units
    targets: list[str]
    pixels: PixelTable


def gather(examples: Sequence[Example], *, scribbles: bool, ignore: IgnoredValue, device: str) -> TrainingSet:
    random = np.random.RandomState(0)
    frames, classes, kind = draw_frames(examples, scribbles, ignore, random)
    values = [frame.labelled_values for frame in frames]
    labels = np.concatenate([frame.labelled.classes for frame in frames])
    projection = Projection.fit([frame.even_values for frame in frames], values, labels)
    weights = np.concatenate([frame.labelled.weights / frame.labelled.weights.sum() for frame in frames])
    members = (labels == np.arange(len(classes.values))[:, None]) * weights
    class_means = members @ np.concatenate(values) / members.sum(1, keepdims=True).clip(1e-300)
    targets = _targets_to_try(class_means, projection)
    copies = min(max(round(ALTERED_FRAMES / len(frames)), 1), MAX_COPIES)

    def tables(number: int, frame: Frame, backend: Backend, batch: Batch) -> Iterator[PixelTable]:
        """One for the frame itself, and one for each altered copy, which gets a share of the pixels."""
        everything = Pixels(*map(np.concatenate, zip(frame.labelled, frame.even, strict=True)))
        shares = [
            frame.labelled.select(slice(i, None, copies))
            for i in range(min(copies, len(frame.labelled.rows)))
        ]
        for pixels in [everything, *shares]:
            n, altered = len(pixels.rows), pixels is not everything
            in_targets = np.zeros((n, len(targets)), np.int8)
            for column, name in enumerate([] if altered else targets):
                mask = _target_mask(name, backend, batch, frame.image)
                in_targets[:, column] = -1 if mask is None else mask[pixels.rows, pixels.columns]
            yield PixelTable(
                features=features_of(
                    backend, projection, batch, frame.image, pixels, random if altered else None
                ),
                labels=pixels.classes,
                weights=pixels.weights * (pixels.classes != UNSCORED) / frame.labelled.weights.sum(),
                altered=np.full(n, altered),
                frames=np.full(n, number),
                examples=np.full(n, frame.example),
                block_rows=BLOCKS * pixels.rows // batch.shape[-2],
                block_columns=BLOCKS * pixels.columns // batch.shape[-1],
                in_targets=in_targets,
            )

    parts: list[PixelTable] = []
    for example, group in groupby(enumerate(frames), lambda pair: pair[1].example):
        batch = examples[example].batch()
        backend = chunking.pick_backend(device, [batch], "classifier")
        with backend.current():
            parts += [table for number, frame in group for table in tables(number, frame, backend, batch)]
    pixels = PixelTable(*map(np.concatenate, zip(*parts, strict=True)))
    return TrainingSet(classes, kind, projection, class_means, targets, pixels)


def _targets_to_try(class_means: np.ndarray, projection: Projection) -> list[str]:
    """With two classes: every target that has a name, and for RGB the colour of each class."""
    if len(class_means) > 2:
        return []
    if projection.channels != 3:
        return list(GUESSES)
    colours = ((class_means - projection.black) / projection.span).clip(0, 1)
    return list(
        dict.fromkeys(
            [*GUESSES, *(f"#{bytes((255 * each).round().astype(np.uint8)).hex()}" for each in colours)]
        )
    )


def _target_mask(name: str, backend: Backend, batch: Batch, image: int) -> np.ndarray | None:
    """What `segment` finds in one image, on the host; None if the target does not suit it."""
    options = FindOptions(find=name)
    recipe = options.recipe()
    if recipe is None or not recipes.can_run(recipe, batch):
        return None
    mask = backend.xp.empty((1, *batch.shape[-2:]), bool)
    method = search.mask_method(search.SearchRequest(recipe=recipe))
    method.fill_masks(backend, batch, slice(image, image + 1), chunking.max_piece_size(batch), mask)
    return backend.get(mask)[0]
