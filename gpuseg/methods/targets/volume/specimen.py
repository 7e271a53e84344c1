"""Find the *field* of a volume: the part of its planes that holds the specimen.

The air around a core is as dark as its pores, so only shape tells them apart. A core is a bright prism along
the depth, perhaps a little tilted, whose cross-section is convex. The rules are gpuseg's own.
"""

from typing import NamedTuple

import numpy as np

from ....backends import backend_named
from ....core.batch import Piece
from ..scene import Scene
from ..surround import hull_spans
from .sample import PlaneSample

_AREA_TOLERANCE = 0.15  # A prism's cross-sections differ from the typical one by less than this share.
_MIN_WIDTH = 0.4  # of a specimen, as a share of the plane's shorter side
_MIN_AIR = 0.03  # the share of the earlier field that must lie outside a specimen
_MIN_SOLID, _MIN_SOLID_IF_ROUND = 0.45, 0.2  # as shares of the cross-section
_MAX_SOLID_IN_AIR = 0.02  # the share of what surrounds a specimen that may be bright
_MAX_GAPS = 0.15  # the share of a cross-section that is not round and may be dark in every plane
_MAX_RIM = 8  # pixels
_MAX_SCENE_PLANES = 12


class Field(NamedTuple):
    """A cross-section that may drift along the depth."""

    section: np.ndarray  # bool (H, W)
    shifts: np.ndarray  # (Z, 2): the rows and columns by which it is moved in each plane
    # Planes outside this range may lie beyond the specimen's ends. They count only if at least `min_solid` of
    # their cross-section has values above `solid_level`.
    sure: range
    solid_level: float = 0
    min_solid: float = 0
    rim: int = 0  # So many of its outermost pixels may be air, since a surface is rough and blurred.

    def at(self, position: int) -> np.ndarray:
        return _shifted(self.section, self.shifts[position])

    def in_planes(self, positions: np.ndarray, values: np.ndarray | None) -> np.ndarray:
        """bool (n, H, W). `values` are those of the planes, and are needed unless all of them are `sure`."""
        inside = np.stack([self.at(position) for position in positions.tolist()])
        for i, position in enumerate(positions.tolist()):
            if position not in self.sure and values is not None:
                solid = np.count_nonzero(inside[i] & (values[i] > self.solid_level))
                inside[i] &= solid >= self.min_solid * np.count_nonzero(inside[i])
        return inside

    def shrunk(self, pixels: int) -> "Field":
        section = self.section
        for step in range(pixels):
            section = _eroded(section, diagonally=step % 2 == 1)
        return self._replace(section=section)


def _shifted(mask: np.ndarray, shift: np.ndarray) -> np.ndarray:
    if not shift.any():
        return mask
    reach, (down, right) = int(abs(shift).max()), shift.tolist()
    return np.pad(mask, reach)[reach - down :, reach - right :][: mask.shape[0], : mask.shape[1]]


def _eroded(mask: np.ndarray, diagonally: bool) -> np.ndarray:
    """The picture's own edge does not erode it."""
    padded = np.pad(mask, 1, "edge")
    across = padded[:, :-2] & padded[:, 1:-1] & padded[:, 2:]
    return across[1:-1] & (across[:-2] & across[2:] if diagonally else padded[:-2, 1:-1] & padded[2:, 1:-1])


def _convex_hull(solid: np.ndarray) -> np.ndarray:
    height, width = solid.shape
    (rows,) = np.nonzero(solid.any(1))
    if not len(rows):
        return solid
    first, last = solid[rows].argmax(1), width - 1 - solid[rows, ::-1].argmax(1)
    spans = hull_spans(np.r_[rows, rows], np.r_[first, last], np.arange(height))
    return (np.arange(width) >= spans[0, :, None]) & (np.arange(width) <= spans[1, :, None])


def find_specimen(
    sample: PlaneSample, solid: np.ndarray, inside: np.ndarray, solid_level: float
) -> Field | None:
    """The field of the prism that the sample's `solid` pixels make among those `inside`, if they make one."""
    hulls = np.stack([_convex_hull(plane) for plane in solid])
    areas = hulls.sum((1, 2))
    present = areas > areas.max() / 4
    if not present.any():
        return None
    typical = abs(areas / np.median(areas[present]) - 1) <= _AREA_TOLERANCE
    if typical.sum() < max(0.7 * present.sum(), 0.4 * len(areas)):
        return None
    positions, hulls = sample.positions[typical], hulls[typical]
    upright = np.zeros((sample.depth, 2), int)
    sections = [
        _common_section(hulls, shifts[positions])
        for shifts in (upright, _drift(hulls, positions, sample.depth))
    ]
    is_tilted = sections[1][1] < 0.8 * sections[0][1]
    shifts = _drift(hulls, positions, sample.depth) if is_tilted else upright
    field = Field(sections[is_tilted][0], shifts, range(sample.depth), solid_level)

    within, solid, inside = field.in_planes(positions, None), solid[typical], inside[typical]
    air, n_within = inside & ~within, np.count_nonzero(inside & within)
    height, width = (int(field.section.any(axis).sum()) for axis in (1, 0))
    if not n_within or min(height, width) < _MIN_WIDTH * min(field.section.shape):
        return None
    is_round = abs(field.section.sum() / (height * width) - np.pi / 4) < 0.035
    share = np.count_nonzero(solid & within) / n_within
    # The hull of a few rods holds gaps that stay in one place, whereas pores come and go.
    n_gaps = np.count_nonzero(field.section & ~solid.any(0))
    if (
        (not is_round and n_gaps > _MAX_GAPS * field.section.sum())
        or air.sum() < _MIN_AIR * inside.sum()
        or share < (_MIN_SOLID_IF_ROUND if is_round else _MIN_SOLID)
        or np.count_nonzero(solid & air) > _MAX_SOLID_IN_AIR * air.sum() + (height + width) * len(positions)
    ):
        return None
    first = 0 if present[0] else int(positions[0])
    last = sample.depth if present[-1] else int(positions[-1]) + 1
    field = field._replace(sure=range(first, last), min_solid=0.75 * share)
    return field._replace(rim=_rim_width(field, positions, solid))


def _drift(hulls: np.ndarray, positions: np.ndarray, depth: int) -> np.ndarray:
    """(Z, 2): the shifts along a straight line through the hulls' centres."""
    if len(positions) < 2:
        return np.zeros((depth, 2), int)
    counts = hulls.sum(2), hulls.sum(1)
    centres = np.stack([each @ np.arange(each.shape[1]) / each.sum(1) for each in counts], 1)
    slopes = np.polyfit(positions, centres, 1)[0]
    return np.rint((np.arange(depth) - positions.mean())[:, None] * slopes).astype(int)


def _common_section(hulls: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, int]:
    """What most of the hulls cover once they are moved back, and how many of their pixels differ from it."""
    aligned = np.stack([_shifted(hull, -shift) for hull, shift in zip(hulls, shifts, strict=True)])
    section = 2 * aligned.sum(0, np.uint16) >= len(hulls)
    return section, int(np.count_nonzero(aligned != section))


def _rim_width(field: Field, positions: np.ndarray, solid: np.ndarray) -> int:
    """How many of the outermost rings of pixels have more air than those within."""
    air_shares = []
    outer = field.in_planes(positions, None)
    for width in range(1, _MAX_RIM + 3):
        inner = field.shrunk(width).in_planes(positions, None)
        ring, outer = outer & ~inner, inner
        air_shares.append(np.count_nonzero(ring & ~solid) / max(int(ring.sum()), 1))
    ends = (w for w in range(_MAX_RIM) if air_shares[w] <= 1.2 * air_shares[w + 1])
    # Planes outside the sample may reach a little further in.
    return next(ends, _MAX_RIM) + 1


def shared_scene(sample: PlaneSample) -> Field | None:
    """The field without the frame, fill or scale bar that many of the planes have, if they have the same."""
    batch = sample.only(np.unique(np.linspace(0, sample.batch.count - 1, _MAX_SCENE_PLANES).astype(int)))
    scene = Scene(batch, slice(0, batch.count))
    if scene.is_whole:
        return None
    piece = Piece(batch.pixels.reshape(batch.count, batch.size, -1), None, 0, batch.size)
    scenes = np.reshape(scene.restrict(backend_named("cpu"), piece).valid, batch.shape)  # type: ignore[arg-type]
    section = 2 * scenes.sum(0, np.uint16) > len(scenes)
    n_alike = np.count_nonzero((scenes != section).sum((1, 2)) <= 0.15 * np.count_nonzero(~section))
    if section.all() or not section.any() or 2 * n_alike < len(scenes):
        return None
    return Field(section, np.zeros((sample.depth, 2), int), range(sample.depth))
