"""Merge the basins of a watershed by union-find. `operations.splitting.merging` explains the rule."""

import numpy as np

from ...kernels.definition import kernel
from ...kernels.language import Array, Number, Task
from .components import point_at_roots, root_of


@kernel()
def merge_basins(
    task: Task,
    pass_basins: Array,
    pass_heights: Array,
    typical_areas: Array,
    neck: Number,
    per_union: Number,
    per_smaller: Number,
    least_neck: Number,
    greatest_neck: Number,
    least_dip: Number,
    parents: Array,
    peaks: Array,
    areas: Array,
) -> None:
    """Take the passes in order, and merge the groups at each that is high enough. Roots end as `parents`.

    A root holds the greatest peak and the total area of its group. `typical_areas` has one for each basin.
    """
    for i in range(len(pass_heights)):
        one, other = root_of(parents, pass_basins[0, i]), root_of(parents, pass_basins[1, i])
        if one == other:
            continue
        lower_peak, union = min(peaks[one], peaks[other]), areas[one] + areas[other]
        needed = neck
        if per_union:
            smaller = min(areas[one], areas[other], typical_areas[one])
            needed += per_union * np.log(union / typical_areas[one])
            needed += per_smaller * np.log(smaller / typical_areas[one])
        needed = min(max(needed, least_neck), greatest_neck)
        if pass_heights[i] >= min(needed * lower_peak, lower_peak - least_dip):
            root = min(one, other)
            parents[max(one, other)] = root
            peaks[root], areas[root] = max(peaks[one], peaks[other]), union
    point_at_roots(parents)
