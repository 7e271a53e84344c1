"""Train a classifier in several ways, and keep the way that does best on examples that were left out."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ...backends import threads
from .examples import UNSCORED
from .features import emphasis
from .network import Network, softmax, train
from .scoring import Scorer
from .training_set import PixelTable, TrainingSet

MAX_FOLDS = 5  # with more examples than this, several are left out at a time
BACKGROUND_OFFSETS = np.linspace(-2.5, 1.5, 17)  # what is tried as an addition to the logit of class 0
# Leaving an example out is pessimistic, since the network then learns from fewer. The .632 estimate
# (Efron, 1983) makes up for that with this share of the score on the training pixels.
TRAINING_SHARE = 0.368
MAX_OBJECT_COVER = 0.35  # a scribbled class that covers less may be the object, whichever number it has
TIE = 0.005  # scores that differ by less are as good as each other
NEARLY_PERFECT = 0.93  # only above this Dice can a tie speak for absolute levels
SAME_EXPOSURE = 1.6  # examples whose contrasts differ by less than this factor
PRIOR_STEPS = 50  # of expectation-maximisation
# The weight decay, and the emphasis of the context features. The pixels of a stroke share their context, so
# a network could tell a few strokes apart by it and learn nothing else.
REGULARISATION = {"truth": (1e-3, 1.0), "scribbles": (3e-3, 0.4)}


class Trainer:
    """Trains and scores on parts of a training set. A part is a bool for each of its pixels."""

    def __init__(self, data: TrainingSet, foreground: tuple[int, ...]) -> None:
        scribbles = data.scribbled
        self.pixels, self.n_classes = data.pixels, len(data.classes.values)
        self.weight_decay, of_context = REGULARISATION["scribbles" if scribbles else "truth"]
        self.weight_decay *= (2 / self.n_classes) ** 2  # classes that lie closer need larger weights
        self.emphasis = emphasis(data.projection.n_planes, of_context)
        self.labelled = self.pixels.labels != UNSCORED
        self.unaltered = self.labelled & ~self.pixels.altered
        self.weights = self._weights_of_scribbles() if scribbles else self.pixels.weights
        # A scribbled frame seldom has every class, so scribbles are scored all together.
        self.groups = np.zeros_like(self.pixels.frames) if scribbles else self.pixels.frames
        self.scored = foreground if self.n_classes == 2 else tuple(range(self.n_classes))
        # The classes that a target's mask may stand for. Were that the background, a blank image would come
        # out all object. But scribbles may well number the object first.
        cover = (
            np.bincount(self.pixels.labels[self.labelled], self.weights[self.labelled]) / self.weights.sum()
        )
        small = np.flatnonzero(cover < MAX_OBJECT_COVER).tolist() if scribbles else []
        self.object_labels = list(dict.fromkeys([*foreground, *small]))

    def scorer(self, part: np.ndarray) -> Scorer:
        return Scorer(
            self.pixels.labels[part], self.weights[part], self.groups[part], self.n_classes, self.scored
        )

    def train(self, features: np.ndarray, part: np.ndarray) -> Network:
        """With the offset of the background's logit that gives the best Dice on that part."""
        features, scorer = features[part], self.scorer(part)
        network = train(
            features,
            self.pixels.labels[part],
            self.weights[part],
            self.n_classes,
            self.emphasis,
            self.weight_decay,
        )
        others = network.logits(features)[:, 1:]
        best_other, margins = others.argmax(1) + 1, others.max(1)
        scores = [scorer.dice(best_other * (margins > offset)) for offset in BACKGROUND_OFFSETS]
        # Of nearly equal scores, the offset nearest to 0 wins.
        offset = BACKGROUND_OFFSETS[np.argmax(scores - 1e-4 * abs(BACKGROUND_OFFSETS))]
        return network.with_offsets(np.eye(self.n_classes)[0] * offset)

    def _weights_of_scribbles(self) -> np.ndarray:
        """Weights by which a class counts as much as it covers of the images, however much was drawn of it.

        The cover is estimated on the even samples by expectation-maximisation (Saerens et al., 2002).
        """
        pixels, labelled = self.pixels, self.labelled
        labels, weights = pixels.labels[labelled], pixels.weights[labelled]
        drawn = np.bincount(labels, weights, self.n_classes).clip(1e-300)
        balanced = train(
            pixels.features[labelled],
            labels,
            weights / drawn[labels],
            self.n_classes,
            self.emphasis,
            self.weight_decay,
        )
        likelihoods = softmax(balanced.logits(pixels.features[~labelled])).astype(float)
        cover = np.full(self.n_classes, 1 / self.n_classes)
        for _ in range(PRIOR_STEPS):
            joint = likelihoods * cover
            cover = (joint / joint.sum(1, keepdims=True)).mean(0).clip(1e-3)
        return np.where(labelled, pixels.weights * (cover / drawn)[pixels.labels], 0)


class _Candidate(NamedTuple):
    """A way to train."""

    per_image: bool  # whether each image is normalised by its own median and range
    with_copies: bool  # whether it also learns from the altered copies


# This one copes with another exposure, but not with an image that is mostly of another class than usual.
RELATIVE = _Candidate(per_image=True, with_copies=True)
# This one copes with any cover, and with some change of exposure if the classes lie far apart.
ABSOLUTE = _Candidate(per_image=False, with_copies=True)
# Only this one can tell classes by a small step in level or colour.
EXACT = _Candidate(per_image=False, with_copies=False)


def best_classifier(data: TrainingSet, trainer: Trainer, judge: Scorer) -> tuple[Network, bool, float]:
    """A network, whether it normalises each image, and the Dice to expect of it."""
    folds = _folds(trainer.pixels)
    numbers = np.unique(folds[trainer.labelled])
    predictions = {each: np.zeros(len(folds), np.int64) for each in (RELATIVE, ABSOLUTE, EXACT)}

    def pixels_of(candidate: _Candidate) -> tuple[np.ndarray, np.ndarray]:
        features = trainer.pixels.features if candidate.per_image else trainer.pixels.absolute_features
        return features, trainer.labelled if candidate.with_copies else trainer.unaltered

    def validate(task: tuple[_Candidate, int]) -> None:
        candidate, fold = task
        features, part = pixels_of(candidate)
        network = trainer.train(features, part & (folds != fold))
        left_out = trainer.unaltered & (folds == fold)
        predictions[candidate][left_out] = network.logits(features[left_out]).argmax(1)

    threads.for_each(validate, list(product(predictions, numbers)))
    scores = {candidate: judge.dice(each[trainer.unaltered]) for candidate, each in predictions.items()}
    # A few examples understate how much exposure varies, so absolute levels need strong evidence.
    best = EXACT if scores[EXACT] > scores[ABSOLUTE] + TIE / 2 else ABSOLUTE
    if data.contrast_ratio > SAME_EXPOSURE or scores[best] < max(NEARLY_PERFECT, scores[RELATIVE] - TIE):
        best = RELATIVE
    for other in (ABSOLUTE, EXACT):
        if 1 - scores[other] < (1 - scores[best]) / 2 - TIE:
            best = other
    features, part = pixels_of(best)
    network = trainer.train(features, part)
    on_training = judge.dice(network.logits(features[trainer.unaltered]).argmax(1))
    # With more examples, leaving one out loses less.
    share = 0 if data.in_strokes else TRAINING_SHARE * min(3 / len(numbers), 1)
    return network, best.per_image, (1 - share) * scores[best] + share * on_training


def _folds(pixels: PixelTable) -> np.ndarray:
    """The fold of each pixel: by example if there are several, else by frame, else by where it lies."""
    labelled = pixels.labels != UNSCORED
    n_classes = len(np.unique(pixels.labels[labelled]))
    blocks = (pixels.block_rows + 2 * pixels.block_columns) % 4
    for units in (pixels.examples, pixels.frames, blocks):
        folds = np.unique(units, return_inverse=True)[1] % MAX_FOLDS
        # A class that only one fold shows cannot be learned while that fold is left out.
        pairs = np.unique(MAX_FOLDS * pixels.labels[labelled].astype(int) + folds[labelled])
        if np.count_nonzero(np.bincount(pairs // MAX_FOLDS) > 1) == n_classes:
            return folds
    return np.arange(len(folds)) % 2  # neighbours then teach each other, so the score is optimistic
