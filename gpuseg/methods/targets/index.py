"""Mask the high values of a normalised difference, such as NDVI. The rule is gpuseg's own.

The values of an index mean the same in every image, and shading cancels in them, so one threshold serves a
whole image. It lies between the image's two classes, if there are two. Bare soil and a closed canopy have
only one, which must not be split, so they get the threshold that is usual for NDVI.
"""

import numpy as np

from ...backends.base import Backend
from ...core import derived
from ...core.batch import Batch
from ...core.solution import Assessment, Solution
from ..clustering import threshold
from ..clustering.fixed import split_at
from . import lattice
from .statistics import ramp

USUAL_THRESHOLD = 0.3  # NDVI is below this on soil, and above it on leaves
NDVI_THRESHOLDS = 0.2, 0.55  # A lower one parts water from soil, and a higher one parts two crops.
MIN_GAP = 0.15  # Two classes whose means are closer count as one.
# The doubt rises from 0 to 1 as a class's mean comes this near to the threshold.
FAR, NEAR = 0.12, 0.03
ASSUMED_DOUBT = 0.6  # of a mask whose threshold neither the image nor the channels' names support


def find_high_values(batch: Batch, backend: Backend, device: str, *, is_vegetation: bool) -> Solution:
    """`is_vegetation` says that the caller asked for that target."""
    assert batch.chosen
    is_ndvi, n = batch.chosen.is_ndvi, batch.count
    points = lattice.points_in((0, 0, *batch.shape[-2:]), 2 * lattice.side_for(batch))
    # Noise around a sum of zero gives values far outside the range of an index.
    sample = lattice.read_pixels(batch, slice(0, n), *points).clip(-1, 1)
    classes = threshold(sample, init="optimal", channel_axis=None, device="cpu")
    (low, high), own = classes.centers.T, classes.centers.mean(1)
    has_two = high - low >= MIN_GAP
    is_plausible = (NDVI_THRESHOLDS[0] <= own) & (own <= NDVI_THRESHOLDS[1]) if is_ndvi else True
    at = np.where(has_two & is_plausible, own, USUAL_THRESHOLD)
    doubt = ramp(np.minimum(abs(low - at), abs(high - at)), FAR, NEAR)
    is_assumed = np.where(has_two, np.logical_not(is_plausible), not is_ndvi) | (classes.k == 0)
    assessment = Assessment(
        found=np.full(n, "vegetation" if is_ndvi or is_vegetation else "index"),
        doubt=np.maximum(doubt, ASSUMED_DOUBT * is_assumed),
        rival=np.full(n, "" if is_vegetation else "particles"),
        scene_pixels=derived.valid_pixels(batch).reshape(n),
    )
    return split_at(batch, at, backend, device, method="find", assessment=assessment)
