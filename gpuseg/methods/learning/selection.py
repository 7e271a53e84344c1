"""Train classifiers, and choose between them and the built-in targets by cross-validation."""

from typing import NamedTuple

import numpy as np

from ...backends import threads
from .doubt import Expectation
from .examples import UNSCORED
from .features import emphasis
from .network import Network, softmax, train
from .training_set import TrainingSet

CLASSIFIER = "classifier"
MAX_FOLDS = 5  # with more examples than this, several are left out at a time
BACKGROUND_OFFSETS = np.linspace(-2.5, 1.5, 17)  # what is tried as an addition to the logit of class 0
PRIOR_STEPS = 50


class Selection(NamedTuple):
    choice: str  # `CLASSIFIER`, or the name of a target
    scores: dict[str, float]  # the mean Dice of each, the classifier's on examples that it had not seen
    network: Network
    expectation: Expectation
    target_label: int  # the class that the best target's mask stands for


class Scorer:
    """The mean Dice of predictions for some of a training set's pixels."""

    def __init__(self, labels: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_classes: int) -> None:
        self.labels, self.weights, self.n_classes = labels, weights, n_classes
        self.groups = np.unique(groups, return_inverse=True)[1]
        self.true = self._totals(labels, weights)

    def _totals(self, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(groups, classes)"""
        slots, size = self.groups * self.n_classes + classes, (self.groups.max() + 1) * self.n_classes
        return np.bincount(slots, weights, size).reshape(-1, self.n_classes)

    def dice(self, predicted: np.ndarray, scored: tuple[int, ...]) -> float:
        """The mean over the groups, and over the classes `scored`."""
        found = self._totals(predicted, self.weights)
        both = self._totals(predicted, self.weights * (predicted == self.labels))
        # Where a class is absent, Dice would be 0 for one stray pixel. Those count against its usual size.
        usual = self.true.mean(0) + 1e-12
        scores = np.where(self.true > 0, 2 * both / (found + self.true + 1e-300), usual / (usual + found))
        present = [number for number in scored if self.true[:, number].any()]
        return float(scores[:, present or list(scored)].mean())


def select(data: TrainingSet, foreground: tuple[int, ...], scribbles: bool) -> Selection:
    n_classes, labelled = len(data.classes.values), data.pixels.labels != UNSCORED
    weights = _weights_of_scribbles(data) if scribbles else data.pixels.weights
    # A scribbled frame seldom has every class, so scribbles are scored all together.
    groups = np.zeros_like(data.pixels.frames) if scribbles else data.pixels.frames
    scored = foreground if n_classes == 2 else tuple(range(n_classes))

    def scorer(rows: np.ndarray) -> Scorer:
        return Scorer(data.pixels.labels[rows], weights[rows], groups[rows], n_classes)

    def trained(rows: np.ndarray) -> Network:
        """With the offset of the background's logit that gives the best Dice on these pixels."""
        network = train(
            data.pixels.features[rows],
            data.pixels.labels[rows],
            weights[rows],
            n_classes,
            emphasis(data.projection.n_planes),
        )
        logits, own = network.logits(data.pixels.features[rows]), scorer(rows)
        best_other, margins = logits[:, 1:].argmax(1) + 1, logits[:, 1:].max(1)
        scores = [own.dice(best_other * (margins > offset), scored) for offset in BACKGROUND_OFFSETS]
        # Of equal scores, the offset nearest to 0 wins.
        offset = BACKGROUND_OFFSETS[np.argmax(scores - 1e-4 * abs(BACKGROUND_OFFSETS))]
        return network.with_offsets(np.eye(n_classes)[0] * offset)

    unaltered, folds = labelled & ~data.pixels.altered, _folds(data)
    variants = [labelled, unaltered]
    predictions = np.zeros((len(variants), len(folds)), np.int64)

    def validate(task: tuple[int, int]) -> None:
        variant, fold = task
        held_out = unaltered & (folds == fold)
        network = trained(variants[variant] & (folds != fold))
        predictions[variant, held_out] = network.logits(data.pixels.features[held_out]).argmax(1)

    threads.for_each(
        validate, [(v, fold) for v in range(len(variants)) for fold in np.unique(folds[labelled])]
    )
    judge = scorer(unaltered)
    own_scores = [judge.dice(each[unaltered], scored) for each in predictions]
    variant = int(np.argmax(own_scores))
    network = trained(variants[variant])
    # Leaving one of n out is pessimistic, since the model then learns from fewer. As in Efron's .632
    # estimate (1983), the score on the training pixels makes up for that.
    seen = judge.dice(network.logits(data.pixels.features[unaltered]).argmax(1), scored)
    n_folds = max(len(np.unique(folds[labelled])), 3)
    own_score = own_scores[variant] + (seen - own_scores[variant]) / n_folds
    # Scribbles may well number the object first, so a target is tried as either class.
    by_label = {
        name: [judge.dice(np.where(mask[unaltered], label, 1 - label), scored) for label in (0, 1)]
        for name, mask in zip(data.targets, data.pixels.in_targets.T, strict=True)
        if mask.min() >= 0
    }
    scores = {name: max(each) for name, each in by_label.items()} | {CLASSIFIER: own_score}
    choice = max(scores, key=scores.__getitem__)
    label = int(np.argmax(by_label[choice])) if choice in by_label else 1
    return Selection(choice, scores, network, _expectation(data, network, foreground, own_score), label)


def _expectation(
    data: TrainingSet, network: Network, foreground: tuple[int, ...], dice: float
) -> Expectation:
    """What the network makes of the examples' even samples, or of their labelled pixels if it has none."""
    even = data.pixels.labels == UNSCORED
    memberships = softmax(network.logits(data.pixels.features[even if even.any() else ~data.pixels.altered]))
    share = np.isin(memberships.argmax(1), foreground).mean()
    return Expectation(dice, float(share), float(1 - memberships.max(1).mean()))


def _folds(data: TrainingSet) -> np.ndarray:
    """The fold of each pixel: by example if there are several, else by frame, else by where it lies."""
    labelled = data.pixels.labels != UNSCORED
    blocks = (data.pixels.block_rows + 2 * data.pixels.block_columns) % 4
    for units in (data.pixels.examples, data.pixels.frames, blocks):
        folds = np.unique(units, return_inverse=True)[1] % MAX_FOLDS
        # Leaving out the only fold that shows a class would test nothing.
        seen = np.unique(np.c_[data.pixels.labels, folds][labelled], axis=0)[:, 0]
        if np.count_nonzero(np.bincount(seen) > 1) > 1:
            return folds
    return np.arange(len(folds)) % 2


def _weights_of_scribbles(data: TrainingSet) -> np.ndarray:
    """Weights by which each class counts as much as it covers of the images, not as much as was drawn of it.

    The cover is estimated on the even samples by expectation-maximisation (Saerens et al., 2002).
    """
    n_classes, labelled = len(data.classes.values), data.pixels.labels != UNSCORED
    labels, weights = data.pixels.labels[labelled], data.pixels.weights[labelled]
    drawn = np.bincount(labels, weights, n_classes).clip(1e-300)
    balanced = train(
        data.pixels.features[labelled],
        labels,
        weights / drawn[labels],
        n_classes,
        emphasis(data.projection.n_planes),
    )
    likelihoods = softmax(balanced.logits(data.pixels.features[~labelled])).astype(float)
    cover = np.full(n_classes, 1 / n_classes)
    for _ in range(PRIOR_STEPS if len(likelihoods) else 0):
        joint = likelihoods * cover
        cover = (joint / joint.sum(1, keepdims=True)).mean(0).clip(1e-3)
    return np.where(labelled, data.pixels.weights * (cover / drawn)[data.pixels.labels], data.pixels.weights)
