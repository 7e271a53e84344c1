"""The threshold, or two-means, of large float images, by passes over their pixels."""

from collections.abc import Iterable

import numpy as np

from ..backends.protocol import Backend
from ..rules import two_means
from ..rules.team import parts_of
from ..rules.two_means import COUNT, FAR, LEAST, MOST, TOTAL
from .arguments import Settings
from .batch import Batch, Piece

FROM_PIXELS = 1 << 16
MOST_PASSES = 10_000


def suits(batch: Batch, settings: Settings) -> bool:
    plain = settings.k == 2 and settings.m is None and settings.init is None and not settings.optimal
    return plain and batch.dtype.kind == "f" and batch.size >= FROM_PIXELS


def solve(
    backend: Backend, settings: Settings, pieces: Iterable[Piece], n: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The centres and the report, as from a table. None if values are so vast that only a table will do."""

    def sides(cuts: np.ndarray, ranges: bool = False) -> np.ndarray:
        parts, on_device = [], backend.put(cuts)
        for piece in pieces:
            sums, masked = backend.xp.zeros((n, parts_of(piece.size), 2, 4)), piece.valid is not None
            args = piece.pixels, piece.valid if masked else piece.pixels, on_device, sums
            backend.run(two_means.add_sides, sums.shape[:2], *args, MASKED=masked, RANGES=ranges)
            parts.append(backend.get(sums))
        return np.concatenate(parts, 1)

    def means(sums: np.ndarray) -> np.ndarray:
        return sums[..., TOTAL].sum(1) / sums[..., COUNT].sum(1).clip(1)

    with np.errstate(all="ignore"):
        whole = sides(np.full(n, FAR), ranges=True)
        low, high = whole[..., 0, LEAST].min(1), whole[..., 0, MOST].max(1)
        if whole[..., 1, COUNT].any() or (low < -1e200).any() or (high > 1e200).any():
            return None
        found = (low <= high).astype(np.int64) + (low < high)
        if settings.method == "threshold":
            centres = means(whole)[:, :1].repeat(2, 1)
        else:
            centres = (low[:, None] / 2 + np.array([0.25, 0.75]) * (high / 2 - low / 2)[:, None]) * 2
    centres = np.where(found[:, None] == 2, centres, np.where(found == 1, low, 0)[:, None])
    moving, steps, cuts = found == 2, (found < 2).astype(np.int64), np.full(n, np.inf)
    while moving.any() and steps.max(where=moving, initial=0) < (settings.max_iter or MOST_PASSES):
        cuts[moving] = (centres[:, 0] / 2 + centres[:, 1] / 2).clip(low, np.nextafter(high, -np.inf))[moving]
        moved = np.where(moving[:, None], means(sides(np.where(moving, cuts, np.inf))), centres)
        steps += moving
        moving, centres = abs(moved - centres).max(1) > (settings.tol or 0), moved
    last = sides(cuts, ranges=True)  # rounding must not take the mean of equal values off them
    centres = np.where(
        found[:, None] == 2, centres.clip(last[..., LEAST].min(1), last[..., MOST].max(1)), centres
    )
    return centres, np.stack([found, steps, ~moving])
