"""Decide which basins of the watershed make one object, and which objects are debris. This runs on the host.

A *neck* is the height of the pass between two groups of basins, as a share of the lower peak. It is 1 along a
rod, and falls as the waist between two discs narrows. Groups merge at a neck that is wide enough. How wide
depends on the image's typical object: pieces that together make one of its size merge more readily than
those that each have its size already. The rule is gpuseg's own.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ...backends import backend_named
from ...core.caching import cached_property
from ..regions.border import Gaps, on_border
from .watershed import Basins

NECK = 0.86  # the neck at which two typical objects would merge, before the two terms below
PER_UNION = 0.7  # what is added for each factor of e by which their union is wider than a typical object
PER_SMALLER = 0.15  # and likewise for the smaller of the two, up to the typical width
LEAST_NECK, GREATEST_NECK = 0.45, 0.98  # Whatever the sizes, groups stay apart below and merge above these.
FIRST_NECK = 0.8  # the neck of a first merging, from which the typical object is measured
LEAST_DIP = 0.15  # in pixels: a pass that is less far below the lower peak comes from the pixel grid
MAX_WEIGHT = 0.15  # An object counts for at most this share of the foreground, so one giant is not typical.
# An object is debris if its inscribed radius is below this share of the typical one, unless it is too large
# and too compact to be noise or lettering.
DEBRIS_RADIUS = 0.36
DEBRIS_AREA = (
    1 / 3
)  # With this share of the typical area it is kept however thin it is, as a fibre should be.
SOLID_PIXELS = 25  # In 3-D this size is enough.
# In 2-D it must also be hardly larger than its inscribed disc: by a factor on the radius, and some pixels.
DISC_FACTOR, DISC_SLACK = 1.05, 0.4
# Or it has this radius, and at most so many times that disc's area.
SOLID_RADIUS, SOLID_AREA = 4.5, 2.5


@dataclass(frozen=True)
class Groups:
    """Basins in groups. The peak and the area of a group are those at its root, which is its first basin."""

    roots: np.ndarray
    peaks: np.ndarray
    areas: np.ndarray  # in pixels

    @cached_property
    def firsts(self) -> np.ndarray:
        return (self.roots == np.arange(len(self.roots))).nonzero()[0]

    def merged(self, basins: Basins, neck: float, typical_areas: np.ndarray | None = None) -> Self:
        """After merging at the passes of `basins`, in order. The sizes count only with `typical_areas`."""
        from ...backends.cpu.basin_merging import merge_basins

        ndim = len(basins.frame.shape)
        groups = type(self)(self.roots.copy(), self.peaks.copy(), self.areas.copy())
        backend_named("cpu").launch(
            merge_basins,
            (1, 1),
            pass_basins=basins.pass_basins,
            pass_heights=basins.pass_heights,
            typical_areas=self.areas if typical_areas is None else typical_areas,
            neck=neck,
            per_union=0.0 if typical_areas is None else PER_UNION / ndim,
            per_smaller=PER_SMALLER / ndim,
            least_neck=LEAST_NECK,
            greatest_neck=GREATEST_NECK,
            least_dip=LEAST_DIP,
            parents=groups.roots,
            peaks=groups.peaks,
            areas=groups.areas,
        )
        return groups

    def typical(self, values: np.ndarray, images: np.ndarray) -> np.ndarray:
        """For each basin, the median of `values` over the groups of its image, weighted by their areas."""
        firsts = self.firsts
        firsts = firsts[np.lexsort((values[firsts], images[firsts]))]
        own_images, areas = images[firsts], self.areas[firsts]
        # The weights are whole numbers, so the sums are exact and no image's result depends on another's.
        weights = np.minimum(areas, np.ceil(MAX_WEIGHT * np.bincount(own_images, areas))[own_images])
        totals = np.bincount(own_images, weights)
        middles = weights.cumsum().searchsorted(totals.cumsum() - totals / 2)
        return values[firsts[middles]][images]


def number_objects(
    basins: Basins, min_size: int | None, drop_border: bool, gaps: Gaps
) -> tuple[np.ndarray, int]:
    """Each basin's object, and how many objects are too small. `split` has the options.

    The objects are int32 from 1 in each image, and 0 if they are left out.
    """
    groups = group_basins(basins)
    is_kept = ~is_debris(groups, basins) if min_size is None else groups.areas >= min_size
    n_debris = int(np.count_nonzero(~is_kept[groups.firsts]))
    run_roots = groups.roots[basins.run_basins]
    if drop_border:
        frame = basins.frame
        touches = on_border(basins.run_starts, basins.run_lengths, frame.shape, frame.mask_shape, gaps)
        is_kept[run_roots[touches]] = False
    first_runs = np.full(len(is_kept), len(run_roots))
    np.minimum.at(first_runs, run_roots, np.arange(len(run_roots)))
    kept = np.flatnonzero(is_kept & (first_runs < len(run_roots)))
    kept = kept[np.argsort(first_runs[kept])]
    labels, images = np.zeros(len(is_kept), np.int32), basins.images[kept]
    labels[kept] = np.arange(len(kept)) - images.searchsorted(images) + 1
    return labels[groups.roots], n_debris


def group_basins(basins: Basins) -> Groups:
    """The objects that the basins make up."""
    areas = np.bincount(basins.run_basins, basins.run_lengths)
    groups = Groups(np.arange(len(areas)), basins.peaks, areas).merged(basins, GREATEST_NECK)
    # Few passes still matter. The widest go first, so that fragments join before whole objects are judged.
    one, other = groups.roots.take(basins.pass_basins)
    necks = basins.pass_heights / np.minimum(groups.peaks.take(one), groups.peaks.take(other))
    left = np.flatnonzero((one != other) & (necks >= LEAST_NECK))
    left = left[np.argsort(-necks[left], kind="stable")]
    basins = basins._replace(
        pass_basins=basins.pass_basins.take(left, 1), pass_heights=basins.pass_heights[left]
    )
    first = groups.merged(basins, FIRST_NECK)
    return groups.merged(basins, NECK, first.typical(first.areas, basins.images))


def is_debris(groups: Groups, basins: Basins) -> np.ndarray:
    """At each root, whether its object is a speck or a thread beside the image's typical object."""
    radii, areas = groups.peaks.astype(float), groups.areas * math.prod(basins.frame.spacing)
    is_solid = groups.areas >= SOLID_PIXELS
    if len(basins.frame.shape) == 2:
        is_disc = areas <= np.pi * (DISC_FACTOR * radii + DISC_SLACK) ** 2
        is_solid &= is_disc | ((radii >= SOLID_RADIUS) & (areas <= SOLID_AREA * np.pi * radii**2))
    is_small = groups.areas < DEBRIS_AREA * groups.typical(groups.areas, basins.images)
    return (radii < DEBRIS_RADIUS * groups.typical(radii, basins.images)) & is_small & ~is_solid
