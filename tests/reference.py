"""Slow reference implementations that follow the textbook definitions, on every pixel and in float64."""

import numpy as np
from scipy import ndimage

from gpuseg.kernels.learning.features import DIRECTIONS, HESSIAN_STEP, LINE_STEPS
from gpuseg.kernels.learning.planes import MARGIN, MAX_VALUE, MIN_DENOMINATOR
from gpuseg.kernels.learning.pyramid import CELL
from gpuseg.methods.learning.features import FILLING_DECAY, FILLING_LEVELS, LEVELS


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


def planes(image, projection, median, spread):
    """The (planes, H, W) of a classifier, for (H, W, C) pixels whose intensity has that median and range."""
    values = np.dstack(
        [(image.astype(np.float64) - projection.black) / projection.span, np.ones(image.shape[:2])]
    )
    ratios = (values @ projection.numerators.T) / (values @ projection.denominators.T).clip(MIN_DENOMINATOR)
    ratios[..., 0] = (ratios[..., 0] - median) / spread
    return np.moveaxis(ratios, -1, 0).clip(-MAX_VALUE, MAX_VALUE)


def blurred(array, taps, origin=0):
    for axis in -2, -1:
        array = ndimage.correlate1d(array, np.divide(taps, sum(taps)), axis, mode="nearest", origin=origin)
    return array


def enlarged(coarse, factor, shape):
    """Bilinear interpolation of (n, h, w), whose values lie at the middles of their cells, to (n, *shape)."""
    places = (np.indices(shape) + 0.5) / factor - 0.5
    return np.array([ndimage.map_coordinates(each, places, order=1, mode="nearest") for each in coarse])


def pyramid(stack, n_levels):
    """The levels of (n, H, W), whose sides are whole cells."""
    n, height, width = stack.shape
    cells = stack.reshape(n, height // CELL, CELL, width // CELL, CELL).mean((2, 4))
    levels = [blurred(cells, [1, 2, 1])]
    while len(levels) < n_levels:
        levels.append(blurred(levels[-1], [1, 5, 10, 10, 5, 1], origin=-1)[:, ::2, ::2])
    return levels


def at_full_size(values, finer_levels, shape):
    """Enlarge the values of one level of a pyramid to each finer level in turn, and then to `shape`."""
    for finer in reversed(finer_levels):
        values = enlarged(values, 2, finer.shape[1:])
    return enlarged(values, CELL, shape)


def shifted(plane, down, across):
    return ndimage.shift(plane, (-down, -across), order=0, mode="nearest")


def second_order(plane, step):
    """The sum and the difference of the Hessian's eigenvalues, and the gradient's size, by differences."""
    near = {(y, x): shifted(plane, y * step, x * step) for y in (-1, 0, 1) for x in (-1, 0, 1)}
    xx, yy = near[0, 1] + near[0, -1] - 2 * plane, near[1, 0] + near[-1, 0] - 2 * plane
    xy = (near[1, 1] + near[-1, -1] - near[1, -1] - near[-1, 1]) / 4
    low, high = np.linalg.eigvalsh(np.array([[xx, xy], [xy, yy]]).T).T
    return [high + low, high - low, np.hypot(near[0, 1] - near[0, -1], near[1, 0] - near[-1, 0])]


def line_sums(plane):
    """(directions, H, W): the sums of samples along lines through each pixel."""
    steps = [*LINE_STEPS, *np.negative(LINE_STEPS)]
    angles = np.linspace(0, np.pi, DIRECTIONS, endpoint=False)
    return np.array(
        [sum(shifted(plane, round(r * np.sin(a)), round(r * np.cos(a))) for r in steps) for a in angles]
    )


def filled(stack, valid):
    """Normalised convolution: each invalid pixel gets a weighted mean of the valid ones around it."""
    levels = pyramid(np.array([*np.where(valid, stack, 0), valid]), FILLING_LEVELS)
    sums = sum(
        FILLING_DECAY**i * at_full_size(level, levels[:i], valid.shape) for i, level in enumerate(levels)
    )
    return np.where(valid, stack, sums[:-1] / (sums[-1] + 1e-5))


def features(stack, valid, median, spread):
    """The (H, W, features) of a classifier, from its `planes`."""
    height, width = valid.shape
    to_cells = (0, -height % CELL), (0, -width % CELL)
    stack = filled(np.pad(stack, ((0, 0), *to_cells), "edge"), np.pad(valid, to_cells, "edge"))
    intensity, inner = np.pad(stack[0], MARGIN, "edge"), np.s_[..., MARGIN:-MARGIN, MARGIN:-MARGIN]
    smoothed = blurred(intensity, [1, 4, 6, 4, 1])
    lines = line_sums(smoothed)
    local = [intensity, smoothed, smoothed * spread + median, *second_order(smoothed, HESSIAN_STEP)]
    local += [lines.min(0) - lines.mean(0), lines.max(0) - lines.mean(0), lines.mean(0)]
    found = [*np.array(local)[inner]]
    for colour in stack[1:]:
        found += [colour, blurred(colour, [1, 1, 1])]
    detail = np.sqrt(abs(intensity - smoothed))[inner]
    levels = pyramid(np.array([*stack, detail]), LEVELS)
    for i, level in enumerate(levels):
        found += [*at_full_size(np.array([*level, *second_order(level[0], 1)]), levels[:i], detail.shape)]
    return np.dstack(found)[:height, :width]


def class_memberships(features, first_layer, second_layer):
    """(classes, H, W) from a perceptron whose layers have their biases last. The logit of class 0 is 0."""
    ones = np.ones(features.shape[:2])
    hidden = np.maximum(np.dstack([features, ones]) @ first_layer.T, 0)
    logits = np.dstack([0 * ones, np.dstack([hidden, ones]) @ second_layer.T])
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.moveaxis(powers / powers.sum(-1, keepdims=True), -1, 0)
