"""The mean Dice of predictions for a weighted sample of pixels."""

import numpy as np


class Scorer:
    """Dice is taken for each group of pixels and each class in `scored`, and then averaged."""

    def __init__(
        self,
        labels: np.ndarray,
        weights: np.ndarray,
        groups: np.ndarray,
        n_classes: int,
        scored: tuple[int, ...],
    ) -> None:
        self.labels, self.weights, self.n_classes = labels, weights, n_classes
        self.groups = np.unique(groups, return_inverse=True)[1]
        self.true = self._totals(labels, weights)
        self.scored = [number for number in scored if self.true[:, number].any()] or list(scored)

    def _totals(self, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(groups, classes)"""
        slots, size = self.groups * self.n_classes + classes, (self.groups.max() + 1) * self.n_classes
        return np.bincount(slots, weights, size).reshape(-1, self.n_classes)

    def by_group(self, predicted: np.ndarray) -> np.ndarray:
        found = self._totals(predicted, self.weights)
        both = self._totals(predicted, self.weights * (predicted == self.labels))
        # Where a class is absent, Dice would be 0 for one stray pixel. Those count against its usual size.
        usual = self.true.mean(0) + 1e-12
        scores = np.where(self.true > 0, 2 * both / (found + self.true + 1e-300), usual / (usual + found))
        return scores[:, self.scored].mean(1)

    def dice(self, predicted: np.ndarray) -> float:
        return float(self.by_group(predicted).mean())
