"""The classes of a run's annotations. They follow from its settings, so a resumed run numbers them alike."""

from functools import cache
from typing import TYPE_CHECKING, cast

from ...methods.model import CLASSIFIER
from ..jobs.segment import SegmentPipeline
from ..outputs.journal import Row

if TYPE_CHECKING:
    from ...methods.adaptive.options import AdaptiveOptions

_OBJECT = "object"  # the class of a mask that has no target


def classes_of(pipeline: SegmentPipeline) -> tuple[str, ...]:
    """Their names, in the order of their ids."""
    if model := pipeline.learned_model:
        return (_OBJECT if model.choice == CLASSIFIER else model.choice,)
    guesses = pipeline.method == "adaptive" and not cast("AdaptiveOptions", pipeline.segmenter).independent
    return _guessed(pipeline.expect) if guesses or pipeline.find == "auto" else (pipeline.find or _OBJECT,)


@cache
def _guessed(expected: str | None) -> tuple[str, ...]:
    """The expected target comes first, so that a folder of one kind has only class 0."""
    from ...methods.targets.guess import GUESSES

    return tuple(dict.fromkeys((expected or GUESSES[0], *GUESSES, "index", _OBJECT)))


def class_of(row: Row, plane: int, classes: tuple[str, ...]) -> int:
    """The id of the class of one plane, from its input's row of results.csv."""
    targets = row.get("found_in_parts") or [row.get("found")]
    target = targets[plane * len(targets) // row["planes"]]
    return classes.index(target) if target in classes else len(classes) - 1
