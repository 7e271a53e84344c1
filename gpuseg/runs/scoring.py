"""Score masks against their truth, and sum up: what `evaluate` and `compare` share."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import metrics
from .inputs.truth import BinaryMask, size_text
from .outputs.journal import Row

SCORES = ("dice", "jaccard", "precision", "recall")
GOOD_DICE = 0.81  # the Dice above which the second paper calls a mask almost perfect


def check_scorable(shape: tuple[int, ...], truth: BinaryMask) -> None:
    """Refuse truth against which a mask of this shape cannot be scored."""
    if shape != truth.inside.shape:
        raise ValueError(
            f"sizes differ: {size_text(shape)}, but the truth is {size_text(truth.inside.shape)}"
        )
    if truth.scored is not None and not truth.scored.any():
        raise ValueError("every pixel of the truth is marked as not scored")


def score_mask(mask: np.ndarray, truth: BinaryMask) -> dict[str, Any]:
    """The fields of `metrics.Overlap`. A stack is scored as one volume."""
    check_scorable(mask.shape, truth)
    ours, theirs, roi = (
        None if each is None else each.reshape(-1, mask.shape[-1])
        for each in (mask, truth.inside, truth.scored)
    )
    return {name: value.item() for name, value in metrics.overlap(ours, theirs, roi=roi)._asdict().items()}


def summarise(rows: Sequence[dict[str, Any]]) -> dict[str, float | None]:
    """The means of the rows that have scores, and the share of them that are good."""
    rows = [row for row in rows if "dice" in row]
    columns = {name: [row[name] for row in rows] for name in SCORES}
    columns["share_above_0.81"] = [dice > GOOD_DICE for dice in columns["dice"]]
    return {name: float(np.mean(values)) if rows else None for name, values in columns.items()}


def count_notes(notes: Iterable[tuple[str, str]]) -> list[str]:
    """One line for each kind of (role, note)."""
    return [
        f"in {n:,} {role} file{'s' * (n > 1)}, {note}" for (role, note), n in Counter(notes).most_common()
    ]


def inversion_hint(rows: list[Row]) -> list[str]:
    """Truth of documents often has its ink in black. That is for the user to say, but it shows."""
    rows = [row for row in rows if "dice" in row]
    wrong = sum(row["false_positives"] + row["false_negatives"] for row in rows)
    right = sum(row["true_positives"] + row["true_negatives"] for row in rows)
    hint = "masks and truth are nearly opposite; if the truth's object is black, add --object 0"
    return [hint] if wrong > 4 * right else []
