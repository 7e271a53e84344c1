"""The first pass over the examples: check them, and draw the pixels that the classifier will learn from.

A *frame* is one labelled image of an example, which may be a stack.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...backends import backend_named
from ...channels import Chosen
from ...core.batch import Batch
from ...core.label_values import IgnoredValue, distinct_values
from ..image_kind import ImageKind
from ..model import check_same_channels
from .examples import MAX_CLASSES, UNSCORED, Classes, Example
from .projection import even_sample
from .sampling import Pixels, draw_pixels

LABELLED_PIXELS = 60_000  # drawn from all examples together
MIN_PIXELS = 300  # drawn from each frame, however many there are
MAX_EVEN_PIXELS = 3000  # drawn evenly from each frame, whether they are labelled or not
MIN_NEIGHBOURS = 0.3  # pairs of neighbours for each labelled pixel; a thin stroke has about 1


class Frame(NamedTuple):
    example: int
    image: int  # its number in the example's batch
    labelled: Pixels
    labelled_values: np.ndarray  # (pixels, channels)
    even: Pixels  # valid pixels spread over the frame, whose class is `UNSCORED`
    even_values: np.ndarray
    in_patches: bool  # whether its labelled pixels touch each other, and are not scattered points


def draw_frames(
    examples: Sequence[Example], scribbles: bool, ignore: IgnoredValue, random: np.random.RandomState
) -> tuple[list[Frame], Classes, ImageKind, Chosen | None]:
    """Also returns the classes that the examples' labels stand for, and what their images have in common."""
    frames, found, kind, chosen, first_name = [], [], None, None, ""
    for number, example in enumerate(examples):
        batch = example.batch()
        own = ImageKind.of(batch)
        if kind is None:
            kind, chosen, first_name = own, batch.chosen, example.name
        elif not kind.suits_classifier(own):
            raise ValueError(
                f"one model needs one kind of image: {first_name} is {kind}, but {example.name} is {own}"
            )
        check_same_channels(chosen, first_name, batch.chosen, example.name)
        kind = kind._replace(channels=max(kind.channels, own.channels), peak=kind.peak or own.peak)
        values, given = example.label_values(batch)
        if scribbles:
            given &= values != 0
        images = np.flatnonzero(given.any((1, 2))).tolist()
        for image in images:
            found.append(sorted(distinct_values(values[image][given[image]])))
            if len(found[-1]) > MAX_CLASSES + 1:  # one more may mark pixels that are not scored
                raise ValueError(Classes.too_many(len(found[-1]), example.name))
            # Which class a value stands for is known only after the last example. Its rank does until then.
            ranks = np.full(values.shape[1:], UNSCORED, np.int8)
            for rank, value in enumerate(found[-1]):
                ranks[given[image] & (values[image] == value)] = rank
            size = max(LABELLED_PIXELS // (len(examples) * len(images)), MIN_PIXELS)
            in_patches = _count_neighbours(given[image]) > MIN_NEIGHBOURS * np.count_nonzero(given[image])
            labelled = draw_pixels(ranks, size, random)
            frames.append(_draw_frame(number, batch, image, labelled, 2 * size, bool(in_patches)))
    if kind is None:
        raise ValueError("there must be at least one example, got none")
    classes = (Classes.of_scribbles if scribbles else Classes.of_truth)([*map(set, found)], ignore)
    frames = [_with_classes(*pair, classes, kind.channels) for pair in zip(frames, found, strict=True)]
    return [frame for frame in frames if len(frame.labelled_values)], classes, kind, chosen


def _count_neighbours(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask[1:] & mask[:-1]) + np.count_nonzero(mask[:, 1:] & mask[:, :-1]))


def _draw_frame(
    example: int, batch: Batch, image: int, labelled: Pixels, n_even: int, in_patches: bool
) -> Frame:
    def load(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        piece = batch.load(backend_named("cpu"), slice(image, image + 1), rows, columns)
        valid = np.ones(len(rows), bool) if piece.valid is None else piece.valid[0]
        return piece.pixels[0, valid, : batch.channels].astype(float), valid

    rows, columns = even_sample(*batch.shape[-2:], min(n_even, MAX_EVEN_PIXELS))
    even_values, valid = load(rows, columns)
    if not valid.any():  # the roi is so small that the sample has missed it
        rows, columns = labelled.rows, labelled.columns
        even_values, valid = load(rows, columns)
    even = Pixels(rows[valid], columns[valid], np.full(valid.sum(), UNSCORED, np.int8), np.ones(valid.sum()))
    return Frame(
        example, image, labelled, load(labelled.rows, labelled.columns)[0], even, even_values, in_patches
    )


def _with_classes(frame: Frame, values: list[float], classes: Classes, channels: int) -> Frame:
    """With classes for the ranks of `values`, no unscored pixel, and grey as RGB among RGB examples."""
    numbers = np.array([classes.of_value.get(value, UNSCORED) for value in values], np.int8)
    labelled = frame.labelled._replace(classes=numbers[frame.labelled.classes])
    scored, repeats = labelled.classes != UNSCORED, channels // frame.labelled_values.shape[1]
    return frame._replace(
        labelled=labelled.select(scored),
        labelled_values=frame.labelled_values[scored].repeat(repeats, 1),
        even_values=frame.even_values.repeat(repeats, 1),
    )
