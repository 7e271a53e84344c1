"""Take a chunk of images through the stages that the package's `__init__` lists, from pixels to masks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.banded import BandedSolution
from ...core.batch import Batch, count_valid
from ...core.solution import Assessment
from ...kernels.language import Array
from .. import subject
from ..masking import MaskMethod
from . import doubt, lattice, planes, transparent_ink
from .cues import Cues
from .geometry import TileGeometry
from .guess import GUESSES, rank_targets
from .pyramid import Pyramid
from .recipes import NAMED, SUBJECT, Recipe, RecipeGroups, can_run, group_by_recipe
from .scene import Scene
from .statistics import has_any
from .structure import Structure
from .tiles import TileThresholds

# The pixels in one chunk on the CPU. In a larger one, fresh memory costs more time than the fewer calls save.
CPU_CHUNK_PIXELS = 1 << 20


@dataclass(frozen=True, kw_only=True)
class SearchRequest:
    """What the caller wants found."""

    recipe: Recipe | None = None  # None to guess each image's target, under the next three fields
    expected: str | None = None  # the target to prefer
    allowed: tuple[str, ...] = GUESSES
    adapt: Callable[[Recipe], Recipe] = lambda recipe: recipe  # applied to the recipe of a guessed target
    tile_side: Callable[[Batch], float | None] = lambda batch: None  # in pixels; None to fit the objects
    n_iter: int | None = None  # of two-means in each tile; None for the recipe's own


class TargetSearch:
    """The search in one chunk, which is the slice `images` of a batch.

    Construction finds the scenes, the targets and the thresholds. Call `fill_masks` before `assessment`.
    `limit` is the most pixels of an image to hold at a time.
    """

    def __init__(
        self, request: SearchRequest, backend: Backend, batch: Batch, images: slice, limit: int
    ) -> None:
        if request.recipe and not can_run(request.recipe, batch):
            raise ValueError(
                f"{request.recipe.name!r} is found by its colour, and needs RGB images; "
                f"got {batch.channels} channel(s)"
            )
        self.request, self.backend, self.batch, self.images, self.limit = (
            request,
            backend,
            batch,
            images,
            limit,
        )
        self.scene = scene = Scene(batch, images)
        n = scene.sample.n
        self._guess_structure: Structure | None = None
        if request.recipe:
            recipes, self._rivals, self._guess_log_odds = [request.recipe] * n, np.full(n, ""), np.zeros(n)
        else:
            recipes, self._rivals, self._guess_log_odds = self._guess()
        self._target_names = [recipe.name for recipe in recipes]
        self._mask_log_odds, self._scene_pixels = np.zeros(n), np.zeros(n, np.int64)
        self.polarity_votes = np.ones(n)  # as in `TileGeometry`
        (self._subjects,) = np.array([recipe is SUBJECT for recipe in recipes]).nonzero()
        if len(self._subjects) and has_any(boxed := scene.is_inset & [each is SUBJECT for each in recipes]):
            # A book or a carton on a plain background looks like a framed picture, but is itself the subject.
            self.scene = scene = Scene(batch, images, unframed=boxed)
            self._guess_structure = None
        (self._drawings,) = transparent_ink.are_drawings(scene, request.recipe).nonzero()
        self.thresholds: TileThresholds | None = None  # None if every image is a subject
        if len(self._subjects) < n:
            # Kernels run on the whole chunk, so a subject borrows another image's recipe. The mask that
            # this gives it is replaced later.
            borrowed = next(recipe for recipe in recipes if recipe is not SUBJECT)
            recipes = [borrowed if recipe is SUBJECT else recipe for recipe in recipes]
            failed = self._fit_thresholds(group_by_recipe(recipes))
            if any(recipe.fallback for recipe in compress(recipes, failed)):
                self._try_fallbacks(recipes, failed)

    def _guess(self) -> tuple[list[Recipe], np.ndarray, np.ndarray]:
        """Each image's recipe, the name of its next best target, and the log-odds that the guess adds."""
        request = self.request
        pyramid = Pyramid(self.backend, self.scene, planes.brightness(self.scene.sample), self.limit)
        self._guess_structure = Structure(pyramid)
        allowed = [name for name in request.allowed if can_run(NAMED[name], self.batch)]
        ranking = rank_targets(Cues(self._guess_structure), allowed, request.expected)
        # Each recipe is adapted once, so that the images of one target form one group.
        adapted = {name: request.adapt(NAMED[name]) for name in set(ranking.best)}
        log_odds = doubt.guess_log_odds(ranking.best_evidence, ranking.rival_evidence)
        return [adapted[name] for name in ranking.best], ranking.rivals, log_odds

    def _fit_thresholds(self, groups: RecipeGroups) -> np.ndarray:
        """Set `thresholds`. Returns, for each image, whether its background estimate seems to have failed."""
        structure = self._structure_for(groups)
        geometry = TileGeometry(structure, groups, self.request.tile_side(self.batch), self.request.n_iter)
        self.thresholds = TileThresholds(structure.pyramid, groups, geometry)
        self.polarity_votes = geometry.polarity_votes
        self._scene_pixels[:] = structure.pyramid.scene_pixels
        failed = np.zeros(structure.pyramid.n, bool)
        for (_, members), model in zip(groups, self.thresholds.contrast_models, strict=True):
            check = doubt.check_thresholds(model, structure, members, geometry.polarity_votes)
            self._mask_log_odds[members], failed[members] = check.log_odds, check.background_failed
        return failed

    def _try_fallbacks(self, recipes: list[Recipe], failed: np.ndarray) -> None:
        """Fit the `failed` images again. Where that is no better, the first fit stands, with more doubt."""
        first_log_odds = self._mask_log_odds.copy()
        failed_again = self._fit_thresholds(_fallbacks(recipes, failed))
        log_odds = self._mask_log_odds.copy()
        unmended = failed & (failed_again | (log_odds > np.maximum(first_log_odds, 0)))
        if any(recipe.fallback for recipe in compress(recipes, unmended)):
            self._fit_thresholds(_fallbacks(recipes, failed & ~unmended))
            self._mask_log_odds = np.maximum(self._mask_log_odds, log_odds)

    def _structure_for(self, groups: RecipeGroups) -> Structure:
        """The structure of each image's own plane. That from the guess is reused if its plane is the same."""
        (first, _), *others = groups
        projection = first.plane(self.scene.sample)
        for recipe, members in others:
            for combined, own in zip(projection, recipe.plane(self.scene.sample), strict=True):
                combined[members] = own[members]
        known = self._guess_structure
        if known and all(map(np.array_equal, projection, known.pyramid.projection)):
            return known
        return Structure(Pyramid(self.backend, self.scene, projection, self.limit))

    def fill_masks(self, masks: Array) -> None:
        """Write the chunk's (n, H, W) masks, which may lie on any device."""
        if self.thresholds:
            for band in self.thresholds.pyramid.bands():
                self.thresholds.fill_masks(band, masks[:, band.first : band.last])
        if len(self._subjects):
            self._fill_subject_masks(masks)
        for i in self._drawings.tolist():
            transparent_ink.fill_mask(self.backend, self.batch, self.images.start + i, masks[i : i + 1])
            self._target_names[i] = "ink"
            self._mask_log_odds[i], self._guess_log_odds[i] = doubt.THRESHOLD_BASELINE, 0
            self._scene_pixels[i] = self.batch.size  # The transparent pixels are the paper, and so count.

    def _fill_subject_masks(self, masks: Array) -> None:
        """Run `subject` once on all the images from the first subject to the last, and keep the subjects'."""
        backend, scene, subjects = self.backend, self.scene, self._subjects
        in_chunk = slice(int(subjects[0]), int(subjects[-1]) + 1)
        in_batch = slice(self.images.start + in_chunk.start, self.images.start + in_chunk.stop)
        pieces = self.batch.pieces(backend, in_batch, self.limit).map(
            lambda piece: scene.restrict(backend, piece, in_chunk)
        )
        results = backend.xp.empty(masks[in_chunk].shape, bool)
        subject.fill_masks_from_pieces(
            backend, self.batch, pieces, self.batch.all_valid and scene.is_whole, results
        )
        self._scene_pixels[in_chunk] = sum(
            count_valid(backend, piece.valid, len(results), piece.size) for piece in pieces
        )
        if len(subjects) == len(results):
            chunking.store(backend, masks[in_chunk], results)
        else:
            for i in subjects.tolist():
                chunking.store(backend, masks[i], results[i - in_chunk.start])
        # The doubt needs the masks at only every third point of the sample.
        rows, columns = np.stack([lattice.points_in(box, scene.side) for box in scene.boxes[subjects]], 1)
        places = ((subjects - in_chunk.start)[:, None] * results.shape[1] + rows) * results.shape[2] + columns
        inside = backend.get(results.reshape(-1)[backend.put(places[:, ::3])])
        values, valid = scene.sample.values[subjects, :, ::3], scene.sample.valid[subjects, ::3]
        on_border = np.pad(np.zeros((scene.side - 2,) * 2, bool), 1, constant_values=True).ravel()[::3]
        self._mask_log_odds[subjects] = doubt.subject_log_odds(values, inside, valid, on_border)

    def assessment(self) -> Assessment:
        return Assessment(
            found=np.array(self._target_names),
            doubt=doubt.probability(self._mask_log_odds + self._guess_log_odds),
            rival=self._rivals,
            scene_pixels=self._scene_pixels,
        )


def _fallbacks(recipes: list[Recipe], chosen: np.ndarray) -> RecipeGroups:
    """Group the images by recipe, after the `chosen` ones have changed to their fallback if they have one."""
    pairs = zip(recipes, chosen.tolist(), strict=True)
    return group_by_recipe([(is_chosen and recipe.fallback) or recipe for recipe, is_chosen in pairs])


def mask_method(request: SearchRequest) -> MaskMethod:
    """The search, in the form that `masking.find_masks` runs."""
    return MaskMethod(
        fill_masks=partial(_fill_masks, request),
        cost=bytes_per_pixel,
        n_iter=request.n_iter or 1,
        assesses=True,
        min_cpu_chunk=CPU_CHUNK_PIXELS,
        solve_in_bands=partial(_solve_in_bands, request),
    )


def bytes_per_pixel(batch: Batch) -> int:
    """A search's working memory: the pixels, the pyramid and thresholds, and the sample."""
    stored = batch.working_dtype.itemsize * (batch.channels + batch.alpha)
    return stored + 8 + (64 + 16 * batch.channels) * lattice.side_for(batch) ** 2 // batch.size


def _fill_masks(
    request: SearchRequest, backend: Backend, batch: Batch, images: slice, limit: int, masks: Array
) -> Assessment:
    search = TargetSearch(request, backend, batch, images, limit)
    search.fill_masks(masks)
    return search.assessment()


def _solve_in_bands(request: SearchRequest, batch: Batch, backend: Backend) -> BandedSolution:
    """For one image that is read on demand: fit its thresholds now, and apply them as its bands are read."""
    with backend.current():
        search = TargetSearch(request, backend, batch, slice(0, 1), chunking.max_piece_size(batch))
    thresholds = search.thresholds
    assert thresholds, "a subject is never sought in a picture that is read on demand"

    def bands() -> Iterator[tuple[int, None, np.ndarray]]:
        for band in chunking.iterate_on(backend, thresholds.pyramid.bands()):
            mask = np.empty((1, band.last - band.first, batch.shape[1]), bool)
            with backend.current():
                thresholds.fill_masks(band, mask)
            yield band.first, None, mask[0]

    assessment = Assessment(*(column.reshape(()) for column in search.assessment()))
    solution = BandedSolution(
        batch,
        "find",
        make_bands=bands,
        k=2,
        n_iter=request.n_iter or 1,
        converged=True,
        assess=lambda: assessment,
    )
    if not search.scene.is_whole:
        solution.scene_in = search.scene.mask
    return solution
