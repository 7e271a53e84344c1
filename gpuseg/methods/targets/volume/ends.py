"""Find the planes that lie before and after a specimen: padding of one value, and air.

This is for a specimen that fills the planes sideways. A core's ends are found with its `specimen.Field`.
The rules are gpuseg's own.
"""

from collections.abc import Callable

import numpy as np

from ....backends import backend_named
from .sample import PlaneSample, ReadPlanes, smoothed

_MAX_PADDING_VALUE = 0.05  # A value that more than this share of the other planes has is a real one.
_SIGMA = 1  # the smoothing, in pixels, at which solid is told from air
_MIN_SOLID = 0.1  # the share of a specimen's planes that is solid
_MAX_DARKER = 1e-4  # the share of the voxels that may be much darker than air
_MAX_BLURRED = 3  # planes that the air beside them may darken
_DARKENED = 0.04  # of the contrast; by how much such a plane is darker than the next


def without_padding(sample: PlaneSample, read: ReadPlanes) -> range:
    """The planes between those at either end that hold only a value that the others hardly have."""

    def is_flat(values: np.ndarray, valid: np.ndarray) -> bool:
        return bool(valid.any() and np.ptp(values[valid]) == 0)

    flat = np.array([is_flat(*each) for each in zip(sample.values, sample.valid, strict=True)])
    if flat.all() or not (flat[0] or flat[-1]):
        return range(sample.depth)
    others = sample.values[~flat][sample.valid[~flat]]
    levels = [sample.values[end][sample.valid[end]][0] for end in (0, -1) if flat[end]]
    fills = [each for each in levels if np.count_nonzero(others == each) < _MAX_PADDING_VALUE * len(others)]
    return _between(sample, read, lambda values, valid: is_flat(values, valid) and values[valid][0] in fills)


def without_air(sample: PlaneSample, read: ReadPlanes, inside: np.ndarray) -> range:
    """The planes that a bright solid fills, if at an end there is mostly air. `inside` is (H, W)."""
    cpu, whole = backend_named("cpu"), range(sample.depth)
    valid = sample.valid & inside
    if not (valid[0].any() and valid[-1].any()):
        return whole
    values = smoothed(cpu, sample.values, None if valid.all() else valid, _SIGMA)
    air = min(float(np.median(values[end][valid[end]])) for end in (0, -1))
    some = values[valid][:: 1 + values.size // 100_003]
    level = float(some.mean(dtype=np.float64))
    for _ in range(5):
        if level <= air or not (some > level).any():
            return whole
        level = (air + float(np.median(some[some > level]))) / 2
    # If pores are darker still, the end plane is blurred air, or else no air at all.
    if (darker := some < air - 0.3 * (level - air)).mean() > _MAX_DARKER:
        level += (float(np.median(some[darker])) - air) / 2
        air = float(np.median(some[darker]))
    solid = (values > level) & valid
    shares = solid.sum((1, 2)) / np.maximum(valid.sum((1, 2)), 1)
    present = shares > shares.max() / 2
    if not present.any() or (typical := float(np.median(shares[present]))) < _MIN_SOLID:
        return whole
    padded = np.pad(inside, 1)
    border = inside & ~(padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:])
    if solid[present][:, border].sum() < typical / 2 * valid[present][:, border].sum():
        return whole
    # A rough or slanting surface takes some planes to cross, and those are left out too.
    enough = max(0.75 * typical, typical - 4.5 * float(np.median(abs(shares[present] - typical))) - 0.01)

    def has_air(values: np.ndarray, valid: np.ndarray) -> bool:
        valid = valid & inside
        solid = (smoothed(cpu, values[None], valid[None], _SIGMA)[0] > level) & valid
        return bool(np.count_nonzero(solid) < enough * np.count_nonzero(valid))

    # In a regular packing, planes that are mostly pore also lie within.
    first, last = np.flatnonzero(present)[[0, -1]]
    starts_in_air, ends_in_air = shares[[0, -1]] < np.quantile(shares[first : last + 1], 0.1) / 2
    if not (starts_in_air or ends_in_air):
        return whole
    kept = _between(sample, read, has_air)

    def solid_level(position: int) -> float:
        plane = PlaneSample(read, [position], sample.depth, sample.projector)
        solid = plane.values[plane.valid & inside & (plane.values > level)]
        return float(np.median(solid)) if len(solid) else level

    def n_darkened(inwards: range) -> int:
        rises = np.diff([solid_level(each) for each in inwards[: min(_MAX_BLURRED + 1, len(inwards) // 2)]])
        return int(np.cumprod(rises > _DARKENED * 2 * (level - air)).sum())

    start = kept.start + n_darkened(kept) if starts_in_air else 0
    return range(start, kept.stop - n_darkened(kept[::-1]) if ends_in_air else sample.depth)


def _between(
    sample: PlaneSample, read: ReadPlanes, is_blank: Callable[[np.ndarray, np.ndarray], bool]
) -> range:
    """From the first plane that is not blank to the last. Those between blank samples are not read."""

    def holds_something(position: int) -> bool:
        plane = PlaneSample(read, [position], sample.depth, sample.projector)
        return not is_blank(plane.values[0], plane.valid[0])

    filled = [
        i for i, each in enumerate(zip(sample.values, sample.valid, strict=True)) if not is_blank(*each)
    ]
    if not filled:
        return range(sample.depth)
    positions = [-1, *sample.positions.tolist(), sample.depth]
    before, first = positions[filled[0] : filled[0] + 2]
    last, after = positions[filled[-1] + 1 : filled[-1] + 3]
    start = next(filter(holds_something, range(before + 1, first)), first)
    return range(start, next(filter(holds_something, range(after - 1, last, -1)), last) + 1)
