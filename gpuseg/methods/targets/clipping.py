"""Choose the range to which each image's plane is clipped, so that outliers affect no later estimate.

Labels, scale bars and debris may be far brighter or darker than the scene, but they lie in only a few parts
of the picture. So the sample is divided into square *zones*, and the range is what many zones reach. The rule
is gpuseg's own.
"""

from typing import NamedTuple

import numpy as np

from ...kernels.targets import plane
from .lattice import LatticeSample
from .planes import Projection
from .statistics import SortedRows, clamp

ZONES = 4  # along each side
OUTLIER_ZONES = 3  # A scale bar and a label may take this many zones along the edge, or debris anywhere.
MAX_DEBRIS_RATIO = 4  # Those zones count as reaching at most this many times as far as the others.
HEADROOM = 1.5  # The clipping range is this many times the scene's own.
# The range is at least this many times the noise, or objects that lie in one corner would be clipped into it.
MIN_RANGE_IN_NOISE = 24
_IS_INNER = np.pad(np.ones((ZONES - 2, ZONES - 2), bool), 1)
_INNER_ZONES, _OUTER_ZONES = np.flatnonzero(_IS_INNER), np.flatnonzero(~_IS_INNER)


class ClippedPlane(NamedTuple):
    values: np.ndarray  # (n, points): the plane at the sample's points, clipped
    median: np.ndarray  # (n,)
    low: np.ndarray  # (n,): the lower limit
    high: np.ndarray  # (n,): the upper limit
    extents: np.ndarray  # (2, n): how far the scene itself reaches below the median, and above it


def clip_plane(sample: LatticeSample, values: np.ndarray) -> ClippedPlane:
    """Clip the (n, points) `values` of a plane at the sample's points."""
    n, side = sample.n, sample.side
    median = SortedRows(values[:, ::3]).quantile(0.5)
    deviations = np.where(sample.valid, values - median[:, None], 0)
    zones = deviations.reshape(n, ZONES, side // ZONES, ZONES, -1).swapaxes(2, 3).reshape(n, ZONES**2, -1)
    zones.sort()
    # A zone's second most extreme value is its extent, so that a single hot pixel does not count.
    zone_extents = np.array([-zones[..., 1], zones[..., -2]])
    along_edge = np.sort(zone_extents.take(_OUTER_ZONES, 2))[..., -1 - OUTLIER_ZONES]
    extents = np.maximum(zone_extents.take(_INNER_ZONES, 2).max(2), along_edge)
    common = np.sort(zone_extents)[..., -1 - OUTLIER_ZONES]
    noise = SortedRows(abs(values[:, 1::5] - values[:, :-1:5])).quantile(0.5)
    has_objects_all_over = common > 6 * (noise + sample.rounding_step)
    extents = np.where(has_objects_all_over, np.minimum(extents, MAX_DEBRIS_RATIO * common), extents)
    limits = np.maximum(HEADROOM * extents, MIN_RANGE_IN_NOISE * np.maximum(noise, sample.rounding_step))
    # If the sample shows neither noise nor objects, then whatever stands out between its points is the scene.
    limits = np.where((extents > 0) | (noise > 0), limits, 1e6)
    low, high = (median - limits[0]).astype(np.float32), (median + limits[1]).astype(np.float32)
    return ClippedPlane(clamp(values, low[:, None], high[:, None]), median, low, high, extents)


def projection_table(sample: LatticeSample, projection: Projection, clipped: ClippedPlane) -> np.ndarray:
    """The table `projections`, by which `kernels.targets.plane` computes the same plane from raw pixels."""
    table = np.empty((sample.n, plane.WEIGHTS + sample.channels), sample.origin.dtype)
    table[:, plane.ORIGIN] = sample.origin
    table[:, plane.CLIP_LOW], table[:, plane.CLIP_HIGH] = clipped.low, clipped.high
    table[:, plane.SPIKE_STEP] = np.minimum(clipped.high - clipped.median, clipped.median - clipped.low) / 2
    table[:, plane.PENALTY : plane.WEIGHTS] = projection.penalty * sample.scale[:, None]
    table[:, plane.WEIGHTS :] = projection.weights * sample.scale[:, None]
    return table
