"""The range to which a plane is held, so that what lies far beyond the scene's own sets nothing."""

from typing import NamedTuple

import numpy as np

from ...kernels.targets import plane
from .planes import Plane
from .sample import Sample
from .statistics import Ranked

ZONES = 4  # along each side
OVERLAID = 3  # zones that a scale bar and a label may take along the edge, or debris anywhere
DEBRIS = 4  # times as far as all other zones reach
HEADROOM = 1.5  # times the scene's own range
LEAST_NOISES = 24  # a range is never so narrow that things in one corner would drown in noise
_INNER = np.pad(np.ones((ZONES - 2, ZONES - 2), bool), 1).ravel()


class Tones(NamedTuple):
    """A plane's sampled values, held between `least` and `most`."""

    values: np.ndarray
    median: np.ndarray
    least: np.ndarray
    most: np.ndarray
    ends: np.ndarray  # (2, n): how far the scene itself reaches below the median, and above


def of(sample: Sample, values: np.ndarray) -> Tones:
    """Labels, scale bars and debris lie in a few zones, and a hot pixel is alone: none widens the range."""
    n, side = sample.n, sample.side
    median = Ranked(values[:, ::3]).at(0.5)
    heights = np.where(sample.valid, values - median[:, None], 0)
    zones = heights.reshape(n, ZONES, side // ZONES, ZONES, -1).swapaxes(2, 3).reshape(n, ZONES**2, -1)
    zones = np.sort(zones)
    reaches = np.stack([-zones[..., 1], zones[..., -2]])
    ends = np.maximum(reaches[..., _INNER].max(2), np.sort(reaches[..., ~_INNER])[..., -1 - OVERLAID])
    usual = np.sort(reaches)[..., -1 - OVERLAID]
    noise = Ranked(abs(values[:, 1::5] - values[:, :-1:5])).at(0.5)
    ends = np.where(usual > 6 * (noise + sample.quantum), np.minimum(ends, DEBRIS * usual), ends)
    reach = np.maximum(HEADROOM * ends, LEAST_NOISES * np.maximum(noise, sample.quantum))
    # With no noise and nothing else in sight, whatever stands out is the scene.
    reach = np.where((ends > 0) | (noise > 0), reach, 1e6)
    least, most = (median - reach[0]).astype(np.float32), (median + reach[1]).astype(np.float32)
    return Tones(values.clip(least[:, None], most[:, None]), median, least, most, ends)


def views(sample: Sample, chosen: Plane, limits: Tones) -> np.ndarray:
    """The `views` of `rules.finding.plane`."""
    spike = np.minimum(limits.most - limits.median, limits.median - limits.least) / 2
    table = np.empty((sample.n, plane.WEIGHTS + sample.channels), sample.origin.dtype)
    table[:, : plane.ASIDE] = np.stack([sample.origin, limits.least, limits.most, spike], 1)
    table[:, plane.ASIDE :] = np.hstack([chosen.aside, chosen.weights]) * sample.zoom[:, None]
    return table
