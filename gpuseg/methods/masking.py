"""The frame of methods that yield a mask and no global centres, such as `adaptive_kmeans` and `subject`."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Backend
from ..core import chunking, fallback
from ..core.batch import Batch
from ..core.inputs import for_batches
from ..core.lab import to_lab
from ..core.on_demand import Banded
from ..core.result import Segmentation, scalar
from ..core.validation import Settings
from ..core.value_range import black_and_span
from ..kernels import floats
from ..kernels.language import Array, count_parts
from ..kernels.operations import masked_sums


class Verdict(NamedTuple):
    """For each image, on the host: these fields of a `Segmentation`."""

    found: np.ndarray
    doubt: np.ndarray
    rival: np.ndarray
    scene_pixels: np.ndarray


# Given a backend, a batch, some of its images and the most pixels to hold of each: fill their (n, H, W)
# masks, which lie on the batch's own device. Invalid pixels are to be False.
Marker = Callable[[Backend, Batch, slice, int, Array], Verdict | None]


def find_masks(
    images: Any,
    settings: Settings,
    mark: Marker,
    cost: Callable[[Batch], int],
    channel_axis: Any,
    roi: Any,
    device: str,
    banded: Callable[[Backend, Batch], Banded] | None = None,
    together: int = 0,
) -> Any:
    """`cost` is `mark`'s working memory in bytes a pixel; `settings.max_iter` is reported as `n_iter`.

    `banded` takes the place of `mark` for pictures that are read on demand.
    `together` is as in `chunks.BatchJob`.
    """

    def job(result: Outline, batch: Batch, masks: Array, backend: Backend, some: slice, limit: int) -> None:
        if verdict := mark(backend, batch, some, limit, masks[some]):
            result.verdicts[some.start] = verdict

    def method(batches: list[Batch]) -> list[Outline | Banded]:
        backend, works = chunking.pick_backend(device, batches, "colour"), []
        results: list[Outline | Banded] = []
        for batch in batches:
            if batch.on_demand and not banded:
                raise ValueError(f"{settings.method} needs the whole image in memory with these options")
            if batch.on_demand and banded:
                results.append(fallback.banded(backend, partial(_for_batch, banded, batch), device))
                continue
            with batch.input_backend.current():
                masks = batch.input_backend.xp.empty((batch.count, *batch.shape[-2:]), bool)
            results.append(result := Outline(masks.reshape(batch.shape), batch, settings))
            works.append(chunking.BatchJob(batch, cost(batch), partial(job, result, batch, masks), together))
        chunking.run(backend, works, device)
        return results

    return for_batches(images, channel_axis, roi, method)


def _for_batch(banded: Callable[[Backend, Batch], Banded], batch: Batch, backend: Backend) -> Banded:
    return banded(backend, batch)


class Outline(Segmentation):
    """A mask, whose two clusters are the pixels inside and outside it. They are measured when asked for."""

    def __init__(self, mask: Array, batch: Batch, settings: Settings) -> None:
        self.mask, self._batch = mask, batch
        self._settings = replace(settings, color_space="lab")
        self.verdicts: dict[int, Verdict] = {}  # of each chunk, by its first image

    def _joined(self, column: str, kind: type) -> np.ndarray | None:
        if not self.verdicts and (self._batch.count or self._settings.method == "subject"):
            return None
        parts = [getattr(self.verdicts[first], column) for first in sorted(self.verdicts)]
        return np.concatenate([np.empty(0, kind), *parts])

    def _names(self, column: str) -> Any:
        names = self._joined(column, str)
        if names is None:
            return None
        return names.reshape(self._batch.leading_shape) if self._batch.leading_shape else str(names[0])

    @cached_property
    def found(self) -> Any:  # type: ignore[override]
        return self._names("found")

    @cached_property
    def rival(self) -> Any:  # type: ignore[override]
        return self._names("rival")

    @cached_property
    def doubt(self) -> Array | None:  # type: ignore[override]
        doubts = self._joined("doubt", float)
        return None if doubts is None else self._put(doubts)

    @cached_property
    def scene_pixels(self) -> Array | None:  # type: ignore[override]
        counts = self._joined("scene_pixels", np.int64)
        return None if counts is None else self._put(counts)

    def _put(self, values: np.ndarray) -> Array:
        batch = self._batch
        with batch.input_backend.current():
            return scalar(batch.input_backend.put(values).reshape(batch.leading_shape + values.shape[1:]))

    @cached_property
    def _classes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each image's two centres, darker first; how many have pixels; whether the object is the darker."""
        batch = self._batch
        sums = np.zeros((batch.count, 2, batch.channels + 1))
        black, white = np.zeros(batch.count), np.ones(batch.count)
        masks = self.mask.reshape(batch.count, batch.size)

        def job(backend: Backend, images: slice, limit: int) -> None:
            pieces, sums[images] = batch.pieces(backend, images, limit), 0
            for piece in pieces:
                inside = backend.put(masks[images, piece.offset : piece.offset + piece.size])
                outside = ~inside if piece.valid is None else piece.valid & ~inside
                for side, marked in enumerate((outside, inside)):
                    parts = backend.xp.empty((pieces.n, count_parts(piece.size), batch.channels + 1))
                    args = piece.pixels.reshape(pieces.n, -1), marked, parts
                    constants = {"PIXEL_STRIDE": piece.pixels.shape[2], "CHANNELS": batch.channels}
                    constants |= floats.summing(piece.pixels.dtype, backend.sum_type)
                    backend.run(masked_sums.add_marked, parts.shape[:2], *args, **constants)
                    sums[images, side] += backend.get(parts).sum(1)
            if batch.channels == 3:
                black[images], white[images] = black_and_span(backend, batch, pieces)

        chunking.run(
            batch.input_backend, [chunking.BatchJob(batch, batch.dtype.itemsize * batch.channels + 3, job)]
        )
        present = sums[..., -1:] > 0
        means = np.nan_to_num(sums[..., :-1] / np.maximum(sums[..., -1:], 1))
        means = np.where(present, means, means[:, ::-1])
        if batch.channels == 3:
            means = to_lab((means - black[:, None, None]) / white[:, None, None])
        lightness = means[..., 0] if batch.channels == 3 else means.sum(-1)
        darker = lightness[:, 1] < lightness[:, 0]
        return np.where(darker[:, None, None], means[:, ::-1], means), present.sum((1, 2)), darker

    @cached_property
    def _colours(self) -> np.ndarray | None:  # type: ignore[override]
        batch = self._batch
        return (
            None if batch.channels == 1 else self._classes[0].reshape(*batch.leading_shape, 2, batch.channels)
        )

    @cached_property
    def centers(self) -> Array:  # type: ignore[override]
        return self._put(self._classes[0][..., 0] if self._batch.channels == 1 else self._classes[0])

    @cached_property
    def k(self) -> Array:  # type: ignore[override]
        return self._put(self._classes[1])

    @cached_property
    def n_iter(self) -> Array:  # type: ignore[override]
        return self._put(np.full(self._batch.count, self._settings.max_iter or 1))

    @cached_property
    def converged(self) -> Array:  # type: ignore[override]
        return self._put(np.ones(self._batch.count, bool))  # these methods take a fixed number of steps

    @cached_property
    def labels(self) -> Array:  # type: ignore[override]
        batch, (_, found, darker) = self._batch, self._classes
        with batch.input_backend.current():
            lighter = self.mask.reshape(batch.count, batch.size) ^ batch.input_backend.put(darker[:, None])
            lighter &= batch.input_backend.put(found[:, None] == 2)
            if darker.any():
                clear_invalid(batch, lighter)
            return lighter.view(np.uint8).reshape(batch.shape)


def clear_invalid(batch: Batch, masks: Array) -> None:
    """Make (count, size) masks on the batch's device False wherever a pixel is invalid."""

    def job(backend: Backend, images: slice, limit: int) -> None:
        for piece in batch.pieces(backend, images, limit):
            if piece.valid is not None:
                masks[images, piece.offset : piece.offset + piece.size] &= piece.valid

    if not batch.all_valid:
        chunking.run(
            batch.input_backend,
            [chunking.BatchJob(batch, 2 * batch.dtype.itemsize * batch.channels + 2, job)],
        )
