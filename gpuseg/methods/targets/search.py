"""From a chunk of images to their masks: find the scene, settle the target, and follow its recipe."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.banded import BandedSolution
from ...core.batch import Batch, count_valid
from ...core.solution import Assessment
from ...kernels.language import Array
from .. import subject
from ..masking import MaskMethod
from . import doubt, drawings, guess, planes, sample
from . import recipes as targets
from .guess import GUESSES
from .layout import Groups, Layout, groups
from .marks import Marks
from .pyramid import Pyramid
from .recipes import SUBJECT, Recipe
from .scene import Scene
from .shapes import Shapes
from .tiles import Tiles

TOGETHER = 1 << 20  # pixels in one chunk on the CPU; beyond that, fresh memory costs more than calls do


@dataclass(frozen=True)
class Wish:
    """A `recipe`, or else a guess among `allowed`, whose recipe goes through `adapt`."""

    recipe: Recipe | None = None
    expected: str | None = None
    allowed: tuple[str, ...] = GUESSES
    adapt: Callable[[Recipe], Recipe] = lambda recipe: recipe
    tile: Callable[[Batch], float | None] = lambda batch: None  # a tile's side, in pixels
    steps: int | None = None


class Choice(NamedTuple):
    recipes: list[Recipe]
    rivals: np.ndarray  # the names of the next best guesses
    odds: np.ndarray  # the logarithm of those that the guess is wrong


def cost(batch: Batch) -> int:
    stored = batch.working_dtype.itemsize * (batch.channels + batch.alpha)
    return stored + 8 + (64 + 16 * batch.channels) * sample.side_for(batch) ** 2 // batch.size


def _guess(wish: Wish, shapes: Shapes) -> Choice:
    batch = shapes.pyramid.scene.batch
    allowed = [name for name in wish.allowed if targets.suits(targets.NAMED[name], batch)]
    scores = guess.evidence(Marks(shapes))[:, [GUESSES.index(name) for name in allowed]]
    votes = scores
    if wish.expected in allowed:
        scores[:, allowed.index(wish.expected)] += guess.EXPECTED
        votes = scores * [
            guess.OVERRULED if name in {"particles", "subject"} - {wish.expected} else 1 for name in allowed
        ]
    order = np.argsort(-votes, axis=1, kind="stable")[:, :2]
    best, second = np.take_along_axis(scores, order, 1).T
    recipes = {i: wish.adapt(targets.NAMED[allowed[i]]) for i in set(order[:, 0].tolist())}
    unsure = doubt.of_guess(best, second)
    return Choice([recipes[i] for i in order[:, 0].tolist()], np.array(allowed)[order[:, 1]], unsure)


class Search:
    """The work on one chunk, up to the point where masks are written."""

    def __init__(self, wish: Wish, backend: Backend, batch: Batch, images: slice, limit: int) -> None:
        self.backend, self.batch, self.images, self.limit = backend, batch, images, limit
        self.scene = scene = Scene(batch, images)
        n, shapes = scene.sample.n, None
        if wish.recipe:
            choice = Choice([wish.recipe] * n, np.full(n, ""), np.zeros(n))
        else:
            shapes = Shapes(Pyramid(backend, scene, planes.light(scene.sample), limit))
            choice = _guess(wish, shapes)
        self.found = [recipe.name for recipe in choice.recipes]
        self.rivals, self.unsure, self.shaky = choice.rivals, choice.odds, np.zeros(n)
        self.subjects = np.flatnonzero([recipe is SUBJECT for recipe in choice.recipes])
        self.drawn = drawings.among(scene, wish.recipe)
        self.tiles: Tiles | None = None
        self.pixels = np.zeros(n, np.int64)  # of the scene
        if len(self.subjects) < n:
            # A subject's place in the batch is taken by another image's recipe, whose mask is then replaced.
            other = next(recipe for recipe in choice.recipes if recipe is not SUBJECT)
            recipes = [other if recipe is SUBJECT else recipe for recipe in choice.recipes]
            missed = self._fit(groups(recipes), shapes, wish)
            if any(recipe.otherwise for recipe in compress(recipes, missed)):
                for i in np.flatnonzero(missed):
                    recipes[i] = recipes[i].otherwise or recipes[i]
                self._fit(groups(recipes), shapes, wish)

    def _fit(self, kinds: Groups, known: Shapes | None, wish: Wish) -> np.ndarray:
        """Returns the images for which their recipe's ground does not seem to hold."""
        shapes = self._shapes_for(kinds, known)
        source, missed = shapes.pyramid, np.zeros(len(self.found))
        layout = Layout(shapes, kinds, wish.tile(self.batch), wish.steps)
        self.tiles, self.pixels[:] = Tiles(source, kinds, layout), source.pixels
        for (recipe, some), heights in zip(kinds, self.tiles.heights, strict=True):
            if not recipe.needs_colour:  # a colour that is absent is rightly not found
                missed[some] = doubt.missed(heights, source.tones.values[some])
            self.shaky[some] = doubt.of_cut(heights) + doubt.MISSED * missed[some]
            if (foreign := self.scene.foreign[0, some] | self.scene.foreign[1, some]).any():
                self.shaky[some] += doubt.LETTERED * doubt.lettered(heights, foreign)
            if recipe.name in ("cells", "stain"):
                self.shaky[some] += doubt.CONTRARY * doubt.contrary(shapes, some)
            if recipe.window and recipe.otherwise:
                missed[some] += doubt.crowded(source.tones.values[some])
            if recipe.lit:
                shadowed = doubt.shadowed(heights)
                self.shaky[some] += doubt.SHADOWED * shadowed
                missed[some] = np.maximum(missed[some], shadowed)
            if recipe.side is targets.solid_side:
                marked = (heights.blended > heights.floor[:, None]).any(1)
                self.shaky[some] += doubt.of_side(layout.votes[some]) * marked
        return missed > 0.5

    def _shapes_for(self, kinds: Groups, known: Shapes | None) -> Shapes:
        """Of each image's own plane. Those `known` from the guess will do if it is the same."""
        (first, _), *others = kinds
        chosen = first.plane(self.scene.sample)
        for recipe, some in others:
            for whole, part in zip(chosen, recipe.plane(self.scene.sample), strict=True):
                whole[some] = part[some]
        if known and all(map(np.array_equal, chosen, known.pyramid.plane)):
            return known
        return Shapes(Pyramid(self.backend, self.scene, chosen, self.limit))

    def mark(self, masks: Array) -> None:
        if self.tiles:
            for band in self.tiles.pyramid.bands():
                self.tiles.mark(band, masks[:, band.first : band.last])
        if len(self.subjects):
            self._mark_subjects(masks)
        for i in np.flatnonzero(self.drawn).tolist():
            drawings.mark(self.backend, self.batch, self.images.start + i, masks[i : i + 1])
            self.found[i], self.shaky[i], self.unsure[i] = "ink", doubt.CUT, 0
            self.pixels[i] = self.batch.size  # what is transparent is the paper

    def _mark_subjects(self, masks: Array) -> None:
        """All from the first subject to the last are one batch. Other images among them keep their masks."""
        backend, scene, first = self.backend, self.scene, int(self.subjects[0])
        some = slice(first, int(self.subjects[-1]) + 1)
        images = slice(self.images.start + some.start, self.images.start + some.stop)
        pieces = self.batch.pieces(backend, images, self.limit).map(
            lambda piece: scene.restrict(backend, piece, some)
        )
        found = backend.xp.empty(masks[some].shape, bool)
        subject.fill_masks_from_pieces(
            backend, self.batch, pieces, self.batch.all_valid and scene.is_whole, found
        )
        self.pixels[some] = sum(count_valid(backend, piece.valid, len(found), piece.size) for piece in pieces)
        if len(self.subjects) == len(found):
            chunking.store(backend, masks[some], found)
        else:
            for i in self.subjects.tolist():
                chunking.store(backend, masks[i], found[i - first])
        rows, columns = np.stack([sample.points_in(box, scene.side) for box in scene.boxes[self.subjects]], 1)
        places = ((self.subjects - first)[:, None] * found.shape[1] + rows) * found.shape[2] + columns
        inside = backend.get(found.reshape(-1)[backend.put(places[:, ::3])])
        values, valid = scene.sample.values[self.subjects, :, ::3], scene.sample.valid[self.subjects, ::3]
        self.shaky[self.subjects] = doubt.of_outline(values, inside, valid)

    def verdict(self) -> Assessment:
        return Assessment(
            np.array(self.found), doubt.likelihood(self.shaky + self.unsure), self.rivals, self.pixels
        )


def mask_method(wish: Wish) -> MaskMethod:
    return MaskMethod(
        fill_masks=partial(mark, wish),
        cost=cost,
        n_iter=wish.steps or 1,
        assesses=True,
        min_cpu_chunk=TOGETHER,
        solve_in_bands=partial(solve_in_bands, wish),
    )


def mark(wish: Wish, backend: Backend, batch: Batch, images: slice, limit: int, masks: Array) -> Assessment:
    _check(wish, batch)
    search = Search(wish, backend, batch, images, limit)
    search.mark(masks)
    return search.verdict()


def solve_in_bands(wish: Wish, batch: Batch, backend: Backend) -> BandedSolution:
    _check(wish, batch)
    with backend.current():
        search = Search(wish, backend, batch, slice(0, 1), chunking.max_piece_size(batch))
    tiles = search.tiles
    assert tiles, "a subject is never sought in a picture that is read on demand"

    def bands() -> Iterator[tuple[int, None, np.ndarray]]:
        for band in chunking.iterate_on(backend, tiles.pyramid.bands()):
            mask = np.empty((1, band.last - band.first, batch.shape[1]), bool)
            with backend.current():
                tiles.mark(band, mask)
            yield band.first, None, mask[0]

    assessment = Assessment(*(column.reshape(()) for column in search.verdict()))
    return BandedSolution(
        batch, "find", make_bands=bands, k=2, n_iter=wish.steps or 1, converged=True, assessment=assessment
    )


def _check(wish: Wish, batch: Batch) -> None:
    recipe = wish.recipe
    if recipe and not targets.suits(recipe, batch):
        raise ValueError(
            f"{recipe.name!r} is told by its colour, and needs RGB images; got {batch.channels} channel(s)"
        )
