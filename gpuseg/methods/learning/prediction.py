"""Apply a learned model to batches: by its classifier, or by the built-in target that did better."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...backends.base import Backend
from ...core import chunking
from ...core.banded import BandedSolution, solve_with_fallback
from ...core.batch import Batch
from ...core.containers import segment_inputs
from ...core.result import Segmentation
from ...core.solution import Assessment, Band, Solution
from ...kernels.language import Array
from ...kernels.learning.network import VALID
from ..image_kind import ImageKind
from ..mask_solution import MaskSolution
from ..masking import MaskMethod
from ..model import EXAMPLES
from ..targets import search
from ..targets.options import FindOptions
from . import doubt
from .classifier import Classifier, Outputs, TiledImages

CPU_CHUNK_PIXELS = 1 << 19  # small images share the cost of the launches


@dataclass(frozen=True, eq=False)
class ByClassifier:
    classifier: Classifier
    kind: ImageKind

    def check(self, batch: Batch) -> None:
        if not self.kind.suits_classifier(ImageKind.of(batch)):
            raise ValueError(f"the model was fitted to images of {self.kind}, got {ImageKind.of(batch)}")

    def cost(self, batch: Batch) -> int:
        return self.classifier.cost(batch)

    def fill(self, backend: Backend, batch: Batch, images: slice, limit: int, outputs: Outputs) -> Assessment:
        tiled = TiledImages(self.classifier, backend, batch, images, limit)
        return self._assessment(
            tiled, sum(tiled.classify(rows, outputs.part(rows)) for rows in tiled.bands())
        )

    def solve_in_bands(self, batch: Batch, backend: Backend) -> BandedSolution:
        with backend.current():
            tiled = TiledImages(self.classifier, backend, batch, slice(0, 1), chunking.max_piece_size(batch))
        known: list[Assessment] = []

        def bands() -> Iterator[Band]:
            counts = 0
            for rows in tiled.bands():
                shape = 1, rows.stop - rows.start, batch.shape[1]
                outputs = Outputs(np.empty(shape, np.uint8), np.empty(shape, bool))
                with backend.current():
                    counts = counts + tiled.classify(rows, outputs)
                yield rows.start, outputs.labels[0], outputs.mask[0]
            known[:] = [Assessment(*(column.reshape(()) for column in self._assessment(tiled, counts)))]

        def assess() -> Assessment:
            """The doubt needs the whole mask. So it costs a pass, unless the bands have been read already."""
            if not known:
                for _ in bands():
                    pass
            return known[0]

        solution = BandedSolution(
            batch, EXAMPLES, make_bands=bands, assess=assess, k=2, n_iter=0, converged=True
        )
        solution.scene_in = tiled.scene.mask if tiled.scene else None
        return solution

    def _assessment(self, tiled: TiledImages, counts: Any) -> Assessment:
        return Assessment(
            found=np.full(len(counts), EXAMPLES),
            doubt=doubt.of_classifier(counts, tiled.statistics, tiled.projection, self.classifier.usual),
            rival=np.full(len(counts), ""),
            scene_pixels=counts[:, VALID],
        )


@dataclass(frozen=True)
class ByTarget:
    """For two classes. The target's mask is the class `label`."""

    options: FindOptions
    label: int
    is_foreground: bool  # whether that class is the model's mask, and not the other

    @property
    def _method(self) -> MaskMethod:
        return search.mask_method(search.SearchRequest(recipe=self.options.recipe()))

    def check(self, batch: Batch) -> None:
        self.options.require_whole_image(batch)

    def cost(self, batch: Batch) -> int:
        return self._method.cost(batch) + 2

    def fill(self, backend: Backend, batch: Batch, images: slice, limit: int, outputs: Outputs) -> Assessment:
        assessment = self._method.fill_masks(backend, batch, images, limit, outputs.mask)
        assert assessment, "a search always assesses its masks"
        input_backend = batch.input_backend
        with input_backend.current():
            found = outputs.mask
            plain = self.label and self.is_foreground and outputs.memberships is None
            rest = None if plain else _outside(found, batch.load(input_backend, images).valid)
            outputs.labels[...] = found if self.label else rest
            if outputs.memberships is not None:
                outputs.memberships[:, self.label], outputs.memberships[:, 1 - self.label] = found, rest
            if not self.is_foreground:
                outputs.mask[...] = rest
        return assessment

    def solve_in_bands(self, batch: Batch, backend: Backend) -> BandedSolution:
        assert self._method.solve_in_bands
        solution = self._method.solve_in_bands(batch, backend)
        target_bands = solution.make_bands

        def bands() -> Iterator[Band]:
            for top, _, found in target_bands():
                rest = found
                if not (self.label and self.is_foreground):
                    rows = slice(top, top + len(found))
                    rest = _outside(found, batch.load(batch.input_backend, slice(0, 1), rows).valid)
                yield (
                    top,
                    (found if self.label else rest).view(np.uint8),
                    found if self.is_foreground else rest,
                )

        solution.make_bands = bands
        return solution


def _outside(mask: Array, valid: Array | None) -> Array:
    return ~mask if valid is None else ~mask & valid.reshape(mask.shape)


class ClassSolution(MaskSolution):
    """Labels that are classes. `centres` holds the examples' mean of each, as (classes, channels)."""

    color_space = "raw"
    threshold = None

    def __init__(
        self, batch: Batch, predictor: ByClassifier | ByTarget, centres: np.ndarray, expected_dice: float
    ) -> None:
        super().__init__(batch, EXAMPLES, n_iter=0, assesses=True)
        self.predictor, self.expected_dice, self.max_clusters = predictor, expected_dice, len(centres)
        if centres.shape[1] != batch.channels:  # grey stands in for RGB, or RGB for grey
            centres = centres.mean(1, keepdims=True).repeat(batch.channels, 1)
        centres = np.tile(centres, (batch.count, 1, 1))
        with batch.input_backend.current():
            self.labels = batch.input_backend.xp.empty(batch.shape, np.uint8)
        self.colours = (
            None if batch.channels == 1 else centres.reshape(batch.leading_shape + centres.shape[1:])
        )
        self.centers = self._put(centres[..., 0] if batch.channels == 1 else centres)
        self.k = self._put(np.full(batch.count, self.max_clusters))

    def fill(self, backend: Backend, images: slice, limit: int) -> None:
        masks = self.flat_masks
        outputs = Outputs(self.labels.reshape(masks.shape)[images], masks[images])
        assessment = self.predictor.fill(backend, self.batch, images, limit, outputs)
        self.assessments[images.start] = doubt.bounded(assessment, self.expected_dice)

    def memberships(self, batch: Batch, centres: np.ndarray, k: Array) -> Array:
        xp, (height, width) = batch.input_backend.xp, batch.shape[-2:]
        with batch.input_backend.current():
            result = xp.empty((batch.count, self.max_clusters, height, width), np.float32)

        def fill(backend: Backend, images: slice, limit: int) -> None:
            shape = images.stop - images.start, height, width
            outputs = Outputs(xp.empty(shape, np.uint8), xp.empty(shape, bool), result[images])
            self.predictor.fill(backend, batch, images, limit, outputs)

        cost = self.predictor.cost(batch) + 12 * self.max_clusters
        chunking.run(batch.input_backend, [chunking.BatchJob(batch, cost, fill)])
        return result.reshape(batch.leading_shape + result.shape[1:])


def predict(
    predictor: ByClassifier | ByTarget,
    centres: np.ndarray,
    expected_dice: float,
    images: Any,
    *,
    roi: Any,
    channel_axis: Any,
    device: str,
) -> Segmentation | list[Segmentation]:
    def solve_in_bands(batch: Batch, backend: Backend) -> BandedSolution:
        solution = predictor.solve_in_bands(batch, backend)
        solution.k, solution.max_clusters = len(centres), len(centres)
        if assess := solution.assess:
            solution.assess = lambda: doubt.bounded(assess(), expected_dice)
        solution.method = EXAMPLES
        return solution

    def solve(batches: list[Batch]) -> list[Segmentation]:
        workload = "classifier" if isinstance(predictor, ByClassifier) else "colour"
        backend = chunking.pick_backend(device, batches, workload)
        solutions: list[Solution] = []
        jobs = []
        for batch in batches:
            predictor.check(batch)
            if batch.on_demand:
                solutions.append(solve_with_fallback(partial(solve_in_bands, batch), backend, device))
            else:
                solutions.append(solution := ClassSolution(batch, predictor, centres, expected_dice))
                jobs.append(chunking.BatchJob(batch, predictor.cost(batch), solution.fill, CPU_CHUNK_PIXELS))
        chunking.run(backend, jobs, device)
        return [Segmentation(solution) for solution in solutions]

    return segment_inputs(images, channel_axis, roi, solve)
