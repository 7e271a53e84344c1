"""Score masks against their ground truth, and summarise the scores, for `evaluate` and `compare`."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from .. import metrics
from .inputs.truth import BinaryMask, size_text
from .outputs.journal import Row

SCORES = ("dice", "jaccard", "precision", "recall")
# Above this Dice score, Syed Abdullah et al. call a mask almost perfect.
GOOD_DICE = 0.81


def check_scorable(shape: tuple[int, ...], truth: BinaryMask) -> None:
    """Raise a `ValueError` if a mask of this shape cannot be scored against `truth`."""
    if shape != truth.inside.shape:
        raise ValueError(
            f"sizes differ: {size_text(shape)}, but the truth is {size_text(truth.inside.shape)}"
        )
    if truth.scored is not None and not truth.scored.any():
        raise ValueError("every pixel of the truth is marked as not scored")


def score_mask(mask: np.ndarray, truth: BinaryMask) -> Row:
    """The fields of `metrics.Overlap`. A stack is scored as one volume."""
    check_scorable(mask.shape, truth)
    flat_mask, flat_truth, roi = (
        None if each is None else each.reshape(-1, mask.shape[-1])
        for each in (mask, truth.inside, truth.scored)
    )
    return {
        name: value.item()
        for name, value in metrics.overlap(flat_mask, flat_truth, roi=roi)._asdict().items()
    }


def summarise(rows: Sequence[Row]) -> dict[str, float | None]:
    """The mean of each score, and the share of Dice scores above `GOOD_DICE`. Failed rows are left out."""
    rows = [row for row in rows if "dice" in row]
    columns = {name: [row[name] for row in rows] for name in SCORES}
    columns["share_above_0.81"] = [dice > GOOD_DICE for dice in columns["dice"]]
    return {name: float(np.mean(values)) if rows else None for name, values in columns.items()}


def count_notes(notes: Iterable[tuple[str, str]]) -> list[str]:
    """A line for each distinct (role, note), with its number of files. A role is "truth" or "mask"."""
    return [
        f"in {n:,} {role} file{'s' * (n > 1)}, {note}" for (role, note), n in Counter(notes).most_common()
    ]


def inversion_hint(rows: list[Row]) -> list[str]:
    """A hint, if masks and truth disagree on over 80% of the pixels; otherwise an empty list.

    The truth of a document often has its ink in black. gpuseg never inverts it unasked.
    """
    rows = [row for row in rows if "dice" in row]
    wrong = sum(row["false_positives"] + row["false_negatives"] for row in rows)
    right = sum(row["true_positives"] + row["true_negatives"] for row in rows)
    hint = "masks and truth are nearly opposite; if the truth's object is black, add --object 0"
    return [hint] if wrong > 4 * right else []
