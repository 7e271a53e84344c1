"""Find and remove *hot pixels*: single ones that are brighter than the optics could have made them.

The rules are gpuseg's own.
"""

from typing import NamedTuple

import numpy as np

from ....backends.base import Backend
from ....kernels.language import Array

_MAX_PIXELS = 1 << 21
_MIN_PLANES = 6  # In fewer, a real object may lie at the same place in all.


class HotPixels(NamedTuple):
    limits: np.ndarray  # float32 (H, W): by how much a pixel may exceed its four neighbours

    def removed(self, backend: Backend, values: Array) -> Array:
        """(n, H, W) values in which each hot pixel has that of its brightest neighbour."""
        highest = _highest_neighbour(values)
        return backend.xp.where(values - highest > backend.put(self.limits), highest, values)


def _highest_neighbour(values: Array) -> Array:
    highest = values.copy()
    highest[:, 1:], highest[:, 0] = values[:, :-1], values[:, 1]
    highest[:, :-1] = highest[:, :-1].clip(values[:, 1:], None)
    highest[:, :, 1:] = highest[:, :, 1:].clip(values[:, :, :-1], None)
    highest[:, :, :-1] = highest[:, :, :-1].clip(values[:, :, 1:], None)
    return highest


def find_hot_pixels(values: np.ndarray) -> HotPixels | None:
    """Those that rise more steeply than any edge in these planes, and those that stand out in most."""
    if min(values.shape[1:]) < 3:
        return None
    some = values[:: 1 + values.size // _MAX_PIXELS]
    steps = abs(np.diff(np.minimum(some, _highest_neighbour(some)), axis=2))
    # NumPy sorts with SIMD, and selects far faster among sorted values.
    noise, steepest = np.quantile(np.sort(steps, None), [0.5, 0.9999], overwrite_input=True).tolist()
    if not steepest > 0:
        return None
    limits = np.full(values.shape[1:], 1.25 * steepest, np.float32)
    n_raised, has_spikes = np.zeros(limits.shape, int), False
    for plane in values[:, None]:
        rise = (plane - _highest_neighbour(plane))[0]
        n_raised += rise > max(4 * noise, steepest / 4)
        has_spikes |= bool((rise > limits).any())
    is_fixed = n_raised >= max(_MIN_PLANES, 0.7 * len(values))
    limits[is_fixed] = 0
    return HotPixels(limits) if has_spikes or is_fixed.any() else None
