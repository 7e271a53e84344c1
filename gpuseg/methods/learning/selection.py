"""Choose between the best classifier and the built-in targets, by their Dice on the examples."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..model import CLASSIFIER
from .cross_validation import TIE, Trainer, best_classifier
from .doubt import UsualMasks
from .network import Network
from .projection import Projection
from .training_set import TrainingSet

# Strokes do not show how well a classifier places edges, nor does one image show how it copes with others. So
# if a target is also what `segment` guesses, the classifier must beat it by this much.
WEAK_EVIDENCE_MARGIN = 0.02
THIN_STROKE_MARGIN = 0.12  # for strokes on thin structures, which are nearly all edge
# A few examples cannot rank targets whose scores are this close, so the one that `segment` guesses wins.
GUESS_BONUS = 0.02
# Errors that differ by this share are a tie. The classifier wins it, as it follows the user's outlines.
TIED_ERRORS = 0.06


class Selection(NamedTuple):
    choice: str  # `CLASSIFIER`, or the name of a target
    scores: dict[str, float]  # the mean Dice to expect of each
    network: Network
    projection: Projection
    usual: UsualMasks
    target_label: int  # the class that the chosen target's mask stands for


def select(data: TrainingSet, foreground: tuple[int, ...]) -> Selection:
    trainer = Trainer(data, foreground)
    judge = trainer.scorer(trainer.unaltered)
    network, per_image, own_score = best_classifier(data, trainer, judge)
    by_label = {
        name: {label: judge.dice(np.where(mask, label, 1 - label)) for label in trainer.object_labels}
        for name, mask in zip(data.targets, data.pixels.in_targets[trainer.unaltered].T, strict=True)
        if mask.min() >= 0
    }
    scores = {name: max(each.values()) for name, each in by_label.items()}
    bonus = GUESS_BONUS / max(len(data.guesses), 1)
    choice = max(scores, key=lambda name: scores[name] + bonus * data.guesses.count(name), default=CLASSIFIER)
    if scores and own_score > scores[choice] + _margin(data, choice, scores[choice]):
        choice = CLASSIFIER
    features = data.pixels.features if per_image else data.pixels.absolute_features
    return Selection(
        choice=choice,
        scores=scores | {CLASSIFIER: own_score},
        network=network,
        projection=replace(data.projection, per_image=per_image),
        usual=UsualMasks.of(data, features, network, foreground),
        target_label=max(by_label[choice], key=by_label[choice].__getitem__) if choice in by_label else 1,
    )


def _margin(data: TrainingSet, target: str, target_score: float) -> float:
    """By how much the classifier must beat the best target. If negative, the classifier wins a tie."""
    if 2 * data.guesses.count(target) >= len(data.guesses):
        if data.in_strokes and target in ("lines", "ink"):
            return THIN_STROKE_MARGIN
        if data.in_strokes or len(data.guesses) == 1:
            return WEAK_EVIDENCE_MARGIN
    return -max(TIED_ERRORS * (1 - target_score), TIE / 2)
