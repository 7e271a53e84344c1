"""Settle how a volume is segmented, by the steps that the package's `__init__` lists, and apply that."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ....backends import backend_named
from ....backends.base import Backend
from ....core import chunking
from ....core.batch import Batch, count_valid
from ....core.result import Segmentation
from ....core.solution import Assessment, Solution
from ....kernels.language import Array
from ...mask_solution import MaskSolution
from ...masking import MaskMethod, solve_batches
from ..options import FindOptions
from ..recipes import CELLS, LINES, NAMED, PARTICLES, SUBJECT, Recipe
from ..search import SearchRequest, TargetSearch, mask_method
from .convexity import convexity
from .dim_objects import PEAK_SIGMA, Lowering, find_lowering
from .doubt import HIGH_DOUBT, LOW_DOUBT, PACKED, chance, threshold_doubt
from .ends import without_air, without_padding
from .phases import Phases, find_phases
from .sample import PlaneSample, Projector, ReadPlanes, positions_to_sample, smoothed
from .specimen import Field, find_specimen, shared_scene

_MAX_VOTERS, _MAX_VOTER_PIXELS = 8, 1 << 22  # planes that are searched on their own, to guess the target
_MIN_WEIGHT = 0.1  # of a plane's vote, however doubtful
_MAX_NESTED_FIELDS = 2  # such as a core within a round field of view
_FEW_PIXELS = 500  # A sample with fewer in its rarer phase may have missed the objects.
_SCAN_PIXELS = 1 << 22  # read at once in a scan for objects
_EVEN_SHARE = 0.35  # From this share on, being the rarer phase says little about being the objects.
_MIN_PORES = 1e-3  # the share from which a dark third phase is taken in place of a bright one
_MIN_MIXED = 0.1  # A foreground with a smaller share is not searched for two phases of its own.
_MIN_STEP = 0.4  # Their contrast must be this share of the foreground's own, which that of blur is not.
_BYTES_PER_PIXEL = 20  # of working memory, besides the pixels
# With less separation than this, a threshold must reproduce the masks of planes that agree with each other.
_POOR_SEPARATION, _MIN_IOU = 4, 0.5
_MAX_FLOODED = 0.04  # Nor may it put more than this share of the planes mostly into the rarer phase.


class Vote(NamedTuple):
    """What some planes show when each is searched on its own."""

    recipe: Recipe
    rival: str
    polarity: int
    agreement: float  # the share of the votes' weight that went to this target and polarity
    positions: np.ndarray  # of the planes
    masks: np.ndarray

    @property
    def finds_objects(self) -> bool:
        return bool(self.masks.any((1, 2)).mean() > 0.5)


class GlobalThreshold(NamedTuple):
    """Masks the pixels within `field` that lie on the side `polarity` of the phases' threshold."""

    projector: Projector
    field: Field | None
    phases: Phases | None  # None if the volume has nothing to find
    polarity: int = 1
    interior: Field | None = None  # the field without its rim, if it has one
    lowering: Lowering | None = None

    def masks(
        self, backend: Backend, values: Array, valid: Array | None, positions: np.ndarray
    ) -> tuple[Array, Array | None]:
        """The masks of the planes at these positions, and which of their pixels count."""
        inside = _within(backend, self.field, values, valid, positions)
        if self.phases is None:
            return backend.xp.zeros(values.shape, bool), inside
        excess = self.phases.excess(backend, values, inside, positions)
        if self.lowering:
            excess += self.lowering.at(backend, positions, values.shape[1:])
        masks = excess > 0 if self.polarity > 0 else excess <= 0
        if inside is None:
            return masks, None
        masks &= inside
        if not (self.field and self.interior):
            return masks, inside
        # In the rim, only what continues an object of the interior is foreground. The rest is air.
        kept = masks & backend.put(self.interior.in_planes(positions, None))
        for _ in range(self.field.rim):
            kept = _dilated(kept) & masks
        return kept, inside ^ masks ^ kept


def _dilated(masks: Array) -> Array:
    grown = masks.copy()
    grown[:, 1:] |= masks[:, :-1]
    grown[:, :-1] |= masks[:, 1:]
    grown[:, :, 1:] |= masks[:, :, :-1]
    grown[:, :, :-1] |= masks[:, :, 1:]
    return grown


def _within(
    backend: Backend, field: Field | None, values: Array, valid: Array | None, positions: np.ndarray
) -> Array | None:
    if field is None:
        return valid
    is_sure = all(position in field.sure for position in positions.tolist())
    inside = backend.put(field.in_planes(positions, None if is_sure else backend.get(values)))
    return inside if valid is None else inside & valid


def _suits(vote: Vote, phases: Phases | None) -> bool:
    """Whether the planes' guess names the rarer phase better than "particles" does."""
    if phases is None:
        return False
    if vote.recipe is CELLS:
        return phases.split.side > 0
    return vote.recipe is LINES and vote.agreement > 0.9 and phases.split.share < 0.1


class VolumeSearch:
    """The search in one volume of `depth` planes. Construction settles it, and `segment` applies it."""

    def __init__(self, options: FindOptions, read: ReadPlanes, depth: int) -> None:
        self._options, self._read_all, self._cpu = options, read, backend_named("cpu")
        self._keep(range(depth))
        if len(unpadded := without_padding(self._sample, self._read)) < depth:
            self._keep(unpadded)
        if not self._settle_between_air():
            self._settle()
        del self._sample

    def _keep(self, planes: range) -> None:
        """Search only these planes. All other positions count from the first of them."""
        self._kept = planes
        positions = positions_to_sample(len(planes), self._read(slice(0, 1)).size)
        self._sample = PlaneSample(self._read, positions, len(planes))

    def _read(self, planes: slice) -> Batch:
        return self._read_all(slice(planes.start + self._kept.start, planes.stop + self._kept.start))

    def _settle_between_air(self) -> bool:
        """Settle it without the air at the ends, if it has any. Empty planes around cells are no air."""
        if self._options.find not in ("auto", PARTICLES.name, "black", "white"):
            return False
        kept, sample = self._kept, self._sample
        scene = shared_scene(sample)
        filled = without_air(sample, self._read, scene.section if scene else np.asarray(sample.valid.any(0)))
        if len(filled) == len(kept):
            return False
        self._keep(kept[filled.start : filled.stop])
        self._settle()
        if threshold := self._threshold:
            phases = threshold.phases
            if phases is None or threshold.polarity < 0 or phases.other_share:
                return True
            if self._options.find == "white" and phases.split.side < 0:
                return True
        self._kept, self._sample = kept, sample
        return False

    def _settle(self) -> None:
        self._threshold: GlobalThreshold | None = None
        vote = self._vote()
        # This serves where each plane is searched on its own.
        polarity = vote.polarity if callable(vote.recipe.polarity) else vote.recipe.polarity
        self._recipe = vote.recipe if vote.recipe is SUBJECT else replace(vote.recipe, polarity=polarity)
        self._found, self._rival = vote.recipe.name, vote.rival
        self._doubt = max(LOW_DOUBT, chance(vote.agreement, 0.9, 0.6))
        by_colour = vote.recipe.needs_colour or (self._sample.batch.is_rgb and vote.recipe.name == "stain")
        if not (by_colour or vote.recipe is SUBJECT):
            self._settle_threshold(vote)

    def _vote(self) -> Vote:
        """Search the planes that vary the most, since an empty one shows no target."""
        sample, options = self._sample, self._options
        count = min(_MAX_VOTERS, max(3, _MAX_VOTER_PIXELS // sample.batch.size), sample.batch.count)
        spreads = sample.values.reshape(len(sample.values), -1)[:, ::7].std(1, dtype=np.float64)
        batch = sample.only(voters := np.sort(np.argsort(-spreads, kind="stable")[:count]))
        request = SearchRequest(recipe=options.recipe(), expected=options.expect)
        search = TargetSearch(request, self._cpu, batch, slice(0, count), chunking.max_piece_size(batch))
        search.fill_masks(masks := np.empty(batch.shape, bool))
        found, doubt, rivals, _ = search.assessment()
        nonempty = masks.any((1, 2))
        weights = np.maximum(1 - doubt, _MIN_WEIGHT) * np.where(nonempty, 1, _MIN_WEIGHT)
        name = max(dict.fromkeys(found.tolist()), key=lambda name: weights[found == name].sum())
        polarities = np.where(search.polarity_votes < 0, -1, 1)
        polarity = -1 if (weights * polarities)[found == name].sum() < 0 else 1
        agreement = weights[(found == name) & (polarities == polarity)].sum() / weights.sum()
        others = Counter(each for each in (*found.tolist(), *rivals.tolist()) if each != name)
        rival = others.most_common(1)[0][0] if others else ""
        return Vote(
            options.recipe() or NAMED[name], rival, polarity, agreement, sample.positions[voters], masks
        )

    def _settle_threshold(self, vote: Vote) -> None:
        """Set `_threshold`, unless the planes' own searches do better."""
        asked = self._options.recipe()
        side = None if asked is None or callable(asked.polarity) else int(asked.polarity)
        side = -1 if asked and asked.name == "stain" else side  # Its plane is the darkness.
        field, phases, is_bare = self._find_field_and_phases(side)
        # Ink and lines have their own ways with shadows, stains and faint strokes.
        is_local = asked is not None and asked.name in ("ink", "lines", "stain")
        if phases is None:
            by_planes = vote.finds_objects
        elif is_local:
            by_planes = not phases.is_clean
        else:
            by_planes = field is None and self._is_refuted(phases, vote)
        if by_planes:
            self._doubt = max(self._doubt, HIGH_DOUBT * (not is_local))
            return
        if asked is None and not _suits(vote, phases):
            self._found, self._rival = PARTICLES.name, vote.rival if vote.recipe is PARTICLES else self._found
        if phases is None:
            self._threshold, self._doubt = GlobalThreshold(self._sample.projector, field, None), 4 * LOW_DOUBT
            return
        if side is None and not is_bare:
            phases = self._preferring_pores(phases, field)
        split = phases.split
        inside = self._inside(field and field.shrunk(field.rim))
        bright_convexity = convexity(self._sample, inside, phases)
        polarity = side or (1 if is_bare else split.side)
        if side is None and asked is PARTICLES and split.share > _EVEN_SHARE:
            polarity = vote.polarity
        # In a core, the pores are wanted even if they lie between round grains.
        may_be_packing = side is None and not (is_bare or phases.other_share or (field and field.rim))
        if may_be_packing and abs(bright_convexity) >= PACKED:
            polarity = 1 if bright_convexity > 0 else -1
        is_shade = self._options.find in ("black", "white")
        outermost = self._outermost(phases, inside, polarity) if is_shade or side is None else None
        if outermost and is_shade:
            phases, split = outermost, outermost.split
        if polarity < 0 and asked is None and self._found == CELLS.name:
            self._found = PARTICLES.name
        self._rival = "white" if polarity < 0 else "black"
        interior = field.shrunk(field.rim) if field and field.rim else None
        self._threshold = GlobalThreshold(self._sample.projector, field, phases, polarity, interior)
        sample = self._sample
        masks, _ = self._threshold.masks(self._cpu, sample.values, sample.valid, sample.positions)
        are_cells = self._found == CELLS.name and vote.agreement > 0.6
        doubt = threshold_doubt(
            phases,
            masks,
            polarity,
            convexity=polarity * bright_convexity,
            has_field=field is not None,
            is_side_given=side is not None,
            are_cells=are_cells,
        )
        self._doubt = max(doubt, HIGH_DOUBT * (is_bare or bool(outermost and not (is_shade or are_cells))))
        if self._found == CELLS.name and split.side > 0:
            firm = phases._replace(sigma=max(phases.sigma, PEAK_SIGMA))
            excesses = (firm.excess(self._cpu, *planes) for planes in self._all_planes(field))
            lowering = find_lowering(phases, masks, sample.depth, excesses)
            self._threshold = self._threshold._replace(lowering=lowering)
            if lowering:  # An object as dim as the dimmest is lost if it touches a bright one.
                self._doubt = max(self._doubt, chance(lowering.dimmest, 0.35, 0.25))

    def _preferring_pores(self, phases: Phases, field: Field | None) -> Phases:
        """Of a solid with both pores and bright inclusions, the split at the pores."""
        if phases.split.side < 0 or phases.other_share < min(_MIN_PORES, 0.1 * phases.split.share):
            return phases
        dark = find_phases(self._sample, self._inside(field and field.shrunk(field.rim + 2)), -1)
        return dark if dark and dark.split.side < 0 and dark.split.separation >= _POOR_SEPARATION else phases

    def _outermost(self, phases: Phases, inside: np.ndarray, polarity: int) -> Phases | None:
        """The split within the foreground, if that is clearly two phases itself."""
        sample = self._sample
        masks = polarity * phases.excess(self._cpu, sample.values, inside, sample.positions) > 0
        if np.count_nonzero(masks & inside) < _MIN_MIXED * np.count_nonzero(inside):
            return None
        # The blurred edge would pass for a phase of its own.
        within = inside & ~_dilated(_dilated(~masks))
        inner = find_phases(sample, within, polarity) if np.count_nonzero(within) > _FEW_PIXELS else None
        if not (inner and inner.is_clean and inner.split.share > 0.02 and inner.split.sensitivity < 0.3):
            return None
        further = polarity * (inner.split.threshold - phases.split.threshold)
        is_distinct = min(further, inner.split.clearance) > _MIN_STEP * phases.split.clearance
        return inner if is_distinct else None

    def _is_refuted(self, phases: Phases, vote: Vote) -> bool:
        """Whether neither phase is what the planes show, as when the exposure changes from slice to slice."""
        if phases.split.separation >= _POOR_SEPARATION or vote.agreement <= 0.9 or not vote.finds_objects:
            return False
        sample = self._sample
        above = phases.excess(self._cpu, sample.values, sample.valid, sample.positions) > 0
        rarer = (above if phases.split.side > 0 else ~above) & sample.valid
        if np.mean(rarer.sum((1, 2)) > 0.7 * sample.valid.sum((1, 2))) > _MAX_FLOODED:
            return True
        voters = np.searchsorted(sample.positions, vote.positions)
        masks = rarer[voters], sample.valid[voters] ^ rarer[voters]
        return all((mask & vote.masks).sum() < _MIN_IOU * (mask | vote.masks).sum() for mask in masks)

    def _find_field_and_phases(self, side: int | None) -> tuple[Field | None, Phases | None, bool]:
        """The last value says that a specimen has nothing in it, and so is itself the object."""
        field, phases = None, find_phases(self._sample, self._sample.valid, side)
        may_be_core = self._options.find != CELLS.name
        for _ in range(_MAX_NESTED_FIELDS):
            if may_be_core and phases and (specimen := self._specimen_in(field, phases)):
                # The blurred surface would pass for a phase of its own.
                interior = specimen.shrunk(specimen.rim + 2)
                inner = find_phases(self._sample, self._inside(interior), side)
                if not (inner := self._confirmed(inner, interior, side)):
                    return (specimen, None, False) if field else (None, phases, True)
                field, phases = specimen, inner
            elif field is None and (field := shared_scene(self._sample)):
                phases = find_phases(self._sample, self._inside(field), side)
            else:
                break
        return field, phases if field and field.rim else self._confirmed(phases, field, side), False

    def _inside(self, field: Field | None) -> np.ndarray:
        sample = self._sample
        return np.asarray(_within(self._cpu, field, sample.values, sample.valid, sample.positions))

    def _specimen_in(self, field: Field | None, phases: Phases) -> Field | None:
        sample, inside = self._sample, self._inside(field)
        # One speck of noise in the air would stretch a hull.
        firm = phases._replace(sigma=max(phases.sigma, 0.8))
        solid = (firm.excess(self._cpu, sample.values, inside, sample.positions) > 0) & inside
        return find_specimen(sample, solid, inside, phases.split.threshold)

    def _confirmed(self, phases: Phases | None, field: Field | None, side: int | None) -> Phases | None:
        """`phases`; but if the sample shows few objects, those of one with the planes that show the most."""
        sample, inside = self._sample, self._inside(field)
        is_scant = phases is None or phases.split.share * np.count_nonzero(inside) < _FEW_PIXELS
        if not is_scant or len(sample.positions) == sample.depth:
            return phases
        richest = np.argsort(-self._scan(field), kind="stable")[: len(sample.positions) // 2]
        self._sample = PlaneSample(self._read, [*sample.positions, *richest], sample.depth, sample.projector)
        return find_phases(self._sample, self._inside(field), side)

    def _all_planes(self, field: Field | None) -> Iterator[tuple[np.ndarray, np.ndarray | None, np.ndarray]]:
        """A few planes at a time: their values, which of those count, and their positions."""
        sample = self._sample
        step = max(1, _SCAN_PIXELS // sample.batch.size)
        for first in range(0, sample.depth, step):
            positions = np.arange(first, min(first + step, sample.depth))
            batch = self._read(slice(first, first + len(positions)))
            piece = batch.load(self._cpu, slice(0, batch.count))
            values, valid = sample.projector.apply(self._cpu, piece, batch.shape[1:])
            yield values, _within(self._cpu, field, values, valid, positions), positions

    def _scan(self, field: Field | None) -> np.ndarray:
        """(Z,): the range of each plane's smoothed values."""
        ranges = []
        for values, inside, _ in self._all_planes(field):
            values, where = (
                smoothed(self._cpu, values, inside, PEAK_SIGMA),
                True if inside is None else inside,
            )
            highest = values.max((1, 2), where=where, initial=-np.inf)
            ranges.append(highest - values.min((1, 2), where=where, initial=np.inf))
        return np.concatenate(ranges)

    def segment(self, batch: Batch, first: int, device: str) -> Segmentation:
        """The result for the volume's planes from the position `first` on, which `batch` holds."""
        if self._threshold:
            method = MaskMethod(
                fill_masks=partial(self._fill_by_threshold, self._threshold, first),
                cost=lambda batch: batch.image_bytes // batch.size + _BYTES_PER_PIXEL,
                assesses=True,
            )
        else:
            own = mask_method(SearchRequest(recipe=self._recipe))
            method = replace(own, fill_masks=partial(self._fill_by_planes, own))
        method = replace(method, fill_masks=partial(self._fill_kept, method, first))
        return solve_batches([batch], self._options, method, device)[0]

    def _assessment(self, doubt: np.ndarray, scene_pixels: np.ndarray) -> Assessment:
        rival = "" if self._options.recipe() else self._rival
        return Assessment(np.full(len(doubt), self._found), doubt, np.full(len(doubt), rival), scene_pixels)

    def _fill_kept(
        self,
        method: MaskMethod,
        first: int,
        backend: Backend,
        batch: Batch,
        images: slice,
        limit: int,
        out: Array,
    ) -> Assessment:
        """As `method`, but nothing counts in the planes before and after the specimen."""
        own = method.fill_masks(backend, batch, images, limit, out)
        assert own
        start, stop = (max(each - first - images.start, 0) for each in (self._kept.start, self._kept.stop))
        scene_pixels = own.scene_pixels.copy()
        for outside in slice(start), slice(stop, None):
            out[outside], scene_pixels[outside] = False, 0
        return own._replace(scene_pixels=scene_pixels)

    def _fill_by_threshold(
        self,
        threshold: GlobalThreshold,
        first: int,
        backend: Backend,
        batch: Batch,
        images: slice,
        limit: int,
        out: Array,
    ) -> Assessment:
        values, valid = threshold.projector.apply(backend, batch.load(backend, images), batch.shape[1:])
        positions = first - self._kept.start + np.arange(images.start, images.stop)
        masks, inside = threshold.masks(backend, values, valid, positions.clip(0, len(self._kept) - 1))
        chunking.store(backend, out, masks)
        return self._assessment(
            np.full(len(out), self._doubt), count_valid(backend, inside, len(out), batch.size)
        )

    def _fill_by_planes(
        self, method: MaskMethod, backend: Backend, batch: Batch, images: slice, limit: int, out: Array
    ) -> Assessment:
        own = method.fill_masks(backend, batch, images, limit, out)
        assert own
        return self._assessment(np.maximum(own.doubt, self._doubt), own.scene_pixels)


def solve_volumes(options: FindOptions, batch: Batch, device: str) -> Solution:
    """For a batch from `Batch.as_volumes`."""
    solution = MaskSolution(batch, options.name, n_iter=1, assesses=True)
    for i, index in enumerate(np.ndindex(batch.leading_shape)):
        volume = batch
        for each in index:
            volume = volume[each]
        planes = volume.as_planes()
        result = VolumeSearch(options, partial(_planes_of, planes), batch.depth).segment(planes, 0, device)
        backend = batch.input_backend
        with backend.current():
            backend.store(solution.flat_masks[i], result.mask.reshape(batch.shape[-2:]))
            doubt = backend.get(result.doubt).max(keepdims=True)
        found, rival = (np.ravel(each)[:1] for each in (result.found, result.rival))  # type: ignore[arg-type]
        solution.assessments[i] = Assessment(found, doubt, rival, result.valid_pixels.sum(keepdims=True))
    return solution


def _planes_of(volume: Batch, planes: slice) -> Batch:
    pixels, masks = volume.pixels[planes], tuple(mask[planes] for mask in volume.masks)
    return replace(volume, pixels=pixels, masks=masks, shape=pixels.shape[:-1], solid=None)
