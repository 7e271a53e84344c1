"""A perceptron with one hidden layer of rectified units, and its training by Adam (Kingma and Ba, 2015)."""

from dataclasses import dataclass

import numpy as np

from ...kernels.learning.network import HIDDEN

STEPS, BATCH_SIZE = 1500, 256
LEARNING_RATE = 0.02  # it falls to 0 over the second half of the steps
MOMENTUM, SECOND_MOMENTUM = 0.9, 0.99
# Features are decorrelated, so that their differences are learned as readily as their sums. This is added to
# each eigenvalue of their correlation matrix first, so that the smallest, which are noise, stay small.
WHITENING_FLOOR = 1.0
ABSENT = -1e4  # the logit of a class that no example shows


@dataclass(frozen=True, eq=False)
class Network:
    """Each layer has a row for each of its units, with the bias last. Class 0 has no row: its logit is 0."""

    first_layer: np.ndarray  # float32 (HIDDEN, features + 1)
    second_layer: np.ndarray  # float32 (classes - 1, HIDDEN + 1)

    def logits(self, features: np.ndarray) -> np.ndarray:
        """(pixels, classes) for (pixels, features). `kernels.learning.network` does this for whole images."""
        hidden = np.maximum(features @ self.first_layer[:, :-1].T + self.first_layer[:, -1], 0)
        others = hidden @ self.second_layer[:, :-1].T + self.second_layer[:, -1]
        return np.c_[np.zeros(len(features), np.float32), others]

    def with_offsets(self, offsets: np.ndarray) -> "Network":
        """The network whose logits are higher by one offset for each class."""
        second_layer = self.second_layer.copy()
        second_layer[:, -1] += offsets[1:] - offsets[0]
        return Network(self.first_layer, second_layer)


def train(
    features: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray,
    n_classes: int,
    emphasis: np.ndarray,
    weight_decay: float,
) -> Network:
    """Minimise the weighted cross-entropy. The random numbers are seeded, so the result is repeatable.

    `emphasis` scales each standardised feature, so that weight decay weighs more on some than on others.
    """
    random = np.random.RandomState(0)
    mean, whitening = _whitening(features, emphasis)
    inputs = np.c_[(features - mean) @ whitening, np.ones(len(features), np.float32)]
    # A rare class is weighted halfway to parity, to be learned at all. Its bias is corrected below.
    shares = np.bincount(classes, weights, n_classes) / weights.sum()
    boosts = np.where(shares > 0, shares, 1) ** -0.5
    weights = weights * boosts[classes]
    # Pixels are drawn by the cube root of their weight, and the rest of it scales their gradients. So the
    # densely sampled edges are seen often, and no single pixel outweighs a batch.
    cumulative = np.cumsum(np.cbrt(weights))
    scales = (weights / np.cbrt(weights) * (cumulative[-1] / weights.sum() / BATCH_SIZE)).astype(np.float32)
    batches = np.searchsorted(cumulative, random.random_sample((STEPS, BATCH_SIZE)) * cumulative[-1])
    targets = np.eye(n_classes, dtype=np.float32)[classes]

    first = random.normal(0, 0.5 / np.sqrt(inputs.shape[1]), (inputs.shape[1], HIDDEN)).astype(np.float32)
    second = random.normal(0, 0.7 / np.sqrt(HIDDEN), (HIDDEN + 1, n_classes)).astype(np.float32)
    first[-1], second[-1] = 0, 0
    optimisers = _Adam(first, weight_decay), _Adam(second, weight_decay)
    hidden = np.ones((BATCH_SIZE, HIDDEN + 1), np.float32)
    for step, batch in enumerate(batches):
        x = inputs[batch]
        np.maximum(x @ first, 0, out=hidden[:, :-1])
        errors = (softmax(hidden @ second) - targets[batch]) * scales[batch, None]
        hidden_errors = (errors @ second[:-1].T) * (hidden[:, :-1] > 0)
        for optimiser, gradient in zip(optimisers, (x.T @ hidden_errors, hidden.T @ errors), strict=True):
            optimiser.update(gradient, step)

    slopes = whitening @ first[:-1]
    second[-1] -= np.log(boosts)
    second[:-1, shares == 0], second[-1, shares == 0] = 0, ABSENT
    return Network(
        np.vstack([slopes, first[-1] - mean @ slopes]).T.copy(), (second[:, 1:] - second[:, :1]).T.copy()
    )


def softmax(logits: np.ndarray) -> np.ndarray:
    """Of (pixels, classes). NumPy reduces along a short last axis slowly, so this works on the transpose."""
    by_class = np.ascontiguousarray(logits.T)
    powers = np.exp(by_class - by_class.max(0))
    return (powers / powers.sum(0)).T


def _whitening(features: np.ndarray, emphasis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the matrix that standardises and partly decorrelates features (ZCA)."""
    mean = features.mean(0, dtype=np.float64)
    covariance = np.cov(features.T, bias=True)
    # A feature that is constant in the examples must not be magnified: it may vary elsewhere.
    scales = emphasis / (np.sqrt(np.diag(covariance)) + 1e-3)
    values, vectors = np.linalg.eigh(covariance * np.outer(scales, scales))
    whitening = (vectors / np.sqrt(values.clip(0) + WHITENING_FLOOR)) @ vectors.T * scales[:, None]
    return mean.astype(np.float32), whitening.astype(np.float32)


class _Adam:
    """Updates one layer in place. The layer's last row is its bias, which does not decay."""

    def __init__(self, layer: np.ndarray, weight_decay: float) -> None:
        self.weight_decay = weight_decay
        self.layer, self.mean, self.square = layer, np.zeros_like(layer), np.zeros_like(layer)

    def update(self, gradient: np.ndarray, step: int) -> None:
        gradient[:-1] += self.weight_decay * self.layer[:-1]
        self.mean += (1 - MOMENTUM) * (gradient - self.mean)
        self.square += (1 - SECOND_MOMENTUM) * (gradient * gradient - self.square)
        unbiasing = (1 - SECOND_MOMENTUM ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1))
        rate = LEARNING_RATE * min(1, 2 * (1 - step / STEPS)) * unbiasing
        self.layer -= rate * self.mean / (np.sqrt(self.square) + 1e-8)
