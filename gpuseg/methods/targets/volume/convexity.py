"""Tell from the curvature of their boundary which of two phases is made of convex bodies.

The curvature of a surface's plane sections has, on average, the sign of its mean curvature (DeHoff 1967).
It is limited here, so that the creases where balls touch count only by their short length.
"""

import numpy as np

from ....backends import backend_named
from .dim_objects import typical_radius
from .phases import Phases
from .sample import PlaneSample

_MIN_SIGMA, _MAX_SIGMA = 1.1, 3  # Noise roughens a boundary, so it is smoothed by a quarter of the radius.
_MAX_PIXELS = 1 << 21
_FLAT = 4  # A boundary counts less if its radius is over so many times that of the wider phase.
_MIN_POINTS = 100  # on the boundary


def convexity(sample: PlaneSample, inside: np.ndarray, phases: Phases) -> float:
    """From 1 if the brighter phase is convex all round, to -1 if the darker is. Flat faces give 0."""
    some = slice(None, None, 1 + inside.size // _MAX_PIXELS)
    inside = inside[some]
    planes = sample.values[some], inside, sample.positions[some]
    above = phases.excess(cpu := backend_named("cpu"), *planes) > 0
    narrow, wide = sorted((typical_radius(above & inside), typical_radius(~above & inside)))
    sigma = max(phases.sigma, min(max(narrow / 4, _MIN_SIGMA), _MAX_SIGMA))
    excess = phases._replace(sigma=sigma).excess(cpu, *planes)
    above = excess > 0
    crosses = (above[:, 1:-1, 1:-1] != above[:, 2:, 1:-1]) | (above[:, 1:-1, 1:-1] != above[:, 1:-1, 2:])
    whole = inside[:, :-2, :-2] & inside[:, :-2, 2:] & inside[:, 2:, :-2] & inside[:, 2:, 2:]
    plane, row, column = np.unravel_index(np.flatnonzero(crosses & whole), whole.shape)
    if len(plane) < _MIN_POINTS:
        return 0
    corners, width = np.ravel_multi_index((plane, row, column), excess.shape), excess.shape[2]
    f = np.array([[excess.take(corners + (i * width + j)) for j in range(3)] for i in range(3)], np.float64)
    fy, fx = (f[2, 1] - f[0, 1]) / 2, (f[1, 2] - f[1, 0]) / 2
    fyy, fxx = f[2, 1] - 2 * f[1, 1] + f[0, 1], f[1, 2] - 2 * f[1, 1] + f[1, 0]
    fxy = (f[2, 2] - f[2, 0] - f[0, 2] + f[0, 0]) / 4
    with np.errstate(divide="ignore", invalid="ignore"):
        curvature = (2 * fx * fy * fxy - fxx * fy**2 - fyy * fx**2) / np.hypot(fx, fy) ** 3
    return float(np.nan_to_num(curvature * _FLAT * wide).clip(-1, 1).mean())
