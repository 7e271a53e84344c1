"""Reduce examples to a table of sampled pixels, with their features and the built-in targets' answers.

The examples are taken one at a time, so memory does not grow with their size or number.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...channels import Chosen
from ...core import chunking
from ...core.batch import Batch
from ...core.label_values import IgnoredValue
from ..image_kind import ImageKind
from ..targets import recipes, search
from ..targets.guess import GUESSES
from ..targets.options import FindOptions
from ..targets.scene import Scene
from .examples import UNSCORED, Classes, Example
from .frames import Frame, draw_frames
from .projection import Projection
from .sampling import Pixels, features_of

ALTERED_FRAMES = 18  # altered copies in all, if there are fewer frames than that
MAX_COPIES = 8  # of one frame
ALTERED_WEIGHT = 0.35  # of a frame's copies together, beside its own weight of 1
BLOCKS = 4  # a frame is divided into so many along each side, for cross-validation on a single example


class PixelTable(NamedTuple):
    """Each column has a row for each sampled pixel."""

    features: np.ndarray
    absolute_features: np.ndarray  # without the normalisation of each image
    labels: np.ndarray  # the class; `UNSCORED` for the even sample of a frame
    weights: np.ndarray  # they add up to 1 over a frame's labelled pixels
    altered: np.ndarray  # whether the pixel is from an altered copy
    frames: np.ndarray
    examples: np.ndarray
    block_rows: np.ndarray
    block_columns: np.ndarray
    # (pixels, targets): 1 in a target's mask and 0 outside; -1 on a copy, or if the target needs colour.
    in_targets: np.ndarray


@dataclass(frozen=True)
class TrainingSet:
    classes: Classes
    kind: ImageKind
    chosen: Chosen | None
    projection: Projection
    class_means: np.ndarray  # (classes, channels), in the input's units
    targets: list[str]
    pixels: PixelTable
    scribbled: bool  # the labels are scribbles, so a class may be drawn far more than it occurs
    in_strokes: bool  # and they are strokes, which keep away from the hard places along the edges
    are_all_scene: bool  # no frame has a surround or a scale bar
    guesses: list[str]  # with two classes, the target that `segment` guesses in each frame
    contrast_ratio: (
        float  # the frames' highest range of values over their lowest; infinite for a single frame
    )


def gather(examples: Sequence[Example], *, scribbles: bool, ignore: IgnoredValue, device: str) -> TrainingSet:
    random = np.random.RandomState(0)
    frames, classes, kind, chosen = draw_frames(examples, scribbles, ignore, random)
    values = [frame.labelled_values for frame in frames]
    labels = np.concatenate([frame.labelled.classes for frame in frames])
    is_rgb = kind.channels == 3 and not (chosen and chosen.use == "all")
    projection = Projection.fit([frame.even_values for frame in frames], values, labels, is_rgb)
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
            in_targets = np.full((n, len(targets)), -1, np.int8)
            for column, name in enumerate([] if altered else targets):
                recipe = FindOptions(find=name).recipe()
                if recipe and recipes.can_run(recipe, batch):
                    in_targets[:, column] = _search(recipe, backend, batch, frame.image)[0][
                        pixels.rows, pixels.columns
                    ]
            weights = pixels.weights * (pixels.classes != UNSCORED) / frame.labelled.weights.sum()
            features, absolute_features = features_of(
                backend, projection, batch, frame.image, pixels, random if altered else None
            )
            yield PixelTable(
                features=features,
                absolute_features=absolute_features,
                labels=pixels.classes,
                weights=weights * (ALTERED_WEIGHT if altered else 1),
                altered=np.full(n, altered),
                frames=np.full(n, number),
                examples=np.full(n, frame.example),
                block_rows=BLOCKS * pixels.rows // batch.shape[-2],
                block_columns=BLOCKS * pixels.columns // batch.shape[-1],
                in_targets=in_targets,
            )

    in_strokes = scribbles and any(frame.in_patches for frame in frames)
    parts: list[PixelTable] = []
    guesses, are_all_scene = [], True
    for example, group in groupby(enumerate(frames), lambda pair: pair[1].example):
        batch = examples[example].batch()
        backend = chunking.pick_backend(device, [batch], "classifier")
        with backend.current():
            for number, frame in group:
                parts += tables(number, frame, backend, batch)
                are_all_scene &= Scene(batch, slice(frame.image, frame.image + 1)).is_whole
                if targets:
                    guesses.append(_search(None, backend, batch, frame.image)[1])
    pixels = PixelTable(*map(np.concatenate, zip(*parts, strict=True)))
    ranges = [np.ptp(np.quantile(frame.even_values, (0.01, 0.99))) for frame in frames]
    return TrainingSet(
        classes=classes,
        kind=kind,
        chosen=chosen,
        projection=projection,
        class_means=class_means,
        targets=targets,
        pixels=pixels,
        scribbled=scribbles,
        in_strokes=in_strokes,
        are_all_scene=are_all_scene,
        guesses=guesses,
        contrast_ratio=max(ranges) / min(ranges) if len(ranges) > 1 and min(ranges) else np.inf,
    )


def _targets_to_try(class_means: np.ndarray, projection: Projection) -> list[str]:
    """With two classes: every target that has a name, and for RGB the colour of each class."""
    if len(class_means) > 2:
        return []
    if not projection.is_rgb:
        return list(GUESSES)
    colours = ((class_means - projection.black) / projection.span).clip(0, 1)
    return list(
        dict.fromkeys(
            [*GUESSES, *(f"#{bytes((255 * each).round().astype(np.uint8)).hex()}" for each in colours)]
        )
    )


def _search(
    recipe: recipes.Recipe | None, backend: Backend, batch: Batch, image: int
) -> tuple[np.ndarray, str]:
    """The mask that `segment` gives for one image, on the host, and its target. With no recipe it guesses."""
    mask = backend.xp.empty((1, *batch.shape[-2:]), bool)
    method = search.mask_method(search.SearchRequest(recipe=recipe))
    assessment = method.fill_masks(
        backend, batch, slice(image, image + 1), chunking.max_piece_size(batch), mask
    )
    assert assessment, "a search always assesses its masks"
    return backend.get(mask)[0], str(assessment.found[0])
