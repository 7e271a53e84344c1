"""Slow reference implementations that follow the textbook definitions, on every pixel and in float64."""

import numpy as np


def threshold(image, start=None, max_iter=100_000):
    """The iterative threshold of Ridler and Calvard (1978): the midpoint of the means on its two sides."""
    x = np.asarray(image, np.float64).ravel()
    t = x.mean() if start is None else start
    for _ in range(max_iter):
        previous, t = t, (x[x > t].mean() + x[x <= t].mean()) / 2
        if t == previous:
            break
    return t


def distances(points, centres):
    """Squared distances (k, size) from k centres to (size,) grey levels or (size, C) colours."""
    differences = np.asarray(points, np.float64)[None] - np.asarray(centres, np.float64)[:, None]
    return (differences**2).reshape(*differences.shape[:2], -1).sum(-1)


def nearest(points, centres):
    """The index of each point's nearest centre. A tie goes to the lower index."""
    return distances(points, centres).argmin(0)


def inertia(points, centres):
    return distances(points, centres).min(0).sum()


def spaced(levels, k):
    """The midpoints of k equal intervals of the range of `levels`."""
    low, high = float(levels.min()), float(levels.max())
    return low + (np.arange(k) + 0.5) * (high - low) / k


def kmeans(points, centres, max_iter=100_000):
    """Lloyd's algorithm. Returns the centres and the number of iterations. No cluster may become empty."""
    points, centres, n_iter = np.asarray(points, np.float64), np.asarray(centres, np.float64), 0
    while n_iter < max_iter:
        labels, n_iter = nearest(points, centres), n_iter + 1
        previous, centres = centres, np.array([points[labels == j].mean(0) for j in range(len(centres))])
        if (centres == previous).all():
            break
    return centres, n_iter


def memberships(points, centres, m):
    """Fuzzy memberships (k, size), computed through logarithms so that an m near 1 does not overflow."""
    logs = -np.log(np.maximum(distances(points, centres), 1e-300)) / (m - 1)
    u = np.exp(logs - logs.max(0))
    return u / u.sum(0)


def fcm(points, centres, m, max_iter=5000):
    """The centres of fuzzy c-means (Bezdek 1981)."""
    points = np.asarray(points, np.float64)
    for _ in range(max_iter):
        u = memberships(points, centres, m)
        weights = (u / u.max(1, keepdims=True)) ** m
        previous, centres = centres, (weights / weights.sum(1, keepdims=True)) @ points
        if np.abs(centres - previous).max() <= 1e-10 * np.ptp(points):
            break
    return centres
