"""The methods as their definitions read: on every pixel, in float64, and slow."""

import numpy as np


def threshold(image, start=None, steps=100_000):
    x = np.asarray(image, np.float64).ravel()
    t = x.mean() if start is None else start
    for _ in range(steps):
        before, t = t, (x[x > t].mean() + x[x <= t].mean()) / 2
        if t == before:
            break
    return t


def distances(points, centres):
    """Squared, (k, size), from (size,) levels or (size, C) colours."""
    gaps = np.asarray(points, np.float64)[None] - np.asarray(centres, np.float64)[:, None]
    return (gaps**2).reshape(*gaps.shape[:2], -1).sum(-1)


def nearest(points, centres):
    """The first of equally near centres."""
    return distances(points, centres).argmin(0)


def inertia(points, centres):
    return distances(points, centres).min(0).sum()


def spaced(levels, k):
    """The middles of k equal parts of the range."""
    low, high = float(levels.min()), float(levels.max())
    return low + (np.arange(k) + 0.5) * (high - low) / k


def kmeans(points, centres, steps=100_000):
    """Lloyd's iteration, for starts from which no cluster empties. Gives the centres and the steps taken."""
    points, centres, step = np.asarray(points, np.float64), np.asarray(centres, np.float64), 0
    while step < steps:
        labels, step = nearest(points, centres), step + 1
        before, centres = centres, np.array([points[labels == j].mean(0) for j in range(len(centres))])
        if (centres == before).all():
            break
    return centres, step


def memberships(points, centres, m):
    logs = -np.log(np.maximum(distances(points, centres), 1e-300)) / (m - 1)
    u = np.exp(logs - logs.max(0))
    return u / u.sum(0)


def fcm(points, centres, m, steps=5000):
    points = np.asarray(points, np.float64)
    for _ in range(steps):
        u = memberships(points, centres, m)
        weights = (u / u.max(1, keepdims=True)) ** m
        before, centres = centres, (weights / weights.sum(1, keepdims=True)) @ points
        if np.abs(centres - before).max() <= 1e-10 * np.ptp(points):
            break
    return centres
